"""Whether the machine runs, and at what speed.

The speed feed or the tachometer, the level and the shape of the spectrum are each checked against
the others.
"""

import math
from collections import deque
from typing import NamedTuple

from agent.features.profile import LEVEL
from agent.features.sensor_check import Problems, in_words
from agent.features.speed import SURE
from agent.features.stillness import is_featureless, is_sensor_noise
from agent.features.window import OperatingPoint, Window, is_same_speed
from agent.messages.findings import Finding, LineEvidence, Notice, ShapeEvidence
from agent.monitoring.baseline import Baseline
from agent.monitoring.regime import Regime
from agent.settings import AssetSettings
from firmware_bridge.samples import Floats

# Load alone does not halve the level, so a machine within this of its usual level is running.
_RUNNING_DROP_DB = 6.0
# With no baseline, this is more than a stopped machine picks up from its neighbours.
_SURELY_RUNNING_G = 0.1
# Over three windows, a steady machine stays within this level and this ratio of speeds.
_STEADY_WINDOWS, _STEADY_DB, _STEADY_SPEED_RATIO = 3, 3.0, 1.04
# Each steady second earns back this much of `settling_s`, so a machine that is unsteady for more
# than a fifth of the time is judged all the time.
_EARNED_SHARE = 0.25
# A feed may run ahead of the machine or lag behind it by a few seconds.
_FEED_LAG_S = 10.0
# Regimes that are closer in speed than this may well sound alike.
_OTHER_SPEED_RATIO = 1.2
# Oil and clearances cool within about an hour, and are warm again within half of that.
_COOLING_S, _WARMING_S = 3600.0, 1800.0
# Windows of a stream follow one another at once, and snapshots do not.
_STREAM_GAP_S = 1.0


class Activity(NamedTuple):
    """What the machine was doing during one window."""

    dead: Problems
    stop_reason: str | None = None
    sensor_problem: str | None = None
    """Why no channel can be judged."""
    is_steady: bool = False
    """Only steady windows feed the baseline and the trend."""
    is_judged: bool = False
    knows_speed: bool = True
    """Well enough to name faults."""
    knows_regime: bool = True
    """Harmonics can lock at a wrong speed, so choosing what to compare with takes more."""

    @property
    def is_running(self) -> bool:
        return not (self.stop_reason or self.sensor_problem)

    def could_show(self, item: Notice | Finding) -> bool:
        """Whether its absence from this window means anything."""
        if item.channel in self.dead or not self.is_steady:
            return False
        if item.is_against_baseline:
            return self.knows_regime  # the loudest regime, which stands in otherwise, hides a rise
        by_lines = isinstance(item, Finding) and isinstance(
            item.evidence, LineEvidence | ShapeEvidence
        )
        return self.knows_speed or not by_lines


