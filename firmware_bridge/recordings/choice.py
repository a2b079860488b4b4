"""Which of a file's channels are meant. Everything here raises ValueError with the cause."""

import re
from collections.abc import Iterable

import numpy as np

from firmware_bridge.recordings.columns import (
    HEAD_SAMPLES,
    MAX_CHANNELS,
    MIN_SIGNAL_SAMPLES,
    Channel,
)
from firmware_bridge.recordings.units import G_PER, LETTERS, OTHER_QUANTITY, PROCESS, RAW

_ACCELERATION_NAME = re.compile(
    r"(?<![a-z])(acc(?!u)|vib|beschl|g[-_ ]?force)|^(a|gf)_?[xyz](?![a-z])", re.IGNORECASE
)
_PROCESS_NAME = re.compile(
    r"(.*\.)?((motor|shaft|oil|bearing)[\s_]?)?"
    r"(rpm|speed|drehzahl|temp|temperature?|torque|load|label|class|battery|status|id)"
    r"([\s_]?(\d+|c|pct|rpm|nm))?(\s*[(\[].*)?",
    re.IGNORECASE,
)
_PULSE_NAME = re.compile(r"(\b|_)(tach|tacho|tachometer|keyphasor|trigger)(\b|_)", re.IGNORECASE)
_SOURCE_NAME = re.compile(r"(channel|sensor|axis|device|node)([\s_]?(id|no|number))?", re.I)
_MOST_SOURCES = 32
_CANDIDATES_LISTED = 24
_SHORTEST_WINDOW = 32
_FEWEST_ROWS_OF_A_RECORDING = 1024
# Vibration is above zero, and below it, for at least this share of the time. A load is not.
_SWING_SHARE = 0.2
# Separate channels hardly correlate with the next column, but a signal's next sample does.
_NEIGHBOUR_LIKENESS = 0.1
# A magnitude misses the length of its axes by less than this share of its own spread.
_MAGNITUDE_MISFIT = 0.2


def choose(channels: dict[str, Channel], wanted: tuple[str, ...]) -> tuple[list[str], str]:
    """The chosen channels' names, and why they may not be vibration, if there is a doubt.

    A doubt is no error yet, since a stroke need not be vibration.
    """
    if not channels:
        raise ValueError(f"it holds no signal of at least {MIN_SIGNAL_SAMPLES} samples")
    names = [name for word in wanted for name in _named(word, channels)] or _by_default(channels)
    if len(names) > MAX_CHANNELS:
        raise ValueError(f"it has {len(names)} channels, and the limit is {MAX_CHANNELS}")
    if len({(len(channels[n].values), channels[n].sample_rate_hz) for n in names}) > 1:
        raise ValueError(_choices("its signals differ in length or rate", channels))
    any_bare = not all(channels[name].unit for name in names)
    for name, unit in ((name, channels[name].unit) for name in names if not wanted):
        is_other = unit not in RAW or (unit and any_bare) or OTHER_QUANTITY.search(name)
        if is_other and not _is_acceleration(name, unit):
            in_unit = f"in {LETTERS.get(unit, unit)}, and " if unit else ""
            return names, _choices(f"'{name}' is {in_unit}not plainly acceleration", channels)
    return names, ""


def refuse_turns(columns: Iterable[tuple[str, list[str], bool]]) -> None:
    """Refuse a file whose rows take turns between sensors, as in `time,sensor,value`.

    Each column is given as its title, its first cells, and whether they are numbers.
    """
    for title, cells, is_numeric in columns:
        kinds, changes = dict.fromkeys(cells), sum(map(str.__ne__, cells, cells[1:]))
        may_name = _SOURCE_NAME.fullmatch(title) or (not is_numeric and changes > len(cells) / 5)
        if may_name and changes > 2 * len(kinds) and len(kinds) <= _MOST_SOURCES:
            raise ValueError(
                f"its rows take turns between {', '.join(kinds)} in column '{title}'; save it with "
                "a column for each channel, or a file for each sensor"
            )


