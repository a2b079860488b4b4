"""One unbroken time axis for a source that restarts, at the rate that its clock really runs."""

from collections import deque
from dataclasses import replace

import numpy as np

from firmware_bridge.samples import Block

_FEWEST_SECONDS = 10
_MOST_SECONDS = 300
_LARGEST_CLOCK_ERROR = 0.08
_WORTH_CORRECTING = 0.002
# Buffers on the way can hold a block back for this long.
_DELIVERY_S = 5.0


class RateMeter:
    """Compares the samples counted with the time that has passed."""

    def __init__(self) -> None:
        self._seconds: deque[tuple[float, float]] = deque(maxlen=_MOST_SECONDS)

    def observe(self, counted_s: float, now_s: float) -> float | None:
        """Once a second, the true rate over the stated one, where that is sure."""
        # Delivery is only ever late, so the least delayed block of each second is the truest.
        if self._seconds and int(self._seconds[-1][0]) == int(now_s):
            self._seconds[-1] = min(
                self._seconds[-1], (now_s, counted_s), key=lambda p: p[0] - p[1]
            )
            return None
        finished = np.array(self._seconds)
        self._seconds.append((now_s, counted_s))
        if len(finished) < _FEWEST_SECONDS:
            return None
        elapsed_s, signal_s = (finished - finished[0]).T
        ratio, start_s = np.polyfit(elapsed_s, signal_s, 1)
        doubt = np.abs(signal_s - start_s - ratio * elapsed_s).max() / elapsed_s[-1]
        # Anything further off is no clock error, but a recording sent at some other pace.
        sure = doubt < _WORTH_CORRECTING / 4 and abs(ratio - 1) < _LARGEST_CLOCK_ERROR
        return float(ratio) if sure else None


class Timeline:
    def __init__(self) -> None:
        self._ratio = 1.0
        self._meter = RateMeter()
        self._stated: Block | None = None
        self._placed: Block | None = None
        self._placed_at_s = 0.0
        self._reopened = False

    def reopen(self) -> None:
        self._reopened = True

    def place(self, block: Block, now_s: float) -> Block:
        """`now_s` is a monotonic time at which the block arrived."""
        stated, placed = self._stated, self._placed
        skipped = block.first_sample - stated.end_sample if stated else 0
        lost, away_s = block.lost_samples, now_s - self._placed_at_s - block.duration_s
        # No more can be missing than time has passed, whatever the source has counted.
        most_skipped = (
            (max(0.0, away_s) + _DELIVERY_S) * (1 + _LARGEST_CLOCK_ERROR) * block.sample_rate_hz
        )
        if stated and (self._reopened or not 0 <= skipped <= most_skipped):
            lost = max(0, round(away_s * block.sample_rate_hz))
            skipped = max(1, lost)
        if stated and block.sample_rate_hz != stated.sample_rate_hz:
            self._ratio = 1.0
        # Where the size of a gap is a guess, counting across it would measure the guess.
        if stated and (self._reopened or not block.follows(stated)):
            self._meter = RateMeter()
        ratio = self._meter.observe(block.start_s + block.duration_s, now_s)
        if ratio and abs(ratio / self._ratio - 1) > _WORTH_CORRECTING:
            self._ratio = round(ratio, 4)
        rate_hz = block.sample_rate_hz * self._ratio
        first = (
            round(placed.end_sample * rate_hz / placed.sample_rate_hz) + skipped if placed else 0
        )
        self._stated, self._placed_at_s, self._reopened = block, now_s, False
        self._placed = replace(block, sample_rate_hz=rate_hz, first_sample=first, lost_samples=lost)
        return self._placed
