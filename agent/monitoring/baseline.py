"""What is normal for one asset and one sensor, at each speed and load that it has run at.

What has been learned never moves. The normal follows warm-up, run-in and the seasons only through a
drift on top of it, which is bounded and stands still while anything is found.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from agent.features.profile import Layout
from agent.features.window import OperatingPoint, Window
from agent.life.trend import Trend
from agent.monitoring.regime import WINDOWS_TO_JOIN, Regime
from agent.settings import AssetSettings
from agent.stored_formats import Packed
from firmware_bridge.samples import Floats

# This bounds the memory and the state file. Further speeds and loads go by their neighbours.
_MOST_REGIMES = 400
# The first tenth of the learning may be the end of a run-up, so only its last windows count.
_UNSETTLED_SHARE = 0.1
_UNSETTLED_MEMORY = 4

# A smaller departure is as likely to be noise, which would add up from regime to regime.
_CARRIED_DB = 1.5

# Windows of one regime differ by about 0.6 dB a band.
_SAME_SOUND_DB = 1.0
_OTHER_SOUND_DB = 3.0

# The drift follows over a tenth of the age: first the warm-up, and later only the seasons.
_DRIFT_SHARE_OF_AGE = 0.1
_DRIFT_RANGE_S = (1200.0, 3 * 86_400.0)
# It falls far more slowly than it climbs, so that a night at light load does not lower it.
_FALLING_SHARE = 0.1


@dataclass(eq=False)
class Baseline:
    sample_rate_hz: float
    bands: int
    line_names: list[str]
    scale: float | None
    """The g per unit of the source that it was learned with."""
    spread_db: Packed
    """Each value's standard deviation, while it was learned."""
    drift_db: Packed
    regimes: list[Regime] = field(default_factory=list)
    learned_s: float = 0.0
    learned_windows: int = 0
    settled_windows: int = 0
    """Of those, the ones that came after the first tenth."""
    is_learned: bool = False

    def __post_init__(self) -> None:
        self._found: tuple[OperatingPoint, Regime | None] | None = None

    @classmethod
    def starting_with(cls, window: Window, asset: AssetSettings) -> "Baseline":
        zeros = np.zeros_like(window.profile_db)
        bands, names = len(window.layout.edges_hz) - 1, _line_names(window.layout, asset)
        return cls(window.block.sample_rate_hz, bands, names, None, zeros, zeros.copy())

    def suits(self, window: Window) -> bool:
        """A MEMS sensor's clock is off by several percent, and its measured rate is used."""
        shape = len(window.profile_db), len(window.layout.edges_hz) - 1
        same_rate = abs(window.block.sample_rate_hz / self.sample_rate_hz - 1) < 0.1
        return same_rate and shape == (len(self.drift_db), self.bands)

    def match_lines(self, layout: Layout, asset: AssetSettings, trend: Trend) -> None:
        """After an edit of the machine, lines that have moved are learned anew. The rest stays."""
        names, first = _line_names(layout, asset), layout.impacts.start
        known = {name: first + number for number, name in enumerate(self.line_names)}
        columns = [*range(first), *(known.get(name, -1) for name in names)]

        def matched(values: Floats, blank: float) -> Floats:
            return np.pad(values, ((0, 0), (0, 1)), constant_values=blank).take(columns, axis=1)

        for regime in self.regimes:
            regime.usual_db = matched(regime.usual_db, np.nan)
            regime.counts = matched(regime.counts, 0)
        self.spread_db, self.drift_db = matched(self.spread_db, 0), matched(self.drift_db, 0)
        self.line_names = names
        trend.rearrange(lambda departures_db: matched(departures_db, 0))

    def shift(self, gain_db: float, layout: Layout) -> None:
        for regime in self.regimes:
            regime.usual_db += gain_db
            regime.usual_db[:, layout.impacts] -= gain_db

    def own(self, point: OperatingPoint) -> Regime | None:
        if self._found is None or self._found[0] != point:
            nearest = self.nearest(point, min_windows=0)
            is_own = nearest and nearest.distance(point) <= 1 and not self._has_lost_a_value(point)
            self._found = point, nearest if is_own else None
        return self._found[1]

    def nearest(self, point: OperatingPoint, min_windows: int = WINDOWS_TO_JOIN) -> Regime | None:
        candidates = (regime for regime in self.regimes if regime.windows >= min_windows)
        return min(candidates, key=lambda regime: regime.distance(point), default=None)

    def knows(self, point: OperatingPoint) -> bool:
        """Whether this very speed and load have been learned."""
        own = self.own(point)
        return own is not None and own.windows >= WINDOWS_TO_JOIN

    def usual_regime(self, point: OperatingPoint) -> Regime | None:
        """The point's own, unless that is so slow as to be little louder than a stopped machine."""
        commonest = max(self.regimes, key=lambda regime: regime.windows, default=None)
        own = self.own(point)
        if commonest is None or commonest.windows < _UNSETTLED_MEMORY:
            return None
        return (
            own
            if own and self.knows(point) and 2 * (own.rpm or 0) >= (commonest.rpm or 0)
            else commonest
        )

    def usual_db(
        self, point: OperatingPoint, layout: Layout, top_rpm: float | None
    ) -> Floats | None:
        """What to compare a window with. Where that is not known, it is the most that could be."""
        if not self.settled_windows:
            return None
        if own := self.own(point):
            return own.usual_db
        learned = [regime for regime in self.regimes if regime.windows >= WINDOWS_TO_JOIN]
        regimes = learned or self.regimes
        speeds = [rpm for rpm in (top_rpm, *(regime.rpm for regime in regimes)) if rpm]
        loads = [regime.load_pct for regime in regimes if regime.load_pct is not None]
        loudest = OperatingPoint(
            point.rpm or max(speeds, default=None),
            max(loads, default=None) if point.load_pct is None else point.load_pct,
        )
        if (nearest := min(regimes, key=lambda r: r.distance(loudest), default=None)) is None:
            return None
        is_near = nearest.distance(loudest) <= 1
        bound_db = nearest.usual_db if is_near else nearest.bounds_db(loudest, layout)[1]
        others_db = (regime.usual_db for regime in self._with_any_missing_value(point))
        loudest_db: Floats = np.fmax.reduce([bound_db, *others_db])
        loudest_db[:, layout.bands.start :] = np.nan
        return loudest_db

    def speed_heard(
        self, window: Window, stated: OperatingPoint, carried_db: Floats
    ) -> float | None:
        """The speed of the regime that sounds like this window: the stated one's, if it can be."""
        bands, own = window.layout.bands, self.own(stated) if self.knows(stated) else None
        others = [regime for regime in self.regimes if regime.windows >= WINDOWS_TO_JOIN]

        def misfit_db(regime: Regime, heard_db: Floats) -> float:
            departures_db = np.abs(heard_db - regime.usual_db[:, bands])
            seen_db = departures_db[departures_db == departures_db]
            return float(seen_db.sum()) / len(seen_db) if len(seen_db) else math.inf

        # A rise that stands goes along to any speed, so the window is also tried without it.
        for rise_db in (0, carried_db[:, bands]):
            heard_db = window.profile_db[:, bands] - rise_db
            if own and misfit_db(own, heard_db) <= _OTHER_SOUND_DB:
                return own.rpm
            misfits_db = {misfit_db(regime, heard_db): regime.rpm for regime in others}
            if min(misfits_db, default=math.inf) <= _SAME_SOUND_DB:
                return misfits_db[min(misfits_db)]
        return None

    def learn(
        self, window: Window, point: OperatingPoint, carried_db: Floats, is_usual: bool
    ) -> None:
        """Take a steady window. `is_usual` is false if it departs far from its regime.

        A new regime needs only a few windows. It is learned less the departure that the asset
        showed before, and within what its neighbour allows, so a new speed hides no fault.
        """
        regime = self.own(point) or self._open(point, window)
        if regime is None:
            return
        is_new, profile_db = regime.windows < WINDOWS_TO_JOIN, window.profile_db
        goes_on = is_usual and not self.is_learned
        wanted = (profile_db == profile_db) & (goes_on or regime.counts < WINDOWS_TO_JOIN)
        if np.count_nonzero(wanted):
            if self.is_learned:
                profile_db = profile_db - carried_db * (np.abs(carried_db) >= _CARRIED_DB)
            if is_new and self.settled_windows and (neighbour := self.nearest(point)):
                lowest_db, highest_db = neighbour.bounds_db(point, window.layout)
                profile_db = np.fmin(np.fmax(profile_db, lowest_db), highest_db)
            most_count = math.inf if self.settled_windows else _UNSETTLED_MEMORY
            steps_db = regime.average_in(profile_db, wanted, most_count)
            if goes_on and self.settled_windows:
                variance = self.spread_db**2
                self.spread_db = np.sqrt(variance + (steps_db**2 - variance) / self.settled_windows)
        regime.windows += 1

    def count(self, running_s: float, learning_s: float, learning_windows: int) -> None:
        """Let the time of learning pass."""
        self.learned_s += running_s
        self.learned_windows += 1
        few = min(WINDOWS_TO_JOIN, learning_windows // 2)
        if self.learned_s >= _UNSETTLED_SHARE * learning_s and self.learned_windows >= few:
            self.settled_windows += 1
        if self.learned_s >= learning_s and self.learned_windows >= learning_windows:
            self.finish(min_windows=few)

    def finish(self, min_windows: int) -> None:
        """End the learning. Regimes with at least so many windows count as learned."""
        self.is_learned = True
        for regime in self.regimes:
            if regime.windows >= min_windows:
                regime.windows = max(regime.windows, WINDOWS_TO_JOIN)
                seen = regime.counts >= min(min_windows, _UNSETTLED_MEMORY)
                regime.counts[seen] += WINDOWS_TO_JOIN

    def follow(self, trend: Trend, step_s: float, layout: Layout, most_db: float) -> None:
        """After a step of the trend, let the normal drift towards the present departure."""
        assert trend.now_db is not None
        shortest_s, longest_s = _DRIFT_RANGE_S
        share = min(
            1.0, step_s / min(max(_DRIFT_SHARE_OF_AGE * trend.age_s, shortest_s), longest_s)
        )
        steps_db = share * (trend.now_db - self.drift_db)
        self.drift_db += np.maximum(steps_db, _FALLING_SHARE * steps_db)
        np.clip(self.drift_db, -most_db, most_db, out=self.drift_db)
        self.drift_db[:, layout.impacts] = 0  # no weather makes a bearing strike

    def _with_any_missing_value(self, point: OperatingPoint) -> list[Regime]:
        """For a point that lacks the speed or the load, the regimes that it could be in."""

        def could_hold(regime: Regime) -> bool:
            load_pct = regime.load_pct if point.load_pct is None else point.load_pct
            completed = OperatingPoint(point.rpm or regime.rpm, load_pct)
            return regime.windows >= WINDOWS_TO_JOIN and regime.distance(completed) <= 1

        return list(filter(could_hold, self.regimes))

    def _has_lost_a_value(self, point: OperatingPoint) -> bool:
        """Such a point has no regime of its own, since that would mix all the others."""
        if point.rpm and point.load_pct is not None:
            return False
        has_lost_speed = point.rpm is None and any(regime.rpm for regime in self.regimes)
        fuller = (r for r in self._with_any_missing_value(point) if r.load_pct is not None)
        return has_lost_speed or (point.load_pct is None and any(fuller))

    def _open(self, point: OperatingPoint, window: Window) -> Regime | None:
        if self._has_lost_a_value(point) or len(self.regimes) >= _MOST_REGIMES:
            return None
        blank_db = np.full_like(window.profile_db, np.nan)
        self.regimes.append(Regime(point.rpm, point.load_pct, blank_db, np.zeros_like(blank_db)))
        self._found = None
        return self.regimes[-1]


def known(departures_db: Floats) -> Floats:
    """The same array, in which what is not known counts as no departure."""
    departures_db[np.isnan(departures_db)] = 0
    return departures_db


def _line_names(layout: Layout, asset: AssetSettings) -> list[str]:
    """They hold the stated speed, since a line that was learned at a wrong one was missed."""
    return [f"{s.fault} {s.component} {s.order:.4f} {asset.rpm}" for s in layout.signatures]
