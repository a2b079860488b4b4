"""What an asset sounds like at one speed and load, and what that says of its neighbours."""

import math
from dataclasses import dataclass

import numpy as np

from agent.features.profile import LEVEL, Layout
from agent.features.window import OperatingPoint
from agent.stored_formats import Packed
from firmware_bridge.samples import Floats

# An induction motor slips by up to about 4 % between no load and full load.
_SPEED_REACH = 0.04
# This much load moves the levels by about 1 dB.
_LOAD_REACH_PCT = 12.0
# Ten windows give a band's floor to a few tenths of a decibel.
WINDOWS_TO_JOIN = 10
# One window moves a mean as if it were at most this far off, so a knock leaves little trace.
_LARGEST_STEP_DB = 6.0

# What another speed or load can explain. Levels follow about the square of the speed, at most,
# and load can move them either way.
_DB_PER_SPEED_DECADE = 45.0
_DB_PER_LOAD_PCT = 0.08
_FLOOR_MARGIN_DB = 2.0
# The overall level is often that of one tone, which a resonance can double.
_LEVEL_MARGIN_DB = 6.0
# This stands for the distance to a regime whose speed or load is not known.
_UNKNOWN_SPEED_RATIO, _UNKNOWN_LOAD_PCT = 2.0, 50.0


@dataclass(eq=False)
class Regime:
    """The mean profile at one speed and load. A value that was never seen is NaN."""

    rpm: float | None
    load_pct: float | None
    usual_db: Packed
    counts: Packed
    """How many windows each value is the mean of."""
    windows: int = 0
    """How many it has run for, so that the asset's usual regime is known."""

    @property
    def level_db(self) -> float:
        """Of the loudest channel."""
        return float(np.fmax.reduce(self.usual_db[:, LEVEL]))

    def distance(self, point: OperatingPoint) -> float:
        """Up to 1 within this regime."""
        decades, load_pct = self.differences(point)
        return max(abs(decades) * math.log(10) / _SPEED_REACH, load_pct / _LOAD_REACH_PCT)

    def differences(self, point: OperatingPoint) -> tuple[float, float]:
        """How much faster the point is, in decades, and how far off its load is."""
        ratio = 1.0 if self.rpm == point.rpm else _UNKNOWN_SPEED_RATIO
        load_pct = 0.0 if self.load_pct == point.load_pct else _UNKNOWN_LOAD_PCT
        if self.rpm and point.rpm:
            ratio = point.rpm / self.rpm
        if self.load_pct is not None and point.load_pct is not None:
            load_pct = abs(self.load_pct - point.load_pct)
        return math.log10(ratio), load_pct

    def bounds_db(self, point: OperatingPoint, layout: Layout) -> tuple[Floats, Floats]:
        """The least and the most that a sound machine could give at another point.

        Tones move to other bands and meet resonances, so only the floors and the level are bound.
        """
        decades, load_pct = self.differences(point)
        margins_db = np.full(self.usual_db.shape[1], np.nan, np.float32)
        margins_db[LEVEL], margins_db[layout.floors] = _LEVEL_MARGIN_DB, _FLOOR_MARGIN_DB
        margins_db += _DB_PER_LOAD_PCT * load_pct
        by_speed_db = _DB_PER_SPEED_DECADE * decades
        lowest_db = by_speed_db if self.rpm and point.rpm else -abs(by_speed_db)
        return (
            self.usual_db + min(0.0, lowest_db) - margins_db,
            self.usual_db + max(0.0, by_speed_db) + margins_db,
        )

    def average_in(self, profile_db: Floats, wanted: np.ndarray, most_count: float) -> Floats:
        """Returns each value's departure from the mean so far."""
        first = wanted & np.isnan(self.usual_db)
        self.usual_db[first] = profile_db[first]
        self.counts += wanted
        np.minimum(self.counts, most_count, out=self.counts)
        steps_db = np.where(wanted, profile_db - self.usual_db, 0)
        np.clip(steps_db, -_LARGEST_STEP_DB, _LARGEST_STEP_DB, out=steps_db)
        self.usual_db += steps_db / np.maximum(self.counts, 1)
        return steps_db
