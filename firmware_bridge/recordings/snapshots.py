"""Series of snapshots: a folder of files, or an array of snapshots x samples x channels."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.columns import as_matrix, numbered
from firmware_bridge.recordings.formats.numpy_array import map_array
from firmware_bridge.recordings.recording import Excerpt, Recording, open_recording, reading, select


def read_snapshots(excerpt: Excerpt) -> Iterator[Recording]:
    """Yield them oldest first. Raises InputError."""
    if excerpt.file.is_dir():
        for file in snapshot_files(excerpt.file):
            yield open_recording(excerpt.model_copy(update={"file": file}))
        return
    with reading(excerpt.file):
        snapshots = map_array(excerpt.file)
        if snapshots.ndim not in (2, 3):
            raise ValueError(f"its shape is {snapshots.shape}, not snapshots x samples x channels")
        for snapshot in snapshots:
            yield select(numbered(list(as_matrix(snapshot).T)), excerpt)


def snapshot_files(folder: Path) -> list[Path]:
    """The folder's longest series of numbered files, in the order of their numbers."""
    with reading(folder):
        files = [file for file in folder.iterdir() if file.is_file() and file.name[0] != "."]
    if not files:
        raise InputError(f"{folder} holds no snapshots")
    series = {file: re.sub(r"\d+", "#", file.name.lower()) for file in files}
    (longest, count), *others = Counter(sorted(series.values())).most_common()
    if count == 1 and others:
        raise InputError(
            f"{folder} holds no series of snapshots, whose names differ only in their numbers; "
            "name one file, or list them in a table"
        )
    return sorted(
        (file for file in files if series[file] == longest),
        key=lambda file: [int(number) for number in re.findall(r"\d+", file.name)],
    )
