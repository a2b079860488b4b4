"""Telling signals from clocks and counters, and taking the sample rate from a clock."""

import re
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.recordings.columns import HEAD_SAMPLES, MIN_SIGNAL_SAMPLES, Channel, Column
from firmware_bridge.recordings.units import SECONDS_PER, rate_of_step

_CLOCK_NAME = re.compile(
    r"(^|[\s_./])(t|time|timestamp|zeit|seconds?|secs?|index|idx|samples?)"
    r"([\s_]*[(\[].*|[\s_][a-zµ]{1,3})?$",
    re.IGNORECASE,
)
_PIECE_SAMPLES = 2**18
# Under 500 kHz, such a step can be neither milliseconds nor a spreadsheet's hours or days.
_UNNAMED_STEP_RANGE_S = (2e-6, 2e-3)
_LAST_DIGIT_SHARE = 1e-4
_COARSEST_TICK_SHARE = 0.003
_GAP_OVER_USUAL_TICK = 20
_STEADY_SHARE = 0.98
_MOST_CLOCK_FIELDS = 7


class _Timing(NamedTuple):
    sample_rate_hz: float | None = None
    unevenly_timed: bool = False


def without_clocks(columns: dict[str, Channel]) -> dict[str, Channel]:
    """The signals, with a rate from a clock of their own length. Raises ValueError."""
    channels: dict[str, Channel] = {}
    timings: dict[int, _Timing] = {}
    fields = _clock_fields(columns)
    _refuse_spectrum(columns)
    for number, (name, column) in enumerate(columns.items()):
        if number < fields - 1:
            continue
        if number >= fields and not _is_clock(name, column.values):
            channels[name] = column
        elif len(column.values) not in timings and (timing := _timing_of(column)):
            timings[len(column.values)] = timing
    names = map(str, range(len(channels))) if all(map(str.isdigit, channels)) else channels
    return {
        name: one
        if one.sample_rate_hz
        else replace(one, **timings.get(len(one.values), _Timing())._asdict())
        for name, one in zip(names, channels.values(), strict=True)
    }


def _refuse_spectrum(columns: dict[str, Channel]) -> None:
    if len({len(column.values) for column in columns.values()}) != 1:
        return
    name, first = next(iter(columns.items()))
    if (first.unit == "hz" or name.lower().startswith("freq")) and _is_clock(name, first.values):
        raise ValueError(f"it holds a spectrum over '{name}'; export the waveform instead")


def _clock_fields(columns: dict[str, Channel]) -> int:
    """How many leading columns count up together, as hours, minutes, seconds and a fraction do."""
    heads = [
        column.values[:HEAD_SAMPLES] for column in islice(columns.values(), _MOST_CLOCK_FIELDS)
    ]
    if (
        len(heads) < 3
        or len({len(head) for head in heads}) > 1
        or len(heads[0]) < MIN_SIGNAL_SAMPLES
    ):
        return 0
    directions = np.zeros(len(heads[0]) - 1)
    for count, steps in enumerate(np.diff(np.array(heads, np.float64)), 1):
        directions = np.where(directions, directions, steps)
        if (directions > 0).mean() > _STEADY_SHARE:
            return count if count > 2 else 0
    return 0


def _is_clock(name: str, column: Column) -> bool:
    head = column[:HEAD_SAMPLES]
    if len(head) < MIN_SIGNAL_SAMPLES:
        return False
    rises, falls = (head[1:] > head[:-1]).mean(), (head[1:] < head[:-1]).mean()
    if falls == 0 and _CLOCK_NAME.search(name):
        return True
    # A coarse clock climbs in stairs. So may a short stroke, but no long signal does.
    climbs = falls == 0 and len(column) > HEAD_SAMPLES // 4 and column[-1:][0] > head[0] + 1e-9
    return bool(max(rises, falls) > _STEADY_SHARE or (climbs and head[0] != head[-1]))


def _timing_of(clock: Channel) -> _Timing | None:
    values = clock.values
    first = float(values[:1][0])
    span = float(values[-1:][0]) - first
    step = span / (len(values) - 1)
    shortest_s, longest_s = _UNNAMED_STEP_RANGE_S
    if not (clock.unit in SECONDS_PER or shortest_s <= step <= longest_s):
        return None
    tick, drift, repeats = 0.0, 0.0, False
    for start in range(0, len(values), _PIECE_SAMPLES):
        times = values[start : start + _PIECE_SAMPLES + 1].astype(np.float64)
        steps = np.diff(times)
        if not (steps >= 0).all():
            _refuse_restart(times[1:][steps < 0], first)
            return None
        _refuse_gap(times, steps)
        tick, repeats = max(tick, steps.max(initial=0)), repeats or not steps.all()
        drift = max(drift, np.abs(times - first - step * (start + np.arange(len(times)))).max())
    rate_hz = rate_of_step(step * SECONDS_PER.get(clock.unit, 1.0))
    if rate_hz is None or (repeats and tick > _COARSEST_TICK_SHARE * span):
        return None
    # Rounded times stray from the line too: by a tick, or by their last digit.
    allowed = max(2 * (tick if repeats else step), _LAST_DIGIT_SHARE * span)
    return _Timing(rate_hz, bool(drift > allowed))


def _refuse_restart(fallen_to: NDArray[np.float64], first: float) -> None:
    """A new start joins what does not belong together."""
    if first in fallen_to:
        raise ValueError(
            f"its time starts again from {first:.10g}; give each channel a column, and each "
            "recording a file"
        )


def _refuse_gap(times: NDArray[np.float64], steps: NDArray[np.float64]) -> None:
    """A gap would falsify the rate."""
    ticks = steps[steps > 0]
    usual = np.quantile(ticks, 0.999, method="lower") if len(ticks) else np.inf
    if ticks.max(initial=0) > _GAP_OVER_USUAL_TICK * usual:
        at = int(steps.argmax())
        raise ValueError(
            f"its time jumps from {times[at]:.10g} to {times[at + 1]:.10g}; "
            "split it there into two files"
        )
