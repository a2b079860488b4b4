"""Putting captures together from their pieces, in whatever order those arrive."""

import base64
import binascii
import hashlib
import time
from dataclasses import dataclass, field

from agent.messages.asset import Capture, Waveform

_MOST_PIECES_HELD = 4000
_FETCHED_AT_ONCE = 8
_FETCH_S = 60.0
# A device can lose its link in the middle of a capture, and send the rest later.
_BETWEEN_PIECES_S = 3600.0


def capture_topics(device: str = "+", asset: str = "+") -> tuple[str, str]:
    """The topic filter for the descriptions of captures, and the one for their pieces."""
    return Capture.topics(device=device, asset=asset), Waveform.topics(device=device, asset=asset)


@dataclass
class _Transfer:
    capture: Capture | None = None
    pieces: dict[int, Waveform] = field(default_factory=dict)
    give_up_at: float | None = None


class Assembler:
    """Each capture has a transfer of its own, since queued and retained pieces can come mixed."""

    def __init__(self) -> None:
        self._transfers: dict[tuple[str, str], _Transfer] = {}

    def take(self, message: Capture | Waveform) -> tuple[Capture, bytes] | None:
        """Returns a capture and its WAV file once that is whole."""
        key = message.owner, message.id if isinstance(message, Capture) else message.capture
        transfer = self._transfers.setdefault(key, _Transfer())
        if isinstance(message, Capture):
            transfer.capture, transfer.give_up_at = message, None
        else:
            transfer.pieces[message.piece] = message
            transfer.give_up_at = time.monotonic() + _BETWEEN_PIECES_S
            self._make_room()
        wav = transfer.capture and _whole(transfer.capture, transfer.pieces)
        if not (transfer.capture and wav):
            return None
        self._transfers.pop(key, None)
        return transfer.capture, wav

    def topics_to_fetch(self) -> set[str]:
        """Where the broker retains the pieces of a few captures that came without them."""
        topics: set[str] = set()
        for key, transfer in list(self._transfers.items()):
            if transfer.give_up_at and time.monotonic() > transfer.give_up_at:
                del self._transfers[key]
            elif transfer.capture and len(topics) < _FETCHED_AT_ONCE:
                give_up_at = time.monotonic() + _FETCH_S
                transfer.give_up_at = min(transfer.give_up_at or give_up_at, give_up_at)
                topics.add(capture_topics(transfer.capture.device, transfer.capture.asset)[1])
        return topics

    def _make_room(self) -> None:
        holding = [key for key, transfer in self._transfers.items() if transfer.pieces]
        if sum(len(self._transfers[key].pieces) for key in holding) > _MOST_PIECES_HELD:
            del self._transfers[holding[0]]


def _whole(capture: Capture, pieces: dict[int, Waveform]) -> bytes | None:
    numbers = range(capture.pieces)
    if not all(number in pieces for number in numbers):
        return None
    try:
        wav = b"".join(base64.b64decode(pieces[number].data) for number in numbers)
    except (binascii.Error, ValueError):
        return None
    return wav if hashlib.sha256(wav).hexdigest() == capture.sha256 else None
