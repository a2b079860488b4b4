"""`gearwatch analyze`."""

import argparse
from pathlib import Path

from agent.models.model import Model
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.recordings.snapshots import snapshot_files
from firmware_bridge.settings import load_settings, parse_settings
from gearwatch.analysis import Analysis, judge
from gearwatch.options import add_model_option, add_report_option, given
from gearwatch.terminal import console, plain, print_json, state_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="a recording, or a folder of snapshots"
    )
    parser.add_argument("--rate", metavar="HZ", help="the sample rate, unless the file holds it")
    parser.add_argument(
        "--channels",
        metavar="LIST",
        help="names or numbers from 0, or all; default: those that are acceleration",
    )
    parser.add_argument("--unit", help="of the file's values, such as g, mg, m/s2 or mm/s2")
    parser.add_argument("--scale", metavar="G", help="instead of --unit: g per volt or count")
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
        sample_rate_hz=arguments.rate,
        channels=arguments.channels,
        unit=arguments.unit,
        scale=arguments.scale,
    )
    excerpt = parse_settings(Excerpt, {"file": arguments.file} | reading_options, "options")
    files = snapshot_files(excerpt.file) if excerpt.file.is_dir() else [excerpt.file]
    recordings = (open_recording(excerpt.model_copy(update={"file": file})) for file in files)
    worst, recording = judge(recordings, len(files), asset, model, arguments.baseline)
    analysis = Analysis.of(arguments.file.stem, worst, recording, asset, bool(arguments.baseline))
    if arguments.json:
        print_json(analysis)
    else:
        _print_report(analysis)
    if arguments.report:
        from gearwatch.pages.verdict_report import write_verdict_report

        write_verdict_report(arguments.report, analysis, worst.window.block, recording, asset)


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
    if "rpm" in options:
        from_file.pop("rpm_range", None)
    return parse_settings(AssetSettings, from_file | options, "options")


def _print_report(analysis: Analysis) -> None:
    output, headline = console(), analysis.reason or analysis.fault
    output.print(
        plain(f"{analysis.file}:"), state_text(analysis.state), plain(headline), soft_wrap=True
    )
    lines = []
    for one in analysis.findings:
        part = f" on {one.component}" if one.component else ""
        place = " ".join(filter(None, [one.point, one.direction])) or f"channel {one.channel}"
        lines.append(
            f"  {one.fault}{part}, {place}, confidence {one.confidence:.2f}: {one.evidence.summary}"
        )
        lines += [
            f"    or {other.fault} on {other.component}, confidence {other.confidence:.2f}"
            for other in one.alternatives
        ]
    levels = analysis.channel_names, analysis.rms_g, analysis.velocity_mm_s, analysis.kurtosis
    for channel, (name, rms_g, velocity, kurtosis) in enumerate(zip(*levels, strict=True)):
        title = f"channel {channel}" + ("" if name.isdigit() else f", {name}")
        lines.append(f"  {title}: {rms_g:.3g} g RMS, {velocity:.3g} mm/s, kurtosis {kurtosis:.1f}")
    for gear, indicators in analysis.gears.items():
        lines.append(f"  {gear}: " + ", ".join(f"{k} {v}" for k, v in indicators.items()))
    speed = f", {analysis.rpm:.0f} rpm" if analysis.rpm else ""
    zone = f", ISO zone {analysis.zone}" if analysis.zone else ""
    for line in (
        *lines,
        f"  sampled at {analysis.sample_rate_hz:g} Hz{speed}{zone}",
        *(f"Notice: {notice.summary}." for notice in analysis.notices),
        *analysis.notes,
        *filter(None, [analysis.advice]),
    ):
        output.print(plain(line))
