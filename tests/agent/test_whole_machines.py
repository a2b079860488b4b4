"""Faults on drive trains as plants have them, in signals that owe nothing to the simulator."""

import numpy as np
import pytest

from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from firmware_bridge.settings import parse_settings
from tests.machines import GEARBOX, Machine

RATE_HZ = 8000
BEARING = {"bpfo": 3.06, "bpfi": 4.94, "bsf": 2.0, "ftf": 0.383}
MOTOR = {"shaft": "motor", "bearings": {"drive_end": BEARING}}
GEARS = {"shaft": "output", "from": "motor", "teeth": "19:53"}
BELT = {"driving_mm": 140, "driven_mm": 200, "length_mm": 1400}
FAN = {"shaft": "fan", "from": "motor", "belt": BELT, "vanes": 7, "bearings": {"left": "6206"}}
FAN_ORDER, BELT_ORDER = 0.7 * 0.975, np.pi * 0.1 * 0.985
CONVEYOR = [
    MOTOR,
    {"shaft": "middle", "from": "motor", "teeth": "17:83"},
    {"shaft": "drum", "from": "middle", "teeth": "14:75", "bearings": {"left": "6205"}},
]
DRUM_ORDER = 17 / 83 * 14 / 75


class Signal:
    def __init__(self, rpm=1470, seconds=6, seed=0):
        """`rpm` is a speed, or the speeds at the start and at the end."""
        self._rng = np.random.default_rng(seed)
        self._hz = np.linspace(*np.broadcast_to(rpm, 2), seconds * RATE_HZ) / 60
        self._turns = np.cumsum(self._hz) / RATE_HZ
        self.g = 0.02 * self._rng.standard_normal(len(self._hz))
        self.tones({1: 0.9, 2: 0.3})

    def tones(self, mm_s_by_order):
        for order, mm_s in mm_s_by_order.items():
            peak_g = mm_s * np.sqrt(2) * 2 * np.pi * order * self._hz.mean() / 9807
            self.g += peak_g * np.cos(2 * np.pi * (order * self._turns + self._rng.random()))
        return self

    def mesh(self, order, mm_s=0.8, sidebands=0.04):
        self.tones({order: mm_s, 2 * order: mm_s / 6})
        return self.tones({order + n: sidebands * mm_s / abs(n) for n in (-3, -2, -1, 1, 2, 3)})

    def strikes(self, order, peak_g, jitter=0.005):
        due = np.cumsum(self._rng.normal(1, jitter, int(order * self._turns[-1]) + 2)) / order
        hits = np.zeros(len(self.g) + 1)
        hits[np.searchsorted(self._turns, due)] = peak_g
        times_s = np.arange(120) / RATE_HZ
        ringing = np.exp(-700 * times_s) * np.sin(2 * np.pi * 2300 * times_s)
        self.g += np.convolve(hits, ringing)[: len(self.g)]
        return self


def results(model, *signals, drivetrain=(MOTOR,), **settings):
    speed = {} if "rpm_range" in settings else {"rpm": 1470}
    asset = AssetSettings(**speed | settings, drivetrain=drivetrain)
    samples = np.array([signal.g for signal in signals], np.float32)
    return Monitor(asset, model, learns=False).push(Block(samples, RATE_HZ, scale=1.0))


def verdict(*arguments, **settings):
    return results(*arguments, **settings)[-1].verdict


def names(verdict):
    return [(finding.fault, finding.component) for finding in verdict.findings]


def kinds(verdict):
    return {notice.kind for notice in verdict.notices}


def test_a_slow_shaft_delays_only_its_own_verdict(built_in):
    signal = Signal(seconds=12).mesh(17).strikes(3.05, 0.5)
    judged = results(built_in, signal, drivetrain=CONVEYOR)
    assert names(judged[2].verdict) == [("outer_race", "motor.drive_end")]
    assert "drum.left" in judged[2].verdict.notices[0].summary


def test_a_slow_bearing_is_named_while_the_speed_drifts(built_in):
    signal = Signal((1440, 1490), seconds=14).mesh(17).strikes(3.585 * DRUM_ORDER, 0.8)
    assert names(verdict(built_in, signal, drivetrain=CONVEYOR)) == [("outer_race", "drum.left")]


def test_a_faint_fault_becomes_plain_with_time(built_in):
    judged = results(built_in, Signal(seconds=14).strikes(3.05, 0.032))
    assert not judged[0].found
    assert names(judged[-1].verdict) == [("outer_race", "motor.drive_end")]


@pytest.mark.parametrize("order", [3.02, 3.06])
def test_an_outer_race_near_3x_does_not_pass_for_the_shaft(built_in, order):
    found = verdict(built_in, Signal().strikes(order, 7))
    assert names(found) == [("outer_race", "motor.drive_end")]
    assert found.rpm == pytest.approx(1470, rel=0.01)


