"""Keeps a data set's samples in one scratch file, so that it need not fit in memory."""

import tempfile
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Recording


def mapped_from_disk(recordings: Iterable[Recording]) -> list[Recording]:
    """The same recordings, of which only one at a time has been in memory. Raises InputError."""
    emptied = []
    with tempfile.TemporaryFile() as file:
        for recording in recordings:
            try:
                for block in recording.blocks():
                    file.write(block.samples.T.tobytes())
                file.flush()
            except OSError as error:
                raise InputError(
                    f"cannot write scratch samples: {error.strerror}; set TMPDIR"
                ) from error
            scales = (1.0,) * len(recording.scales)
            emptied.append(
                replace(recording, columns=(), scales=scales, columns_start=-recording.first_sample)
            )
        values = np.asarray(np.memmap(file, np.float32, "r"))
    mapped, start = [], 0
    for empty in emptied:
        stop = start + empty.length * len(empty.channel_names)
        mapped.append(replace(empty, columns=tuple(values[start:stop].reshape(empty.length, -1).T)))
        start = stop
    return mapped
