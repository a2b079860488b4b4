import numpy as np
import pytest

from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.drivers.gap_finding import GapFinder
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import read_table
from firmware_bridge.wire.frames import decode_blocks
from tests import devices
from tests.devices import through_lossy_driver, through_lossy_link
from tests.machines import MOTOR, RATE_HZ, Machine, noise, tone
from tests.rigs import real


def joined(blocks):
    return np.hstack([block.samples for block in blocks])


def test_a_real_fault_is_named_with_one_sample_in_a_hundred_lost(built_in):
    entry = next(r.entry for r in read_table(real("cwru/all.csv")) if r.entry.file.stem == "130")
    signal = open_recording(entry).read()[:, :61_000]
    blocks, _ = through_lossy_driver(signal, entry.sample_rate_hz, 0.01, jitter_periods=0.1)
    results = list(Monitor(AssetSettings(rpm=entry.rpm, bearing="6205"), built_in).run(blocks))
    assert [result.prediction.label for result in results] == ["outer_race"] * 5
    assert results[-1].verdict.fault == "outer_race"


@pytest.mark.parametrize("per_frame", [4, 128])
@pytest.mark.parametrize("faults", [(), ("inner_race",)])
def test_lost_frames_cost_no_window_and_change_no_verdict(built_in, per_frame, faults):
    counts = devices.to_counts(Machine().samples(3.1, *faults))
    frames = devices.frames_of(counts, per_frame)
    wire = b"".join(frame.encode() for number, frame in enumerate(frames) if number % 97 != 50)
    chunks = (wire[start : start + 8192] for start in range(0, len(wire), 8192))
    results = list(Monitor(AssetSettings(**MOTOR), built_in).run(decode_blocks(chunks, "bridge")))
    assert [result.prediction.label for result in results] == [(*faults, "healthy")[0]] * 3


@pytest.mark.parametrize("run", [1, 16])
def test_tones_go_on_through_a_gap_without_a_click(run):
    signal = 1 + tone(30) + tone(4100) + noise(rms=0.01)
    filled = joined(through_lossy_link(signal, RATE_HZ, 0.02, run))
    errors = np.abs(filled - signal[:, : filled.shape[1]])
    assert 0 < errors[:, 100:].max() < 0.1  # the first samples have no past to go by


def test_filling_hides_no_dead_channel():
    signal = np.vstack([np.full((2, RATE_HZ), [[0.3], [np.nan]], np.float32), noise()])
    flat, garbled, sound = joined(through_lossy_link(signal, RATE_HZ, 0.01, 1))
    assert (np.ptp(flat), np.isnan(garbled).all(), np.isfinite(sound).all()) == (0, True, True)


@pytest.mark.parametrize(("share", "run"), [(0.2, 8), (0.03, 400)])
def test_heavy_losses_and_long_gaps_are_left_open(share, run):
    blocks = list(through_lossy_link(noise(shape=(1, 4 * RATE_HZ)), RATE_HZ, share, run))
    assert any(block.lost_samples for block in blocks)
    assert sum(block.filled_samples for block in blocks) <= 0.05 * 5 * RATE_HZ


@pytest.mark.parametrize("true_hz", [4000, 3850, 2000])
@pytest.mark.parametrize("share", [0, 0.01])
def test_losses_are_counted_through_jitter_whatever_the_true_rate(true_hz, share):
    blocks, lost = through_lossy_driver(noise(), 4000, share, 0.12, true_hz)
    counted = sum(block.lost_samples + block.filled_samples for block in blocks)
    assert counted == pytest.approx(lost, rel=0.03)


def test_a_lost_burst_is_counted_and_a_late_one_is_not():
    lateness_ms = np.random.default_rng(0).exponential(2, 200)
    times_ns = (1e6 * np.delete(32 * np.arange(200) + lateness_ms, 100)).astype(np.int64).repeat(32)
    finder, reads = GapFinder(1000), np.array_split(times_ns, 90)
    blocks = [block for read in reads for block in finder.blocks(np.zeros((1, len(read))), read)]
    assert [b.lost_samples for b in blocks if b.lost_samples] == [pytest.approx(32, abs=3)]
