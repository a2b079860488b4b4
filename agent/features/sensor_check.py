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

Problems = dict[int, str]
"""What is wrong, by channel."""


class Extremes:
    """Each channel's highest and lowest sample in every short stretch of a window."""

    def __init__(self, samples: Floats, sample_rate_hz: float) -> None:
        self._samples = samples
        stretch = max(_STUCK_SAMPLES, round(_STUCK_S * sample_rate_hz))
        starts = np.arange(0, max(1, samples.shape[1] - stretch + 1), stretch)
        highs = np.maximum.reduceat(samples, starts, axis=1).tolist()
        lows = np.minimum.reduceat(samples, starts, axis=1).tolist()
        self._channels = list(enumerate(zip(highs, lows, strict=True)))

    def garbled(self) -> Problems:
        """The channels whose samples cannot even be computed with."""
        return {
            channel: f"channel {channel} gives NaN or impossible values"
            for channel, (highs, lows) in self._channels
            if not sum(map(abs, highs + lows)) < _LARGEST_G * len(highs)
        }

    def stuck(self) -> Problems:
        return {
            channel: f"channel {channel} is "
            + ("flat" if max(highs) == min(lows) else "stuck at one value")
            for channel, (highs, lows) in self._channels
            if any(map(operator.eq, highs, lows))
        }

    def clipped(self, dead: Problems) -> Problems:
        enough, found = max(_FEWEST_CLIPPED, _CLIPPED_SHARE * self._samples.shape[1]), Problems()
        for (channel, (highs, lows)), row in zip(self._channels, self._samples, strict=True):
            for rail, extremes in ((min(lows), lows), (max(highs), highs)):
                # A rail that is reached in only one stretch is at most a knock.
                if channel in dead or extremes.count(rail) == 1 < len(extremes):
                    continue
                at_rail = np.count_nonzero(row == rail)
                if at_rail >= enough and at_rail > 3 * _count_next_to(row, rail):
                    found[channel] = f"channel {channel} is clipped at {rail:.4g} g"
        return found


def in_words(problems: Problems) -> str | None:
    return "; ".join(problems.values()) or None


def _count_next_to(row: Floats, rail: float) -> int:
    """A tone or a coarse converter repeats its extreme too, but no less the value beside it."""
    distances = np.abs(row[row != rail] - rail)
    return int(np.count_nonzero(distances == distances.min(initial=np.inf)))
