"""`gearwatch analyze`."""

import argparse
import time
from pathlib import Path

from agent import payloads
from agent.models.model import Model
from agent.monitoring.monitor import Assessment
from agent.monitoring.recordings import fastest_fault_hz, judge_recordings
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Excerpt, Recording, open_recording
from firmware_bridge.recordings.snapshots import snapshot_files
from firmware_bridge.settings import load_settings, parse_settings
from firmware_bridge.tables.table import HEALTHY, Entry, read_recordings
from gearwatch.options import add_model_option, add_report_option, given
from gearwatch.terminal import console, plain, print_json, state_text

_RATE_OVER_FAULT = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a recording, or a folder of snapshots"
    )
    parser.add_argument("--rate", metavar="HZ", help="the sample rate, unless the file holds it")
    parser.add_argument(
        "--channels",
        metavar="LIST",
        help="names or numbers from 0; default: all that are vibration",
    )
    parser.add_argument("--scale", metavar="G", help="g per unit of the file")
    parser.add_argument("--rpm", metavar="N", help="the first shaft's speed, to within 3 %%")
    bearing = parser.add_mutually_exclusive_group()
    bearing.add_argument("--bearing", metavar="NAME", help="from the catalogue, such as 6205")
    bearing.add_argument("--orders", metavar="BPFO,BPFI,BSF,FTF", help="per turn of the shaft")
    parser.add_argument("--teeth", metavar="DRIVING:DRIVEN")
    parser.add_argument("--load", metavar="PERCENT", help="to pick the baseline's rows by load_pct")
    parser.add_argument("--machine-class", metavar="NAME", help="applies ISO 20816 zones")
    parser.add_argument(
        "--asset", type=Path, metavar="ASSET.yaml", help="a drive train, tachometer or limits"
    )
    add_model_option(parser)
    parser.add_argument("--baseline", type=Path, metavar="DATA.csv", help="healthy recordings")
    parser.add_argument("--json", action="store_true", help="print one fault payload")
    add_report_option(parser)


def run(arguments: argparse.Namespace) -> None:
    asset, model = _asset(arguments), Model.load(arguments.model)
    reading_options = given(
        sample_rate_hz=arguments.rate, channels=arguments.channels, scale=arguments.scale
    )
    excerpt = parse_settings(Excerpt, {"file": arguments.file} | reading_options, "options")
    healthy = _healthy_entries(arguments.baseline, excerpt) if arguments.baseline else []
    files = snapshot_files(excerpt.file) if excerpt.file.is_dir() else [excerpt.file]
    recordings = (open_recording(excerpt.model_copy(update={"file": file})) for file in files)
    worst, recording = judge_recordings(recordings, len(files), asset, model, healthy)
    now_s = time.time()
    payload = (
        payloads.header("fault", now_s, "analyze", arguments.file.stem)
        | payloads.verdict_fields(worst.verdict, worst.reading, model.id)
        | {"capture": None, "muted_until": None, "valid_until": payloads.rfc3339(now_s)}
        | {"start_s": round(worst.reading.start_s, 6)}
        | {"file": str(recording.path), "channel_names": _judged_names(recording, asset)}
        | {"sample_rate_hz": recording.sample_rate_hz}
        | payloads.level_fields(worst.reading)
        | {
            "gears": worst.reading.gears,
            "notes": [*recording.notes, *_notes(worst, asset, bool(healthy))],
        }
    )
    if arguments.json:
        print_json(payload)
    else:
        _print_report(payload)
    if arguments.report:
        from gearwatch.pages.verdict_report import write_verdict_report

        write_verdict_report(arguments.report, payload, worst.reading, recording, asset)


def _asset(arguments: argparse.Namespace) -> AssetSettings:
    options = given(
        rpm=arguments.rpm,
        bearing=arguments.bearing,
        teeth=arguments.teeth,
        load_pct=arguments.load,
        machine_class=arguments.machine_class,
    )
    if arguments.orders:
        orders = arguments.orders.split(",")
        if not 2 <= len(orders) <= 4:
            raise InputError(f"--orders takes BPFO,BPFI,BSF,FTF, not '{arguments.orders}'")
        options["bearing"] = dict(zip(("bpfo", "bpfi", "bsf", "ftf"), orders, strict=False))
    from_file = dict(load_settings(AssetSettings, arguments.asset)) if arguments.asset else {}
    return parse_settings(AssetSettings, from_file | options, "options")


def _healthy_entries(table: Path, excerpt: Excerpt) -> list[Entry]:
    """What a row leaves open is read like the file under analysis."""
    entries = [row.entry for row in read_recordings(table) if row.entry.label in (None, HEALTHY)]
    if not entries:
        raise InputError(f"{table} has no '{HEALTHY}' or unlabelled rows to learn a baseline from")
    shared = ("sample_rate_hz", "channels", "scale")
    return [
        entry.model_copy(update={k: getattr(entry, k) or getattr(excerpt, k) for k in shared})
        for entry in entries
    ]


def _judged_names(recording: Recording, asset: AssetSettings) -> list[str]:
    return [name for n, name in enumerate(recording.channel_names) if n != asset.pulse_channel]


def _notes(worst: Assessment, asset: AssetSettings, given_baseline: bool) -> list[str]:
    notes = []
    if not given_baseline:
        notes.append("No baseline, so change was not checked; give one with --baseline.")
    elif not worst.verdict.has_baseline:
        notes.append(
            "The baseline has no recording at this speed or load; only gross change shows."
        )
    if asset.rpm is None:
        notes.append("No speed, so no fault can be named; give --rpm.")
    elif not any(shaft.bearings for shaft in asset.shafts):
        notes.append("No bearing was given, so bearing faults cannot be named.")
    elif worst.reading.observation.point.sample_rate_hz < _RATE_OVER_FAULT * fastest_fault_hz(
        asset, asset.rpm
    ):
        notes.append("The sample rate is too low for the resonances that bearing faults excite.")
    return notes


def _print_report(payload: payloads.Payload) -> None:
    output = console()
    headline = payload["reason"] or payload["fault"]
    output.print(
        plain(f"{payload['file']}:"), state_text(payload["state"]), plain(headline), soft_wrap=True
    )
    for finding in payload["findings"]:
        place = f" on {finding['component']}" if finding["component"] else ""
        output.print(
            plain(
                f"  {finding['fault']}{place}, channel {finding['channel']}, confidence "
                f"{finding['confidence']:.2f}: {finding['evidence']['summary']}"
            )
        )
    levels = zip(payload["rms_g"], payload["velocity_mm_s"], payload["kurtosis"], strict=True)
    for channel, (rms_g, velocity, kurtosis) in enumerate(levels):
        name = payload["channel_names"][channel]
        title = f"channel {channel}" + ("" if name.isdigit() else f", {name}")
        output.print(
            plain(f"  {title}: {rms_g:.3g} g RMS, {velocity:.3g} mm/s, kurtosis {kurtosis:.1f}")
        )
    for gear, indicators in payload["gears"].items():
        output.print(plain(f"  {gear}: " + ", ".join(f"{k} {v}" for k, v in indicators.items())))
    speed = f", {payload['rpm']:.0f} rpm" if payload["rpm"] else ""
    zone = f", ISO zone {payload['zone']}" if payload["zone"] else ""
    output.print(f"  sampled at {payload['sample_rate_hz']:g} Hz{speed}{zone}")
    for note in payload["notes"]:
        output.print(plain(note))
