"""The contract that every live source meets, and its two families: sensors and paced ones."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from dataclasses import replace
from threading import Event
from typing import Annotated

from pydantic import BeforeValidator, NonNegativeFloat, NonNegativeInt

from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.settings import Settings, as_words

BLOCK_S = 0.1


class Source(Settings, ABC):
    """A source's settings, which can open it any number of times."""

    @abstractmethod
    def blocks(self, stop: Event) -> Generator[Block, None, None]:
        """Open the source and yield blocks until `stop` is set or a finite source ends.

        Raises SourceError where opening it again may help, and InputError where it cannot.
        """

    @property
    def is_sensor(self) -> bool:
        """A sensor keeps its own time: it waits for no reader, and its rate may be off."""
        return False

    @property
    def buffered_bytes(self) -> int:
        """How much of its stream the system is sure to hold while nobody reads."""
        return 0

    def whole(self) -> "Source":
        """The source to open. Equal ones are opened once."""
        return self

    def own_part(self, block: Block) -> Block:
        """This asset's channels of a block from `whole`. Raises InputError."""
        return block

    def check(self) -> None:
        """Raises InputError for what can be seen to be wrong without starting the stream."""


class SensorSource(Source):
    """Assets whose sources differ only in `channels` share one open device."""

    channels: Annotated[tuple[NonNegativeInt, ...], BeforeValidator(as_words)] = ()

    @property
    def is_sensor(self) -> bool:
        return True

    def whole(self) -> Source:
        return self.model_copy(update={"channels": ()})

    def own_part(self, block: Block) -> Block:
        if not self.channels:
            return block
        if max(self.channels) >= len(block.samples):
            raise InputError(
                f"the source has {len(block.samples)} channel(s), counted from 0, so there is no "
                f"channel {max(self.channels)}"
            )
        return replace(block, samples=block.samples[list(self.channels)])


class PacedSource(Source):
    """It makes its own samples, and so has to keep time itself."""

    pace: NonNegativeFloat = 1.0
    """1 is real time, 10 is ten times as fast, and 0 is as fast as the reader takes it."""

    @property
    def block_s(self) -> float:
        return BLOCK_S if 0 < self.pace <= 2 else 10 * BLOCK_S

    def paced(self, blocks: Iterable[Block], stop: Event) -> Generator[Block, None, None]:
        due = time.monotonic()
        for block in blocks:
            due += block.duration_s / self.pace if self.pace else 0.0
            if stop.wait(max(0.0, due - time.monotonic())):
                return
            yield block
