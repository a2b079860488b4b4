"""One asset's life: its health, the onset of damage, and the running time that is left."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pydantic import PositiveFloat, TypeAdapter

from agent.life.trend import Trend
from agent.messages.asset import Outlook, Remaining
from agent.messages.findings import Finding
from agent.settings import Limits
from firmware_bridge.machine.faults import UNKNOWN
from firmware_bridge.settings import Settings

# Twice the power, which load alone seldom gives across all bands.
_ONSET_RISE_DB = 3.0
# Less growth than this is within the trend's own noise.
_GROWN_DB = 0.5
# These two are a rule of thumb, not a calibration.
_HEALTH_WITH_NAMED_FAULT = 0.8
_HEALTH_IN_ALARM = 0.5
_STORED = TypeAdapter(Trend)

# This width of the interval is a rule of thumb, not a calibration.
_SPREAD = 3.0
# A sound machine's trend wavers by this much, and adding it keeps a rise of 0 from dividing by 0.
_NOISE_DB = 1.0
# About 2,000 years, which keeps the exponential finite.
_LONGEST_LOG_S = 25.0


class LifeCard(Settings):
    """log(remaining + interval) is linear in `predictors`, give or take a calibrated offset."""

    interval_s: PositiveFloat
    weights: tuple[float, float]
    offsets: tuple[float, float, float]

    def remaining_s(self, age_s: float, surge_db: float) -> Remaining:
        values = predictors(age_s, surge_db, self.interval_s)
        centre = sum(weight * value for weight, value in zip(self.weights, values, strict=True))
        logs = (min(centre + offset, _LONGEST_LOG_S) for offset in self.offsets)
        return _remaining(*(max(0.0, math.exp(log) - self.interval_s) for log in logs))


class _Onset(NamedTuple):
    age_s: float
    rise_db: float
    has_grown: bool


class LifeTracker:
    def __init__(self, limits: Limits) -> None:
        self.trend = Trend()
        self._limits = limits
        self._onset: _Onset | None = None

    def note(self, standing: list[Finding]) -> None:
        """Damage begins and ends with a finding, since load alone can raise the trend."""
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
        known: dict[str, Any] = {
            "health": _best_health(standing) * max(0.0, 1 - rise_db / limit_db),
            "running_s": trend.age_s,
            "damaged_for_s": trend.age_s - onset.age_s if onset else None,
        }
        if history:
            remaining_s = history.remaining_s(trend.age_s, trend.surge_db)
            return Outlook(remaining_s=remaining_s, basis="history", **known)
        if onset is None:
            return Outlook(reason="no damage has begun, and the model has no history", **known)
        if not onset.has_grown and rise_db < limit_db:
            return Outlook(reason="the damage has not grown since it was first seen", **known)
        grown_db = max(rise_db, onset.rise_db + _GROWN_DB)
        remaining_s = extrapolate(onset.rise_db, grown_db, limit_db, trend.age_s - onset.age_s)
        return Outlook(remaining_s=remaining_s, basis="trend", **known)

    def to_json(self) -> dict[str, Any]:
        return {"trend": _STORED.dump_python(self.trend), "onset": self._onset}

    def restore(self, saved: dict[str, Any]) -> None:
        self.trend = _STORED.validate_python(saved["trend"])
        self._onset = saved["onset"] and _Onset(*saved["onset"])


def _best_health(standing: Sequence[Finding]) -> float:
    """Damage that was there from the start shows no rise, but the part is not as new."""
    if any(finding.severity == "alarm" for finding in standing):
        return _HEALTH_IN_ALARM
    return _HEALTH_WITH_NAMED_FAULT if any(f.fault != UNKNOWN for f in standing) else 1.0


def _remaining(p10: float, p50: float, p90: float) -> Remaining:
    return Remaining(p10=p10, p50=p50, p90=p90)


def predictors(age_s: float, surge_db: float, interval_s: float) -> tuple[float, float]:
    """Only two, since a handful of lives is all that anyone has."""
    return math.log(age_s + interval_s), surge_db


def extrapolate(onset_db: float, now_db: float, limit_db: float, since_s: float) -> Remaining:
    """The time for a rise that has grown from `onset_db` in `since_s` to reach the limit.

    Damage feeds itself. Growth in proportion to the rise is the hopeful reading, and growth with
    its square, as of a crack, the gloomy one; the median lies between them.
    """
    start, now, limit = (level_db + _NOISE_DB for level_db in (onset_db, now_db, limit_db))
    if now >= limit:
        return _remaining(0.0, 0.0, 0.0)
    hopeful = math.log(limit / now) / math.log(now / start)
    gloomy = (1 / now - 1 / limit) / (1 / start - 1 / now)
    median_s = since_s * math.sqrt(hopeful * gloomy)
    return _remaining(median_s / _SPREAD, median_s, median_s * _SPREAD)
