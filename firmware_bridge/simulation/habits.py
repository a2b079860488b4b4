"""What sets a machine in a plant apart from one on a test rig."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.simulation.structure import log_uniform


@dataclass(frozen=True)
class Habits:
    """The defaults are a rig's. Levels are relative to the machine's own noise."""

    quietness: float = 1.0
    """A factor on that noise, which leaves the shafts' tones as they are."""
    resonant_share: float = 1.0
    """Of the noise that passes through the housing's resonances. The rest is white."""
    most_modes: int = 6
    mesh_gain: float = 1.0
    shaft_tone_gain: float = 1.0
    sway: float = 1.0
    wander: float = 0.0
    """How far the speed swings, as a share of it."""
    ripple: float = 0.0
    """Spikes from a rectifier."""
    drift_g: float = 0.0
    """Of a sensor that settles or warms."""
    erratic_balls: bool = False
    """Whether a ball's spall meets the races only now and then, as its axis of spin wanders."""

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Habits":
        def sometimes(chance: float, low: float, high: float, otherwise: float) -> float:
            return float(log_uniform(rng, low, high)) if rng.random() < chance else otherwise

        return cls(
            quietness=sometimes(0.3, 0.05, 1, 1),
            resonant_share=sometimes(0.35, 0.02, 0.7, 1),
            most_modes=int(rng.choice([1, 2, 6, 6])),
            mesh_gain=sometimes(0.4, 1.5, 12, 1),
            shaft_tone_gain=sometimes(0.15, 0.01, 0.3, 1),
            sway=sometimes(0.35, 0.02, 0.6, 1),
            wander=sometimes(0.35, 0.001, 0.015, 0),
            ripple=sometimes(0.12, 0.2, 4, 0),
            drift_g=sometimes(0.08, 0.03, 1, 0),
            erratic_balls=rng.random() < 0.4,
        )
