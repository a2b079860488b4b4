"""Takes what the broker sends into the fleet's state, the history and the captures."""

import asyncio
import logging
import math
import secrets
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from agent.delivery.connection import Incoming
from agent.delivery.settings import MqttSettings
from agent.messages.asset import BriefTelemetry, Capture, Event, Fault, Life, Telemetry, Waveform
from agent.messages.base import Message
from agent.messages.device import Status, Step, Update
from agent.messages.kinds import KINDS, parse
from firmware_bridge.errors import InputError
from gearwatch.dashboard.captures import Captures
from gearwatch.dashboard.history import History
from gearwatch.dashboard.readings import Readings
from gearwatch.dashboard.timeline import action_of
from gearwatch.fleet.session import Role, Session
from gearwatch.fleet.state import MOST_ASSETS, FleetState

_log = logging.getLogger(__name__)

HISTORY_FILE = "history.db"

_COMMIT_EVERY_S = 5.0
# Pages refresh every 2 s, and large batches cost less than small ones.
_TICK_S = 0.1
# A broker bounds the queue of each session, so events share theirs with nothing that is frequent.
# Status comes first, so that a dead device's retained verdict is never taken as good.
_FEEDS: dict[str, tuple[type[Message], ...]] = {
    "states": (Status, Update, Fault),
    "events": (Event, Step),
    "trends": (Telemetry, Life),
    "captures": (Capture, Waveform),
}
_KINDS = KINDS | {BriefTelemetry.kind: BriefTelemetry}


class Follower:
    def __init__(
        self, mqtt: MqttSettings, folder: Path, captures_mb: float, comes_back: bool = True
    ) -> None:
        """If it `comes_back`, the broker keeps messages while it is away.

        Raises InputError, or sqlite3.Error if the history is damaged.
        """
        self.lock = threading.Lock()
        """Hold it to read the fleet, the history, the readings or the captures."""
        self.fleet = FleetState()
        self.history = History(folder / HISTORY_FILE)
        self.readings = Readings(self.history)
        self.captures = Captures(folder / "captures", captures_mb)
        self.steps: dict[str, Step] = {}
        """The latest step of an order on each device."""
        self._arrived: list[Incoming] = []
        self._disk_problems: dict[str, str] = {}
        self._commit_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run()), name="follower", daemon=True
        )
        name = self.history.memo("", "client id") or f"gearwatch-{secrets.token_hex(4)}"
        with self.writing("history"):
            self.history.set_memo("", "client id", name)
            self.history.commit()
        self._feeds = {}
        for feed, kinds in _FEEDS.items():
            topics = tuple((kind.topics(), int(feed != "states")) for kind in kinds)
            role = Role(
                f"{name}-{feed}",
                topics,
                self._arrive,
                self._link_changed if feed == "states" else lambda _: None,
                persistent=comes_back and feed != "states",
                # Every asset's retained waveform at each connection would be a flood; those that
                # are missing here are asked for one by one.
                news_only=(Waveform.topics(),),
            )
            self._feeds[feed] = Session(mqtt, role, _TICK_S)
        for topic, payload in self.history.latest():
            if message := Incoming(topic, payload, retained=True).parsed():
                self.fleet.take(message, heard_at=-math.inf)
                if isinstance(message, Step):
                    self.steps[message.device] = message

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        with self.lock:
            self._commit(everything=True)
            self.history.close()

    @property
    def problems(self) -> list[str]:
        found = [
            f"Note: {feed.problem}"
            if feed.ready
            else f"Nothing here is current: {feed.problem or 'it is connecting to the broker'}"
            for feed in self._feeds.values()
            if feed.problem or not feed.ready
        ]
        if self._thread.ident and not self._thread.is_alive():
            found = ["Nothing here is current: the dashboard has failed; see its log."]
        if self.fleet.is_full:
            found.append(f"No more than {MOST_ASSETS} assets are followed.")
        return [*dict.fromkeys(found), *self._disk_problems.values()]

    @contextmanager
    def writing(self, subject: str) -> Iterator[None]:
        """Report a failed write as a problem, so that the live states still show on a full disk."""
        try:
            yield
        except (sqlite3.Error, InputError) as error:
            self._note_failure(subject, error)

    async def _run(self) -> None:
        tasks = [asyncio.create_task(feed.run()) for feed in self._feeds.values()]
        while not self._stop.is_set():
            await asyncio.sleep(_TICK_S)
            self._work()
            for task in tasks:
                if task.done():
                    task.result()

    def _work(self) -> None:
        with self.lock:
            self._take_arrived()
            if time.monotonic() >= self._commit_at:
                self._commit()
        for name, feed in self._feeds.items():
            # The broker keeps an event until it is on the disk here.
            if name != "events" or "history" not in self._disk_problems:
                feed.acknowledge()
        self._feeds["states"].also_subscribe(self.captures.assembler.topics_to_fetch())

    def _commit(self, everything: bool = False) -> None:
        self._commit_at = time.monotonic() + _COMMIT_EVERY_S
        with self.writing("history"):
            self.readings.save()
            self.history.commit(everything)
            if self._disk_problems.pop("history", None):
                self._feeds["events"].hang_up()  # so that the broker sends what was not stored

    def _arrive(self, raw: MQTTMessage) -> None:
        self._arrived.append(Incoming(raw.topic, bytes(raw.payload), raw.retain))

    def _link_changed(self, connected: bool) -> None:
        if not connected:
            with self.lock:
                self._take_arrived()
                self.fleet.doubt_everything()

    def _take_arrived(self) -> None:
        arrived, self._arrived = self._arrived, []
        for incoming in arrived:
            try:
                self._receive(incoming)
            except sqlite3.Error as error:
                self._note_failure("history", error)

    def _receive(self, incoming: Incoming) -> None:
        for gone in self.fleet.forget_if_cleared(incoming):
            self.steps.pop(gone, None)
            self.captures.machines.pop(gone, None)
            self.readings.forget(gone)
            self.history.forget(gone)
        message = parse(incoming.topic, incoming.payload, _KINDS)
        if message and self.fleet.hear(message, incoming.retained):
            self._record(message, incoming)

    def _record(self, message: Message, incoming: Incoming) -> None:
        owner, history = message.owner, self.history
        if isinstance(message, BriefTelemetry):
            self.readings.take(owner, message, incoming)
            return
        unix_s = message.time.timestamp()
        if isinstance(message, Capture | Waveform):
            with self.writing("captures"):
                if self.captures.take(message):
                    self._disk_problems.pop("captures", None)
        elif isinstance(message, Event):
            self._commit_at = 0.0
            is_new = history.add_event(owner, unix_s, message.id, incoming.payload)
            if is_new and message.state == "learning":
                self.readings.start_baselines(owner, unix_s)
        else:
            history.set_latest(owner, incoming.topic, incoming.payload)
        if isinstance(message, Life):
            self.readings.take_life(owner, message)
        elif isinstance(message, Step):
            self.steps[owner], self._commit_at = message, 0.0
            if action := action_of(message):
                # A step that names no assets, as a config's does, is about all of its device's.
                for asset in self.fleet.assets_of(owner):
                    if not message.assets or asset.name.partition("/")[2] in message.assets:
                        history.add_remark(asset.name, action)

    def _note_failure(self, subject: str, error: Exception) -> None:
        problem = f"Cannot store the {subject}: {error}"
        if self._disk_problems.get(subject) != problem:
            _log.error("%s", problem)
        self._disk_problems[subject] = problem
