"""Columns of numbers in CSV and other text, plain or gzipped, through NumPy."""

import csv
import gzip
import io
import re
import warnings
import zlib
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TextIO

import numpy as np

from firmware_bridge.recordings.clocks import without_clocks
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, Matrix, stored
from firmware_bridge.recordings.formats.text_layout import (
    Layout,
    is_filled,
    layout_of,
    refuse_stray,
)
from firmware_bridge.text_files import decode

_MAX_GB = 50
_LINES_SAMPLED = 400
_LONGEST_LINE = 2**16
_PIECE_CHARACTERS = 2**20
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:(?:..)*.[\0-\x7f])?")  # in UTF-8 and in UTF-16
_STAMP_LETTERS = 48
# For each place in HH:MM:SS.123456789.
_SECONDS_PER_DIGIT = np.array([36_000, 3600, 0, 600, 60, 0, 10, 1, 0, *0.1 ** np.arange(1, 10)])
_QUOTED_DECIMAL_COMMA = re.compile(r'"\s*([-+]?\d*),(\d+([eE][-+]?\d+)?)\s*"')


def read(path: Path) -> dict[str, Channel]:
    _require_within_limit(path.stat().st_size)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
            _, encoding = decode(_WHOLE_CHARACTERS.findall(raw.read(_LONGEST_LINE))[0])
            raw.seek(0)
            return channels_of_text(io.TextIOWrapper(raw, encoding, "replace"))
    except (UnicodeError, csv.Error) as error:
        raise ValueError("it is no text and no known format; save it as CSV or WAV") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"it is cut off or not gzipped ({error})") from error


def channels_of_text(file: TextIO) -> dict[str, Channel]:
    head = _plain("".join(file.readline(_LONGEST_LINE) for _ in range(_LINES_SAMPLED)))
    if max(map(len, lines := head.split("\n"))) >= _LONGEST_LINE:
        raise ValueError("its lines are too long; save it with a row for each sample")
    layout = layout_of(lines)
    columns = stored(_pieces("\n".join(lines[layout.first_line :]), file, layout))
    titled = zip([*layout.unit_by_name.items(), ("stamp.time", "s")], columns, strict=False)
    channel = partial(Channel, sample_rate_hz=layout.sample_rate_hz, heading=layout.heading)
    return without_clocks({name: channel(column, unit) for (name, unit), column in titled})


def _require_within_limit(size: int) -> None:
    if size > _MAX_GB * 1e9:
        raise ValueError(f"it is over the limit of {_MAX_GB} GB for text; split it")


def _plain(text: str) -> str:
    return text.replace("\ufeff", "").replace("\u2212", "-").replace("\xa0", " ")


def _pieces(head: str, file: TextIO, layout: Layout) -> Iterator[Matrix]:
    lines_read, size, last_stamp_s = layout.first_line, 0, np.empty(0)
    while text := head + _plain(file.read(_PIECE_CHARACTERS) + file.readline(_LONGEST_LINE)):
        _require_within_limit(size := size + len(text))
        if layout.separator != ",":
            text = text.replace(",", ".")
        elif '"' in text:
            text = _QUOTED_DECIMAL_COMMA.sub(r"\1.\2", text).replace(', "', ',"')
        lines, head = text.removesuffix("\n").split("\n"), ""
        piece = _piece(lines, layout, lines_read)
        refuse_stray(lines[-MIN_SIGNAL_SAMPLES:], layout)
        for column in piece.T:
            _refuse_thousands(np.abs(column))
        if layout.stamps and len(piece):  # they start again at midnight
            stamps_s = np.unwrap(np.append(last_stamp_s, piece[:, -1]), period=24 * 3600)
            piece[:, -1], last_stamp_s = stamps_s[-len(piece) :], stamps_s[-1:]
        yield piece
        lines_read += len(lines)


def _piece(lines: list[str], layout: Layout, lines_read: int) -> Matrix:
    # Blank lines and comments are rare, and looking for them takes as long as the parsing.
    if (piece := _parsed(lines, layout)) is not None:
        return piece
    rows = [line if is_filled(line) and line[:2] != "# " else "" for line in lines]
    if (piece := _parsed(rows, layout)) is not None:
        return piece
    bad = bisect(range(len(rows)), False, key=lambda n: _parsed(rows[: n + 1], layout) is None)
    raise ValueError(
        f"line {lines_read + bad + 1} is cut off or not numbers like the rest: "
        f"'{rows[bad].strip()[:80]}'; mend or remove it"
    )


def _parsed(lines: list[str], layout: Layout) -> Matrix | None:
    load = partial(np.loadtxt, lines, comments=None, delimiter=layout.separator, quotechar='"')
    with warnings.catch_warnings(), suppress(ValueError):
        warnings.simplefilter("ignore", UserWarning)  # about a piece of nothing but blank lines
        values = load(usecols=layout.columns, ndmin=2)
        texts = (load(dtype=f"U{_STAMP_LETTERS}", usecols=n, ndmin=1) for n in layout.stamps)
        stamps = list(map(_seconds_of_day, texts))
        return np.column_stack([values, *stamps]) if stamps else values
    return None


def _seconds_of_day(stamps: np.ndarray) -> Matrix:
    """From the digits around the first colon. Only steps matter, so any form of date will do."""
    letters = stamps.view(np.uint32).reshape(-1, _STAMP_LETTERS)
    colons = (letters == ord(":")).argmax(axis=1)
    if not colons.all():
        raise ValueError("a stamp has no time")
    places = np.arange(-2, 16)[:, None] + colons + _STAMP_LETTERS * np.arange(len(stamps))
    digits = letters.take(places, mode="clip") - ord("0")
    counted = digits < 10
    counted[8] = np.isin(digits[8] + ord("0"), [ord("."), ord(":")])  # or else there is no fraction
    counted[8:] = np.logical_and.accumulate(counted[8:])
    return np.where(counted[[4, 7]].all(axis=0), _SECONDS_PER_DIGIT @ (digits * counted), np.nan)


def _refuse_thousands(sizes: Matrix) -> None:
    """Refuse a column such as 873, 999, 1,160, whose last value was read as 1.16.

    Its sign is whole numbers up to nearly a thousand, beside small ones with three decimals.
    """
    broken = sizes[sizes != np.rint(sizes)] if 500 < sizes.max(initial=0) < 1000 else sizes[:0]
    grouped = broken[np.rint(1000 * broken) % 10 != 0]
    if len(grouped) and 1 < broken.min() <= broken.max() < 100:
        raise ValueError(f"{grouped[0]:.3f} may hold a thousands separator; save it without them")
