"""The report of `analyze`: what was checked, what was found, and why."""

from pathlib import Path

from agent.captures.machine import fault_frequencies, machine_of
from agent.settings import AssetSettings
from firmware_bridge.recordings.recording import Recording
from firmware_bridge.samples import Block
from gearwatch.analysis import Analysis
from gearwatch.pages.machine_picture import picture_of
from gearwatch.pages.marks import Marks
from gearwatch.pages.rendering import write_report
from gearwatch.pages.signal_plots import Workbench, gear_plots, waveform_plot
from gearwatch.pages.spectra import Signal

_WINDOWS_SHOWN = 4
_MOST_CHANNELS = 8


def write_verdict_report(
    path: Path, verdict: Analysis, window: Block, recording: Recording, asset: AssetSettings
) -> None:
    rate_hz, length = recording.sample_rate_hz, window.samples.shape[1]
    stop = window.end_sample - recording.first_sample
    start = stop - length * min(stop // length, 1 if window.is_stroke else _WINDOWS_SHOWN)
    rows = [row for n, row in enumerate(recording.read(start, stop)) if n != asset.pulse_channel]
    machine, shaft_hz = machine_of(asset), verdict.rpm / 60 if verdict.rpm else None
    marks = Marks(fault_frequencies(asset, verdict.rpm), verdict.findings)
    shown = dict.fromkeys([*(finding.channel for finding in verdict.findings), *range(len(rows))])
    plots = {}
    for number, channel in enumerate(list(shown)[:_MOST_CHANNELS]):
        signal = Signal(rows[channel], rate_hz, window.duration_s, shaft_hz)
        plots[channel] = [waveform_plot(signal, "level" if window.is_stroke else "g")]
        if not window.is_stroke:
            plots[channel] += Workbench(signal, marks).plots()
            plots[channel] += gear_plots(signal, machine, marks) if number == 0 else []
    write_report(
        path,
        "verdict",
        verdict=verdict,
        asset=asset,
        is_stroke=window.is_stroke,
        picture=picture_of(machine, verdict),
        plots=plots,
        frequencies=marks.frequencies,
        span_s=[(recording.first_sample + sample) / rate_hz for sample in (start, stop)],
    )
