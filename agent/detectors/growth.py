"""A fast rise of all bands, which marks the last stage of a failure."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.messages.findings import Finding, GrowthEvidence

# A step in load is fast too, so the rise must also have come this far towards failure.
_ALARMING_SHARE_OF_LIMIT = 0.4


def find(facts: Facts) -> Iterator[Finding]:
    trend, limits = facts.trend, facts.asset.limits
    if trend is None or trend.surge_db < limits.alarm_surge_db:
        return
    if trend.rise_db >= _ALARMING_SHARE_OF_LIMIT * limits.failed_rise_db:
        evidence = GrowthEvidence(
            summary=f"the spectrum is {trend.rise_db:.0f} dB up across all bands, "
            f"{trend.surge_db:.0f} dB of it lately",
            over_baseline_db=trend.rise_db,
        )
        confidence = 1 - 10 ** (-trend.surge_db / 10)
        yield Finding(
            channel=trend.channel, severity="alarm", confidence=confidence, evidence=evidence
        )
