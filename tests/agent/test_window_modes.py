from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agent.monitoring.monitor import Monitor
from agent.monitoring.windows import StrokeWindower, Windower
from agent.settings import AssetSettings, Trigger
from firmware_bridge.samples import Block
from tests.machines import noise, write_table

RATE_HZ = 100
BORDERS = st.lists(st.integers(1, 2999), max_size=30, unique=True)


def current():
    """Already on at the start; a stroke with a dip; a plain one; a stalled one."""
    samples = np.zeros((2, 3000), np.float32)
    for start, stop in ((0, 90), (300, 450), (470, 600), (900, 1100), (1500, 2900)):
        samples[0, start:stop] = 3
    return samples


def cut(windower, samples, borders):
    edges = pairwise(sorted([0, *borders, samples.shape[1]]))
    return [w for a, b in edges for w in windower.push(Block(samples[:, a:b], RATE_HZ, a))]


@given(BORDERS)
def test_one_window_for_each_whole_stroke(borders):
    windows = cut(StrokeWindower(Trigger(level=1, longest_s=10)), current(), borders)
    assert [(w.first_sample, w.end_sample) for w in windows] == [
        (290, 630),
        (890, 1130),
        (1490, 2500),
    ]
    np.testing.assert_array_equal(windows[0].samples, current()[:, 290:630])


@given(BORDERS)
def test_a_snapshot_every_so_often(borders):
    windows = cut(Windower(lambda _rate_hz: 100, every_s=7), current(), borders)
    assert [w.first_sample for w in windows] == [0, 700, 1400, 2100, 2800]


def test_a_flat_stroke_on_a_trigger_channel_is_a_valid_curve(built_in):
    monitor = Monitor(AssetSettings(trigger={"level": 1, "trigger_only": True}), built_in)
    results = monitor.push(Block(current(), RATE_HZ))
    assert [a.verdict.state for a in results] == ["learning"] * 3
    assert len(results[0].window.profile_db) == 1


def test_a_long_recording_is_one_stroke_if_its_table_says_so(tmp_path, gearwatch):
    np.save(tmp_path / "a.npy", noise(shape=(1, 3000)))
    rows = [{"file": "a.npy", "sample_rate_hz": 1024, "stroke": said} for said in ("yes", "")]
    lines = gearwatch("predict", "built-in", write_table(tmp_path / "a.csv", rows)).lines
    assert [line["start_s"] for line in lines] == [0, 0, 1]
