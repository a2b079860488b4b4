"""An order as it travels: an Ed25519 signature, then the JSON that it signs."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, NamedTuple, get_args

from pydantic import Field, PositiveInt, model_validator

from agent.messages.base import Name
from firmware_bridge.settings import Settings

ORDERS_ROOT = "gearwatch-orders"
PIECE_BYTES = 48_000
MAX_ORDER_BYTES = 63_000
LONGEST_MUTE_S = 30 * 86_400
SIGNING_CONTEXT = b"gearwatch order 1\n"
"""Signed along with the JSON, so that nothing else that a key has signed can pass for an order."""

ALL_CONFIGS = "all"

_WAITING = "waiting"

AssetAction = Literal[
    "activate", "shadow", "rollback", "repaired", "accept", "acknowledge", "mute", "capture"
]
ConfigAction = Literal["preview", "configure", "rollback_config"]
Action = Literal[AssetAction, ConfigAction]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Release(Settings):
    sha256: Sha256
    size: PositiveInt
    pieces: tuple[Sha256, ...] = Field(min_length=1)


class Fixed(Settings):
    """Stands for a value that no order can change, so that a device can tell whether it has it."""

    digest: str
    channels: tuple[str, ...] = ()


class SentAsset(Settings):
    settings: dict[str, Any] = Field(default_factory=dict)
    fixed: dict[str, Fixed] = Field(default_factory=dict)


class SentConfig(Settings):
    id: Name
    assets: dict[Name, SentAsset] = Field(default_factory=dict)
    fixed: dict[str, str] = Field(default_factory=dict)
    """A digest of each of the device's own keys that the file has."""


class Order(Settings):
    action: Action
    number: PositiveInt
    group: Name | None = None
    devices: tuple[Name, ...] = ()
    """With a group, these members only."""
    assets: tuple[Name, ...] = ()
    release: Release | None = None
    session: str | None = None
    """Binds a command to one run of the agent, so that it cannot be held back and sent later."""
    expires_at_uptime_s: float | None = None
    """When its sender gives up waiting, by the agent's own `uptime_s`. No wall clock is needed."""
    mute_s: float = Field(default=0.0, ge=0, le=LONGEST_MUTE_S)
    note: str | None = Field(default=None, max_length=500)
    to_model: str | None = None
    capture_id: str | None = None
    """A stored capture to send again, instead of taking a new one."""
    config: SentConfig | None = None
    """Of the order's assets, those that it lacks are removed."""
    undo_config: str | None = None
    """An id, or ALL_CONFIGS. Left out, it is the latest."""

    @model_validator(mode="after")
    def _require_its_parts(self) -> "Order":
        if not (self.group or self.devices):
            raise ValueError("it names no device or group")
        if not (self.release if self.brings_model else self.session):
            raise ValueError(f"'{self.action}' lacks its release or session")
        if (self.config is None) == (self.action in ("preview", "configure")):
            raise ValueError("a config goes with 'preview' and 'configure', and with nothing else")
        return self

    @property
    def brings_model(self) -> bool:
        return self.action in ("activate", "shadow")

    @property
    def is_about_config(self) -> bool:
        return self.action in get_args(ConfigAction)

    @property
    def sequence(self) -> str:
        """Each asset has a rising number for its models, and one for each other kind of order."""
        if self.action in ("configure", "rollback_config"):
            return "config"
        return "model" if self.brings_model or self.action == "rollback" else self.action

    @property
    def inbox(self) -> "Inbox":
        return Inbox.of(self.group, *self.devices[:1])

    @property
    def topic(self) -> str:
        return self.inbox.release(self.assets) if self.release else self.inbox.command


class Inbox(NamedTuple):
    """The topics of a device's or a group's orders."""

    root: str

    @classmethod
    def of(cls, group: str | None, device: str | None = None) -> "Inbox":
        return cls(f"{ORDERS_ROOT}/group/{group}" if group else f"{ORDERS_ROOT}/device/{device}")

    @property
    def command(self) -> str:
        """An empty message here asks for a fresh `update`."""
        return f"{self.root}/command"

    def release(self, assets: Sequence[str]) -> str:
        """Releases for different assets wait side by side."""
        digest = hashlib.sha256(" ".join(sorted(assets)).encode()).hexdigest()[:8]
        return f"{self.root}/release-{digest if assets else 'all'}"

    def copies(self, assets: Sequence[str]) -> list[str]:
        """Where a release is kept too, under names that a device can ask for exactly.

        Some brokers send no retained message to a wildcard, and a device cannot know which of its
        assets a release names together.
        """
        slots = [f"asset-{asset}" for asset in assets] or ["all"]
        return [f"{self.root}/{_WAITING}/{slot}" for slot in slots]


def _inboxes(device: str, groups: Iterable[str]) -> list[Inbox]:
    return [Inbox.of(None, device), *map(Inbox.of, groups)]


def order_topics(device: str, groups: Iterable[str]) -> list[str]:
    return [f"{inbox.root}/+" for inbox in _inboxes(device, groups)]


def copy_topics(device: str, groups: Iterable[str], assets: Sequence[str]) -> list[str]:
    inboxes = _inboxes(device, groups)
    return [topic for named in ((), assets) for inbox in inboxes for topic in inbox.copies(named)]


def is_copy(topic: str) -> bool:
    return order_topic_of(topic).endswith(f"/{_WAITING}")


def piece_topic(order_topic: str, number: int) -> str:
    return f"{order_topic}/{number}"


def order_topic_of(topic: str) -> str:
    """The topic itself if it is an order's, or else that of the order that a piece belongs to."""
    return "/".join(topic.split("/")[:4])


def order_id(envelope: bytes) -> str:
    """Names an order in reports, even one that cannot be verified."""
    return hashlib.sha256(envelope[:MAX_ORDER_BYTES]).hexdigest()[:16]
