"""A housing's resonances, which turn forces into what each accelerometer feels."""

import numpy as np
from numpy.typing import NDArray
from scipy.signal import lfilter

Signal = NDArray[np.float64]


class Structure:
    """Damped modes, each passing white noise at unit gain and ringing on from block to block."""

    def __init__(
        self,
        sample_rate_hz: float,
        channels: int,
        resonance_range_hz: tuple[float, float],
        rng: np.random.Generator,
    ) -> None:
        highest_hz = min(resonance_range_hz[1], 0.42 * sample_rate_hz)
        lowest_hz = min(resonance_range_hz[0], highest_hz / 2)
        self.modes = int(rng.integers(3, 7))
        angles = 2 * np.pi * log_uniform(rng, lowest_hz, highest_hz, self.modes) / sample_rate_hz
        radii = np.exp(-angles * log_uniform(rng, 0.015, 0.1, self.modes))
        self._poles = np.stack([np.ones(self.modes), -2 * radii * np.cos(angles), radii**2], 1)
        self._zeros = np.sqrt((1 - radii**2) / 2)[:, None] * [1.0, 0.0, -1.0]
        self._memory = np.zeros((self.modes, 2))
        self._pickup = log_uniform(rng, 0.5, 1.4, (channels, self.modes))

    def coupling(self, rng: np.random.Generator, most_modes: int | None = None) -> Signal:
        """How strongly one source of force drives each mode, (modes,) of unit length."""
        weights = log_uniform(rng, 0.15, 1.0, self.modes)
        weights[np.argsort(-weights)[most_modes:]] *= most_modes is None
        return weights / np.linalg.norm(weights)

    def ring(self, forces: Signal) -> Signal:
        """Map (modes, samples) to (channels, samples)."""
        response = np.empty_like(forces)
        for mode, force in enumerate(forces):
            response[mode], self._memory[mode] = lfilter(
                self._zeros[mode], self._poles[mode], force, zi=self._memory[mode]
            )
        return self._pickup @ response


def log_uniform(
    rng: np.random.Generator, low: float, high: float, shape: int | tuple[int, ...] = ()
) -> Signal:
    return np.exp(rng.uniform(np.log(low), np.log(high), shape))
