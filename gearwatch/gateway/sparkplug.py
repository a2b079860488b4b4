"""A Sparkplug B 3.0 edge node. An asset is a device, which is alive while its quality is good."""

import time
from collections import deque
from dataclasses import dataclass
from itertools import islice

from paho.mqtt.client import MQTTMessage
from pydantic import BaseModel, StrictBool, ValidationError

from agent.messages.asset import Event, Telemetry
from agent.messages.base import new_id
from gearwatch.fleet.session import Role, Session, Will
from gearwatch.gateway.board import Change
from gearwatch.gateway.output import Context, Output
from gearwatch.gateway.sparkplug_payload import BD_SEQ, REBIRTH, asks_for_rebirth, encode
from gearwatch.gateway.tags import Reading, Values, level_values, verdict_values

_NAMESPACE = "spBv1.0"
_MOST_LEVELS = 100_000
_HISTORY_AT_ONCE = 200
# An event that comes this soon after its device's birth is from the outage before it.
_NEWBORN_S = 2.0
_LOOK_AGAIN_S = 1.0


class _HostState(BaseModel):
    online: StrictBool
    timestamp: int


@dataclass
class _Device:
    born_at: float
    latest_s: float
    """The time of its last live values, which must rise whatever the device's clock does."""


class Sparkplug(Output):
    def __init__(self, context: Context) -> None:
        assert context.config.sparkplug
        self._settings = settings = context.config.sparkplug
        self._board, self._store = context.board, context.store
        self._counters = context.store.table("sparkplug")
        self._events = context.store.table("sparkplug events")
        self._levels: deque[tuple[str, float, Values]] = deque(maxlen=_MOST_LEVELS)
        self._devices: dict[str, _Device] = {}
        self._is_born = self._birth_is_due = self._host_is_online = False
        self._host_time_ms = self._seq = 0
        self._events_at = 0.0
        topics = [self._topic("NCMD")]
        topics += [f"{_NAMESPACE}/STATE/{settings.primary_host}"] if settings.primary_host else []
        subscriptions = tuple((topic, 1) for topic in topics)
        name, self._mqtt = f"{context.client_id}-sparkplug", settings.mqtt or context.config.mqtt
        role = Role(name, subscriptions, self._receive, self._connected, self._death, busy=True)
        self._session = Session(self._mqtt, role)

    async def start(self) -> str:
        return f"Sparkplug B is at {self._topic('+')}/# on {self._mqtt.url}"

    async def run(self) -> None:
        await self._session.run()

    async def show(self, changes: list[Change]) -> None:
        if self._is_born and not self._host_is_online:
            self._session.hang_up()
        elif self._birth_is_due and self._host_is_online:
            self._give_birth()
        elif self._is_born:
            for reading, values, _ in changes:
                self._update(reading, values)
            self._send_history()

    def record(self, message: Event | Telemetry) -> None:
        name, unix_s = message.owner, message.time.timestamp()
        if isinstance(message, Telemetry):
            if message.state != "sensor_fault":
                self._levels.append((name, unix_s, level_values(message)))
            return
        device = self._devices.get(name)
        is_watched = device and time.monotonic() - device.born_at > _NEWBORN_S
        if not is_watched or self._board.is_late(message):
            self._events[new_id()] = name, unix_s, verdict_values(message)

    def _connected(self, connected: bool) -> None:
        self._is_born, self._birth_is_due, self._devices = False, connected, {}
        self._host_is_online = self._settings.primary_host is None

    def _death(self) -> Will:
        self._counters[BD_SEQ] = number = (self._counters.get(BD_SEQ, -1) + 1) % 256
        self._store.commit()
        now = time.time()
        return Will(self._topic("NDEATH"), encode({BD_SEQ: number}, now, now, None), retain=False)

    def _receive(self, message: MQTTMessage) -> None:
        if message.topic == self._topic("NCMD"):
            self._birth_is_due |= asks_for_rebirth(bytes(message.payload))
            return
        try:
            state = _HostState.model_validate_json(message.payload)
        except ValidationError:
            return
        # The will of the host's earlier session can come after the birth of its new one.
        if state.timestamp >= self._host_time_ms:
            # A new session of the host knows nothing, even if the old one's end was never heard.
            self._birth_is_due |= state.online and state.timestamp > self._host_time_ms
            self._host_is_online, self._host_time_ms = state.online, state.timestamp

    def _give_birth(self) -> None:
        self._is_born, self._birth_is_due, self._devices, self._seq = True, False, {}, 0
        self._send("NBIRTH", "", {BD_SEQ: self._counters[BD_SEQ], REBIRTH: False}, time.time())
        for reading in self._board.readings.values():
            self._update(reading, {})

    def _update(self, reading: Reading, changed: Values) -> None:
        name, device, now = reading.name, self._devices.get(reading.name), time.time()
        if reading.quality != "good":
            if self._devices.pop(name, None):
                self._send("DDEATH", name, {}, now)
        elif device is None:
            self._devices[name] = _Device(time.monotonic(), now)
            self._send("DBIRTH", name, reading.values, now)
        elif changed:
            device.latest_s = max(device.latest_s + 0.001, min(reading.unix_s, now))
            self._send("DDATA", name, changed, device.latest_s)

    def _send_history(self) -> None:
        """Only a living device may send data. Events wait for its birth, and levels are dropped."""
        if self._events and time.monotonic() >= self._events_at:
            waiting = self._events.entries.items()
            due = list(islice((p for p in waiting if p[1][0] in self._devices), _HISTORY_AT_ONCE))
            self._events_at = 0.0 if due else time.monotonic() + _LOOK_AGAIN_S
            for key, (name, unix_s, values) in due:
                if self._send("DDATA", name, values, unix_s, historical=True):
                    del self._events[key]
        for _ in range(min(len(self._levels), _HISTORY_AT_ONCE)):
            name, unix_s, values = self._levels.popleft()
            if name in self._devices:
                self._send("DDATA", name, values, unix_s, historical=True)

    def _send(
        self, kind: str, asset: str, values: Values, unix_s: float, historical: bool = False
    ) -> bool:
        payload = encode(values, unix_s, time.time(), self._seq, historical)
        self._seq = (self._seq + 1) % 256
        # An id may hold no slash, and no name holds a colon.
        device = f"/{asset.replace('/', ':')}" if asset else ""
        return self._session.publish(self._topic(kind) + device, payload)

    def _topic(self, kind: str) -> str:
        return f"{_NAMESPACE}/{self._settings.group}/{kind}/{self._settings.node}"
