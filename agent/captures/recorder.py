"""Deciding when an asset's waveform is captured, and cutting it out. It does no I/O."""

import math
from dataclasses import dataclass

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from agent.captures.machine import fault_frequencies, machine_of
from agent.messages.asset import MAX_CAPTURE_BYTES, NOT_RUNNING_STATES, CaptureCause, Verdict
from agent.messages.base import new_id
from agent.settings import AssetSettings
from firmware_bridge.samples import Block, Floats
from firmware_bridge.settings import Settings
from firmware_bridge.tables.writing import geometry_cells


class CaptureSettings(Settings):
    before_s: float = Field(default=3.0, ge=0, le=60)
    after_s: float = Field(default=2.0, ge=0, le=60)
    store_mb: PositiveFloat = 200.0
    routine_every_s: float = 86_400.0
    """A running asset is captured after this long without a capture. 0 means never."""

    @field_validator("routine_every_s")
    @classmethod
    def _require_a_minute(cls, every_s: float) -> float:
        if every_s != 0 and every_s < 60:
            raise ValueError(f"expected at least 60, or 0 for never, not {every_s:g}")
        return every_s


@dataclass
class CapturedWindows:
    cause: CaptureCause
    windows: list[Block]
    end_unix_s: float
    after_s: float = 0.0
    """How much of it follows the moment at which it was begun."""

    def samples(self) -> Floats:
        """(channels, samples). If they are more than a capture may hold, the latest are kept."""
        samples = np.concatenate([window.samples for window in self.windows], axis=1)
        return samples[:, -(MAX_CAPTURE_BYTES // samples[:, 0].nbytes) :]


class Recorder:
    """A capture is whole windows with no gap between them, so it can be trained on as it is."""

    def __init__(self, settings: CaptureSettings, continuous: bool) -> None:
        """Unless `continuous`, windows are snapshots or strokes, and a capture is one of them."""
        self.finished: list[CapturedWindows] = []
        self._before_s = settings.before_s if continuous else 0.0
        self._after_s = settings.after_s if continuous else 0.0
        self._recent: list[Block] = []
        self._end_unix_s = 0.0
        self._open: list[CapturedWindows] = []

    @property
    def stream_s(self) -> float:
        """Where in the stream the latest window starts."""
        return self._recent[-1].start_s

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

    def begin(self, cause: CaptureCause) -> None:
        """Call it only once a window has been seen since the last `interrupt`."""
        self._open.append(CapturedWindows(cause, list(self._recent), self._end_unix_s))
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


class AssetCaptures:
    def __init__(self, asset: AssetSettings, settings: CaptureSettings) -> None:
        self.recorder = Recorder(settings, not (asset.trigger or asset.snapshot_every_s))
        self.standing: dict[str, str | None] = {}
        """The state, fault and capture of the standing warning or alarm. It outlives a restart."""
        self._asset = asset
        self._stream = new_id()
        self._routine_every_s = settings.routine_every_s
        self._seen_to_s = math.inf
        self._running_s = 0.0
        self._routine_due_in_s = 0.0

    def start_over(self) -> None:
        """What is normal is learned anew, so a routine capture of it is due."""
        self._running_s = self._routine_due_in_s = 0.0

    def note(self, verdict: Verdict, load_pct: float | None) -> None:
        """Begin a capture if a warning or alarm is new, or if a routine one is due.

        A warning that is back after a stop or a lost signal is not new.
        """
        # The stream's clock starts anew with its source, but it never jumps ahead.
        step_s = max(0.0, self.recorder.stream_s - self._seen_to_s)
        self._seen_to_s = self.recorder.stream_s
        self._routine_due_in_s -= step_s
        self._running_s = 0.0 if verdict.state in NOT_RUNNING_STATES else self._running_s + step_s
        if not verdict.findings:
            self.standing = {}
        now = {"state": verdict.state, "fault": verdict.fault}
        if verdict.state in ("warning", "alarm") and not now.items() <= self.standing.items():
            self.standing = now | {"id": self.begin(verdict, load_pct)}
        has_settled = self._running_s > self._asset.delays.settling_s
        if self._routine_every_s and has_settled and self._routine_due_in_s <= 0:
            self.begin(verdict, load_pct, routine=True)

    def begin(
        self,
        verdict: Verdict,
        load_pct: float | None,
        order_id: str | None = None,
        routine: bool = False,
    ) -> str:
        """Returns the capture's id."""
        asset = self._asset
        if verdict.state not in NOT_RUNNING_STATES:  # else it is nothing to compare with
            self._routine_due_in_s = self._routine_every_s
        cause = CaptureCause(
            id=new_id(),
            order=order_id,
            stream=self._stream,
            load_pct=load_pct,
            tachometer_channel=asset.tachometer and asset.tachometer.channel,
            stroke=asset.trigger and True,
            routine=routine or None,
            machine=machine_of(asset),
            fault_frequencies=fault_frequencies(asset, verdict.rpm),
            geometry=geometry_cells(asset),
            **vars(verdict),
        )
        self.recorder.begin(cause)
        return cause.id
