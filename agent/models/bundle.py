"""Reading `.gwm` bundles: a zip of JSON, ONNX and plain arrays, of which nothing is executed."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from agent.models.card import FORMAT_VERSION, ModelCard
from agent.runtimes.contract import Network
from firmware_bridge.errors import InputError, ModelRejectedError
from firmware_bridge.settings import parse_settings

BUILT_IN_PATH = Path(__file__).with_name("built_in.gwm")
CARD_MEMBER = "card.json"
MAX_BUNDLE_BYTES = 32 * 2**20


def member_names(head: str) -> tuple[str, str, str]:
    return f"{head}.onnx", f"{head}.inputs.npy", f"{head}.outputs.npy"


@dataclass(frozen=True)
class Bundle:
    card: ModelCard
    networks: dict[str, Network]
    """`portable`, and `site` in a trained model."""
    sha256: str
    origin: str


def read_bundle(path: Path | None) -> Bundle:
    """None is the built-in model. Raises ModelRejectedError."""
    return parse_bundle(bundle_bytes(path), str(path)) if path else _built_in()


@cache
def _built_in() -> Bundle:
    return _unpack(bundle_bytes(BUILT_IN_PATH), str(BUILT_IN_PATH))


def bundle_bytes(path: Path) -> bytes:
    """Of an oversized file, just enough to refuse it. Raises ModelRejectedError."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BUNDLE_BYTES + 1)
    except OSError as error:
        raise ModelRejectedError(f"cannot read {path}: {error.strerror}; check the path") from error


def parse_bundle(content: bytes, origin: str) -> Bundle:
    """Raises ModelRejectedError, starting with `origin`."""
    bundle, built_in = _unpack(content, origin), _built_in()
    if bundle.card.preprocessing == built_in.card.preprocessing:
        return bundle
    # Its portable head is a copy of another release's built-in one, so this release's serves.
    card = bundle.card.with_portable_head_of(built_in.card)
    return replace(bundle, card=card, networks=bundle.networks | built_in.networks)


def _unpack(content: bytes, origin: str) -> Bundle:
    _require_size(len(content), origin)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _require_size(sum(member.file_size for member in archive.infolist()), origin)
            card = _parse_card(_read_member(archive, CARD_MEMBER), origin)
            heads = ("portable", "site") if card.site else ("portable",)
            expected = {CARD_MEMBER, *(name for head in heads for name in member_names(head))}
            if strays := set(archive.namelist()) - expected:
                raise ValueError(f"it holds {min(strays)!r}, which no bundle does")
            networks = {head: _read_network(archive, head) for head in heads}
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        InputError,
        KeyError,
        MemoryError,
        RuntimeError,
        ValueError,
    ) as error:
        raise ModelRejectedError(
            f"{origin} is corrupt or not a gearwatch bundle ({error}); copy or train it again"
        ) from error
    return Bundle(card, networks, hashlib.sha256(content).hexdigest(), origin)


def _require_size(size: int, origin: str) -> None:
    if size > MAX_BUNDLE_BYTES:
        raise ModelRejectedError(f"{origin} is over the limit of {MAX_BUNDLE_BYTES >> 20} MiB")


def _read_member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is neither stored nor deflated")
    # Asking for a count keeps a member that understates its size from being unpacked whole.
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _parse_card(text: bytes, origin: str) -> ModelCard:
    given = json.loads(text)
    version = given.get("format_version") if isinstance(given, dict) else None
    if version != FORMAT_VERSION:
        raise ModelRejectedError(
            f"{origin} has bundle format {version}, and this gearwatch reads {FORMAT_VERSION}; "
            "upgrade gearwatch"
        )
    card = parse_settings(ModelCard, given, CARD_MEMBER)
    if not card.preprocessing.suits_site_head:
        raise ModelRejectedError(
            f"{origin} needs other features than this gearwatch computes; "
            "use the same release for training and on the device"
        )
    return card


def _read_network(archive: zipfile.ZipFile, head: str) -> Network:
    graph, *arrays = (_read_member(archive, name) for name in member_names(head))
    inputs, outputs = (np.lib.format.read_array(io.BytesIO(a)).astype(np.float32) for a in arrays)
    if not (inputs.ndim == outputs.ndim == 2 and len(inputs) == len(outputs) > 0):
        raise ValueError(f"the {head} head has no known answers")
    # A tensor kept in another file is named by this key, and a runtime would go and read it.
    if b"location" in graph:
        raise ValueError(f"the {head} head points at outside files")
    return Network(graph, inputs, outputs)
