"""Shaft angle from tachometer pulses, order tracking, and synchronous gear indicators.

SciPy's splines could interpolate for these, but would cost more than all the other features.
"""

from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats

# An edge must cross this share of the swing on either side of the middle, so ripple makes none.
_HYSTERESIS = 0.2
# No shaft changes speed this much between pulses, but a lost or doubled pulse does.
_LARGEST_STEP_CHANGE = 0.25
_MOST_KNOTS = 80
# Four turns halve the noise, and fewer would leave the indicators to chance.
_FEWEST_AVERAGES = 4
_SIDEBAND_PAIRS = 3

Positions = NDArray[np.float64]

# Fewer taps would dull the high bands by an amount that drifts with the position.
_TAPS = 16
_KAISER_BETA = 6.5
_PHASES = 1024
_POINTS_PER_KNOT = 6


@dataclass(frozen=True)
class Pulses:
    positions: Positions
    """Of each rising edge, in samples."""

    @classmethod
    def find(cls, signal: Floats) -> "Pulses | None":
        """None where the channel holds no train of pulses."""
        low, high = float(signal.min()), float(signal.max())
        middle, margin = (low + high) / 2, _HYSTERESIS * (high - low)
        decided = np.flatnonzero(np.abs(signal - middle) > margin)
        # Pulses, and a sine too, stay away from the middle; noise crowds it.
        if len(decided) < 0.6 * len(signal):
            return None
        is_high = signal[decided] > middle
        arrivals = decided[1:][is_high[1:] & ~is_high[:-1]]
        crossings = np.flatnonzero((signal[:-1] <= middle) & (signal[1:] > middle))
        before = crossings[np.searchsorted(crossings, arrivals) - 1]
        fractions = (middle - signal[before]) / (signal[before + 1] - signal[before])
        pulses = cls(before.astype(np.float64) + fractions)
        return pulses if len(before) >= 2 and pulses._steady().mean() > 0.8 else None

    def _steady(self) -> NDArray[np.bool_]:
        steps = np.diff(self.positions)
        changes: Positions = np.abs(steps / np.append(steps[0], steps[:-1]) - 1)
        return changes < _LARGEST_STEP_CHANGE

    @cached_property
    def unbroken(self) -> bool:
        return bool(self._steady().all())

    def rate_hz(self, sample_rate_hz: float) -> float:
        steps = np.diff(self.positions)
        return sample_rate_hz / float(steps.mean() if self.unbroken else np.median(steps))

    def order_tracked(self, samples: Floats) -> Floats:
        """Resample (channels, samples) as if the shaft had turned at its mean speed throughout."""
        if not self.unbroken or len(self.positions) < 5:
            return samples
        even = np.linspace(self.positions[0], self.positions[-1], len(self.positions))
        # Smoothing over a few pulses takes out the half sample by which each edge is uncertain.
        per_knot = 1 + len(even) // _MOST_KNOTS
        lags = (self.positions - even)[: len(even) // per_knot * per_knot]
        wanted = np.arange(samples.shape[1], dtype=np.float64)
        pulses = (wanted - even[0]) / (even[1] - even[0])
        lag = smooth_curve(
            lags.reshape(-1, per_knot).mean(axis=1), (pulses - (per_knot - 1) / 2) / per_knot
        )
        return between_samples(samples, wanted + lag)


def gear_indicators(
    tracked: Floats, samples_per_turn: float, kinematics: Kinematics
) -> dict[str, dict[str, float]]:
    """By gear, the worst channel's indicators from its synchronous average."""
    indicators = {}
    for mesh in kinematics.meshes:
        for gear, teeth in zip(mesh.gear_orders, mesh.gear_teeth, strict=True):
            period = samples_per_turn * teeth / mesh.order
            resolves_mesh = period / 2 > teeth + _SIDEBAND_PAIRS + 1 and teeth > _SIDEBAND_PAIRS
            if resolves_mesh and tracked.shape[1] >= _FEWEST_AVERAGES * period:
                indicators[gear] = _indicators(synchronous_average(tracked, period), teeth)
    return indicators


def synchronous_average(tracked: Floats, period: float) -> Floats:
    """The mean over all whole periods, (channels, points)."""
    points, periods = int(period), int(tracked.shape[1] / period)
    even = between_samples(
        tracked, np.arange(periods * points, dtype=np.float64) * (period / points)
    )
    average: Floats = even.reshape(len(tracked), periods, points).mean(axis=1)
    return average


def _indicators(average: Floats, teeth: int) -> dict[str, float]:
    harmonics = scipy.fft.rfft(average)
    amplitudes = np.abs(harmonics) + 1e-12
    family = amplitudes[:, teeth - _SIDEBAND_PAIRS : teeth + _SIDEBAND_PAIRS + 1]
    sideband_ratio = family.sum(axis=1) / amplitudes[:, teeth] - 1
    # The residual lacks the shaft and mesh tones; FM4's difference signal, first sidebands too.
    harmonics[:, :3] = harmonics[:, ::teeth] = 0
    residual = scipy.fft.irfft(harmonics, average.shape[1])
    harmonics[:, teeth - 1 :: teeth] = harmonics[:, teeth + 1 :: teeth] = 0
    difference = scipy.fft.irfft(harmonics, average.shape[1])
    return {
        "sideband_ratio": round(float(sideband_ratio.max()), 3),
        "residual_kurtosis": _worst_kurtosis(residual),
        "fm4": _worst_kurtosis(difference),
    }


def _worst_kurtosis(signals: Floats) -> float:
    squared = signals.astype(np.float64) ** 2
    return round(float(((squared**2).mean(axis=1) / (squared.mean(axis=1) ** 2 + 1e-60)).max()), 2)


def between_samples(samples: Floats, positions: Positions) -> Floats:
    """Map (channels, samples) to (channels, positions), by a windowed sinc with mirrored ends."""
    last = samples.shape[1] - 1
    mirrored = last - np.abs(last - np.abs(positions))
    whole, phase = np.divmod((mirrored * _PHASES + 0.5).astype(np.intp), _PHASES)
    weights = _sinc_weights().take(phase, axis=0)
    padded = np.pad(samples, ((0, 0), (_TAPS // 2 - 1, _TAPS // 2)), "reflect")
    rows = [
        np.einsum("pt,pt->p", sliding_window_view(row, _TAPS)[whole], weights) for row in padded
    ]
    return np.stack(rows)


def smooth_curve(values: Positions, places: Positions) -> Positions:
    """Near `values`, which lie at 0, 1, 2 and so on; straight for two steps beyond their ends."""
    grid, smoothing = _smoothing(len(values))
    return np.asarray(np.interp(places, grid, smoothing @ values))


@cache
def _sinc_weights() -> Floats:
    """(phases, taps)."""
    distances = np.arange(1 - _TAPS // 2, _TAPS // 2 + 1) - np.arange(_PHASES)[:, None] / _PHASES
    weights = np.sinc(distances) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * distances / _TAPS) ** 2))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


@lru_cache(maxsize=64)
def _smoothing(knots: int) -> tuple[Positions, Positions]:
    """A cubic smoothing spline on a grid, which is linear in the values (Whittaker's smoother)."""
    grid = np.arange(-2 * _POINTS_PER_KNOT, (knots + 1) * _POINTS_PER_KNOT + 1) / _POINTS_PER_KNOT
    observed = (grid[:, None] == np.arange(knots)).astype(np.float64)
    bending = np.diff(np.eye(len(grid)), 2, axis=0)
    stiffness = _POINTS_PER_KNOT**3 * bending.T @ bending
    return grid, np.linalg.solve(np.diag(observed.sum(axis=1)) + stiffness, observed)
