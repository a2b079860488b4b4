"""A recording, played as if it were a sensor."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import count
from threading import Event
from typing import Literal

from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import PacedSource


class ReplaySource(PacedSource, Excerpt):
    type: Literal["replay"]
    loop: bool = False

    def check(self) -> None:
        for _ in open_recording(self).blocks():
            pass

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        return self.paced(self._passes(), stop)

    def _passes(self) -> Iterator[Block]:
        recording = open_recording(self)
        for number in count() if self.loop else range(1):
            # The end does not join the start, so a gap of one sample keeps windows off the seam.
            # As in any stream, it takes a trigger to cut strokes out.
            offset = number * (recording.length + 1)
            for block in recording.blocks(self.block_s):
                yield replace(block, first_sample=block.first_sample + offset, is_stroke=False)
