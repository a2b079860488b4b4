"""One asset, from blocks of samples to verdicts. It does no I/O, and time is passed in.

The live agent, the commands, the Python API and the benchmarks all drive this object, so what is
evaluated is what is deployed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from agent.detectors.contract import Facts
from agent.detectors.merging import detect
from agent.features.following import Follower
from agent.features.sensed import Sensed
from agent.features.sensor_check import Problems, in_words
from agent.features.sound import Signal, Sound
from agent.features.window import OperatingPoint, Window
from agent.messages.asset import Outlook, Verdict
from agent.messages.findings import Finding, Notice
from agent.models.model import Model
from agent.models.prediction import Prediction
from agent.monitoring.history import History
from agent.monitoring.hold import Hold, Latch, Track
from agent.monitoring.notices import UNKNOWN_SPEED, unchecked, waits_for_turns
from agent.monitoring.running import Activity, Running
from agent.monitoring.states import Causes
from agent.monitoring.windows import SignalWatch, StrokeWindower, Windower, window_length
from agent.points import places_by_channel
from agent.settings import AssetSettings
from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block


class Cut(NamedTuple):
    """A window that is ready to be measured."""

    sensed: Sensed
    signal: Signal


class Result(NamedTuple):
    window: Window
    prediction: Prediction
    found: list[Notice | Finding]
    """What this window showed by itself, before it was held steady."""
    verdict: Verdict
    life: Outlook


@dataclass
class _Stored:
    history: History = field(default_factory=History)
    tracks: list[Track] = field(default_factory=list)
    coldness: float = 0.0


_STORED = TypeAdapter(_Stored)


class Monitor:
    history: History
    _hold: Hold

    def __init__(
        self,
        asset: AssetSettings,
        model: Model,
        learns: bool = True,
        follows: bool = True,
        stagger_s: float = 0.0,
    ) -> None:
        """With `learns` off, the baseline is only what it is taught, and never `learning`.

        With `follows` off, no window's prediction owes anything to the ones before it.
        The windows of a stream begin `stagger_s` after it does.
        """
        self._follows = follows
        self.asset = asset
        self.model = model
        self._load_pct = asset.load_pct
        self.kinematics = Kinematics.of(asset)
        self._learns = learns
        self._windower = (
            StrokeWindower(asset.trigger)
            if asset.trigger
            else Windower(self.window_length, asset.snapshot_every_s, stagger_s)
        )
        self._watch = SignalWatch(asset)
        self._running = Running(asset)
        self._follower = Follower(self.kinematics, asset.rpm_range)
        self.channel_counts: tuple[int, ...] = ()
        """Of each of the asset's sources, where it has several."""
        self._clipping = Latch()
        self._clipped: Problems = {}
        self._dead: Problems = {}
        self._ended_s: float | None = None
        self._was_running = False
        self._unlike_history: str | None = None
        self._resume(_Stored())

    def forget(self) -> Verdict:
        """Start anew, as after a repair."""
        self._resume(_Stored())
        self._follower.forget()
        return self._verdict(Causes(is_learning=True))

    def accept(self) -> Verdict:
        """Learn the present vibration as normal, and keep the life."""
        self.history.life.accept(self._hold.findings)
        self.history = History(life=self.history.life, was_accepted=True)
        self._hold = self._hold.without_the_past()
        return self._verdict(Causes(is_learning=True))

    def report_speed(self, rpm: float | None) -> None:
        """What a speed feed says. None is a feed that has failed."""
        self._running.reported_rpm, self._running.is_fed = rpm, True

    def report_load(self, load_pct: float | None) -> None:
        self._load_pct = load_pct

    @property
    def problems(self) -> list[str]:
        """What somebody has to mend in the measurement."""
        return [*self._dead.values(), *filter(None, [self._running.speed_problem])]

    def window_length(self, sample_rate_hz: float) -> int:
        rpm, heard, rpm_range = self._running.rpm, self._follower.speed, self.asset.rpm_range
        if rpm_range and not rpm:
            rpm = round(60 * heard.shaft_hz) if heard else rpm_range[0]
        return window_length(sample_rate_hz, rpm, self.kinematics)

    @property
    def next_end_sample(self) -> int:
        return self._windower.next_end_sample

    def push(self, block: Block) -> list[Result]:
        """One result for each window that this block completes."""
        return list(self.results(block))

    def results(self, block: Block) -> Iterator[Result]:
        """As `push`, with the features of only one window in memory at a time."""
        return map(self._result, self.cut(block))

    def run(self, blocks: Iterable[Block]) -> Iterator[Result]:
        """Judge a whole snapshot or recording. One that is shorter than a window is one window."""
        for block in blocks:
            yield from self.results(block)
        yield from map(self._result, map(self._sense, self._windower.finish()))

    def cut(self, block: Block) -> Iterator[Cut]:
        """The first of the steps of `push`, which the live agent takes for many assets at once.

        The others are `sounds_together`, `measure`, the model's `predict` and `judge`.
        Raises InputError where the stream does not suit the asset.
        """
        self._watch.see(block, self.window_length(block.sample_rate_hz) / block.sample_rate_hz)
        return map(self._sense, self._windower.push(block))

    def measure(self, sensed: Sensed, sound: Sound) -> Window:
        if not self._follows:
            self._follower.forget()
        features = self._follower.features(sensed.vibration, sound, sensed.rpm, sensed.is_tracked)
        if self.asset.snapshot_every_s and isinstance(self._windower, Windower):
            self._windower.snapshot_s = self._follower.longest_span_s
        return Window.of(sensed, features, self.asset, self.kinematics, self._load_pct)

    def judge(self, window: Window, prediction: Prediction) -> Result:
        block, history, running = window.block, self.history, self._running
        gap_s = 0.0 if self._ended_s is None else max(0.0, block.start_s - self._ended_s)
        baseline = history.baseline_for(window, self.asset)
        activity = running.judge(window, baseline, history.carried_db, gap_s)
        point = window.point if activity.knows_regime else window.point._replace(rpm=None)
        found: list[Notice | Finding] = []
        if activity.is_running:
            # Between two snapshots of a running machine, it has run.
            running_s = block.duration_s + gap_s * self._was_running
            history.life.trend.age_s += running_s
            if activity.is_judged:
                found = self._follow(window, prediction, activity, point, running_s)
        # What a stop or a dead channel left in the averages and spans is not the machine's.
        if not activity.is_running or activity.dead.keys() != self._dead.keys():
            self._follower.forget()
        self._ended_s, self._was_running = block.start_s + block.duration_s, activity.is_running
        self._dead = activity.dead
        partial = [in_words(activity.dead | (self._clipped if self._clipping.closed else {}))]
        partial.append(running.speed_problem if self.asset.tachometer else None)
        causes = Causes(
            activity.sensor_problem,
            activity.stop_reason,
            "; ".join(filter(None, partial)) or None,
            self._learns and not baseline.is_learned,
        )
        verdict = self._verdict(
            causes,
            self._notices(window, activity, partial[0]),
            baseline=baseline.is_learned and baseline.knows(point),
            familiar=prediction.familiar,
            rpm=self._rpm_to_show(window, activity),
        )
        return Result(window, prediction, found, verdict, self.outlook())

    def teach(self, window: Window) -> None:
        """Learn from a window that the user vouches for. Call `end_teaching` after the last."""
        baseline = self.history.baseline_for(window, self.asset)
        baseline.settled_windows += 1
        baseline.learn(window, window.point, self.history.carried_db, is_usual=True)

    def end_teaching(self) -> None:
        for baseline in self.history.baselines:
            baseline.finish(min_windows=1)

    def check_signal(self, silent_s: float, source_problem: str | None = None) -> Verdict | None:
        """A verdict if the signal is lost. `silent_s` is the time since the source last spoke."""
        if silent_s > SILENCE_S:
            return self.lose_signal(source_problem or "the source is silent")
        if self._watch.problem:
            return self.lose_signal(self._watch.problem)
        if self._watch.is_starved:
            return self._verdict(Causes("so many samples are lost that no whole window is left"))
        return None

    def lose_signal(self, reason: str) -> Verdict:
        """What comes next will not be joined to what came before."""
        self._windower.discard()
        self._ended_s, self._watch.since_window_s = None, 0.0
        return self._verdict(Causes(reason))

    def outlook(self) -> Outlook:
        limits, card = self.asset.limits, self.model.card.life
        return self.history.life.outlook(card, self._hold.findings, limits, self._unlike_history)

    def to_json(self) -> Any:
        """What has to outlive a restart."""
        tracks = list(self._hold.tracks.values())
        stored = _Stored(self.history, tracks, self._running.coldness)
        return _STORED.dump_python(stored, mode="json")

    def restore(self, saved: Any) -> None:
        """Raises ValueError if it is damaged."""
        self._resume(_STORED.validate_python(saved))

    def _resume(self, stored: _Stored) -> None:
        self.history = stored.history
        self._hold = Hold(self.asset.delays, stored.tracks)
        self._running.coldness = stored.coldness
        self._recognised, self._recognised_by = Latch(), self.model.id

    def _sense(self, block: Block) -> Cut:
        self._watch.since_window_s = 0.0
        sensed = Sensed.of(block, self.asset, self._running.rpm, self._running.reported_rpm)
        return Cut(sensed, self._follower.signal(sensed.vibration, sensed.rpm))

    def _result(self, cut: Cut) -> Result:
        window = self.measure(cut.sensed, Sound.of(cut.signal))
        return self.judge(window, *self.model.predict([window.features]))

    def _follow(
        self,
        window: Window,
        prediction: Prediction,
        activity: Activity,
        point: OperatingPoint,
        running_s: float,
    ) -> list[Notice | Finding]:
        """Take a window of the running machine into the findings, the baseline and the life."""
        history, hold, running, delays = self.history, self._hold, self._running, self.asset.delays
        baseline = history.baselines[-1]
        window = window.without(activity.dead, lines=not activity.knows_speed)
        prediction = prediction.without(bool(activity.dead), not activity.knows_speed)
        departure = history.compare(window, point, self.asset, running.coldness, hold)
        # A model that was trained elsewhere finds every new machine strange, so while the agent
        # learns, the model must first have recognised this one.
        if self._recognised_by != self.model.id:
            self._recognised, self._recognised_by = Latch(), self.model.id
        self._recognised.update(prediction.familiar, delays.raise_windows, clear_windows=2**31)
        counts = self.channel_counts or (len(window.block.samples),)
        facts = Facts(
            self.asset,
            self.kinematics,
            places_by_channel(self.asset.points, counts, self.asset.pulse_channel),
            window,
            prediction,
            departure if activity.is_steady else None,
            hold.findings,
            activity.is_steady,
            activity.knows_speed,
            running.since_start_s < delays.settling_s,
            not baseline.is_learned and (self._recognised.closed or not self._learns),
        )

        found = [item for item in detect(facts) if item.channel not in activity.dead]
        hold.update(
            found,
            running_s,
            running_s - window.block.duration_s,
            lambda one: activity.could_show(one) and not waits_for_turns(window, one),
        )
        self._clipping.update(bool(window.clipped), delays.raise_windows, delays.raise_windows)
        self._clipped = window.clipped or self._clipped
        if activity.is_steady and (self._learns or baseline.is_learned):
            history.learn(window, point, departure, self.asset, hold, running_s)
        history.life.note(hold.findings)
        self._unlike_history = None
        if scope := self.model.life_scope:
            usual = baseline.usual_regime(point)
            age_s = history.life.trend.age_s
            self._unlike_history = scope.difference(
                point.rpm, usual.level_db if usual else None, age_s
            )
        return found

    def _notices(
        self, window: Window, activity: Activity, channel_problem: str | None
    ) -> list[Notice]:
        notices = []
        if channel_problem and not activity.sensor_problem:
            notices.append(Notice(kind="sensor", summary=channel_problem))
        if self._running.speed_problem:
            notices.append(Notice(kind="speed", summary=self._running.speed_problem))
        elif self._running.lacks_speed(window, activity):
            notices.append(UNKNOWN_SPEED)
        if rescaling := self.history.rescaling:
            notices += rescaling.notices(self.history.life.trend.age_s)
        if self._unlike_history:
            notices.append(Notice(kind="life", summary=self._unlike_history))
        return [*notices, *unchecked(window, self.asset)]

    def _rpm_to_show(self, window: Window, activity: Activity) -> float | None:
        """A speed that is only stated is not shown for a machine that does not run."""
        if activity.is_running:
            return window.rpm if activity.knows_speed else None
        return window.reported_rpm if self._running.is_fed else None

    def _verdict(self, causes: Causes, notices: Iterable[Notice] = (), **details: Any) -> Verdict:
        findings = self._hold.findings
        state, reason = causes.state(findings)
        return Verdict(
            state=state,
            fault=findings[0].fault if findings else None,
            confidence=findings[0].confidence if findings else None,
            findings=findings,
            notices=[*self._hold.notices, *notices],
            reason=reason,
            model=self.model.id,
            **details,
        )
