"""Data-set tables: a CSV with a row per recording, or a folder with a sub-folder per label."""

import difflib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import NonNegativeFloat, PositiveFloat

from firmware_bridge.errors import InputError
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.recordings.recording import FORMAT_OF_SUFFIX, Excerpt
from firmware_bridge.recordings.snapshots import snapshot_files
from firmware_bridge.recordings.units import G_PER, plain_unit
from firmware_bridge.settings import parse_settings
from firmware_bridge.tables.sheet import Sheet, as_name

_ORDER_COLUMNS = ("bpfo", "bpfi", "bsf", "ftf")
_NUMBER_COLUMNS = {
    *_ORDER_COLUMNS,
    *("sample_rate_hz", "rpm", "load_pct", "scale", "start_s", "end_s", "interval_s"),
}


class Entry(Excerpt, Geometry):
    """A recording and what is known about the machine that made it."""

    label: str | None = None
    group: str | None = None
    rpm: NonNegativeFloat | None = None
    load_pct: float | None = None
    interval_s: PositiveFloat | None = None
    failed: bool | None = None


@dataclass(frozen=True)
class Row:
    entry: Entry
    cells: dict[str, str]
    """Every column as it was written, those that gearwatch does not know included."""


def read_table(path: Path) -> list[Row]:
    """Raises InputError, naming the table, the line and the cause."""
    folder = path if path.is_dir() else path.parent
    lines = list(_folder_lines(path) if path.is_dir() else _csv_lines(path))
    # A column called `unit` may as well name machines.
    has_units = any(_is_unit(cells.get("unit", "")) for _, cells in lines)
    unread = {} if has_units else {"unit": ""}
    rows = [Row(_entry(cells | unread, origin, folder), cells) for origin, cells in lines]
    if not rows:
        raise InputError(f"{path} lists no recordings; add a row, or a sub-folder per label")
    return rows


def read_recordings(path: Path) -> list[Row]:
    """As `read_table`, with a row for each snapshot where `file` is a folder."""
    return [one for row in read_table(path) for one in _per_file(row)]


def _per_file(row: Row) -> list[Row]:
    if not row.entry.file.is_dir():
        return [row]
    return [
        Row(
            row.entry.model_copy(update={"file": file}),
            row.cells | {"file": f"{row.cells['file'].rstrip('/')}/{file.name}"},
        )
        for file in snapshot_files(row.entry.file)
    ]


def require_labels(rows: list[Row], table: Path) -> list[str]:
    for row in rows:
        if not row.entry.label:
            raise InputError(f"{table}: {row.cells['file']} has no label; fill the 'label' column")
    return [row.entry.label or "" for row in rows]


def _is_unit(text: str) -> bool:
    return plain_unit(text) in G_PER or "/s" in text


def _folder_lines(folder: Path) -> Iterator[tuple[str, dict[str, str]]]:
    formats = {}
    for file in sorted(folder.glob("*/**/*")):
        parts = file.relative_to(folder).parts
        # A name such as 2004.02.12.10.32.39 is a recording's time, and has no extension.
        kind = "text" if file.name[-1].isdigit() else FORMAT_OF_SUFFIX.get(file.suffix.lower())
        if kind and file.is_file() and not any(part.startswith((".", "~$")) for part in parts):
            formats[parts] = kind
    # Beside recordings of other formats, JSON files and workbooks hold notes.
    recordings = [parts for parts in formats if formats[parts] not in ("edge_impulse", "workbook")]
    labels = {parts[0] for parts in recordings}
    for parts in sorted({*recordings, *(parts for parts in formats if parts[0] not in labels)}):
        yield str(folder.joinpath(*parts)), {"file": "/".join(parts), "label": parts[0]}


def _csv_lines(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    sheet = Sheet.read(path)
    _check_header(sheet.columns, path)
    return sheet.rows()


def _check_header(header: list[str], path: Path) -> None:
    missing = [name for name in Entry.model_fields if name not in header]
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{path} has two columns named '{name}'; remove one")
        # Other columns are carried along, so a slip in a name would pass unnoticed.
        if name not in Entry.model_fields and (
            meant := difflib.get_close_matches(name, missing, n=1, cutoff=0.85)
        ):
            raise InputError(f"{path}: is column '{name}' meant to be '{meant[0]}'? Rename it")


def _entry(cells: dict[str, str], origin: str, folder: Path) -> Entry:
    filled = {
        name: _plain_number(name, text, origin) if name in _NUMBER_COLUMNS else text
        for name, text in cells.items()
        if text
    }
    given: dict[str, object] = {k: v for k, v in filled.items() if k in Entry.model_fields}
    if orders := {name: filled[name] for name in _ORDER_COLUMNS if name in filled}:
        given["bearing"] = orders
    for name in {"label", "group"} & filled.keys():
        given[name] = as_name(filled[name])
    if "file" in filled:
        given["file"] = filled["file"].replace("\\", "/")
    return parse_settings(Entry, given, origin, folder)


def _plain_number(column: str, text: str, origin: str) -> str:
    # An order of 3.585 is common, a rate or speed with exactly three decimals is not.
    if column in ("sample_rate_hz", "rpm") and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise InputError(
            f"{origin}: {column} '{text}' may hold a thousands separator; write it without one"
        )
    return text.replace(",", ".")
