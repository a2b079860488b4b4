"""The latest word from each device and asset, and how urgent each is."""

import math
import time
from dataclasses import dataclass

from agent.delivery.connection import Incoming
from agent.messages.asset import VALID_S, BriefTelemetry, Event, Fault, Life, Telemetry
from agent.messages.base import AssetMessage, Message
from agent.messages.device import Status, Update

SUBSCRIPTIONS = tuple(kind.topics() for kind in (Status, Update, Fault, Event, Telemetry, Life))
BY_URGENCY = (
    "alarm",
    "warning",
    "sensor_fault",
    "offline",
    "stale",
    "learning",
    "stopped",
    "healthy",
)
MOST_ASSETS = 5000


@dataclass
class Device:
    name: str
    status: Status | None = None
    update: Update | None = None
    heard_at: float = -math.inf

    @property
    def condition(self) -> str:
        if self.status and not self.status.online:
            return "offline"
        return "stale" if time.monotonic() - self.heard_at > VALID_S else "online"


@dataclass
class Asset:
    name: str
    device: Device
    fault: Fault | None = None
    life: Life | None = None
    telemetry: BriefTelemetry | None = None
    heard_at: float = -math.inf

    @property
    def condition(self) -> str:
        """Its state, or `offline` or `stale` if that can no longer be trusted."""
        if self.device.condition == "offline":
            return "offline"
        # `valid_until` alone would last too long for a device whose clock is ahead.
        unheard = time.monotonic() - self.heard_at > VALID_S
        if self.fault is None or unheard or self.fault.valid_until.timestamp() < time.time():
            return "stale"
        return self.fault.state

    @property
    def is_unheard(self) -> bool:
        return self.condition in ("offline", "stale")

    @property
    def current_life(self) -> Life | None:
        return self.life if self._is_current(self.life) else None

    @property
    def current_telemetry(self) -> BriefTelemetry | None:
        return self.telemetry if self._is_current(self.telemetry) else None

    def _is_current(self, reading: Message | None) -> bool:
        """Whether it belongs to the verdict that holds now, and comes from a sound sensor."""
        if not (reading and self.fault) or self.is_unheard or self.fault.state == "sensor_fault":
            return False
        return (self.fault.time - reading.time).total_seconds() <= VALID_S

    @property
    def is_muted(self) -> bool:
        until = self.fault.muted_until if self.fault else None
        return until is not None and until.timestamp() > time.time()

    @property
    def urgency(self) -> tuple[float, float, str]:
        """A key that sorts the most urgent first. A finding counts even while it is offline."""
        rank: float = BY_URGENCY.index(self.condition)
        for finding in self.fault.findings if self.fault else ():
            rank = min(rank, BY_URGENCY.index(finding.severity) + 0.5)
        remaining = self.life and self.life.remaining_s
        return rank, remaining.p10 if remaining else math.inf, self.name


class FleetState:
    def __init__(self) -> None:
        self.devices: dict[str, Device] = {}
        self.assets: dict[str, Asset] = {}

    @property
    def is_full(self) -> bool:
        return max(len(self.devices), len(self.assets)) >= MOST_ASSETS

    def take(self, message: Message, heard_at: float) -> bool:
        """Returns whether there was room for its device and asset."""
        if (device := self.devices.get(message.device)) is None:
            if self.is_full:
                return False
            device = self.devices[message.device] = Device(message.device)
        if isinstance(message, Status):
            device.status, device.heard_at = message, heard_at
        elif isinstance(message, Update):
            device.update = message
        elif isinstance(message, AssetMessage):
            name = message.owner
            if (asset := self.assets.get(name)) is None:
                if self.is_full:
                    return False
                asset = self.assets[name] = Asset(name, device)
            if isinstance(message, Fault):
                asset.fault, asset.heard_at = message, heard_at
            elif isinstance(message, Life):
                asset.life = message
            elif isinstance(message, BriefTelemetry):
                asset.telemetry = message
        return True

    def hear(self, message: Message, retained: bool) -> bool:
        """Returns whether it was taken. A retained one does not show that its device lives now."""
        heard_at = time.monotonic()
        if retained and isinstance(message, Fault):
            asset = self.assets.get(message.owner)
            if asset and asset.fault and message.valid_until <= asset.fault.valid_until:
                return False
        elif retained and isinstance(message, Status):
            device = self.devices.get(message.device)
            is_known = device and device.status and message.time <= device.status.time
            heard_at -= math.inf if is_known else max(0.0, time.time() - message.time.timestamp())
        return self.take(message, heard_at)

    def forget(self, name: str) -> list[str]:
        """Remove an asset, or a device with all of its assets. Returns the removed names."""
        gone = [own for own, asset in self.assets.items() if name in (own, asset.device.name)]
        for own in gone:
            del self.assets[own]
        return [*gone, name] if self.devices.pop(name, None) else gone

    def forget_if_cleared(self, incoming: Incoming) -> list[str]:
        """Clearing a retained verdict removes its asset, and clearing a status its device."""
        if incoming.payload:
            return []
        owner, _, kind = incoming.topic.partition("/")[2].rpartition("/")
        return self.forget(owner) if kind in (Fault.kind, Status.kind) else []

    def doubt_everything(self) -> None:
        """Mark everything as stale until it is heard again."""
        for device in self.devices.values():
            device.heard_at = -math.inf
        for asset in self.assets.values():
            asset.heard_at = -math.inf

    def assets_of(self, device: str) -> list[Asset]:
        return [asset for asset in self.assets.values() if asset.device.name == device]

    def by_urgency(self) -> list[Asset]:
        return sorted(self.assets.values(), key=lambda asset: asset.urgency)
