"""MATLAB files: up to version 7.2 through SciPy, and 7.3 through mat73."""

import zlib
from pathlib import Path

import scipy.io

from firmware_bridge.recordings.columns import Channel, require_loadable
from firmware_bridge.recordings.formats.variables import channels_of

_HDF5_MAJOR_VERSION = 2


def read(path: Path) -> dict[str, Channel]:
    require_loadable(path.stat().st_size)
    try:
        if scipy.io.matlab.matfile_version(path)[0] == _HDF5_MAJOR_VERSION:
            import mat73

            variables = mat73.loadmat(path, verbose=False)
        else:
            variables = scipy.io.loadmat(path, simplify_cells=True)
    except (
        scipy.io.matlab.MatReadError,
        OSError,
        zlib.error,
        IndexError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(f"it is cut off or not a MATLAB file ({error})") from error
    return channels_of(variables)
