"""Stops, starts, feeds and sensors: a machine's ordinary life, under default limits."""

import numpy as np
import pytest

from agent.live.process_values import Feed, ProcessValue
from firmware_bridge.drivers.timeline import Timeline
from firmware_bridge.samples import Block
from tests.machines import RPM, tone
from tests.rigs import Recorded, Rig, Simulated

FINDINGS = {"warning", "alarm"}


@pytest.fixture(scope="module", params=[Simulated, Recorded])
def machine(request):
    return request.param()


@pytest.fixture(scope="module")
def motor():
    return Simulated()


@pytest.mark.parametrize("noise_g", [0, 0.015])
def test_a_machine_that_was_stopped_at_first_is_learned_running(built_in, machine, noise_g):
    rig = Rig(built_in, machine)
    assert set(rig.run(620, machine.still, noise_g=noise_g)) == {"stopped"}
    states = rig.run(660, noise_g=noise_g)
    assert (set(states[3:]), states[-1]) == ({"learning", "healthy"}, "healthy")
    assert rig.life.health > 0.9
    assert rig.life.running_s == pytest.approx(660, abs=2)


def test_a_stop_with_a_noisy_sensor_harms_nothing(built_in, machine):
    rig = Rig(built_in, machine)
    rig.run(650, noise_g=0.015)
    before = rig.life
    assert set(rig.run(300, machine.still, noise_g=0.015)[1:]) == {"stopped"}
    assert rig.life.running_s == pytest.approx(before.running_s, abs=1)
    assert set(rig.run(300, noise_g=0.015)) == {"healthy"}
    assert rig.life.health > before.health - 0.03


def test_a_run_up_through_a_resonance_raises_nothing_and_teaches_nothing(built_in, machine):
    rig = Rig(built_in, machine).learn()
    learned = rig.monitor.history.baselines[0].regimes[0].usual_db.copy()
    states = rig.run(60, machine.still)
    for gain in (0.1, 0.2, 0.4, 0.8, 1.6, 3, 6, 9, 6, 3, 1.6):
        states += rig.run(1, gain=gain)
    assert not FINDINGS & {*states, *rig.run(100)}
    assert np.array_equal(rig.monitor.history.baselines[0].regimes[0].usual_db, learned, True)


@pytest.mark.parametrize("payload", [b"0", b"false", b'{"value":0,"quality":"Bad"}'])
def test_a_wrong_feed_is_reported_and_silences_no_alarm(built_in, machine, payload):
    rig = Rig(built_in, machine).learn()
    feed = ProcessValue(Feed(topic="plc/speed"), "rpm", 2e5, None, rig.monitor.report_speed)
    assert rig.run(60, gain=10)[-1] == "alarm"
    feed.receive(payload)
    feed.pass_on()
    assert set(rig.run(120, gain=10)) == {"alarm"}
    assert feed.problem or "says 0 rpm" in rig.monitor.problems[0]
    assert "speed" in rig.notices


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("fault", ["outer_race", "inner_race"])
def test_a_lost_feed_at_another_speed_names_no_wrong_fault(built_in, seed, fault):
    machine = Simulated(seed)
    rig = Rig(built_in, machine).learn()
    rig.monitor.report_speed(0.6 * RPM)
    rig.run(30, machine.seconds(rpm=0.6 * RPM))
    rig.monitor.report_speed(None)
    rig.run(60, machine.seconds(fault, rpm=0.6 * RPM, severity=0.8))
    assert rig.faults_since(0) <= {fault, "unknown"}
    assert rig.verdict.fault == fault or "speed" in rig.notices


def test_a_sensor_that_has_fallen_off_is_no_stop(built_in, machine):
    rig = Rig(built_in, machine).learn()
    rig.monitor.report_speed(machine.rpm)
    assert rig.run(15, machine.still)[-1] == "sensor_fault"
    assert "hardly feels" in rig.verdict.reason
    rig.monitor.report_speed(0)
    assert rig.run(1, machine.still) == ["stopped"]


@pytest.mark.parametrize(("before", "after"), [(9.81, 1), (1, 9.81)])
def test_a_corrected_scale_carries_the_baseline_along(built_in, motor, before, after):
    rig = Rig(built_in, motor, scale=before)
    rig.run(650, gain=before / 9.81, every_s=5)
    rig.scale = after
    rig.restart()
    assert set(rig.run(60, gain=after / 9.81)) == {"healthy"}
    assert "scale" in rig.notices
    assert rig.run(60, gain=2 * after / 9.81)[-1] == "warning"


def test_a_crawl_in_the_feed_does_not_blind_the_start(built_in, machine):
    rig = Rig(built_in, machine).learn()
    for rpm, duration_s in ((0, 20), (10, 1)):
        rig.monitor.report_speed(rpm)
        rig.run(duration_s, machine.still)
    rig.monitor.report_speed(machine.rpm)
    states = rig.run(5)
    assert (len(states) >= 4, states[-1]) == (True, "healthy")
    assert rig.monitor.check_signal(0) is None


@pytest.mark.parametrize("unknown", ["rpm", "load_pct"])
def test_a_window_before_the_first_message_spoils_no_regime(built_in, motor, unknown):
    rig = Rig(built_in, motor, **{unknown: None})
    report = rig.monitor.report_speed if unknown == "rpm" else rig.monitor.report_load
    gains = {1200: 0.7, 1780: 1} if unknown == "rpm" else {10: 0.5, 90: 1}
    states = rig.run(1)
    for value, duration_s in zip([*gains] * 2, (650, 200, 100, 100), strict=True):
        report(value)
        states += rig.run(duration_s, motor.seconds(**{unknown: value}), gains[value], every_s=5)
    assert (set(states), rig.verdict.baseline) == ({"learning", "healthy"}, True)
    report(low := min(gains))
    assert rig.run(60, motor.seconds(**{unknown: low}), 2 * gains[low])[-1] == "warning"


def test_a_change_clears_after_the_speed_was_edited(built_in, machine):
    rig = Rig(built_in, machine).learn()
    assert rig.run(60, gain=2)[-1] == "warning"
    rig.restart(rpm=1.05 * machine.rpm)
    assert set(rig.run(60, gain=2)) == {"warning"}
    assert rig.run(60)[-1] == "healthy"


def test_a_jump_of_the_frame_index_adds_no_age(built_in, motor):
    rig, timeline = Rig(built_in, motor), Timeline()
    for number, second in enumerate(motor.sound):
        block = Block(second, motor.rate_hz, number * motor.rate_hz + 2**32 * (number > 5))
        results = rig.monitor.push(timeline.place(block, number + 1))
    assert results[-1].life.running_s < 20


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_dead_channel_is_reported_and_the_others_are_judged(built_in, value):
    machine = Simulated(channels=3)
    rig = Rig(built_in, machine).learn()

    def without_one(seconds):
        return np.where(np.arange(3)[:, None] == 1, np.float32(value), seconds)

    assert rig.run(30, without_one(machine.sound))[-1] == "sensor_fault"
    assert rig.run(10, without_one(machine.seconds("outer_race")))[-1] in FINDINGS
    assert (rig.verdict.fault, rig.notices) == ("outer_race", {"sensor"})
    assert "channel 1" in rig.monitor.problems[0]
    assert rig.run(50)[-1] == "healthy"


def test_a_tone_from_elsewhere_is_a_notice(built_in, machine):
    rig = Rig(built_in, machine).learn()
    carrier = tone(4000, 1.5 * machine.sound.std(), machine.rate_hz)
    assert set(rig.run(120, machine.sound + carrier)) == {"healthy"}
    assert "4032 Hz" in rig.verdict.notices[0].summary
