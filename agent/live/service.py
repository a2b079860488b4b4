"""The agent's main loop."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from agent.captures.sender import LARGEST_QUEUED_BYTES, CaptureSender
from agent.captures.store import CaptureStore
from agent.delivery.connection import Identity, Incoming
from agent.delivery.link import BrokerLink
from agent.delivery.outbox import Outbox
from agent.features.window import Window
from agent.live.asset import LiveAsset, predict
from agent.live.config import AgentConfig
from agent.live.source_reader import SourceReader
from agent.live.status import StatusPublisher, Watchdog
from agent.messages.device import Status
from agent.messages.orders import order_topics
from agent.runtimes.selection import Accelerators
from agent.state_folder import StateFolder
from agent.updates.deployment import Deployment
from agent.updates.reporter import Reporter
from agent.updates.updater import Updater

_TICK_S = 0.25
_CAPTURING_S = 0.03
_WINDOWS_A_BATCH = 16


def outbox_limit_bytes(config: AgentConfig) -> int:
    """By default, there is room beside the telemetry for every asset to be captured at once."""
    captures = 0 if config.outbox_mb else len(config.assets)
    return config.outbox_bytes + captures * LARGEST_QUEUED_BYTES


class Agent:
    def __init__(self, config: AgentConfig) -> None:
        """Raises GearwatchError for whatever is wrong that running longer would not mend."""
        self._device = device = config.device
        self._stop, self._wake = threading.Event(), threading.Event()
        for asset in config.assets.values():
            asset.check_source()
        accelerators = Accelerators.choose(config.runtime, config.state_dir)
        self._folder = folder = StateFolder(config.state_dir)
        outbox = Outbox(config.state_dir / "outbox.db", outbox_limit_bytes(config))
        reporter = Reporter(device, config.updates.groups, outbox)
        models = {name: asset.model for name, asset in config.assets.items()}
        self._deployment = Deployment(models, config.updates, accelerators, folder, reporter)
        store = CaptureStore(config.state_dir / "captures", config.captures.store_mb)
        self._captures = CaptureSender(device, store, outbox)
        slots = self._deployment.slots
        self._assets = {
            name: LiveAsset(
                name, config, slots[name].active.model, readers, outbox, self._captures, folder
            )
            for name, readers in _readers_for(config, self._stop, self._wake).items()
        }
        self._fed_by: dict[SourceReader, list[tuple[LiveAsset, int]]] = defaultdict(list)
        for live in self._assets.values():
            for number, reader in enumerate(live.readers):
                self._fed_by[reader].append((live, number))
        self._values = [value for live in self._assets.values() for value in live.process_values]
        subscriptions = {
            *order_topics(device, config.updates.groups),
            *(v.topic for v in self._values),
        }
        will = Status(time=time.time(), device=device, online=False, reason="connection lost")
        identity = Identity(f"gearwatch-{device}", will, tuple(subscriptions))
        self._link = BrokerLink(config.mqtt, identity, outbox, self._receive)
        self._updater = Updater(device, config.updates, self._deployment, self._link, self._assets)
        assets = list(self._assets.values())
        self._status = StatusPublisher(device, assets, self._deployment, self._link, folder)

    def stop(self) -> None:
        """Safe from another thread."""
        self._stop.set()
        self._wake.set()

    def run(self) -> None:
        watchdog, tick_at = Watchdog(), 0.0
        self._link.start()
        for reader in self._fed_by:
            reader.start()
        watchdog.notify("READY=1")
        try:
            while not self._stop.is_set():
                self._wake.clear()
                judged = self._judge_arrivals()
                if self._updater.has_mail or time.monotonic() >= tick_at:
                    tick_at = time.monotonic() + _TICK_S
                    self._tick()
                    # Only a pass that has judged, stored and sent all there was counts as progress.
                    if self._link.is_alive:
                        watchdog.progress()
                elif judged:
                    self._store_and_send()
                self._wake.wait(max(0.0, tick_at - time.monotonic()))
            self._deployment.note_clean_stop()
        finally:
            watchdog.notify("STOPPING=1")
            self._shut_down()

    def _judge_arrivals(self) -> bool:
        """In batches, so that the features of a few windows are all that is ever in memory."""
        measured, judged = self._measured(), False
        while waiting := list(islice(measured, _WINDOWS_A_BATCH)):
            jobs = [(asset.name, window.features) for asset, window, _ in waiting]
            outcomes = predict(self._deployment, jobs)
            for (asset, window, unix_s), outcome in zip(waiting, outcomes, strict=True):
                asset.judge(window, outcome, unix_s)
            judged = True
        return judged

    def _measured(self) -> Iterator[tuple[LiveAsset, Window, float]]:
        for reader, assets in self._fed_by.items():
            for arrival in reader.arrivals():
                for asset, number in assets:
                    yield from ((asset, *timed) for timed in asset.measure(arrival, number))
            reader.wanted_sample = min(asset.wanted_sample for asset, _ in assets)

    def _tick(self) -> None:
        self._updater.work()
        for name, asset in self._assets.items():
            served = self._deployment.slots[name].active
            served.require_runtime()
            asset.tick()
        enough_at = time.monotonic() + _CAPTURING_S
        for asset in self._assets.values():
            # A whole line alarming at once must not hold up the next verdicts.
            if asset.send_captures() and (self._wake.is_set() or time.monotonic() > enough_at):
                break
        self._status.publish_if_due(self._captures.problem)
        self._store_and_send()

    def _store_and_send(self) -> None:
        self._link.flush()
        # Only once the outbox has its event may the saved state say that it was announced.
        for asset in self._assets.values():
            asset.save_if_due()

    def _receive(self, incoming: Incoming) -> None:
        values = [value for value in self._values if value.topic == incoming.topic]
        for value in values:
            value.receive(incoming.payload)
        if not values:
            self._updater.receive(incoming)
            self._wake.set()

    def _shut_down(self) -> None:
        self._stop.set()
        for asset in self._assets.values():
            asset.captures.recorder.interrupt()
            asset.send_captures()
        farewell = Status(time=time.time(), device=self._device, online=False, reason="stopped")
        self._link.outbox.send(farewell)
        self._link.close()
        for asset in self._assets.values():
            asset.save_if_due(closing=True)
        deadline = time.monotonic() + 1
        for reader in self._fed_by:
            reader.join(max(0.0, deadline - time.monotonic()))
        self._folder.close()


def _readers_for(
    config: AgentConfig, stop: threading.Event, wake: threading.Event
) -> dict[str, list[SourceReader]]:
    """By asset, one for each of its sources. Channels of one sensor share its reader."""
    opened: dict[object, SourceReader] = {}
    return {
        name: [
            opened.setdefault(
                source.whole() if source.is_sensor else (name, number),
                SourceReader(source.whole(), stop, wake),
            )
            for number, source in enumerate(asset.sources)
        ]
        for name, asset in config.assets.items()
    }
