"""Keys, and signing orders with them."""

import hashlib
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agent.messages.orders import PIECE_BYTES, SIGNING_CONTEXT, Order, Release
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError


def generate_keys(stem: Path) -> tuple[Path, Path]:
    """Write STEM.key, which only its owner can read, and STEM.pub. Raises InputError."""
    if not stem.name:
        raise InputError(f"a pair of keys takes a name, such as plant, not the folder '{stem}'")
    private, public = (stem.with_name(stem.name + suffix) for suffix in (".key", ".pub"))
    for path in (private, public):
        if path.exists():
            raise InputError(f"{path} exists, and devices may trust it; choose another name")
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(private, secret, mode=0o600)
    shared = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    write_atomically(public, shared)
    return private, public


def load_private_key(path: Path) -> Ed25519PrivateKey:
    """Raises InputError."""
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is no Ed25519 private key; use the .key from gearwatch keygen")
    return key


def sign(order: Order, key: Ed25519PrivateKey) -> bytes:
    body = order.model_dump_json(exclude_defaults=True).encode()
    return key.sign(SIGNING_CONTEXT + body) + body


def cut_release(bundle: bytes) -> tuple[Release, list[bytes]]:
    pieces = [bundle[start : start + PIECE_BYTES] for start in range(0, len(bundle), PIECE_BYTES)]
    digest, *piece_digests = (hashlib.sha256(part).hexdigest() for part in (bundle, *pieces))
    return Release(sha256=digest, size=len(bundle), pieces=tuple(piece_digests)), pieces
