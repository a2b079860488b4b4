"""What every detector is given, and what it provides."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from agent.features.window import Window
from agent.life.trend import Trend
from agent.messages.findings import Finding
from agent.models.prediction import Prediction
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats


class Normal(NamedTuple):
    """How the asset usually sounds. Both arrays are shaped like `Levels.profile_db`."""

    usual_db: Floats
    spread_db: Floats
    allowance_db: float
    """How much of a difference another speed or load than the learned one could account for."""


class Facts(NamedTuple):
    """One window of a running machine, and what the monitor remembers of the ones before it."""

    asset: AssetSettings
    kinematics: Kinematics
    window: Window
    prediction: Prediction
    normal: Normal | None
    trend: Trend | None
    """Like `normal`, it is None until a baseline has been learned."""
    should_be_familiar: bool
    """Whether a trained model has reason to know this asset, with no baseline to judge it by."""


class Detector(Protocol):
    """A module with this function. It keeps no memory, since the monitor holds findings steady."""

    def find(self, facts: Facts) -> Iterable[Finding]: ...
