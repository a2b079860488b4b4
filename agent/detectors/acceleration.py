"""An acceleration that no sound machine has."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.messages.findings import AccelerationEvidence, Finding, alarm_if


def find(facts: Facts) -> Iterator[Finding]:
    by_channel: list[float] = facts.window.levels.rms_g.tolist()
    rms_g, (warning_g, alarm_g) = max(by_channel), facts.asset.limits.acceleration_zones_g
    if facts.is_steady and facts.has_known_unit and rms_g >= warning_g:
        limit_g = alarm_g if rms_g >= alarm_g else warning_g
        summary = f"{rms_g:.1f} g RMS is over the limit of {limit_g:g} g"
        evidence = AccelerationEvidence(summary=summary, rms_g=rms_g, limit_g=limit_g)
        severity = alarm_if(rms_g >= alarm_g)
        yield Finding(channel=by_channel.index(rms_g), severity=severity, evidence=evidence)
