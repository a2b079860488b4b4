"""An order as it travels: an Ed25519 signature, then the JSON that it signs."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import Field, PositiveInt, model_validator

from agent.messages.base import Name
from firmware_bridge.settings import Settings

ORDERS_ROOT = "gearwatch-orders"
PIECE_BYTES = 48_000
MAX_ORDER_BYTES = 63_000
LONGEST_MUTE_S = 30 * 86_400
SIGNING_CONTEXT = b"gearwatch order 1\n"
"""Signed along with the JSON, so that nothing else that a key has signed can pass for an order."""

Action = Literal[
    "activate", "shadow", "rollback", "repaired", "accept", "acknowledge", "mute", "capture"
]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Release(Settings):
    sha256: Sha256
    size: PositiveInt
    pieces: tuple[Sha256, ...] = Field(min_length=1)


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
    mute_s: float = Field(default=0.0, ge=0, le=LONGEST_MUTE_S)
    note: str | None = Field(default=None, max_length=500)
    to_model: str | None = None
    capture_id: str | None = None
    """A stored capture to send again, instead of taking a new one."""

    @model_validator(mode="after")
    def _require_its_parts(self) -> "Order":
        if not (self.group or self.devices):
            raise ValueError("it names no device or group")
        if not (self.release if self.brings_model else self.session):
            raise ValueError(f"'{self.action}' lacks its release or session")
        return self

    @property
    def brings_model(self) -> bool:
        return self.action in ("activate", "shadow")

    @property
    def sequence(self) -> str:
        """Each asset has a rising number for its models, and one for each other action."""
        return "model" if self.brings_model or self.action == "rollback" else self.action

    @property
    def topic(self) -> str:
        inbox = _inbox("group", self.group) if self.group else _inbox("device", self.devices[0])
        if self.release is None:
            return f"{inbox}/command"
        # Releases for different assets wait side by side.
        assets = hashlib.sha256(" ".join(sorted(self.assets)).encode()).hexdigest()[:8]
        return f"{inbox}/release-{assets if self.assets else 'all'}"


def _inbox(kind: Literal["device", "group"], name: str) -> str:
    return f"{ORDERS_ROOT}/{kind}/{name}"


def order_topics(device: str, groups: Iterable[str]) -> list[str]:
    inboxes = [_inbox("device", device), *(_inbox("group", group) for group in groups)]
    return [f"{own}/+" for own in inboxes]


def piece_topic(order_topic: str, number: int) -> str:
    return f"{order_topic}/{number}"


def order_topic_of(topic: str) -> str:
    """The topic itself if it is an order's, or else that of the order that a piece belongs to."""
    return "/".join(topic.split("/")[:4])


def order_id(envelope: bytes) -> str:
    """Names an order in reports, even one that cannot be verified."""
    return hashlib.sha256(envelope[:MAX_ORDER_BYTES]).hexdigest()[:16]
