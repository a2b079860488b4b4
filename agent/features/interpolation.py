"""Reading between samples, and between a tachometer's pulses.

SciPy's splines do both, but would cost several times as much as all the other features.
"""

from functools import cache, lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmware_bridge.samples import Floats

Positions = NDArray[np.float64]

# Fewer taps would dull the high bands by an amount that drifts with the position.
_TAPS = 16
_KAISER_BETA = 6.5
_PHASES = 1024
_POINTS_PER_KNOT = 6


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
