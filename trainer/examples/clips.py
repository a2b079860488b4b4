"""Labelled stretches of recordings, which is what splits and windows are made from."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from agent.features.sensor_check import Extremes, in_words
from agent.features.site import SiteLayout, StrokeScale
from agent.monitoring.recordings import require_judgeable
from agent.monitoring.windows import window_length
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import UNKNOWN
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import Recording, open_recording
from firmware_bridge.tables.table import Entry, Row, read_recordings, require_labels
from trainer.examples.cluster_names import with_cluster_names

_WIDEST_RATE_RATIO = 32


@dataclass(frozen=True)
class Clip:
    entry: Entry
    recording: Recording
    kinematics: Kinematics
    label: str
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def window_length(self) -> int:
        usual = window_length(self.recording.sample_rate_hz, self.entry.rpm, self.kinematics)
        return self.length if self.recording.is_stroke else min(self.length, usual)

    @property
    def windows(self) -> int:
        return self.length // self.window_length

    def cut_before_last(self, windows: int) -> tuple["Clip", "Clip"]:
        border = self.stop - windows * self.window_length
        return replace(self, stop=border), replace(self, start=border)


def load_clips(table: Path) -> list[Clip]:
    """Those of rows with no label have an empty one."""
    rows = with_cluster_names(read_recordings(table), table)
    _require_classes([row for row in rows if row.entry.label] or rows, table)
    return open_clips(rows)


def labelled_clips(rows: list[Row], table: Path) -> list[Clip]:
    _require_classes(rows, table)
    return open_clips(rows)


def _require_classes(rows: list[Row], table: Path) -> None:
    labels = require_labels(rows, table)
    if len(set(labels)) < 2:
        raise InputError(
            f"{table} has only one class, '{labels[0]}', and this needs two; with healthy "
            "recordings alone, use the built-in model, which learns a baseline"
        )
    if UNKNOWN in labels:
        raise InputError(f"{table}: '{UNKNOWN}' is kept for what fits no class; rename that label")


def open_clips(rows: list[Row]) -> list[Clip]:
    """Reads every sample once, so that bad input is refused before any training."""
    entries = [row.entry for row in rows]
    return [
        Clip(entry, recording, Kinematics.of(entry), entry.label or "", 0, recording.length)
        for entry, recording in zip(entries, mapped_from_disk(_checked(entries)), strict=True)
    ]


def layout_for(clips: list[Clip]) -> SiteLayout:
    """All recordings are brought to the lowest rate, so that the rate cannot give a label away."""
    recordings = [clip.recording for clip in clips]
    stroke = next((clip.entry.file for clip in clips if clip.entry.stroke), None)
    if stroke and (others := [one.path for one in recordings if not one.is_stroke]):
        raise InputError(
            f"{stroke} is a stroke and {others[0]} is not, but a model takes one kind; correct "
            "the 'stroke' column, or give the strokes a table of their own"
        )
    return SiteLayout(
        sample_rate_hz=_lowest_rate_hz(recordings),
        channels=len(recordings[0].columns),
        uses_speed=all(clip.entry.rpm for clip in clips),
        strokes=_stroke_scale(recordings),
    )


def _lowest_rate_hz(recordings: list[Recording]) -> float:
    by_rate = sorted(recordings, key=lambda recording: recording.sample_rate_hz)
    slowest, fastest = by_rate[0], by_rate[-1]
    if fastest.sample_rate_hz > _WIDEST_RATE_RATIO * slowest.sample_rate_hz:
        raise InputError(
            f"{slowest.path} is sampled at {slowest.sample_rate_hz:g} Hz and {fastest.path} at "
            f"{fastest.sample_rate_hz:g} Hz, but one model works at one rate, the lowest; check "
            "the rates, and give strokes or slow sensors a table of their own"
        )
    return slowest.sample_rate_hz


def _stroke_scale(recordings: list[Recording]) -> StrokeScale | None:
    """None unless all are strokes."""
    if not all(recording.is_stroke for recording in recordings):
        return None
    peaks = np.quantile(
        [np.abs(recording.read()).max(axis=1) for recording in recordings], 0.75, axis=0
    )
    span_s = max(recording.length / recording.sample_rate_hz for recording in recordings)
    return StrokeScale(usual_peaks=np.maximum(peaks, 1e-9).tolist(), span_s=span_s)


def _checked(entries: list[Entry]) -> Iterator[Recording]:
    names: tuple[str, ...] = ()
    for entry in entries:
        recording = open_recording(entry)
        names = names or recording.channel_names
        if len(recording.columns) != len(names):
            raise InputError(
                f"{entry.file} has {len(recording.columns)} channel(s) but {entries[0].file} has "
                f"{len(names)}; choose the same ones with 'channels'"
            )
        require_judgeable(recording)
        _require_signal(recording)
        yield recording.ordered_like(names)


def _require_signal(recording: Recording) -> None:
    varies = np.zeros(len(recording.columns), bool)
    for block in recording.blocks():
        if garbled := in_words(Extremes(block.samples, block.sample_rate_hz).garbled()):
            raise InputError(f"{recording.path}: {garbled}; check its 'scale'")
        varies |= np.ptp(block.samples, axis=1) > 0
    # A stroke may be flat, but vibration may not.
    if not varies.all() and not recording.is_stroke:
        raise InputError(
            f"{recording.path}: channel {recording.channel_names[int(varies.argmin())]} is flat; "
            "leave it out with 'channels', or remove the row"
        )


def mapped_from_disk(recordings: Iterable[Recording]) -> list[Recording]:
    """The same recordings, of which only one at a time has been in memory. Raises InputError."""
    emptied = []
    with tempfile.TemporaryFile() as file:
        for recording in recordings:
            try:
                for block in recording.blocks():
                    file.write(block.samples.T.tobytes())
                file.flush()
            except OSError as error:
                raise InputError(
                    f"cannot write scratch samples: {error.strerror}; set TMPDIR"
                ) from error
            scales = (1.0,) * len(recording.scales)
            emptied.append(
                replace(recording, columns=(), scales=scales, columns_start=-recording.first_sample)
            )
        values = np.asarray(np.memmap(file, np.float32, "r"))
    mapped, start = [], 0
    for empty in emptied:
        stop = start + empty.length * len(empty.channel_names)
        mapped.append(replace(empty, columns=tuple(values[start:stop].reshape(empty.length, -1).T)))
        start = stop
    return mapped
