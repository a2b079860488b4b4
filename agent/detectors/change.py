"""A lasting rise over the baseline, which is a finding, and other changes, which are notices."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from agent.detectors.contract import Departure, Facts
from agent.features.profile import LEVEL
from agent.messages.findings import ChangeEvidence, Finding, Notice, alarm_if

# A machine that wavered while it was learned may rise by this many of its standard deviations.
_DEVIATIONS = 2.5
# One band or one tone can carry the overall level, so that must rise further than the mean of all
# bands: the level warns, and the mean alarms, at this share of `alarm_rise_db`.
_SHARE_OF_ALARM = 0.75


def find(facts: Facts) -> Iterator[Notice | Finding]:
    departure, limits = facts.departure, facts.asset.limits
    if departure is None:
        return
    levels_db = departure.over_normal_db[:, LEVEL].tolist()
    risen = [
        (max(rise_db, level_db / 2), channel)
        for channel, (rise_db, level_db) in enumerate(
            zip(departure.rises_db, levels_db, strict=True)
        )
        if level_db >= _SHARE_OF_ALARM * limits.alarm_rise_db
        or has_risen(facts, departure, channel, rise_db)
    ]
    if risen:
        yield max(
            (_rise(facts, departure, channel) for _, channel in sorted(risen, reverse=True)),
            key=lambda finding: finding.severity == "alarm",
        )
    elif departure.allowance_db < 1:
        yield from _other_change(facts, departure)


def has_risen(facts: Facts, departure: Departure, channel: int, rise_db: float) -> bool:
    """Whether the bands have risen by more than load, or the machine's own wavering, explains."""
    least_db = facts.asset.limits.level_change_db
    if not least_db <= rise_db < 2 * least_db:
        return rise_db >= least_db
    return bool(
        rise_db
        >= _DEVIATIONS * fmean(departure.spread_db[channel, facts.window.layout.floors].tolist())
    )


def _rise(facts: Facts, departure: Departure, channel: int) -> Finding:
    layout, alarm_db = facts.window.layout, facts.asset.limits.alarm_rise_db
    own_db = departure.over_start_db[channel]
    rise_db, level_db = layout.rises_db(own_db[None])[0], float(own_db[LEVEL])
    band = int(own_db[layout.bands].argmax())
    low_hz, high_hz = layout.edges_hz[band : band + 2]
    evidence = ChangeEvidence(
        summary=f"the bands are {rise_db:.0f} dB above the baseline on average, most of all at "
        f"{low_hz:.0f}-{high_hz:.0f} Hz, and the overall level is {level_db:+.0f} dB from it",
        over_baseline_db=rise_db,
        level_over_baseline_db=level_db,
        band_hz=(low_hz, high_hz),
        frequency_hz=(low_hz + high_hz) / 2,
    )
    alarm_db += departure.allowance_db - departure.headroom_db
    is_large = max(level_db, rise_db / _SHARE_OF_ALARM) >= alarm_db
    confidence = 1 - 10 ** (-max(rise_db, level_db) / 10)
    return Finding(
        channel=channel, severity=alarm_if(is_large), confidence=confidence, evidence=evidence
    )


def _other_change(facts: Facts, departure: Departure) -> Iterator[Notice]:
    layout, limits, levels = facts.window.layout, facts.asset.limits, facts.window.levels
    levels_db: list[float] = departure.over_start_db[:, LEVEL].tolist()
    if departure.is_exact and min(levels_db) <= -limits.level_change_db:
        summary = f"the machine is {-min(levels_db):.0f} dB quieter than the baseline"
        yield Notice(kind="quieter", summary=summary, channel=levels_db.index(min(levels_db)))
    rises_db = departure.over_normal_db[:, layout.bands]
    if rises_db.max() < 2 * limits.change_db:
        return
    # A tone that slip carries over the edge of a band leaves a hole in the band beside it.
    falls_db = np.pad(np.minimum(rises_db, 0), ((0, 0), (1, 1)))
    usual_db = levels.bands_db - departure.over_start_db[:, layout.bands]
    beside_db = np.pad(usual_db, ((0, 0), (1, 1)), constant_values=-np.inf)
    beside_db[falls_db > -limits.change_db] = -np.inf
    has_moved = (
        levels.bands_db < np.maximum(beside_db[:, :-2], beside_db[:, 2:]) + 2 * limits.change_db
    )
    margins_db = np.maximum(
        2 * limits.change_db, _DEVIATIONS * departure.spread_db[:, layout.bands]
    )
    excess_db = np.where(has_moved, -1, rises_db - margins_db)
    channel, band = divmod(int(excess_db.argmax()), rises_db.shape[1])
    if excess_db[channel, band] >= 0:
        place = "{:.0f}-{:.0f} Hz".format(*layout.edges_hz[band : band + 2])
        rise_db = departure.over_start_db[channel, layout.bands][band]
        summary = (
            f"the level at {place} is {rise_db:.0f} dB above the baseline, but most bands are not"
        )
        yield Notice(kind="change", summary=summary, channel=channel)
