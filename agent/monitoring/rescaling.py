"""Carrying a baseline over a change of the source's `scale`.

A corrected scale moves every level by its factor. A scale that has changed along with the sensor's
range moves none. Only the running machine can tell which it was.
"""

import math
from dataclasses import dataclass

from agent.features.profile import LEVEL
from agent.features.window import Window
from agent.messages.findings import Notice
from agent.monitoring.baseline import Baseline, known
from firmware_bridge.samples import Floats

# The choice stays open for this many steady windows, so that a run-up does not make it.
_DECIDING_WINDOWS = 5
# A day of running is long enough for every shift to see a notice of something that happened once.
_NOTICE_S = 86_400.0
# The floors of one machine keep their shape this well, and a stopped one's do not.
_SAME_SHAPE_DB = 3.0


@dataclass
class Rescaling:
    factor: float
    age_s: float
    """When it happened."""
    is_applied: bool = False
    steady_windows: int = 0

    def decide(self, baseline: Baseline, window: Window, carried_db: Floats) -> None:
        regime = baseline.nearest(window.point, min_windows=1)
        if regime is None or self.steady_windows >= _DECIDING_WINDOWS:
            return
        shift_db = 20 * math.log10(self.factor)
        seen_db = known(window.profile_db - regime.usual_db - carried_db)
        seen_db += shift_db if self.is_applied else 0
        is_unmoved = abs(seen_db[:, LEVEL].mean()) < abs(shift_db) / 3
        is_alike = seen_db[:, window.layout.floors].std(axis=1).max() < _SAME_SHAPE_DB
        if self.is_applied == bool(is_unmoved and is_alike):
            self.is_applied = not self.is_applied
            baseline.shift(shift_db if self.is_applied else -shift_db, window.layout)

    def notices(self, age_s: float) -> list[Notice]:
        summary = (
            f"the scale has changed by a factor of {self.factor:.3g}, and the baseline with it"
        )
        is_news = self.is_applied and age_s < self.age_s + _NOTICE_S
        return [Notice(kind="scale", summary=summary)] if is_news else []
