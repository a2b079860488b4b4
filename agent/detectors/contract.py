"""What every detector is given, and what it provides."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from agent.features.window import Window
from agent.messages.findings import Finding, Notice
from agent.models.prediction import Prediction
from agent.points import Place
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats


class Departure(NamedTuple):
    """How a window differs from the asset's past. Arrays are shaped like the window's profile."""

    over_start_db: Floats
    """From what was learned at this speed and load."""
    over_normal_db: Floats
    """The same, less the drift of the seasons and the allowance."""
    rises_db: list[float]
    """Per channel, the mean rise of the bands over the normal."""
    allowance_db: float
    """For a machine that is cold, or that is still being learned."""
    is_exact: bool
    """False where this speed and load are not known, and the loudest that could be stands in."""
    headroom_db: float
    """How far under that loudest it ran, until something was suspected."""
    spread_db: Floats
    recent_db: Floats | None
    """What `over_start_db` has been over the latest tenth of the age."""


class Facts(NamedTuple):
    """One window of a running machine, and what the monitor remembers of the ones before it."""

    asset: AssetSettings
    kinematics: Kinematics
    places: dict[int, Place]
    """Of the channels whose place is known."""
    window: Window
    prediction: Prediction
    departure: Departure | None
    """None with no baseline, and while the speed or the level changes."""
    standing: list[Finding]
    is_steady: bool
    """A run-up may pass through a resonance, so limits apply only to a steady machine."""
    knows_speed: bool
    has_just_started: bool
    should_be_familiar: bool
    """Whether a trained model has reason to know this asset, with no baseline to judge it by."""

    @property
    def has_known_unit(self) -> bool:
        """Whoever gives a machine class or zones vouches for the unit."""
        return self.window.is_in_g or bool(self.asset.zone_borders_mm_s)


class Detector(Protocol):
    """A module with this function. It keeps no memory, since the monitor holds findings steady."""

    def find(self, facts: Facts) -> Iterable[Notice | Finding]: ...
