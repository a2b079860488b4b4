"""The JSON of Edge Impulse's data acquisition format."""

from pathlib import Path

import numpy as np
from pydantic import BaseModel, PositiveFloat, ValidationError

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import Channel
from firmware_bridge.recordings.units import declared_unit, rate_of_step
from firmware_bridge.text_files import read_text_file

_MAX_MB = 200


class _Sensor(BaseModel):
    name: str
    units: str = ""


class _Payload(BaseModel):
    interval_ms: PositiveFloat
    sensors: list[_Sensor]
    values: list[list[float] | float]
    """A row for each sample, which for a lone sensor may be a bare number."""


class _Sample(BaseModel):
    payload: _Payload


def read(path: Path) -> dict[str, Channel]:
    try:
        payload = _Sample.model_validate_json(read_text_file(path, _MAX_MB)).payload
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:4])) or "its text"
        raise ValueError(
            f"it is cut off or not Edge Impulse's JSON ({place}: {first['msg']}); save other "
            "recordings as CSV"
        ) from error
    sensors = {sensor.name: declared_unit(sensor.units) for sensor in payload.sensors}
    rows = [row if isinstance(row, list) else [row] for row in payload.values]
    for number, row in enumerate(rows):
        if len(row) != len(sensors):
            raise ValueError(
                f"row {number} of its values has {len(row)} numbers for {len(sensors)} named "
                "sensors; export it again"
            )
    rate_hz = rate_of_step(payload.interval_ms / 1000)
    columns = zip(sensors.items(), np.array(rows).T, strict=False)
    return without_clocks({name: Channel(one, unit, rate_hz) for (name, unit), one in columns})
