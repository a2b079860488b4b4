"""The small file beside a discovered table in which a person names its clusters."""

from dataclasses import replace
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.settings import Settings, load_settings
from firmware_bridge.tables.sheet import as_name
from firmware_bridge.tables.table import Row


class _Names(Settings):
    clusters: dict[int, str | None]


def names_path(table: Path) -> Path:
    return table.with_name(f"{table.stem}.names.yaml")


def names_template(numbers: list[int]) -> str:
    advice = "# Give each cluster a label, such as healthy. Those left blank are not trained on.\n"
    return advice + "clusters:\n" + "".join(f"  {number}:\n" for number in numbers)


def read_names(path: Path) -> dict[str, str]:
    names = load_settings(_Names, path).clusters
    return {str(number): as_name(name or "") for number, name in names.items()}


def with_cluster_names(rows: list[Row], table: Path) -> list[Row]:
    """Rows with no label take their cluster's name, or are left out. Raises InputError."""
    path = names_path(table)
    if not path.exists() or all(row.entry.label for row in rows):
        return rows
    names, named = read_names(path), []
    for row in rows:
        if label := row.entry.label or names.get(row.cells.get("cluster", "")):
            named.append(replace(row, entry=row.entry.model_copy(update={"label": label})))
    if not named:
        raise InputError(f"{table} has no labels yet; name its clusters in {path}")
    return named
