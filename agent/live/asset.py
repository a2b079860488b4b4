"""The assets in the running agent: their monitors, their inputs, and what is said about them."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from agent.captures.recorder import AssetCaptures
from agent.captures.sender import CaptureSender
from agent.delivery.outbox import Outbox
from agent.features.sensed import Sensed
from agent.features.sound import Sound
from agent.features.window import Window
from agent.live.annunciator import Annunciator, Mute
from agent.live.asset_publisher import AssetPublisher
from agent.live.config import AgentConfig, AssetConfig
from agent.live.joiner import Joiner
from agent.live.process_values import Feed, ProcessValue
from agent.live.source_reader import Arrival, SourceReader
from agent.live.state_migration import from_format_1
from agent.messages.asset import Verdict
from agent.models.model import Model
from agent.models.served_model import Outcome
from agent.monitoring.monitor import Cut, Monitor
from agent.state_folder import StateFolder
from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.errors import GearwatchError, OrderRefusedError
from firmware_bridge.samples import Block

_log = logging.getLogger(__name__)

FORMAT_VERSION = 2

_SAVE_EVERY_S = 300.0


class Shared(NamedTuple):
    """What all assets of an agent have in common."""

    agent: AgentConfig
    outbox: Outbox
    sender: CaptureSender
    folder: StateFolder


class Due(NamedTuple):
    cut: Cut
    unix_s: float
    """When the window ended."""


class LiveAsset:
    def __init__(
        self,
        name: str,
        config: AssetConfig,
        model: Model,
        readers: list[SourceReader],
        shared: Shared,
        stagger_s: float,
    ) -> None:
        self.name, self.readers, self._stagger_s = name, readers, stagger_s
        self._shared, self._sender, self._folder = shared, shared.sender, shared.folder
        self._joiner = Joiner(len(readers)) if len(readers) > 1 else None
        self._set_up(config, model)
        # The monitor is looked up each time, since a new config brings a new one.
        feeds: tuple[tuple[Feed | None, str, float, Callable[[float | None], None]], ...] = (
            (config.rpm_topic, "rpm", 2e5, lambda rpm: self.monitor.report_speed(rpm)),
            (config.load_topic, "load_pct", 1e3, lambda pct: self.monitor.report_load(pct)),
        )
        self.process_values = [
            ProcessValue(feed, key, highest, config.topic_timeout_s, report)
            for feed, key, highest, report in feeds
            if feed
        ]
        self._latest: tuple[Verdict, float] | None = None
        self._save_at = time.monotonic() + _SAVE_EVERY_S
        self._folder.load(f"asset-{name}", FORMAT_VERSION, self._restore)
        self._outlook = self.monitor.outlook()

    def reconfigure(self, config: AssetConfig) -> None:
        """On the same sources. What would outlive a restart carries on."""
        self.end_captures()
        state = self._state()
        self._set_up(config, self.monitor.model)
        self._restore({"format_version": FORMAT_VERSION, **state})
        self._outlook = self.monitor.outlook()

    def _set_up(self, config: AssetConfig, model: Model) -> None:
        agent, outbox = self._shared.agent, self._shared.outbox
        self.config, self.monitor = config, Monitor(config, model, stagger_s=self._stagger_s)
        self.publisher = AssetPublisher(agent.device, self.name, config.telemetry_every_s, outbox)
        self.captures = AssetCaptures(config, agent.captures)
        self.unsuitable: str | None = None
        self._judged: tuple[Verdict, float | None] | None = None
        """The verdict and load of the window that a requested capture would end with."""

    @property
    def problems(self) -> list[str]:
        found = [
            *(reader.problem for reader in self.readers),
            self.unsuitable,
            *(v.problem for v in self.process_values),
        ]
        found += self.monitor.problems
        if any(reader.shed_samples for reader in self.readers):
            found.append("the agent has not kept up, and has shed windows")
        return [f"{self.name}: {problem}" for problem in found if problem]

    @property
    def wanted_sample(self) -> int:
        """Where its source should next wake the agent. Joined sources count differently."""
        return 0 if self._joiner else self.monitor.next_end_sample

    def cut(self, arrivals: list[tuple[int, Arrival]]) -> Iterator[Due]:
        """The windows that these complete. Each arrival comes with the number of its source."""
        for value in self.process_values:
            value.pass_on()
        for source, arrival in arrivals:
            try:
                yield from self._cut(source, arrival)
            except Exception as error:
                self._refuse_for(error)

    def measure(self, sensed: Sensed, sound: Callable[[], Sound]) -> Window | None:
        try:
            return self.monitor.measure(sensed, sound())
        except Exception as error:
            self._refuse_for(error)
            return None

    def judge(self, window: Window, outcome: Outcome, unix_s: float) -> None:
        if outcome.prediction is None:
            self._refuse(outcome.failure)
            return
        self.unsuitable, self.monitor.model = None, outcome.served.model
        result = self.monitor.judge(window, outcome.prediction)
        if self._latest and result.verdict.baseline and not self._latest[0].baseline:
            self._save_at = 0.0
        self._judged = result.verdict, window.point.load_pct
        self.captures.recorder.see(window.block, unix_s)
        self.captures.note(*self._judged)
        self._outlook = result.life
        self._publish(result.verdict, unix_s)
        if len(window.dead) < len(window.profile_db):
            self.publisher.telemetry(result, unix_s)
            self.publisher.life(result.life, unix_s)

    def tick(self) -> None:
        """Notice a lost signal, and repeat the verdict when that is due."""
        latest = max(self.readers, key=lambda reader: reader.heard_at)
        silent_s = time.monotonic() - latest.heard_at
        if verdict := self.monitor.check_signal(silent_s, latest.problem):
            self._publish_without_window(verdict)
        elif self._latest and self.publisher.repeat_is_due:
            self._publish(*self._latest)

    def capture(self, order_id: str, stored_id: str | None) -> None:
        """Raises GearwatchError."""
        if stored_id:
            self._sender.send_again(stored_id, order_id)
        elif self._judged:
            self.captures.begin(*self._judged, order_id)
        else:
            reason = (self._latest and self._latest[0].reason) or "wait for one"
            raise OrderRefusedError(f"{self.name} has no window to capture: {reason}")

    def send_captures(self) -> bool:
        """Returns whether any were finished."""
        finished, self.captures.recorder.finished = self.captures.recorder.finished, []
        for capture in finished:
            self._sender.keep_and_send(self.name, capture)
        return bool(finished)

    def end_captures(self) -> None:
        """Those that are under way are sent with the signal that they have."""
        self.captures.recorder.interrupt()
        self.send_captures()

    def mute(self, duration_s: float) -> None:
        self.publisher.mute = Mute(duration_s)
        self._say_and_save()

    def acknowledge(self, note: str | None) -> None:
        self.publisher.annunciator.acknowledge(note)
        self._say_and_save()

    def accept(self) -> None:
        self._start_over(self.monitor.accept())

    def repaired(self) -> None:
        self.captures.standing, self.publisher.mute = {}, Mute()
        self._start_over(self.monitor.forget())

    def save_if_due(self, closing: bool = False) -> bool:
        if is_due := closing or time.monotonic() >= self._save_at:
            self._save_at = time.monotonic() + _SAVE_EVERY_S
            self._folder.save(f"asset-{self.name}", FORMAT_VERSION, self._state())
        return is_due

    def _state(self) -> dict[str, Any]:
        return {
            "monitor": self.monitor.to_json(),
            "annunciator": self.publisher.annunciator.model_dump(mode="json"),
            "mute": self.publisher.mute.to_json(),
            "captured": self.captures.standing,
        }

    def _cut(self, source: int, arrival: Arrival) -> Iterator[Due]:
        block = self._joined(self.config.sources[source].own_part(arrival.block), source)
        if block is None:
            return
        for cut in self.monitor.cut(block):
            early_s = (block.end_sample - cut.sensed.block.end_sample) / block.sample_rate_hz
            yield Due(cut, arrival.unix_s - early_s)
            if self.unsuitable:  # the monitor has dropped what it held
                return

    def _joined(self, block: Block, source: int) -> Block | None:
        if self._joiner is None:
            return block
        silent = [time.monotonic() - reader.heard_at > SILENCE_S for reader in self.readers]
        joined = self._joiner.push(source, block, silent)
        self.monitor.channel_counts = self._joiner.channel_counts
        return joined

    def _restore(self, saved: dict[str, Any]) -> None:
        state = from_format_1(saved) if saved["format_version"] == 1 else saved
        self.monitor.restore(state["monitor"])
        self.publisher.annunciator = Annunciator(**state["annunciator"])
        self.publisher.mute = Mute.restored(**state["mute"])
        self.captures.standing = state["captured"]

    def _start_over(self, verdict: Verdict) -> None:
        self.captures.start_over()
        self._say_and_save()
        self._outlook = self.monitor.outlook()
        self._publish_without_window(verdict)
        self.publisher.life(self._outlook, time.time())

    def _say_and_save(self) -> None:
        self.publisher.repeat_now()
        self._save_at = 0.0

    def _refuse_for(self, error: Exception) -> None:
        """Whatever one sensor sends, the other assets go on."""
        if not isinstance(error, GearwatchError) and str(error) != self.unsuitable:
            _log.error("%s: cannot measure this signal", self.name, exc_info=error)
        self._refuse(str(error))

    def _refuse(self, reason: str) -> None:
        """The signal does not suit the config or the model."""
        self.unsuitable = reason
        self._publish_without_window(self.monitor.lose_signal(reason))

    def _publish_without_window(self, verdict: Verdict) -> None:
        self._judged = None
        self.captures.recorder.interrupt()
        self._publish(verdict, time.time())

    def _publish(self, verdict: Verdict, unix_s: float) -> None:
        self._latest = verdict, unix_s
        if self.publisher.verdict(verdict, self._outlook, self.captures.standing.get("id"), unix_s):
            self._save_at = 0.0
