import struct

import numpy as np
import pytest

from firmware_bridge.drivers.gap_finding import GapFinder
from firmware_bridge.drivers.iio import ElementType, IioDevice, scan_offsets
from firmware_bridge.drivers.timeline import Timeline, rate_problem
from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.samples import Block
from firmware_bridge.sources.audio_bridge import g_per_full_scale, is_named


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
    assert len(GapFinder(1000).blocks(np.zeros((1, len(times_ns))), times_ns)) == 1


@pytest.mark.parametrize(
    ("name", "mv_per_g", "expected"),
    [
        (
            "333D01 10123453350067000160412: USB Audio (hw:2,0)",
            None,
            [855_400 / 33_500, 855_400 / 67_000],
        ),
        ("485B39 220012308388600419430190101: USB Audio", 100, [100, 200]),
        ("485B39 220012308388600419430190: USB Audio (hw:2,0)", 100, [100, 200]),
        ("485B39 320012300419430041943190101", 100, [100, 100]),
    ],
)
def test_calibration_comes_from_the_device_name(name, mv_per_g, expected):
    assert g_per_full_scale(name, mv_per_g) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("333D01 101234533500670", "scale"),
        ("485B39 2200123083886004194: 1", "scale"),
        ("485B39 220012308388600419430190101", "mv_per_g"),
    ],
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


def deliveries(true_hz, stated_hz, seconds, lateness_s=0.002, lose_every=10**9):
    """The placed blocks, each with the time at which it came."""
    rng, timeline, now_s = np.random.default_rng(0), Timeline(), 0.0
    for number in range(round(seconds * true_hz / 400)):
        now_s = max(now_s, 400 * (number + 1) / true_hz + rng.exponential(lateness_s))
        if (number + 1) % lose_every:
            lost = 400 * (number > 0 and number % lose_every == 0)
            block = Block(np.zeros((1, 400), np.float32), stated_hz, 400 * number, lost)
            yield now_s, timeline.place(block, now_s)


@pytest.mark.parametrize("stated_hz", [3000, 6000, 10_800, 13_333, 24_000, 120_000])
def test_a_misstated_rate_is_found_before_a_third_window_and_stays_found(stated_hz):
    placed = list(deliveries(12_000, stated_hz, 15))
    first = next(n for n, (_, block) in enumerate(placed) if rate_problem(block))
    assert min(placed[first][0], placed[first][1].start_s) < 3
    (problem,) = {rate_problem(block) for _, block in placed[first:]}
    assert problem.spoils_signal
    assert "about 12000 Hz" in problem.text


@pytest.mark.parametrize("stated_hz", [11_000, 11_120, 11_500, 12_000, 12_500, 13_040, 13_100])
def test_any_rate_is_corrected_or_refused_through_lost_frames_and_late_ones(stated_hz):
    *_, (_, last) = deliveries(12_000, stated_hz, 60, lateness_s=0.05, lose_every=70)
    is_right = last.sample_rate_hz == pytest.approx(12_000, rel=0.006)
    assert is_right != bool(rate_problem(last))
    assert is_right or abs(12_000 / stated_hz - 1) > 0.075


def test_a_recording_that_is_sent_at_speed_is_judged_and_reported():
    *_, (_, last) = deliveries(240_000, 12_000, 2)
    assert (last.sample_rate_hz, rate_problem(last).spoils_signal) == (12_000, False)


def test_a_backlog_and_a_stall_are_no_wrong_rate():
    timeline = Timeline()
    for number in range(600):
        due_s = max(number / 20, 2.0)
        now_s = 12.5 if 10 < due_s < 12.5 else due_s
        block = timeline.place(Block(np.zeros((1, 50), np.float32), 1000, 50 * number), now_s)
        assert (block.sample_rate_hz, rate_problem(block)) == (1000, None)


def test_an_audio_device_is_found_by_its_uncut_name():
    cut = "485B39 220012308388600419430190: USB Audio (hw:2,0)"
    assert is_named(cut, "485B39 220012308388600419430190101")
    assert not is_named(cut, cut.replace("hw:2", "hw:3"))


def iio_tree(folder, channel, attributes, triggers=()):
    files = {"name": "adxl355", "trigger/current_trigger": "", "buffer0/enable": "0"}
    files |= {f"buffer0/{channel}_type": "le:s16/16>>0", f"buffer0/{channel}_index": "0"}
    files |= {f"../trigger{number}/name": name for number, name in enumerate(triggers)}
    for name, text in (files | attributes).items():
        (folder / "iio:device3" / name).resolve().parent.mkdir(parents=True, exist_ok=True)
        (folder / "iio:device3" / name).write_text(f"{text}\n")
    return IioDevice(folder, "adxl355")


@pytest.mark.parametrize("prefix", ["in_voltage-voltage", "in_voltage10-voltage11", "in"])
def test_a_differential_channel_has_its_own_scale_and_offset(tmp_path, prefix):
    attributes = {f"{prefix}_scale": 0.5, f"{prefix}_offset": -20, "in_voltage_scale": 7}
    device = iio_tree(tmp_path, "in_voltage10-voltage11", attributes)
    with device.capturing((), 1000, None, 100, None) as capture:
        assert capture.decode(struct.pack("<h", 420))[0].tolist() == [[2]]
        assert capture.has_unit


def test_a_channel_with_no_scale_has_no_unit(tmp_path):
    with iio_tree(tmp_path, "in_accel_x", {}).capturing((), 1000, None, None, None) as capture:
        assert not capture.has_unit


@pytest.mark.parametrize(
    ("wanted", "present", "attached"),
    [
        ("adxl355-dev0", ["adxl355-dev0", "adxl355-dev3"], "adxl355-dev3"),
        ("adc-dev0", ["adc-dev1", "adxl355-dev3"], "adc-dev1"),
        ("timer", ["timer", "adxl355-dev3"], "timer"),
        (None, ["timer", "adxl355-dev3"], "adxl355-dev3"),
    ],
)
def test_a_trigger_is_found_whatever_its_number(tmp_path, wanted, present, attached):
    device = iio_tree(tmp_path, "in_accel_x", {}, present)
    with device.capturing((), 1000, wanted, None, None):
        pass
    with (
        pytest.raises(SourceError, match=f"present: .*{attached}"),
        device.capturing((), 1000, "misspelt", None, None),
    ):
        pass
    assert (device.folder / "trigger/current_trigger").read_text() == attached


@pytest.mark.parametrize(("range_g", "reach_g"), [(None, 8), (2, 2), (3, 4), (4, 4)])
def test_the_range_is_the_widest_unless_one_is_given(tmp_path, range_g, reach_g):
    scales = {"in_accel_scale": 0.000598, "in_accel_scale_available": "0.000598 0.002394 0.001197"}
    device = iio_tree(tmp_path, "in_accel_x", scales)
    with device.capturing((), 1000, None, None, range_g) as capture:
        assert capture.decode(b"\xff\x7f")[0] == pytest.approx(reach_g, rel=0.01)
    with pytest.raises(InputError, match="only 2, 4, 8 g"), device.capturing((), 1, None, None, 16):
        pass
