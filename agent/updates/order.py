"""An order as it travels: an Ed25519 signature, then the JSON that it signs."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from pydantic import Field, PositiveInt, model_validator

from agent.delivery.topics import Name
from firmware_bridge.errors import InputError, OrderRefusedError
from firmware_bridge.settings import Settings, parse_settings

ORDERS_ROOT = "gearwatch-orders"
PIECE_BYTES = 48_000
MAX_ORDER_BYTES = 63_000
LONGEST_MUTE_S = 30 * 86_400
SIGNING_CONTEXT = b"gearwatch order 1\n"
"""Signed along with the JSON, so that nothing else that a key has signed can pass for an order."""

_SIGNATURE_BYTES = 64

Action = Literal["activate", "shadow", "rollback", "repaired", "mute", "capture"]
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
    to_model: str | None = None
    capture_id: str | None = None
    """A stored capture to send again, instead of taking a new one."""

    @model_validator(mode="after")
    def _require_its_parts(self) -> "Order":
        if not (self.group or self.devices):
            raise ValueError("it names no device or group")
        if not (self.release if self.action in ("activate", "shadow") else self.session):
            raise ValueError(f"'{self.action}' lacks its release or session")
        return self

    @property
    def sequence(self) -> str:
        """Numbers rise separately for each asset and each of these."""
        return self.action if self.action in ("repaired", "mute", "capture") else "model"


def inbox(kind: Literal["device", "group"], name: str) -> str:
    return f"{ORDERS_ROOT}/{kind}/{name}"


def order_topics(device: str, groups: Iterable[str]) -> list[str]:
    inboxes = [inbox("device", device), *(inbox("group", group) for group in groups)]
    return [f"{own}/+" for own in inboxes]


def piece_topic(order_topic: str, number: int) -> str:
    return f"{order_topic}/{number}"


def order_id(envelope: bytes) -> str:
    """Names an order in reports, even one that cannot be verified."""
    return hashlib.sha256(envelope[:MAX_ORDER_BYTES]).hexdigest()[:16]


def load_public_key(path: Path) -> Ed25519PublicKey:
    """Raises InputError."""
    try:
        key = load_pem_public_key(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the trusted key {path}: {error.strerror}") from error
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise InputError(f"{path} is no Ed25519 public key; use the .pub from gearwatch keygen")
    return key


def open_order(envelope: bytes, keys: list[Ed25519PublicKey]) -> Order:
    """Nothing is parsed before the signature holds. Raises OrderRefusedError."""
    if not keys:
        raise OrderRefusedError("this device trusts no key; set updates.trusted_keys")
    if len(envelope) > MAX_ORDER_BYTES:
        raise OrderRefusedError(f"the order is over {MAX_ORDER_BYTES} bytes")
    signature, body = envelope[:_SIGNATURE_BYTES], envelope[_SIGNATURE_BYTES:]
    if not any(_signed_by(key, signature, body) for key in keys):
        raise OrderRefusedError("the signature is not from a trusted key")
    try:
        return parse_settings(Order, json.loads(body), "the order")
    except (ValueError, InputError) as error:
        raise OrderRefusedError(f"this gearwatch does not understand it: {error}") from error


def _signed_by(key: Ed25519PublicKey, signature: bytes, body: bytes) -> bool:
    try:
        key.verify(signature, SIGNING_CONTEXT + body)
    except InvalidSignature:
        return False
    return True
