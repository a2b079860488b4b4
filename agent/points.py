"""Where an asset's sensors sit."""

from collections.abc import Mapping
from typing import NamedTuple

from pydantic import NonNegativeInt

from firmware_bridge.settings import Settings


class Point(Settings):
    channels: dict[str, NonNegativeInt] | tuple[NonNegativeInt, ...] = ()
    """Of its source, counted from 0, and by direction if that is known. None means all."""
    near: tuple[str, ...] = ()
    """Components or whole shafts."""

    @property
    def has_own_source(self) -> bool:
        return False

    def is_near(self, component: str) -> bool:
        shafts = component.rpartition(".")[0]
        return any(part in (component, shafts, *shafts.split("-")) for part in self.near)

    def directions(self, count: int) -> dict[int, str | None]:
        """By channel, of a source that has so many."""
        if isinstance(self.channels, dict):
            return {channel: direction for direction, channel in self.channels.items()}
        return dict.fromkeys(self.channels or range(count))


class Place(NamedTuple):
    name: str
    point: Point
    direction: str | None


def places_by_channel(
    points: Mapping[str, Point], counts: tuple[int, ...], pulse_channel: int | None
) -> dict[int, Place]:
    """`counts` are the channels of the asset's source, and then of each point's own."""
    places, own_counts, end = {}, iter(counts[1:]), counts[0]
    for name, point in points.items():
        first, count = (end, next(own_counts, 0)) if point.has_own_source else (0, counts[0])
        end += count * point.has_own_source
        for channel, direction in point.directions(count).items():
            if channel < count and first + channel != pulse_channel:
                after_pulses = pulse_channel is not None and first + channel > pulse_channel
                places[first + channel - after_pulses] = Place(name, point, direction)
    return places
