"""Cutting a stream into windows, in the same places however it arrives."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from agent.features.following import LONGEST_SPAN_S, SPAN_CYCLES
from agent.features.frames import FRAME_SAMPLES
from agent.features.sensor_check import Extremes, in_words
from agent.settings import AssetSettings, Trigger
from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES
from firmware_bridge.samples import Block, Floats

# One second resolves lines 1 Hz apart.
SHORTEST_WINDOW_S = 1.0
_STAGGER_EVERY_S = 60.0


@lru_cache(maxsize=64)
def window_length(
    sample_rate_hz: float, rpm: float | None = None, kinematics: Kinematics | None = None
) -> int:
    """Samples in 1 s, ten turns of the fastest shaft or one frame, whichever is longest."""
    turns_s = SPAN_CYCLES * 60 / (rpm * kinematics.fastest_order) if rpm and kinematics else 0.0
    # Tenths of a second keep a wavering speed from needing a new FFT plan for each window.
    duration_s = min(max(SHORTEST_WINDOW_S, math.ceil(10 * turns_s - 0.2) / 10), LONGEST_SPAN_S)
    return max(FRAME_SAMPLES, round(duration_s * sample_rate_hz))


def can_be_judged(samples: int, sample_rate_hz: float) -> bool:
    """A snapshot needs a frame's samples or, from a slow sensor, half a second's."""
    return samples >= min(FRAME_SAMPLES, max(16, sample_rate_hz / 2))


class Windower:
    """Windows follow one another without overlap, and never span a gap."""

    def __init__(
        self,
        length_at: Callable[[float], int],
        every_s: float | None = None,
        stagger_s: float = 0.0,
    ) -> None:
        """`length_at` maps a rate to the next window's length. `every_s` takes only snapshots."""
        self.snapshot_s = 0.0
        """A snapshot is as many windows in a row as it takes to last so long."""
        self._snapshot_start_s: float | None = None
        self._every_s, self._stagger_s = every_s, stagger_s
        self._staggered_at_s = -math.inf
        self._due_s = -math.inf
        self._length_at = length_at
        self._last: Block | None = None
        self._pieces: list[Floats] = []
        self._held = 0
        self._length = 0
        self._run_has_window = False

    def push(self, block: Block) -> Iterator[Block]:
        if self._last is not None and not block.follows(self._last):
            self._drop_pieces()
        if self._last is None and self._stagger_s:
            self._stagger(block.start_s)
        self._last = block
        # A window that was begun at a crawl would last long after the machine has sped up.
        if (
            self._held
            and not block.is_stroke
            and 2 * self._length_at(block.sample_rate_hz) < self._length
        ):
            self._pieces, self._held = [], 0
        taken = 0
        while taken < block.samples.shape[1]:
            if not self._held:
                if self._due_s > -math.inf:
                    taken = max(
                        taken, round(self._due_s * block.sample_rate_hz) - block.first_sample
                    )
                    if taken >= block.samples.shape[1]:
                        return
                # A stroke is one window however long it is, so only `finish` ends it.
                self._length = (
                    sys.maxsize if block.is_stroke else self._length_at(block.sample_rate_hz)
                )
            piece = block.samples[:, taken : taken + self._length - self._held]
            self._pieces.append(piece)
            self._held += piece.shape[1]
            taken += piece.shape[1]
            if self._held == self._length:
                yield self._take(block, block.first_sample + taken)

    @property
    def next_end_sample(self) -> int:
        """Where the next window will end, if no sample is lost and its length stays the same."""
        if self._last is None:
            return 0
        start = max(self._last.end_sample - self._held, self._due_s * self._last.sample_rate_hz)
        return round(start) + self._length

    def finish(self) -> Iterator[Block]:
        """End a snapshot or recording. One that was shorter than a window is one window."""
        last = self._last
        if last and not self._run_has_window and can_be_judged(self._held, last.sample_rate_hz):
            yield self._take(last, last.end_sample)
        self.discard()

    def discard(self) -> None:
        """Start over: the next snapshot is due at once."""
        self._due_s = -math.inf
        self._drop_pieces()

    def _stagger(self, start_s: float) -> None:
        """A gap lines all of a sensor's assets up again, but frequent ones must not starve them."""
        if start_s >= self._staggered_at_s + _STAGGER_EVERY_S:
            self._staggered_at_s, self._due_s = start_s, max(self._due_s, start_s + self._stagger_s)

    def _drop_pieces(self) -> None:
        self._pieces, self._held, self._last, self._run_has_window = [], 0, None, False

    def _take(self, last: Block, end_sample: int) -> Block:
        pieces = self._pieces
        samples = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
        window = Block(
            samples, last.sample_rate_hz, end_sample - self._held, 0, last.is_stroke, last.scale
        )
        self._pieces, self._held, self._run_has_window = [], 0, True
        if self._every_s:
            began_s = window.start_s if self._snapshot_start_s is None else self._snapshot_start_s
            goes_on = 0 <= window.start_s + window.duration_s - began_s < self.snapshot_s
            self._snapshot_start_s = began_s if goes_on else None
            self._due_s = -math.inf if goes_on else began_s + self._every_s
        return window


