"""Driving a monitor with recordings instead of a live stream."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from agent.features.evidence import fastest_fault_order
from agent.messages.findings import Finding
from agent.models.model import Model
from agent.monitoring.monitor import Monitor, Result
from agent.monitoring.windows import can_be_judged, window_length
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError, ModelRejectedError
from firmware_bridge.machine.faults import UNKNOWN
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import Recording, open_recording
from firmware_bridge.recordings.snapshots import read_snapshots
from firmware_bridge.samples import Block
from firmware_bridge.tables.table import Entry

_LEAST_TO_MOST_TELLING = ("stopped", "healthy", "sensor_fault", "warning", "alarm")


def asset_of(entry: Entry) -> AssetSettings:
    return AssetSettings(
        rpm=entry.rpm, load_pct=entry.load_pct, bearing=entry.bearing, teeth=entry.teeth
    )


def require_judgeable(recording: Recording) -> None:
    if not can_be_judged(recording.length, recording.sample_rate_hz):
        raise InputError(
            f"{recording.path} is too short to judge: it has {recording.length} samples, and "
            "needs 1,024 or half a second's worth; record for longer"
        )


def judge_recording(
    monitor: Monitor, recording: Recording, delay_samples: int = 0
) -> Iterator[Result]:
    """Raises InputError, naming the file."""
    require_judgeable(recording)
    if site := monitor.model.card.site:
        recording = recording.ordered_like(site.channel_names)
    blocks: Iterator[Block] = (
        replace(block, first_sample=block.first_sample + delay_samples)
        for block in recording.blocks()
    )
    try:
        yield from monitor.run(blocks)
    except ModelRejectedError as error:
        raise InputError(f"{recording.path}: {error}") from error


def judge_entry(entry: Entry, model: Model) -> Iterator[Result]:
    """Each window by itself, so that scores compare with those of other classifiers."""
    return judge_recording(
        Monitor(asset_of(entry), model, learns=False, follows=False), open_recording(entry)
    )


def judge_recordings(
    recordings: Iterator[Recording],
    count: int,
    asset: AssetSettings,
    model: Model,
    healthy: list[Entry],
) -> tuple[Result, Recording]:
    """The agent's worst verdict on `count` like recordings in turn, and the one that gave it.

    `healthy` recordings are the baseline.
    """
    first = next(recordings)
    monitor = Monitor(_with_delays_within(asset, first, count), model, learns=False)
    for entry in healthy:
        _teach(monitor, entry, first.channel_names)
    monitor.end_teaching()
    trained_names = model.card.site.channel_names if model.card.site else ()
    judged = (
        (result, recording)
        for recording in (one.ordered_like(trained_names) for one in chain([first], recordings))
        for result in judge_recording(monitor, recording)
    )
    _, (worst, recording) = max(
        enumerate(judged), key=lambda pair: (*_how_telling(pair[1][0]), pair[0])
    )
    _require_grounds(worst, recording, monitor, bool(healthy))
    return worst, recording


def _how_telling(result: Result) -> tuple[int, bool, bool, bool, float]:
    """The worst state counts first, then a name, all parts checked, and the loudest to show it."""
    findings = result.verdict.findings
    shown = [item for item in result.found if findings and item.key == findings[0].key]
    level_db = float(result.window.levels.typical_db[findings[0].channel]) if shown else -math.inf
    is_as_bad = any(
        isinstance(one, Finding) and one.severity == findings[0].severity for one in shown
    )
    is_whole = all(notice.kind != "turns" for notice in result.verdict.notices)
    is_named = bool(findings) and findings[0].fault != UNKNOWN
    return (
        _LEAST_TO_MOST_TELLING.index(result.verdict.state),
        is_named,
        is_whole,
        is_as_bad,
        level_db,
    )


def _with_delays_within(asset: AssetSettings, recording: Recording, count: int) -> AssetSettings:
    """A short recording could never outlast the live agent's delays."""
    window = window_length(recording.sample_rate_hz, asset.top_rpm, Kinematics.of(asset))
    majority = count * max(1, recording.length // window) // 2 + 1
    duration_s = count * recording.length / recording.sample_rate_hz
    delays = {
        "raise_windows": min(asset.delays.raise_windows, majority),
        "change_windows": min(asset.delays.change_windows, majority),
        "change_s": min(asset.delays.change_s, duration_s / 3),
        "settling_s": min(asset.delays.settling_s, duration_s / 3),
    }
    return asset.model_copy(update={"delays": asset.delays.model_copy(update=delays)})


def _teach(monitor: Monitor, entry: Entry, channel_names: tuple[str, ...]) -> None:
    asset = monitor.asset
    # With no load to match, all loads make one baseline, whose spread then covers them.
    load_pct = None if asset.load_pct is None else entry.load_pct
    own = asset.model_copy(update={"rpm": entry.rpm or asset.rpm, "load_pct": load_pct})
    recording = open_recording(entry).ordered_like(channel_names)
    for result in judge_recording(Monitor(own, monitor.model, learns=False), recording):
        if problem := result.window.sensor_problem:
            raise InputError(f"{entry.file} cannot serve as a baseline: {problem}")
        if result.verdict.state != "stopped":
            monitor.teach(result.window)


def _require_grounds(
    worst: Result, recording: Recording, monitor: Monitor, given_baseline: bool
) -> None:
    point, rate_hz = worst.window.point, recording.sample_rate_hz
    taught = (one for one in monitor.history.baselines if one.is_learned)
    if given_baseline and not any(baseline.suits(worst.window) for baseline in taught):
        raise InputError(
            f"the baseline has no recording like {recording.path}, with "
            f"{len(worst.window.profile_db)} channel(s) at {rate_hz:g} Hz; record both alike"
        )
    compared = given_baseline or monitor.model.card.site
    if compared or worst.verdict.state != "healthy" or not point.rpm:
        return
    needed_hz = 2 * fastest_fault_hz(monitor.asset, point.rpm)
    if rate_hz < needed_hz:
        raise InputError(
            f"{recording.path} cannot show a fault at a rate of {rate_hz:g} Hz: at "
            f"{point.rpm:g} rpm that takes over {needed_hz:.0f} Hz; check the rate and the speed"
        )
    if not worst.window.features.evidence:
        turns = worst.window.block.duration_s * point.rpm / 60
        raise InputError(
            f"{recording.path} is too short to judge: it holds {turns:.1f} shaft turns, and naming "
            "a fault needs about 10; record for longer, or give a baseline"
        )


def fastest_fault_hz(asset: AssetSettings, rpm: float) -> float:
    """The rate of the fastest impacts that the machine can have, and at least twice its speed."""
    return max(2.0, fastest_fault_order(Kinematics.of(asset))) * rpm / 60


def replay_life(entry: Entry, monitor: Monitor) -> Iterator[tuple[float, Result]]:
    """The age and the verdict at each snapshot, from its past alone."""
    if entry.interval_s is None:
        raise InputError(f"{entry.file} has no interval_s; a table of lives needs that column")
    for number, snapshot in enumerate(read_snapshots(entry)):
        age_s = number * entry.interval_s
        *_, last = judge_recording(monitor, snapshot, round(age_s * snapshot.sample_rate_hz))
        yield age_s, last
