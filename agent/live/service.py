"""The agent's main loop."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from agent.captures.sender import LARGEST_QUEUED_BYTES, CaptureSender
from agent.captures.store import CaptureStore
from agent.delivery.connection import Identity, Incoming
from agent.delivery.link import BrokerLink
from agent.delivery.outbox import Outbox
from agent.live.asset import LiveAsset, Shared
from agent.live.asset_set import AssetSet
from agent.live.config import AgentConfig, AssetConfig
from agent.live.configurator import Configurator
from agent.live.feeds import Feeds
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
_WRITING_S = 0.03


def outbox_limit_bytes(config: AgentConfig) -> int:
    """By default, there is room beside the telemetry for every asset to be captured at once."""
    captures = 0 if config.outbox_mb else len(config.assets)
    return config.outbox_bytes + captures * LARGEST_QUEUED_BYTES


class Agent:
    def __init__(self, config: AgentConfig, path: Path | None = None) -> None:
        """`path` is the config's file, which `reload` reads again.

        Raises GearwatchError for whatever is wrong that running longer would not mend.
        """
        self._device = device = config.device
        self._stop, self._wake = threading.Event(), threading.Event()
        self._wants_reload = False
        for asset in config.assets.values():
            asset.check_source()
        accelerators = Accelerators.choose(config.runtime, config.state_dir)
        self._folder = folder = StateFolder(config.state_dir)
        outbox = Outbox(config.state_dir / "outbox.db", outbox_limit_bytes(config))
        reporter = Reporter(device, config.updates.groups, outbox)
        models = {name: asset.model for name, asset in config.assets.items()}
        self._deployment = Deployment(models, config.updates, accelerators, folder, reporter)
        store = CaptureStore(config.state_dir / "captures", config.captures.store_mb)
        self._shared = Shared(config, outbox, CaptureSender(device, store, outbox), folder)
        # No config can bring a topic that the file lacks, so these subscriptions are all.
        feeds = (feed for a in config.assets.values() for feed in (a.rpm_topic, a.load_topic))
        self._feeds = Feeds(feed.topic for feed in feeds if feed)
        self._set = AssetSet(self._deployment, self._wake, self._new_asset)
        self._assets = self._set.by_name
        self._configurator = Configurator(config, path, folder, reporter, self._set)
        self._fit_outbox()
        subscriptions = {*order_topics(device, config.updates.groups), *self._feeds.topics}
        will = Status(time=time.time(), device=device, online=False, reason="connection lost")
        identity = Identity(f"gearwatch-{device}", will, tuple(subscriptions))
        self._link = link = BrokerLink(config.mqtt, identity, outbox, self._receive)
        self._updater = Updater(
            device, config.updates, self._deployment, link, self._assets, self._configurator
        )
        self._status = StatusPublisher(
            device, self._assets.values(), self._deployment, link, folder
        )

    def reload(self) -> None:
        """Read the config's file again, within a tick. Safe in a signal handler."""
        self._wants_reload = True

    def stop(self) -> None:
        """Safe from another thread."""
        self._stop.set()
        self._wake.set()

    def run(self) -> None:
        watchdog = Watchdog()
        self._link.start()
        watchdog.notify("READY=1")
        try:
            with self._configurator.watching_for_crashes():
                self._monitor(watchdog)
            self._deployment.note_clean_stop()
        finally:
            watchdog.notify("STOPPING=1")
            self._shut_down()

    def _monitor(self, watchdog: Watchdog) -> None:
        tick_at = 0.0
        while not self._stop.is_set():
            self._wake.clear()
            judged = self._set.judge_arrivals()
            if self._updater.has_mail or time.monotonic() >= tick_at:
                tick_at = time.monotonic() + _TICK_S
                self._tick()
                # Only a pass that has judged, stored and sent all there was counts as progress.
                if self._link.is_alive:
                    watchdog.progress()
            elif judged:
                self._store_and_send()
            self._wake.wait(max(0.0, tick_at - time.monotonic()))

    def _new_asset(
        self, name: str, config: AssetConfig, readers: list[SourceReader], stagger_s: float
    ) -> LiveAsset:
        model = self._deployment.slots[name].active.model
        asset = LiveAsset(name, config, model, readers, self._shared, stagger_s)
        self._feeds.connect(name, asset.process_values, config.topic_timeout_s)
        return asset

    def _fit_outbox(self) -> None:
        """It only grows, so that a smaller config drops no backlog."""
        assets = {name: asset.config for name, asset in self._assets.items()}
        needed = outbox_limit_bytes(self._shared.agent.model_copy(update={"assets": assets}))
        self._shared.outbox.limit_bytes = max(self._shared.outbox.limit_bytes, needed)

    def _tick(self) -> None:
        if self._wants_reload:
            self._wants_reload = False
            self._configurator.reload()
        self._configurator.review()
        self._updater.work()
        self._fit_outbox()
        for name, asset in self._assets.items():
            served = self._deployment.slots[name].active
            served.require_runtime()
            asset.tick()
        self._for_a_moment(LiveAsset.send_captures)
        self._status.publish_if_due([self._shared.sender.problem, *self._configurator.problems])
        self._store_and_send()

    def _store_and_send(self) -> None:
        self._link.flush()
        # Only once the outbox has its event may the saved state say that it was announced.
        self._for_a_moment(LiveAsset.save_if_due)

    def _for_a_moment(self, work: Callable[[LiveAsset], bool]) -> None:
        """A whole line that writes to the disk at once must not hold up the next verdicts.

        `work` returns whether it had anything to do. What is left waits for the next pass.
        """
        enough_at = time.monotonic() + _WRITING_S
        for asset in self._assets.values():
            if work(asset) and time.monotonic() > enough_at:
                break

    def _receive(self, incoming: Incoming) -> None:
        if incoming.topic in self._feeds.topics:
            self._feeds.receive(incoming)
        else:
            self._updater.receive(incoming)
            self._wake.set()

    def _shut_down(self) -> None:
        self._set.stop()
        for asset in self._assets.values():
            asset.end_captures()
        farewell = Status(time=time.time(), device=self._device, online=False, reason="stopped")
        self._link.outbox.send(farewell)
        self._link.close()
        for asset in self._assets.values():
            asset.save_if_due(closing=True)
        self._set.join(1.0)
        self._folder.close()
