"""The cells that gearwatch fills in, and revised copies of a table."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.tables.sheet import Sheet
from firmware_bridge.tables.table import Row


def file_cell(file: Path, table: Path) -> str:
    return Path(os.path.relpath(file.resolve(), table.resolve().parent)).as_posix()


def geometry_cells(geometry: Geometry) -> dict[str, object]:
    """A table has room for the first shaft's first bearing, and the first stage."""
    first, *others = geometry.shafts
    cells: dict[str, object] = dict(next(iter(first.bearings.values()), {}))
    if others and others[0].teeth:
        cells["teeth"] = "{}:{}".format(*others[0].teeth)
    return cells


def write_revised_table(
    output: Path, source: Path, rows: list[Row], changes: Sequence[Mapping[str, object]]
) -> None:
    """A copy of `source`, row for row, whose paths hold from where it is. Raises InputError."""
    moved = output.resolve().parent != (source if source.is_dir() else source.parent).resolve()
    sheet = Sheet(output, header=list(rows[0].cells))
    for row, change in zip(rows, changes, strict=True):
        rebase = moved and not Path(row.cells["file"]).is_absolute()
        file = file_cell(row.entry.file, output) if rebase else row.cells["file"]
        sheet.append({**row.cells, "file": file, **change})
    sheet.save()
