"""A trained model's own classes, trusted only as far as the signal resembles its training data."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from agent.features.window import Features
from agent.findings import UNKNOWN, Finding
from agent.models.card import SiteCard
from agent.models.portable_head import Diagnosis
from firmware_bridge.machine.kinematics import FAULTS
from firmware_bridge.samples import Floats
from firmware_bridge.tables.table import HEALTHY

# Trust falls from whole to least over this much similarity. The least still breaks ties between
# classes that the portable head cannot tell apart.
_TRUST_SPAN = 0.25
_LEAST_TRUST = 0.01
_USUAL_SHARE = 0.25
_TRAINED_SPEED_MARGIN = 1.1


@dataclass(frozen=True)
class Opinion:
    """What a model makes of one window."""

    probabilities: dict[str, float]
    familiar: bool
    findings: list[Finding]
    strangeness: Finding | None = None
    """Set where the signal is unlike all training data, and an unseen speed is no excuse."""
    site_vector: Floats | None = field(default=None, compare=False)
    """What a site head saw, for a report's map of the windows."""

    @property
    def label(self) -> str:
        return max(self.probabilities, key=self.probabilities.__getitem__)

    @property
    def confidence(self) -> float:
        return max(self.probabilities.values())


def tied_fault(label: str) -> str | None:
    """The built-in fault that a label such as `inner_race_007` is a case of."""
    for fault in FAULTS:
        if label.startswith(fault) and not label[len(fault) : len(fault) + 1].isalpha():
            return fault
    return None


class SiteHead:
    def __init__(self, card: SiteCard) -> None:
        self._card = card
        self.layout = card.layout
        self._fault_shares = np.array(card.fault_shares, np.float32)
        self._usual_bands_db = np.array(card.usual_bands_db, np.float32)

    def classify(
        self, features: Features, diagnosis: Diagnosis, vector: Floats, outputs: Floats
    ) -> Opinion:
        """`outputs` are the network's for `vector`: a logit per class, then the similarity."""
        card = self._card
        shortfall = card.familiar_similarity - float(outputs[-1])
        trust = min(1.0, max(_LEAST_TRUST, 1 - shortfall / _TRUST_SPAN))
        scores = trust * outputs[:-1] + np.log(self._likelihoods(diagnosis))
        chances = np.exp(scores - scores.max())
        chances /= chances.sum()
        probabilities = dict(zip(card.classes, chances.tolist(), strict=True))
        if shortfall <= 0:
            winner = int(chances.argmax())
            findings = self._findings(winner, float(chances[winner]), vector, diagnosis)
            return Opinion(probabilities, True, findings, None, vector)
        strangeness = None
        if not (diagnosis.probabilities and self._at_unseen_speed(features)):
            strangeness = self._by_shape(UNKNOWN, 1 - trust / 2, vector, "unfamiliar")
        return Opinion(probabilities, False, diagnosis.findings, strangeness, vector)

    def _likelihoods(self, diagnosis: Diagnosis) -> Floats:
        """Per class, the chance of what the portable head saw."""
        # A fault that could not have shown, for want of geometry, counts as nothing seen.
        nothing = 1 - max(diagnosis.probabilities.values(), default=0.0)
        seen = [diagnosis.probabilities.get(fault, nothing) for fault in FAULTS]
        return self._fault_shares @ np.array([*seen, nothing], np.float32)

    def _findings(
        self, winner: int, confidence: float, vector: Floats, diagnosis: Diagnosis
    ) -> list[Finding]:
        """The winning class takes over the faults that go with it; all others stand."""
        label, shares = self._card.classes[winner], self._card.fault_shares[winner]
        tied = tied_fault(label)
        own: list[Finding] = []
        others: list[Finding] = []
        for finding in diagnosis.findings:
            usual = finding.fault == tied or shares[FAULTS.index(finding.fault)] >= _USUAL_SHARE
            (own if usual else others).append(finding)
        # Where plain evidence names only another fault, the class was the nearest wrong one.
        if (others and not own) or (
            label == HEALTHY and confidence >= self._card.thresholds[winner]
        ):
            return others
        if confidence < self._card.thresholds[winner]:
            return diagnosis.findings or [self._by_shape(UNKNOWN, confidence, vector, "undecided")]
        if own:
            return [own[0]._replace(fault=label, confidence=confidence), *own[1:], *others]
        return [self._by_shape(label, confidence, vector, "shape")]

    def _at_unseen_speed(self, features: Features) -> bool:
        if self._card.rpm_range is None or features.speed is None:
            return False
        low, high = self._card.rpm_range
        rpm = 60 * features.speed.shaft_hz
        return not low / _TRAINED_SPEED_MARGIN <= rpm <= high * _TRAINED_SPEED_MARGIN

    def _by_shape(self, fault: str, confidence: float, vector: Floats, kind: str) -> Finding:
        layout = self.layout
        departures_db = vector[:, : layout.bands] - self._usual_bands_db
        channel, band = divmod(int(np.abs(departures_db).argmax()), layout.bands)
        departure_db = float(departures_db[channel, band])
        evidence: dict[str, Any] = {"kind": kind, "over_baseline_db": departure_db}
        if layout.strokes:
            share = evidence["stroke_share"] = (band + 0.5) / layout.bands
            subject, place = "stroke", f"at {share:.0%} of its length it"
        else:
            low_hz, high_hz = evidence["band_hz"] = list(layout.edges_hz[band : band + 2])
            evidence["frequency_hz"] = (low_hz + high_hz) / 2
            subject, place = "spectrum", f"{low_hz:.0f}-{high_hz:.0f} Hz"
        reading = {
            "shape": f"resembles those labelled {fault}",
            "undecided": "lies between the trained classes",
            "unfamiliar": "is unlike any that the model was trained on",
        }[kind]
        evidence["summary"] = (
            f"the {subject} {reading}; {place} is {departure_db:+.0f} dB from the usual"
        )
        return Finding(fault, None, channel, confidence, evidence)
