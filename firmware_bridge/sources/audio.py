"""A USB audio-class sensor or IEPE front end."""

import importlib.util
import sys
from collections.abc import Generator
from dataclasses import replace
from threading import Event
from typing import Literal

from pydantic import Field, PositiveFloat

from firmware_bridge.drivers.byte_streams import program_output, read_chunks
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import SensorSource
from firmware_bridge.wire.frames import decode_blocks

_START_UP_S = 15.0


class AudioSource(SensorSource):
    type: Literal["audio"]
    device: str = Field(min_length=1)
    sample_rate_hz: float = Field(default=48_000.0, ge=1000, le=400_000)
    channel_count: int = Field(default=2, ge=1, le=64)
    scale: PositiveFloat | None = None
    mv_per_g: PositiveFloat | None = None

    def check(self) -> None:
        if importlib.util.find_spec("sounddevice") is None:
            raise InputError(
                "audio sources need: apt install libportaudio2; pip install '.[audio]'"
            )

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        bridge = "firmware_bridge.sources.audio_bridge"
        origin = f"audio device {self.device}"
        with program_output([sys.executable, "-m", bridge, self.model_dump_json()]) as descriptor:
            for block in decode_blocks(read_chunks(descriptor, stop, origin, _START_UP_S), origin):
                yield replace(block, scale=self.scale or 1 / (self.mv_per_g or 1))
