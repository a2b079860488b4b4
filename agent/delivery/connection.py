"""One MQTT connection, driven from one thread.

Each connection has its own paho client, so that paho's memory of unsent messages, which knows
nothing of the outbox, dies with it.
"""

import os
import selectors
import socket
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent.delivery.message_store import Outgoing
from agent.delivery.settings import MqttSettings
from agent.messages.base import ROOT, Message
from agent.messages.kinds import parse

# HiveMQ allows 10 unacknowledged messages, and paho does not apply a broker's limit.
_MOST_IN_FLIGHT = 10
_LARGEST_PACKET_BYTES = 2**28  # the protocol's own limit
_PACKET_OVERHEAD_BYTES = 16
_CONNECT_TIMEOUT_S = 5.0
_GOODBYE_S = 1.0
# AWS IoT Core takes no more in one packet.
_MOST_FILTERS = 8

TOO_LARGE = "Packet too large"


class ProtocolRefusedError(ConnectionError):
    """The broker does not speak this version of MQTT."""


@dataclass(frozen=True)
class Identity:
    """Who connects, and what the broker says and sends on their behalf."""

    client_id: str = ""
    will: Message | None = None
    subscriptions: tuple[str, ...] = ()
    news_only: tuple[str, ...] = ()
    """Those subscriptions whose retained messages are not wanted. Only MQTT 5 can say so."""

    @property
    def follows_fleet(self) -> bool:
        return any(name.startswith(f"{ROOT}/+") for name in self.subscriptions)


class Incoming(NamedTuple):
    topic: str
    payload: bytes
    retained: bool

    def parsed(self) -> Message | None:
        return parse(self.topic, self.payload)


