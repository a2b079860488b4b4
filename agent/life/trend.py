"""How far an asset's vibration has risen over its life, in constant memory.

Wear lifts a few bands, run-in lowers others, and the last stage lifts nearly all. So the trend is
the mean rise over all bands. Its time constants are shares of the age, which makes a life of
minutes and one of years look alike.
"""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainSerializer, PlainValidator

from agent.features.levels import OperatingPoint
from firmware_bridge.samples import Floats

Decibels = Annotated[
    NDArray[np.float64],
    PlainValidator(lambda values: np.array(values)),
    PlainSerializer(lambda a: a.tolist()),
]

# A median of five is moved by no spike of one or two readings.
_MEDIAN_OF = 5
# A bearing's last stage takes less than a tenth of its life, so it stands out from this mean.
_RECENT_SHARE_OF_AGE = 0.1
_SETTLING_STEPS = 10
_STEP_SHARE_OF_AGE, _LONGEST_STEP_S = 0.01, 10.0
_SMOOTHING_SHARE_OF_AGE, _LONGEST_SMOOTHING_S = 0.001, 600.0
_MOST_REGIMES = 200


@dataclass
class Trend:
    age_s: float = 0.0
    """Running time since the asset was new or repaired."""
    rise_db: float = 0.0
    """Over each band's quietest so far, on the worst channel."""
    lasting_rise_db: float = 0.0
    """The highest that the recent mean has been: a spall that smooths over has not healed."""
    surge_db: float = 0.0
    """Over the recent mean."""
    channel: Annotated[int, Field(exclude=True)] = 0
    stepped_at_s: float = 0.0
    steps: int = 0
    point: OperatingPoint | None = None
    latest: list[Decibels] = field(default_factory=list)
    offsets: list[tuple[OperatingPoint, Decibels]] = field(default_factory=list)
    levels: Decibels | None = None
    """(3, channels, bands): now, recently, and at the quietest."""

    def update(self, bands_db: Floats, point: OperatingPoint, running_s: float) -> None:
        self.age_s += running_s
        step_s = self.age_s - self.stepped_at_s
        if step_s < min(_STEP_SHARE_OF_AGE * self.age_s, _LONGEST_STEP_S - 1e-3):
            return
        self.stepped_at_s = self.age_s
        if self.point is None or not point.same_sensor(self.point):
            self.offsets, self.levels, self.steps = [], None, 0
            self.point, self.latest = point, []
        elif point.distance(self.point) > 1:
            self.point, self.latest = point, []
        self.latest = [*self.latest, bands_db.astype(np.float64)][-_MEDIAN_OF:]
        if len(self.latest) == _MEDIAN_OF:
            median_db = np.sort(self.latest, axis=0)[_MEDIAN_OF // 2]
            self._step(median_db - self._offset_db(point, median_db), step_s)

    def _offset_db(self, point: OperatingPoint, bands_db: Decibels) -> Decibels:
        """A new regime joins the trend where it stands, so a change of speed or load is no rise."""
        nearest = min(self.offsets, key=lambda known: known[0].distance(point), default=None)
        if nearest and nearest[0].distance(point) <= 1:
            return nearest[1]
        offset_db = 0 * bands_db if self.levels is None else bands_db - self.levels[0]
        self.offsets = [*self.offsets, (point, offset_db)][-_MOST_REGIMES:]
        return offset_db

    def _step(self, bands_db: Decibels, step_s: float) -> None:
        if self.levels is None:
            self.levels = np.stack([bands_db] * 3)
        now, recent, quietest = self.levels
        self.steps += 1
        smoothing_s = min(_SMOOTHING_SHARE_OF_AGE * self.age_s, _LONGEST_SMOOTHING_S)
        now += (bands_db - now) * step_s / max(step_s, smoothing_s)
        recent_steps = _RECENT_SHARE_OF_AGE * self.age_s / step_s
        recent += (now - recent) / min(self.steps, max(_SETTLING_STEPS, recent_steps))
        quietest[:] = recent if self.steps <= _SETTLING_STEPS else np.minimum(quietest, recent)
        rises_db = np.maximum(now - quietest, 0).mean(axis=1)
        self.channel = int(rises_db.argmax())
        self.rise_db = float(rises_db[self.channel])
        self.surge_db = max(0.0, float((now - recent).mean(axis=1).max()))
        recent_rise_db = float((recent - quietest).mean(axis=1).max())
        self.lasting_rise_db = max(self.lasting_rise_db, recent_rise_db)