def _is_acceleration(name: str, unit: str) -> bool:
    named = bool(_ACCELERATION_NAME.search(name)) and unit in (*RAW, *LETTERS)
    return (unit in G_PER or named) and not OTHER_QUANTITY.search(name)


def _by_default(channels: dict[str, Channel]) -> list[str]:
    """What is plainly acceleration by its unit, else by its name, else all but process values."""
    heads = {name: one.values[:HEAD_SAMPLES].astype(np.float64) for name, one in channels.items()}
    swinging = {n for n, v in heads.items() if min((v > 0).mean(), (v < 0).mean()) > _SWING_SHARE}
    process = {n for n in channels if channels[n].unit in PROCESS or _PROCESS_NAME.fullmatch(n)}
    plain = [n for n, one in channels.items() if _is_acceleration(n, one.unit)]
    declared = [n for n in plain if channels[n].unit in G_PER and n not in process - swinging]
    names = declared or plain or [name for name in channels if name not in process]
    if not names:
        raise ValueError(_choices("none of its signals looks like vibration", channels))
    for name, one in channels.items():
        if _PULSE_NAME.search(name) and one.unit not in PROCESS:
            raise ValueError(_choices(f"'{name}' may be pulses and no vibration", channels))
        if not (plain or one.unit) and name in process & swinging:  # `Load` may be the load side
            raise ValueError(_choices(f"'{name}' is named like a process value", channels))
    if len({len(heads[name]) for name in names}) > 1:
        return names
    table = np.array([heads[name] for name in names])
    if not plain and len(names) >= _SHORTEST_WINDOW and _runs_along_rows(table):
        raise ValueError(
            f"is each row a window of {len(names)} samples? Then save it with a row for each "
            "sample; if each column is a channel, choose 'all' with --channels or 'channels'"
        )
    return [name for number, name in enumerate(names) if not _is_magnitude(table, number)]


def _runs_along_rows(table: np.ndarray) -> bool:
    """Whether time seems to run across the columns of the file, given as (columns, rows)."""
    centred = table - table.mean(axis=1, keepdims=True)
    likeness = max(abs(np.vdot(centred[lag:], centred[:-lag])) for lag in (1, 2))
    is_short = table.shape[1] < _FEWEST_ROWS_OF_A_RECORDING
    return bool(is_short or likeness > _NEIGHBOUR_LIKENESS * np.vdot(centred, centred))


def _is_magnitude(table: np.ndarray, number: int) -> bool:
    """Phone apps add the length of the vector next to its three axes."""
    sides = table[max(0, number - 3) : number], table[number + 1 : number + 4]
    misfits = (np.linalg.norm(axes, axis=0) - table[number] for axes in sides if len(axes) == 3)
    return any(
        np.abs(misfit).mean() < _MAGNITUDE_MISFIT * table[number].std() for misfit in misfits
    )


def _named(word: str, channels: dict[str, Channel]) -> list[str]:
    """By its name, its number, or a word that only its name has."""
    folded, names = word.casefold(), list(channels)
    found = [name for name in names if name.casefold() == folded and not name.isdigit()]
    if word.isdecimal():
        found = names[int(word) : int(word) + 1]
    elif not found:
        as_word = re.compile(rf"(?<![^\W_]){re.escape(folded)}(?![^\W_])")
        found = [name for name in names if as_word.search(name.casefold())]
    if len(found) != 1 and folded != "all":
        cause = f"it has {'several channels' if found else 'no channel'} '{word}'"
        raise ValueError(_choices(cause, channels))
    return found or names


def _choices(cause: str, channels: dict[str, Channel]) -> str:
    listed = []
    for number, (name, channel) in enumerate(list(channels.items())[:_CANDIDATES_LISTED]):
        rate = f" at {channel.sample_rate_hz:g} Hz" if channel.sample_rate_hz else ""
        title = number if name.isdigit() else f"{number} = {name}"
        listed.append(f"{title} ({len(channel.values)} samples{rate})")
    choices = ", ".join(listed + ["..."] * (len(channels) > _CANDIDATES_LISTED))
    return f"{cause}; choose by name or number, with --channels or 'channels', from {choices}"
