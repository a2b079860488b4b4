"""Storing finished captures as WAV, and queuing them for the broker in pieces."""

import base64
import hashlib
import io
import logging
import time

from agent.captures.recorder import CapturedWindows
from agent.captures.store import CaptureStore
from agent.delivery.outbox import Outbox
from agent.messages.asset import MAX_CAPTURE_BYTES, PIECE_BYTES, Capture, Waveform
from firmware_bridge.errors import InputError, OrderRefusedError

_log = logging.getLogger(__name__)

# Base64 adds a third, and the messages and the outbox's pages a little more.
_QUEUED_PER_BYTE = 1.45
LARGEST_QUEUED_BYTES = round(_QUEUED_PER_BYTE * MAX_CAPTURE_BYTES)


class CaptureSender:
    def __init__(self, device: str, store: CaptureStore, outbox: Outbox) -> None:
        self.problem: str | None = None
        self._device = device
        self._store = store
        self._outbox = outbox

    def keep_and_send(self, asset: str, capture: CapturedWindows) -> None:
        """It is sent even if the disk has no room for it."""
        # An agent that takes no capture need not hold libsndfile in memory.
        from firmware_bridge.recordings.formats.audio import wav_writer

        samples, last = capture.samples(), capture.windows[-1]
        rate_hz = last.sample_rate_hz
        content = io.BytesIO()
        with wav_writer(content, rate_hz, len(samples)) as writer:
            writer.write(samples.T)
        wav, duration_s = content.getvalue(), samples.shape[1] / rate_hz
        description = Capture(
            time=capture.end_unix_s - duration_s,
            device=self._device,
            asset=asset,
            sample_rate_hz=rate_hz,
            start_s=last.start_s + last.duration_s - duration_s,
            window_s=last.duration_s,
            duration_s=duration_s,
            cause_at_s=duration_s - capture.after_s,
            channels=len(samples),
            sha256=hashlib.sha256(wav).hexdigest(),
            pieces=-(-len(wav) // PIECE_BYTES),
            **vars(capture.cause),
        )
        try:
            self._store.add(description, wav)
            self.problem = None
        except InputError as error:
            self._report(error)
        try:
            self._send(description, wav)
        except InputError as error:
            self._report(error)

    def _report(self, error: InputError) -> None:
        _log.error("%s", error)
        self.problem = str(error)

    def send_again(self, identifier: str, order_id: str) -> None:
        """Raises InputError, OrderRefusedError or OSError."""
        capture = self._store.capture(identifier)
        wav = self._store.wav_path(identifier).read_bytes()
        if hashlib.sha256(wav).hexdigest() != capture.sha256:
            raise OrderRefusedError(f"capture {identifier} has changed on the disk")
        self._send(capture.model_copy(update={"device": self._device, "order": order_id}), wav)

    def _send(self, capture: Capture, wav: bytes) -> None:
        if (size := _QUEUED_PER_BYTE * len(wav)) > self._outbox.limit_bytes:
            raise InputError(
                f"capture {capture.id} is not sent, since it needs {size / 1e6:.3g} MB of the "
                "outbox; raise outbox_mb, and fetch it with gearwatch capture --id"
            )
        header = {"time": time.time(), "device": capture.device, "asset": capture.asset}
        for number in range(capture.pieces):
            data = base64.b64encode(wav[number * PIECE_BYTES : (number + 1) * PIECE_BYTES]).decode()
            self._outbox.send(Waveform(capture=capture.id, piece=number, data=data, **header))
        self._outbox.send(capture)
