"""The contract that every live source meets."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from threading import Event

from firmware_bridge.samples import Block
from firmware_bridge.settings import Settings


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
