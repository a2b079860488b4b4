"""A bundle's two heads: what goes into each network, and what its outputs mean."""

import math
from functools import lru_cache

import numpy as np

from agent.features.evidence import EvidenceRows
from agent.features.window import Features
from agent.models.card import ModelCard, SiteCard
from agent.models.prediction import Prediction, SiteClass
from agent.models.suspect import Suspect
from firmware_bridge.machine.faults import HEALTHY, tied_fault
from firmware_bridge.samples import Floats

# This keeps the exponential of a very negative logit finite.
_SURE_LOGIT = 30.0
# One chance in seven, which a sound machine seldom reaches.
_POSSIBLE_LOGIT = -1.8
# Logits level off once a fault is plain, so the height of the lines helps to rank two suspects.
_LOGITS_PER_DB = 0.5
# Beyond this, a logit says no more about which of two parts with the same lines it is.
_PLAIN_LOGIT = 3.0
# Lines that fit a fault at both speeds go to the one that the signal itself suggests.
_OTHER_SPEED_LOGITS = 8.0
# Trust falls from whole to least over this much similarity. The least still breaks ties between
# classes that the portable head cannot tell apart.
_TRUST_SPAN = 0.25
_LEAST_TRUST = 0.01
# A fault that was named in this share of a class's training windows is part of that class.
_USUAL_SHARE = 0.25
# Training varies the speed by 20 %, so a model still knows its machine within half of that.
_TRAINED_SPEED_MARGIN = 1.1
# Off its ground, the site head may prefer one kind of fault to another by this much, times its
# trust. On its own machine, that outweighs a portable head that sees nothing, but no named fault.
_OFF_GROUND_LOGITS = 4.5


def portable_inputs(evidence: EvidenceRows, faults: tuple[str, ...]) -> Floats:
    """(channels * signatures, inputs): a column for each of `faults`, and then the evidence."""
    channels, signatures, width = evidence.rows.shape
    inputs = np.empty((channels, signatures, len(faults) + width), np.float32)
    inputs[..., : len(faults)] = _one_hot(evidence.search.faults, faults)
    inputs[..., len(faults) :] = evidence.rows
    return inputs.reshape(channels * signatures, -1)


@lru_cache(maxsize=64)
def _one_hot(names: tuple[str, ...], known: tuple[str, ...]) -> Floats:
    return np.array([[name == other for other in known] for name in names], np.float32)


def portable_prediction(card: ModelCard, features: Features, logits: Floats) -> Prediction:
    """Names faults on any machine whose speed and geometry are known."""
    known, start = card.preprocessing.faults, 0
    chances: dict[str, float] = {}
    likely: list[tuple[float, Suspect]] = []
    possible: list[tuple[float, Suspect]] = []
    for span in features.spans:
        channels, count, _ = span.rows.shape
        by_row = (
            logits[start : (start := start + channels * count)].reshape(channels, -1).T.tolist()
        )
        for row, (fault, by_channel) in enumerate(zip(span.search.faults, by_row, strict=True)):
            if fault not in known:  # it was declared after this network was trained
                continue
            logit = max(by_channel)
            chances[fault] = max(chances.get(fault, 0.0), _probability(logit) if logit < 0 else 0.0)
            if logit >= _POSSIBLE_LOGIT:
                suspect = _on_strongest_channel(features, span, row, by_channel)
                (likely if logit >= 0 else possible).append((logit, suspect))
    causes = _causes(likely, possible)
    for suspect, probability in causes:
        chances[suspect.signature.fault] = max(chances[suspect.signature.fault], probability)
    shares = [chances.get(fault, 0.0) for fault in known]
    shares.append(1 - max(shares))
    total = sum(shares)
    probabilities = {c: share / total for c, share in zip((*known, HEALTHY), shares, strict=True)}
    named = [cause for cause in causes if cause[1] >= card.portable.threshold]
    suspected = [cause for cause in causes if cause[1] < card.portable.threshold]
    return Prediction(probabilities, bool(chances), chances, named, suspected)


def _on_strongest_channel(
    features: Features, span: EvidenceRows, row: int, logits: list[float]
) -> Suspect:
    suspect = Suspect(span, logits.index(max(logits)), row, _other_ratio(features, span))
    plain = [channel for channel, logit in enumerate(logits) if logit > 0]
    if len(plain) < 2:
        return suspect
    return Suspect(
        span,
        max(plain, key=suspect.strengths(features.spectrum).__getitem__),
        row,
        suspect.speed_ratio,
    )


