"""Faults that the built-in model names, from the lines at their own frequencies."""

import math
from collections.abc import Iterator
from typing import Any

from agent.detectors.contract import Facts
from agent.detectors.rivals import shares_of_rivals
from agent.features.profile import LEVEL
from agent.messages.findings import (
    Alternative,
    EnvelopeEvidence,
    Finding,
    SpectrumEvidence,
    alarm_if,
)
from agent.models.suspect import Suspect

# Under this level, even a defect that has doubled a very quiet machine's vibration is still faint.
_FAINT_G = 0.05
# Lines that were there all along, as a sound gear's rattle is, cross the model's threshold now and
# then by chance. So unless the model is this sure, they must have grown by this much.
_SURE, _GROWN_DB = 0.98, 2.0

MESH_ALLOWANCE_DB = 5.0
"""Mesh tones follow the load far more closely than a shaft's own do."""


def find(facts: Facts) -> Iterator[Finding]:
    for suspect, probability in facts.prediction.named:
        # A run-up passes through resonances, which lift any tone for a while.
        if not (facts.is_steady or suspect.signature.strikes):
            continue
        if probability >= _SURE or not _was_learned_as_sound(facts, suspect):
            yield finding_of(facts, suspect, probability)


def finding_of(
    facts: Facts, suspect: Suspect, confidence: float, over_baseline_db: float | None = None
) -> Finding:
    """`over_baseline_db` is given where it is the growth of its lines that names the fault."""
    (suspect, share), *others = shares_of_rivals(facts, suspect)
    signature, channel = suspect.signature, suspect.channel
    line_hz, height_db = suspect.lines_hz[suspect.main], suspect.heights_db[suspect.main]
    order = line_hz / suspect.shaft_hz
    line = f"{line_hz:.1f} Hz ({order:.2f} x), {height_db:.0f} dB over the floor"
    if over_baseline_db is not None:
        line += f" and {over_baseline_db:.0f} dB over the baseline"
    assumed = f", if the bearing has {signature.assumption}" if signature.assumption else ""
    family: dict[str, Any] = {
        "frequency_hz": line_hz,
        "order": order,
        "over_floor_db": height_db,
        "over_baseline_db": over_baseline_db,
        "lines_hz": suspect.lines_hz,
        "lines_over_floor_db": suspect.heights_db,
    }
    evidence: EnvelopeEvidence | SpectrumEvidence
    if signature.strikes:
        kurtosis = float(facts.window.levels.kurtosis[channel])
        summary = (
            "impacts at {}, in the envelope of {}-{} Hz".format(line, *suspect.band_hz) + assumed
        )
        evidence = EnvelopeEvidence(
            summary=summary, band_hz=suspect.band_hz, kurtosis=kurtosis, **family
        )
        is_severe = _has_grown_loud(facts, suspect)
    else:
        mm_s = math.sqrt(sum(suspect.family))
        summary = f"a tone at {line}; {mm_s:.1f} mm/s with its family"
        evidence = SpectrumEvidence(summary=summary, velocity_mm_s=mm_s, **family)
        has_limit = facts.is_steady and facts.has_known_unit and signature.part == "shaft"
        is_severe = has_limit and mm_s >= facts.asset.limits.alarm_tone_mm_s
    return Finding(
        fault=signature.fault,
        component=signature.component,
        channel=channel,
        severity=alarm_if(is_severe),
        confidence=confidence * share,
        evidence=evidence,
        alternatives=[
            Alternative(
                fault=o.signature.fault,
                component=o.signature.component,
                confidence=confidence * own,
            )
            for o, own in others
        ],
    )


def _was_learned_as_sound(facts: Facts, suspect: Suspect) -> bool:
    departure, signature = facts.departure, suspect.signature
    if departure is None or not departure.is_exact or departure.recent_db is None:
        return False
    if any(finding.component == signature.component for finding in facts.standing):
        return False
    rise_db = departure.over_start_db[suspect.channel, facts.window.layout.place_of(signature)]
    least_db = _GROWN_DB + MESH_ALLOWANCE_DB * (signature.part == "mesh")
    return bool(rise_db != 0 and rise_db < least_db)  # a line that is not known has exactly 0


def _has_grown_loud(facts: Facts, suspect: Suspect) -> bool:
    """Whether the impacts have lifted both their own band and the overall level."""
    window, limit_db = facts.window, facts.asset.limits.alarm_fault_rise_db
    if facts.departure is None:
        return False
    departures_db = facts.departure.over_start_db[suspect.channel]
    own_db = window.layout.band_rise_db(window.layout.by_band_db(departures_db), suspect.band_hz)
    component = suspect.signature.component
    # A spall gets quieter as its edges wear smooth, but it has not healed.
    if any(f.severity == "alarm" and f.component == component for f in facts.standing):
        return own_db >= limit_db / 3
    is_faint = window.block.scale and window.levels.rms_g[suspect.channel] < _FAINT_G
    return (
        min(own_db, float(departures_db[LEVEL])) - facts.departure.allowance_db >= limit_db
        and not is_faint
    )
