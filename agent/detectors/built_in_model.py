"""Faults that the built-in model names, from the lines at their own frequencies."""

import math
from collections.abc import Iterator
from typing import Any

from agent.detectors.contract import Facts
from agent.messages.findings import EnvelopeEvidence, Finding, SpectrumEvidence, alarm_if


def find(facts: Facts) -> Iterator[Finding]:
    limits = facts.asset.limits
    for suspect, probability in facts.prediction.named:
        signature = suspect.signature
        main = 0 if signature.strikes else suspect.weights.index(max(suspect.weights))
        line_hz, height_db = suspect.lines_hz[main], suspect.heights_db[main]
        order = line_hz / suspect.shaft_hz
        line = f"{line_hz:.1f} Hz ({order:.2f} x), {height_db:.0f} dB over the floor"
        family: dict[str, Any] = {
            "frequency_hz": line_hz,
            "order": order,
            "over_floor_db": height_db,
            "lines_hz": suspect.lines_hz,
            "lines_over_floor_db": suspect.heights_db,
        }
        evidence: EnvelopeEvidence | SpectrumEvidence
        if signature.strikes:
            kurtosis = float(facts.window.levels.kurtosis[suspect.channel])
            summary = "impacts at {}, in the envelope of {}-{} Hz".format(line, *suspect.band_hz)
            evidence = EnvelopeEvidence(
                summary=summary, band_hz=suspect.band_hz, kurtosis=kurtosis, **family
            )
            is_severe = kurtosis >= limits.alarm_kurtosis
        else:
            mm_s = math.sqrt(sum(suspect.weights))
            summary = f"a tone at {line}; {mm_s:.1f} mm/s with its family"
            evidence = SpectrumEvidence(summary=summary, velocity_mm_s=mm_s, **family)
            is_severe = signature.part == "shaft" and mm_s >= limits.alarm_tone_mm_s
        yield Finding(
            fault=signature.fault,
            component=signature.component,
            channel=suspect.channel,
            severity=alarm_if(is_severe),
            confidence=probability,
            evidence=evidence,
        )
