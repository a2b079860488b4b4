"""NumPy's .npy."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import Channel, as_matrix, lazy_columns, numbered
from firmware_bridge.recordings.formats.damage import damage_reported


def read(path: Path) -> dict[str, Channel]:
    # A map that stayed open would keep every page that was read in the process's memory.
    def rows(start: int, stop: int) -> NDArray[Any]:
        return np.array(as_matrix(map_array(path))[start:stop])

    return without_clocks(numbered(lazy_columns(as_matrix(map_array(path)).shape, rows)))


def map_array(path: Path) -> NDArray[Any]:
    with damage_reported("it is cut off or not a plain NumPy array"):
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
