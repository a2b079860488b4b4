"""An MQTT connection that is kept for ever, on a subscriber's event loop.

The agent's link sends its own messages from an outbox, at QoS 1. The gateway and the dashboard
need other things: QoS 0, a will that changes with each connection, and a session that outlives the
process.
"""

import asyncio
import errno
import logging
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from agent.delivery.connection import ProtocolRefusedError
from agent.delivery.settings import MqttSettings
from gearwatch.fleet.quick_client import QuickClient

_log = logging.getLogger(__name__)

TICK_S = 0.05
"""Messages are handled in batches this far apart. Waking for each one would cost far more CPU."""

_FIRST_RETRY_S = 0.25
_LONGEST_RETRY_S = 5.0
_PATIENCE_S = 5.0
_LONGEST_READ_S = 0.1
_SESSION_EXPIRY_S = 30 * 24 * 3600
_V5, _V3 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311


class Will(NamedTuple):
    topic: str
    payload: bytes
    retain: bool


@dataclass(frozen=True)
class Role:
    """What a connection is for."""

    client_id: str
    subscriptions: tuple[tuple[str, int], ...] = ()
    """Each topic filter, with its QoS."""
    on_message: Callable[[mqtt.MQTTMessage], None] = lambda _: None
    on_change: Callable[[bool], None] = lambda _: None
    """Called with True once it is connected and subscribed, and with False once it is not."""
    will: Callable[[], Will | None] = lambda: None
    """Called for each CONNECT."""
    persistent: bool = False
    """The broker keeps messages while the subscriber is away, and until `acknowledge`."""
    busy: bool = False
    """It carries many messages at QoS 0, so it goes without MQTT 5 and receipts, which are slow."""
    news_only: tuple[str, ...] = ()
    """Those filters whose retained messages are not wanted. Only MQTT 5 can say so."""


