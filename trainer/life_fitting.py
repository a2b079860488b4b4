"""Fitting remaining life to whole and still-running lives."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from sklearn.linear_model import QuantileRegressor

from agent.features.window import OperatingPoint
from agent.life.estimates import LifeCard, LifeScope, predictors
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import asset_of, replay_life
from firmware_bridge.errors import InputError
from firmware_bridge.tables.table import read_table
from trainer.progress import progress

Values = NDArray[np.float64]

_MOMENTS_PER_LIFE = 100
_FEWEST_FAILED = 2
_IMPUTATION_ROUNDS = 3
_MOST_FOLDS = 10


@dataclass(frozen=True)
class Life:
    """A value for each snapshot."""

    running_s: Values
    surge_db: Values
    interval_s: float
    failed: bool
    rpm: float | None = None
    level_db: float | None = None
    """Of its baseline."""


@dataclass(frozen=True)
class _Moments:
    predictors: Values
    log_remaining: Values
    """For a life that still runs, only a lower bound."""
    censored: NDArray[np.bool_]


def read_lives(table: Path, model: Model) -> list[Life]:
    """Each life as the agent would have lived it. Raises InputError."""
    entries = [row.entry for row in read_table(table)]
    for entry in entries:
        if entry.failed is None:
            raise InputError(f"{table}: say whether {entry.file.name} has 'failed', yes or no")
    if sum(bool(entry.failed) for entry in entries) < _FEWEST_FAILED:
        raise InputError(
            f"{table} needs at least {_FEWEST_FAILED} lives that failed, so that each can check "
            "the others; without a history, the agent extrapolates the trend"
        )
    lives = []
    for entry in progress(entries, "replaying lives"):
        monitor = Monitor(asset_of(entry), model)
        trends = (monitor.history.life.trend for _ in replay_life(entry, monitor))
        course = np.array([(trend.age_s, trend.surge_db) for trend in trends])
        usual = monitor.history.baselines[-1].usual_regime(
            OperatingPoint(entry.rpm, entry.load_pct)
        )
        facts = (
            entry.interval_s or 0.0,
            bool(entry.failed),
            entry.rpm,
            usual.level_db if usual else None,
        )
        lives.append(Life(course[:, 0], course[:, 1], *facts))
    return lives


def fit_life(lives: list[Life]) -> LifeCard:
    """A median regression, with the interval from its errors on lives that it has not seen."""
    interval_s = float(np.median([life.interval_s for life in lives]))
    # Sorted, so that every fold leaves failed lives to learn from.
    moments = [_moments(life, interval_s) for life in sorted(lives, key=lambda life: life.failed)]
    folds, errors, censored = min(len(lives), _MOST_FOLDS), [], []
    for fold in range(folds):
        held = _joined(moments[fold::folds])
        others = _median_line(_joined([m for n, m in enumerate(moments) if n % folds != fold]))
        errors.append(held.log_remaining - others.predict(held.predictors))
        censored.append(held.censored)
    values, chances = _distribution(np.concatenate(errors), np.concatenate(censored))
    line = _median_line(_joined(moments))
    # The left-out errors set the width; their own median would only add noise to the centre.
    low, high = np.interp([0.1, 0.9], chances, values)
    offsets = line.intercept_ + np.array([min(low, 0), 0, max(high, 0)])
    return LifeCard(interval_s=interval_s, weights=line.coef_.tolist(), offsets=offsets.tolist())


def scope_of(lives: list[Life]) -> LifeScope | None:
    speeds = [life.rpm for life in lives if life.rpm]
    levels_db = [life.level_db for life in lives if life.level_db is not None]
    if not levels_db:
        return None
    return LifeScope(
        rpm_range=(min(speeds), max(speeds)) if speeds else None,
        level_range_db=(min(levels_db), max(levels_db)),
        longest_s=max(life.running_s[-1] for life in lives),
    )


def _moments(life: Life, interval_s: float) -> _Moments:
    """As many from each life, evenly over its running time, so that a long one counts no more."""
    times_s = np.linspace(0, life.running_s[-1], _MOMENTS_PER_LIFE + 1)[1:]
    at = np.searchsorted(life.running_s, times_s)
    rows = [predictors(life.running_s[n], life.surge_db[n], interval_s) for n in at]
    log_remaining = np.log(life.running_s[-1] - life.running_s[at] + interval_s)
    return _Moments(np.array(rows), log_remaining, np.full(len(at), not life.failed))


def _joined(parts: list[_Moments]) -> _Moments:
    return _Moments(
        *map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
    )


def _median_line(moments: _Moments) -> QuantileRegressor:
    """After Buckley and James: a running life is given the median of what may be left of it."""
    censored, targets = moments.censored, moments.log_remaining.copy()
    line = QuantileRegressor(alpha=0).fit(moments.predictors[~censored], targets[~censored])
    for _ in range(_IMPUTATION_ROUNDS * bool(censored.any())):
        errors = moments.log_remaining - line.predict(moments.predictors)
        values, chances = _distribution(errors, censored)
        passed = np.interp(errors[censored], values, chances, left=0)
        further = np.interp((1 + passed) / 2, chances, values) - errors[censored]
        targets[censored] = moments.log_remaining[censored] + np.maximum(further, 0)
        line = QuantileRegressor(alpha=0).fit(moments.predictors, targets)
    return line


def _distribution(errors: Values, censored: NDArray[np.bool_]) -> tuple[Values, Values]:
    """The Kaplan-Meier estimate, as errors and their cumulative chances."""
    estimate = stats.ecdf(stats.CensoredData.right_censored(errors, censored)).cdf
    return estimate.quantiles, estimate.probabilities
