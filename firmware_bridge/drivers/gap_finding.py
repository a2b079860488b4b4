"""Finding lost scans from time stamps. The kernel drops them and says nothing.

A stamp is taken in an interrupt, so it is late by a varying amount, and a FIFO gives a whole burst
the same one. Lateness passes, but after a loss every stamp stays behind. So a loss is a rise in the
least lag of the stamps after a long step, over that of the stamps before it.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.samples import Block, Floats

Integers = NDArray[np.int64]

_COMPARED_STAMPS = 12
_REMEMBERED_SCANS = 2048
# A loss lengthens a step by a period or more, and jitter can take most of that back.
_SUSPECT_PERIODS = 0.25
_BURST_PERIODS = 0.25
# In median deviations of a step. Jitter alone seldom moves the least lag this far.
_JITTER_MARGIN = 2.5


class GapFinder:
    def __init__(self, sample_rate_hz: float) -> None:
        self._rate_hz = sample_rate_hz
        self._times_ns: Integers = np.zeros(0, np.int64)
        self._lost: Integers = np.zeros(0, np.int64)
        """Before each of the remembered scans."""
        self._held: Floats | None = None
        """The last scans, while too few stamps have followed to tell a loss from lateness."""
        self._position = 0

    def blocks(self, samples: Floats, times_ns: Integers | None) -> list[Block]:
        lost = np.zeros(samples.shape[1], np.int64)
        if times_ns is not None:
            samples = samples if self._held is None else np.hstack([self._held, samples])
            self._times_ns = np.append(self._times_ns, times_ns)
            self._lost = np.append(self._lost, lost)
            first = len(self._lost) - samples.shape[1]
            decided = self._decide_from(first)
            lost, self._held = self._lost[first:decided], samples[:, decided - first :]
            kept = slice(max(0, decided - _REMEMBERED_SCANS), None)
            self._times_ns, self._lost = self._times_ns[kept], self._lost[kept]
        blocks = []
        for start, stop in pairwise(sorted({0, *np.flatnonzero(lost).tolist(), len(lost)})):
            missed = int(lost[start])
            position = self._position + missed
            blocks.append(Block(samples[:, start:stop], self._rate_hz, position, missed))
            self._position = blocks[-1].end_sample
        return blocks

    def _decide_from(self, first: int) -> int:
        """Note the losses from this scan on, and return the first scan that has to wait."""
        times_ns, period_ns = self._times_ns - self._times_ns[0], 1e9 / self._rate_hz
        mean_step_ns = times_ns[-1] / max(1, len(times_ns) - 1)
        is_last_of_burst = np.diff(times_ns) > _BURST_PERIODS * min(period_ns, mean_step_ns)
        marks = np.flatnonzero(np.append(is_last_of_burst, True))
        steps_ns, scans, least_rise = np.diff(times_ns[marks]), np.diff(marks), 0.5
        # The stated rate may be off, and that must not be made up for with invented samples.
        if len(scans) >= _COMPARED_STAMPS:
            period_ns = float(np.median(steps_ns / scans))
            jitter = float(np.median(np.abs(steps_ns / period_ns - scans)))
            least_rise = max(float(np.median(scans)) / 2, _JITTER_MARGIN * jitter)
        lags = (times_ns / period_ns - np.cumsum(self._lost))[marks] - marks
        is_suspect = (steps_ns / period_ns - scans > _SUSPECT_PERIODS) & (marks[:-1] + 1 >= first)
        for at in (np.flatnonzero(is_suspect) + 1).tolist():
            after = lags[at : at + _COMPARED_STAMPS]
            rise = after.min() - lags[max(0, at - _COMPARED_STAMPS) : at].min()
            if rise > least_rise:
                scan = int(marks[at - 1]) + 1
                if len(after) < _COMPARED_STAMPS:
                    return scan
                self._lost[scan] = round(rise)
                lags[at:] -= round(rise)
        return len(times_ns)
