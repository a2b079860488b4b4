"""Joining several sources, each on a clock of its own, into the one stream of an asset."""

import math
from dataclasses import dataclass, field

import numpy as np

from firmware_bridge.resampling import between_samples
from firmware_bridge.samples import Block, Floats

# Clocks drift apart, so what one source has in hand beyond this is dropped.
_MOST_HELD_S = 8.0
# Reading between samples looks this far to each side.
_MARGIN = 8


@dataclass
class _Stream:
    last: Block | None = None
    samples: Floats = field(default_factory=lambda: np.zeros((1, 0), np.float32))
    position: float = 0.0
    """Of the next sample to give, among those that are held."""

    @property
    def held_s(self) -> float:
        left = self.samples.shape[1] - _MARGIN - self.position
        return left / self.last.sample_rate_hz if self.last else 0.0

    def take(self, count: int, rate_hz: float) -> Floats:
        assert self.last
        step, first = self.last.sample_rate_hz / rate_hz, int(self.position)
        if step == 1:
            taken = self.samples[:, first : first + count]
        else:
            taken = between_samples(
                self.samples, self.position + step * np.arange(count, dtype="f8")
            )
        self.position += step * count
        used = max(0, int(self.position) - _MARGIN)
        self.samples, self.position = self.samples[:, used:], self.position - used
        return taken


class Joiner:
    """Each channel is judged by itself, so the sources need not be aligned to the sample."""

    def __init__(self, sources: int) -> None:
        self._streams = [_Stream() for _ in range(sources)]
        self._time_s = 0.0

    @property
    def channel_counts(self) -> tuple[int, ...]:
        return tuple(len(stream.samples) for stream in self._streams)

    def push(self, number: int, block: Block, silent: list[bool]) -> Block | None:
        """As much as all have given, at the highest rate. A silent source's channels are NaN."""
        stream = self._streams[number]
        if stream.last and block.follows(stream.last) and stream.held_s < _MOST_HELD_S:
            stream.samples = np.concatenate([stream.samples, block.samples], axis=1)
        else:
            self._time_s += block.duration_s * bool(stream.last)  # no window may span the break
            stream.samples, stream.position = block.samples, 0.0
        stream.last = block
        heard = [s for s, is_silent in zip(self._streams, silent, strict=True) if not is_silent]
        lasts = [s.last for s in self._streams if s.last]
        rate_hz = max(last.sample_rate_hz for last in lasts)
        count = math.floor(min(s.held_s for s in [stream, *heard]) * rate_hz)
        if count <= 0:
            return None
        parts = [
            s.take(count, rate_hz)
            if s is stream or not is_silent
            else np.full((len(s.samples), count), np.nan, np.float32)
            for s, is_silent in zip(self._streams, silent, strict=True)
        ]
        first = round(self._time_s * rate_hz)
        self._time_s = (first + count) / rate_hz
        scale = lasts[0].scale if all(last.scale for last in lasts) else None
        return Block(np.concatenate(parts), rate_hz, first, scale=scale)
