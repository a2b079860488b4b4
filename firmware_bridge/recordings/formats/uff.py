"""Time responses in the Universal File Format's data sets 58 and 58b, through pyuff."""

from pathlib import Path
from typing import Any

import numpy as np
import pyuff

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import Channel, require_loadable
from firmware_bridge.recordings.formats.damage import damage_reported
from firmware_bridge.recordings.units import SECONDS_PER, declared_unit, plain_unit, rate_of_step

_FUNCTION, _UNITS = 58, 164
_GENERAL, _TIME_RESPONSE = 0, 1
_TIME_AXIS = 17
_SI_UNIT_OF_QUANTITY = {8: "µm", 11: "m/s", 12: "m/s²", 13: "N", 15: "Pa", 19: "rpm"}


def read(path: Path) -> dict[str, Channel]:
    require_loadable(path.stat().st_size)
    # pyuff passes over a last data set that lacks its closing line.
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 256))
        if not file.read().rstrip(b" \r\n\x1a").endswith(b"    -1"):
            raise ValueError("it is cut off or not a universal file")
    with damage_reported("it is cut off or not a universal file"):
        universal = pyuff.UFF(str(path))
        kinds = enumerate(universal.get_set_types())
        sets = [universal.read_sets(n) for n, kind in kinds if kind in (_FUNCTION, _UNITS)]
    lengths_per_metre = next((one["length"] for one in sets if one["type"] == _UNITS), 1.0)
    responses = [one for one in sets if one["type"] == _FUNCTION and _is_time_response(one)]
    if not responses:
        raise ValueError("it holds no time response; export the waveforms, not their spectra")
    channels = {}
    for name, response in zip(_names(responses), responses, strict=True):
        if len(response["data"]) < response["num_pts"]:
            raise ValueError(f"{name} is cut off before its {response['num_pts']} samples")
        if not response["abscissa_spacing"]:
            channels[f"{name}.time"] = Channel(response["x"], _time_unit(response))
        channels[name] = _channel(response, lengths_per_metre)
    return without_clocks(channels)


def _is_time_response(function: dict[str, Any]) -> bool:
    over_time = (
        function["func_type"] == _GENERAL and function["abscissa_spec_data_type"] == _TIME_AXIS
    )
    return (function["func_type"] == _TIME_RESPONSE or over_time) and np.isrealobj(function["data"])


def _names(responses: list[dict[str, Any]]) -> list[str]:
    """The first field that tells them apart."""
    for field in ("id1", "rsp_ent_name"):
        names = [one[field].strip() for one in responses]
        if len(set(names) - {"", "NONE"}) == len(names):
            return names
    return [str(number) for number in range(len(responses))]


def _time_unit(response: dict[str, Any]) -> str:
    unit = plain_unit(response["abscissa_axis_units_lab"])
    return unit if unit in SECONDS_PER else "s"


def _channel(response: dict[str, Any], lengths_per_metre: float) -> Channel:
    values = response["data"][: response["num_pts"]]
    step_s = response["abscissa_inc"] * SECONDS_PER[_time_unit(response)]
    rate_hz = rate_of_step(step_s) if response["abscissa_spacing"] else None
    if unit := declared_unit(response["ordinate_axis_units_lab"]):
        return Channel(values, unit, rate_hz)
    # With no label, values are in the file's system of units, which is SI unless it names another.
    unit = _SI_UNIT_OF_QUANTITY.get(response["ordinate_spec_data_type"], "")
    return Channel(values / lengths_per_metre if unit == "m/s²" else values, unit, rate_hz)
