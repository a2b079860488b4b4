"""A machine's speed, as it is expected and as its signal shows it."""

from typing import NamedTuple

SPEED_TOLERANCE = 0.035
"""A motor's slip takes it up to about 3 % from the speed on its plate."""
STATED_ERROR = 0.015
SURE = 0.6
"""The certainty from which the signal overrules a stated speed."""
LOCKED = 0.3
FAINT_DB, PLAIN_DB = 8.0, 14.0
"""A peak counts from the one height, and in full from the other."""


class Anchor(NamedTuple):
    """The tone that did most to place a speed."""

    order: float
    height_db: float
    error: float
    windows: int = 0
    """For how many it has stood in for the search."""


class Speed(NamedTuple):
    shaft_hz: float
    certainty: float
    """0 where the signal says nothing about speed, 1 where several lines agree on it."""
    ratios: tuple[float, ...] = (1.0,)
    """For each drive, its speed over what its orders give."""
    errors: tuple[float, ...] = (STATED_ERROR,)
    """For each drive, the standard deviation of its speed as a share of it."""
    height_db: float = 0.0
    """Of all the lines that fit, together."""
    anchor: Anchor | None = None

    @property
    def locked(self) -> bool:
        return self.certainty > LOCKED

    @property
    def is_sure(self) -> bool:
        """Whether this very window shows it well enough to overrule what else is known."""
        return self.certainty >= SURE and self.height_db > PLAIN_DB


class Expected(NamedTuple):
    """What is known of the speed before the signal is heard."""

    stated_hz: float | None = None
    range_hz: tuple[float, float] | None = None
    last: Speed | None = None
    is_measured: bool = False
    """Whether a tachometer gives the stated speed."""
    is_trusted: bool = False
    """Whether to look only within the tolerance of the stated speed."""

    @property
    def top_hz(self) -> float:
        return self.stated_hz or (self.range_hz[1] if self.range_hz else 0.0)
