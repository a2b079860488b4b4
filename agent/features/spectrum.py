"""A window's one FFT, and what is read straight from it."""

import math
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.samples import STANDARD_GRAVITY_M_S2, Floats

DB_PER_NEPER = 10 / math.log(10)
"""Turns the natural logarithm of a power into decibels."""
NOISE_MEAN_OVER_LOG_MEAN_DB = DB_PER_NEPER * float(np.euler_gamma)
FLOOR_BINS = 64
TINY_POWER = np.float32(1e-24)
NEIGHBOURS = np.arange(-1, 2)[:, None, None]
"""Added to a matrix of bins, gives each bin between the one below and the one above."""

_SMALL_PRIMES = math.prod((2, 3, 5, 7, 11, 13, 17, 19))
_SHORTEST_TRIMMED = 8192

_DRIFT_BINS = range(2, 9)
_HIGHEST_DRIFT_HZ = 10.0
# A pure slope stands 27 dB over the floor of its first block, by this measure, and white noise 13.
_DRIFT_OVER_FLOOR_DB = 21.0
# Only tones that stand this far over the slope count towards the velocity.
_OVER_DRIFT = 12.0

Bins = NDArray[np.complex64]
Indices = NDArray[np.intp]
AmplitudeT = TypeVar("AmplitudeT", float, Floats)


class Spectrum(NamedTuple):
    """Arrays are (channels, bins). `power` is Hann-windowed, in g², and sums to the variance."""

    centred: Floats
    """The window less its mean, (channels, samples)."""
    mean: Floats
    sample_rate_hz: float
    duration_s: float
    bins: Bins
    """The plain transform, divided by the number of samples."""
    power: Floats
    variance: Floats
    """The sum of the power, (channels, 1)."""
    power_db: Floats
    floor_db: Floats
    """The noise level under the tones, (channels, blocks of FLOOR_BINS)."""
    drift: Floats | None
    """Where a sensor drifts, (channels, 1): bin k has this over k squared, the "ski slope"."""

    @classmethod
    def of(cls, samples: Floats, sample_rate_hz: float) -> "Spectrum":
        count = samples.shape[1]
        mean = samples.dot(averager(count))[:, None]
        centred = samples - mean
        bins = amplitudes(centred)
        # Envelopes need the plain transform; a Hann window is three taps on it.
        windowed = bins[:, :-2] + bins[:, 2:]
        windowed *= -0.5
        windowed += bins[:, 1:-1]
        power = np.zeros(bins.shape, np.float32)
        np.abs(windowed, out=power[:, 1:-1])
        power *= np.float32(math.sqrt(2 / 1.5))
        power *= power
        power[:, 0], power[:, -1] = power[:, 1], power[:, -2]
        power += TINY_POWER
        power_db = decibels(power)
        floor_db = _floor_blocks(bins.shape[1]).mean(power_db) + NOISE_MEAN_OVER_LOG_MEAN_DB
        return cls(
            centred,
            mean,
            sample_rate_hz,
            count / sample_rate_hz,
            bins,
            power,
            np.add.reduce(power, 1, keepdims=True),
            power_db,
            floor_db,
            _drift(power, floor_db),
        )

    def resampled(self, sample_rate_hz: float) -> "Spectrum":
        """What a sensor at another rate would have given."""
        count = round(self.duration_s * sample_rate_hz)
        if count == self.centred.shape[1]:
            return self
        quick = quick_length(count)
        samples = np.fft.irfft(self.bins, quick).astype(np.float32) * quick
        return Spectrum.of(samples + self.mean, sample_rate_hz * quick / count)

    def band_densities(self, edges_hz: tuple[float, ...]) -> tuple[Floats, Floats]:
        """Each band's mean in g²/Hz, which tones lift, and its floor in dB re 1 g²/Hz."""
        bands = _bands(edges_hz, self.duration_s, self.power.shape[1])
        per_hz_db = 10 * math.log10(self.duration_s)
        floor_db = bands.mean(self.power_db) + (per_hz_db + NOISE_MEAN_OVER_LOG_MEAN_DB)
        return bands.mean(self.power) * self.duration_s, floor_db

    def velocity_mm_s(self, low_hz: float, high_hz: float) -> Floats:
        """RMS velocity in a band, (channels,)."""
        weights = velocity_weights(self.duration_s, self.power.shape[1])
        # The lowest two bins hold the window's own shape, which integration would blow up.
        first = max(2, round(low_hz * self.duration_s))
        band = slice(first, round(high_hz * self.duration_s) + 1)
        power = self.power[:, band]
        if self.drift is not None and _DRIFT_BINS[-1] <= _HIGHEST_DRIFT_HZ * self.duration_s:
            slope = self.drift / np.arange(first, first + power.shape[1], dtype=np.float32) ** 2
            power = power * (power > _OVER_DRIFT * slope)
        return np.asarray(np.sqrt(power.dot(weights[band])))


