"""Preparing envelopes for the search: normal strikes are taken out, and windows are averaged."""

import math
from functools import lru_cache

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.speed import Speed
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats

MOST_AVERAGED = 12
"""Older windows fade. With more, the traces that every sound bearing leaves would grow plain."""

# The mean height of noise, since heights under the floor count as zero.
_NOISE_DB = 0.95
# One window lifts the mean as if it were at most this far above it, so an odd one leaves no line.
_LARGEST_STEP_DB = 7.0
# Noise never reaches this height, so such a line needs no averaging.
_PLAIN_DB = 13.0
# A plain line whose mean is under this was not there a few windows ago.
_NEW_DB = 4.0
# A stretch that moves no line by half a bin is not worth making.
_LEAST_STRETCH = 0.0004
_MAINS_ERROR = 0.001


class Average:
    """The mean of the latest envelopes, kept by shaft order so that it follows the speed."""

    def __init__(self) -> None:
        self.windows = 0
        self._mean_db: Floats | None = None
        self._turns = 0.0

    def add(self, heights_db: Floats, turns: float) -> Floats:
        """Heights in which noise is as high as in one window, and a steady line is higher.

        `turns` is how many the first shaft made in this window.
        """
        mean_db = self._mean_db
        if mean_db is None or mean_db.shape[:2] != heights_db.shape[:2]:
            self._mean_db, self._turns, self.windows = heights_db.copy(), turns, 1
            return heights_db
        if abs(turns / self._turns - 1) > _LEAST_STRETCH or mean_db.shape != heights_db.shape:
            bins = np.arange(heights_db.shape[2]) * (self._turns / turns) + 0.5
            mean_db = self._mean_db = mean_db.take(bins.astype(np.intp), axis=2, mode="clip")
            self._turns = turns
        self.windows = min(self.windows + 1, MOST_AVERAGED)
        steps_db = heights_db - mean_db
        np.minimum(steps_db, _row_of(_LARGEST_STEP_DB, mean_db.shape[2]), out=steps_db)
        steps_db *= 1 / self.windows
        mean_db += steps_db
        # The noise of a mean falls with the root of the count, which is what a line gains.
        gained_db: Floats = np.subtract(mean_db, _NOISE_DB, out=steps_db)
        gained_db *= math.sqrt(self.windows) - 1
        most_db = _row_of(5 * math.log10(self.windows), mean_db.shape[2])
        np.minimum(gained_db, most_db, out=gained_db)
        gained_db += mean_db
        np.maximum(gained_db, _row_of(0.0, mean_db.shape[2]), out=gained_db)
        plain = (heights_db > _PLAIN_DB).ravel().nonzero()[0]
        gained_db.put(plain, np.maximum(gained_db.take(plain), heights_db.take(plain)))
        # A new fault's fainter lines would take many windows to lift the mean.
        for row in set((plain[mean_db.take(plain) < _NEW_DB] // mean_db.shape[2]).tolist()):
            band = divmod(row, mean_db.shape[1])
            np.maximum(gained_db[band], heights_db[band], out=gained_db[band])
        return gained_db


@lru_cache(maxsize=64)
def _row_of(value: float, count: int) -> Floats:
    """NumPy's minimum and maximum are several times quicker with this than with a number."""
    return np.full(count, value, np.float32)


def without_normal_strikes(
    envelopes: Envelopes, duration_s: float, speed: Speed, kinematics: Kinematics
) -> Floats:
    """The heights, less the lines of pistons, vanes and the mains, and less their skirts."""
    heights_db = envelopes.over_floor_db
    beats = [
        (order * speed.shaft_hz * speed.ratios[drive], speed.errors[drive])
        for order, drive in (*kinematics.cranks, *kinematics.vanes)
    ]
    if kinematics.line_hz:
        beats.append((2 * kinematics.line_hz, _MAINS_ERROR))
    for beat_hz, error in beats:
        step = beat_hz * duration_s * PADDING
        if step < 3 * PADDING:  # its lines merge, and lift the floor instead
            continue
        bins = np.arange(heights_db.shape[2], dtype=np.float32)
        multiples = np.rint(bins / np.float32(step))
        centres = np.rint(np.arange(multiples[-1] + 1) * step).astype(np.intp)
        around = heights_db.take(centres + np.arange(-1, 2)[:, None], axis=2, mode="clip")
        lines_db = around.max(axis=2)
        lines_db[..., 0] = 0
        slack = 0.4 + bins * np.float32(min(2 * error, 0.004) / PADDING)
        distances = np.abs(bins - multiples * np.float32(step)) / PADDING - slack
        # The side lobes of the envelope's sine window fall like this.
        skirts_db = 20 * np.log10(np.maximum(4 * np.maximum(distances, 0) ** 2 - 1, 1))
        masks_db = lines_db.repeat(np.bincount(multiples.astype(np.intp)), axis=2)
        masks_db -= skirts_db
        np.maximum(masks_db, _row_of(0.0, len(bins)), out=masks_db)
        heights_db = heights_db - np.minimum(masks_db, heights_db, out=masks_db)
    return heights_db
