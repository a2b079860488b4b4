"""Which of a file's channels are meant. Everything here raises ValueError with the cause."""

import re

from firmware_bridge.recordings.columns import (
    HEAD_SAMPLES,
    MAX_CHANNELS,
    MIN_SIGNAL_SAMPLES,
    Channel,
)
from firmware_bridge.recordings.units import G_PER, OTHER_MOTION, PROCESS, VOLTS

_PROCESS_NAME = re.compile(
    r"(.*\.)?((motor|shaft|oil|bearing)[\s_]?)?"
    r"(rpm|speed|drehzahl|temp|temperature?|torque|load|label|class)"
    r"([\s_]?(\d+|c|pct|rpm|nm))?(\s*[(\[].*)?",
    re.IGNORECASE,
)
_PULSE_NAME = re.compile(r"(\b|_)(tach|tacho|tachometer|keyphasor|trigger)(\b|_)", re.IGNORECASE)
_CANDIDATES_LISTED = 24
_VIBRATING_SHARE = 0.2


def choose(channels: dict[str, Channel], wanted: tuple[str, ...]) -> list[str]:
    if not channels:
        raise ValueError(f"it holds no signal of at least {MIN_SIGNAL_SAMPLES} samples")
    names = [_named(word, channels) for word in wanted] or _by_default(channels)
    if len(names) > MAX_CHANNELS:
        raise ValueError(f"it has {len(names)} channels, and the limit is {MAX_CHANNELS}")
    if len({(len(channels[n].values), channels[n].sample_rate_hz) for n in names}) > 1:
        raise _ambiguous("its signals differ in length or rate", channels)
    return names


def scale_to_g(name: str, channel: Channel) -> float:
    if channel.unit in OTHER_MOTION:
        raise ValueError(
            f"channel {name} is in {channel.unit}, which is no acceleration; export it in g or "
            "m/s², or give 'scale' to judge it as it is"
        )
    return G_PER.get(channel.unit, 1.0)


def assumptions(
    channels: dict[str, Channel], names: list[str], chosen: bool, scaled: bool
) -> list[str]:
    """What the reader settled by itself, and the user may want otherwise."""
    notes = []
    if not chosen and (others := [name for name in channels if name not in names]):
        notes.append(f"Left out as no vibration: {', '.join(others)}; choose with --channels.")
    if not scaled and (units := {channels[name].unit for name in names} - {"", *G_PER}):
        notes.append(f"Values in '{min(units)}' were taken as g; give --scale for true levels.")
    return notes


def _by_default(channels: dict[str, Channel]) -> list[str]:
    """All but those that are plainly no vibration."""
    any_acceleration = any(channel.unit in G_PER for channel in channels.values())

    def is_something_else(name: str, unit: str) -> bool:
        if unit in G_PER:
            return False
        # Volts may be an accelerometer's, before its sensitivity is applied.
        foreign = any_acceleration and unit not in ("", *VOLTS)
        return foreign or unit in PROCESS or bool(_PROCESS_NAME.fullmatch(name))

    names = [name for name, one in channels.items() if not is_something_else(name, one.unit)]
    if not names:
        raise _ambiguous("none of its signals looks like vibration", channels)
    # `Load` may as well be the sensor on the load side.
    for name, one in channels.items():
        if name not in names and not one.unit and _swings_about_zero(one):
            raise _ambiguous(f"'{name}' is named like a process value but vibrates", channels)
    if pulses := [name for name in names if _PULSE_NAME.search(name)]:
        raise _ambiguous(f"'{pulses[0]}' may be pulses and no vibration", channels)
    return names


def _swings_about_zero(channel: Channel) -> bool:
    head = channel.values[:HEAD_SAMPLES]
    return bool(min((head > 0).mean(), (head < 0).mean()) > _VIBRATING_SHARE)


def _named(word: str, channels: dict[str, Channel]) -> str:
    """By its name, its number, or a word that only its name has."""
    folded, names = word.casefold(), list(channels)
    found = [name for name in names if name.casefold() == folded and not name.isdigit()]
    if word.isdecimal():
        found = names[int(word) : int(word) + 1]
    elif not found:
        as_word = re.compile(rf"(?<![^\W_]){re.escape(folded)}(?![^\W_])")
        found = [name for name in names if as_word.search(name.casefold())]
    if len(found) != 1:
        raise _ambiguous(
            f"it has {'several channels' if found else 'no channel'} '{word}'", channels
        )
    return found[0]


def _ambiguous(cause: str, channels: dict[str, Channel]) -> ValueError:
    listed = []
    for number, (name, channel) in enumerate(list(channels.items())[:_CANDIDATES_LISTED]):
        rate = f" at {channel.sample_rate_hz:g} Hz" if channel.sample_rate_hz else ""
        title = number if name.isdigit() else f"{number} = {name}"
        listed.append(f"{title} ({len(channel.values)} samples{rate})")
    more = ", ..." if len(channels) > _CANDIDATES_LISTED else ""
    return ValueError(
        f"{cause}; choose by name or number, with --channels or 'channels', from "
        f"{', '.join(listed)}{more}"
    )
