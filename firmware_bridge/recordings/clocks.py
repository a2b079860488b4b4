"""Telling signals from clocks and counters, and taking the sample rate from a clock."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, Column
from firmware_bridge.recordings.units import SECONDS_PER, rate_of_step

_CLOCK_NAME = re.compile(
    r"(^|[\s_./])(t|time|timestamp|zeit|seconds?|secs?|index|idx|samples?)"
    r"([\s_]*[(\[].*|[\s_][a-zµ]{1,3})?$",
    re.IGNORECASE,
)
_HEAD_SAMPLES = 4096
_PIECE_SAMPLES = 2**18
# Read as milliseconds, a shorter step would mean over 500 kHz, so it must be seconds.
_LONGEST_UNNAMED_STEP_S = 0.002
_COARSEST_TICK_SHARE = 0.003
_GAP_OVER_USUAL_TICK = 20
_STEADY_SHARE = 0.98
_MOST_CLOCK_FIELDS = 7


def without_clocks(columns: dict[str, Channel]) -> dict[str, Channel]:
    """The signals, with a rate from a clock of their own length. Raises ValueError."""
    channels: dict[str, Channel] = {}
    rates_hz: dict[int, float | None] = {}
    fields = _clock_fields(columns)
    for number, (name, column) in enumerate(columns.items()):
        if number < fields - 1:
            continue
        if number >= fields and not _is_clock(name, column.values):
            channels[name] = column
            continue
        length = len(column.values)
        rates_hz[length] = rates_hz.get(length) or _rate_from(column)
    names = map(str, range(len(channels))) if all(map(str.isdigit, channels)) else channels
    return {
        name: replace(one, sample_rate_hz=one.sample_rate_hz or rates_hz.get(len(one.values)))
        for name, one in zip(names, channels.values(), strict=True)
    }


def _clock_fields(columns: dict[str, Channel]) -> int:
    """How many leading columns count up together, as hours, minutes, seconds and a fraction do."""
    heads = [
        column.values[:_HEAD_SAMPLES] for column in islice(columns.values(), _MOST_CLOCK_FIELDS)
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
    head = column[:_HEAD_SAMPLES]
    if len(head) < MIN_SIGNAL_SAMPLES:
        return False
    rises, falls = (head[1:] > head[:-1]).mean(), (head[1:] < head[:-1]).mean()
    if falls == 0 and _CLOCK_NAME.search(name):
        return True
    # A coarse clock climbs in stairs. So may a short stroke, but no long signal does.
    climbs = falls == 0 and len(column) > _HEAD_SAMPLES // 4 and column[-1:][0] > head[0] + 1e-9
    return bool(max(rises, falls) > _STEADY_SHARE or (climbs and head[0] != head[-1]))


def _rate_from(clock: Channel) -> float | None:
    values = clock.values
    span = float(values[-1:][0]) - float(values[:1][0])
    step = span / (len(values) - 1)
    if not (clock.unit in SECONDS_PER or step <= _LONGEST_UNNAMED_STEP_S):
        return None
    tick = _longest_tick(values)
    if tick is None or tick > max(1.5 * step, _COARSEST_TICK_SHARE * span):
        return None
    return rate_of_step(step * SECONDS_PER.get(clock.unit, 1.0))


def _longest_tick(clock: Column) -> float | None:
    """None if the clock ever falls. Raises ValueError at a gap, which would falsify the rate."""
    longest = 0.0
    for start in range(0, len(clock), _PIECE_SAMPLES):
        times = clock[start : start + _PIECE_SAMPLES + 1].astype(np.float64)
        steps = np.diff(times)
        if not (steps >= 0).all():
            return None
        ticks = steps[steps > 0]
        if len(ticks) and ticks.max() > _GAP_OVER_USUAL_TICK * np.quantile(
            ticks, 0.999, method="lower"
        ):
            at = int(steps.argmax())
            raise ValueError(
                f"its time jumps from {times[at]:.10g} to {times[at + 1]:.10g}; "
                "split it there into two files"
            )
        longest = max(longest, float(ticks.max(initial=0)))
    return longest
