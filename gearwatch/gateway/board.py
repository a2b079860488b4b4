"""The fleet's state as readings with a quality, and what has changed in them. It does no I/O."""

import logging
import math
import time
from typing import NamedTuple

from agent.delivery.connection import Incoming
from agent.messages.asset import Event, Fault, Life, Telemetry
from agent.messages.base import AssetMessage, Message
from agent.messages.device import Status
from gearwatch.fleet.state import MOST_ASSETS, Asset, Device, FleetState
from gearwatch.gateway.store import Table
from gearwatch.gateway.tags import (
    NO_VALUES,
    Quality,
    Reading,
    Values,
    level_values,
    life_values,
    verdict_values,
)

_log = logging.getLogger(__name__)

_SWEEP_EVERY_S = 0.5
_LONGEST_TOPIC = 300
# A device sends its current verdict before its backlog, and a live message is never much older.
_LATE_S = 5.0


class Change(NamedTuple):
    reading: Reading
    values: Values
    """The values that differ from those of the reading before."""
    quality_changed: bool


class Board:
    def __init__(self, known: Table) -> None:
        """`known` keeps the assets' names, so that they read as bad and not as missing."""
        self.fleet = FleetState()
        self.readings: dict[str, Reading] = {}
        self.connected_at: float | None = None
        self.refreshed_at = -math.inf
        self._known = known
        self._touched: dict[str, bool] = {}
        """The assets with new messages, and for each, whether more than its levels has changed."""
        self._sweep_at = 0.0
        self._is_full = False
        for name in known:
            owner = name.partition("/")[0]
            self.fleet.assets[name] = Asset(
                name, self.fleet.devices.setdefault(owner, Device(owner))
            )
            self._touched[name] = True

    def set_connected(self, connected: bool) -> None:
        """Without the broker nothing is current, and it stays so until it is heard anew."""
        self.connected_at, self._sweep_at = time.monotonic() if connected else None, 0.0
        if not connected:
            self.fleet.doubt_everything()

    def take(self, incoming: Incoming) -> Event | Telemetry | None:
        """Returns the message if it belongs to history: an event, or levels from a backlog."""
        self._touched |= dict.fromkeys(self.fleet.forget_if_cleared(incoming), True)
        message = incoming.parsed() if len(incoming.topic) <= _LONGEST_TOPIC else None
        if message is None or isinstance(message, Event):
            return message
        if isinstance(message, Telemetry) and self.is_late(message):
            return message
        self._take_current(message, incoming.retained)
        return None

    def is_late(self, message: AssetMessage) -> bool:
        asset = self.fleet.assets.get(message.owner)
        present_s = asset.fault.time.timestamp() if asset and asset.fault else time.time()
        return message.time.timestamp() < present_s - _LATE_S

    def changes(self) -> list[Change]:
        """Refresh the readings, and return what has changed since the last call."""
        now = self.refreshed_at = time.monotonic()
        if now >= self._sweep_at:
            self._sweep_at = now + _SWEEP_EVERY_S
            for name, reading in self.readings.items():
                if _quality(self.fleet.assets.get(name)) != reading.quality:
                    self._touched[name] = True
        touched, self._touched = self._touched, {}
        return [change for pair in touched.items() if (change := self._refresh(*pair))]

    def _take_current(self, message: Message, retained: bool) -> None:
        # A retained `online` can outlive its device. A retained verdict says how long it is valid.
        if not self.fleet.hear(message, retained and isinstance(message, Status)):
            if not self._is_full:
                _log.error("no more than %d assets are followed; remove old ones", MOST_ASSETS)
            self._is_full = True
        elif isinstance(message, Fault | Life):
            self._touched[message.owner] = True
        elif isinstance(message, Telemetry):
            self._touched.setdefault(message.owner, False)
        elif isinstance(message, Status) and not message.online:
            self._sweep_at = 0.0

    def _refresh(self, name: str, beyond_levels: bool) -> Change | None:
        asset, before = self.fleet.assets.get(name), self.readings.get(name)
        if asset is None and before is None:
            return None
        quality, old = _quality(asset), before.values if before else NO_VALUES
        quality_changed = before is None or before.quality != quality
        if asset and asset.fault and quality == "good":
            values = _values(asset, asset.fault, None if beyond_levels or quality_changed else old)
            newest = max(message.time for message in (asset.fault, asset.telemetry) if message)
            reading = Reading(name, quality, values, newest.timestamp())
        else:
            reading = Reading(name, quality, unix_s=time.time())
            if asset and before and quality_changed:
                asset.telemetry = None  # it would pass for new when the asset returns
        if asset is None:
            del self.readings[name], self._known[name]
        else:
            self.readings[name] = reading
            if before is None and name not in self._known:
                self._known[name] = True
        differing = {key: value for key, value in reading.values.items() if value != old[key]}
        return Change(reading, differing, quality_changed) if differing or quality_changed else None


def _quality(asset: Asset | None) -> Quality:
    if asset is None:
        return "removed"
    condition = asset.condition
    return "offline" if condition == "offline" else "stale" if condition == "stale" else "good"


def _values(asset: Asset, fault: Fault, unchanged: Values | None) -> Values:
    """If only the levels are new, as they are with most messages, `unchanged` has the rest."""
    # What a faulty sensor measures, or measured last, says nothing of the machine.
    if not (is_sound := fault.state != "sensor_fault"):
        asset.telemetry = None
    values = unchanged or (
        NO_VALUES
        | verdict_values(fault)
        | {"muted": asset.is_muted}
        | (life_values(asset.life) if asset.life and is_sound else {})
    )
    return values | level_values(asset.telemetry) if asset.telemetry else values
