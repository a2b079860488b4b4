"""Keeps a connection to the broker, for ever, and empties an outbox into it."""

import logging
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from paho.mqtt.enums import MQTTProtocolVersion

from agent.delivery.connection import Connection, Identity, Incoming, ProtocolRefusedError
from agent.delivery.message_store import Outgoing
from agent.delivery.outbox import Outbox
from agent.delivery.settings import MqttSettings
from firmware_bridge.errors import InputError

_log = logging.getLogger(__name__)

_RETRY_S = (0.25, 10.0)
_REFUSED_RETRY_S = 60.0
_IDLE_S = 0.5

_CONNECT_S = 10.0
_QUEUED_MESSAGES = 2000


class BrokerLink:
    def __init__(
        self,
        settings: MqttSettings,
        identity: Identity,
        outbox: Outbox,
        on_message: Callable[[Incoming], None],
    ) -> None:
        """`on_message` is called on the link's thread. Raises InputError for unusable secrets."""
        settings.password()
        settings.tls_context()
        self.outbox = outbox
        self.ready = threading.Event()
        """Set while connected and subscribed."""
        self.problem: str | None = None
        self.refused_topics: dict[str, str] = {}
        self._settings = settings
        self._identity = identity
        self._on_message = on_message
        old = settings.protocol == "3.1.1"
        self._version = MQTTProtocolVersion.MQTTv311 if old else MQTTProtocolVersion.MQTTv5
        self._blocked: set[str] = set()
        self._unblock_at = 0.0
        self._further_topics: frozenset[str] = frozenset()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._closing = threading.Event()
        self._close_by = 0.0
        self._thread = threading.Thread(target=self._run, name="broker", daemon=True)

    def start(self) -> None:
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def also_subscribe(self, topics: set[str]) -> None:
        """In place of those asked for before."""
        if topics != self._further_topics:
            self._further_topics = frozenset(topics)
            self._wake()

    def flush(self) -> None:
        """Store what has been put in the outbox, and send it."""
        self.outbox.commit()
        if self.outbox.has_news:
            self._wake()

    def _wake(self) -> None:
        with suppress(BlockingIOError):
            self._wake_writer.send(b"!")

    def close(self, grace_s: float = 2.0) -> None:
        """Send what can be sent within `grace_s`; the rest stays in the outbox."""
        self._close_by = time.monotonic() + grace_s
        self.outbox.commit()
        self._closing.set()
        self._wake()
        self._thread.join(grace_s + 0.5)
        self.outbox.close()
        if not self._thread.is_alive():
            self._wake_reader.close()
            self._wake_writer.close()

    def _run(self) -> None:
        delay_s = _RETRY_S[0]
        while not self._closing.is_set():
            started_at = time.monotonic()
            try:
                self._serve()
            except Exception as error:  # whatever went wrong, a new connection may mend it
                self.ready.clear()
                old = MQTTProtocolVersion.MQTTv311
                may_step_down = self._settings.protocol == "auto" and self._version != old
                if may_step_down and isinstance(error, ProtocolRefusedError):
                    self._version = old
                    continue
                problem = f"no connection to {self._settings.url}: {error}"
                if problem != self.problem:
                    _log.warning("%s", problem)
                self.problem = problem
            if time.monotonic() - started_at > _RETRY_S[1]:
                delay_s = _RETRY_S[0]
            self._closing.wait(delay_s)
            delay_s = min(2 * delay_s, _RETRY_S[1])

    def _require_version(self) -> None:
        """Some older brokers hang on MQTT 5's properties, so ask without them first."""
        probe = Connection(
            self._settings, Identity(), self._version, self._answered, self._on_message
        )
        try:
            while not (probe.accepted or self._closing.is_set()):
                probe.exchange(self._wake_reader, _IDLE_S)
        finally:
            probe.close(cleanly=probe.accepted)

    def _serve(self) -> None:
        if self._identity.follows_fleet and self._version == MQTTProtocolVersion.MQTTv5:
            self._require_version()
        connection = Connection(
            self._settings, self._identity, self._version, self._answered, self._on_message
        )
        drained = False
        try:
            self._retry_everything()
            while not (self._closing.is_set() and (drained or time.monotonic() > self._close_by)):
                skipping = connection.has_room and self.outbox.has_unread
                connection.exchange(self._wake_reader, 0 if skipping else _IDLE_S)
                self._note_progress(connection)
                closing = self._closing.is_set()
                while connection.has_room and (message := self.outbox.take(self._blocked)):
                    connection.send(message)
                drained = closing and connection.is_idle and not self.outbox.has_unread
        finally:
            connection.close(cleanly=drained)

    def _note_progress(self, connection: Connection) -> None:
        if connection.accepted and connection.subscribed and not self.ready.is_set():
            self.problem = None
            for topic in connection.refused_subscriptions:
                self._report_refusal(topic, "subscription refused")
            _log.debug("connected to %s", self._settings.url)
            self.ready.set()
        if connection.accepted:
            connection.also_subscribe(self._further_topics)
        if self._blocked and connection.is_idle and time.monotonic() > self._unblock_at:
            self._retry_everything()

    def _retry_everything(self) -> None:
        self._blocked.clear()
        self.outbox.rewind()

    def _answered(self, message: Outgoing, refusal: str | None) -> None:
        if refusal is None:
            self.outbox.acknowledge(message)
            if message.topic in self.refused_topics:
                refused = self.refused_topics.items()
                self.refused_topics = {t: reason for t, reason in refused if t != message.topic}
            return
        # The message stays in the outbox, and its topic waits so that its order holds.
        if not self._blocked:
            self._unblock_at = time.monotonic() + _REFUSED_RETRY_S
        self._blocked.add(message.topic)
        self._report_refusal(message.topic, refusal)

    def _report_refusal(self, topic: str, reason: str) -> None:
        if topic not in self.refused_topics:
            _log.error("the broker refuses %s: %s", topic, reason)
        # Replaced and never changed, so that other threads can read it without a lock.
        self.refused_topics = self.refused_topics | {topic: reason}


