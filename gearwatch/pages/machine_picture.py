"""Where each shaft, gear and bearing of a machine goes in its picture, and the state of each."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from agent.messages.asset import MachineShaft, Verdict

_ROW_PX, _COLUMN_PX, _TOP_PX = 104, 100, 50
_MARGIN_PX = 16  # for the label of a gear in the last column
_LONGEST_LABEL = 14


class Shape(NamedTuple):
    kind: str
    """`shaft`, `bearing`, `gear` or `mesh`."""
    component: str
    label: str
    state: str
    x: float
    y: float


class Link(NamedTuple):
    """From the shaft that drives to the one that is driven."""

    stage: str
    x: float
    from_y: float
    to_y: float


@dataclass
class Picture:
    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


def part_state(verdict: Verdict | None, component: str) -> str:
    """A severity; `suspect` if it fits a finding as well; `healthy`; or `unchecked`."""
    if verdict is None:
        return "unchecked"
    if severities := {f.severity for f in verdict.findings if f.component == component}:
        return "alarm" if "alarm" in severities else "warning"
    if any(other.component == component for f in verdict.findings for other in f.alternatives):
        return "suspect"
    is_judged = verdict.state in ("healthy", "learning", "warning", "alarm") and verdict.rpm
    # Until some finding names a part, the cause may lie in any of them.
    if not is_judged or (verdict.findings and not any(f.component for f in verdict.findings)):
        return "unchecked"
    is_skipped = any(component in (notice.components or ()) for notice in verdict.notices)
    return "unchecked" if is_skipped else "healthy"


def picture_of(machine: list[MachineShaft], verdict: Verdict | None) -> Picture:
    """A row for each shaft, with its bearings at the ends and the stages between them."""
    rows = {shaft.shaft: row for row, shaft in enumerate(machine)}
    columns = _stage_columns(machine, rows)
    left = max([1, *(len(shaft.bearings[::2]) for shaft in machine)])
    right = max((len(shaft.bearings[1::2]) for shaft in machine), default=0)
    middle = max((max(own) + 1 for own in columns.values()), default=1)
    picture = Picture((left + middle + right) * _COLUMN_PX + _MARGIN_PX, len(machine) * _ROW_PX)

    def place(kind: str, component: str, label: str, column: float, row: float) -> None:
        short = label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"
        state = part_state(verdict, component)
        picture.shapes.append(Shape(kind, component, short, state, *_at(column, row)))

    for row, shaft in enumerate(machine):
        place("shaft", shaft.shaft, shaft.shaft, 0, row)
        for number, bearing in enumerate(shaft.bearings):
            column = number // 2 if number % 2 == 0 else left + middle + right - 1 - number // 2
            place("bearing", bearing, bearing.rpartition(".")[2].replace("_", " "), column, row)
    for row, shaft in enumerate(machine):
        if shaft.shaft not in columns:
            continue
        column, above = left + columns[shaft.shaft][0], rows[shaft.driven_by or ""]
        picture.links.append(Link(shaft.stage or "", *_at(column, above), _at(column, row)[1]))
        places = [(column, above), (column, row), (column + 1, row)]
        for (gear, teeth), at in zip(shaft.teeth.items(), places, strict=False):
            name = gear.rpartition(".")[2]
            place("gear", gear, f"{teeth} teeth" if "_" in name else f"{name}, {teeth}", *at)
        if shaft.mesh:
            place("mesh", shaft.mesh, "mesh", column, row - 0.5)
    return picture


def _at(column: float, row: float) -> tuple[float, float]:
    return (column + 0.5) * _COLUMN_PX, _TOP_PX + row * _ROW_PX


def _stage_columns(machine: list[MachineShaft], rows: dict[str, int]) -> dict[str, range]:
    """By the driven shaft, the first columns that are free on every row that its stage passes."""
    taken: set[tuple[int, int]] = set()
    columns = {}
    for row, shaft in enumerate(machine):
        if shaft.driven_by in rows:
            passed = range(rows[shaft.driven_by], row + 1)
            for first in count():
                own = range(first, first + max(1, len(shaft.teeth) - 1))
                cells = {(column, one) for column in own for one in passed}
                if not cells & taken:
                    break
            taken |= cells
            columns[shaft.shaft] = own
    return columns
