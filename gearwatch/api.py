"""gearwatch from Python. Everything here raises GearwatchError for bad input."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat

from agent.messages.asset import Outlook, OverallLevels, Verdict
from agent.models.model import Model
from agent.monitoring import monitor
from agent.settings import AssetSettings
from firmware_bridge.errors import GearwatchError, InputError
from firmware_bridge.recordings.columns import MAX_CHANNELS, as_matrix, numbered
from firmware_bridge.recordings.recording import (
    MAX_SAMPLE_RATE_HZ,
    Excerpt,
    Recording,
    open_recording,
    reading,
    select,
)
from firmware_bridge.samples import Block
from firmware_bridge.settings import Settings, parse_settings
from gearwatch.analysis import Analysis, judge
from gearwatch.options import given

__all__ = ["GearwatchError", "Monitor", "Update", "analyze", "read_recording"]

FilePath = str | PathLike[str]

# Stands for an array in messages, where a file's name would.
_ARRAY = Path("the samples")


def read_recording(
    source: FilePath | ArrayLike,
    *,
    sample_rate_hz: float | None = None,
    channels: Sequence[str | int] | None = None,
    unit: str | None = None,
    scale: float | None = None,
    start_s: float | None = None,
    end_s: float | None = None,
) -> Recording:
    """Open a file, or wrap an array whose longer side is time. `scale` is in g per unit."""
    options = given(
        sample_rate_hz=sample_rate_hz,
        channels=channels,
        unit=unit,
        scale=scale,
        start_s=start_s,
        end_s=end_s,
    )
    if isinstance(source, str | PathLike):
        excerpt = parse_settings(Excerpt, options | {"file": source}, "read_recording")
        recording = open_recording(excerpt)
    else:
        excerpt = parse_settings(Excerpt, options | {"file": _ARRAY}, "read_recording")
        with reading(_ARRAY):
            recording = select(numbered(list(as_matrix(np.asarray(source)).T)), excerpt)
    recording.require_levels_in_g()
    return recording


def analyze(
    recording: Recording | FilePath,
    *,
    model: FilePath | None = None,
    baseline: FilePath | None = None,
    **asset: Any,
) -> Analysis:
    """The verdict of `gearwatch analyze`. Further keywords are an asset's keys, such as `rpm`."""
    settings = parse_settings(AssetSettings, asset, "analyze")
    if not isinstance(recording, Recording):
        recording = read_recording(recording)
    table = Path(baseline) if baseline else None
    worst, recording = judge([recording], 1, settings, _model(model), table)
    return Analysis.of(recording.path.stem, worst, recording, settings, bool(table))


class _Stream(Settings):
    sample_rate_hz: float = Field(ge=1, le=MAX_SAMPLE_RATE_HZ)


class _Moment(Settings):
    # Unix time fits, and so does the number of any sample at such a time.
    start_s: float | None = Field(default=None, ge=-1e11, le=1e11)
    rpm: NonNegativeFloat | None = None
    load_pct: float | None = None


class Update(NamedTuple):
    """What a monitor says after one window."""

    start_s: float
    verdict: Verdict
    life: Outlook
    levels: OverallLevels


class Monitor:
    """Follows one asset's stream, as the agent does. Further keywords are the asset's keys."""

    def __init__(
        self, sample_rate_hz: float, *, model: FilePath | None = None, **asset: Any
    ) -> None:
        stream = parse_settings(_Stream, {"sample_rate_hz": sample_rate_hz}, "Monitor")
        settings = parse_settings(AssetSettings, asset, "Monitor")
        self._monitor = monitor.Monitor(settings, _model(model))
        self._rate_hz, self._position = stream.sample_rate_hz, 0

    def feed(
        self,
        samples: ArrayLike,
        *,
        start_s: float | None = None,
        rpm: float | None = None,
        load_pct: float | None = None,
    ) -> list[Update]:
        """Take (samples,) or (channels, samples) in g, and judge each window that they complete.

        They follow on from the last ones, unless `start_s` gives their own time. A speed or a load
        holds until the next is given.
        """
        try:
            # A copy, since part of it waits for the next call and the caller may reuse its buffer.
            rows = np.array(samples, np.float32, ndmin=2)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"the samples are not an array of numbers: {error}") from error
        if rows.ndim > 2 or not 0 < len(rows) <= MAX_CHANNELS:
            raise InputError(f"the samples' shape is {rows.shape}, not (channels, samples)")
        now = parse_settings(
            _Moment, {"start_s": start_s, "rpm": rpm, "load_pct": load_pct}, "feed"
        )
        if now.rpm is not None:
            self._monitor.report_speed(now.rpm)
        if now.load_pct is not None:
            self._monitor.report_load(now.load_pct)
        first = self._position if now.start_s is None else round(now.start_s * self._rate_hz)
        block = Block(rows, self._rate_hz, first, scale=1.0)
        self._position = block.end_sample
        return [
            Update(window.block.start_s, verdict, life, window.overall_levels())
            for window, *_, verdict, life in self._monitor.results(block)
        ]


def _model(path: FilePath | None) -> Model:
    return Model.load(Path(path) if path else None)
