"""The verdict on a recording, as `gearwatch analyze` and the Python API give it."""

import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from pathlib import Path

from agent.messages.advice import advice
from agent.messages.asset import Fault, OverallLevels, Seconds
from agent.models.model import Model
from agent.monitoring.monitor import Result
from agent.monitoring.recordings import judge_recordings
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import HEALTHY
from firmware_bridge.recordings.recording import Recording
from firmware_bridge.tables.table import Entry, read_recordings


class Analysis(OverallLevels, Fault):
    start_s: Seconds
    file: str
    channel_names: list[str]
    sample_rate_hz: float
    notes: list[str]

    @classmethod
    def of(
        cls, name: str, worst: Result, recording: Recording, asset: AssetSettings, compared: bool
    ) -> "Analysis":
        """Describe the worst window of a recording. `compared` is whether it had a baseline."""
        names, now_s = recording.channel_names, time.time()
        return cls(
            time=now_s,
            valid_until=now_s,
            advice=advice(worst.verdict, None, now_s),
            device="analyze",
            asset=name,
            start_s=worst.window.block.start_s,
            file=str(recording.path),
            channel_names=[one for n, one in enumerate(names) if n != asset.pulse_channel],
            sample_rate_hz=recording.sample_rate_hz,
            notes=[*recording.notes, *_notes(worst, asset, compared)],
            **vars(worst.verdict),
            **vars(worst.window.overall_levels()),
        )


def judge(
    recordings: Iterable[Recording],
    count: int,
    asset: AssetSettings,
    model: Model,
    baseline: Path | None,
) -> tuple[Result, Recording]:
    """The worst verdict on `count` like recordings, and the one that gave it."""
    checked = (_checked(recording, model, bool(baseline)) for recording in recordings)
    first = next(checked)
    healthy = _baseline_entries(baseline, first)
    return judge_recordings(chain([first], checked), count, asset, model, healthy)


def _checked(recording: Recording, model: Model, compared: bool) -> Recording:
    """A short recording counts as a stroke only if the model or a baseline can judge strokes."""
    site = model.card.site
    if not ((site and site.layout.strokes) or (compared and not recording.has_unit)):
        recording = replace(recording, is_stroke=False)
    recording.require_levels_in_g()
    return recording


def _baseline_entries(table: Path | None, recording: Recording) -> list[Entry]:
    """The table's healthy rows. A rate or unit that a row lacks comes from the recording."""
    if table is None:
        return []
    entries = [row.entry for row in read_recordings(table) if row.entry.label in (None, HEALTHY)]
    if not entries:
        raise InputError(f"{table} has no '{HEALTHY}' or unlabelled rows to learn a baseline from")
    return [_read_like(entry, recording) for entry in entries]


def _read_like(entry: Entry, recording: Recording) -> Entry:
    shared = ["sample_rate_hz", "channels"]
    shared += [] if entry.unit or entry.scale else ["unit", "scale"]
    options = {name: getattr(entry, name) or getattr(recording.excerpt, name) for name in shared}
    return entry.model_copy(update=options | {"stroke": recording.is_stroke})


def _notes(worst: Result, asset: AssetSettings, compared: bool) -> list[str]:
    notes = []
    if not compared:
        notes.append("No baseline, so change was not checked; give one with --baseline.")
    elif not worst.verdict.baseline:
        notes.append(
            "The baseline has no recording at this speed or load; only gross change shows."
        )
    if asset.top_rpm is None:
        notes.append("No speed, so no fault can be named; give --rpm.")
    elif not any(shaft.bearings for shaft in asset.shafts):
        notes.append("No bearing was given, so bearing faults cannot be named.")
    for shaft in asset.shafts:
        for position, bearing in shaft.bearings.items():
            if counts := bearing.other_elements:
                notes.append(
                    f"{shaft.shaft}.{position} is known only by its number, so {min(counts)} to "
                    f"{max(counts)} elements were searched; its maker's figures are surer."
                )
    return notes
