"""NumPy's .npz."""

import zipfile
from pathlib import Path

import numpy as np

from firmware_bridge.recordings.columns import Channel, require_loadable
from firmware_bridge.recordings.formats.damage import damage_reported
from firmware_bridge.recordings.formats.variables import channels_of

_DAMAGED = "it is cut off, damaged or not an archive of plain arrays"


def read(path: Path) -> dict[str, Channel]:
    with damage_reported(_DAMAGED), zipfile.ZipFile(path) as packed:
        size_bytes = sum(member.file_size for member in packed.infolist())
    require_loadable(size_bytes)
    with damage_reported(_DAMAGED), np.load(path, allow_pickle=False) as archive:
        variables = dict(archive)
    return channels_of(variables)
