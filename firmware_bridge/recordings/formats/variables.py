"""Channels from named variables, such as a MATLAB workspace's, however deeply they are nested."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, as_matrix
from firmware_bridge.recordings.units import (
    RATE_NAME,
    STEP_NAME,
    UNIT_NAME,
    listed_units,
    rate_of_step,
    unit_in_name,
)

_NAME = re.compile("name", re.IGNORECASE)


def channels_of(variables: dict[str, Any]) -> dict[str, Channel]:
    # A rate in a struct of settings counts for the signals beside it, if it is the only one.
    rates_hz = {rate for struct in _structs(variables) if (rate := _rate_in(struct))}
    only_rate_hz = rates_hz.pop() if len(rates_hz) == 1 else None
    return without_clocks(dict(_signals(variables, "", only_rate_hz, [])))


def _members(value: Any) -> dict[str, Any]:
    """Of a struct, a struct array or a cell array. An element goes by its name if it has one."""
    if isinstance(value, dict):
        return {name: member for name, member in value.items() if not name.startswith("__")}
    if not (isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype == object)):
        return {}
    elements = list(np.ravel(value) if isinstance(value, np.ndarray) else value)
    names = ["".join(_texts_in(one, _NAME)) if isinstance(one, dict) else "" for one in elements]
    if not all(names) or len(set(names)) < len(names):
        names = [str(number) for number in range(len(elements))]
    return dict(zip(names, elements, strict=True))


def _structs(value: Any) -> Iterator[dict[str, Any]]:
    if members := _members(value):
        yield members
        for member in members.values():
            yield from _structs(member)


def _signals(
    value: Any, name: str, rate_hz: float | None, units: list[str]
) -> Iterator[tuple[str, Channel]]:
    """A struct's own rate and units (one, or one for each column) count for all that is in it."""
    if members := _members(value):
        rate_hz = _rate_in(members) or rate_hz
        units = listed_units(_texts_in(members, UNIT_NAME)) or units
        for key, member in members.items():
            yield from _signals(member, f"{name}.{key}".lstrip("."), rate_hz, units)
    elif isinstance(value, Channel):
        if len(value.values) >= MIN_SIGNAL_SAMPLES:
            yield name, replace(value, sample_rate_hz=value.sample_rate_hz or rate_hz)
    elif _is_numeric(value) and value.size >= MIN_SIGNAL_SAMPLES and value.squeeze().ndim <= 2:
        columns = as_matrix(value).T
        if len(units) != len(columns):
            units = [units[0] if len(set(units)) == 1 else ""] * len(columns)
        for number, (column, unit) in enumerate(zip(columns, units, strict=True)):
            own = name if len(columns) == 1 else f"{name}.{number}"
            yield own, Channel(column, unit_in_name(name) or unit, rate_hz)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiu"


def _rate_in(struct: dict[str, Any]) -> float | None:
    for name, value in struct.items():
        number = np.asarray(value) if isinstance(value, int | float | np.number) else value
        if _is_numeric(number) and number.size == 1:
            if RATE_NAME.fullmatch(name):
                return float(number.item())
            if STEP_NAME.fullmatch(name):
                return rate_of_step(float(number.item()))
    return None


def _texts_in(struct: dict[str, Any], field: re.Pattern[str]) -> list[str]:
    """Of the first such field, if it holds a text or a cell array of them."""
    value: Any = next((value for name, value in struct.items() if field.fullmatch(name)), [])
    cells = np.ravel(np.asarray(value, object))
    return [str(cell) for cell in cells] if all(isinstance(cell, str) for cell in cells) else []
