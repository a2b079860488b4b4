"""Home Assistant's MQTT discovery. An asset is a device, which is available while it is good."""

import re
import time
from hashlib import sha256
from typing import Any

from paho.mqtt.client import MQTTMessage
from pydantic_core import to_json

from agent.messages.asset import STATE_CODES, VALID_S
from gearwatch.fleet.session import Role, Session, Will
from gearwatch.gateway.board import Change
from gearwatch.gateway.output import Context, Output
from gearwatch.gateway.tags import TAGS, Reading

_LONGEST_STATE = 255
_LOOK_EVERY_S = 0.5


def _measured(name: str, unit: str | None, digits: int, **more: str) -> dict[str, Any]:
    shown = {"state_class": "measurement", "suggested_display_precision": digits}
    return {"name": name, **shown, **({"unit_of_measurement": unit} if unit else {}), **more}


def _time_left(name: str) -> dict[str, Any]:
    return _measured(name, "s", 0, device_class="duration")


_ENTITIES: dict[str, dict[str, Any]] = {
    "state": {"name": "State", "device_class": "enum", "options": list(STATE_CODES)},
    "problem": {"name": "Problem", "device_class": "problem"},
    "fault": {"name": "Fault"},
    "component": {"name": "Component"},
    "summary": {"name": "Evidence"},
    "advice": {"name": "Advice"},
    "acknowledged": {"name": "Acknowledged"},
    "muted": {"name": "Muted"},
    "health": _measured("Health", None, 2),
    "remaining_p10_s": _time_left("Time left, early"),
    "remaining_p50_s": _time_left("Time left"),
    "remaining_p90_s": _time_left("Time left, late"),
    "rms_g": _measured("Acceleration", "g", 3),
    "velocity_mm_s": _measured("Velocity", "mm/s", 2),
    "kurtosis": _measured("Kurtosis", None, 1),
    "rpm": _measured("Speed", "rpm", 0),
    "load_pct": _measured("Load", "%", 0),
}
_NUMBERS = {key for key, tag in TAGS.items() if tag.kind is float}


class HomeAssistant(Output):
    def __init__(self, context: Context) -> None:
        assert context.config.home_assistant
        self._settings = settings = context.config.home_assistant
        self._board, self._config = context.board, context.config
        self._root = f"gearwatch-home-assistant/{settings.node}"
        self._announced = context.store.table("home assistant")
        self._due_at: dict[str, float] = {}
        """When each asset's state is to be sent next."""
        self._sent_at: dict[str, float] = {}
        self._look_at = 0.0
        self._start_over = False
        self._mqtt = settings.mqtt or context.config.mqtt
        role = Role(
            f"{context.client_id}-home-assistant",
            ((f"{settings.discovery_prefix}/status", 0),),
            self._receive,
            self._connected,
            lambda: Will(self._root, b"offline", retain=True),
        )
        self._session = Session(self._mqtt, role)

    async def start(self) -> str:
        prefix = self._settings.discovery_prefix
        return f"Home Assistant's discovery is at {prefix}/device/# on {self._mqtt.url}"

    async def run(self) -> None:
        await self._session.run()

    async def show(self, changes: list[Change]) -> None:
        if not self._session.ready:
            return
        if self._start_over:
            self._announce_all()
            return
        for reading, values, quality_changed in changes:
            name = reading.name
            if reading.quality == "removed":
                self._remove(name)
            elif quality_changed:
                self._announce(reading)
            elif not values.keys() <= _NUMBERS:
                self._send_state(reading)
            else:
                self._due_at[name] = self._sent_at[name] + self._settings.levels_every_s
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _LOOK_EVERY_S
            for name in [name for name, due_at in self._due_at.items() if due_at <= now]:
                self._send_state(self._board.readings[name])

    def _connected(self, connected: bool) -> None:
        self._start_over = connected

    def _receive(self, message: MQTTMessage) -> None:
        self._start_over |= message.payload == b"online" and not message.retain

    def _announce_all(self) -> None:
        self._start_over, self._due_at, self._sent_at = False, {}, {}
        for name in self._announced.keys() - self._board.readings.keys():
            self._remove(name)
        for reading in self._board.readings.values():
            self._announce(reading)
        # Last, since what the broker retains from before may no longer be true.
        self._session.publish(self._root, b"online", qos=1, retain=True)

    def _announce(self, reading: Reading) -> None:
        name = reading.name
        discovery, _, availability = self._topics(name)
        if name not in self._sent_at:
            self._announced.setdefault(name, True)
            self._session.publish(discovery, to_json(self._description(name)), retain=True)
        word = b"online" if reading.quality == "good" else b"offline"
        self._send_state(reading)
        self._session.publish(availability, word, retain=True)

    def _send_state(self, reading: Reading) -> None:
        name, state = reading.name, reading.values["state"]
        problem = state and state in ("warning", "alarm", "sensor_fault")
        payload = to_json({"quality": reading.quality, "problem": problem, **reading.values})
        self._session.publish(f"{self._root}/{name}/state", payload, retain=True)
        self._sent_at[name] = now = time.monotonic()
        self._due_at[name] = now + VALID_S

    def _remove(self, name: str) -> None:
        for topic in self._topics(name):
            self._session.publish(topic, b"", retain=True)
        for table in (self._announced, self._due_at, self._sent_at):
            table.pop(name, None)

    def _topics(self, name: str) -> tuple[str, str, str]:
        discovery = f"{self._settings.discovery_prefix}/device/{_identifier(name)}/config"
        return discovery, f"{self._root}/{name}/state", f"{self._root}/{name}/availability"

    def _description(self, name: str) -> dict[str, Any]:
        identifier, (_, state, availability) = _identifier(name), self._topics(name)
        return {
            "device": {
                "identifiers": [identifier],
                "name": name.replace("/", " "),
                "manufacturer": "gearwatch",
                "configuration_url": self._config.link_to(name),
            },
            "origin": {"name": "gearwatch"},
            "state_topic": state,
            "availability": [{"topic": self._root}, {"topic": availability}],
            "availability_mode": "all",
            "components": {key: _component(identifier, key) for key in _ENTITIES},
        }


def _identifier(name: str) -> str:
    """Home Assistant allows fewer characters than a name has, so a hash keeps names apart."""
    letters = re.sub(r"[^A-Za-z0-9-]", "_", name)
    return f"gearwatch_{letters}_{sha256(name.encode()).hexdigest()[:8]}"


def _component(identifier: str, key: str) -> dict[str, Any]:
    kind, value = TAGS[key].kind if key in TAGS else bool, f"value_json.{key}"
    if kind is bool:
        value = f"none if {value} is none else 'ON' if {value} else 'OFF'"
    elif kind is str:
        value = f"none if {value} is none else {value}[:{_LONGEST_STATE}] or '-'"
    return _ENTITIES[key] | {
        "platform": "binary_sensor" if kind is bool else "sensor",
        "unique_id": f"{identifier}_{key}",
        "value_template": f"{{{{ {value} }}}}",
        # A broker that crashes sends no will, so a state that is not repeated also runs out.
        "expire_after": round(3 * VALID_S),
    }
