"""What a format's reader hands over. Long columns stay on the disk until a piece is wanted."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

MIN_SIGNAL_SAMPLES = 16
MAX_CHANNELS = 256
HEAD_SAMPLES = 4096
"""How much of a column is looked at to tell what it holds."""
_MAX_LOADED_GB = 4
_PIECES_KEPT_IN_MEMORY = 8

Matrix = NDArray[np.float64]


class Column(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, piece: slice, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Channel:
    values: Column
    """(samples,), in the file's own type and unit."""
    unit: str = ""
    sample_rate_hz: float | None = None
    timing_doubt: str = ""
    """Why there is no rate, or why the rate counts only if the user states it too."""
    heading: str = ""
    """Text from above the values, which may mention a unit."""


@dataclass(frozen=True)
class LazyColumn:
    length: int
    read: Callable[[int, int], NDArray[Any]]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, piece: slice) -> NDArray[Any]:
        return self.read(*piece.indices(self.length)[:2])


def lazy_columns(shape: tuple[int, ...], read: Callable[[int, int], NDArray[Any]]) -> list[Column]:
    """`read(start, stop)` gives rows of (samples, channels), and is called once for all columns."""
    read_once = lru_cache(maxsize=1)(read)

    def piece(number: int, start: int, stop: int) -> NDArray[Any]:
        return read_once(start, stop)[:, number]

    return [LazyColumn(shape[0], partial(piece, number)) for number in range(shape[1])]


def stored(pieces: Iterator[Matrix]) -> list[Column]:
    """Join pieces of (samples, channels). A long file's go to a scratch file, to spare memory."""
    first = list(islice(pieces, _PIECES_KEPT_IN_MEMORY))
    if len(first) < _PIECES_KEPT_IN_MEMORY:
        return list(np.concatenate(first).T)
    scratch, width = tempfile.TemporaryFile(), first[0].shape[1]  # noqa: SIM115
    row_bytes = width * first[0].itemsize

    def rows(start: int, stop: int) -> Matrix:
        scratch.seek(start * row_bytes)
        return np.fromfile(scratch, np.float64, (stop - start) * width).reshape(-1, width)

    weakref.finalize(rows, scratch.close)
    for piece in chain(first, pieces):
        try:
            scratch.write(np.ascontiguousarray(piece).data)
        except OSError as error:
            raise ValueError(f"no room for its samples ({error.strerror}); set TMPDIR") from error
    return lazy_columns((scratch.tell() // row_bytes, width), rows)


def as_matrix(array: NDArray[Any]) -> NDArray[Any]:
    """A view of (samples, channels); time runs along the longer side. Raises ValueError."""
    if array.dtype.kind not in "fiu":
        raise ValueError(f"it holds {array.dtype} values, not real numbers")
    matrix = np.atleast_2d(array.squeeze())
    if matrix.ndim > 2:
        raise ValueError(f"its shape is {array.shape}; a recording is samples x channels")
    return matrix if matrix.shape[0] > matrix.shape[1] else matrix.T


def numbered(
    columns: list[Column], sample_rate_hz: float | None = None, unit: str = ""
) -> dict[str, Channel]:
    return {str(n): Channel(column, unit, sample_rate_hz) for n, column in enumerate(columns)}


def require_loadable(size_bytes: int) -> None:
    """For formats that are read whole. Raises ValueError."""
    if size_bytes > _MAX_LOADED_GB * 1e9:
        raise ValueError(
            f"it is over this format's limit of {_MAX_LOADED_GB} GB; split it, or save it as WAV"
        )
