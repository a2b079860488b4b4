"""Cutting a stream into windows, in the same places however it arrives."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from agent.features.frames import FRAME_SAMPLES
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Block, Floats

SHORTEST_WINDOW_S = 1.0
LONGEST_WINDOW_S = 120.0
WINDOW_TURNS = 10


def window_length(
    sample_rate_hz: float, rpm: float | None = None, kinematics: Kinematics | None = None
) -> int:
    """Samples in 1 s, ten turns of the slowest shaft or one frame, whichever is longest."""
    turns_s = WINDOW_TURNS * 60 / (rpm * kinematics.slowest_order) if rpm and kinematics else 0.0
    # Tenths of a second keep a wavering speed from needing a new FFT plan for each window.
    duration_s = min(max(SHORTEST_WINDOW_S, math.ceil(10 * turns_s - 0.2) / 10), LONGEST_WINDOW_S)
    return max(FRAME_SAMPLES, round(duration_s * sample_rate_hz))


def can_be_judged(samples: int, sample_rate_hz: float) -> bool:
    """A snapshot needs a frame's samples or, from a slow sensor, half a second's."""
    return samples >= min(FRAME_SAMPLES, max(16, sample_rate_hz / 2))


class Windower:
    """Windows follow one another without overlap, and never span a gap."""

    def __init__(self, length_at: Callable[[float], int], every_s: float | None = None) -> None:
        """`length_at` maps a rate to the next window's length. `every_s` takes only snapshots."""
        self._every_s = every_s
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
        self._last = block
        taken = 0
        while taken < block.samples.shape[1]:
            if not self._held:
                if self._due_s > -math.inf:
                    taken = max(
                        taken, round(self._due_s * block.sample_rate_hz) - block.first_sample
                    )
                    if taken >= block.samples.shape[1]:
                        return
                self._length = self._length_at(block.sample_rate_hz)
            piece = block.samples[:, taken : taken + self._length - self._held]
            self._pieces.append(piece)
            self._held += piece.shape[1]
            taken += piece.shape[1]
            if self._held == self._length:
                yield self._take(block.sample_rate_hz, block.first_sample + taken)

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
            yield self._take(last.sample_rate_hz, last.end_sample)
        self.discard()

    def discard(self) -> None:
        """Start over: the next snapshot is due at once."""
        self._due_s = -math.inf
        self._drop_pieces()

    def _drop_pieces(self) -> None:
        self._pieces, self._held, self._last, self._run_has_window = [], 0, None, False

    def _take(self, sample_rate_hz: float, end_sample: int) -> Block:
        pieces = self._pieces
        samples = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=1)
        window = Block(samples, sample_rate_hz, end_sample - self._held)
        self._pieces, self._held, self._run_has_window = [], 0, True
        if self._every_s:
            self._due_s = window.start_s + self._every_s
        return window
