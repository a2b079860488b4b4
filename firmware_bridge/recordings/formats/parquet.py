"""Parquet, through PyArrow."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.parquet as pq  # type: ignore[import-untyped]

from firmware_bridge.recordings.choice import refuse_turns
from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import HEAD_SAMPLES, Channel, Matrix, stored
from firmware_bridge.recordings.units import UNIT_NAME, declared_unit, unit_in_name

_PIECE_ROWS = 2**16


def read(path: Path) -> dict[str, Channel]:
    try:
        with pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            fields = [field for field in file.schema_arrow if _is_number(field) or _is_time(field)]
            if not (fields and file.metadata.num_rows):
                return {}
            head = next(file.iter_batches(HEAD_SAMPLES))
            refuse_turns(
                (field.name, list(map(str, head[field.name].to_pylist())), field in fields)
                for field in head.schema
            )
            columns = stored(_pieces(file, fields))
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"it is cut off or not a Parquet file ({error})") from error
    return without_clocks(
        {
            field.name: Channel(column, _unit(field))
            for field, column in zip(fields, columns, strict=True)
        }
    )


def _is_number(field: pa.Field) -> bool:
    kind = field.type
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _is_time(field: pa.Field) -> bool:
    return bool(pa.types.is_timestamp(field.type) or pa.types.is_duration(field.type))


def _unit(field: pa.Field) -> str:
    if _is_time(field):
        return declared_unit(field.type.unit)
    notes = {k.decode(): v.decode(errors="replace") for k, v in (field.metadata or {}).items()}
    listed = next((text for key, text in notes.items() if UNIT_NAME.fullmatch(key)), "")
    return declared_unit(listed) or unit_in_name(field.name)


def _pieces(file: pq.ParquetFile, fields: list[pa.Field]) -> Iterator[Matrix]:
    """An empty cell becomes NaN."""
    for batch in file.iter_batches(
        _PIECE_ROWS, columns=[f.name for f in fields], use_threads=False
    ):
        columns = (
            batch[field.name].cast(pa.int64()) if _is_time(field) else batch[field.name]
            for field in fields
        )
        floats = (column.cast(pa.float64(), safe=False) for column in columns)
        yield np.column_stack([column.to_numpy(zero_copy_only=False) for column in floats])
