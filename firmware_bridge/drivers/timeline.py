"""One unbroken time axis for a source that restarts, at the rate that its clock really runs."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.samples import Block

# Anything further off is no clock's error. The rate, the channels or the format are misstated.
_LARGEST_CLOCK_ERROR = 0.08
_WORTH_CORRECTING = 0.002
# This allows for a mix-up of 12 and 48 kHz. Anything faster is taken for a recording being sent.
FASTEST_SENSOR = 5.0
# A link that catches up after a stall keeps no pace as even as this.
_STEADY_DOUBT = 0.02
# Two measurements that are closer than this are taken for the same rate.
_SAME_RATE = 0.02
# Buffers on the way can hold a block back for this long.
_DELIVERY_S = 5.0


class Pace(NamedTuple):
    ratio: float
    """The true rate over the stated one."""
    doubt: float
    """The furthest that any delivery was from that pace, as a share of the signal counted."""


class RateMeter:
    """Compares the samples counted with the time that has passed."""

    def __init__(self, step_s: float, fewest_steps: int, most_steps: int) -> None:
        self._step_s, self._fewest_steps = step_s, fewest_steps
        self._points: deque[tuple[float, float]] = deque(maxlen=most_steps)

    def restart(self) -> None:
        self._points.clear()

    def observe(self, counted_s: float, now_s: float) -> Pace | None:
        """Once a step, and after two seconds of signal or of time, the pace."""
        points = self._points
        # Delivery is only ever late, so the least delayed block of each step is the truest.
        if points and points[-1][0] // self._step_s == now_s // self._step_s:
            points[-1] = min(points[-1], (now_s, counted_s), key=lambda p: p[0] - p[1])
            return None
        finished = np.array(points)
        points.append((now_s, counted_s))
        if len(finished) < self._fewest_steps or max(finished[-1] - finished[0]) < 2:
            return None
        elapsed_s, signal_s = (finished - finished[0]).T
        ratio, start_s = np.polyfit(elapsed_s, signal_s, 1)
        doubt = np.abs(signal_s - start_s - ratio * elapsed_s).max() / signal_s[-1]
        return Pace(float(ratio), float(doubt))


class RateCheck:
    """What is known of a sensor's true rate. Both ratios are to the stated one."""

    def __init__(self) -> None:
        self.correction = 1.0
        self.measured: float | None = None
        # The quick meter finds a misstated rate before three windows can make a false fault of it.
        self._quick, self._exact = RateMeter(0.125, 4, 80), RateMeter(1.0, 10, 300)

    def restart(self) -> None:
        """Forget the count, but not what it has shown."""
        self._quick.restart()
        self._exact.restart()

    def observe(self, counted_s: float, now_s: float) -> None:
        if pace := self._exact.observe(counted_s, now_s):
            self._take(pace)
            change = abs(pace.ratio / self.correction - 1)
            is_sure = pace.doubt < max(_WORTH_CORRECTING / 4, change / 10)
            if is_sure and change > _WORTH_CORRECTING:
                if _is_plausible(pace.ratio):
                    self.correction = self.measured = round(pace.ratio, 4)
                elif _is_plausible(self.measured or 1):
                    self.measured = pace.ratio
        is_confirmed = self.measured is not None and _is_plausible(self.measured)
        if not is_confirmed and (pace := self._quick.observe(counted_s, now_s)):
            self._take(pace)

    def _take(self, pace: Pace) -> None:
        """A new figure replaces the old only if it differs, so that the report stays steady."""
        ratio, before = pace.ratio, self.measured
        if ratio > FASTEST_SENSOR:
            self.measured = before if before and before > FASTEST_SENSOR else ratio
        elif pace.doubt < _STEADY_DOUBT:
            # A pace counts only if it is plausible at both ends of its doubt, or at neither.
            sides = {_is_plausible(ratio * (1 + side * pace.doubt)) for side in (-2, 2)}
            is_near = before and abs(ratio / before - 1) < _SAME_RATE
            is_same = before and is_near and sides == {_is_plausible(before)}
            if len(sides) == 1 and not is_same:
                self.measured = ratio


def _is_plausible(ratio: float) -> bool:
    return abs(ratio - 1) <= _LARGEST_CLOCK_ERROR


class RateProblem(NamedTuple):
    text: str
    spoils_signal: bool


def roughly(rate_hz: float) -> str:
    """A few seconds give a rate to three digits at best."""
    return f"about {float(f'{rate_hz:.3g}'):.10g} Hz"


def rate_problem(block: Block) -> RateProblem | None:
    """What is wrong with the stated rate of a block that a `Timeline` has placed."""
    rate_hz, true_hz = block.sample_rate_hz, block.measured_rate_hz
    if true_hz is None or _is_plausible(true_hz / rate_hz):
        return None
    found = f"the sample rate is stated as {rate_hz:g} Hz, but it measures {roughly(true_hz)}"
    if true_hz > FASTEST_SENSOR * rate_hz:
        return RateProblem(f"{found}; unless this is a recording, correct sample_rate_hz", False)
    return RateProblem(f"{found}; correct sample_rate_hz, or the channels or format", True)


class Timeline:
    def __init__(self) -> None:
        self._rate = RateCheck()
        self._stated: Block | None = None
        self._placed: Block | None = None
        self._placed_at_s = 0.0
        self._reopened = False

    def reopen(self) -> None:
        self._reopened = True

    def place(self, block: Block, now_s: float) -> Block:
        """`now_s` is a monotonic time at which the block arrived."""
        stated, placed = self._stated, self._placed
        skipped = block.first_sample - stated.end_sample if stated else 0
        lost, away_s = block.lost_samples, now_s - self._placed_at_s - block.duration_s
        # No more can be missing than time has passed, whatever the source has counted.
        most_skipped = (
            (max(0.0, away_s) + _DELIVERY_S) * (1 + _LARGEST_CLOCK_ERROR) * block.sample_rate_hz
        )
        is_lost_track = bool(stated) and (self._reopened or not 0 <= skipped <= most_skipped)
        if is_lost_track:
            lost = max(0, round(away_s * block.sample_rate_hz))
            skipped = max(1, lost)
        if stated and block.sample_rate_hz != stated.sample_rate_hz:
            self._rate = RateCheck()
        # Where the size of a gap is a guess, counting across it would measure the guess.
        if is_lost_track or skipped != lost or away_s > SILENCE_S:
            self._rate.restart()
        rate = self._rate
        rate.observe(block.start_s + block.duration_s, now_s)
        rate_hz = block.sample_rate_hz * rate.correction
        first = (
            round(placed.end_sample * rate_hz / placed.sample_rate_hz) + skipped if placed else 0
        )
        self._stated, self._placed_at_s, self._reopened = block, now_s, False
        self._placed = replace(
            block,
            sample_rate_hz=rate_hz,
            first_sample=first,
            lost_samples=lost,
            measured_rate_hz=rate.measured and rate.measured * block.sample_rate_hz,
        )
        return self._placed
