"""A velocity in zone C or D of the asset's machine class."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.messages.findings import Finding, VelocityEvidence, alarm_if


def find(facts: Facts) -> Iterator[Finding]:
    window, borders = facts.window, facts.asset.zone_borders_mm_s
    if not borders or window.zone not in ("C", "D"):
        return
    channel = int(window.levels.velocity_mm_s.argmax())
    mm_s, limit = float(window.levels.velocity_mm_s[channel]), borders[1 + (window.zone == "D")]
    evidence = VelocityEvidence(
        summary=f"{mm_s:.1f} mm/s is in zone {window.zone}, which starts at {limit:g} mm/s",
        band_hz=facts.asset.velocity_band_hz(window.point.rpm),
        velocity_mm_s=mm_s,
        limit_mm_s=limit,
        zone=window.zone,
    )
    yield Finding(channel=channel, severity=alarm_if(window.zone == "D"), evidence=evidence)
