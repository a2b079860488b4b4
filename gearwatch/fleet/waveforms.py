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


def capture_topics(device: str = "+", asset: str = "+") -> tuple[str, str]:
    """Of the descriptions, and of their pieces."""
    return Capture.topics(device=device, asset=asset), Waveform.topics(device=device, asset=asset)


@dataclass
class _Transfer:
    capture: Capture | None = None
    pieces: dict[int, Waveform] = field(default_factory=dict)
    give_up_at: float | None = None


class Assembler:
    """Like the broker, it holds an asset's latest description and the latest of each piece."""

    def __init__(self) -> None:
        self._transfers: dict[str, _Transfer] = {}

    def take(self, message: Capture | Waveform) -> tuple[Capture, bytes] | None:
        """Returns a capture and its WAV file once that is whole."""
        transfer = self._transfers.setdefault(message.owner, _Transfer())
        if isinstance(message, Capture):
            transfer.capture, transfer.give_up_at = message, None
        else:
            transfer.pieces[message.piece] = message
            self._make_room()
        wav = transfer.capture and _whole(transfer.capture, transfer.pieces)
        if not (transfer.capture and wav):
            return None
        self._transfers.pop(message.owner, None)
        return transfer.capture, wav

    def topics_to_fetch(self) -> set[str]:
        """The retained pieces of a few captures whose description came without them."""
        topics: set[str] = set()
        for name, transfer in list(self._transfers.items()):
            if transfer.capture and len(topics) < _FETCHED_AT_ONCE:
                transfer.give_up_at = transfer.give_up_at or time.monotonic() + _FETCH_S
                if time.monotonic() > transfer.give_up_at:
                    del self._transfers[name]
                else:
                    topics.add(capture_topics(transfer.capture.device, transfer.capture.asset)[1])
        return topics

    def _make_room(self) -> None:
        holding = [transfer.pieces for transfer in self._transfers.values() if transfer.pieces]
        if sum(map(len, holding)) > _MOST_PIECES_HELD:
            holding[0].clear()


def _whole(capture: Capture, pieces: dict[int, Waveform]) -> bytes | None:
    numbers = range(capture.pieces)
    if not all(number in pieces and pieces[number].capture == capture.id for number in numbers):
        return None
    try:
        wav = b"".join(base64.b64decode(pieces[number].data) for number in numbers)
    except (binascii.Error, ValueError):
        return None
    return wav if hashlib.sha256(wav).hexdigest() == capture.sha256 else None
