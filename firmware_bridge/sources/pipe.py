"""Raw samples from any program, such as a DAQ vendor's tool."""

import math
import sys
from collections.abc import Generator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from threading import Event
from typing import Literal

from pydantic import Field, PositiveFloat, model_validator

from firmware_bridge.drivers.byte_streams import (
    KERNEL_BUFFER_BYTES,
    SILENCE_S,
    opened,
    program_output,
    read_chunks,
    whole_records,
)
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.settings import LocalPath
from firmware_bridge.sources.source import SensorSource
from firmware_bridge.wire.frames import SAMPLE_BYTES, SampleFormat, unpack_samples

_START_UP_S = 30.0


class PipeSource(SensorSource):
    """With neither `command` nor `path`, the agent's standard input is read."""

    type: Literal["pipe"]
    command: tuple[str, ...] = ()
    folder: LocalPath = Field(default=Path(), validate_default=True)
    path: LocalPath | None = None
    sample_rate_hz: float = Field(ge=1, le=2e6)
    format: SampleFormat
    channel_count: int = Field(default=1, ge=1, le=256)
    scale: PositiveFloat | None = None

    @model_validator(mode="after")
    def _require_one_origin(self) -> "PipeSource":
        if self.command and self.path:
            raise ValueError("give 'command' or 'path', not both")
        return self

    @property
    def buffered_bytes(self) -> int:
        return KERNEL_BUFFER_BYTES

    def check(self) -> None:
        if self.path and self.path.is_file():
            raise InputError(f"{self.path} is a file, not a pipe; use a source of type replay")

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        origin = self.command[0] if self.command else str(self.path or "standard input")
        # Floats are in g unless a scale says otherwise, but counts mean nothing without one.
        position, known = 0, self.scale or (1.0 if self.format == "float32" else None)
        with self._open() as descriptor:
            # Raw samples have no framing, so reopening a pipe in mid-scan would shift its channels.
            waits_s = (_START_UP_S, SILENCE_S) if self.command else (math.inf, math.inf)
            chunks = read_chunks(descriptor, stop, origin, *waits_s)
            for raw in whole_records(chunks, self.channel_count * SAMPLE_BYTES[self.format]):
                samples = unpack_samples(raw, self.format, self.channel_count, self.scale or 1.0)
                yield Block(samples, self.sample_rate_hz, position, scale=known)
                position += samples.shape[1]

    def _open(self) -> AbstractContextManager[int]:
        if self.command:
            return program_output(self.command, self.folder)
        return opened(self.path) if self.path else nullcontext(sys.stdin.fileno())