class Running:
    def __init__(self, asset: AssetSettings) -> None:
        self.reported_rpm = asset.rpm
        self.is_fed = asset.tachometer is not None
        """Whether something measures the speed. Otherwise it is only the config's."""
        self.speed_problem: str | None = None
        self.coldness = 0.0
        """From 0 when it is warm to 1 after a long stop."""
        self.since_start_s = math.inf
        self._asset = asset
        self._likely_rpm = asset.rpm
        self._doubted_rpm: float | None = None
        self._doubted_s = self._told_rpm = 0.0
        self._unsteady_s = 0.0
        self._latest: deque[tuple[float, float]] = deque(maxlen=_STEADY_WINDOWS)
        self._was_running = self._was_quiet = False

    @property
    def rpm(self) -> float | None:
        """The speed to measure the next window at."""
        is_believed = self._turns(self.reported_rpm) and not self._is_doubted(self.reported_rpm)
        if is_believed:
            return self.reported_rpm
        return None if self._asset.rpm_range else self._likely_rpm

    def lacks_speed(self, window: Window, activity: Activity) -> bool:
        if self._asset.rpm_range:
            return activity.is_running and not activity.knows_speed
        return self.is_fed and window.reported_rpm is None

    def judge(
        self, window: Window, baseline: Baseline, carried_db: Floats, gap_s: float
    ) -> Activity:
        """`gap_s` is the time since the last window, and `carried_db` the departure that stands."""
        if len(window.dead) == len(window.profile_db):
            return Activity(window.dead, sensor_problem=in_words(window.dead))
        if window.block.is_stroke:
            return Activity(window.dead, is_steady=True, is_judged=True)
        if self._asset.tachometer:
            self.reported_rpm = window.reported_rpm
        elapsed_s = gap_s + window.block.duration_s
        if gap_s > _STREAM_GAP_S:
            self._latest.clear()
        activity = self._activity(window, baseline, carried_db, elapsed_s)
        if activity.stop_reason:
            self.coldness = min(1.0, self.coldness + elapsed_s / _COOLING_S)
            self.since_start_s = 0.0
        elif activity.is_running:
            self.coldness *= math.exp(-elapsed_s / _WARMING_S)
            self.since_start_s += elapsed_s
        self._was_running = activity.is_running
        return activity

    def _activity(
        self, window: Window, baseline: Baseline, carried_db: Floats, elapsed_s: float
    ) -> Activity:
        reported, limits = window.reported_rpm, self._asset.limits
        usual = baseline.usual_regime(window.point)
        drops_db = _drops_db(window, usual)
        still = [
            channel
            for channel, drop_db in drops_db.items()
            if drop_db >= limits.stopped_drop_db
            or is_sensor_noise(window, channel)
            or (drop_db >= _RUNNING_DROP_DB and is_featureless(window, channel))
        ]
        follows_running = self._was_running and bool(self._latest) and not self._was_quiet
        self._was_quiet = len(still) == len(drops_db)
        (same_speed, same_level), dead = self._steadiness(window), window.dead
        is_steady = same_speed and same_level
        runs = any(
            drop_db < _RUNNING_DROP_DB
            if usual
            else bool(window.block.scale) and window.levels.rms_g[channel] >= _SURELY_RUNNING_G
            for channel, drop_db in drops_db.items()
            if channel not in still
        )
        if reported is not None and not self._turns(reported):
            if self.is_fed and not (runs or self._was_quiet):
                runs = bool(
                    baseline.speed_heard(window, window.point._replace(rpm=None), carried_db)
                )
            if not (self.is_fed and runs):
                return self._stopped(dead, "the shaft stands still")
        if self._was_quiet:
            usual_rpm = (usual and usual.rpm) or self._asset.top_rpm or 0.0
            if self.is_fed and reported and 2 * reported >= usual_rpm:
                return self._unfelt(dead, reported, elapsed_s)
            # At a crawl, a machine is far quieter than usual and still worth judging.
            if not (self.is_fed and reported) or all(is_featureless(window, c) for c in still):
                if follows_running:
                    return Activity(dead)  # one quiet window in a stream is not yet a stop
                return self._stopped(dead, "the sensor feels no running machine")
        elif runs:
            loose = (c for c in still if drops_db[c] >= limits.stopped_drop_db)
            dead = dead | {c: f"channel {c} hardly feels the running machine" for c in loose}
        knows_speed, knows_regime = self._check_speed(window, baseline, carried_db, elapsed_s)
        settling_s = self._asset.delays.settling_s
        change_s = window.block.duration_s * (-_EARNED_SHARE if is_steady else 1)
        self._unsteady_s = min(max(0.0, self._unsteady_s + change_s), 2 * settling_s)
        is_steady = is_steady or self._unsteady_s >= settling_s
        # Order tracking keeps a window sharp while the speed changes.
        is_tracked = self._asset.tachometer or _heard_rpm(window)
        is_judged = is_steady or same_speed or bool(is_tracked and knows_speed)
        return Activity(dead, None, None, is_steady, is_judged, knows_speed, knows_regime)

    def _stopped(self, dead: Problems, reason: str) -> Activity:
        self.speed_problem, self._doubted_s = None, 0.0
        return Activity(dead, stop_reason=reason)

    def _unfelt(self, dead: Problems, reported_rpm: float, elapsed_s: float) -> Activity:
        self._doubted_s += elapsed_s
        if self._doubted_s >= _FEED_LAG_S:
            problem = (
                f"the {self._feed} says {reported_rpm:.0f} rpm, but the sensor hardly feels it"
            )
            return Activity(dead, sensor_problem=problem)
        return Activity(dead, None if self._was_running else "the sensor feels no running machine")

    def _steadiness(self, window: Window) -> tuple[bool, bool]:
        """Whether the latest windows had the same speed, and the same level."""
        levels_db = window.levels.typical_db.tolist()
        loudest_db = max(db for channel, db in enumerate(levels_db) if channel not in window.dead)
        self._latest.append((loudest_db, window.point.rpm or 1.0))
        louds_db, speeds = zip(*self._latest, strict=True)
        same_speed = max(speeds) <= _STEADY_SPEED_RATIO * min(speeds)
        return same_speed, max(louds_db) - min(louds_db) <= _STEADY_DB

    def _check_speed(
        self, window: Window, baseline: Baseline, carried_db: Floats, elapsed_s: float
    ) -> tuple[bool, bool]:
        """Whether a running machine was measured at its true speed, and whether that is certain."""
        reported, used, speed = window.reported_rpm, window.point.rpm, window.features.speed
        if self._asset.rpm_range and reported is None:
            self.speed_problem = None
            return bool(used), bool(used) or not any(regime.rpm for regime in baseline.regimes)
        sure = _heard_rpm(window)
        if sure and reported and self._turns(reported) and not is_same_speed(sure, reported):
            self._note_other_speed(sure, reported, elapsed_s)
            # A feed that is wrong may stand for several speeds, which are no one regime.
            if self.is_fed:
                return True, False
        elif not self.is_fed:
            self._doubted_s = max(0.0, min(self._doubted_s, _FEED_LAG_S) - elapsed_s)
            self.speed_problem = self.speed_problem if self._doubted_s else None
        if not self.is_fed:
            return True, True
        stated = OperatingPoint(reported, window.point.load_pct)
        is_confirmed = used == reported and speed and speed.locked and not baseline.knows(stated)
        heard = reported if is_confirmed else baseline.speed_heard(window, stated, carried_db)
        if reported and self._turns(reported):
            # With nothing to go by, a value that was found wrong stays so until it changes.
            is_wrong = not _is_near(heard, reported) if heard else self._is_doubted(reported)
            if not is_wrong:
                self._likely_rpm, self._doubted_rpm = reported, None
                self.speed_problem, self._doubted_s = None, 0.0
                return used == reported, used == reported
        self._doubted_rpm, self._doubted_s = reported, self._doubted_s + elapsed_s
        if heard and not _is_near(heard, self._likely_rpm, _STEADY_SPEED_RATIO):
            self._likely_rpm = heard
        if reported is not None and self._doubted_s >= _FEED_LAG_S:
            truth = "runs at another speed" if self._turns(reported) else "runs"
            self.speed_problem = (
                f"the {self._feed} says {reported:.0f} rpm, but the machine {truth}"
            )
        is_locked = bool(used != reported and speed and speed.is_sure)
        return is_locked, _is_near(heard, used, _STEADY_SPEED_RATIO)

    def _note_other_speed(self, heard_rpm: float, reported_rpm: float, elapsed_s: float) -> None:
        self._doubted_s += elapsed_s
        if self._doubted_s < min(_FEED_LAG_S, self._asset.delays.settling_s):
            return
        # The words stay the same while the speed wavers, so that they are sent only once.
        if not (self.speed_problem and _is_near(heard_rpm, self._told_rpm, _STEADY_SPEED_RATIO)):
            self._told_rpm = heard_rpm
        self.speed_problem = (
            f"the {self._feed if self.is_fed else 'config'} says {reported_rpm:.0f} rpm, but the "
            f"signal fits {self._told_rpm:.0f}; mend that, or declare the shaft that turns so fast"
        )

    @property
    def _feed(self) -> str:
        return "tachometer" if self._asset.tachometer else "speed feed"

    def _turns(self, rpm: float | None) -> bool:
        return rpm is not None and rpm > self._asset.limits.stopped_below_rpm

    def _is_doubted(self, rpm: float | None) -> bool:
        return _is_near(rpm, self._doubted_rpm, _STEADY_SPEED_RATIO)


def _heard_rpm(window: Window) -> float | None:
    """The speed that the signal itself shows beyond doubt."""
    speed = window.features.other_speed or window.features.speed
    return window.rpm if speed and speed.certainty >= SURE else None


def _is_near(rpm: float | None, other: float | None, ratio: float = _OTHER_SPEED_RATIO) -> bool:
    return bool(rpm and other and 1 / ratio <= rpm / other <= ratio)


def _drops_db(window: Window, usual: Regime | None) -> dict[int, float]:
    """How far each live channel is under its usual level. It is 0 where that is not known."""
    levels_db = window.levels.typical_db.tolist()
    usual_db = usual.usual_db[:, LEVEL].tolist() if usual else levels_db
    pairs = enumerate(zip(levels_db, usual_db, strict=True))
    return {c: max(0.0, known - level) for c, (level, known) in pairs if c not in window.dead}
