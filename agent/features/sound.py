"""What is measured on each channel by itself, with no knowledge of the speed.

No channel depends on another here, so windows of several assets are stacked and measured as one.
An FFT then takes four rows in the time of two, and each small NumPy call serves them all.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from agent.features.envelope import Envelopes
from agent.features.frames import Frames
from agent.features.levels import Levels
from agent.features.spectrum import Spectrum, quick_length
from firmware_bridge.samples import Floats

# A larger stack no longer fits a processor's cache, which costs more than stacking saves.
_MOST_STACKED_SAMPLES = 210_000

PartsT = TypeVar("PartsT", Spectrum, Frames, Levels)


class Signal(NamedTuple):
    samples: Floats
    """(channels, samples), in g."""
    sample_rate_hz: float
    band_hz: float
    """The width of the bands whose envelopes are taken."""

    @property
    def spectrum(self) -> Spectrum:
        quick = quick_length(self.samples.shape[1])
        return Spectrum.of(self.samples[:, :quick], self.sample_rate_hz)


class Sound(NamedTuple):
    spectrum: Spectrum
    frames: Frames
    envelopes: Envelopes
    levels: Levels

    @classmethod
    def of(cls, signal: Signal) -> "Sound":
        return _Stack([signal]).sound(0)


def sounds_together(signals: Sequence[Signal]) -> list[Callable[[], Sound]]:
    """A function for each signal. The first call measures all that are stacked with it."""
    stacks: dict[tuple[int, float], _Stack] = {}
    sounds: list[Callable[[], Sound]] = []
    for signal in signals:
        kind = signal.samples.shape[1], signal.sample_rate_hz
        stack = stacks.get(kind)
        if stack is None or stack.size + signal.samples.size > _MOST_STACKED_SAMPLES:
            stack = stacks[kind] = _Stack([])
        sounds.append(partial(stack.sound, len(stack.signals)))
        stack.signals.append(signal)
    return sounds


class _Stack:
    def __init__(self, signals: list[Signal]) -> None:
        self.signals = signals
        self._parts: tuple[Spectrum, Frames, Levels] | None = None

    @property
    def size(self) -> int:
        return sum(signal.samples.size for signal in self.signals)

    def sound(self, number: int) -> Sound:
        spectrum, frames, levels = self._parts = self._parts or self._measured()
        signal = self.signals[number]
        if len(self.signals) > 1:
            first = sum(len(earlier.samples) for earlier in self.signals[:number])
            rows = slice(first, first + len(signal.samples))
            spectrum, frames, levels = _own(spectrum, rows), _own(frames, rows), _own(levels, rows)
            if spectrum.drift is not None and not spectrum.drift.any():
                spectrum = spectrum._replace(drift=None)
        # One channel's envelopes are many rows already, and fill the cache by themselves.
        return Sound(spectrum, frames, Envelopes.of(spectrum, signal.band_hz), levels)

    def _measured(self) -> tuple[Spectrum, Frames, Levels]:
        whole = self.signals[0]
        if len(self.signals) > 1:
            whole = whole._replace(samples=np.concatenate([one.samples for one in self.signals]))
        spectrum = whole.spectrum
        frames = Frames.of(spectrum.centred)
        return spectrum, frames, Levels.of(spectrum, frames)


def _own(parts: PartsT, rows: slice) -> PartsT:
    """Every array in them starts with the channels."""
    own: list[Any] = [part[rows] if isinstance(part, np.ndarray) else part for part in parts]
    return type(parts)(*own)
