"""How an asset's departure from its baseline has moved over its life, in constant memory.

The baseline has taken speed and load out already. The time constants are shares of the age, which
makes a life of minutes and one of years look alike.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from agent.features.profile import Layout
from agent.stored_formats import Packed
from firmware_bridge.samples import Floats

# A median of five is moved by no spike of one or two readings.
_MEDIAN_OF = 5
# A bearing's last stage takes less than a tenth of its life, so it stands out from this mean.
_RECENT_SHARE_OF_AGE = 0.1
_FEWEST_RECENT_STEPS = 10
# Nothing wears within seconds, so most windows of a stream need no step.
_STEP_SHARE_OF_AGE, _LONGEST_STEP_S = 0.01, 10.0
_SMOOTHING_SHARE_OF_AGE, _LONGEST_SMOOTHING_S = 0.001, 600.0


@dataclass
class Trend:
    age_s: float = 0.0
    """Running time since the asset was new or repaired."""
    surge_db: float = 0.0
    """The mean of all band levels, over their recent mean."""
    now_db: Packed | None = None
    recent_db: Packed | None = None
    latest: list[Packed] = field(default_factory=list)
    stepped_at_s: float = 0.0
    steps: int = 0

    def restart(self) -> None:
        """For another baseline, whose departures cannot be compared with those so far."""
        self.now_db, self.recent_db, self.latest, self.steps, self.surge_db = None, None, [], 0, 0.0

    def rearrange(self, moved: Callable[[Floats], Floats]) -> None:
        self.latest = list(map(moved, self.latest))
        if self.now_db is not None and self.recent_db is not None:
            self.now_db, self.recent_db = moved(self.now_db), moved(self.recent_db)

    def step(self, departures_db: Floats, layout: Layout) -> float | None:
        """Returns the length of the step, if one was due."""
        step_s = self.age_s - self.stepped_at_s
        if step_s < min(_STEP_SHARE_OF_AGE * self.age_s, _LONGEST_STEP_S - 1e-3):
            return None
        self.stepped_at_s = self.age_s
        self.latest = [*self.latest, departures_db][-_MEDIAN_OF:]
        if len(self.latest) < _MEDIAN_OF:
            return None
        median_db = np.sort(self.latest, axis=0)[_MEDIAN_OF // 2]
        if self.now_db is None or self.recent_db is None:
            self.now_db, self.recent_db = median_db.copy(), median_db.copy()
        self.steps += 1
        smoothing_s = min(_SMOOTHING_SHARE_OF_AGE * self.age_s, _LONGEST_SMOOTHING_S)
        self.now_db += (median_db - self.now_db) * (step_s / max(step_s, smoothing_s))
        recent_steps = max(_FEWEST_RECENT_STEPS, _RECENT_SHARE_OF_AGE * self.age_s / step_s)
        self.recent_db += (self.now_db - self.recent_db) / min(self.steps, recent_steps)
        surges_db = (self.now_db - self.recent_db)[:, layout.bands].mean(axis=1)
        self.surge_db = max(0.0, float(surges_db.max()))
        return step_s
