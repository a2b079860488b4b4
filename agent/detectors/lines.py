"""A component whose own lines have grown since the baseline, whatever the overall level does."""

from collections.abc import Iterator

import numpy as np

from agent.detectors.built_in_model import MESH_ALLOWANCE_DB, finding_of
from agent.detectors.contract import Departure, Facts
from agent.messages.findings import Finding
from agent.models.suspect import Suspect

# Impacts that the built-in model is unsure of count once their lines have doubled in power.
_IMPACT_RISE_DB = 3.0
# A line must also leave its own scatter behind, and stand clear of the noise.
_DEVIATIONS = 2.5
_PLAIN_TONE_DB = 14.0


def find(facts: Facts) -> Iterator[Finding]:
    if facts.departure and facts.knows_speed:
        yield from _grown_impacts(facts, facts.departure)
        yield from _grown_tones(facts, facts.departure)


def _grown_impacts(facts: Facts, departure: Departure) -> Iterator[Finding]:
    for suspect, probability in facts.prediction.suspected:
        place = suspect.channel, facts.window.layout.place_of(suspect.signature)
        rise_db = float(departure.over_normal_db[place])
        if suspect.signature.strikes and rise_db >= _IMPACT_RISE_DB:
            confidence = max(probability, 1 - 10 ** (-rise_db / 10))
            yield finding_of(facts, suspect, confidence, float(departure.over_start_db[place]))


def _grown_tones(facts: Facts, departure: Departure) -> Iterator[Finding]:
    window, evidence = facts.window, facts.window.features.evidence
    layout, least_db = window.layout, facts.asset.limits.line_rise_db
    tones_db = departure.over_normal_db[:, layout.tones]
    if not evidence or tones_db.max() < least_db:
        return
    named = {suspect.signature.component for suspect, _ in facts.prediction.named}
    grown = []
    for channel, number in np.argwhere(tones_db >= least_db).tolist():
        place = layout.tones.start + number
        signature = layout.signatures[place - layout.impacts.start]
        # What lifts the whole spectrum lifts every line too, and is no fault of this part.
        excess_db = tones_db[channel, number] - departure.rises_db[channel]
        excess_db -= MESH_ALLOWANCE_DB * (signature.part == "mesh")
        if excess_db < max(least_db, _DEVIATIONS * departure.spread_db[channel, place]):
            continue
        span = next(span for span in evidence if signature in span.search.signatures)
        suspect = Suspect(span, channel, span.search.signatures.index(signature))
        # Otherwise what has grown is another part's line beside this one's.
        if 2 * sum(suspect.weights) < 10 ** (float(window.profile_db[channel, place]) / 10):
            continue
        rise_db = float(departure.over_start_db[channel, place])
        if suspect.heights_db[suspect.main] >= _PLAIN_TONE_DB:
            grown.append((sum(suspect.weights) * (1 - 10 ** (-rise_db / 10)), rise_db, suspect))
    # Of a component's faults, and of parts that share a line, the one that gained most is named.
    causes: list[Suspect] = []
    for _, rise_db, suspect in sorted(grown, key=lambda one: -one[0]):
        if suspect.signature.component not in named and not any(
            c.explains(suspect) for c in causes
        ):
            causes.append(suspect)
            named.add(suspect.signature.component)
            yield finding_of(facts, suspect, 1 - 10 ** (-rise_db / 10), rise_db)
