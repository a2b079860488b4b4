"""Levels, health and remaining life over time. None leaves a gap in a line."""

from collections.abc import Sequence
from typing import Any

from gearwatch.pages.plot import BAND, INK, MUTED, Json, Plot, line, new_plot, titled

Series = Sequence[float | None]
Times = Sequence[str] | Sequence[float]

_UNITS_S = {"days": 86_400, "hours": 3600, "minutes": 60}


def level_plot(
    title: str,
    unit: str,
    times: Times,
    values: Series,
    x: Json,
    baseline: float | None = None,
    **layout: Any,
) -> Plot:
    traces = [_dotted_line(times, values) | {"name": "measured"}]
    if baseline is not None:
        traces.append(line(MUTED, dash="dash", x=x["range"], y=[baseline] * 2, name="baseline"))
    y = titled(unit, rangemode="tozero")
    return new_plot(title, traces, x, y, height=220, showlegend=len(traces) > 1, **layout)


def health_plot(times: Times, health: Series, x: Json, **layout: Any) -> Plot:
    y = titled("1 is new, 0 failed", range=[0, 1.05])
    return new_plot(
        "Health", [_dotted_line(times, health) | {"name": "health"}], x, y, height=220, **layout
    )


def remaining_plot(
    times: Times, quantiles_s: Sequence[Series], x: Json, truth_s: Series = (), **layout: Any
) -> Plot:
    """`quantiles_s` are p10, p50 and p90."""
    medians_s = sorted(value for value in quantiles_s[1] if value is not None)
    usual_s = medians_s[len(medians_s) // 2] if medians_s else 0
    unit, unit_s = next((u for u in _UNITS_S.items() if usual_s >= 2 * u[1]), ("minutes", 60))
    p10, p50, p90, truth = (
        [None if value is None else value / unit_s for value in series]
        for series in (*quantiles_s, truth_s)
    )
    band = line(
        width=0, fill="toself", fillcolor=BAND, hoverinfo="skip", **_outline(times, p10, p90)
    )
    traces = [band | {"name": "8 in 10 chance"}, _dotted_line(times, p50) | {"name": "median"}]
    if truth:
        traces.append(line(MUTED, dash="dash", x=list(times), y=truth, name="truth"))
    # An early estimate can be a thousand times a late one.
    y = titled(f"{unit} of running", type="log", nticks=5, minorloglabels="complete")
    return new_plot("Remaining life", traces, x, y, height=220, showlegend=True, **layout)


def _dotted_line(times: Times, values: Series) -> Json:
    """A line with a dot at each value, since a value between two gaps would not show otherwise."""
    marker = {"size": 3, "color": INK}
    return line(x=list(times), y=list(values), mode="lines+markers", marker=marker)


def _outline(times: Times, low: Series, high: Series) -> Json:
    """A closed shape for each run without a gap."""
    runs: list[list[int]] = [[]]
    for number, value in enumerate(low):
        if value:
            runs[-1].append(number)
        elif runs[-1]:
            runs.append([])
    return {
        "x": [time for run in runs for time in (*(times[n] for n in run + run[::-1]), None)],
        "y": [
            v for run in runs for v in (*(low[n] for n in run), *(high[n] for n in run[::-1]), None)
        ],
    }
