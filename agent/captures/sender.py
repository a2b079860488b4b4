"""Storing finished captures as WAV, and queuing them for the broker in pieces."""

import base64
import hashlib
import io
import logging
import time

from agent import payloads
from agent.captures.recorder import Capture
from agent.captures.settings import PIECE_BYTES
from agent.captures.store import CaptureStore
from agent.delivery.message_store import Lane
from agent.delivery.outbox import Outbox
from agent.delivery.topics import topic
from firmware_bridge.errors import InputError, OrderRefusedError

_log = logging.getLogger(__name__)


class CaptureSender:
    def __init__(self, device: str, store: CaptureStore, outbox: Outbox) -> None:
        self.problem: str | None = None
        self._device = device
        self._store = store
        self._outbox = outbox

    def keep_and_send(self, asset: str, capture: Capture) -> None:
        """It is sent even if the disk has no room for it."""
        # Most agents go for months without a capture, and need not hold libsndfile meanwhile.
        from firmware_bridge.recordings.formats.audio import wav_writer

        samples, last = capture.samples(), capture.windows[-1]
        rate_hz = last.sample_rate_hz
        content = io.BytesIO()
        with wav_writer(content, rate_hz, len(samples)) as writer:
            writer.write(samples.T)
        wav, duration_s = content.getvalue(), samples.shape[1] / rate_hz
        header = payloads.header("capture", capture.end_unix_s - duration_s, self._device, asset)
        description = (header | capture.fields) | {
            "sample_rate_hz": rate_hz,
            "start_s": round(last.start_s + last.duration_s - duration_s, 6),
            "window_s": round(last.duration_s, 6),
            "duration_s": round(duration_s, 6),
            "cause_at_s": round(duration_s - capture.after_s, 6),
            "channels": len(samples),
            "sha256": hashlib.sha256(wav).hexdigest(),
            "pieces": -(-len(wav) // PIECE_BYTES),
        }
        try:
            self._store.add(description, wav)
            self.problem = None
        except InputError as error:
            _log.error("%s", error)
            self.problem = str(error)
        self._send(description, wav)

    def send_again(self, identifier: str, order_id: str) -> None:
        """Raises InputError or OrderRefusedError."""
        description, wav = (
            self._store.description(identifier),
            self._store.wav_path(identifier).read_bytes(),
        )
        if hashlib.sha256(wav).hexdigest() != description["sha256"]:
            raise OrderRefusedError(f"capture {identifier} has changed on the disk")
        self._send(description | {"device": self._device, "order": order_id}, wav)

    def _send(self, description: payloads.Payload, wav: bytes) -> None:
        asset = description["asset"]
        header = payloads.header("waveform", time.time(), self._device, asset)
        for number in range(description["pieces"]):
            data = base64.b64encode(wav[number * PIECE_BYTES : (number + 1) * PIECE_BYTES])
            piece = header | {"capture": description["id"], "piece": number, "data": data.decode()}
            name = topic(self._device, asset, "waveform", str(number))
            self._outbox.put(Lane.CAPTURES, name, payloads.encode(piece))
        name = topic(self._device, asset, "capture")
        self._outbox.put(Lane.CAPTURES, name, payloads.encode(description))
