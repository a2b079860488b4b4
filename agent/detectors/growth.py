"""A fast rise of most bands, which marks the last stage of a failure."""

from collections.abc import Iterator
from statistics import fmean

from agent.detectors.change import has_risen
from agent.detectors.contract import Facts
from agent.features.profile import LEVEL, Layout
from agent.messages.findings import Finding, GrowthEvidence
from firmware_bridge.samples import Floats

# A step in load is fast too, and may double the level in every band. So the half of the bands that
# has risen most must have gone further than that, by this share of the way to failure.
_ALARMING_SHARE_OF_LIMIT = 0.4
# A few knocks lift every band, but leave the typical frame as it was.
_LEVEL_SURGE_DB = 2.0
# A rise that was fast stays an alarm until it has gone back by this much, or is old and moderate.
_HYSTERESIS_DB = 1.5


def find(facts: Facts) -> Iterator[Finding]:
    departure, limits, layout = facts.departure, facts.asset.limits, facts.window.layout
    stands = any(isinstance(finding.evidence, GrowthEvidence) for finding in facts.standing)
    if departure is None or (facts.has_just_started and not stands):
        return
    if max(departure.rises_db) < limits.level_change_db - limits.drift_db:
        return
    least_db = _ALARMING_SHARE_OF_LIMIT * limits.failed_rise_db - stands * _HYSTERESIS_DB
    for channel, over_db in enumerate(departure.over_start_db):
        rises_db = sorted(_by_band(over_db - departure.allowance_db, layout))
        if fmean(rises_db[len(rises_db) // 2 :]) < least_db:
            continue
        recent_db = over_db if departure.recent_db is None else departure.recent_db[channel]
        lately_db = over_db - recent_db
        rise_db, surge_db = fmean(rises_db), fmean(_by_band(lately_db, layout))
        is_fast = surge_db >= limits.alarm_surge_db and lately_db[LEVEL] >= _LEVEL_SURGE_DB
        is_still_high = rise_db >= least_db or surge_db >= limits.alarm_surge_db - _HYSTERESIS_DB
        if (stands and is_still_high) or (
            is_fast and has_risen(facts, departure, channel, rise_db)
        ):
            evidence = GrowthEvidence(
                summary=f"the spectrum is {rise_db:.0f} dB up across all bands, "
                f"{min(rise_db, surge_db):.0f} dB of it lately",
                over_baseline_db=rise_db,
            )
            confidence = 1 - 10 ** (-rise_db / 10)
            yield Finding(
                channel=channel, severity="alarm", confidence=confidence, evidence=evidence
            )
            return


def _by_band(departures_db: Floats, layout: Layout) -> list[float]:
    """Falls count as zero."""
    return [db if db > 0 else 0.0 for db in layout.by_band_db(departures_db).tolist()]
