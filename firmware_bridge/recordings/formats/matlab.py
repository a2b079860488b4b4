"""MATLAB files: up to version 7.2 through SciPy, 7.3 through mat73, and objects through mat-io."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import Channel, require_loadable
from firmware_bridge.recordings.formats.damage import damage_reported
from firmware_bridge.recordings.formats.variables import channels_of
from firmware_bridge.recordings.units import declared_unit, unit_in_name

_HDF5_MAJOR_VERSION = 2


class _UnreadObjectsError(ValueError):
    pass


def read(path: Path) -> dict[str, Channel]:
    require_loadable(path.stat().st_size)
    with damage_reported("it is cut off or not a MATLAB file"):
        variables, has_objects = _plain_variables(path)
    if has_objects:
        try:
            variables = _all_variables(path)
        except _UnreadObjectsError:
            # Plain arrays beside a date or the like can do without them.
            if not channels_of(variables):
                raise
    return channels_of(variables)


def _plain_variables(path: Path) -> tuple[dict[str, Any], bool]:
    """All but the objects, such as timetables and strings, and whether there are any."""
    if scipy.io.matlab.matfile_version(path)[0] != _HDF5_MAJOR_VERSION:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # SciPy gives all objects one name
            variables = scipy.io.loadmat(path, simplify_cells=True)
        return variables, "__function_workspace__" in variables
    import h5py  # type: ignore[import-untyped]
    import mat73

    with h5py.File(path) as file:
        has_objects = "#subsystem#" in file
    return _with_struct_arrays(mat73.loadmat(path, verbose=False)), has_objects


def _with_struct_arrays(variables: dict[str, Any]) -> dict[str, Any]:
    """mat73 gives a struct array at the top level as a list for each of its fields."""
    mended = dict(variables)
    for name, value in variables.items():
        fields = value.values() if isinstance(value, dict) else []
        if all(isinstance(one, list) for one in fields) and len(set(map(len, fields))) == 1:
            mended[name] = [dict(zip(value, row, strict=True)) for row in zip(*fields, strict=True)]
    return mended


def _all_variables(path: Path) -> dict[str, Any]:
    try:
        from matio import load_from_mat  # type: ignore[import-untyped]

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about objects that are no signals
            loaded = load_from_mat(str(path), add_table_attrs=True)
    except Exception as error:  # mat-io may be missing, and its errors have no common class
        raise _UnreadObjectsError(
            f"its tables or other MATLAB objects cannot be read ({error}); on Python 3.11 or "
            "later run pip install '.[formats]', or save plain arrays"
        ) from error
    variables = {name: value for name, value in loaded.items() if not name.startswith("__")}
    tables = [value for value in variables.values() if hasattr(value, "columns")]
    if len(tables) == len(variables) == 1:  # the columns of a lone table need no prefix
        return _table(tables[0])
    return {name: _simplified(value) for name, value in variables.items()}


def _simplified(value: Any) -> Any:
    """Into the shapes that SciPy gives with `simplify_cells`."""
    if hasattr(value, "columns"):
        return _table(value)
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype.names:
        items = [{name: _simplified(one[name]) for name in value.dtype.names} for one in value.flat]
    elif value.dtype.kind in "OUT":
        items = [_simplified(one) for one in value.flat]
    else:
        return _in_seconds(value.ravel()) if value.dtype.kind in "mM" else value
    return items[0] if len(items) == 1 else items


def _table(table: Any) -> dict[str, Channel]:
    """Of a pandas DataFrame, whose index holds a timetable's times."""
    listed = table.attrs.get("varUnits") or table.attrs.get("VariableUnits") or []
    # A variable that is a matrix has one unit, and mat-io numbers its columns from 1.
    units, variable = {}, -1
    for name in table.columns:
        stem, _, number = name.rpartition("_")
        is_further = len(listed) < len(table.columns) and number != "1" and f"{stem}_1" in units
        variable += not is_further
        units[name] = declared_unit("".join(listed[variable : variable + 1]))
    channels = {}
    for name, column in [("row.time", table.index), *table.items()]:
        values = np.asarray(column)
        if values.dtype.kind in "mM":
            channels[name] = _in_seconds(values)
        elif values.dtype.kind in "fiu" and name in units:
            channels[name] = Channel(values, units[name] or unit_in_name(name))
    return without_clocks(channels)


def _in_seconds(times: np.ndarray) -> Channel:
    return Channel((times - times[:1]).astype("m8[ns]") / np.timedelta64(1, "s"), "s")
