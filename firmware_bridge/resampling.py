"""Reading a signal between its samples. SciPy's splines could, at many times the cost."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from firmware_bridge.samples import Floats

Positions = NDArray[np.float64]

# Fewer taps would dull the high bands by an amount that drifts with the position.
_TAPS = 16
_KAISER_BETA = 6.5
_PHASES = 1024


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


def at_steady_speed(samples: Floats, positions: list[float], speeds: list[float]) -> Floats:
    """As if a shaft that had these speeds at these positions had turned at its mean throughout."""
    steps = np.arange(samples.shape[1], dtype=np.float64)
    angles = np.cumsum(np.interp(steps, positions, speeds))
    even = np.linspace(angles[0], angles[-1], len(steps))
    return between_samples(samples, np.interp(even, angles, steps))


@cache
def _sinc_weights() -> Floats:
    """(phases, taps)."""
    distances = np.arange(1 - _TAPS // 2, _TAPS // 2 + 1) - np.arange(_PHASES)[:, None] / _PHASES
    weights = np.sinc(distances) * np.i0(_KAISER_BETA * np.sqrt(1 - (2 * distances / _TAPS) ** 2))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
