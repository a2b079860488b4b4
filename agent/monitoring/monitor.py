"""One asset, from blocks of samples to verdicts. It does no I/O and has no clock.

The live agent, `analyze`, `predict`, `life replay` and the benchmarks all drive this object, so
what is evaluated is what is deployed.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from agent.findings import Finding
from agent.life.tracker import LifeTracker, Outlook
from agent.models.model import Model
from agent.models.site_head import Opinion
from agent.monitoring.baseline import Baseline
from agent.monitoring.hold import FindingHold, Latch
from agent.monitoring.reading import Measurement, Reading, interpret, measure
from agent.monitoring.strokes import StrokeWindower
from agent.monitoring.verdict import State, Verdict
from agent.monitoring.windows import Windower, window_length
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block

_SAME_MOMENT_S = 1e-6


@dataclass(frozen=True)
class Assessment:
    reading: Reading
    verdict: Verdict
    outlook: Outlook


class Monitor:
    def __init__(self, asset: AssetSettings, model: Model, learns: bool = True) -> None:
        """With `learns` off, the baseline is only what it is taught, and never `learning`."""
        self.asset = asset
        self.model = model
        self.rpm = asset.rpm
        self.load_pct = asset.load_pct
        self._learns = learns
        self._kinematics = Kinematics.of(asset)
        self._windower = (
            StrokeWindower(asset.trigger)
            if asset.trigger
            else Windower(self.window_length, asset.snapshot_every_s)
        )
        self._clipping = Latch()
        self._clipping_reason: str | None = None
        self._last: Assessment | None = None
        self._last_was_running = False
        self.forget()

    def forget(self) -> None:
        """Start anew, as after a repair."""
        self.baseline = Baseline(self.asset.limits, self.asset.delays)
        self._hold = FindingHold(self.asset.delays)
        self._recognised = Latch()
        self._life = LifeTracker(self.asset.limits)

    def window_length(self, sample_rate_hz: float) -> int:
        rpm = self.rpm if (self.rpm or 0) > self.asset.limits.stopped_below_rpm else None
        return window_length(sample_rate_hz, rpm, self._kinematics)

    @property
    def next_end_sample(self) -> int:
        return self._windower.next_end_sample

    def push(self, block: Block) -> list[Assessment]:
        """One assessment for each window that this block completes."""
        return [self._assess(self._measure(window)) for window in self._windower.push(block)]

    def finish(self) -> list[Assessment]:
        """End a snapshot or a recording; one shorter than a window is judged whole."""
        return [self._assess(self._measure(window)) for window in self._windower.finish()]

    def measure(self, block: Block) -> list[Measurement]:
        """With `conclude`, the halves of `push`, so that a model can judge assets together."""
        return [self._measure(window) for window in self._windower.push(block)]

    def conclude(self, measurement: Measurement, opinion: Opinion) -> Assessment:
        trained = self.model.card.site is not None
        reading = interpret(measurement, opinion, trained, self.asset, self._kinematics)
        idle = self._idle_verdict(reading)
        self._last = Assessment(reading, idle or self._running_verdict(reading), self.outlook())
        self._last_was_running = idle is None
        return self._last

    def outlook(self) -> Outlook:
        return self._life.outlook(self.model.card.life, self._hold.standing())

    def run(self, blocks: Iterable[Block]) -> Iterator[Assessment]:
        """Push a whole snapshot or recording, and finish it."""
        for block in blocks:
            yield from self.push(block)
        yield from self.finish()

    def interrupt(self) -> None:
        """Nothing that comes next joins on to what came before."""
        self._windower.discard()
        self._last, self._last_was_running = None, False

    def without_signal(self, reason: str) -> Verdict:
        return Verdict(State.SENSOR_FAULT, self._hold.standing(), reason=reason)

    def to_json(self) -> dict[str, Any]:
        """What has to outlive a restart."""
        parts: dict[str, Baseline | FindingHold | LifeTracker] = {
            "baseline": self.baseline,
            "findings": self._hold,
            "life": self._life,
        }
        return {name: part.to_json() for name, part in parts.items()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.baseline.restore(saved["baseline"])
        self._hold.restore(saved["findings"])
        self._life.restore(saved["life"])

    def _measure(self, window: Block) -> Measurement:
        measurement = measure(window, self.asset, self._kinematics, self.rpm, self.load_pct)
        if self.asset.tachometer:
            self.rpm = measurement.observation.point.rpm or self.asset.rpm
        return measurement

    def _assess(self, measurement: Measurement) -> Assessment:
        return self.conclude(measurement, *self.model.judge([measurement.features]))

    def _idle_verdict(self, reading: Reading) -> Verdict | None:
        """The verdict on a window that says nothing about the machine's health, or None."""
        seen = reading.observation
        quiet = self.baseline.is_quiet(seen)
        if reading.dead_sensor:
            state, reason = State.SENSOR_FAULT, reading.dead_sensor
        elif seen.point.rpm is not None and seen.point.rpm <= self.asset.limits.stopped_below_rpm:
            state, reason = State.STOPPED, "the shaft stands still"
            if self.asset.tachometer and quiet is False:
                state, reason = State.SENSOR_FAULT, "the machine runs but the tachometer is silent"
        elif not quiet or self.asset.trigger:
            return None
        elif self._last and self._last_was_running and self._gap_s(reading) < _SAME_MOMENT_S:
            return self._last.verdict  # one quiet window in a stream is not yet a stop
        elif self.asset.tachometer:
            state, reason = State.SENSOR_FAULT, "the shaft turns but the sensor hardly feels it"
        else:
            state, reason = State.STOPPED, "the level is far below the running level"
        return Verdict(state, self._hold.standing(), self.baseline.covers(seen.point), reason)

    def _running_verdict(self, reading: Reading) -> Verdict:
        seen, delays = reading.observation, self.asset.delays
        # Between two snapshots of a running machine, it has run.
        running_s = reading.duration_s + self._last_was_running * self._gap_s(reading)
        change = self.baseline.change(seen)
        covered = self.baseline.covers(seen.point)
        growth = self._learn(reading, running_s) if self._learns else None
        findings = [*reading.findings, *self._strangeness(reading), *filter(None, [growth, change])]
        self._hold.update(
            findings, running_s, covered or not self.baseline.knows_sensor(seen.point)
        )
        self._clipping.update(
            reading.clipping is not None, delays.raise_windows, delays.raise_windows
        )
        self._clipping_reason = reading.clipping or self._clipping_reason

        standing = self._hold.standing()
        self._life.note(standing)
        if standing:
            severe = any(finding.severe for finding in standing)
            return Verdict(State.ALARM if severe else State.WARNING, standing, covered)
        if self._clipping.closed:
            return Verdict(State.SENSOR_FAULT, [], covered, self._clipping_reason)
        if self._learns and not self.baseline.knows_sensor(seen.point):
            return Verdict(State.LEARNING, [], covered)
        return Verdict(State.HEALTHY, [], covered)

    def _learn(self, reading: Reading, running_s: float) -> Finding | None:
        """Feed baseline and trend. Returns a finding if the trend is one of fast failure."""
        seen = reading.observation
        teachable = not (reading.clipping or self._hold.change_stands)
        if teachable and self.baseline.learn(seen, running_s):
            self._life = LifeTracker(self.asset.limits)
        self._life.trend.update(seen.levels.bands_db, seen.point, running_s)
        return self._life.growth() if self.baseline.knows_sensor(seen.point) else None

    def _strangeness(self, reading: Reading) -> list[Finding]:
        """A signal unlike the model's training is a finding, unless the baseline can judge it.

        While learning, it takes a model that has recognised this asset: one trained elsewhere
        finds every new machine strange.
        """
        opinion, delays = reading.opinion, self.asset.delays
        self._recognised.update(opinion.familiar, delays.raise_windows, clear_windows=2**31)
        if opinion.strangeness is None or self.baseline.covers(reading.observation.point):
            return []
        return [opinion.strangeness] if self._recognised.closed or not self._learns else []

    def _gap_s(self, reading: Reading) -> float:
        if self._last is None:
            return 0.0
        return max(
            0.0, reading.start_s - self._last.reading.start_s - self._last.reading.duration_s
        )
