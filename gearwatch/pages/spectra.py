"""The plain spectra of an analyst's own tools, true in amplitude. The detectors' are whitened."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.fft

from agent.features.frames import FRAME_SAMPLES
from agent.features.gears import synchronous_harmonics
from agent.features.spectrum import Spectrum
from firmware_bridge.errors import InputError
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2, Floats

# A tone between two bins of a Hann window reads up to 15 % low, and with this padding 1 %.
_PADDING = 4
_NARROWEST_BAND_BINS = 16
# An envelope has harmonics beyond the width of its band, which must not fold back.
_ENVELOPE_OVERSAMPLING = 4
_FEWEST_TURNS = 4
_MESH_SEARCH = 0.015

Band = tuple[float, float]


class Lines(NamedTuple):
    """RMS amplitudes from 0 Hz up: a sine of peak 1 reads 0.707."""

    step_hz: float
    values: np.ndarray

    @property
    def top_hz(self) -> float:
        return self.step_hz * (len(self.values) - 1)

    def up_to(self, top_hz: float) -> "Lines":
        return Lines(self.step_hz, self.values[: max(2, round(top_hz / self.step_hz) + 1)])

    def thinned(self, most: int) -> "Lines":
        """Reduce to `most` lines. Each is the highest of a group, so peaks keep their height."""
        group = math.ceil(len(self.values) / most)
        starts = np.arange(0, len(self.values), group) - group // 2
        return Lines(self.step_hz * group, np.maximum.reduceat(self.values, starts.clip(0)))

    def peak(self, low_hz: float, high_hz: float) -> tuple[float, float]:
        """The frequency and the height of the tallest line."""
        first = min(math.ceil(low_hz / self.step_hz), len(self.values) - 1)
        stop = max(first, math.floor(high_hz / self.step_hz)) + 1
        place = first + int(self.values[first:stop].argmax())
        return place * self.step_hz, float(self.values[place])


@dataclass(frozen=True)
class Signal:
    """One channel, in g."""

    samples: Floats
    sample_rate_hz: float
    window_s: float
    shaft_hz: float | None = None
    """The speed of the first shaft."""
    name: str = ""

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.sample_rate_hz

    @property
    def resolution_hz(self) -> float:
        return 1 / min(self.duration_s, max(self.window_s, FRAME_SAMPLES / self.sample_rate_hz))

    @property
    def usual_band_hz(self) -> Band:
        """Above the shafts' and most gears' tones, where a housing's resonances lie."""
        return round(min(2000, self.sample_rate_hz / 8)), self.sample_rate_hz / 2

    @cached_property
    def acceleration(self) -> Lines:
        return _welch(self.samples, self.sample_rate_hz, self.resolution_hz)

    def velocity(self, low_hz: float) -> Lines:
        """The spectrum in mm/s. It is 0 under `low_hz`, where integration would magnify noise."""
        step_hz, rms_g = self.acceleration
        hz = step_hz * np.arange(len(rms_g))
        kept = np.where(hz >= max(low_hz, 2 * self.resolution_hz), hz, np.inf)
        return Lines(step_hz, 1000 * STANDARD_GRAVITY_M_S2 * rms_g / (2 * np.pi * kept))

    def envelope(self, band_hz: Band) -> tuple[Lines, float]:
        """The spectrum of the band's Hilbert envelope, and its mean in g. Raises InputError."""
        low_hz, high_hz = band_hz[0], min(band_hz[1], self.sample_rate_hz / 2)
        narrowest_hz = min(_NARROWEST_BAND_BINS * self.resolution_hz, self.sample_rate_hz / 4)
        if not 0 <= low_hz <= high_hz - narrowest_hz:
            raise InputError(
                f"a band of {band_hz[0]:g} to {band_hz[1]:g} Hz cannot be used; give one at least "
                f"{narrowest_hz:.3g} Hz wide, between 0 and {self.sample_rate_hz / 2:g} Hz"
            )
        first, last = (round(hz * self.duration_s) for hz in (low_hz, high_hz))
        bins = scipy.fft.rfft(self.samples.astype(float), norm="forward")[max(1, first) : last + 1]
        count = scipy.fft.next_fast_len(_ENVELOPE_OVERSAMPLING * len(bins))
        envelope = 2 * np.abs(scipy.fft.ifft(bins, count, norm="forward"))
        lines = _welch(envelope, count / self.duration_s, self.resolution_hz)
        return lines.up_to(high_hz - low_hz), float(envelope.mean())

    def synchronous_average(self, mesh_hz: float, teeth: int) -> tuple[np.ndarray, int] | None:
        """One mean turn of a gear, and the number of turns. None if they are too few or too fast.

        With no tachometer, the turns are timed by the mesh tone. That holds only while the speed
        does, so no more than a window is used where that has enough turns.
        """
        wanted_s = max(self.window_s, 2 * _FEWEST_TURNS * teeth / mesh_hz)
        samples = self.samples[-round(wanted_s * self.sample_rate_hz) :]
        duration_s = len(samples) / self.sample_rate_hz
        turns = int(duration_s * mesh_hz / teeth)
        if turns < _FEWEST_TURNS or mesh_hz > 0.45 * self.sample_rate_hz:
            return None
        fine = _welch(samples, self.sample_rate_hz, 1 / duration_s, 4 * _PADDING)
        mesh_hz, _ = fine.peak(mesh_hz * (1 - _MESH_SEARCH), mesh_hz * (1 + _MESH_SEARCH))
        spectrum = Spectrum.of(samples[None], self.sample_rate_hz)
        (harmonics,) = synchronous_harmonics(spectrum, mesh_hz / teeth)
        points = max(720, _PADDING * len(harmonics))
        return scipy.fft.irfft(harmonics, points) * points / 2, turns


def _welch(samples: Floats, rate_hz: float, resolution_hz: float, padding: int = _PADDING) -> Lines:
    import scipy.signal  # it takes a second to import, and most pages need none of it

    length = min(len(samples), round(rate_hz / resolution_hz))
    # A sensor that is read in the wrong format gives values whose squares overflow a float32.
    _, power = scipy.signal.welch(
        samples.astype(float, copy=False),
        rate_hz,
        "hann",
        length,
        nfft=padding * length,
        scaling="spectrum",
    )
    return Lines(rate_hz / (padding * length), np.sqrt(power))
