"""What an asset has learned about itself, one regime for each speed and load that it has run at."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from agent.detectors.contract import Normal
from agent.features.levels import OperatingPoint
from agent.features.window import Window
from agent.settings import Delays, Limits
from firmware_bridge.samples import Floats

# These two bound the memory and the state file.
_MOST_REGIMES = 200
_KEPT_WINDOWS = 64
# With three windows, one odd window no longer sets the running level.
_WINDOWS_TO_KNOW_LEVEL = 3
# This is 3.5 standard deviations, had the windows been Gaussian.
_SPREAD_OVER_DECILES = 3.5 / 2.56
# In another regime, levels may follow the square of speed, load adds a little and resonances more.
_DB_PER_SPEED_DECADE = 40.0
_DB_PER_LOAD_PCT = 0.08
_OTHER_REGIME_MARGIN_DB = 6.0

_Profile = Annotated[
    Floats,
    PlainValidator(lambda values_db: np.array(values_db, np.float32)),
    PlainSerializer(lambda values_db: values_db.astype(float).round(2).tolist()),
]


@dataclass(eq=False)
class Regime:
    """Learns for a set time and then never moves, so it cannot drift along with a slow fault."""

    point: OperatingPoint
    windows: int = 0
    running_s: float = 0.0
    turning_windows: int = 0
    level_db: float = 0.0
    kept: list[_Profile] = field(default_factory=list)
    usual_db: _Profile | None = None
    spread_db: _Profile | None = None

    @property
    def learned(self) -> bool:
        return self.usual_db is not None

    def learn(self, window: Window, running_s: float) -> None:
        # Keeping ever fewer of the windows holds memory flat, and the sample even.
        stride = 1 << (self.windows // _KEPT_WINDOWS).bit_length()
        if self.windows % stride == 0:
            if len(self.kept) == _KEPT_WINDOWS:
                self.kept = self.kept[::2]
            self.kept.append(window.levels.profile_db)
        self.windows += 1
        self.level_db += (window.levels.level_db - self.level_db) / self.windows
        self.running_s += running_s
        self.turning_windows += window.is_turning

    def settle(self) -> None:
        low, self.usual_db, high = np.quantile(self.kept, [0.1, 0.5, 0.9], axis=0).astype("f4")
        self.spread_db = (high - low) * _SPREAD_OVER_DECILES
        self.kept = []

    def allowance_db(self, point: OperatingPoint) -> float:
        """How much of a difference another speed or load could account for."""
        if self.point.distance(point) <= 1:
            return 0.0
        speed, load_pct = self.point.differences(point)
        by_speed_db = _DB_PER_SPEED_DECADE * speed / math.log(10)
        return _OTHER_REGIME_MARGIN_DB + by_speed_db + _DB_PER_LOAD_PCT * load_pct


_STORED = TypeAdapter(list[Regime])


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

    def is_quiet(self, window: Window) -> bool | None:
        """Whether the level is far under this asset's running level; None if that is unknown."""
        regime = self._own(window.point)
        if regime is None or regime.windows < _WINDOWS_TO_KNOW_LEVEL:
            regime = self._reference(window.point)
        if regime is None:
            return None
        drop_db = regime.level_db - window.levels.level_db
        return drop_db >= self._limits.stopped_drop_db + regime.allowance_db(window.point)

    def normal(self, point: OperatingPoint) -> Normal | None:
        """An unlearned regime is compared with the nearest learned one, more leniently."""
        regime = self._reference(point)
        if regime is None:
            return None
        assert regime.usual_db is not None and regime.spread_db is not None
        return Normal(regime.usual_db, regime.spread_db, regime.allowance_db(point))

    def learn(self, window: Window, running_s: float) -> bool:
        """Returns True if all that was learned so far has turned out to be a stopped machine."""
        regime = self._own(window.point) or self._open(window.point)
        if self._is_start_up(regime, window):
            self._windows_since_start_up += 1
            if self._windows_since_start_up < self._delays.raise_windows:
                return False
            self._regimes.remove(regime)
            self._located = None
            return not self._regimes
        self._windows_since_start_up = 0
        if regime.learned:
            return False
        regime.learn(window, running_s)
        delays = self._delays
        if regime.windows >= delays.learning_windows and regime.running_s >= delays.learning_s:
            regime.settle()
            self._located = None
        return False

    def teach(self, window: Window) -> None:
        """Learn from a window that the user vouches for. Call `settle` after the last one."""
        (self._own(window.point) or self._open(window.point)).learn(window, 0.0)

    def settle(self) -> None:
        for regime in self._regimes:
            if not regime.learned:
                regime.settle()
        self._located = None

    def to_json(self) -> Any:
        return _STORED.dump_python(self._regimes)

    def restore(self, saved: Any) -> None:
        self._regimes, self._located = _STORED.validate_python(saved), None

    def _is_start_up(self, regime: Regime, window: Window) -> bool:
        """Whether the regime was learned from a stopped machine, which has now started."""
        stood_still = regime.windows > 0 and 2 * regime.turning_windows < regime.windows
        louder = window.levels.level_db - regime.level_db >= self._limits.stopped_drop_db
        return stood_still and louder and (window.is_turning or not regime.learned)

    def _own(self, point: OperatingPoint) -> Regime | None:
        return self._nearest(point)[0]

    def _reference(self, point: OperatingPoint) -> Regime | None:
        return self._nearest(point)[1]

    def _nearest(self, point: OperatingPoint) -> tuple[Regime | None, Regime | None]:
        """The regime that holds the point, and the nearest learned one."""
        if self._located is None or self._located[0] is not point:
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
