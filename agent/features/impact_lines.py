"""The envelope's lines at the rate of each fault that strikes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.spectrum import Indices
from agent.features.speed import SPEED_TOLERANCE, Speed
from firmware_bridge.machine.kinematics import Kinematics, Signature
from firmware_bridge.samples import Floats

HARMONICS = 8
# Slip smears the higher harmonics, so only the first ones place a fault's rate.
_FITTED = np.arange(1, 7, dtype=np.float32)[:, None, None]
_HIGH_HARMONICS = slice(4, HARMONICS + 3)

# As multiples of the fault's own rate, of its sideband rate and of its shaft's. High multiples tell
# a strike from a swell, and fractions tell a fault from a harmonic of something slower.
_LINES = np.array(
    [(n, 0, 0) for n in (*range(1, HARMONICS + 1), 11, 13, 17)]
    + [(0, 1, 0), (0, 2, 0), (0, 3, 0), (0, -1, 1), (0, -2, 2)]
    + [(1, -1, 0), (1, 1, 0), (2, -1, 0), (2, 1, 0), (1, -2, 0), (1, 2, 0)]
    + [(1 / 2, 0, 0), (3 / 2, 0, 0), (1 / 3, 0, 0), (2 / 3, 0, 0)],
    np.float32,
)
SIDEBAND_LINE = HARMONICS + 3
_SWELL_LINES = slice(SIDEBAND_LINE, SIDEBAND_LINE + 4)
_DEEP_LINES = np.array([0, 1, 2, 3, SIDEBAND_LINE])
_REACH = SPEED_TOLERANCE + 0.005
# What lines at the full slip must gain over those at none, so that noise does not lead the fit off.
_STRAYING_COST_DB = 8.0
# Lines that keep exact time with a shaft, a gear or the mains are seldom a bearing's, so a fainter
# family beside them is preferred. Beyond some twenty multiples, every rate is near one.
_IN_TIME_BINS, _IN_TIME_SHARE, _MOST_MULTIPLES = 0.33, 0.6, 24
MAINS_RIPPLE_HZ = (100.0, 120.0)
"""Magnetic forces pulse at twice the frequency of the mains."""

# Each is scaled to about 0 to 3, which suits the network.
COLUMNS = (
    *(f"height of line {line}" for line in _LINES.tolist()),
    *(f"depth of line {line}" for line in _LINES[_DEEP_LINES].tolist()),
    "depth of the high harmonics",
    "depth of the band's deepest line",
    "slip, over what is to be expected",
    "bins from the nearest rate that something else keeps",
    "how far its sidebands are from such a rate",
    "error of the speed, in bins",
    "strikes in the span",
    "harmonics in reach",
    "windows averaged",
)


class ImpactLines(NamedTuple):
    """Arrays start with (channels, signatures)."""

    columns: Floats
    rate_hz: Floats
    band: Indices
    heights_db: Floats
    """Of the first HARMONICS multiples of the rate."""
    window_heights_db: Floats
    """The same in the latest window alone, which does not depend on how many were averaged."""
    depths: Floats
    """Of the same lines, as a share of the mean envelope."""


class _Table(NamedTuple):
    orders: Floats
    """(signatures, lines)."""
    drives: Indices
    slips: Floats
    rolls: Floats
    swells: Floats
    most_straying: Floats
    sideband_distances: Floats
    beats: Floats
    beat_drives: Indices


def impact_lines(
    envelopes: Envelopes,
    heights_db: Floats,
    windows: int,
    duration_s: float,
    speed: Speed,
    kinematics: Kinematics,
    signatures: tuple[Signature, ...],
) -> ImpactLines:
    """Fit each fault's rate and band in `heights_db`, the mean of so many `windows`."""
    table, (channels, bands, bins) = _table(kinematics, signatures), heights_db.shape
    per_hz = PADDING * duration_s
    per_order = np.array(speed.ratios, np.float32) * np.float32(speed.shaft_hz * per_hz)
    expected = table.orders * per_order[table.drives, None]
    errors = np.array(speed.errors, np.float32)[table.drives]
    slips = _slips(int(min(max(_REACH * 4 * expected[:, 0].max(), 20), 160)))
    rates = expected[:, :1] * (1 + slips)

    combs = (rates * _FITTED + 0.5).astype(np.intp)
    scores = heights_db.take(combs, axis=2, mode="clip").sum(axis=2)
    beats = np.append(
        table.beats * per_order[table.beat_drives], np.multiply(MAINS_RIPPLE_HZ, per_hz)
    )
    beats = beats.astype(np.float32)[:, None, None]
    multiples = np.maximum(np.rint(rates / beats), 1)
    off_beat = np.abs(rates - np.minimum(multiples, _MOST_MULTIPLES) * beats).min(axis=0) / PADDING
    scores *= 1 - (off_beat < _IN_TIME_BINS) * table.rolls * np.float32(1 - _IN_TIME_SHARE)
    # A ball whose spall wanders may show only as a swell at the rates of its cage.
    swells = (expected[:, _SWELL_LINES] + 0.5).astype(np.intp)
    scores += heights_db.take(swells, axis=2, mode="clip").sum(axis=3, keepdims=True) * table.swells
    straying = slips**2 / (table.slips**2 + (2 * errors) ** 2)[:, None]
    scores -= np.minimum(straying, table.most_straying) * _STRAYING_COST_DB
    best = scores.transpose(0, 2, 1, 3).reshape(channels, len(signatures), -1).argmax(axis=2)
    band, step = np.divmod(best, len(slips))

    fitted = expected * (1 + slips[step])[..., None]
    in_band = band + np.arange(0, channels * bands, bands)[:, None]
    lines = np.minimum((fitted + 0.5).astype(np.intp), bins - 1) + (in_band * bins)[..., None]
    heights, depths = heights_db.take(lines), envelopes.depth.take(lines)
    own = step + np.arange(0, straying.size, len(slips))

    columns = np.empty((channels, len(signatures), len(COLUMNS)), np.float32)
    np.minimum(heights * 0.1, 3, out=columns[..., : len(_LINES)])
    deep, rest = np.split(columns[..., len(_LINES) :], [len(_DEEP_LINES) + 2], axis=2)
    deep[..., :-2] = depths[..., _DEEP_LINES]
    deep[..., -2] = depths[..., _HIGH_HARMONICS].mean(axis=2)
    # Below two bins lies the window's own shape.
    deep[..., -1] = envelopes.depth[..., 2 * PADDING :].max(axis=2).take(in_band)
    np.log10(deep + 0.02, out=deep)
    slip, distance, sideband_distance, error, strikes, in_reach, averaged = np.moveaxis(rest, 2, 0)
    slip[:] = np.minimum(np.sqrt(straying.take(own)), 3)
    distance[:] = np.sqrt(np.minimum(off_beat.take(own), 1.5)) * 2
    sideband_distance[:] = table.sideband_distances
    error[:] = np.minimum(np.sqrt(errors * expected[:, 0]), 2)
    strikes[:] = np.log10(expected[:, 0] / PADDING) - 2
    in_reach[:] = np.minimum(bins / (HARMONICS * expected[:, 0]), 1)
    averaged[:] = np.log10(windows)
    return ImpactLines(
        columns,
        fitted[..., 0] / np.float32(per_hz),
        band,
        heights[..., :HARMONICS],
        envelopes.over_floor_db.take(lines[..., :HARMONICS]),
        depths[..., :HARMONICS],
    )


