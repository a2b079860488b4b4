"""The cells that gearwatch fills in, and revised copies of a table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import ConfigDict, Field, with_config
from typing_extensions import TypedDict

from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.tables.sheet import Sheet
from firmware_bridge.tables.table import Row


def file_cell(file: Path, table: Path) -> str:
    return Path(os.path.relpath(file.resolve(), table.resolve().parent)).as_posix()


@with_config(ConfigDict(json_schema_extra={"required": []}))
class GeometryCells(TypedDict, total=False):
    """A table has room for the first shaft's first bearing, and the first stage."""

    bpfo: float | None
    bpfi: float | None
    bsf: float | None
    ftf: float | None
    teeth: Annotated[str, Field(pattern=r"^\d+:\d+$")] | None


def geometry_cells(geometry: Geometry) -> GeometryCells:
    first, *others = geometry.shafts
    cells = GeometryCells()
    if bearing := next(iter(first.bearings.values()), None):
        cells = GeometryCells(
            bpfo=bearing.bpfo, bpfi=bearing.bpfi, bsf=bearing.bsf, ftf=bearing.ftf
        )
    if others and others[0].teeth:
        cells["teeth"] = "{}:{}".format(*others[0].teeth)
    return cells


def write_revised_table(
    output: Path, source: Path, rows: list[Row], changes: Sequence[Mapping[str, object]]
) -> None:
    """A copy of `source`, row for row, whose paths hold from where it is. Raises InputError."""
    moved = output.resolve().parent != (source if source.is_dir() else source.parent).resolve()
    sheet = Sheet(output, header=list(rows[0].cells))
    for row, change in zip(rows, changes, strict=True):
        rebase = moved and not Path(row.cells["file"]).is_absolute()
        file = file_cell(row.entry.file, output) if rebase else row.cells["file"]
        sheet.append({**row.cells, "file": file, **change})
    sheet.save()