def _drift(power: Floats, floor_db: Floats) -> Floats | None:
    """No machine's noise goes on rising towards 0 Hz, since that would move it by metres."""
    if power.shape[1] < FLOOR_BINS:
        return None
    slopes = []
    for lowest, floor in zip(
        power[:, : _DRIFT_BINS.stop].tolist(), floor_db[:, 0].tolist(), strict=True
    ):
        # A slow shaft's tone may fill half of these bins, so a low quantile stands for their mean.
        slope = 2 * sorted([lowest[k] * k * k for k in _DRIFT_BINS])[2]
        slopes.append(slope * (10 * math.log10(slope) > floor + _DRIFT_OVER_FLOOR_DB))
    return np.array(slopes, np.float32)[:, None] if any(slopes) else None


@lru_cache(maxsize=256)
def quick_length(count: int) -> int:
    """The most samples up to `count` with no large prime factor, which slows an FFT sevenfold."""
    if count < _SHORTEST_TRIMMED:
        return count
    return next(n for n in range(count, 0, -1) if pow(_SMALL_PRIMES, n.bit_length(), n) == 0)


def quick_length_from(count: int) -> int:
    """The fewest samples from `count` on with no prime factor over 5."""
    return next(n for n in range(count, 2 * count + 1) if pow(2 * 3 * 5, n.bit_length(), n) == 0)


def amplitudes(rows: Floats) -> Bins:
    """Each row's transform over its length. With any other scaling, NumPy goes through doubles.

    SciPy's transforms are only a little quicker, and loading them takes 30 MB.
    """
    return np.asarray(np.fft.rfft(rows, norm="forward"), np.complex64)


@lru_cache(maxsize=32)
def averager(count: int) -> Floats:
    """A product with this takes a mean several times faster than `mean` does."""
    return np.full(count, 1 / count, np.float32)


def hann_offset(below: AmplitudeT, at: AmplitudeT, above: AmplitudeT) -> AmplitudeT:
    """How many bins a tone lies above the middle of three. It is exact up to one bin."""
    offset: Any = 2 * (above - below) / (below + 2 * at + above)
    return cast(AmplitudeT, offset)


def decibels(power: Floats) -> Floats:
    level = np.log(power)
    level *= DB_PER_NEPER
    return level


@lru_cache(maxsize=32)
def velocity_weights(duration_s: float, bins: int) -> Floats:
    """Per bin, the factor from g² to (mm/s)²."""
    radians_per_s = 2 * np.pi * np.maximum(np.arange(bins), 1) / duration_s
    return np.asarray((1000 * STANDARD_GRAVITY_M_S2 / radians_per_s) ** 2, np.float32)


class _Bands(NamedTuple):
    starts: Indices
    stop: int
    inverse_widths: Floats

    @classmethod
    def between(cls, edges: Indices, bins: int) -> "_Bands":
        # A band narrower than a bin takes the bin that it lies in.
        starts = np.minimum(edges[:-1], bins - 1)
        stop = int(np.clip(edges[-1], starts[-1] + 1, bins))
        return cls(starts, stop, 1 / np.maximum(np.diff(starts, append=stop), 1).astype("f4"))

    def mean(self, values: Floats) -> Floats:
        sums: Floats = np.add.reduceat(values[:, : self.stop], self.starts, axis=1)
        return sums * self.inverse_widths


@lru_cache(maxsize=64)
def _bands(edges_hz: tuple[float, ...], duration_s: float, bins: int) -> _Bands:
    return _Bands.between(np.rint(np.array(edges_hz) * duration_s).astype(np.intp), bins)


@lru_cache(maxsize=32)
def _floor_blocks(bins: int) -> _Bands:
    return _Bands.between(np.arange(0, bins + FLOOR_BINS, FLOOR_BINS), bins)
