"""One asset's life so far: its health, the onset of damage, and the outlook."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from agent.findings import UNKNOWN, Finding
from agent.life.estimates import Interval, LifeCard, extrapolate
from agent.life.trend import Trend
from agent.settings import Limits

_ONSET_RISE_DB = 3.0
_GROWN_DB = 0.5
_ALARMING_SHARE_OF_LIMIT = 0.4
_HEALTH_WITH_NAMED_FAULT = 0.8
_HEALTH_IN_ALARM = 0.5


class Outlook(NamedTuple):
    health: float
    running_s: float
    surge_db: float
    damaged_for_s: float | None
    remaining_s: Interval | None
    basis: str | None
    reason: str | None


class _Onset(NamedTuple):
    age_s: float
    rise_db: float
    has_grown: bool


class LifeTracker:
    def __init__(self, limits: Limits) -> None:
        self.trend = Trend()
        self._limits = limits
        self._onset: _Onset | None = None

    def growth(self) -> Finding | None:
        """Whether the asset is failing fast."""
        trend, limits = self.trend, self._limits
        far_gone = trend.rise_db >= _ALARMING_SHARE_OF_LIMIT * limits.failed_rise_db
        if not far_gone or trend.surge_db < limits.alarm_surge_db:
            return None
        evidence = {
            "kind": "growth",
            "over_baseline_db": trend.rise_db,
            "summary": f"the spectrum is {trend.rise_db:.0f} dB up across all bands, "
            f"{trend.surge_db:.0f} dB of it lately",
        }
        confidence = 1 - 10 ** (-trend.surge_db / 10)
        return Finding(UNKNOWN, None, trend.channel, confidence, evidence, severe=True)

    def note(self, standing: list[Finding]) -> None:
        """Damage takes a finding, since load alone can raise the trend, and lasts as long."""
        trend, onset = self.trend, self._onset
        if not standing:
            self._onset = None
        elif onset is None and (standing[0].fault != UNKNOWN or trend.rise_db >= _ONSET_RISE_DB):
            self._onset = _Onset(trend.age_s, trend.rise_db, has_grown=False)
        elif onset and trend.rise_db >= onset.rise_db + _GROWN_DB:
            self._onset = onset._replace(has_grown=True)

    def outlook(self, history: LifeCard | None, standing: Sequence[Finding]) -> Outlook:
        trend, onset, limit_db = self.trend, self._onset, self._limits.failed_rise_db
        rise_db = max(trend.rise_db, trend.lasting_rise_db) if onset else trend.rise_db
        since_s = trend.age_s - onset.age_s if onset else None
        health = _best_health(standing) * max(0.0, 1 - rise_db / limit_db)
        known = (health, trend.age_s, trend.surge_db, since_s)
        if history:
            return Outlook(
                *known, history.remaining_s(trend.age_s, trend.surge_db), "history", None
            )
        if onset is None:
            return Outlook(*known, None, None, "no damage has begun, and the model has no history")
        if not onset.has_grown and rise_db < limit_db:
            return Outlook(*known, None, None, "the damage has not grown since it was first seen")
        grown_db = max(rise_db, onset.rise_db + _GROWN_DB)
        remaining_s = extrapolate(onset.rise_db, grown_db, limit_db, trend.age_s - onset.age_s)
        return Outlook(*known, remaining_s, "trend", None)

    def to_json(self) -> dict[str, Any]:
        return {"trend": self.trend.to_json(), "onset": self._onset}

    def restore(self, saved: dict[str, Any]) -> None:
        self.trend.restore(saved["trend"])
        self._onset = saved["onset"] and _Onset(*saved["onset"])


def _best_health(standing: Sequence[Finding]) -> float:
    """Damage that was there from the start shows no rise, but the part is not as new."""
    if any(finding.severe for finding in standing):
        return _HEALTH_IN_ALARM
    return _HEALTH_WITH_NAMED_FAULT if any(f.fault != UNKNOWN for f in standing) else 1.0
