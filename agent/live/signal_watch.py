"""Noticing within seconds that a live signal is unusable, however far apart its windows are."""

import time

from agent.monitoring.sensor_check import Extremes
from agent.monitoring.windows import Windower, window_length
from firmware_bridge.drivers.byte_streams import SILENCE_S
from firmware_bridge.samples import Block

_PROMPT_S = 2.0


class SignalWatch:
    def __init__(self, tachometer_channel: int | None, triggered: bool) -> None:
        self._tachometer_channel = tachometer_channel
        self._triggered = triggered
        self._seconds = Windower(window_length)
        self._problem: str | None = None
        self._since_window_s = 0.0
        self._every_s = 0.0

    def see(self, block: Block, window_every_s: float) -> None:
        self._since_window_s += block.duration_s
        self._every_s = window_every_s
        if window_every_s <= _PROMPT_S and not self._triggered:
            self._problem = None  # each window's own check comes soon enough
            return
        for second in self._seconds.push(block):
            rows = [n for n in range(len(second.samples)) if n != self._tachometer_channel]
            extremes = Extremes(second.samples[rows], second.sample_rate_hz)
            # Between strokes, a flat line is what a sound sensor gives.
            self._problem = extremes.garbled() or (None if self._triggered else extremes.dead())

    def restart(self) -> None:
        self._since_window_s = 0.0

    def problem(self, heard_at: float, source_problem: str | None) -> str | None:
        if time.monotonic() - heard_at > SILENCE_S:
            return source_problem or "the source is silent"
        if self._problem:
            self.restart()
            return self._problem
        return None

    def starved(self) -> str | None:
        if self._triggered or self._since_window_s <= 2 * self._every_s + SILENCE_S:
            return None
        return "so many samples are lost that no whole window is left"
