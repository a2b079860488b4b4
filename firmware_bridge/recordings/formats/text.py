"""Columns of numbers in CSV and other text files, through NumPy."""

import re
import tempfile
import warnings
import weakref
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, Column, lazy_columns
from firmware_bridge.recordings.formats.text_layout import STAMP, Layout, is_filled
from firmware_bridge.text_files import decode

Matrix = NDArray[np.float64]

_MAX_GB = 50
_HEAD_BYTES = 2**16
_LINES_SAMPLED = 400
_LONGEST_LINE = 2**16
_PIECE_CHARACTERS = 2**20
_QUOTED_DECIMAL_COMMA = re.compile(r'"\s*([-+]?\d*),(\d+([eE][-+]?\d+)?)\s*"')


def read(path: Path) -> dict[str, Channel]:
    if path.stat().st_size > _MAX_GB * 1e9:
        raise ValueError(f"it is over the limit of {_MAX_GB} GB for text; split it")
    with path.open("rb") as raw:
        try:
            _, encoding = decode(raw.read(_HEAD_BYTES))
        except ValueError as error:
            raise ValueError(
                "it is no text and no known format; save it as CSV, WAV or MATLAB"
            ) from error
    with path.open(encoding=encoding, errors="replace") as file:
        head = [_plain(line) for line in islice(_lines(file), _LINES_SAMPLED)]
        layout = Layout.of(head)
        columns = _stored(_Parser(layout).pieces("".join(head[layout.first_line :]), file))
    titles = list(zip(layout.names, layout.units, strict=True))
    if layout.stamp_column is not None:
        titles.append(("time stamp.time", "s"))
    return without_clocks(
        {
            name: Channel(column, unit, layout.sample_rate_hz)
            for (name, unit), column in zip(titles, columns, strict=True)
        }
    )


def _lines(file: TextIO) -> Iterator[str]:
    while line := file.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise ValueError("its lines are too long; save it with a row for each sample")
        yield line


def _plain(text: str) -> str:
    return text.replace("\ufeff", "").replace("\u2212", "-").replace("\xa0", " ")


class _Parser:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lines_read = layout.first_line
        self._first_stamp: np.datetime64 | None = None

    def pieces(self, head: str, file: TextIO) -> Iterator[Matrix]:
        """Each is (rows, columns), with any time stamps last and in seconds."""
        while text := head + _plain(file.read(_PIECE_CHARACTERS) + file.readline(_LONGEST_LINE)):
            if self._layout.separator != ",":
                text = text.replace(",", ".")
            elif '"' in text:
                text = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text).replace(', "', ',"')
            lines, head = text.removesuffix("\n").split("\n"), ""
            piece = self._piece(lines)
            self._require_plain(piece, lines)
            yield piece
            self._lines_read += len(lines)

    def _require_plain(self, piece: Matrix, lines: list[str]) -> None:
        if (late := self._layout.late_column(lines[-MIN_SIGNAL_SAMPLES:])) is not None:
            raise ValueError(
                f"column {late + 1} is empty at first and holds numbers later; remove that column, "
                "or the rows in which it is empty"
            )
        for column in piece.T:
            if (value := _grouped_number(column)) is not None:
                raise ValueError(
                    f"{value:.3f}, among whole numbers, may hold a thousands separator; save it "
                    "without them"
                )

    def _piece(self, lines: list[str]) -> Matrix:
        # Looking at each line in Python would take as long as parsing it, and is rarely needed.
        with suppress(ValueError):
            return self._parse(lines)
        rows = {n: line for n, line in enumerate(lines) if is_filled(line) and line[:2] != "# "}
        with suppress(ValueError):
            return self._parse(list(rows.values()))
        for number, line in rows.items():
            try:
                self._parse([line])
            except ValueError:
                raise ValueError(
                    f"line {self._lines_read + number + 1} is cut off or not numbers like the "
                    f"rest: '{line.strip()[:80]}'; mend or remove it"
                ) from None
        raise ValueError(f"its rows differ in shape after line {self._lines_read}")

    def _parse(self, lines: list[str]) -> Matrix:
        layout = self._layout
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about a piece of nothing but blank lines
            values = np.loadtxt(
                lines,
                comments=None,
                delimiter=layout.separator,
                usecols=layout.columns,
                quotechar='"',
                ndmin=2,
            )
        if layout.stamp_column is None:
            return values
        stamps = [
            f"{found['date'] or '1970-01-01T'}{found['time']}"
            for found in map(STAMP.search, lines)
            if found
        ]
        moments = np.array(stamps, "datetime64[ns]")
        if self._first_stamp is None:
            self._first_stamp = moments[0]
        return np.column_stack([values, (moments - self._first_stamp) / np.timedelta64(1, "s")])


def _grouped_number(column: Matrix) -> float | None:
    """Counts such as 873, 999 and 1,160 read as whole numbers that shrink just past a thousand."""
    sizes = np.abs(column)
    if not 500 < sizes.max(initial=0) < 1000:
        return None
    broken = sizes[sizes != np.rint(sizes)]
    grouped = broken[np.rint(1000 * broken) % 10 != 0]
    return float(grouped[0]) if len(grouped) and 1 < broken.min() <= broken.max() < 100 else None


def _stored(pieces: Iterator[Matrix]) -> list[Column]:
    """A long file goes to a scratch file, so that memory does not grow with it."""
    first = list(islice(pieces, 8))
    if len(first) < 8:
        return list(np.concatenate(first).T)
    scratch, width = tempfile.TemporaryFile(), first[0].shape[1]  # noqa: SIM115
    row_bytes = width * first[0].itemsize

    def rows(start: int, stop: int) -> Matrix:
        scratch.seek(start * row_bytes)
        return np.fromfile(scratch, np.float64, (stop - start) * width).reshape(-1, width)

    weakref.finalize(rows, scratch.close)
    for piece in chain(first, pieces):
        try:
            scratch.write(piece.tobytes())
        except OSError as error:
            raise ValueError(f"no room for its samples ({error.strerror}); set TMPDIR") from error
    return lazy_columns((scratch.tell() // row_bytes, width), rows)
