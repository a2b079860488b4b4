"""An asset's past: its baselines and its life, and how a window departs from them."""

from dataclasses import dataclass, field

import numpy as np

from agent.detectors.contract import Departure
from agent.features.profile import LEVEL, Layout
from agent.features.window import OperatingPoint, Window
from agent.life.tracker import Life
from agent.monitoring.baseline import Baseline, known
from agent.monitoring.hold import Hold
from agent.monitoring.rescaling import Rescaling
from agent.settings import AssetSettings
from firmware_bridge.samples import Floats

# A sensor that is swapped and later put back finds its baseline again.
_MOST_BASELINES = 4
# Until its spread is known, only a rise this much larger than usual counts.
_LEARNING_ALLOWANCE_DB = 6.0
# Cold oil and cold clearances make a machine louder by up to about this much.
_COLD_ALLOWANCE_DB = 4.0
# Windows of a sound machine show a mean rise of up to about this.
_CALM_RISE_DB = 2.0


@dataclass
class History:
    baselines: list[Baseline] = field(default_factory=list)
    """One for each sample rate and number of channels. The last is in use."""
    life: Life = field(default_factory=Life)
    was_accepted: bool = False
    rescaling: Rescaling | None = None
    calm_level_db: float | None = None
    """Of the loudest channel, when nothing was last suspected."""

    def __post_init__(self) -> None:
        self._layout: Layout | None = None

    def baseline_for(self, window: Window, asset: AssetSettings) -> Baseline:
        if not (self.baselines and self.baselines[-1].suits(window)):
            others = [baseline for baseline in self.baselines if not baseline.suits(window)]
            own = [baseline for baseline in self.baselines if baseline.suits(window)]
            own = own or [Baseline.starting_with(window, asset)]
            self.baselines, self._layout = [*others, own[-1]][-_MOST_BASELINES:], None
            self.life.trend.restart()
            self.rescaling = None
        baseline = self.baselines[-1]
        if window.layout is not self._layout:
            self._layout = window.layout
            baseline.match_lines(window.layout, asset, self.life.trend)
        scale, before = window.block.scale or 1.0, baseline.scale
        if scale != before:
            baseline.scale = scale
            self.rescaling = Rescaling(scale / before, self.life.trend.age_s) if before else None
        if self.rescaling:
            self.rescaling.decide(baseline, window, self.carried_db)
        return baseline

    @property
    def carried_db(self) -> Floats:
        """The departure from the baseline that the asset has shown lately."""
        now_db = self.life.trend.now_db
        return np.zeros_like(self.baselines[-1].drift_db) if now_db is None else now_db

    def compare(
        self,
        window: Window,
        point: OperatingPoint,
        asset: AssetSettings,
        coldness: float,
        hold: Hold,
    ) -> Departure | None:
        """None until there is a baseline to compare with."""
        baseline = self.baselines[-1]
        usual_db = baseline.usual_db(point, window.layout, asset.top_rpm)
        if usual_db is None:
            return None
        allowance_db = (
            _COLD_ALLOWANCE_DB * coldness if baseline.is_learned else _LEARNING_ALLOWANCE_DB
        )
        # An allowance keeps a finding from being raised. It must not clear one each morning.
        allowance_db *= not hold.has_departed
        departures_db = known(window.profile_db - usual_db)
        over_normal_db = departures_db - baseline.drift_db
        over_normal_db -= allowance_db
        headroom_db = 0.0
        if self.calm_level_db is not None and not baseline.own(point):
            headroom_db = max(0.0, float(np.fmax.reduce(usual_db[:, LEVEL])) - self.calm_level_db)
        return Departure(
            departures_db,
            over_normal_db,
            window.layout.rises_db(over_normal_db),
            allowance_db,
            baseline.knows(point),
            headroom_db,
            baseline.spread_db,
            self.life.trend.recent_db if baseline.is_learned else None,
        )

    def learn(
        self,
        window: Window,
        point: OperatingPoint,
        departure: Departure | None,
        asset: AssetSettings,
        hold: Hold,
        running_s: float,
    ) -> None:
        """Take a steady window into the baseline, the trend and the drift."""
        baseline, trend, limits = self.baselines[-1], self.life.trend, asset.limits
        is_known = departure is not None and departure.is_exact
        if self.rescaling:
            self.rescaling.steady_windows += 1
        is_quiet = is_loud = False
        if departure and is_known:
            is_quiet = max(departure.over_start_db[:, LEVEL].tolist()) < -limits.level_change_db
            is_loud = max(departure.rises_db) >= limits.level_change_db or hold.has_departed
        if departure and hold.suspects_nothing and max(departure.rises_db) < _CALM_RISE_DB:
            self.calm_level_db = max(window.levels.typical_db.tolist())
        if not window.clipped:
            # A rise that is new and too small for a finding is more likely the load than damage.
            recent_db = trend.recent_db if hold.suspects_nothing else None
            carried_db = np.fmin(self.carried_db, np.inf if recent_db is None else recent_db)
            baseline.learn(window, point, carried_db, not (is_quiet or is_loud))
            if not (baseline.is_learned or is_loud):
                # A person has seen that the machine is settled, so a few windows are enough.
                learning_s = 0.0 if self.was_accepted else asset.delays.learning_s
                baseline.count(running_s, learning_s, asset.delays.learning_windows)
        # A half-learned regime says nothing about wear.
        if departure is None or (baseline.own(point) and not is_known):
            return
        # Against the loudest that could be, a departure is only a lower bound.
        least_db = -np.inf if is_known else self.carried_db
        if step_s := trend.step(np.maximum(departure.over_start_db, least_db), window.layout):
            if is_known and baseline.is_learned and hold.suspects_nothing:
                baseline.follow(trend, step_s, window.layout, limits.drift_db)
            normal_db = baseline.drift_db + departure.allowance_db
            self.life.measure(normal_db, window.layout, hold.findings)
