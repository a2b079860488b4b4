"""What an asset has learned about itself, one regime for each speed and load that it has run at."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from agent.findings import Finding
from agent.monitoring.levels import Levels
from agent.monitoring.regime import OperatingPoint, Regime, fingerprint, level_db
from agent.settings import Delays, Limits
from firmware_bridge.samples import Floats

_MOST_REGIMES = 200
_WINDOWS_TO_KNOW_LEVEL = 3


@dataclass(frozen=True)
class Observation:
    point: OperatingPoint
    levels: Levels
    print_db: Floats
    turning: bool
    """Whether the signal itself shows a shaft turning."""

    @classmethod
    def of(cls, point: OperatingPoint, levels: Levels, turning: bool) -> "Observation":
        return cls(point, levels, fingerprint(levels), turning)


class Baseline:
    def __init__(self, limits: Limits, delays: Delays) -> None:
        self._limits = limits
        self._delays = delays
        self._regimes: list[Regime] = []
        self._windows_since_start_up = 0
        self._located: tuple[OperatingPoint, Regime | None, Regime | None] | None = None

    def covers(self, point: OperatingPoint) -> bool:
        """Whether this very speed and load have been learned."""
        own = self._own(point)
        return own is not None and own.learned

    def knows_sensor(self, point: OperatingPoint) -> bool:
        return self._reference(point) is not None

    def is_quiet(self, seen: Observation) -> bool | None:
        """Whether the level is far under this asset's running level; None if that is unknown."""
        regime = self._own(seen.point)
        if regime is None or regime.windows < _WINDOWS_TO_KNOW_LEVEL:
            regime = self._reference(seen.point)
        if regime is None:
            return None
        drop_db = regime.level_db - level_db(seen.print_db)
        return drop_db >= self._limits.stopped_drop_db + regime.allowance_db(seen.point)

    def change(self, seen: Observation) -> Finding | None:
        """An unlearned regime is compared with the nearest learned one, more leniently."""
        reference = self._reference(seen.point)
        if reference is None:
            return None
        return reference.change(seen.print_db, seen.point, seen.levels, self._limits)

    def learn(self, seen: Observation, running_s: float) -> bool:
        """Returns whether all that was heard so far has turned out to be a machine at rest."""
        regime = self._own(seen.point) or self._open(seen.point)
        if self._is_start_up(regime, seen):
            self._windows_since_start_up += 1
            if self._windows_since_start_up < self._delays.raise_windows:
                return False
            self._regimes.remove(regime)
            self._located = None
            return not self._regimes
        self._windows_since_start_up = 0
        if regime.learned:
            return False
        regime.learn(seen.print_db, running_s, seen.turning)
        delays = self._delays
        if regime.windows >= delays.learning_windows and regime.running_s >= delays.learning_s:
            regime.settle()
            self._located = None
        return False

    def teach(self, seen: Observation) -> None:
        """Take a window that the user vouches for; `settle` ends the lesson."""
        (self._own(seen.point) or self._open(seen.point)).learn(seen.print_db, 0.0, seen.turning)

    def settle(self) -> None:
        for regime in self._regimes:
            if not regime.learned:
                regime.settle()
        self._located = None

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {
                **vars(regime),
                "point": regime.point._asdict(),
                "kept": [_as_list(print_db) for print_db in regime.kept],
                "usual_db": _as_list(regime.usual_db),
                "spread_db": _as_list(regime.spread_db),
            }
            for regime in self._regimes
        ]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        self._regimes = [_restored_regime(fields) for fields in saved]
        self._located = None

    def _is_start_up(self, regime: Regime, seen: Observation) -> bool:
        """An agent that starts beside a stopped machine learns so only when the machine starts."""
        stood_still = regime.windows > 0 and 2 * regime.turning_windows < regime.windows
        louder = level_db(seen.print_db) - regime.level_db >= self._limits.stopped_drop_db
        return stood_still and louder and (seen.turning or not regime.learned)

    def _own(self, point: OperatingPoint) -> Regime | None:
        return self._nearest(point)[0]

    def _reference(self, point: OperatingPoint) -> Regime | None:
        return self._nearest(point)[1]

    def _nearest(self, point: OperatingPoint) -> tuple[Regime | None, Regime | None]:
        """The regime that holds the point, and the nearest learned one."""
        if self._located is None or self._located[0] != point:
            ranked = [regime for regime in self._regimes if regime.point.same_sensor(point)]
            ranked.sort(key=lambda regime: (not regime.learned, regime.point.distance(point)))
            own = next((regime for regime in ranked if regime.point.distance(point) <= 1), None)
            self._located = point, own, ranked[0] if ranked and ranked[0].learned else None
        return self._located[1:]

    def _open(self, point: OperatingPoint) -> Regime:
        if len(self._regimes) >= _MOST_REGIMES:
            self._regimes.remove(min(self._regimes, key=lambda r: (r.learned, r.windows)))
        self._regimes.append(Regime(point))
        self._located = None
        return self._regimes[-1]


def _restored_regime(fields: dict[str, Any]) -> Regime:
    typed: dict[str, Any] = {
        "point": OperatingPoint(**fields["point"]),
        "kept": [_as_array(print_db) for print_db in fields["kept"]],
        "usual_db": _as_array(fields["usual_db"]),
        "spread_db": _as_array(fields["spread_db"]),
    }
    return Regime(**fields | typed)


def _as_list(values_db: Floats | None) -> Any:
    return None if values_db is None else values_db.astype(float).round(2).tolist()


def _as_array(values_db: Any) -> Floats | None:
    return None if values_db is None else np.array(values_db, np.float32)
