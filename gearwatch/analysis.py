"""The verdict on a recording, as `gearwatch analyze` and the Python API give it."""

import time
from pathlib import Path

from agent.messages.asset import Fault, OverallLevels, Seconds
from agent.monitoring.monitor import Result
from agent.monitoring.recordings import fastest_fault_hz
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import HEALTHY
from firmware_bridge.recordings.recording import Excerpt, Recording
from firmware_bridge.tables.table import Entry, read_recordings

# The resonances that impacts excite lie at ten or more times the rate of the impacts.
_RATE_OVER_FAULT = 10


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
        """`compared` says whether a baseline was given."""
        names, now_s = recording.channel_names, time.time()
        return cls(
            time=now_s,
            valid_until=now_s,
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


def baseline_entries(table: Path | None, excerpt: Excerpt) -> list[Entry]:
    """The table's sound rows. What a row leaves open is read like the file under analysis."""
    if table is None:
        return []
    entries = [row.entry for row in read_recordings(table) if row.entry.label in (None, HEALTHY)]
    if not entries:
        raise InputError(f"{table} has no '{HEALTHY}' or unlabelled rows to learn a baseline from")
    shared = ("sample_rate_hz", "channels", "scale")
    return [
        entry.model_copy(update={k: getattr(entry, k) or getattr(excerpt, k) for k in shared})
        for entry in entries
    ]


def _notes(worst: Result, asset: AssetSettings, compared: bool) -> list[str]:
    notes = []
    if not compared:
        notes.append("No baseline, so change was not checked; give one with --baseline.")
    elif not worst.verdict.baseline:
        notes.append(
            "The baseline has no recording at this speed or load; only gross change shows."
        )
    if asset.rpm is None:
        notes.append("No speed, so no fault can be named; give --rpm.")
    elif not any(shaft.bearings for shaft in asset.shafts):
        notes.append("No bearing was given, so bearing faults cannot be named.")
    elif worst.window.block.sample_rate_hz < _RATE_OVER_FAULT * fastest_fault_hz(asset, asset.rpm):
        notes.append("The sample rate is too low for the resonances that bearing faults excite.")
    return notes
