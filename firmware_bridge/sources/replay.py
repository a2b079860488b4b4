"""A recording, played as if it were a sensor."""

import logging
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import count
from threading import Event
from typing import Literal

from firmware_bridge.recordings.recording import Excerpt, Recording, open_recording
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import PacedSource

_log = logging.getLogger(__name__)


class ReplaySource(PacedSource, Excerpt):
    type: Literal["replay"]
    loop: bool = False

    def check(self) -> None:
        for _ in self._opened().blocks():
            pass

    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        return self.paced(self._passes(), stop)

    def _opened(self) -> Recording:
        recording = open_recording(self)
        recording.require_levels_in_g(may_hold_strokes=True)
        return recording

    def _passes(self) -> Iterator[Block]:
        recording = self._opened()
        _log.info("%s: %s", self.file, " ".join(recording.notes))
        for number in count() if self.loop else range(1):
            # The end does not join the start, so a gap of one sample keeps windows off the seam.
            # As in any stream, it takes a trigger to cut strokes out.
            offset = number * (recording.length + 1)
            for block in recording.blocks(self.block_s):
                yield replace(block, first_sample=block.first_sample + offset, is_stroke=False)