@dataclass
class _Stroke:
    start: int
    last_active: int
    finished: bool
    """It was given out early for being overlong, or its start was missed and it never will be."""


class StrokeWindower:
    """One window for each stroke of an actuator."""

    def __init__(self, trigger: Trigger) -> None:
        self._trigger = trigger
        self._blocks: list[Block] = []
        self._run_start = 0
        self._stroke: _Stroke | None = None

    def push(self, block: Block) -> Iterator[Block]:
        trigger = self._trigger
        if len(block.samples) <= max(trigger.channel, trigger.trigger_only):
            raise InputError(
                f"the trigger is on channel {trigger.channel}, but the source has only "
                f"{len(block.samples)} channel(s), counted from 0"
            )
        if not (self._blocks and block.follows(self._blocks[-1])):
            self.discard()
            self._run_start = block.first_sample
        self._blocks.append(block)
        quiet = max(1, round(trigger.quiet_s * block.sample_rate_hz))
        departures = np.abs(block.samples[trigger.channel] - trigger.rest)
        active = np.flatnonzero(departures >= trigger.level) + block.first_sample
        for burst in np.split(active, np.flatnonzero(np.diff(active) > quiet) + 1):
            if len(burst):
                yield from self._close_if_over(int(burst[0]), quiet)
                first = int(burst[0])
                self._stroke = self._stroke or _Stroke(first, first, first == self._run_start)
                self._stroke.last_active = int(burst[-1])
        yield from self._close_if_over(block.end_sample, quiet)
        stroke = self._stroke
        needed = stroke.start if stroke and not stroke.finished else block.end_sample
        while self._blocks[0].end_sample < needed - self._samples(trigger.before_s):
            del self._blocks[0]

    @property
    def next_end_sample(self) -> int:
        """Any sample may end a stroke."""
        return 0

    def finish(self) -> Iterator[Block]:
        """A stroke that the stream's end has cut is no window."""
        self.discard()
        return iter(())

    def discard(self) -> None:
        self._blocks, self._stroke = [], None

    def _close_if_over(self, now: int, quiet: int) -> Iterator[Block]:
        stroke = self._stroke
        if stroke is None:
            return
        limit = stroke.start + self._samples(self._trigger.longest_s)
        ended = now - stroke.last_active > quiet
        if (ended or now >= limit) and not stroke.finished:
            stroke.finished = True
            start = max(self._run_start, stroke.start - self._samples(self._trigger.before_s))
            stop = min(stroke.last_active + 1 + quiet, limit)
            if stop - start >= MIN_SIGNAL_SAMPLES:
                yield self._cut(start, stop)
        if ended:
            self._stroke = None

    def _cut(self, start: int, stop: int) -> Block:
        first = self._blocks[0]
        samples = np.concatenate([block.samples for block in self._blocks], axis=1)
        samples = samples[:, start - first.first_sample : stop - first.first_sample]
        if self._trigger.trigger_only:
            samples = np.delete(samples, self._trigger.channel, axis=0)
        return Block(samples, first.sample_rate_hz, start, is_stroke=True, scale=first.scale)

    def _samples(self, duration_s: float) -> int:
        return round(duration_s * self._blocks[-1].sample_rate_hz)


# Windows that come at least this often are checked soon enough by themselves.
_PROMPT_S = 2.0


class SignalWatch:
    """Notices within seconds that a signal is unusable, however far apart its windows are."""

    def __init__(self, asset: AssetSettings) -> None:
        self.problem: str | None = None
        self.since_window_s = 0.0
        """How much signal has come since the last whole window."""
        self._asset = asset
        self._seconds = Windower(window_length)
        self._every_s = 0.0

    def see(self, block: Block, window_s: float) -> None:
        asset = self._asset
        self.since_window_s += block.duration_s
        every_s = max(window_s, asset.snapshot_every_s or 0)
        if 2 * every_s < self._every_s:  # the window under way is begun anew
            self.since_window_s = 0.0
        self._every_s = every_s
        if self._every_s <= _PROMPT_S and not asset.trigger:
            self.problem = None
            return
        pulses = asset.tachometer and asset.tachometer.channel
        for second in self._seconds.push(block):
            rows = [n for n in range(len(second.samples)) if n != pulses]
            extremes = Extremes(second.samples[rows], second.sample_rate_hz)
            # Between strokes, a flat line is what a sound sensor gives.
            dead = ({} if asset.trigger else extremes.stuck()) | extremes.garbled()
            self.problem = in_words(dead) if len(dead) == len(rows) else None

    @property
    def is_starved(self) -> bool:
        return not self._asset.trigger and self.since_window_s > 2 * self._every_s + SILENCE_S
