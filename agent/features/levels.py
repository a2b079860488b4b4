"""A window's overall levels, as they are published and as they are compared with limits."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.features.frames import STATISTICS, Frames
from agent.features.spectrum import TINY_POWER, Spectrum, decibels
from firmware_bridge.samples import Floats

# A band's floor is the mean of its quarters' floors, so that each quarter counts alike.
_PARTS_PER_BAND = 4
_KURTOSIS, _CREST, _RMS = (STATISTICS.index(name) for name in ("kurtosis", "crest", "rms"))


class Levels(NamedTuple):
    """Arrays are (channels,) or (channels, bands). Band levels are in dB re 1 g²."""

    rms_g: Floats
    typical_db: Floats
    """The median frame's level. Like `kurtosis` and `crest`, it is not moved by a knock."""
    kurtosis: Floats
    crest: Floats
    edges_hz: tuple[float, ...]
    bands_db: Floats
    floors_db: Floats

    @classmethod
    def of(cls, spectrum: Spectrum, frames: Frames) -> "Levels":
        bank = _band_bank(spectrum.sample_rate_hz)
        densities, floors_db = spectrum.band_densities(bank.part_edges_hz)
        typical = np.sort(frames.statistics, axis=1)[:, frames.statistics.shape[1] // 2]
        return cls(
            frames.rms_g,
            decibels((frames.rms_g * typical[:, _RMS]) ** 2 + TINY_POWER),
            typical[:, _KURTOSIS],
            typical[:, _CREST],
            bank.part_edges_hz[::_PARTS_PER_BAND],
            decibels(densities.dot(bank.summing_hz)),
            floors_db.dot(bank.averaging) + bank.widths_db,
        )


class _BandBank(NamedTuple):
    """Matrices are (parts, bands)."""

    part_edges_hz: tuple[float, ...]
    summing_hz: Floats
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
    within = (offsets >= 0) & (offsets < _PARTS_PER_BAND)
    widths_hz = np.diff(part_edges)[:, None].astype(np.float32)
    return _BandBank(
        tuple(part_edges.tolist()),
        within * widths_hz,
        (within / _PARTS_PER_BAND).astype(np.float32),
        decibels(np.diff(edges).astype(np.float32)),
    )
