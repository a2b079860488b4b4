"""Triggered windows: one for each stroke of an actuator, however the stream arrives."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from agent.settings import Trigger
from firmware_bridge.errors import InputError
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES
from firmware_bridge.samples import Block


@dataclass
class _Stroke:
    start: int
    last_active: int
    finished: bool
    """Already given out as overlong, or never to be, because its start was missed."""


class StrokeWindower:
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
        return Block(samples, first.sample_rate_hz, start)

    def _samples(self, duration_s: float) -> int:
        return round(duration_s * self._blocks[-1].sample_rate_hz)
