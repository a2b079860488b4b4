"""What a model makes of one window."""

from typing import NamedTuple

from agent.features.site import SiteLayout
from agent.features.window import Features
from firmware_bridge.samples import Floats

# Noise alone stands this far over its floor in about one bin of fifty.
_PLAIN_DB = 6.0
# Two faults of one machine share a few lines by chance, but not most of their weight.
_EXPLAINED_SHARE = 0.6


class Suspect:
    """One signature on one channel, with the lines that speak for it."""

    def __init__(self, features: Features, channel: int, row: int) -> None:
        evidence = features.evidence
        assert features.speed and evidence
        self.shaft_hz, self.channel = features.speed.shaft_hz, channel
        self.signature = evidence.signatures[row]
        self._bin_hz = 1 / features.spectrum.duration_s
        if self.signature.strikes:
            self.heights_db: list[float] = evidence.impact_over_floor_db[channel, row].tolist()
            rate_hz = float(evidence.impact_hz[channel, row])
            self.lines_hz = [rate_hz * (n + 1) for n in range(len(self.heights_db))]
            self.weights = [max(0.0, height - _PLAIN_DB) for height in self.heights_db]
            self.band_hz = features.envelopes.bands_hz[evidence.impact_band[channel, row]]
        else:
            self.heights_db = evidence.tone_over_floor_db[channel, row].tolist()
            self.lines_hz = evidence.tone_hz[row].tolist()
            self.weights = (evidence.tone_mm_s[channel, row] ** 2).tolist()
            self._own_lines = evidence.own_lines[row]

    def keep_own_lines(self) -> None:
        """Of a part's tones, let only those that this fault lifts speak for it."""
        self.weights = (self.weights * self._own_lines).tolist()

    @property
    def main(self) -> int:
        """Which of its lines to cite."""
        return 0 if self.signature.strikes else self.weights.index(max(self.weights))

    @property
    def height_db(self) -> float:
        """Of the first harmonics of impacts. A tone's height says more about the floor."""
        return sum(self.heights_db[:3]) / 3 if self.signature.strikes else 0.0

    def explains(self, other: "Suspect") -> bool:
        """Whether the lines that speak for `other` are mostly this fault's own."""
        own, theirs = self.signature, other.signature
        if own.strikes != theirs.strikes or (not own.strikes and own.component == theirs.component):
            return False
        lines = zip(other.lines_hz, other.weights, strict=True)
        shared = sum(weight for line_hz, weight in lines if self._makes(line_hz, other))
        return shared > _EXPLAINED_SHARE * sum(other.weights)

    def _makes(self, line_hz: float, other: "Suspect") -> bool:
        if not self.signature.strikes:
            strongest = max(self.weights)
            return any(
                abs(line_hz - own_hz) < 1.5 * self._bin_hz and weight > 0.05 * strongest
                for own_hz, weight in zip(self.lines_hz, self.weights, strict=True)
            )
        rate_hz = self.lines_hz[0]
        spacing_hz = self.signature.sideband_order * self.shaft_hz
        sidebands = (0,) if self.signature.fault in ("broken_tooth", "cage") else (0, -1, 1, -2, 2)
        # A damaged ball swells at the cage's rate, which is no sign of a damaged cage.
        lowest_harmonic = 0 if other.signature.fault == "cage" else 1
        for sideband in sidebands:
            carrier_hz = line_hz - sideband * spacing_hz
            harmonic = max(lowest_harmonic, round(carrier_hz / rate_hz))
            if abs(carrier_hz - harmonic * rate_hz) < 0.7 * self._bin_hz + 0.002 * line_hz:
                return True
        return False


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
