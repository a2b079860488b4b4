"""Showing results in a terminal. Text from files and devices is never read as markup."""

import sys

from pydantic_core import to_json
from rich.console import Console
from rich.table import Table
from rich.text import Text

from gearwatch.text import printable

_STATE_STYLES = {
    "alarm": "bold white on red",
    "warning": "bold yellow",
    "sensor_fault": "bold magenta",
    "offline": "bold red",
    "stale": "bold red",
    "learning": "cyan",
    "stopped": "dim",
    "healthy": "green",
}


def console() -> Console:
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, highlight=False, emoji=False, width=width)


def plain(value: object, style: str = "") -> Text:
    return Text("" if value is None else printable(str(value)), style)


def state_text(state: object) -> Text:
    return plain(state, _STATE_STYLES.get(str(state), ""))


def new_table(*headers: str, numbers_from: int | None = None) -> Table:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for number, header in enumerate(headers):
        is_number = numbers_from is not None and number >= numbers_from
        table.add_column(plain(header), justify="right" if is_number else "left")
    return table


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def print_json(payload: object) -> None:
    print(to_json(payload, inf_nan_mode="null").decode())
