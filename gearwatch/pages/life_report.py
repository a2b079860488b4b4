"""Health and the remaining-life interval of replayed lives, against the truth."""

from itertools import groupby
from pathlib import Path

from agent.messages.asset import Outlook, State
from firmware_bridge.tables.table import Row
from gearwatch.pages.plot import ALARM, WARNING, Plot, shading, titled
from gearwatch.pages.rendering import write_report
from gearwatch.pages.trend_plots import health_plot, remaining_plot

Course = list[tuple[State, Outlook]]

_SHADES = {"warning": WARNING, "alarm": ALARM}


def write_life_report(path: Path, courses: list[tuple[Row, Course]]) -> None:
    lives = [(row.cells["file"], _plots(course, bool(row.entry.failed))) for row, course in courses]
    write_report(path, "life", lives=lives)


def _plots(course: Course, failed: bool) -> list[Plot]:
    outlooks = [outlook for _, outlook in course]
    hours, x = [outlook.running_s / 3600 for outlook in outlooks], titled("running hours")
    shapes, named = [], set()
    for state, run in groupby(range(len(course)), lambda n: course[n][0]):
        if state in _SHADES:
            during = list(run)
            # An alarm is shaded higher than a warning, for those who cannot tell the colours apart.
            height = 1.05 if state == "alarm" else 0.5
            span = {
                "x0": hours[max(0, during[0] - 1)],
                "x1": hours[during[-1]],
                "y0": 0,
                "y1": height,
            }
            legend = {"name": state, "showlegend": state not in named}
            shapes.append(shading(_SHADES[state], opacity=0.25, **span, **legend))
            named.add(state)
    quantiles_s = list(zip(*(outlook.quantiles_s for outlook in outlooks), strict=True))
    truth_s = [outlooks[-1].running_s - outlook.running_s for outlook in outlooks if failed]
    return [
        health_plot(hours, [o.health for o in outlooks], x, shapes=shapes, showlegend=bool(shapes)),
        remaining_plot(hours, quantiles_s, x, truth_s),
    ]
