"""The spectra of an asset's captures, one behind the other."""

from typing import NamedTuple

from gearwatch.pages.plot import ALARM, INK, WARNING, Plot, as_text, line, new_plot, packed, titled
from gearwatch.pages.spectra import Lines

_POINTS = 1000
# The tallest line of all reaches over this many rows.
_OVERLAP = 3.0
_COLOURS = {"alarm": ALARM, "warning": WARNING}


class Ridge(NamedTuple):
    name: str
    state: str
    lines: Lines
    unit_hz: float
    """1, or the speed of the first shaft to show orders."""


def waterfall_plot(title: str, unit: str, x_title: str, ridges: list[Ridge], note: str) -> Plot:
    """`ridges` are oldest first. All have one scale, so that growth shows."""
    tallest = max(float(ridge.lines.values.max()) for ridge in ridges) or 1.0
    traces = []
    for row, ridge in enumerate(ridges):
        step_hz, values = ridge.lines.thinned(_POINTS)
        traces.append(
            line(
                _COLOURS.get(ridge.state, INK),
                1,
                y=packed(row + _OVERLAP * values / tallest),
                x0=0,
                dx=step_hz / ridge.unit_hz,
                customdata=packed(values),
                name=as_text(f"{ridge.name}, {ridge.state.replace('_', ' ')}"),
                hovertemplate=f"%{{customdata:.3g}} {unit} at %{{x:.1f}} {x_title}<br>"
                "%{fullData.name}<extra></extra>",
            )
        )
    rows = {"tickvals": list(range(len(ridges))), "ticktext": [ridge.name for ridge in ridges]}
    top = max(ridge.lines.top_hz / ridge.unit_hz for ridge in ridges)
    return new_plot(
        title,
        traces,
        titled(x_title, range=[0, top]),
        rows | {"range": [-0.3, len(ridges) - 0.8 + _OVERLAP]},
        f"{note} The tallest line is {tallest:.3g} {unit}.".lstrip(),
        height=260 + 14 * len(ridges),
        hovermode="closest",
    )
