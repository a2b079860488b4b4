"""The unit in which samples travel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

STANDARD_GRAVITY_M_S2 = 9.80665


@dataclass(frozen=True)
class Block:
    """Consecutive samples of one stream, in g, shaped (channels, samples).

    A `first_sample` that does not follow on from the block before marks a gap.
    """

    samples: Floats
    sample_rate_hz: float
    first_sample: int = 0
    lost_samples: int = 0
    """How many the source is known to have lost just before this block."""
    is_stroke: bool = False
    """Whether this is one movement of an actuator, which is judged whole, and not vibration."""
    scale: float | None = None
    """The g per unit that the source applied. With None the unit is unknown, and taken as g."""
    filled_samples: int = 0
    """How many of its samples were lost, and are estimates."""
    measured_rate_hz: float | None = None
    """How fast a sensor really sends, once that is known."""

    @property
    def end_sample(self) -> int:
        return self.first_sample + int(self.samples.shape[1])

    @property
    def start_s(self) -> float:
        return self.first_sample / self.sample_rate_hz

    @property
    def duration_s(self) -> float:
        return int(self.samples.shape[1]) / self.sample_rate_hz

    def follows(self, earlier: "Block") -> bool:
        return (
            self.first_sample == earlier.end_sample
            and self.sample_rate_hz == earlier.sample_rate_hz
            and len(self.samples) == len(earlier.samples)
        )