@pytest.mark.parametrize("faulty", [False, True])
def test_the_speed_is_followed_through_a_ramp_with_no_feed(built_in, faulty):
    signal = Signal((800, 1150)).mesh(19).strikes(3.05, 0.5 * faulty)
    found = verdict(built_in, signal, drivetrain=[MOTOR, GEARS], rpm_range=[600, 1500])
    assert names(found) == [("outer_race", "motor.drive_end")] * faulty
    assert found.rpm == pytest.approx(1121, rel=0.005)


def test_a_range_with_no_lines_says_that_the_speed_is_not_known(built_in):
    signal = Signal()
    signal.g = 0.1 * np.random.default_rng(0).standard_normal(len(signal.g))
    found = verdict(built_in, signal, rpm_range=[500, 1500])
    assert (found.rpm, found.findings, kinds(found)) == (None, [], {"speed"})


@pytest.mark.parametrize("rpm", [1330, 1620, 980])
def test_a_wrong_stated_speed_is_noticed_and_hides_no_fault(built_in, rpm):
    found = verdict(built_in, Signal(rpm, seconds=12).tones({3: 0.1}).strikes(3.05, 0.5))
    assert names(found) == [("outer_race", "motor.drive_end")]
    assert "says 1470 rpm, but the signal fits" in found.notices[0].summary
    assert found.rpm == pytest.approx(rpm, rel=0.01)


def test_an_undeclared_shaft_that_passes_for_the_speed_hides_no_fault(built_in):
    signal = Signal(1310, seconds=8)
    signal.g += Signal(seconds=8).strikes(3.05, 0.12).g - Signal(seconds=8).g
    assert names(verdict(built_in, signal)) == [("outer_race", "motor.drive_end")]


@pytest.mark.parametrize(
    ("signal", "drivetrain", "found"),
    [
        (lambda: Signal().mesh(19), [MOTOR, GEARS], []),
        (
            lambda: Signal().mesh(19).strikes(19 / 53, 1.5, jitter=0),
            [MOTOR, GEARS],
            [("broken_tooth", "output.gear_53")],
        ),
        (
            lambda: Signal().mesh(19, 3, sidebands=0.6),
            [MOTOR, GEARS],
            [("gear_wear", "motor-output.mesh")],
        ),
        (lambda: Signal().strikes(3, 2, jitter=0).tones({3: 5}), [MOTOR | {"pistons": 3}], []),
        (lambda: Signal().strikes(6, 2, jitter=0), [MOTOR], [("unknown", None)]),
        (lambda: Signal().strikes(300 / 24.5, 0.6, jitter=0), [MOTOR], []),
        (lambda: Signal().tones({2: 2.2}), [MOTOR | {"vanes": 2}], []),
        (lambda: Signal().tones({5: 10, 10: 2}), [MOTOR | {"vanes": 5}], [("vane_pass", "motor")]),
        (
            lambda: Signal().tones({100 / 24.5: 7}),
            [MOTOR | {"poles": 4}],
            [("electrical", "motor")],
        ),
        (lambda: Signal().tones({FAN_ORDER: 1, 7 * FAN_ORDER: 1.5}), [MOTOR, FAN], []),
        (lambda: Signal().tones({FAN_ORDER: 8}), [MOTOR, FAN], [("imbalance", "fan")]),
        (
            lambda: Signal().tones({FAN_ORDER: 1, BELT_ORDER: 4, 2 * BELT_ORDER: 7}),
            [MOTOR, FAN],
            [("belt", "fan")],
        ),
        (
            lambda: Signal().tones({FAN_ORDER: 1}).strikes(3.57 * FAN_ORDER, 0.5),
            [MOTOR, FAN],
            [("outer_race", "fan.left")],
        ),
        (lambda: Signal().tones({6: 8}), [MOTOR], []),
        (lambda: Signal().tones({0.44: 9}), [MOTOR], [("unknown", None)]),
    ],
)
def test_normal_strikes_and_tones_are_told_from_faults(built_in, signal, drivetrain, found):
    assert names(verdict(built_in, signal(), drivetrain=drivetrain, line_hz=50)) == found


def test_a_hum_half_a_hertz_from_2x_is_no_misalignment(built_in):
    two_pole = {"drivetrain": [MOTOR | {"poles": 2}], "rpm": 2980, "line_hz": 50}
    hum = verdict(built_in, Signal(2982).tones({100 / 49.7: 7}), **two_pole)
    crooked = verdict(built_in, Signal(2982).tones({2: 7}), **two_pole)
    assert (hum.fault, crooked.fault) == ("electrical", "misalignment")


