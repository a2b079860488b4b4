"""Keeps a connection to the broker, for ever, and empties an outbox into it."""

import logging
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from paho.mqtt.enums import MQTTProtocolVersion

from agent.delivery.connection import Connection, Identity, Incoming, ProtocolRefusedError
from agent.delivery.message_store import Outgoing
from agent.delivery.outbox import Outbox
from agent.delivery.refusals import Refusals
from agent.delivery.settings import MqttSettings
from firmware_bridge.errors import InputError

_log = logging.getLogger(__name__)

_RETRY_S = (0.25, 10.0)  # the first and the longest wait between connections
_IDLE_S = 0.5
# Two clients of one name throw each other out at least this often, however far they back off.
_OUSTINGS = 3
_OUSTINGS_WITHIN_S = 90.0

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
        self.connections = 0
        """How often it has become ready."""
        self._settings = settings
        self._identity = identity
        self._on_message = on_message
        old = settings.protocol == "3.1.1"
        self._version = MQTTProtocolVersion.MQTTv311 if old else MQTTProtocolVersion.MQTTv5
        self._refusals = Refusals()
        self._refused_subscriptions: dict[str, str] = {}
        self._ousted_at: tuple[float, ...] = ()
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

    @property
    def refused_topics(self) -> dict[str, str]:
        """With the reasons. The pieces of a file are listed as one."""
        return self._refused_subscriptions | self._refusals.reasons

    @property
    def keeps_being_ousted(self) -> bool:
        """Whether a broker that is there all the time keeps closing the connection."""
        recent = [at for at in self._ousted_at if time.monotonic() - at < _OUSTINGS_WITHIN_S]
        return len(recent) >= _OUSTINGS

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
                while not self._serve():
                    pass
                return
            except Exception as error:  # whatever went wrong, a new connection may mend it
                was_ready = self.ready.is_set()
                self.ready.clear()
                old = MQTTProtocolVersion.MQTTv311
                may_step_down = self._settings.protocol == "auto" and self._version != old
                if may_step_down and isinstance(error, ProtocolRefusedError):
                    self._version = old
                    continue
                is_ousted = was_ready and not isinstance(error, TimeoutError)
                times = (*self._ousted_at, time.monotonic())
                self._ousted_at = times[-_OUSTINGS:] if is_ousted else ()
                problem = f"no connection to {self._settings.url}: {error}"
                if problem != self.problem:
                    _log.warning("%s", problem)
                self.problem = problem
                self._refusals.retry()  # it may be restarting with other limits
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

    def _serve(self) -> bool:
        """Use one connection. Returns whether the link has closed, and needs no other."""
        if self._identity.follows_fleet and self._version == MQTTProtocolVersion.MQTTv5:
            self._require_version()
        in_trial, is_drained, is_settled = self._refusals.wants_trial, False, False
        identity = replace(self._identity, will=None) if in_trial else self._identity
        connection = Connection(
            self._settings, identity, self._version, self._answered, self._on_message
        )
        try:
            self.outbox.rewind()
            is_drained = self._empty_outbox(connection, in_trial)
            is_settled = connection.is_idle
        except Exception:  # paho raises what it likes for an answer that it does not expect
            self._refusals.note_closing(connection.unanswered, in_trial)
            if not (in_trial and connection.unanswered):
                raise
            self._closing.wait(_RETRY_S[0])
        finally:
            connection.close(cleanly=is_drained or (is_settled and not self._is_out_of_time))
        self.ready.clear()
        return is_drained or self._is_out_of_time

    @property
    def _is_out_of_time(self) -> bool:
        return self._closing.is_set() and time.monotonic() > self._close_by

    def _empty_outbox(self, connection: Connection, in_trial: bool) -> bool:
        """Send until a trial is to begin or end, or the link closes.

        Returns whether the link is closing and has nothing left that it can send.
        """

        def has_room() -> bool:
            """A trial sends one message at a time."""
            return connection.is_idle if in_trial else connection.has_room

        refusals, outbox = self._refusals, self.outbox
        while not self._is_out_of_time:
            has_work = has_room() and outbox.has_unread
            connection.exchange(self._wake_reader, 0 if has_work else _IDLE_S)
            self._note_progress(connection)
            if connection.is_idle and refusals.retry_is_due:
                refusals.retry()
                outbox.rewind()
            # The last messages are stored before this flag is set, so it is read before they are.
            closing = self._closing.is_set()
            while refusals.wants_trial == in_trial:
                if not (has_room() and (message := outbox.take(refusals))):
                    break
                if in_trial or refusals.is_safe(message):
                    connection.send(message)
            if not connection.is_idle:
                continue
            if refusals.wants_trial != in_trial:
                return False
            if not outbox.has_unread:
                refusals.note_all_sent()
                if closing or in_trial:
                    return closing
        return False

    def _note_progress(self, connection: Connection) -> None:
        if connection.subscribed and not self.ready.is_set():
            self.problem = None
            refused = connection.refused_subscriptions
            for topic in set(refused) - self._refused_subscriptions.keys():
                _log.error("the broker refuses a subscription to %s", topic)
            self._refused_subscriptions = dict.fromkeys(refused, "subscription refused")
            _log.debug("connected to %s", self._settings.url)
            self.connections += 1
            self.ready.set()
        if connection.accepted:
            connection.also_subscribe(self._further_topics)

    def _answered(self, message: Outgoing, refusal: str | None) -> None:
        """A refused message stays in the outbox."""
        if refusal is None:
            self.outbox.acknowledge(message)
        self._refusals.note_answer(message, refusal)


class BrokerClient:
    """A link for commands, which send a little and then read the answers."""

    def __init__(self, settings: MqttSettings, identity: Identity) -> None:
        self._incoming: queue.Queue[Incoming] = queue.Queue(_QUEUED_MESSAGES)
        self._closed = False
        self.link = BrokerLink(settings, identity, Outbox(), self._receive)

    def _receive(self, incoming: Incoming) -> None:
        """It waits while the queue is full, so that the broker holds the rest and none is lost."""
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
