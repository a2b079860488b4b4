"""From received bytes to blocks of samples, with every loss marked as a gap."""

import time
from collections.abc import Generator, Iterable

from firmware_bridge.errors import SourceError
from firmware_bridge.samples import Block
from firmware_bridge.wire.frames import VERSION, Frame, FrameDecoder
from firmware_bridge.wire.sample_formats import unpack_samples

_JUNK_PATIENCE_S = 2.0


class BlockDecoder:
    def __init__(self) -> None:
        self._frames = FrameDecoder()
        self._last: Frame | None = None
        self._expected = 0
        self._position = 0

    def feed(self, received: bytes) -> list[Block]:
        """Frames that follow on from one another come out as one block."""
        runs: list[tuple[Frame, int, int, list[bytes]]] = []
        for frame in self._frames.feed(received):
            last, skipped = self._last, frame.first_sample - self._expected
            same_stream = last is not None and frame.stream == last.stream
            broken = last is not None and (not same_stream or skipped != 0 or frame.overrun)
            # A restart or an overrun that leaves the index alone loses an unknown number.
            lost = max(0, skipped) if same_stream else 0
            self._position += max(1, lost) if broken else 0
            if broken or not runs:
                runs.append((frame, self._position, lost, []))
            runs[-1][3].append(frame.payload)
            samples = frame.samples
            self._last, self._expected = frame, frame.first_sample + samples
            self._position += samples
        return [_block(*run) for run in runs]


def _block(first: Frame, position: int, lost: int, payloads: list[bytes]) -> Block:
    stream = first.stream
    samples = unpack_samples(b"".join(payloads), stream.kind, stream.channels, stream.scale)
    return Block(samples, stream.sample_rate_hz, position, lost)


def decode_blocks(chunks: Iterable[bytes], origin: str) -> Generator[Block, None, None]:
    """Raises SourceError if bytes keep coming but no frames do."""
    decoder, decoded_at = BlockDecoder(), time.monotonic()
    for chunk in chunks:
        blocks = decoder.feed(chunk)
        if not blocks and time.monotonic() - decoded_at > _JUNK_PATIENCE_S:
            raise SourceError(
                f"{origin} sends no whole frames of protocol version {VERSION}; "
                "check the baud rate and the bridge's firmware"
            )
        if blocks:
            yield from blocks
            decoded_at = time.monotonic()
