"""A table's CSV file, read however it was saved and written back in the same style."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.text_files import read_text_file

_LIMIT_MB = 50
_MOST_TITLE_LINES = 50
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+(e[-+]?\d+)?")


def as_name(text: str) -> str:
    """`Inner race ` and `inner_race` are one name."""
    visible = re.sub(r"[\x00-\x1f\u200b\ufeff]", " ", unicodedata.normalize("NFKC", text))
    return "_".join(visible.lower().rstrip(" .").split())


@dataclass
class Sheet:
    """Methods raise InputError."""

    path: Path
    title_lines: list[str] = field(default_factory=list)
    separator: str = ","
    header: list[str] = field(default_factory=lambda: ["file"])
    records: list[tuple[int, list[str]]] = field(default_factory=list)
    """The line on which each ends, and its cells."""

    @classmethod
    def read(cls, path: Path) -> "Sheet":
        lines = read_text_file(path, _LIMIT_MB).removesuffix("\n").split("\n")
        start, separator = _find_header(lines, path)
        reader = csv.reader(
            (f"{line}\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True
        )
        try:
            header = next(reader)
            records = [(start + reader.line_num, list(map(_unguarded, row))) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path}, line {start + reader.line_num}: {error}") from error
        return cls(path, lines[:start], separator, list(map(_unguarded, header)), records)

    @classmethod
    def read_or_start(cls, path: Path) -> "Sheet":
        return cls.read(path) if path.exists() else cls(path)

    @property
    def columns(self) -> list[str]:
        return [as_name(cell) for cell in self.header]

    def rows(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Those that are not blank: where each is, and its cells by column."""
        columns = self.columns
        for line, cells in self.records:
            origin = f"{self.path}, line {line}"
            if "".join(cells[len(columns) :]).strip():
                raise InputError(f"{origin} has more cells than the header; check its separators")
            if "".join(cells).strip() and cells != self.header:
                yield origin, {k: v.strip() for k, v in zip(columns, cells, strict=False) if k}

    def append(self, values: Mapping[str, object]) -> None:
        self.records.append((0, []))
        self._fill(self.records[-1][1], values)

    def update(self, file: str, values: Mapping[str, object]) -> bool:
        """Returns whether any row is of that file."""
        at = self.columns.index("file")
        found = [cells for _, cells in self.records if "".join(cells[at : at + 1]).strip() == file]
        for cells in found:
            self._fill(cells, values)
        return bool(found)

    def save(self) -> None:
        text = io.StringIO()
        text.writelines(f"{line}\n" for line in self.title_lines)
        rows = [self.header, *(cells for _, cells in self.records)]
        csv.writer(text, delimiter=self.separator, lineterminator="\n").writerows(
            [*map(guarded, row), *[""] * (len(self.header) - len(row))] for row in rows
        )
        # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
        content = text.getvalue()
        write_atomically(self.path, content.encode("utf-8" if content.isascii() else "utf-8-sig"))

    def _fill(self, cells: list[str], values: Mapping[str, object]) -> None:
        """Columns are added as needed, and None is no value."""
        columns = self.columns
        for name, value in values.items():
            if value is None:
                continue
            if name not in columns:
                self.header.append(name)
                columns.append(name)
            cells += [""] * (len(columns) - len(cells))
            cells[columns.index(name)] = f"{value:.10g}" if isinstance(value, float) else str(value)


def _find_header(lines: list[str], path: Path) -> tuple[int, str]:
    for number, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in sorted(",;\t|", key=line.count, reverse=True):
            if "file" in (as_name(cell.replace('"', "")) for cell in line.split(separator)):
                return number, separator
    raise InputError(f"{path} has no 'file' column; a data-set table lists a recording per row")


def guarded(cell: str) -> str:
    """A spreadsheet would run a formula, but shows what follows an apostrophe as text."""
    is_formula = _FORMULA_START.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell


def _unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_START.match(cell[1:]) else cell