class Session:
    def __init__(self, settings: MqttSettings, role: Role, tick_s: float = TICK_S) -> None:
        """Raises InputError for unusable secrets."""
        self.ready = False
        self.problem = ""
        self._settings, self._role = settings, role
        self._tick_s = min(tick_s, settings.keepalive_s / 4)
        self._password, self._tls = settings.password(), settings.tls_context()
        self._version = {"5": _V5, "3.1.1": _V3}.get(settings.protocol, _V3 if role.busy else None)
        """None until the broker has been asked."""
        self._client: mqtt.Client | None = None
        self._will: Will | None = None
        self._answer: ReasonCode | None = None
        self._packets = 0
        self._is_corked = False
        self._unacknowledged: list[int] = []
        self._subscribing: int | None = None
        self._further_topics: set[str] = set()

    async def run(self) -> None:
        delay_s = _FIRST_RETRY_S
        while True:
            started_at = time.monotonic()
            try:
                self._version = self._version or await self._find_version()
                await self._serve(self._version)
            except OSError as error:
                # Some brokers refuse a message by dropping whoever sent it.
                at_once = self.ready and time.monotonic() - started_at < _LONGEST_RETRY_S
                hint = " If this repeats, check the broker's ACL." if at_once else ""
                self._report(f"no connection to {self._settings.url}: {error}{hint}")
                # A broker that restarts without its sessions passes a device's backlog only to
                # those who are back before the device is, and knocking at a closed port is cheap.
                if self._role.persistent and error.errno == errno.ECONNREFUSED:
                    delay_s = _FIRST_RETRY_S
            finally:
                self.hang_up()
            if time.monotonic() - started_at > _LONGEST_RETRY_S:
                delay_s = _FIRST_RETRY_S
            await asyncio.sleep(delay_s)
            delay_s = min(2 * delay_s, _LONGEST_RETRY_S)

    def publish(self, topic: str, payload: bytes, qos: int = 0, retain: bool = False) -> bool:
        """Returns whether it was handed to a connection. Nothing is kept for the next one."""
        if not (self.ready and self._client):
            return False
        if not self._is_corked:
            self._cork(True)
            asyncio.get_running_loop().call_soon(self._cork, False)
        return not self._client.publish(topic, payload, qos, retain).rc

    def also_subscribe(self, topics: set[str]) -> None:
        """Make these the only subscriptions beside the role's."""
        if self._client and self.ready:
            for topic in self._further_topics - topics:
                self._client.unsubscribe(topic)
            for topic in topics - self._further_topics:
                self._client.subscribe(topic, 1)
            self._further_topics = topics

    def acknowledge(self) -> None:
        """Let the broker forget the messages that have come so far."""
        numbers, self._unacknowledged = self._unacknowledged, []
        if self._client and numbers:
            self._cork(True)
            for number in numbers:
                self._client.ack(number, 1)
            self._cork(False)

    def hang_up(self) -> None:
        """End this connection, as its will would. While `run` lasts, another follows."""
        self._cork(False)
        client, self._client, self._unacknowledged = self._client, None, []
        if client and isinstance(connection := client.socket(), socket.socket):
            if self._will:
                # With no DISCONNECT after it, the broker says it again if this is lost.
                client.publish(self._will.topic, self._will.payload, 1, self._will.retain)
            else:
                client.disconnect()
            connection.close()
        if self.ready:
            self.ready = False
            self._role.on_change(False)

    def _cork(self, on: bool) -> None:
        """On Linux, hold back small writes, so that a batch wakes the broker only once."""
        self._is_corked, connection = on, self._client and self._client.socket()
        if isinstance(connection, socket.socket) and hasattr(socket, "TCP_CORK"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, on)

    async def _find_version(self) -> MQTTProtocolVersion:
        """Try MQTT 5 without any properties, since some older brokers hang on those."""
        try:
            await self._connect(_V5, Role(client_id=""))
        except ProtocolRefusedError:
            return _V3
        finally:
            self.hang_up()
        return _V5

    async def _serve(self, version: MQTTProtocolVersion) -> None:
        client = await self._connect(version, self._role)
        self._further_topics = set()
        if self._role.subscriptions:
            _, self._subscribing = client.subscribe(_filters(self._role, version))
        else:
            self._become_ready()
        while self._client is client:
            await asyncio.sleep(0 if self._exchange(client) else self._tick_s)

    async def _connect(self, version: MQTTProtocolVersion, role: Role) -> mqtt.Client:
        client = (QuickClient if role.persistent else mqtt.Client)(
            CallbackAPIVersion.VERSION2,
            role.client_id,
            clean_session=None if version == _V5 else not role.persistent,
            protocol=version,
            reconnect_on_failure=False,
            manual_ack=role.persistent,
        )
        client.on_connect, client.on_subscribe = self._connected, self._subscribed
        client.on_message = self._received
        client.on_publish = None if role.busy else self._published
        client.connect_timeout = _PATIENCE_S
        if self._settings.username:
            client.username_pw_set(self._settings.username, self._password)
        if self._tls:
            client.tls_set_context(self._tls)
        self._answer, self._will = None, role.will()
        if self._will:
            client.will_set(self._will.topic, self._will.payload, 1, self._will.retain)
        options = _connect_options(role) if version == _V5 and role.client_id else {}
        address, keepalive_s = self._settings.address, self._settings.keepalive_s
        await asyncio.to_thread(client.connect, *address, keepalive_s, **options)
        self._client, deadline = client, time.monotonic() + _PATIENCE_S
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while (answer := self._await_answer(client)) is None:
            if time.monotonic() > deadline:
                raise TimeoutError("the broker does not answer")
            await asyncio.sleep(TICK_S / 5)
        if answer.is_failure:
            unsupported = answer == "Unsupported protocol version"
            raise (ProtocolRefusedError if unsupported else ConnectionRefusedError)(str(answer))
        return client

    def _await_answer(self, client: mqtt.Client) -> ReasonCode | None:
        code = client.loop_read() or client.loop_write()
        if self._answer is None:
            _check(client, code)
        return self._answer

    def _exchange(self, client: mqtt.Client) -> bool:
        """Read packets, which paho does one at a time, and send. Returns whether more may wait."""
        until, before = time.monotonic() + _LONGEST_READ_S, -1
        while before != self._packets and time.monotonic() < until:
            before = self._packets
            _check(client, client.loop_read())
        _check(client, client.loop_write() or client.loop_misc())
        return before != self._packets

    def _become_ready(self) -> None:
        if self.problem:
            _log.info("%s is connected to %s", self._role.client_id, self._settings.url)
        self.ready, self.problem = True, ""
        self._role.on_change(True)

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            _log.warning("%s: %s", self._role.client_id, problem)
        self.problem = problem

    def _connected(self, _c: Any, _u: Any, _f: Any, reason: ReasonCode, _p: Any) -> None:
        self._answer = reason

    def _subscribed(self, _c: Any, _u: Any, mid: int, reasons: list[ReasonCode], _p: Any) -> None:
        self._packets += 1
        if mid != self._subscribing:
            return
        self._subscribing = None
        self._become_ready()
        for (topic, _), reason in zip(self._role.subscriptions, reasons, strict=False):
            if reason.is_failure:
                self._report(f"the broker refuses a subscription to {topic}; check its ACL")

    def _published(self, _c: Any, _u: Any, _m: int, reason: ReasonCode, _p: Any) -> None:
        self._packets += 1
        if reason.is_failure:
            self._report(f"the broker refuses its messages: {reason}; check its ACL")

    def _received(self, _c: Any, _u: Any, message: mqtt.MQTTMessage) -> None:
        self._packets += 1
        with suppress(UnicodeDecodeError):  # paho raises it for a topic that is not UTF-8
            self._role.on_message(message)
        if self._role.persistent and message.qos:
            self._unacknowledged.append(message.mid)


def _filters(role: Role, version: MQTTProtocolVersion) -> list[tuple[str, Any]]:
    if version != _V5:
        return list(role.subscriptions)
    handling = dict.fromkeys(role.news_only, SubscribeOptions.RETAIN_DO_NOT_SEND)
    return [
        (topic, SubscribeOptions(qos, retainHandling=handling.get(topic, 0)))
        for topic, qos in role.subscriptions
    ]


def _connect_options(role: Role) -> dict[str, Any]:
    properties = Properties(PacketTypes.CONNECT)
    # Else Mosquitto sends 20 messages, queues 1,000, and drops the rest of a rush.
    properties.ReceiveMaximum = 2**16 - 1
    properties.SessionExpiryInterval = _SESSION_EXPIRY_S if role.persistent else 0
    return {"clean_start": not role.persistent, "properties": properties}


def _check(client: mqtt.Client, code: MQTTErrorCode) -> None:
    if code or client.socket() is None:
        raise ConnectionError(mqtt.error_string(code or MQTTErrorCode.MQTT_ERR_CONN_LOST))
