"""Envelope spectra of several bands, cut from the window's FFT."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.features.spectrum import (
    DB_PER_NEPER,
    FLOOR_BINS,
    NOISE_MEAN_OVER_LOG_MEAN_DB,
    Bins,
    Spectrum,
    amplitudes,
    averager,
    quick_length_from,
)
from firmware_bridge.samples import Floats

PADDING = 2
"""Envelope bins per bin of the window's spectrum."""
TONE_LIMIT_DB = 9.5
"""Gear and inverter tones beat like impacts, so no bin may stand higher over its floor."""

BAND_HZ = 1600.0
"""About the width of a resonance, with room for several harmonics of the impacts in it."""
_OVERLAPPING_SPAN_BANDS = 4
_HIGHEST_HZ = 40_000.0
_FLOOR_BINS = 64
_TINY = np.float32(1e-12)


class EnvelopePlan(NamedTuple):
    """Which slices of the spectrum are demodulated, and how they are averaged into bands."""

    starts: tuple[int, ...]
    width: int
    length: int
    mixing: Floats
    """(bands, slices); the last band takes all slices."""
    bands_hz: tuple[tuple[int, int], ...]
    taper: Floats
    floor_smoothing: Floats


class Envelopes(NamedTuple):
    """Bin k lies at k / (PADDING * duration) Hz. The last bin is zero, for lines out of reach."""

    over_floor_db: Floats
    """(channels, bands, bins), never below zero."""
    depth: Floats
    """Each line's amplitude as a share of the mean envelope, (channels, bands, bins)."""
    deepest: Floats
    """The greatest depth in each band, (channels, bands)."""
    bands_hz: tuple[tuple[int, int], ...]

    @classmethod
    def of(cls, spectrum: Spectrum, band_hz: float = BAND_HZ) -> "Envelopes":
        channels, bins = spectrum.bins.shape
        plan = envelope_plan(bins, spectrum.duration_s, band_hz)
        shape = channels, len(plan.bands_hz), plan.length
        levels_db, depth = np.empty(shape, np.float32), np.empty(shape, np.float32)
        # One channel at a time stays within the processor's cache.
        whitened = _whitened(spectrum)
        for channel in range(channels):
            _measure(whitened[channel], plan, levels_db[channel], depth[channel])
        # Below two bins lies the window's own shape.
        deepest = np.maximum.reduce(depth[..., 2 * PADDING :], 2)
        return cls(levels_db, depth, deepest, plan.bands_hz)


def band_hz_for(fastest_fault_hz: float) -> float:
    """A band has to be wide enough for three harmonics of the fastest fault."""
    doublings = max(0, math.ceil(math.log2(max(1.0, 5 * fastest_fault_hz) / BAND_HZ)))
    return BAND_HZ * (1 << doublings)


def _measure(whitened: Bins, plan: EnvelopePlan, levels_db: Floats, depth: Floats) -> None:
    """Fill in one channel's heights over the floor, and its depths."""
    slices = np.zeros((plan.mixing.shape[1], plan.length), np.complex64)
    for number, start in enumerate(plan.starts):
        slices[number, : plan.width] = whitened[start : start + plan.width]
    # The last row is the taper alone, so that one product mixes the slices and takes the mean off.
    sizes = np.ones((len(slices) + 1, plan.length), np.float32)
    np.abs(np.fft.ifft(slices), out=sizes[:-1])
    means = plan.mixing.dot(sizes[:-1].dot(plan.taper))[:, None]
    sizes *= plan.taper
    mixing = np.concatenate([plan.mixing, -means], 1) * (
        2 * PADDING * plan.length / (means + _TINY)
    )
    # The slices are done with, and writing over them spares the cache.
    padded = slices.view(np.float32)[: len(depth)]
    np.matmul(mixing, sizes, out=padded[:, : plan.length])
    padded[:, plan.length :] = 0
    del sizes
    np.add(np.abs(amplitudes(padded))[:, : plan.length], _TINY, out=depth)
    depth[:, 0] = depth[:, 1]  # the mean is gone, and its hole would pull the floor down

    np.log(depth, out=levels_db)
    levels_db *= 2 * DB_PER_NEPER
    blocks = levels_db.reshape(-1, _FLOOR_BINS).dot(averager(_FLOOR_BINS))
    floors = blocks.reshape(len(depth), -1).dot(plan.floor_smoothing)
    floors = (floors + NOISE_MEAN_OVER_LOG_MEAN_DB).repeat(_FLOOR_BINS, axis=1)
    np.maximum(levels_db, floors, out=levels_db)
    levels_db -= floors
    levels_db[:, -1], depth[:, -1] = 0, _TINY


def _whitened(spectrum: Spectrum) -> Bins:
    """With a flat floor, and with tones cut down to the limit."""
    limit = np.exp((spectrum.floor_db + TONE_LIMIT_DB) * np.float32(0.5 / DB_PER_NEPER))
    limit = (limit / math.sqrt(2)).repeat(FLOOR_BINS, axis=1)
    magnitude: Floats = np.abs(spectrum.bins)
    np.maximum(magnitude, limit[:, : magnitude.shape[1]], out=magnitude)
    return spectrum.bins * np.reciprocal(magnitude, out=magnitude)


@lru_cache(maxsize=16)
def envelope_plan(bins: int, duration_s: float, band_hz: float) -> EnvelopePlan:
    top = min(bins, round(_HIGHEST_HZ * duration_s))
    width = max(1, min(round(band_hz * duration_s), top // 2))
    # Low bands overlap by half. Higher resonances are broad, so there slices abut and pair up.
    low_top = (
        top if top < (_OVERLAPPING_SPAN_BANDS + 1) * width else _OVERLAPPING_SPAN_BANDS * width
    )
    low = np.linspace(0, low_top - width, round(2 * low_top / width) - 1)
    high = np.linspace(low_top, top - width, round((top - low_top) / width))
    starts = [round(start) for start in (*low, *high)]
    groups = [[number] for number in range(len(low))]
    groups += [list(range(len(starts))[n : n + 2]) for n in range(len(low), len(starts), 2)]
    groups.append(list(range(len(starts))))
    # The FFT does four slices at once, and each one left over takes as long as four.
    mixing = np.zeros((len(groups), 4 * math.ceil(max(len(starts), len(groups)) / 4)), np.float32)
    for band, members in enumerate(groups):
        mixing[band, members] = 1
    edges_hz = np.array([(starts[own[0]], starts[own[-1]] + width) for own in groups]) / duration_s
    bands_hz = tuple(
        (int(float(f"{low:.3g}")), int(float(f"{high:.3g}"))) for low, high in edges_hz
    )
    blocks = quick_length_from(math.ceil(1.25 * width / _FLOOR_BINS))
    taper = np.sin(np.pi * (np.arange(blocks * _FLOOR_BINS) + 0.5) / (blocks * _FLOOR_BINS))
    smoothing = 2 * np.eye(blocks) + np.eye(blocks, k=1) + np.eye(blocks, k=-1)
    smoothing /= smoothing.sum(axis=0)
    return EnvelopePlan(
        tuple(starts),
        width,
        blocks * _FLOOR_BINS,
        mixing,
        bands_hz,
        (taper / taper.sum()).astype(np.float32),
        smoothing.astype(np.float32),
    )
