"""Cutting captures out of one asset's windows. It does no I/O."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from agent.captures.settings import MAX_CAPTURE_BYTES, CaptureSettings
from agent.payloads import Payload
from firmware_bridge.samples import Block, Floats


@dataclass
class Capture:
    fields: Payload
    windows: list[Block]
    end_unix_s: float
    after_s: float = 0.0
    """How much of it follows the moment at which it was begun."""

    def samples(self) -> Floats:
        """(channels, samples). Of more than a capture may hold, the latest."""
        samples = np.concatenate([window.samples for window in self.windows], axis=1)
        return samples[:, -(MAX_CAPTURE_BYTES // samples[:, 0].nbytes) :]


class Recorder:
    """A capture is whole windows with no gap between them, so it can be trained on as it is."""

    def __init__(self, settings: CaptureSettings, continuous: bool) -> None:
        """Unless `continuous`, windows are snapshots or strokes, and a capture is one of them."""
        self.finished: deque[Capture] = deque()
        self._before_s = settings.before_s if continuous else 0.0
        self._after_s = settings.after_s if continuous else 0.0
        self._recent: list[Block] = []
        self._end_unix_s = 0.0
        self._open: list[Capture] = []

    def see(self, window: Block, end_unix_s: float) -> None:
        if self._recent and not window.follows(self._recent[-1]):
            self.interrupt()
        fitting = MAX_CAPTURE_BYTES // 2 // window.samples.nbytes
        count = max(1, min(fitting, round(self._before_s / window.duration_s)))
        self._recent, self._end_unix_s = [*self._recent, window][-count:], end_unix_s
        for capture in self._open:
            capture.windows.append(window)
            capture.end_unix_s = end_unix_s
            capture.after_s += window.duration_s
        self._close_full()

    def begin(self, fields: Payload) -> None:
        """Call it only once a window has been seen since the last `interrupt`."""
        self._open.append(Capture(fields, list(self._recent), self._end_unix_s))
        self._close_full()

    def interrupt(self) -> None:
        """What is under way ends with the signal that it has."""
        self.finished += self._open
        self._recent, self._open = [], []

    def _close_full(self) -> None:
        for capture in self._open:
            last = capture.windows[-1]
            no_room = (len(capture.windows) + 1) * last.samples.nbytes > MAX_CAPTURE_BYTES
            if no_room or capture.after_s + last.duration_s / 2 > self._after_s:
                self._open = [one for one in self._open if one is not capture]
                self.finished.append(capture)
