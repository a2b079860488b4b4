from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.monitoring.windows import Windower, window_length
from firmware_bridge.samples import Block
from tests.machines import Machine

RAMP = np.arange(10_000, dtype=np.float32)[None]


def cut(blocks):
    windower = Windower(lambda _rate_hz: 2000)
    windows = [window for block in blocks for window in windower.push(block)]
    return [(w.first_sample, w.samples[0].tolist()) for w in (*windows, *windower.finish())]


@pytest.mark.parametrize(("rpm", "seconds"), [(None, 1), (1800, 1), (600, 1), (400, 1.5), (60, 10)])
def test_a_window_is_a_second_or_ten_turns(rpm, seconds):
    assert window_length(12_800, rpm, Machine().kinematics) == 12_800 * seconds


@given(st.lists(st.integers(0, 10_000), max_size=20))
def test_windows_do_not_depend_on_the_blocks(borders):
    edges = sorted([0, *borders, 10_000])
    assert cut(Block(RAMP[:, a:b], 2000, a) for a, b in pairwise(edges)) == cut([Block(RAMP, 2000)])


def test_no_window_spans_a_gap():
    windows = cut([Block(RAMP[:, :3000], 2000, 0), Block(RAMP[:, 3001:5500], 2000, 3001)])
    assert windows == [(0, list(range(2000))), (3001, list(range(3001, 5001)))]


def test_a_short_snapshot_is_one_window_but_a_scrap_is_none():
    assert cut([Block(RAMP[:, :1500], 2000)]) == [(0, list(range(1500)))]
    assert cut([Block(RAMP[:, :500], 2000)]) == []


def test_staggered_windows_start_late_again_after_a_gap_but_not_after_each():
    windower = Windower(lambda _rate_hz: 100, stagger_s=0.25)

    def starts(first_sample):
        block = Block(np.zeros((1, 250), np.float32), 100, first_sample)
        return [window.first_sample for window in windower.push(block)]

    assert [starts(at) for at in (0, 250, 1000, 9000)] == [
        [25, 125],
        [225, 325],
        [1000, 1100],
        [9025, 9125],
    ]
