"""Telling signals from clocks and counters, and taking the sample rate from a clock."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from firmware_bridge.recordings.columns import HEAD_SAMPLES, MIN_SIGNAL_SAMPLES, Channel, Column
from firmware_bridge.recordings.units import SECONDS_PER, rate_of_step

_CLOCK_NAME = re.compile(
    r"(^|[\s_./])(t|time|timestamp|zeit|seconds?|secs?|index|idx|samples?)"
    r"([\s_]*[(\[].*|[\s_][a-zµ]{1,3})?$",
    re.IGNORECASE,
)
_PIECE_SAMPLES = 2**18
_STEADY_SHARE = 0.98
_UNIX_TIMES_S = (9e8, 4e9)  # the years 1998 to 2096
# Under 500 kHz, such a step can be neither milliseconds nor a spreadsheet's hours or days.
_UNNAMED_STEP_RANGE_S = (2e-6, 2e-3)
_LAST_DIGIT_SHARE = 1e-4
_COARSEST_TICK_SHARE = 0.003
_GAP_OVER_USUAL_TICK = 20
_MOST_CLOCK_FIELDS = 7  # from the year down to a fraction of a second
# A step of this many usual ones has lost a sample.
_DOUBLE_STEP = 1.75
_MOST_LOST_SHARE = 0.01
_RATE_TOLERANCE = 0.01

Timing = tuple[float | None, str]  # a channel's `sample_rate_hz` and `timing_doubt`


def without_clocks(columns: dict[str, Channel]) -> dict[str, Channel]:
    """The signals, with a rate from a clock of their own length. Raises ValueError."""
    channels: dict[str, Channel] = {}
    timings: dict[int, Timing] = {}
    fields = _clock_fields(columns)
    for name, column in islice(columns.items(), fields, None):
        if not _is_clock(name, column.values):
            channels[name] = column
        elif not timings.get(len(column.values), (None, ""))[0]:
            timings[len(column.values)] = _timing_of(name, column)
    names = map(str, range(len(channels))) if all(map(str.isdigit, channels)) else channels
    if len({len(column.values) for column in columns.values()}) == 1:
        axis = next((name for name in columns if name not in channels), "")
        if axis and (columns[axis].unit == "Hz" or axis.lower().startswith("freq")):
            raise ValueError(f"it holds a spectrum over '{axis}'; export the waveform instead")
    timed = (_timed(one, *timings.get(len(one.values), (None, ""))) for one in channels.values())
    return dict(zip(names, timed, strict=True))


def _timed(channel: Channel, rate_hz: float | None, doubt: str) -> Channel:
    if declared_hz := channel.sample_rate_hz:
        if not rate_hz or abs(rate_hz / declared_hz - 1) <= _RATE_TOLERANCE:
            return channel
        doubt = f"it declares {declared_hz:g} Hz, but its time column gives {rate_hz:g} Hz"
    return replace(channel, sample_rate_hz=rate_hz, timing_doubt=doubt)


def _clock_fields(columns: dict[str, Channel]) -> int:
    """How many leading columns count up together, as hours, minutes, seconds and a fraction do."""
    heads = [
        column.values[:HEAD_SAMPLES] for column in islice(columns.values(), _MOST_CLOCK_FIELDS)
    ]
    if len({len(head) for head in heads}) != 1 or len(heads[0]) < MIN_SIGNAL_SAMPLES:
        return 0
    directions = np.zeros(len(heads[0]) - 1)
    for count, steps in enumerate(np.diff(np.array(heads, np.float64)), 1):
        directions = np.where(directions, directions, steps)
        if (directions > 0).mean() > _STEADY_SHARE:
            # The last of them may be a whole clock, beside columns that merely stay the same.
            return count - _is_clock("", heads[count - 1]) if count > 2 else 0
    return 0


def _is_clock(name: str, column: Column) -> bool:
    head = column[:HEAD_SAMPLES]
    if len(head) < MIN_SIGNAL_SAMPLES:
        return False
    rises, falls = (head[1:] > head[:-1]).mean(), (head[1:] < head[:-1]).mean()
    # A coarse clock climbs in stairs. So may a short stroke, but no long signal does.
    climbs = len(column) > HEAD_SAMPLES // 4 and head[-1] > head[0] + 1e-9
    if falls == 0 and (climbs or _CLOCK_NAME.search(name)):
        return True
    return bool(max(rises, falls) > _STEADY_SHARE)


def _timing_of(name: str, clock: Channel) -> Timing:
    values = clock.values
    first = float(values[:1][0])
    span = float(values[-1:][0]) - first
    step, (earliest_s, latest_s) = span / (len(values) - 1), _UNIX_TIMES_S
    units_s = [unit for unit in (1, 1e-3, 1e-6, 1e-9) if earliest_s < first * unit < latest_s]
    units_s += [1] * (_UNNAMED_STEP_RANGE_S[0] <= step <= _UNNAMED_STEP_RANGE_S[1])
    unit_s = SECONDS_PER.get(clock.unit) or next(iter(units_s), None)
    if np.isfinite(span) and not unit_s:
        return None, f"its column '{name}' counts in steps of {step:.4g} of no stated unit of time"
    tick, drift, repeats, unit_s = 0.0, 0.0, False, unit_s or 1
    for start in range(0, len(values), _PIECE_SAMPLES):
        times = values[start : start + _PIECE_SAMPLES + 1].astype(np.float64)
        if not (finite := np.isfinite(times)).all():
            return None, f"its time column '{name}' holds NaN at sample {start + finite.argmin()}"
        steps = np.diff(times)
        if first in times[1:][steps < 0]:
            raise ValueError(
                f"its time starts again from {first:.10g}; give each channel a column, and each "
                "recording a file"
            )
        ticks = steps[steps > 0]
        usual = np.quantile(ticks, 0.999, method="lower") if len(ticks) else np.inf
        if ticks.max(initial=0) > _GAP_OVER_USUAL_TICK * usual:
            raise ValueError(
                f"its time has a gap of {ticks.max() * unit_s:.3g} s after sample "
                f"{start + steps.argmax() + 1}; split it there into two files"
            )
        if (steps < 0).any():
            return None, f"its time column '{name}' runs back at sample {start + steps.argmin()}"
        tick, repeats = max(tick, ticks.max(initial=0)), repeats or not steps.all()
        drift = max(drift, np.abs(times - first - step * (start + np.arange(len(times)))).max())
    if repeats and tick >= _COARSEST_TICK_SHARE * span:
        return None, f"its time column '{name}' is too coarse to give one"
    rate_hz, steps = rate_of_step(step * unit_s), np.diff(values[:HEAD_SAMPLES].astype(np.float64))
    uneven = f"its time column is uneven, at {rate_hz:g} Hz on average"
    # A lost sample leaves a double step, which the mean of the other steps does not include.
    single_steps = steps[steps < _DOUBLE_STEP * np.median(steps)]
    if steps.all() and (lost := 1 - single_steps.mean() / step) > _MOST_LOST_SHARE:
        return rate_hz, f"{uneven}, as if {100 * lost:.0f} % of the samples were lost"
    # Rounded times stray from the line too: by a tick, or by their last digit.
    allowed = max(2 * (tick if repeats else step), _LAST_DIGIT_SHARE * span)
    return rate_hz, uneven if drift > allowed else ""
