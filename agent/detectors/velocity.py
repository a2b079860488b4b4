"""A velocity in zone C or D of the asset's machine class, or beyond what any class allows."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.messages.findings import Finding, VelocityEvidence, alarm_if

# 11 mm/s is damaging in every class of ISO 20816-3, and twice that in all but one of part 9.
_GENEROUS_LIMITS_MM_S = (11.0, 22.0)


def find(facts: Facts) -> Iterator[Finding]:
    window, borders = facts.window, facts.asset.zone_borders_mm_s
    if not (facts.is_steady and facts.has_known_unit):
        return
    by_channel: list[float] = window.velocity_mm_s.tolist()
    mm_s, (warning_mm_s, alarm_mm_s) = (
        max(by_channel),
        borders[1:] if borders else _GENEROUS_LIMITS_MM_S,
    )
    if mm_s < warning_mm_s:
        return
    limit = alarm_mm_s if mm_s >= alarm_mm_s else warning_mm_s
    place = f"in zone {window.zone}, which starts at" if borders else "over the general limit of"
    evidence = VelocityEvidence(
        summary=f"{mm_s:.1f} mm/s is {place} {limit:g} mm/s",
        band_hz=facts.asset.velocity_band_hz(window.point.rpm),
        velocity_mm_s=mm_s,
        limit_mm_s=limit,
        zone=window.zone,
    )
    yield Finding(
        channel=by_channel.index(mm_s), severity=alarm_if(mm_s >= alarm_mm_s), evidence=evidence
    )