def test_a_drifting_sensor_is_no_velocity_alarm_and_hides_no_tone(built_in):
    def drifting(signal):
        signal.g += 0.008 * np.cumsum(np.random.default_rng(1).standard_normal(len(signal.g)))
        return verdict(built_in, signal, machine_class="medium_rigid")

    assert drifting(Signal()).state == "healthy"
    assert drifting(Signal().tones({3.3: 6})).findings[0].evidence.kind == "velocity"


def test_like_bearings_are_alternatives_until_a_point_is_near_one(built_in):
    motor = [{"shaft": "motor", "bearings": {"drive_end": BEARING, "far_end": BEARING}}]
    signals = Signal().strikes(3.05, 0.4), Signal(seed=1).strikes(3.05, 2)
    (unsure,) = verdict(built_in, *signals, drivetrain=motor).findings
    (other,) = unsure.alternatives
    assert {unsure.component, other.component} == {"motor.drive_end", "motor.far_end"}
    assert max(unsure.confidence, other.confidence) <= 0.5
    points = {
        "front": {"channels": {"horizontal": 0}, "near": ["motor.drive_end"]},
        "rear": {"channels": {"vertical": 1}, "near": ["motor.far_end"]},
    }
    (sure,) = verdict(built_in, *signals, drivetrain=motor, points=points).findings
    assert (sure.component, sure.point, sure.direction) == ("motor.far_end", "rear", "vertical")
    assert not sure.alternatives


@pytest.mark.parametrize("elements", [7, 8, 10])
def test_the_number_of_elements_is_searched_and_stated(built_in, elements):
    drivetrain = [{"shaft": "motor", "bearings": {"drive_end": "SKF 6311-2Z/C3"}}]
    found = verdict(built_in, Signal().strikes(elements * 0.384, 0.5), drivetrain=drivetrain)
    assert names(found) == [("outer_race", "motor.drive_end")]
    assert f"if the bearing has {elements} elements" in found.findings[0].evidence.summary


def test_a_planet_bearing_is_named(built_in):
    stage = {"sun": 20, "planet": 31, "ring": 82, "bearing": "6205"}
    shafts = [{"shaft": "motor"}, {"shaft": "arm", "from": "motor", "planetary": stage}]
    machine, part = (
        Machine({"rpm": 2400, "drivetrain": shafts}),
        ("outer_race", "arm.planet_bearing"),
    )
    found = Monitor(machine.asset, built_in).push(machine.block(6, part))[-1].verdict
    assert names(found) == [part]
    assert found.rpm == pytest.approx(2400, rel=0.002)


def test_a_low_sample_rate_says_what_it_could_not_check(built_in):
    machine = Machine(GEARBOX, rate_hz=1500)
    notices = Monitor(machine.asset, built_in).push(machine.block(2))[-1].verdict.notices
    ((summary, components),) = ((n.summary, n.components) for n in notices if n.kind == "bandwidth")
    assert summary.endswith(", ".join(components))
    assert "input-output.mesh" in summary and "input.drive_end" in summary


def test_indicators_follow_each_component_s_own_lines(built_in):
    signal = Signal().mesh(19).tones({19 / 53: 2}).strikes(3.05, 0.5)
    levels = results(built_in, signal, drivetrain=[MOTOR, GEARS])[-1].window.overall_levels()
    assert levels.indicators["motor"]["imbalance_mm_s"] == pytest.approx(0.9, rel=0.1)
    assert levels.indicators["output"]["imbalance_mm_s"] == pytest.approx(2, rel=0.1)
    bearing = levels.indicators["motor.drive_end"]
    assert bearing["outer_race_db"] > bearing["inner_race_db"] + 10
    assert levels.gears["motor.gear_19"]["sideband_ratio"] == pytest.approx(0.147, abs=0.04)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"rpm": 900, "rpm_range": [600, 1500]}, "not both"),
        ({"rpm_range": [1500, 600]}, "lowest speed and then the highest"),
        ({"points": {"a": {"near": ["imput"]}}}, "did you mean 'input'"),
        ({"points": {"a": {"channels": [0]}, "b": {"channels": {"x": 0}}}}, "same channel"),
        ({"drivetrain": [MOTOR, FAN | {"belt": BELT | {"length_mm": 1.4}}]}, "too short"),
        ({"drivetrain": [MOTOR, FAN | {"ratio": 2}]}, "one of 'teeth'"),
        ({"bearing": "6330"}, "to a bore of 120 mm"),
    ],
)
def test_a_wrong_description_is_refused_with_its_cause(settings, words):
    with pytest.raises(InputError, match=words):
        parse_settings(AssetSettings, settings, "asset")
