"""An asset's history as plots."""

import time
from itertools import pairwise
from statistics import median_low

from gearwatch.dashboard.history import SPANS, History, Span, Values
from gearwatch.pages.plot import Plot
from gearwatch.pages.rendering import local_time
from gearwatch.pages.trend_plots import Series, health_plot, level_plot, remaining_plot

_LEVELS = {
    "Acceleration": "g RMS",
    "Velocity": "mm/s RMS",
    "Kurtosis": "3 is noise",
    "Speed": "rpm",
}
_GAP_OVER_USUAL_STEP = 8
_TIME_AXIS = {"type": "date", "nticks": 5}


def usual_span(history: History, name: str) -> str:
    """A day, once that shows more than the last minutes do."""
    day = history.points(name, "life", SPANS["day"])
    return "day" if day and time.time() - day[0][0] > 900 else "10 min"


def trend_plots(history: History, name: str, span: Span) -> list[Plot]:
    """Levels are the worst channel's. A series with no values gets no plot."""
    plots = []
    if points := history.points(name, "life", span):
        times, (health, *quantiles_s) = _with_gaps(points)
        plots.append(health_plot(times, health, _TIME_AXIS))
        if any(quantiles_s[1]):
            plots.append(remaining_plot(times, quantiles_s, _TIME_AXIS))
    if points := history.points(name, "levels", span):
        times, levels = _with_gaps(points)
        for (title, unit), values in zip(_LEVELS.items(), levels, strict=True):
            if any(values):
                plots.append(level_plot(title, unit, times, values, _TIME_AXIS))
    return plots


def _with_gaps(points: list[tuple[float, Values]]) -> tuple[list[str], list[Series]]:
    """A line across an outage would claim what nobody measured."""
    steps_s = [later[0] - earlier[0] for earlier, later in pairwise(points)]
    rows = points[:1]
    longest_s = _GAP_OVER_USUAL_STEP * median_low(steps_s or [0])
    for step_s, (unix_s, values) in zip(steps_s, points[1:], strict=True):
        if step_s > longest_s:
            rows.append((unix_s - step_s / 2, [None] * len(values)))
        rows.append((unix_s, [value and float(f"{value:.4g}") for value in values]))
    columns: list[Series] = list(zip(*(values for _, values in rows), strict=True))
    return [local_time(unix_s) for unix_s, _ in rows], columns