def _other_ratio(features: Features, span: EvidenceRows) -> float:
    other, speed = features.other_speed, features.speed
    is_other = other and speed and any(span is own for own in features.other_evidence)
    return other.shaft_hz / speed.shaft_hz if other and speed and is_other else 1.0


def _causes(*groups: list[tuple[float, Suspect]]) -> list[tuple[Suspect, float]]:
    """The suspects that no likelier one explains, each with its probability."""
    causes: list[tuple[float, Suspect]] = []
    for group in groups:
        # Where two suspects share lines, the one whose own lines stand higher is the cause.
        group.sort(key=lambda one: (one[1].signature.strikes, -_rank(*one)))
        for logit, suspect in group:
            own_logit, cause = next((c for c in causes if c[1].explains(suspect)), (0.0, None))
            if cause is None:
                causes.append((logit, suspect))
            elif cause.has_rate_of(suspect):
                lead = min(logit, _PLAIN_LOGIT) - min(own_logit, _PLAIN_LOGIT)
                cause.rivals.append((suspect, math.exp(lead + suspect.closeness - cause.closeness)))
    return [(suspect, _probability(logit)) for logit, suspect in causes]


def _rank(logit: float, suspect: Suspect) -> float:
    return (
        _OTHER_SPEED_LOGITS * (suspect.speed_ratio != 1)
        + logit
        + _LOGITS_PER_DB * suspect.height_db
        + suspect.closeness
    )


def _probability(logit: float) -> float:
    return 1 / (1 + math.exp(-logit if logit > -_SURE_LOGIT else _SURE_LOGIT))


class SiteHead:
    """A trained model's classes, trusted only as far as the signal is like its training data."""

    def __init__(self, card: SiteCard, faults: tuple[str, ...]) -> None:
        self._card, self._faults, self.layout = card, faults, card.layout
        self._fault_shares = np.array(card.fault_shares, np.float32)
        self._is_kin = (self._fault_shares[:, None] == self._fault_shares).all(axis=2)
        """Of each two classes, whether they are tied to one built-in fault."""
        self._usual_bands_db = np.array(card.usual_bands_db, np.float32)
        self._usual_faults = [
            frozenset(
                fault
                for fault, share in zip(faults, shares, strict=False)
                if share >= _USUAL_SHARE or fault == tied_fault(label)
            )
            for label, shares in zip(card.classes, card.fault_shares, strict=True)
        ]

    def refined(
        self, portable: Prediction, features: Features, vector: Floats, outputs: Floats
    ) -> Prediction:
        """`outputs` are the network's for `vector`: a logit per class, then the similarity."""
        card, seen = self._card, portable.fault_probabilities
        shortfall = card.familiar_similarity - float(outputs[-1])
        trust = min(1.0, max(_LEAST_TRUST, 1 - shortfall / _TRUST_SPAN))
        at_untrained_speed = bool(seen) and self._at_untrained_speed(features)
        logits = trust * outputs[:-1]
        if at_untrained_speed or (seen and shortfall > 0):
            best_of_kin = np.where(self._is_kin, logits, -np.inf).max(axis=1)
            logits += np.maximum(logits.max() - best_of_kin - trust * _OFF_GROUND_LOGITS, 0)
            if named := {suspect.signature.fault for suspect, _ in portable.named}:
                seen = {fault: float(fault in named) for fault in seen}
        scores = logits + np.log(self._likelihoods(seen))
        winner = int(scores.argmax())
        chances = np.exp(scores - scores[winner])
        probabilities = (chances / np.add.reduce(chances)).tolist()
        site_class = SiteClass(
            card.classes[winner],
            probabilities[winner],
            probabilities[winner] >= card.thresholds[winner],
            self._usual_faults[winner],
            trust,
            at_untrained_speed,
            self.layout,
            vector,
            self._usual_bands_db,
        )
        by_class = dict(zip(card.classes, probabilities, strict=True))
        return portable._replace(
            probabilities=by_class, familiar=shortfall <= 0, site_class=site_class
        )

    def _likelihoods(self, seen: dict[str, float]) -> Floats:
        """Per class, the chance of what the portable head saw."""
        # A fault that could not have shown, for want of geometry, counts as nothing seen.
        nothing = 1 - max(seen.values(), default=0.0)
        chances = [seen.get(fault, nothing) for fault in self._faults]
        return np.asarray(self._fault_shares.dot(np.array([*chances, nothing], np.float32)))

    def _at_untrained_speed(self, features: Features) -> bool:
        if self._card.rpm_range is None or features.speed is None:
            return False
        (low, high), rpm = self._card.rpm_range, 60 * features.speed.shaft_hz
        return not low / _TRAINED_SPEED_MARGIN <= rpm <= high * _TRAINED_SPEED_MARGIN
