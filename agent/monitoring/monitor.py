"""One asset, from blocks of samples to verdicts. It does no I/O, and time is passed in.

The live agent, the commands, the Python API and the benchmarks all drive this object, so what is
evaluated is what is deployed.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from agent.detectors.contract import Facts
from agent.detectors.merging import detect
from agent.features.window import Window
from agent.life.tracker import LifeTracker
from agent.messages.asset import Outlook, Verdict
from agent.models.model import Model
from agent.models.prediction import Prediction
from agent.monitoring.baseline import Baseline
from agent.monitoring.hold import FindingHold, Latch
from agent.monitoring.states import Causes
from agent.monitoring.windows import SignalWatch, StrokeWindower, Windower, window_length
from agent.settings import AssetSettings
from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block

# Windows that follow one another are this close, allowing for rounding.
_SAME_MOMENT_S = 1e-6


class Result(NamedTuple):
    window: Window
    prediction: Prediction
    verdict: Verdict
    life: Outlook


class Monitor:
    def __init__(self, asset: AssetSettings, model: Model, learns: bool = True) -> None:
        """With `learns` off, the baseline is only what it is taught, and never `learning`."""
        self.asset = asset
        self.model = model
        self.rpm = asset.rpm
        self.load_pct = asset.load_pct
        self.kinematics = Kinematics.of(asset)
        self._learns = learns
        self._windower = (
            StrokeWindower(asset.trigger)
            if asset.trigger
            else Windower(self.window_length, asset.snapshot_every_s)
        )
        self._watch = SignalWatch(asset)
        self._clipping = Latch()
        self._clipping_reason: str | None = None
        self._ran_until_s: float | None = None
        """Where the last window ended, if the machine was running in it."""
        self.forget()

    def forget(self) -> Verdict:
        """Start anew, as after a repair."""
        self.baseline = Baseline(self.asset.limits, self.asset.delays)
        self.life = LifeTracker(self.asset.limits)
        self._hold = FindingHold(self.asset.delays)
        self._recognised = Latch()
        return self._verdict(Causes(is_learning=True))

    def window_length(self, sample_rate_hz: float) -> int:
        rpm = self.rpm if (self.rpm or 0) > self.asset.limits.stopped_below_rpm else None
        return window_length(sample_rate_hz, rpm, self.kinematics)

    @property
    def next_end_sample(self) -> int:
        return self._windower.next_end_sample

    def push(self, block: Block) -> list[Result]:
        """One result for each window that this block completes."""
        return list(self.results(block))

    def results(self, block: Block) -> Iterator[Result]:
        """As `push`, with the features of only one window in memory at a time."""
        return map(self._predict_and_judge, self.windows(block))

    def run(self, blocks: Iterable[Block]) -> Iterator[Result]:
        """Judge a whole snapshot or recording. One that is shorter than a window is one window."""
        for block in blocks:
            yield from self.results(block)
        yield from map(self._predict_and_judge, map(self._measure, self._windower.finish()))

    def windows(self, block: Block) -> Iterator[Window]:
        """The first half of `push`. The live agent predicts for many assets at once, then judges.

        Raises InputError where the stream does not suit the asset.
        """
        self._watch.see(block, self.window_length(block.sample_rate_hz) / block.sample_rate_hz)
        return map(self._measure, self._windower.push(block))

    def judge(self, window: Window, prediction: Prediction) -> Result:
        ran_until_s, self._ran_until_s = self._ran_until_s, None
        gap_s = None if ran_until_s is None else max(0.0, window.block.start_s - ran_until_s)
        has_baseline, quiet = self.baseline.covers(window.point), self.baseline.is_quiet(window)
        sensor_problem, stop_reason = self._why_idle(window, quiet, gap_s)
        if not (sensor_problem or stop_reason or (quiet and not window.block.is_stroke)):
            # Between two snapshots of a running machine, it has run.
            self._follow(window, prediction, window.block.duration_s + (gap_s or 0.0))
            self._ran_until_s = window.block.start_s + window.block.duration_s
        causes = Causes(
            sensor_problem,
            stop_reason,
            self._clipping_reason if self._clipping.closed else None,
            self._learns and not self.baseline.knows_sensor(window.point),
        )
        verdict = self._verdict(
            causes, baseline=has_baseline, familiar=prediction.familiar, rpm=window.rpm
        )
        return Result(window, prediction, verdict, self.outlook())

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
        self._ran_until_s, self._watch.since_window_s = None, 0.0
        return self._verdict(Causes(reason))

    def outlook(self) -> Outlook:
        return self.life.outlook(self.model.card.life, self._hold.standing)

    def to_json(self) -> dict[str, Any]:
        """What has to outlive a restart."""
        return {
            "baseline": self.baseline.to_json(),
            "findings": self._hold.to_json(),
            "life": self.life.to_json(),
        }

    def restore(self, saved: dict[str, Any]) -> None:
        self.baseline.restore(saved["baseline"])
        self._hold.restore(saved["findings"])
        self.life.restore(saved["life"])

    def _measure(self, block: Block) -> Window:
        window = Window.of(block, self.asset, self.kinematics, self.rpm, self.load_pct)
        if self.asset.tachometer:
            self.rpm = window.point.rpm or self.asset.rpm
        self._watch.since_window_s = 0.0
        return window

    def _predict_and_judge(self, window: Window) -> Result:
        return self.judge(window, *self.model.predict([window.features]))

    def _why_idle(
        self, window: Window, quiet: bool | None, gap_s: float | None
    ) -> tuple[str | None, str | None]:
        """What is wrong with the sensor, or else why the machine counts as stopped."""
        rpm, tachometer = window.point.rpm, self.asset.tachometer
        if window.dead_sensor:
            return window.dead_sensor, None
        if rpm is not None and rpm <= self.asset.limits.stopped_below_rpm:
            if tachometer and quiet is False:
                return "the machine runs but the tachometer is silent", None
            return None, "the shaft stands still"
        # One quiet window in a stream is not yet a stop.
        if not quiet or window.block.is_stroke or (gap_s is not None and gap_s < _SAME_MOMENT_S):
            return None, None
        if tachometer:
            return "the shaft turns but the sensor hardly feels it", None
        return None, "the level is far below the running level"

    def _follow(self, window: Window, prediction: Prediction, running_s: float) -> None:
        """Take a window of the running machine into the baseline, the trend and the findings."""
        baseline, point, delays = self.baseline, window.point, self.asset.delays
        normal, was_covered = baseline.normal(point), baseline.covers(point)
        if self._learns:
            teachable = not (window.clipping or self._hold.change_stands)
            if teachable and baseline.learn(window, running_s):
                self.life = LifeTracker(self.asset.limits)
            self.life.trend.update(window.levels.bands_db, point, running_s)
        # A model that was trained elsewhere finds every new machine strange, so while the agent
        # learns, the model must first have recognised this one.
        self._recognised.update(prediction.familiar, delays.raise_windows, clear_windows=2**31)
        trend = self.life.trend if self._learns and baseline.knows_sensor(point) else None
        expected = not baseline.covers(point) and (self._recognised.closed or not self._learns)
        facts = Facts(self.asset, self.kinematics, window, prediction, normal, trend, expected)
        self._hold.update(detect(facts), running_s, was_covered or not baseline.knows_sensor(point))
        self._clipping.update(bool(window.clipping), delays.raise_windows, delays.raise_windows)
        self._clipping_reason = window.clipping or self._clipping_reason
        self.life.note(self._hold.standing)

    def _verdict(self, causes: Causes, **details: Any) -> Verdict:
        findings = self._hold.standing
        state, reason = causes.state(findings)
        return Verdict(
            state=state,
            fault=findings[0].fault if findings else None,
            confidence=findings[0].confidence if findings else None,
            findings=findings,
            reason=reason,
            model=self.model.id,
            **details,
        )