class Connection:
    """Every method raises OSError once the connection is lost."""

    def __init__(
        self,
        settings: MqttSettings,
        identity: Identity,
        version: MQTTProtocolVersion,
        on_answer: Callable[[Outgoing, str | None], None],
        on_message: Callable[[Incoming], None],
    ) -> None:
        """`on_answer` gets each sent message, with the broker's reason if it refused it."""
        self.accepted = False
        self.refused_subscriptions: list[str] = []
        self._identity = identity
        self._awaited_subscriptions: dict[int, list[str]] = {}
        self._further_topics: frozenset[str] = frozenset()
        self._on_answer = on_answer
        self._in_flight: dict[int, Outgoing] = {}
        self._most_in_flight = _MOST_IN_FLIGHT
        self._largest_packet = _LARGEST_PACKET_BYTES
        self._patience_s = 2.0 * settings.keepalive_s
        self._heard_at = time.monotonic()
        self._failure: OSError | None = None
        client = self._client = mqtt.Client(
            CallbackAPIVersion.VERSION2,
            identity.client_id,
            protocol=version,
            reconnect_on_failure=False,
        )
        client.on_connect = self._connected
        client.on_subscribe = self._subscribed
        client.on_publish = self._answered
        client.on_message = lambda _c, _u, m: on_message(
            Incoming(m.topic, bytes(m.payload), m.retain)
        )
        client.connect_timeout = _CONNECT_TIMEOUT_S
        if settings.username:
            client.username_pw_set(settings.username, settings.password())
        if context := settings.tls_context():
            client.tls_set_context(context)
        if identity.will:
            client.will_set(identity.will.topic, identity.will.encode(), qos=1, retain=True)
        self._is_version_5 = version == MQTTProtocolVersion.MQTTv5
        wishes = _wide_window() if self._is_version_5 and identity.follows_fleet else None
        client.connect(*settings.address, settings.keepalive_s, properties=wishes)
        connected = client.socket()
        if not isinstance(connected, socket.socket):
            raise ConnectionError("the broker closed the connection")
        self._socket = connected
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    @property
    def subscribed(self) -> bool:
        return self.accepted and not self._awaited_subscriptions

    @property
    def unanswered(self) -> list[Outgoing]:
        return list(self._in_flight.values())

    @property
    def has_room(self) -> bool:
        return self.subscribed and len(self._in_flight) < self._most_in_flight

    @property
    def is_idle(self) -> bool:
        return self.subscribed and not self._in_flight

    def send(self, message: Outgoing) -> None:
        size = len(message.topic.encode()) + len(message.payload) + _PACKET_OVERHEAD_BYTES
        if size > self._largest_packet:
            self._on_answer(message, TOO_LARGE)
            return
        if not self._in_flight:
            self._heard_at = time.monotonic()
        sent = self._client.publish(message.topic, message.payload, 1, message.retained)
        self._in_flight[sent.mid] = message
        self._check(sent.rc)

    def also_subscribe(self, topics: frozenset[str]) -> None:
        """Make these the only subscriptions beside the identity's."""
        for removed in _in_packets(sorted(self._further_topics - topics)):
            self._check(self._client.unsubscribe(removed)[0])
        for added in _in_packets(sorted(topics - self._further_topics)):
            self._check(self._client.subscribe([(topic, 1) for topic in added])[0])
        self._further_topics = topics

    def exchange(self, wake: socket.socket, timeout_s: float) -> None:
        """Wait for the broker or for `wake`, then read and write what can be."""
        buffered = isinstance(self._socket, ssl.SSLSocket) and self._socket.pending()
        writing = selectors.EVENT_WRITE if self._client.want_write() else 0
        with selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ | writing)
            selector.register(wake, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(0 if buffered else timeout_s)]
        if wake in ready:
            wake.recv(4096)
        if buffered or self._socket in ready:
            self._check(self._client.loop_read())
            self._check(self._client.loop_write())
        self._check(self._client.loop_misc())
        if not self.is_idle and time.monotonic() - self._heard_at > self._patience_s:
            raise TimeoutError("the broker has stopped answering")

    def close(self, cleanly: bool) -> None:
        """Unless it is closed cleanly, the broker publishes the will."""
        if cleanly and self._identity.will:
            self._disconnect_and_wait()
        elif cleanly:
            self._client.disconnect()
        self._socket.close()

    def _disconnect_and_wait(self) -> None:
        """Wait for the broker to close, since a new connection before that sets off the will."""
        # paho closes its socket as soon as the goodbye is written.
        with suppress(OSError), socket.socket(fileno=os.dup(self._socket.fileno())) as same:
            self._client.disconnect()
            same.settimeout(_GOODBYE_S)
            give_up_at = time.monotonic() + _GOODBYE_S
            while same.recv(2**16) and time.monotonic() < give_up_at:
                pass

    def _check(self, code: MQTTErrorCode) -> None:
        if self._failure:
            raise self._failure
        if code != MQTTErrorCode.MQTT_ERR_SUCCESS or self._client.socket() is None:
            raise ConnectionError(mqtt.error_string(code or MQTTErrorCode.MQTT_ERR_CONN_LOST))

    def _connected(
        self, _c: Any, _u: Any, _f: Any, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if reason.is_failure:
            unsupported = reason == "Unsupported protocol version"
            kind = ProtocolRefusedError if unsupported else ConnectionRefusedError
            self._failure = kind(f"the broker refused the connection: {reason}")
            return
        self.accepted = True
        limit = getattr(properties, "ReceiveMaximum", _MOST_IN_FLIGHT)
        self._most_in_flight = min(_MOST_IN_FLIGHT, limit)
        self._largest_packet = getattr(properties, "MaximumPacketSize", self._largest_packet)
        for topics in _in_packets(self._identity.subscriptions):
            _, mid = self._client.subscribe([(topic, self._options(topic)) for topic in topics])
            self._awaited_subscriptions[mid or 0] = topics

    def _options(self, topic: str) -> Any:
        if self._is_version_5 and topic in self._identity.news_only:
            return SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_DO_NOT_SEND)
        return 1

    def _subscribed(self, _c: Any, _u: Any, mid: int, reasons: list[ReasonCode], _p: Any) -> None:
        self._heard_at = time.monotonic()
        answers = zip(self._awaited_subscriptions.pop(mid, ()), reasons, strict=False)
        self.refused_subscriptions += [topic for topic, reason in answers if reason.is_failure]

    def _answered(self, _c: Any, _u: Any, mid: int, reason: ReasonCode, _p: Any) -> None:
        self._heard_at = time.monotonic()
        if message := self._in_flight.pop(mid, None):
            self._on_answer(message, str(reason) if reason.is_failure else None)


def _in_packets(topics: Sequence[str]) -> list[list[str]]:
    return [list(topics[n : n + _MOST_FILTERS]) for n in range(0, len(topics), _MOST_FILTERS)]


def _wide_window() -> Properties:
    """Without it, Mosquitto sends 20 states, queues 1,000, and drops the rest of a large fleet."""
    properties = Properties(PacketTypes.CONNECT)
    properties.ReceiveMaximum = 2**16 - 1
    return properties
