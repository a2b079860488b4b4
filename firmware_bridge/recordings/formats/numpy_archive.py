"""NumPy's .npz."""

import zipfile
import zlib
from pathlib import Path

import numpy as np

from firmware_bridge.recordings.columns import Channel, require_loadable
from firmware_bridge.recordings.formats.variables import channels_of


def read(path: Path) -> dict[str, Channel]:
    try:
        with zipfile.ZipFile(path) as packed:
            require_loadable(sum(member.file_size for member in packed.infolist()))
        with np.load(path, allow_pickle=False) as archive:
            return channels_of(dict(archive))
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"it is cut off or damaged ({error})") from error
