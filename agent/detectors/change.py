"""The largest departure from the baseline that neither its own spread nor the load explains."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from agent.detectors.contract import Facts
from agent.features.levels import FIRST_FLOOR, LEVEL
from agent.messages.findings import ChangeEvidence, Finding, alarm_if
from agent.settings import Limits
from firmware_bridge.samples import Floats

# This takes the kurtosis of noise from 3 to over 5, which no median of frames reaches by chance.
_KURTOSIS_MARGIN_DB = 2.5
_RISE_THEN_FALL = np.array([1, -1], np.float32)[:, None, None]


def find(facts: Facts) -> Iterator[Finding]:
    if facts.normal is None:
        return
    (usual_db, spread_db, allowance_db), levels = facts.normal, facts.window.levels
    bands, limits = len(levels.edges_hz) - 1, facts.asset.limits
    # A band's rise counts against its usual wide level, and its fall against the narrow one.
    departures = levels.profile_db - usual_db[::-1]
    room = np.maximum(_margins_db(bands, limits, allowance_db), spread_db[::-1])
    excess = departures * _RISE_THEN_FALL - room
    if excess.max() <= 0:
        return
    # Load moves all bands the same way, though some not at all and some twice as far.
    common_db = np.sort(departures[0, :, FIRST_FLOOR:-bands], axis=1)[:, bands // 2, None]
    with_load = np.maximum(common_db * _RISE_THEN_FALL, 0)
    excess[..., FIRST_FLOOR:] -= 2 * np.minimum(with_load, room[..., LEVEL, None])
    worst = int(excess.argmax())
    if (excess_db := float(excess.flat[worst])) <= 0:
        return
    channel, value = divmod(worst % excess[0].size, excess.shape[2])
    departure_db = float(levels.profile_db[0, channel, value] - usual_db[0, channel, value])
    subject, band_hz = "the overall level" if value == LEVEL else "kurtosis", None
    if value >= FIRST_FLOOR:
        is_level, band = divmod(value - FIRST_FLOOR, bands)
        band_hz = levels.edges_hz[band : band + 2]
        subject = "the {} at {:.0f}-{:.0f} Hz".format(
            "level" if is_level else "noise floor", *band_hz
        )
    side = "above" if departure_db > 0 else "below"
    evidence = ChangeEvidence(
        summary=f"{subject} is {abs(departure_db):.1f} dB {side} the baseline",
        over_baseline_db=departure_db,
        level_over_baseline_db=float(departures[0, channel, LEVEL]),
        band_hz=band_hz,
        frequency_hz=band_hz and sum(band_hz) / 2,
    )
    rise_db = max(departures[0, :, LEVEL].tolist()) - allowance_db
    yield Finding(
        channel=channel,
        severity=alarm_if(rise_db >= limits.alarm_rise_db),
        confidence=1 - 0.5 * 10 ** (-excess_db / 10),
        evidence=evidence,
    )


@lru_cache(maxsize=256)
def _margins_db(bands: int, limits: Limits, allowance_db: float) -> Floats:
    overall = [limits.level_change_db, _KURTOSIS_MARGIN_DB]
    # At another speed the tones lie in other bands, so only the floors can be compared.
    tones_db = np.inf if allowance_db else 2 * limits.change_db
    margins = [*overall, *[limits.change_db] * bands, *[tones_db] * bands]
    return np.array(margins, np.float32) + allowance_db
