"""Verifying what arrives: an order by its signature, and a model's pieces by the signed hashes."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from agent.messages.orders import (
    MAX_ORDER_BYTES,
    PIECE_BYTES,
    SIGNING_CONTEXT,
    Order,
    Release,
    piece_topic,
)
from firmware_bridge.errors import InputError, OrderRefusedError
from firmware_bridge.settings import parse_settings

_SIGNATURE_BYTES = 64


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


class Download:
    """Pieces are kept on disk, so that a cut transfer goes on. Methods may raise OSError."""

    def __init__(self, release: Release, order_topic: str, folder: Path) -> None:
        self._release = release
        self._folder = folder
        folder.mkdir(exist_ok=True)
        wanted = {piece_topic(order_topic, n): digest for n, digest in enumerate(release.pieces)}
        self.missing = {topic: digest for topic, digest in wanted.items() if not self._has(digest)}

    def offer(self, topic: str, piece: bytes) -> None:
        """Raises OrderRefusedError unless the piece has the hash that the order signs."""
        digest = self.missing.get(topic)
        if digest is None:
            return
        if len(piece) > PIECE_BYTES or hashlib.sha256(piece).hexdigest() != digest:
            raise OrderRefusedError("a piece is cut or tampered with; push it again")
        (self._folder / digest).write_bytes(piece)
        del self.missing[topic]

    def assemble(self) -> bytes:
        """Raises OrderRefusedError."""
        release = self._release
        content = b"".join((self._folder / digest).read_bytes() for digest in release.pieces)
        if (len(content), hashlib.sha256(content).hexdigest()) != (release.size, release.sha256):
            raise OrderRefusedError("the pieces do not add up to the signed size and hash")
        return content

    def _has(self, digest: str) -> bool:
        with suppress(FileNotFoundError):
            return hashlib.sha256((self._folder / digest).read_bytes()).hexdigest() == digest
        return False
