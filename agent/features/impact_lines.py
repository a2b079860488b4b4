"""The envelope's lines at the rate of each fault that strikes."""

import math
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
_EACH_LINE = np.eye(len(_LINES), dtype=np.float32)
_DEPTH_MIXING = np.vstack([_EACH_LINE[_DEEP_LINES], _EACH_LINE[_HIGH_HARMONICS].mean(axis=0)]).T
_SPEED_STEP, _ERROR_STEP = 0.0004, 0.4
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

    rate_hz: Floats
    band: Indices
    heights_db: Floats
    """Of the first HARMONICS multiples of the rate."""
    window_heights_db: Floats
    """The same in the latest window alone, which does not depend on how many were averaged."""
    depths: Floats
    """Of the same lines, as a share of the mean envelope."""


class ImpactPlan(NamedTuple):
    """What follows from the speed alone. Arrays start with the signatures, and then the slips."""

    bins: Floats
    """(signatures, lines), with no slip."""
    hz_per_bin: float
    ratios: Floats
    combs: Indices
    """(fitted harmonics, signatures, slips)."""
    shares: Floats
    costs_db: Floats
    swells: Indices
    """(swell lines, signatures, 1)."""
    columns: Floats
    """The last of the COLUMNS, (signatures * slips, columns)."""

    @staticmethod
    def of(
        kinematics: Kinematics,
        signatures: tuple[Signature, ...],
        speed: Speed,
        duration_s: float,
        bins: int,
    ) -> "ImpactPlan | None":
        if not signatures:
            return None
        # Rounded figures let a machine that hardly wavers keep its plan.
        speeds_hz = tuple(_rounded(speed.shaft_hz * ratio, _SPEED_STEP) for ratio in speed.ratios)
        errors = tuple(_rounded(error, _ERROR_STEP) for error in speed.errors)
        return _plan(kinematics, signatures, speeds_hz, errors, duration_s, bins)


def impact_lines(
    envelopes: Envelopes, heights_db: Floats, windows: int, plan: ImpactPlan, columns: Floats
) -> ImpactLines:
    """Fit each fault's rate and band in `heights_db`, the mean of so many `windows`.

    The COLUMNS are written to `columns`, which is (channels, signatures, columns).
    """
    (channels, bands, bins), slips = heights_db.shape, len(plan.ratios)
    # With the bins first, a line's heights in all bands are fetched as one row.
    by_bin = np.ascontiguousarray(heights_db.transpose(2, 0, 1))
    scores = np.add.reduce(by_bin.take(plan.combs, axis=0)).transpose(2, 3, 0, 1) * plan.shares
    scores += np.add.reduce(heights_db.take(plan.swells, axis=2), 2)
    scores -= plan.costs_db
    best = scores.transpose(0, 2, 1, 3).reshape(channels, len(plan.bins), -1).argmax(axis=2)
    band, step = np.divmod(best, slips)

    fitted = plan.bins * plan.ratios[step[..., None]]
    in_band = band + np.arange(0, channels * bands, bands)[:, None]
    lines = np.minimum(fitted + 0.5, bins - 1).astype(np.intp) + (in_band * bins)[..., None]
    heights, depths = heights_db.take(lines), envelopes.depth.take(lines)
    deep = np.concatenate([depths @ _DEPTH_MIXING, envelopes.deepest.take(in_band)[..., None]], 2)
    fixed = plan.columns.take(step + np.arange(0, len(plan.columns), slips), axis=0)
    fixed[..., -1] = math.log10(windows)
    np.concatenate([np.minimum(heights * 0.1, 3), np.log10(deep + 0.02), fixed], 2, out=columns)
    return ImpactLines(
        fitted[..., 0] * plan.hz_per_bin,
        band,
        heights[..., :HARMONICS],
        envelopes.over_floor_db.take(lines[..., :HARMONICS]),
        depths[..., :HARMONICS],
    )


def _rounded(value: float, step: float) -> float:
    """To a grid whose points are `step` apart as a share of their size."""
    return math.exp(round(math.log(value) / step) * step)


@lru_cache(maxsize=128)
def _plan(
    kinematics: Kinematics,
    signatures: tuple[Signature, ...],
    speeds_hz: tuple[float, ...],
    errors: tuple[float, ...],
    duration_s: float,
    bins: int,
) -> ImpactPlan:
    per_hz = PADDING * duration_s
    own = [(s.order, s.sideband_order, s.shaft_order, speeds_hz[s.drive]) for s in signatures]
    orders, shaft_hz = np.split(np.array(own), [3], axis=1)
    expected = np.abs(orders @ _LINES.T) * shaft_hz * per_hz
    # A line that falls on 0 Hz for this fault is read from the last bin, which is blank.
    expected[expected < 1e-3] = 2 * bins
    first = expected[:, :1]
    steps = int(min(max(_REACH * 4 * first.max(), 20), 160))
    slips = np.linspace(-_REACH, _REACH, 2 * steps + 1)
    rates = first * (1 + slips)

    turning = np.array([order * speeds_hz[drive] * per_hz for order, drive in kinematics.turning])
    beats = np.append(turning, np.multiply(MAINS_RIPPLE_HZ, per_hz))[:, None, None]
    multiples = np.clip(np.rint(rates / beats), 1, _MOST_MULTIPLES)
    off_beat = np.abs(rates - multiples * beats).min(axis=0) / PADDING
    sidebands = expected[:, SIDEBAND_LINE, None] / turning
    sidebands_off = np.abs(1 - np.maximum(np.rint(sidebands), 1) / sidebands).min(axis=1)
    rolls, is_ball, slip, error = np.array(
        [(s.part == "bearing", s.fault == "ball", s.slip, errors[s.drive]) for s in signatures]
    ).T[..., None]
    straying = slips**2 / ((slip + 0.001) ** 2 + (2 * error) ** 2)
    # A bearing may not be quite the declared one, but teeth cannot slip at all.
    costs_db = np.minimum(straying, np.where(rolls, 3, np.inf)) * _STRAYING_COST_DB
    # A ball whose spall wanders may show only as a swell at the rates of its cage.
    swells = np.where(is_ball, expected[:, _SWELL_LINES], bins).T[..., None]
    columns = np.broadcast_arrays(
        np.minimum(np.sqrt(straying), 3),
        np.sqrt(np.minimum(off_beat, 1.5)) * 2,
        np.minimum(sidebands_off * 20, 1)[:, None],
        np.minimum(np.sqrt(error * first), 2),
        np.log10(first / PADDING) - 2,
        np.minimum(bins / (HARMONICS * first), 1),
        0.0,
    )
    return ImpactPlan(
        expected.astype(np.float32),
        1 / per_hz,
        (1 + slips).astype(np.float32),
        np.minimum(rates * _FITTED + 0.5, bins - 1).astype(np.intp),
        np.where((off_beat < _IN_TIME_BINS) * rolls, _IN_TIME_SHARE, 1).astype(np.float32),
        costs_db.astype(np.float32),
        np.minimum(swells + 0.5, bins - 1).astype(np.intp),
        np.stack(columns, axis=2, dtype=np.float32).reshape(-1, len(columns)),
    )