@lru_cache(maxsize=160)
def _slips(steps: int) -> Floats:
    return np.linspace(-_REACH, _REACH, 2 * steps + 1, dtype=np.float32)


@lru_cache(maxsize=256)
def _table(kinematics: Kinematics, signatures: tuple[Signature, ...]) -> _Table:
    rates = np.array([(s.order, s.sideband_order, s.shaft_order) for s in signatures], np.float32)
    rolls = np.array([[s.part == "bearing"] for s in signatures], np.float32)
    beats, drives = zip(*kinematics.turning, strict=True)
    multiples = rates[:, 1:2] / np.array(beats)
    distances = np.abs(1 - np.maximum(np.rint(multiples), 1) / multiples).min(axis=1)
    orders = np.abs(rates @ _LINES.T)
    return _Table(
        # A line that falls on 0 Hz for this fault is read from the blank last bin.
        np.where(orders > 1e-6, orders, 1e6).astype(np.float32),
        np.array([s.drive for s in signatures]),
        np.array([s.slip + 0.001 for s in signatures], np.float32),
        rolls,
        np.array([[s.fault == "ball"] for s in signatures], np.float32),
        # A bearing may not be quite the declared one, but teeth cannot slip at all.
        np.where(rolls, 3, np.inf).astype(np.float32),
        np.minimum(distances * 20, 1).astype(np.float32),
        np.array(beats, np.float32),
        np.array(drives),
    )
