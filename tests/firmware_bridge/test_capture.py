import struct

import numpy as np
import pytest

from firmware_bridge.drivers.iio import ElementType, GapFinder, scan_offsets
from firmware_bridge.drivers.timeline import Timeline
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.sources.audio_bridge import g_per_full_scale


@pytest.mark.parametrize(
    ("text", "raw", "values"),
    [
        ("le:s12/16>>4", b"\xff\xff", [-1]),
        ("le:u12/16>>4", b"\xff\xff", [4095]),
        ("be:s20/32>>4", b"\xab\x80\x00\x0f", [-(2**19)]),
        ("be:s24/32>>8", b"\x7f\xff\xff\xaa", [2**23 - 1]),
        ("le:s13/16", b"\x05\xe0", [5]),
        ("le:u8/8>>0", b"\xfe", [254]),
        ("le:S16/16X3>>0", struct.pack("<3h", -1, 2, -3), [-1, 2, -3]),
        ("le:s64/64>>0", struct.pack("<q", 2**62 + 1), [2**62 + 1]),
        ("be:f32/32>>0", struct.pack(">f", -1.5), [-1.5]),
    ],
)
def test_every_form_of_iio_type(text, raw, values):
    assert ElementType.parse(text).decode(raw, 0, len(raw))[:, 0].tolist() == values


def test_iio_elements_and_scans_are_padded():
    short, wide, stamp = map(ElementType.parse, ("le:s16/16", "le:s24/32", "le:s64/64"))
    assert scan_offsets([short, short, short, stamp]) == ([0, 2, 4, 8], 16)
    assert scan_offsets([short, wide, short]) == ([0, 4, 8], 12)


@pytest.mark.parametrize(
    "times_ms",
    [[0, 1, 2, 5.4, 5.5, 5.6, 6, 7], [3, 3, 3, 3, 7, 7, 7, 7, 11, 11], np.arange(50) * 1.04],
    ids=["late interrupt", "bursts", "slow clock"],
)
def test_jitter_is_no_gap(times_ms):
    times_ns = (np.array(times_ms) * 1e6).astype(np.int64)
    assert len(list(GapFinder(1000).blocks(np.zeros((1, len(times_ns))), times_ns))) == 1


@pytest.mark.parametrize(
    ("name", "mv_per_g", "expected"),
    [
        (
            "333D01 10123453350067000160412: USB Audio (hw:2,0)",
            None,
            [855_400 / 33_500, 855_400 / 67_000],
        ),
        ("485B39 220012308388600419430190101: USB Audio", 100, [100, 200]),
        ("485B39 320012300419430041943190101", 100, [100, 100]),
    ],
)
def test_calibration_comes_from_the_device_name(name, mv_per_g, expected):
    assert g_per_full_scale(name, mv_per_g) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("333D01 101234533500670", "scale"), ("485B39 220012308388600419430190101", "mv_per_g")],
)
def test_an_uncalibrated_device_is_not_guessed_at(name, cause):
    with pytest.raises(InputError, match=cause):
        g_per_full_scale(name, None)


@pytest.mark.parametrize(
    ("true_hz", "used_hz"), [(3300, 3300), (3100, 3100), (3201, 3200), (9000, 3200)]
)
def test_the_true_rate_is_measured_through_late_deliveries(true_hz, used_hz):
    rng, timeline, placed = np.random.default_rng(0), Timeline(), []
    for first in range(0, 200_000, 100):
        now_s = (first + 100) / true_hz + rng.exponential(0.01)
        placed.append(timeline.place(Block(np.zeros((1, 100), np.float32), 3200, first), now_s))
    assert placed[-1].sample_rate_hz == pytest.approx(used_hz, rel=5e-4)
    assert len({block.sample_rate_hz for block in placed}) <= 2
    assert np.diff([block.start_s for block in placed]) == pytest.approx(100 / 3200, rel=0.05)


def test_time_goes_on_across_a_reopening_and_the_loss_is_counted():
    timeline, block = Timeline(), Block(np.zeros((1, 100), np.float32), 1000)
    timeline.place(block, 50.0)
    timeline.reopen()
    after = timeline.place(block, 52.1)
    assert (after.first_sample, after.lost_samples) == (2100, 2000)
