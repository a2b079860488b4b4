"""What a sensor picks up from a healthy machine and its plant, and could pass for damage."""

import numpy as np

from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.simulation.structure import Signal, log_uniform
from firmware_bridge.simulation.tones import Tones

# Below this, a neighbour's tone is bound in velocity, or it would shake a sound machine to pieces.
_STRAY_CORNER_HZ = 150.0


class Surroundings:
    def __init__(
        self, kinematics: Kinematics, sample_rate_hz: float, rng: np.random.Generator
    ) -> None:
        drawn_hz = float(rng.choice([50.0, 60.0]))
        mains_hz = self.mains_hz = kinematics.line_hz or drawn_hz
        self._turning_sway = _sway_with_rotation(kinematics, rng)
        self._timed_sway = Tones.drawn(
            np.array([*log_uniform(rng, 0.3, 12, 4), 2 * mains_hz, 4 * mains_hz]),
            np.array([*log_uniform(rng, 0.01, 0.2, 4), *_sometimes(rng, 0.3, 0.4) * [1, 0.5]]),
            rng,
        )
        # An inverter's carrier has sidebands at even multiples of the frequency that it feeds.
        carrier_hz = rng.uniform(0.15, 0.4) * sample_rate_hz
        drive_hz = carrier_hz + 2 * rng.uniform(12, 60) * np.arange(-4, 5)
        stray_hz = log_uniform(rng, 20, 0.45 * sample_rate_hz, 6)
        stray_shares = np.minimum(stray_hz / _STRAY_CORNER_HZ, 1)
        self._electrical = Tones.drawn(
            np.concatenate([mains_hz * np.arange(1, 4), drive_hz, stray_hz]),
            np.concatenate(
                [
                    _sometimes(rng, 0.5, 0.3) * log_uniform(rng, 0.1, 1, 3),
                    _sometimes(rng, 0.3, 2.0) * log_uniform(rng, 0.1, 1, 9),
                    _sometimes(rng, 0.7, 1.0) * log_uniform(rng, 0.05, 1, 6) * stray_shares,
                ]
            ),
            rng,
        )
        self._nyquist_hz = sample_rate_hz / 2

    def sway(self, turns: Signal, times_s: Signal) -> Signal:
        """The logarithm of the factor by which the machine's noise swells and ebbs."""
        return self._turning_sway.at(turns) + self._timed_sway.at(times_s)

    def hum(self, times_s: Signal) -> Signal:
        """Tones unrelated to the shafts, relative to the background level."""
        return self._electrical.at(times_s, self._nyquist_hz)


def _sometimes(rng: np.random.Generator, chance: float, most: float) -> Signal:
    return np.array([rng.uniform(0, most) * (rng.random() < chance)])


def _sway_with_rotation(kinematics: Kinematics, rng: np.random.Generator) -> Tones:
    """Run-out, passing planets and passing balls modulate noise smoothly; damage strikes."""
    orders, depths = [], []
    for order, _ in kinematics.turning:
        multiples = np.array([1, 2, 3, 4, 5, 6, rng.integers(3, 13)])
        orders.append(order * multiples)
        shape = log_uniform(rng, 0.2, 1, 7) / np.array([1, 2, 3, 4, 5, 6, 1]) ** rng.uniform(0.3, 2)
        depths.append(_sometimes(rng, 0.7, 0.8) * shape)
    for signature in kinematics.signatures:
        if signature.part == "bearing" and not signature.is_variant and rng.random() < 0.3:
            multiples = np.arange(1, 5)
            orders.append(signature.order * rng.normal(1, 0.006) * multiples)
            shape = np.array([1, *rng.uniform(0, 1, 3)]) / multiples ** rng.uniform(0.7, 2)
            # Balls pass the load far more plainly than their cage does.
            depths.append(
                rng.uniform(0.03, 0.26) * shape * (0.4 if signature.fault == "cage" else 1)
            )
    all_depths = np.concatenate(depths)
    # However many parts there are, a healthy machine's noise does not come in bursts.
    return Tones.drawn(
        np.concatenate(orders), all_depths / max(1, np.linalg.norm(all_depths) / 0.7), rng
    )
