"""Remaining running time: from the lives of similar assets, or else from this one's trend."""

import math

from pydantic import PositiveFloat

from agent.messages.asset import Remaining
from firmware_bridge.settings import Settings

# This width of the interval is a rule of thumb, not a calibration.
_SPREAD = 3.0
# A sound machine's trend wavers by this much, and adding it keeps a rise of 0 from dividing by 0.
_NOISE_DB = 1.0
# About 2,000 years, which keeps the exponential finite.
_LONGEST_LOG_S = 25.0
# Machines of one kind and duty stay within these of a handful of their fellows.
_SPEED_RATIO, _LEVEL_MARGIN_DB, _AGE_RATIO = 1.25, 8.0, 2.0


class LifeScope(Settings):
    """What the lives that a model was fitted to had in common."""

    rpm_range: tuple[float, float] | None = None
    level_range_db: tuple[float, float]
    """Of their sound running, on the loudest channel."""
    longest_s: float

    def difference(self, rpm: float | None, level_db: float | None, age_s: float) -> str | None:
        """How an asset is unlike them, if it is."""
        slowest, fastest = self.rpm_range or (0.0, math.inf)
        quietest_db, loudest_db = self.level_range_db
        beyond_db = max(quietest_db - level_db, level_db - loudest_db) if level_db else 0.0
        if rpm and not slowest / _SPEED_RATIO <= rpm <= fastest * _SPEED_RATIO:
            how = f"they ran at {slowest:.0f} to {fastest:.0f} rpm"
        elif beyond_db > _LEVEL_MARGIN_DB:
            levels_g = (10 ** (db / 20) for db in self.level_range_db)
            how = "they ran at {:.2g} to {:.2g} g RMS".format(*levels_g)
        elif age_s > _AGE_RATIO * self.longest_s:
            how = "it has run for over twice as long as any of them"
        else:
            return None
        return f"this asset is unlike the history that its life model was fitted to: {how}"


class LifeCard(Settings):
    """log(remaining + interval) is linear in `predictors`, give or take a calibrated offset."""

    interval_s: PositiveFloat
    weights: tuple[float, float]
    offsets: tuple[float, float, float]

    def remaining_s(self, age_s: float, surge_db: float) -> Remaining:
        values = predictors(age_s, surge_db, self.interval_s)
        centre = sum(weight * value for weight, value in zip(self.weights, values, strict=True))
        logs = (min(centre + offset, _LONGEST_LOG_S) for offset in self.offsets)
        p10, p50, p90 = (max(0.0, math.exp(log) - self.interval_s) for log in logs)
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
    median_s = 0.0
    if now < limit:
        hopeful = math.log(limit / now) / math.log(now / start)
        gloomy = (1 / now - 1 / limit) / (1 / start - 1 / now)
        median_s = since_s * math.sqrt(hopeful * gloomy)
    return Remaining(p10=median_s / _SPREAD, p50=median_s, p90=median_s * _SPREAD)