class BrokerClient:
    """A link for commands, which send a little and then read the answers."""

    def __init__(self, settings: MqttSettings, identity: Identity) -> None:
        self._incoming: queue.Queue[Incoming] = queue.Queue(_QUEUED_MESSAGES)
        self._closed = False
        self.link = BrokerLink(settings, identity, Outbox(), self._receive)

    def _receive(self, incoming: Incoming) -> None:
        """Waiting for the reader leaves a rush of messages with the broker, and drops none."""
        while not self._closed:
            with suppress(queue.Full):
                self._incoming.put(incoming, timeout=0.1)
                return

    def messages(self, wait_s: float) -> list[Incoming]:
        """Those that are waiting, or that come first within `wait_s`."""
        try:
            first = self._incoming.get(timeout=wait_s)
        except queue.Empty:
            return []
        return [first, *(self._incoming.get_nowait() for _ in range(self._incoming.qsize()))]

    def close(self) -> None:
        self._closed = True
        self.link.close()


@contextmanager
def connected(
    settings: MqttSettings, subscriptions: tuple[str, ...], news_only: tuple[str, ...] = ()
) -> Iterator[BrokerClient]:
    """Raises InputError if the first connection fails; later ones are retried."""
    client = BrokerClient(settings, Identity(subscriptions=subscriptions, news_only=news_only))
    link = client.link
    link.start()
    try:
        for _ in range(round(_CONNECT_S / 0.05)):
            if link.ready.wait(0.05) or link.problem:
                break
        if not link.ready.is_set():
            problem = link.problem or f"{settings.url} does not answer"
            raise InputError(f"{problem}; check --broker, and that the broker runs")
        yield client
    finally:
        client.close()
