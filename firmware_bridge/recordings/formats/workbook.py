"""Excel and OpenDocument workbooks, through calamine. A sheet is read as its CSV would be."""

import csv
import io
import warnings
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel
from firmware_bridge.recordings.formats.text import channels_of_text

# A workbook is read whole, and takes many times its size in memory.
_MAX_MB = 200
_LONGEST_NOTES_ROWS = 200


def read(path: Path) -> dict[str, Channel]:
    if path.stat().st_size > _MAX_MB * 1e6:
        raise ValueError(f"it is over the limit of {_MAX_MB} MB for a workbook; save it as CSV")
    try:
        with CalamineWorkbook.from_path(path) as book, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # about merged cells, unused here
            sheets = {
                name: channels
                for name in book.sheet_names
                if (channels := _channels(book.get_sheet_by_name(name), not book.sheet_names[1:]))
            }
    except CalamineError as error:
        raise ValueError(f"it is cut off, locked or not a workbook ({error})") from error
    return {
        f"{sheet}.{name}" if len(sheets) > 1 else name: channel
        for sheet, channels in sheets.items()
        for name, channel in channels.items()
    }


def _channels(sheet: CalamineSheet, is_alone: bool) -> dict[str, Channel]:
    """A short sheet that is no table of numbers holds notes, and gives none."""
    if sheet.height < MIN_SIGNAL_SAMPLES:
        return {}
    text = io.StringIO()
    # Empty rows stay, so that a line in a message is the sheet's row.
    rows = sheet.to_python(skip_empty_area=False)
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_shown, r) for r in rows)
    text.seek(0)
    try:
        return channels_of_text(text)
    except ValueError as error:
        if sheet.height <= _LONGEST_NOTES_ROWS and not is_alone:
            return {}
        raise ValueError(f"in sheet '{sheet.name}', {error}") from error


def _shown(cell: object) -> str:
    """On one line, and a whole number without its point."""
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else " ".join(str(cell).split())
