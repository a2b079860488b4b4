"""Reads one source on its own thread, so that a stalled sensor holds up no other."""

import logging
import threading
import time
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from firmware_bridge.drivers.timeline import Timeline, rate_problem
from firmware_bridge.errors import GearwatchError
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import Source

_log = logging.getLogger(__name__)

_QUEUED_S = 4.0
_REOPEN_S = 1.0
# On a small computer that is booting, a pipe's command or a driver can take this long to load.
_OPENING_S = 12.0
_ALERT_S = 0.025
_LONGEST_DOZE_S = 0.25


@dataclass(frozen=True)
class Arrival:
    block: Block
    unix_s: float


class SourceReader:
    def __init__(self, source: Source, stop: threading.Event, wake: threading.Event) -> None:
        self.problem: str | None = None
        self.lost_samples = 0
        """Per channel, on the way here, whether they were filled in or not."""
        self.shed_samples = 0
        """Per channel, because the agent could not keep up."""
        self.sample_rate_hz: float | None = None
        self.heard_at = time.monotonic()
        """When it last gave samples that can be judged."""
        self.wanted_sample = 0
        """Waking the main thread for each block would cost more than judging the windows."""
        self._source = source
        self._stop = stop
        self._wake = wake
        self._room = threading.Condition()
        self._queue: list[Arrival] = []
        self._queued_s = 0.0
        self._queued_since = 0.0
        self._is_due = False
        self._alert_until = 0
        self._thread = threading.Thread(target=self._run, name="source", daemon=True)

    def start(self) -> None:
        """Its silence counts only once it has had time to open, or has said what is wrong."""
        self.heard_at = time.monotonic() + _OPENING_S
        self._thread.start()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def arrivals(self) -> list[Arrival]:
        """Nothing until they may complete a window, or a second's worth have come."""
        if not self._is_due:
            return []
        with self._room:
            waiting, self._queue, self._queued_s, self._is_due = self._queue, [], 0.0, False
            self._room.notify()
        return _joined(waiting) if self._source.is_sensor and waiting else waiting

    def _run(self) -> None:
        timeline = Timeline() if self._source.is_sensor else None
        while not self._stop.is_set():
            try:
                for block in self._source.blocks(self._stop):
                    self._take(timeline.place(block, time.monotonic()) if timeline else block)
                self._set_problem("the source has ended")
                return
            except Exception as error:  # a driver's surprise must not end the monitoring either
                self._report(str(error), is_surprise=not isinstance(error, GearwatchError))
            if timeline:
                timeline.reopen()
            self._stop.wait(_REOPEN_S)

    def _take(self, block: Block) -> None:
        wrong_rate = rate_problem(block)
        self._report(wrong_rate.text if wrong_rate else None)
        self.lost_samples += block.lost_samples + block.filled_samples
        self.sample_rate_hz = block.measured_rate_hz if wrong_rate else block.sample_rate_hz
        if not (wrong_rate and wrong_rate.spoils_signal):
            self._enqueue(block)
            self._doze(block)

    def _report(self, problem: str | None, is_surprise: bool = False) -> None:
        if problem and problem != self.problem:
            _log.error("%s", problem, exc_info=is_surprise)
        self._set_problem(problem)

    def _set_problem(self, problem: str | None) -> None:
        self.problem, self.heard_at = problem, min(self.heard_at, time.monotonic())

    def _doze(self, block: Block) -> None:
        """Waking for every small frame costs more than all the judging, until a window is due."""
        early_s = (self.wanted_sample - block.end_sample) / block.sample_rate_hz - _ALERT_S
        buffered_s = block.duration_s * self._source.buffered_bytes / block.samples.nbytes
        doze_s = min(early_s, buffered_s, _LONGEST_DOZE_S)
        # Gaps cut one read into several blocks, and a doze after each would fall behind.
        if doze_s > 0 and block.end_sample >= self._alert_until:
            self._alert_until = block.end_sample + round(0.9 * doze_s * block.sample_rate_hz)
            time.sleep(doze_s)

    def _enqueue(self, block: Block) -> None:
        arrival = Arrival(block, time.time())
        with self._room:
            while self._queued_s >= _QUEUED_S and not self._stop.is_set():
                self.heard_at = time.monotonic()
                # A burst may wait. Once the agent is slower than real time, old samples go.
                if self._source.is_sensor and self.heard_at - self._queued_since > 0.9 * _QUEUED_S:
                    self.shed_samples += sum(old.block.samples.shape[1] for old in self._queue)
                    self._queue, self._queued_s = [], 0.0
                else:
                    self._room.wait(0.1)
            self.heard_at = time.monotonic()
            if not self._queue:
                self._queued_since = self.heard_at
            self._queue.append(arrival)
            self._queued_s += block.duration_s
            self._is_due = block.end_sample >= self.wanted_sample or self._queued_s >= _QUEUED_S / 4
        if self._is_due:
            self._wake.set()


def _joined(arrivals: list[Arrival]) -> list[Arrival]:
    """Blocks that follow on as one, so that each asset handles few."""
    runs = [[arrivals[0]]]
    for earlier, arrival in pairwise(arrivals):
        if not arrival.block.follows(earlier.block):
            runs.append([])
        runs[-1].append(arrival)
    joined = []
    for run in runs:
        samples = np.concatenate([arrival.block.samples for arrival in run], axis=1)
        joined.append(Arrival(replace(run[0].block, samples=samples), run[-1].unix_s))
    return joined
