"""One asset in the running agent: its monitor, its inputs, and what is said about it."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from agent.captures.asset_captures import AssetCaptures
from agent.live.asset_publisher import AssetPublisher
from agent.live.config import AssetConfig
from agent.live.process_values import ProcessValue
from agent.live.signal_watch import SignalWatch
from agent.live.source_reader import Arrival, SourceReader
from agent.models.model import Model
from agent.models.site_head import Opinion
from agent.monitoring.monitor import Assessment, Monitor
from agent.monitoring.reading import Measurement, Reading
from agent.monitoring.verdict import State, Verdict
from agent.state_folder import StateFolder
from firmware_bridge.errors import GearwatchError, OrderRefusedError

_log = logging.getLogger(__name__)

_SAVE_EVERY_S = 300.0


@dataclass(frozen=True)
class Pending:
    """A measured window that waits for the model's opinion."""

    asset: "LiveAsset"
    measurement: Measurement
    unix_s: float


class LiveAsset:
    def __init__(
        self,
        name: str,
        config: AssetConfig,
        model: Model,
        reader: SourceReader,
        publisher: AssetPublisher,
        captures: AssetCaptures,
        folder: StateFolder,
    ) -> None:
        self.name = name
        self.monitor = Monitor(config, model)
        self.reader = reader
        self.publisher = publisher
        self.captures = captures
        self._config = config
        self._folder = folder
        tachometer, timeout_s = config.tachometer, config.topic_timeout_s
        self._watch = SignalWatch(tachometer.channel if tachometer else None, bool(config.trigger))
        self._speed = config.rpm_topic and ProcessValue(config.rpm_topic, "rpm", 2e5, timeout_s)
        self._load = config.load_topic and ProcessValue(
            config.load_topic, "load_pct", 1e3, timeout_s
        )
        self.process_values = [value for value in (self._speed, self._load) if value]
        self._unsuitable: str | None = None
        self._latest: tuple[Verdict, Reading | None, float] | None = None
        self._judged: Assessment | None = None
        self._save_at = time.monotonic() + _SAVE_EVERY_S
        folder.load(f"asset-{name}", self._restore)

    @property
    def problems(self) -> list[str]:
        found = [self.reader.problem, self._unsuitable, *(v.problem for v in self.process_values)]
        if self.reader.shed_samples:
            found.append("the agent has not kept up, and has shed windows")
        return [f"{self.name}: {problem}" for problem in found if problem]

    def measure(self, arrival: Arrival) -> list[Pending]:
        if self._speed:
            self.monitor.rpm = self._speed.current(self._config.rpm)
        if self._load:
            self.monitor.load_pct = self._load.current(self._config.load_pct)
        try:
            block = self._config.source.own_part(arrival.block)
            measurements = self.monitor.measure(block)
        except Exception as error:  # whatever one sensor sends, the other assets go on
            if not isinstance(error, GearwatchError) and str(error) != self._unsuitable:
                _log.exception("%s: cannot measure this signal", self.name)
            self.refuse(str(error))
            return []
        window_s = self.monitor.window_length(block.sample_rate_hz) / block.sample_rate_hz
        self._watch.see(block, max(window_s, self._config.snapshot_every_s or 0))
        if measurements:
            self._watch.restart()
        arrival_offset_s = arrival.unix_s - block.start_s - block.duration_s
        return [
            Pending(self, m, arrival_offset_s + m.window.start_s + m.window.duration_s)
            for m in measurements
        ]

    def conclude(self, pending: Pending, model: Model, opinion: Opinion) -> None:
        self._unsuitable, self.monitor.model = None, model
        assessment = self.monitor.conclude(pending.measurement, opinion)
        verdict, reading = assessment.verdict, assessment.reading
        if self._latest and verdict.has_baseline and not self._latest[0].has_baseline:
            self._save_at = 0.0
        self.captures.recorder.see(pending.measurement.window, pending.unix_s)
        self.captures.note(verdict, reading, model.id)
        self._judged = assessment
        self._publish(verdict, reading, pending.unix_s)
        if not reading.dead_sensor:
            self.publisher.telemetry(reading, verdict, pending.unix_s)
            self.publisher.life(assessment.outlook, pending.unix_s)

    def refuse(self, reason: str) -> None:
        """The signal does not suit the config or the model."""
        self._unsuitable = reason
        self._lose_signal(reason)

    def tick(self) -> None:
        """Notice a lost signal, and repeat the verdict when that is due."""
        if problem := self._watch.problem(self.reader.heard_at, self.reader.problem):
            self._lose_signal(problem)
        elif problem := self._watch.starved():
            self._lose_windows()
            self._publish(self.monitor.without_signal(problem), None, time.time())
        elif self._latest and self.publisher.repeat_is_due:
            self._publish(*self._latest)

    def capture(self, order_id: str) -> None:
        """Raises OrderRefusedError."""
        if self._judged is None:
            reason = self._latest and self._latest[0].reason
            raise OrderRefusedError(
                f"{self.name} has no window to capture: {reason or 'wait for one'}"
            )
        self.captures.begin(
            self._judged.verdict, self._judged.reading, self.monitor.model.id, order_id
        )

    def repaired(self) -> None:
        self.monitor.forget()
        self._lose_windows()
        self.captures.standing = {}
        self._publish(Verdict(State.LEARNING, []), None, time.time())
        self.publisher.life(self.monitor.outlook(), time.time())
        self._save_at = 0.0

    def save_if_due(self, closing: bool = False) -> None:
        if closing or time.monotonic() >= self._save_at:
            self._save_at = time.monotonic() + _SAVE_EVERY_S
            said = {"announced": self.publisher.announced, "captured": self.captures.standing}
            self._folder.save(f"asset-{self.name}", self.monitor.to_json() | said)

    def _restore(self, saved: dict[str, Any]) -> None:
        self.monitor.restore(saved)
        self.publisher.announced = saved["announced"]
        self.captures.standing = saved["captured"]

    def _lose_windows(self) -> None:
        self._judged = None
        self.captures.recorder.interrupt()

    def _lose_signal(self, reason: str) -> None:
        self.monitor.interrupt()
        self._lose_windows()
        self._publish(self.monitor.without_signal(reason), None, time.time())

    def _publish(self, verdict: Verdict, reading: Reading | None, unix_s: float) -> None:
        self._latest = verdict, reading, unix_s
        capture_id = self.captures.standing.get("id")
        if self.publisher.verdict(verdict, reading, self.monitor.model.id, capture_id, unix_s):
            self._save_at = 0.0
