"""Takes what the broker sends into the fleet's state, the history and the captures."""

import logging
import math
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agent.captures.store import CaptureStore
from agent.delivery.connection import Identity, Incoming
from agent.delivery.link import BrokerClient
from agent.delivery.settings import MqttSettings
from agent.messages.asset import Capture, Event, Fault, Life, Telemetry, Waveform
from agent.messages.base import Message
from agent.messages.device import Status
from firmware_bridge.errors import InputError
from gearwatch.dashboard.history import History
from gearwatch.fleet.state import MOST_ASSETS, SUBSCRIPTIONS, FleetState
from gearwatch.fleet.waveforms import Assembler, capture_topics

_log = logging.getLogger(__name__)

_COMMIT_EVERY_S = 5.0


class Follower:
    def __init__(self, mqtt: MqttSettings, folder: Path, captures_mb: float) -> None:
        """Raises InputError."""
        self.lock = threading.Lock()
        """Hold it to read the fleet, the history or the store."""
        self.fleet = FleetState()
        self.history = History(folder / "history.db")
        self.store = CaptureStore(folder / "captures", captures_mb)
        self._capture_ids: dict[str, list[str]] = defaultdict(list)
        self._assembler = Assembler()
        self._disk_problems: dict[str, str] = {}
        self._commit_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="follower", daemon=True)
        # Every asset's retained waveform at each connection would be a flood; those that are
        # missing here are asked for one by one.
        topics = capture_topics()
        identity = Identity(subscriptions=(*SUBSCRIPTIONS, *topics), news_only=topics[1:])
        self._client = BrokerClient(mqtt, identity)
        self._restore()

    def start(self) -> None:
        self._client.link.start()
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._client.close()
        with self.lock:
            with self._writing("history"):
                self.history.commit()
            self.history.close()

    @property
    def problems(self) -> list[str]:
        link = self._client.link
        found = [f"The broker refuses {name}; check its ACL." for name in link.refused_topics]
        if link.problem:
            found.append(f"Nothing here is current: {link.problem}")
        if self.fleet.is_full:
            found.append(f"No more than {MOST_ASSETS} assets are followed.")
        return [*found, *self._disk_problems.values()]

    def captures_of(self, name: str, count: int) -> dict[str, Capture]:
        """By id, newest first."""
        kept = self._capture_ids[name] = [i for i in self._capture_ids[name] if i in self.store]
        captures = {}
        for identifier in kept[::-1][:count]:
            with suppress(InputError):
                captures[identifier] = self.store.capture(identifier)
        return captures

    def _restore(self) -> None:
        for topic, payload in self.history.latest():
            if message := Incoming(topic, payload, retained=True).parsed():
                self.fleet.take(message, heard_at=-math.inf)
        for identifier in self.store.ids:
            with suppress(InputError):
                self._capture_ids[self.store.capture(identifier).owner].append(identifier)

    def _run(self) -> None:
        while not self._stop.is_set():
            for incoming in self._client.messages(0.2):
                with self.lock, self._writing("history"):
                    self._receive(incoming)
            self._client.link.also_subscribe(self._assembler.topics_to_fetch())
            if time.monotonic() >= self._commit_at:
                self._commit_at = time.monotonic() + _COMMIT_EVERY_S
                with self.lock, self._writing("history"):
                    self.history.commit()
                    self._disk_problems.pop("history", None)

    def _receive(self, incoming: Incoming) -> None:
        owner, _, kind = incoming.topic.partition("/")[2].rpartition("/")
        if not incoming.payload and kind in (Fault.kind, Status.kind):
            for gone in self.fleet.forget(owner):
                self.history.forget(gone)
        message = incoming.parsed()
        if message and self.fleet.take(message, time.monotonic()):
            self._record(message, incoming)

    def _record(self, message: Message, incoming: Incoming) -> None:
        owner = message.owner
        unix_s = message.time.timestamp()
        if isinstance(message, Capture | Waveform):
            self._assemble(message)
        elif isinstance(message, Event):
            self.history.add_event(owner, unix_s, message.id, incoming.payload)
            self._commit_at = 0.0
        elif isinstance(message, Telemetry):
            if message.state != "stopped":  # at rest it would drag the means down
                channels = (message.rms_g, message.velocity_mm_s, message.kurtosis)
                worst = [max(values, default=None) for values in channels]
                self.history.add_point(owner, "levels", unix_s, [*worst, message.rpm])
        else:
            self.history.set_latest(owner, incoming.topic, incoming.payload)
        if isinstance(message, Life):
            self.history.add_point(owner, "life", unix_s, [message.health, *message.quantiles_s])

    def _assemble(self, message: Capture | Waveform) -> None:
        identifier = message.id if isinstance(message, Capture) else message.capture
        if identifier not in self.store and (whole := self._assembler.take(message)):
            capture, wav = whole
            with self._writing("captures"):
                self.store.add(capture, wav)
                own = self._capture_ids[capture.owner]
                own[:] = [*(i for i in own if i in self.store and i != capture.id), capture.id]
                self._disk_problems.pop("captures", None)

    @contextmanager
    def _writing(self, subject: str) -> Iterator[None]:
        """With a full disk, the live states still show."""
        try:
            yield
        except (sqlite3.Error, InputError) as error:
            problem = f"Cannot store the {subject}: {error}"
            if self._disk_problems.get(subject) != problem:
                _log.error("%s", problem)
            self._disk_problems[subject] = problem
