"""The models that serve one asset, and how a new one is doing."""

from dataclasses import dataclass

from agent.features.window import Features
from agent.models.model import SignalKind
from agent.models.served_model import ServedModel
from agent.models.site_head import Opinion, tied_fault

_MOST_OF_REAL_TIME = 0.5
_SLOW_WINDOWS = 3


@dataclass
class Trial:
    """A model on probation or in the shadow, since the agent last started."""

    windows: int = 0
    signal_s: float = 0.0
    agreeing_windows: int = 0
    slow_windows: int = 0

    def count(self, features: Features, spent_s: float) -> None:
        duration_s = features.spectrum.duration_s
        self.windows += 1
        self.signal_s += duration_s
        too_slow = spent_s > _MOST_OF_REAL_TIME * duration_s
        self.slow_windows = self.slow_windows + 1 if too_slow else 0

    def compare(self, own: Opinion, active: Opinion) -> None:
        """Across models with other classes, `inner_race_007` agrees with `inner_race`."""
        labels = (own.label, active.label)
        same_depth = all(
            label in own.probabilities and label in active.probabilities for label in labels
        )
        families = {label if same_depth else tied_fault(label) or label for label in labels}
        self.agreeing_windows += len(families) == 1

    @property
    def cannot_keep_up(self) -> bool:
        return self.slow_windows >= _SLOW_WINDOWS


@dataclass
class Slot:
    active: ServedModel
    probation: Trial | None = None
    shadow: ServedModel | None = None
    shadowing: Trial | None = None
    signal: SignalKind | None = None
