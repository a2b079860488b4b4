"""What a model makes of one window."""

from typing import NamedTuple

from agent.features.site import SiteLayout
from agent.models.suspect import Suspect
from firmware_bridge.samples import Floats


class SiteClass(NamedTuple):
    """The likeliest class of a trained model's site head."""

    label: str
    confidence: float
    is_confident: bool
    usual_faults: frozenset[str]
    """The named faults that went with this class in training."""
    trust: float
    """From 1 where the signal is like the training data, to near 0 where it is far from it."""
    at_untrained_speed: bool
    layout: SiteLayout
    vector: Floats
    usual_bands_db: Floats
    """Of the healthy class, (channels, bands). The vector starts with the same bands."""


class Prediction(NamedTuple):
    probabilities: dict[str, float]
    """Of each class. They add up to 1."""
    familiar: bool
    fault_probabilities: dict[str, float]
    """Of each fault that the window could have shown, on its likeliest component."""
    named: list[tuple[Suspect, float]]
    """The faults that the portable head is sure of, each with its probability."""
    suspected: list[tuple[Suspect, float]]
    """Those that it finds possible, and that no named one explains."""
    site_class: SiteClass | None = None

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values())

    @property
    def familiar_class(self) -> SiteClass | None:
        return self.site_class if self.familiar else None

    def without(self, a_channel: bool, the_speed: bool) -> "Prediction":
        """What still holds when a channel is dead, or when the speed is not known."""
        if the_speed:
            return self._replace(named=[], suspected=[], site_class=None)
        return self._replace(site_class=None) if a_channel else self
