"""A window's overall levels, and the sensor, speed and load that they were measured with."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.features.frames import STATISTICS, Frames
from agent.features.spectrum import TINY_POWER, Spectrum, decibels
from firmware_bridge.samples import Floats

LEVEL, KURTOSIS, FIRST_FLOOR = 0, 1, 2
"""Places in `Levels.profile_db`."""

# Each band is made of quarters, so that it can be widened by one on either side.
_PARTS_PER_BAND = 4
_KURTOSIS, _CREST, _RMS = (STATISTICS.index(name) for name in ("kurtosis", "crest", "rms"))

# An induction motor slips by up to about 4 % between no load and full load.
_SPEED_REACH = 0.04
# This much load moves the levels by about 1 dB.
_LOAD_REACH_PCT = 12.0
# The clocks of MEMS sensors are off by several percent, and their measured rate is used.
_CLOCK_ERROR = 0.1


class Levels(NamedTuple):
    """Arrays are (channels,) or (channels, bands). Band levels are in dB re 1 g²."""

    rms_g: Floats
    kurtosis: Floats
    """The median frame's, like `crest` and the profile's level, so that a knock moves none."""
    crest: Floats
    velocity_mm_s: Floats
    edges_hz: tuple[float, ...]
    bands_db: Floats
    floors_db: Floats
    profile_db: Floats
    """What a baseline learns, (2, channels, values): level, kurtosis, floors and then bands.

    In the second copy each band is wider, to hold a tone that a little slip carries over its edge.
    """

    @property
    def level_db(self) -> float:
        """Of the loudest channel."""
        return float(max(self.profile_db[0, :, LEVEL].tolist()))

    @classmethod
    def of(
        cls, spectrum: Spectrum, frames: Frames, velocity_band_hz: tuple[float, float]
    ) -> "Levels":
        bank = _band_bank(spectrum.sample_rate_hz)
        means_db, floors_db = spectrum.band_densities_db(bank.part_edges_hz)
        densities = np.power(np.float32(10), means_db * 0.1)
        typical = np.sort(frames.statistics, axis=1)[:, frames.statistics.shape[1] // 2]
        bands_db, bands = decibels(densities @ bank.narrow_hz), len(bank.widths_db)
        floors_db = floors_db @ bank.averaging + bank.widths_db
        profile_db = np.empty((2, len(typical), FIRST_FLOOR + 2 * bands), np.float32)
        profile_db[..., LEVEL] = (frames.rms_g * typical[:, _RMS]) ** 2
        profile_db[..., KURTOSIS] = typical[:, _KURTOSIS]
        profile_db[..., :FIRST_FLOOR] = decibels(profile_db[0, :, :FIRST_FLOOR] + TINY_POWER)
        profile_db[..., FIRST_FLOOR:-bands] = floors_db
        profile_db[0, :, -bands:] = bands_db
        profile_db[1, :, -bands:] = decibels(densities @ bank.wide_hz)
        return cls(
            frames.rms_g,
            typical[:, _KURTOSIS],
            typical[:, _CREST],
            spectrum.velocity_mm_s(*velocity_band_hz),
            bank.part_edges_hz[::_PARTS_PER_BAND],
            bands_db,
            floors_db,
            profile_db,
        )


class _BandBank(NamedTuple):
    """Matrices are (parts, bands)."""

    part_edges_hz: tuple[float, ...]
    narrow_hz: Floats
    wide_hz: Floats
    averaging: Floats
    widths_db: Floats


@lru_cache(maxsize=16)
def _band_bank(sample_rate_hz: float) -> _BandBank:
    """Bands of 100 Hz up to 400 Hz and thirds of an octave above; narrower for slow sensors."""
    edges = np.array([10, 100, 200, 300, *400 * 2 ** (np.arange(22) / 3)])
    edges *= min(1.0, sample_rate_hz / 3000)
    edges = np.append(edges[edges < 0.42 * sample_rate_hz], min(0.47 * sample_rate_hz, 64_000))
    bands = np.arange(len(edges) - 1)
    parts = np.arange(len(bands) * _PARTS_PER_BAND)
    part_edges = np.interp(np.arange(len(parts) + 1) / _PARTS_PER_BAND, range(len(edges)), edges)
    offsets = parts[:, None] - bands * _PARTS_PER_BAND
    narrow = (offsets >= 0) & (offsets < _PARTS_PER_BAND)
    wide = (offsets >= -1) & (offsets <= _PARTS_PER_BAND)
    widths_hz = np.diff(part_edges)[:, None].astype(np.float32)
    return _BandBank(
        tuple(part_edges.tolist()),
        narrow * widths_hz,
        wide * widths_hz,
        (narrow / _PARTS_PER_BAND).astype(np.float32),
        decibels(np.diff(edges).astype(np.float32)),
    )


@dataclass(frozen=True)
class OperatingPoint:
    sample_rate_hz: float
    channels: int
    bands: int
    rpm: float | None
    load_pct: float | None

    def same_sensor(self, other: "OperatingPoint") -> bool:
        same_shape = (self.channels, self.bands) == (other.channels, other.bands)
        return same_shape and abs(self.sample_rate_hz / other.sample_rate_hz - 1) < _CLOCK_ERROR

    def distance(self, other: "OperatingPoint") -> float:
        """Up to 1 within one regime. A speed or load that either side lacks does not count."""
        speed, load = self.differences(other)
        return max(speed / _SPEED_REACH, load / _LOAD_REACH_PCT)

    def differences(self, other: "OperatingPoint") -> tuple[float, float]:
        speed = abs(math.log(self.rpm / other.rpm)) if self.rpm and other.rpm else 0.0
        if self.load_pct is None or other.load_pct is None:
            return speed, 0.0
        return speed, abs(self.load_pct - other.load_pct)


operating_point = lru_cache(maxsize=64)(OperatingPoint)
"""Equal points are one object, which the baseline then has to look up only once."""
