"""Shaft angle from tachometer pulses, and order tracking by it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.resampling import Positions, between_samples
from firmware_bridge.samples import Floats

# An edge must cross this share of the swing on either side of the middle, so ripple makes none.
_HYSTERESIS = 0.2
# No shaft changes speed this much between pulses, but a lost or doubled pulse does.
_LARGEST_STEP_CHANGE = 0.25
_MOST_KNOTS = 80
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


def smooth_curve(values: Positions, places: Positions) -> Positions:
    """Near `values`, which lie at 0, 1, 2 and so on; straight for two steps beyond their ends."""
    grid, smoothing = _smoothing(len(values))
    return np.asarray(np.interp(places, grid, smoothing @ values))


@lru_cache(maxsize=64)
def _smoothing(knots: int) -> tuple[Positions, Positions]:
    """A cubic smoothing spline on a grid, which is linear in the values (Whittaker's smoother)."""
    grid = np.arange(-2 * _POINTS_PER_KNOT, (knots + 1) * _POINTS_PER_KNOT + 1) / _POINTS_PER_KNOT
    observed = (grid[:, None] == np.arange(knots)).astype(np.float64)
    bending = np.diff(np.eye(len(grid)), 2, axis=0)
    stiffness = _POINTS_PER_KNOT**3 * bending.T @ bending
    return grid, np.linalg.solve(np.diag(observed.sum(axis=1)) + stiffness, observed)
