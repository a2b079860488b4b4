"""Telling a broken measurement from a broken machine. Samples are (channels, samples)."""

import operator

import numpy as np

from firmware_bridge.samples import Floats

# Even a resting sensor's noise changes its last bit within this long, and this many samples.
_STUCK_S = 0.125
_STUCK_SAMPLES = 128
# Fewer samples at the rail than this change no level that matters.
_CLIPPED_SHARE = 0.001
_FEWEST_CLIPPED = 4
# Not even raw 24-bit counts come near this, and far larger values overflow single precision.
_LARGEST_G = 1e9


class Extremes:
    """Each channel's highest and lowest sample in every short stretch of a window."""

    def __init__(self, samples: Floats, sample_rate_hz: float) -> None:
        self._samples = samples
        stretch = max(_STUCK_SAMPLES, round(_STUCK_S * sample_rate_hz))
        starts = np.arange(0, max(1, samples.shape[1] - stretch + 1), stretch)
        self._highs = np.maximum.reduceat(samples, starts, axis=1).tolist()
        self._lows = np.minimum.reduceat(samples, starts, axis=1).tolist()

    def garbled(self) -> str | None:
        """Why the samples cannot even be computed with, if so."""
        for channel, (highs, lows) in enumerate(zip(self._highs, self._lows, strict=True)):
            if not sum(map(abs, highs + lows)) < _LARGEST_G * len(highs):
                return f"channel {channel} gives NaN or impossible values"
        return None

    def dead(self) -> str | None:
        for channel, (highs, lows) in enumerate(zip(self._highs, self._lows, strict=True)):
            if max(highs) == min(lows):
                return f"channel {channel} is flat"
            if any(map(operator.eq, highs, lows)):
                return f"channel {channel} is stuck at one value"
        return None

    def clipped(self) -> str | None:
        enough = max(_FEWEST_CLIPPED, _CLIPPED_SHARE * self._samples.shape[1])
        for channel, row in enumerate(self._samples):
            highs, lows = self._highs[channel], self._lows[channel]
            for rail, extremes in ((max(highs), highs), (min(lows), lows)):
                if extremes.count(rail) == 1 < len(extremes):  # at most a knock
                    continue
                at_rail = np.count_nonzero(row == rail)
                if at_rail >= enough and at_rail > 3 * _count_next_to(row, rail):
                    return f"channel {channel} is clipped at {rail:.4g} g"
        return None


def _count_next_to(row: Floats, rail: float) -> int:
    """A tone or a coarse converter repeats its extreme too, but no less the value beside it."""
    distances = np.abs(row[row != rail] - rail)
    return int(np.count_nonzero(distances == distances.min(initial=np.inf)))
