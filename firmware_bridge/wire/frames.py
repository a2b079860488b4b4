"""Frames and their samples: writing them, and finding the intact ones in a damaged stream."""

import math
import struct
import time
import zlib
from collections.abc import Generator, Iterable
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.drivers.gap_filling import GapFiller
from firmware_bridge.errors import SourceError
from firmware_bridge.samples import Block, Floats

SampleFormat = Literal["int16", "int24", "int32", "float32"]

SAMPLE_BYTES: dict[SampleFormat, int] = {"int16": 2, "int24": 3, "int32": 4, "float32": 4}
VERSION = 1
MAGIC = b"GWB" + bytes([VERSION])
MAX_PAYLOAD_BYTES = 16_384
OVERRUN = 0x01

_HEADER = struct.Struct("<4sBBHHHIQff")
_CRC_BYTES = 4
_CRC_OF_INTACT_FRAME = 0x2144DF1C  # CRC-32 of any message followed by its own CRC
_FORMATS: dict[int, SampleFormat] = {1: "int16", 2: "int24", 3: "int32", 4: "float32"}
_FORMAT_CODES = {kind: code for code, kind in _FORMATS.items()}
_INCOMPLETE, _DAMAGED = 0, -1

_JUNK_PATIENCE_S = 2.0

_DTYPES = {"int16": "<i2", "int32": "<i4", "float32": "<f4"}


class Stream(NamedTuple):
    """What stays the same from frame to frame."""

    boot_id: int
    sample_rate_hz: float
    channels: int
    kind: SampleFormat
    scale: float


class Frame(NamedTuple):
    stream: Stream
    first_sample: int
    overrun: bool
    payload: bytes

    @property
    def samples(self) -> int:
        return len(self.payload) // (self.stream.channels * SAMPLE_BYTES[self.stream.kind])

    def encode(self) -> bytes:
        stream = self.stream
        layout = (OVERRUN * self.overrun, _FORMAT_CODES[stream.kind], stream.channels, self.samples)
        timing = (stream.boot_id, self.first_sample, stream.sample_rate_hz, stream.scale)
        content = _HEADER.pack(MAGIC, *layout, 0, *timing) + self.payload
        return content + zlib.crc32(content).to_bytes(_CRC_BYTES, "little")


class FrameDecoder:
    """Holds back at most one frame's worth of bytes."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, received: bytes) -> list[Frame]:
        buffer = self._held + received
        frames: list[Frame] = []
        used = search_from = 0
        # A cut frame looks like an unfinished one, so the search goes on past its header.
        unfinished_at: int | None = None
        while (start := buffer.find(MAGIC, search_from)) >= 0:
            end = _take_frame(buffer, start, frames)
            if end > 0:
                used = search_from = end
                unfinished_at = None
                continue
            if end == _INCOMPLETE and unfinished_at is None:
                unfinished_at = start
            search_from = start + 1
        if unfinished_at is None:
            unfinished_at = max(used, len(buffer) - len(MAGIC) + 1)
        self._held = buffer[unfinished_at:]
        return frames


def _take_frame(buffer: bytes, start: int, frames: list[Frame]) -> int:
    """Append the frame at `start` and return its end, or say why there is none."""
    body = start + _HEADER.size
    if body > len(buffer):
        return _INCOMPLETE
    _, flags, code, channels, samples, _, boot_id, first, rate_hz, scale = _HEADER.unpack_from(
        buffer, start
    )
    kind = _FORMATS.get(code)
    size = channels * samples * SAMPLE_BYTES[kind] if kind else 0
    plausible = 0 < size <= MAX_PAYLOAD_BYTES and 1 <= rate_hz <= 2e6 and math.isfinite(scale)
    if kind is None or not plausible:
        return _DAMAGED
    end = body + size + _CRC_BYTES
    if end > len(buffer):
        return _INCOMPLETE
    if zlib.crc32(buffer[start:end]) != _CRC_OF_INTACT_FRAME:
        return _DAMAGED
    stream = Stream(boot_id, rate_hz, channels, kind, scale)
    frames.append(Frame(stream, first, bool(flags & OVERRUN), buffer[body : body + size]))
    return end


class _Run(NamedTuple):
    """Frames that follow on from one another."""

    stream: Stream
    position: int
    lost: int
    payloads: list[bytes]

    def block(self) -> Block:
        stream, raw = self.stream, b"".join(self.payloads)
        samples = unpack_samples(raw, stream.kind, stream.channels, stream.scale)
        rate_hz = stream.sample_rate_hz
        return Block(samples, rate_hz, self.position, self.lost, scale=abs(stream.scale))


class BlockDecoder:
    def __init__(self) -> None:
        self._frames = FrameDecoder()
        self._last: Frame | None = None
        self._expected = 0
        self._position = 0

    def feed(self, received: bytes) -> list[Block]:
        """Frames that follow on from one another come out as one block."""
        runs: list[_Run] = []
        for frame in self._frames.feed(received):
            last, skipped = self._last, frame.first_sample - self._expected
            same_stream = last is not None and frame.stream == last.stream
            broken = last is not None and (not same_stream or skipped != 0 or frame.overrun)
            # A restart or an overrun that leaves the index alone loses an unknown number.
            lost = max(0, skipped) if same_stream else 0
            self._position += max(1, lost) if broken else 0
            if broken or not runs:
                runs.append(_Run(frame.stream, self._position, lost, []))
            runs[-1].payloads.append(frame.payload)
            samples = frame.samples
            self._last, self._expected = frame, frame.first_sample + samples
            self._position += samples
        return [run.block() for run in runs]


def decode_blocks(chunks: Iterable[bytes], origin: str) -> Generator[Block, None, None]:
    """Raises SourceError if bytes keep coming but no frames do."""
    decoder, filler, give_up_at = BlockDecoder(), GapFiller(), math.inf
    for chunk in chunks:
        if blocks := filler.fill(decoder.feed(chunk)):
            yield from blocks
            give_up_at = math.inf
        elif give_up_at == math.inf:  # a slow start or a pause before these bytes is no junk
            give_up_at = time.monotonic() + _JUNK_PATIENCE_S
        elif time.monotonic() > give_up_at:
            raise SourceError(
                f"{origin} sends no whole frames of protocol version {VERSION}; "
                "check the baud rate and the bridge's firmware"
            )


def unpack_samples(raw: bytes, kind: SampleFormat, channels: int, scale: float) -> Floats:
    """Return (channels, samples), each multiplied by `scale`."""
    if kind == "int24":
        # Read each sample as the top of an int32, so that shifting it down extends its sign.
        counts = np.ndarray((len(raw) // 3,), "<i4", b"\0" + raw, strides=(3,)) >> 8
    else:
        counts = np.frombuffer(raw, _DTYPES[kind])
    samples: Floats = counts.reshape(-1, channels).T.astype(np.float32, order="C")
    with np.errstate(over="ignore", invalid="ignore"):  # the sensor check reports such values
        samples *= np.float32(scale)
    return samples
