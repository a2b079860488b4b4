"""How verdicts hold up when a stream loses samples, and how well time stamps reveal the losses."""

import time

import numpy as np

from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from benchmarks.common import parser_with_data
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import read_table
from tests.devices import through_lossy_driver, through_lossy_link

LOSSES = [(0.001, 1), (0.01, 1), (0.04, 1), (0.01, 32), (0.01, 256)]


def judged(model, entry, blocks):
    results = list(Monitor(AssetSettings(rpm=entry.rpm, bearing="6205"), model).run(blocks))
    return {round(r.window.block.start_s): r for r in results}


def verdicts(table):
    model, entries = Model.load(), [row.entry for row in read_table(table)]
    print("| Lost | In runs of | Windows | Same label | RMS moved, most | Velocity moved, most |")
    signals = [(entry, open_recording(entry).read()) for entry in entries]
    whole = [judged(model, e, through_lossy_link(s, e.sample_rate_hz, 0, 256)) for e, s in signals]
    for share, run in LOSSES:
        pairs = []
        for (entry, signal), before in zip(signals, whole, strict=True):
            after = judged(
                model, entry, through_lossy_link(signal, entry.sample_rate_hz, share, run)
            )
            pairs += [(before[n], after[n]) for n in before.keys() & after.keys()]
        same = np.mean([a.prediction.label == b.prediction.label for a, b in pairs])
        levels = [[r.window.overall_levels() for r in pair] for pair in pairs]
        rms = max(abs(b.rms_g[0] / a.rms_g[0] - 1) for a, b in levels)
        velocity = max(abs(b.velocity_mm_s[0] - a.velocity_mm_s[0]) for a, b in levels)
        windows = f"{len(pairs)} of {sum(map(len, whole))}"
        print(f"| {share:.1%} | {run} | {windows} | {same:.1%} | {rms:.1%} | {velocity:.2f} mm/s |")


def counting():
    print("| Jitter, in periods | Lost | Counted | Share of a core |")
    signal = np.random.default_rng(0).standard_normal((3, 120_000), np.float32)
    for jitter in (0.05, 0.1, 0.2, 0.3):
        for share in (0, 0.01):
            started = time.process_time()
            blocks, lost = through_lossy_driver(signal, 4000, share, jitter)
            load = (time.process_time() - started) / 30
            counted = sum(block.lost_samples + block.filled_samples for block in blocks)
            print(f"| {jitter} | {lost} | {counted} | {load:.1%} |")


if __name__ == "__main__":
    data = parser_with_data(__doc__).parse_args().data
    counting()
    verdicts(data / "cwru/all.csv")
