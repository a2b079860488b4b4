"""The plots behind the verdict of `analyze`."""

from pathlib import Path

from agent.captures.recorder import fault_frequencies
from agent.settings import AssetSettings
from firmware_bridge.recordings.recording import Recording
from firmware_bridge.samples import Block
from gearwatch.analysis import Analysis
from gearwatch.pages.rendering import write_report
from gearwatch.pages.signal_plots import signal_plots

_WINDOWS_SHOWN = 4
_MOST_CHANNELS = 8


def write_verdict_report(
    path: Path, verdict: Analysis, window: Block, recording: Recording, asset: AssetSettings
) -> None:
    rate_hz, length = recording.sample_rate_hz, window.samples.shape[1]
    stop = window.end_sample - recording.first_sample
    start = stop - length * min(stop // length, 1 if window.is_stroke else _WINDOWS_SHOWN)
    rows = [row for n, row in enumerate(recording.read(start, stop)) if n != asset.pulse_channel]
    frequencies = fault_frequencies(asset, verdict.rpm)
    shown = dict.fromkeys([*(finding.channel for finding in verdict.findings), *range(len(rows))])
    plots = {
        channel: signal_plots(
            Block(rows[channel][None], rate_hz, is_stroke=window.is_stroke),
            window.duration_s,
            frequencies,
            [finding for finding in verdict.findings if finding.channel == channel],
        )
        for channel in list(shown)[:_MOST_CHANNELS]
    }
    span_s = [(recording.first_sample + sample) / rate_hz for sample in (start, stop)]
    write_report(
        path, "verdict", verdict=verdict, plots=plots, frequencies=frequencies, span_s=span_s
    )
