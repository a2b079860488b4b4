"""The plots of an asset's stored trends."""

import time
from itertools import pairwise
from statistics import median_low

from agent.messages.asset import REPEAT_S
from gearwatch.dashboard.history import History
from gearwatch.dashboard.readings import LEVELS, Baselines, series_of
from gearwatch.dashboard.trends import SPANS, Span, Values
from gearwatch.pages.plot import Json, Plot, shading
from gearwatch.pages.trend_plots import Series, health_plot, level_plot, remaining_plot

# With less history than this, the day's plots would have no more than five points.
_YOUNG_S = 900
# A new asset's axis is at least this long, so that its first points do not fill it.
_FEWEST_STEPS = 60
_GAP_OVER_USUAL_STEP = 2.5
_GAP = "rgba(89, 99, 110, 0.13)"
_INDICATOR_UNITS = {"_db": "dB over the floor", "_mm_s": "mm/s RMS"}


def usual_span(history: History, name: str) -> str:
    """The span that a page opens with: the shortest that shows much of what has been heard."""
    day = history.points(name, "life", SPANS["day"])
    if day:
        return "day" if time.time() - day[0][0] > _YOUNG_S else "10 min"
    longer = (span for span in ("month", "year") if history.points(name, "life", SPANS[span]))
    return next(longer, "10 min")


def trend_plots(history: History, name: str, span: Span) -> list[Plot]:
    """Levels are the worst channel's. A series with no values gets no plot."""
    plots = []
    if points := history.points(name, "life", span):
        times, (health, *quantiles_s), x, gaps = _with_gaps(points, span)
        plots.append(health_plot(times, health, x, shapes=gaps))
        if any(quantiles_s[1]):
            plots.append(remaining_plot(times, quantiles_s, x, shapes=gaps))
    if points := history.points(name, "levels", span):
        times, levels, x, gaps = _with_gaps(points, span)
        for (title, unit), values in zip(LEVELS.items(), levels, strict=True):
            if any(values):
                plots.append(level_plot(title, unit, times, values, x, shapes=gaps))
    return plots


def part_plots(history: History, name: str, part: str, span: Span, known: Baselines) -> list[Plot]:
    """The lines of each fault that a component can have, against their baseline."""
    plots = []
    for series, (count, mean) in known["means"].items():
        indicator = series.rpartition(" ")[2]
        if series == series_of(part, indicator) and (points := history.points(name, series, span)):
            times, (values, *_), x, gaps = _with_gaps(points, span)
            ending = next((end for end in _INDICATOR_UNITS if indicator.endswith(end)), "")
            title = indicator.removesuffix(ending).replace("_", " ").capitalize()
            unit, baseline = _INDICATOR_UNITS.get(ending, ""), mean if count else None
            plots.append(level_plot(title, unit, times, values, x, baseline, shapes=gaps))
    return plots


def _with_gaps(
    points: list[tuple[float, Values]], span: Span
) -> tuple[list[str], list[Series], Json, list[Json]]:
    """Return the times, the columns, the x axis, and a shading for each gap in the points.

    The lines are broken at each gap, since nothing was measured there.
    """
    now_s, offset_s = time.time(), time.localtime().tm_gmtoff

    def on_axis(unix_s: float) -> str:
        """Use the present offset throughout, or a line would run back where the clocks did."""
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(unix_s + offset_s))

    times_s = [unix_s for unix_s, _ in points]
    steps_s = [later - earlier for earlier, later in pairwise(times_s)]
    # A gap is well over both the repeats of `life` and the usual step, which is long for snapshots.
    usual_s = median_low([span.step_s, *steps_s])
    longest_s = max(1.5 * REPEAT_S, _GAP_OVER_USUAL_STEP * usual_s)
    rows: list[tuple[float, Values]] = []
    gaps = []
    for (unix_s, values), next_s in zip(points, [*times_s[1:], now_s], strict=True):
        rows.append((unix_s, [value and float(f"{value:.4g}") for value in values]))
        if next_s - unix_s > longest_s:
            rows.append((unix_s + span.step_s, [None] * len(values)))
            ends = {"x0": on_axis(unix_s + span.step_s), "x1": on_axis(next_s)}
            gaps.append(shading(_GAP, yref="paper", y0=0, y1=1, **ends))
    start_s = min(times_s[0], now_s - _FEWEST_STEPS * span.step_s)
    start_s = max(start_s, now_s - span.points * span.step_s)
    x = {"type": "date", "nticks": 5, "range": [on_axis(start_s), on_axis(max(now_s, times_s[-1]))]}
    columns: list[Series] = list(zip(*(values for _, values in rows), strict=True))
    return [on_axis(unix_s) for unix_s, _ in rows], columns, x, gaps
