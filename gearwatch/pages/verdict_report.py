"""The plots behind the verdict of `analyze`."""

from pathlib import Path

from agent import payloads
from agent.monitoring.reading import Reading
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.recordings.recording import Recording
from gearwatch.fleet.messages import Fault, FaultFrequency
from gearwatch.pages.rendering import write_report
from gearwatch.pages.signal_plots import signal_plots

_WINDOWS_SHOWN = 4
_MOST_CHANNELS = 8


def write_verdict_report(
    path: Path,
    payload: payloads.Payload,
    reading: Reading,
    recording: Recording,
    asset: AssetSettings,
) -> None:
    verdict, rate_hz = Fault.model_validate(payload), recording.sample_rate_hz
    window = round(reading.duration_s * rate_hz)
    stop = round(reading.start_s * rate_hz) - recording.first_sample + window
    start = stop - window * min(stop // window, 1 if asset.trigger else _WINDOWS_SHOWN)
    rows = [row for n, row in enumerate(recording.read(start, stop)) if n != asset.pulse_channel]
    frequencies = [
        FaultFrequency(**fields)
        for fields in payloads.fault_frequencies(Kinematics.of(asset), reading.rpm)
    ]
    shown = dict.fromkeys([*(finding.channel for finding in verdict.findings), *range(len(rows))])
    plots = {
        channel: signal_plots(
            rows[channel],
            rate_hz,
            reading.duration_s,
            frequencies,
            [finding for finding in verdict.findings if finding.channel == channel],
        )
        for channel in list(shown)[:_MOST_CHANNELS]
    }
    span_s = [(recording.first_sample + sample) / rate_hz for sample in (start, stop)]
    write_report(
        path,
        "verdict",
        verdict=verdict,
        payload=payload,
        plots=plots,
        frequencies=frequencies,
        span_s=span_s,
    )
