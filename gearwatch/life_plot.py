"""Health and the remaining-life interval of replayed lives, against the truth."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agent.life.tracker import Outlook
from agent.monitoring.verdict import State
from firmware_bridge.atomic_file import replacing
from firmware_bridge.errors import InputError
from firmware_bridge.tables.table import Row

_SHADES = {State.WARNING: "#fde9b0", State.ALARM: "#f3a6a0"}
_INK = "#1f5fa8"


class LifePlot:
    def __init__(self, path: Path, lives: int) -> None:
        self._path = path
        self._figure = Figure(figsize=(12, 0.5 + 2.4 * lives), layout="constrained")
        if path.suffix[1:].lower() not in ("png", "svg", "pdf"):
            raise InputError(f"--plot writes .png, .svg or .pdf, not {path}")
        self._rows = iter(self._figure.subplots(lives, 2, squeeze=False))

    def add(self, row: Row, course: list[tuple[State, Outlook]]) -> None:
        health, remaining = next(self._rows)
        hours = np.array([outlook.running_s for _, outlook in course]) / 3600
        health.plot(hours, [outlook.health for _, outlook in course], color=_INK)
        for state, colour in _SHADES.items():
            during = [now is state for now, _ in course]
            health.fill_between(hours, 0, 1, where=during, color=colour, label=state.word)
        health.set(ylim=(0, 1.02), ylabel="health", xlabel="running hours")
        health.set_title(row.cells["file"], loc="left", parse_math=False)
        health.legend(loc="lower left")
        intervals = [outlook.remaining_s or (np.nan,) * 3 for _, outlook in course]
        _draw_remaining(remaining, hours, np.array(intervals) / 3600, bool(row.entry.failed))

    def save(self) -> None:
        with replacing(self._path) as file:
            self._figure.savefig(file, format=self._path.suffix[1:].lower(), dpi=110)


def _draw_remaining(axes: Axes, hours: np.ndarray, intervals: np.ndarray, failed: bool) -> None:
    p10, p50, p90 = intervals.T
    axes.fill_between(hours, p10, p90, color=_INK, alpha=0.2, label="p10 to p90")
    axes.plot(hours, p50, color=_INK, label="p50")
    if failed:
        axes.plot(hours, hours[-1] - hours, "k--", label="truth")
    axes.set_yscale("symlog", linthresh=max(hours[-1] / 100, 1e-6))
    axes.set(ylim=(0, None), ylabel="hours left", xlabel="running hours")
    axes.legend(loc="lower left")
