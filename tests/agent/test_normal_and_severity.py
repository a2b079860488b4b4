"""What counts as normal, what warns and what alarms, under default limits."""

import json

import numpy as np
import pytest

from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import asset_of, replay_life
from firmware_bridge.tables.table import read_table
from tests.machines import GEARBOX, RATE_HZ, RPM, noise, tone
from tests.replay import SITE_MODEL
from tests.rigs import Recorded, Rig, Simulated, real

FINDINGS = {"warning", "alarm"}


@pytest.fixture(scope="module", params=[Simulated, Recorded])
def machine(request):
    return request.param()


@pytest.fixture(scope="module")
def motor():
    return Simulated()


def peak_g(mm_s, frequency_hz):
    return mm_s * np.sqrt(2) * 2 * np.pi * frequency_hz / 9806.65


def states_of(model, entry):
    return [r.verdict.state for _, r in replay_life(entry, Monitor(asset_of(entry), model))]


@pytest.mark.parametrize("number", range(6))
def test_a_real_bearing_is_healthy_until_it_deteriorates(built_in, number):
    states = states_of(built_in, read_table(real("lives/femto.csv"))[number].entry)
    assert not FINDINGS & set(states[: len(states) // 3])
    assert set(states[-10:]) == {"alarm"}


def test_a_real_outer_race_warns_when_it_shows_and_alarms_in_good_time(built_in):
    states = states_of(built_in, read_table(real("lives/ims.csv"))[0].entry)
    assert not FINDINGS & set(states[:500])
    assert set(states[550:982]) == FINDINGS
    assert set(states[-74:]) == {"alarm", "stopped"}


def test_run_in_and_warm_up_are_normal(built_in, machine):
    rig, states = Rig(built_in, machine), []
    for level_db in (*np.linspace(0, 5, 30), *np.linspace(5, -6, 60)):
        states += rig.run(60, gain=10 ** (level_db / 20), every_s=10)
    assert not FINDINGS & set(states)


@pytest.mark.parametrize("every_s", [60, 86_400])
def test_the_normal_does_not_climb_with_a_slow_fault(built_in, motor, every_s):
    rig = Rig(built_in, motor).learn()
    rises_db = np.linspace(0, 18, 400)
    states = [rig.run(every_s, gain=10 ** (db / 20), every_s=every_s)[0] for db in rises_db]
    assert 4.5 < rises_db[states.index("warning")] < 8.5
    assert states[-1] == "alarm"


def test_ten_times_as_loud_is_an_alarm_and_erases_nothing(built_in, machine):
    rig = Rig(built_in, machine)
    rig.run(650)
    shaft_hz = machine.rpm / 60
    harmonics = sum(tone(n * shaft_hz, 0.2, machine.rate_hz) for n in (1, 2, 3))
    assert set(rig.run(700, 10 * machine.sound + harmonics)[25:]) == {"alarm"}
    assert rig.life.running_s == pytest.approx(1350)
    assert rig.run(60)[-1] == "healthy"


def test_a_large_rise_while_learning_is_found(built_in, machine):
    rig = Rig(built_in, machine)
    rig.run(500)
    assert set(rig.run(400, gain=11)[40:]) == {"alarm"}


def test_a_loud_real_fault_while_learning_is_found(built_in):
    def seconds(name):
        samples = np.load(real(f"cwru/{name}.npy")).astype(np.float32).reshape(-1)
        return samples[: len(samples) // 12_000 * 12_000].reshape(-1, 1, 12_000)

    machine = Simulated()
    machine.rate_hz = 12_000
    rig = Rig(built_in, machine, scale=None, rpm=1796)
    rig.run(500, seconds(97))
    assert set(rig.run(400, seconds(3001))[40:]) <= FINDINGS


def test_a_quieter_machine_is_a_notice(built_in, machine):
    rig = Rig(built_in, machine).learn()
    assert set(rig.run(120, gain=0.4)) == {"healthy"}
    assert rig.notices == {"quieter"}
    assert set(rig.run(120)) == {"healthy"}


def test_a_growing_shaft_line_is_seen_while_the_level_is_flat(built_in, machine):
    def with_line(mm_s):
        shaft_hz = machine.rpm / 60
        return machine.sound + tone(shaft_hz, peak_g(mm_s, shaft_hz), machine.rate_hz)

    rig = Rig(built_in, machine).learn()
    assert with_line(4).std() < 1.5 * machine.sound.std()
    assert rig.run(60, with_line(4))[-1] == "warning"
    assert rig.verdict.fault == "imbalance"


def test_speeds_that_were_never_held_for_long_are_covered(built_in, motor):
    rig, states = Rig(built_in, motor), []
    speeds = np.random.default_rng(0).choice(np.arange(900, 1800, 110), 60).tolist()
    for number, rpm in enumerate(speeds):
        rig.monitor.report_speed(rpm)
        states += rig.run(20, motor.seconds(rpm=rpm), gain=2 if number >= 54 else 1)
    assert (set(states[700:1080]), states[-1]) == ({"healthy"}, "warning")


def test_accepting_a_neighbour_keeps_the_life(built_in, machine):
    rig = Rig(built_in, machine).learn()
    neighbour_g = 1.2 * machine.sound.std()
    assert rig.run(120, noise_g=neighbour_g)[-1] in FINDINGS
    age_s = rig.life.running_s
    rig.monitor.accept()
    states = rig.run(120, noise_g=neighbour_g)
    assert (set(states), states[-1]) == ({"learning", "healthy"}, "healthy")
    assert (rig.life.running_s, rig.life.health) == pytest.approx((age_s + 120, 1), abs=0.05)
    assert rig.run(60, gain=10, noise_g=neighbour_g)[-1] == "alarm"


def test_accepting_does_not_hide_a_named_fault(built_in, motor):
    rig, faulty = Rig(built_in, motor).learn(), motor.seconds("outer_race")
    rig.run(120, faulty)
    health = rig.life.health
    rig.monitor.accept()
    assert set(rig.run(120, faulty)) <= FINDINGS
    assert rig.life.health < health + 0.3 < 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rms_g", "state"), [(7, "alarm"), (0.017, "warning")])
def test_severity_follows_the_level_and_not_the_kurtosis(built_in, seed, rms_g, state):
    machine = Simulated(seed)
    rig, faulty = Rig(built_in, machine), machine.seconds("outer_race", severity=1)
    assert rig.run(10, faulty, gain=rms_g / faulty.std())[-1] == state
    # The gain lifts the shaft's tones too, and they may then be named as well.
    assert ("outer_race", state) in {(f.fault, f.severity) for f in rig.verdict.findings}


@pytest.mark.parametrize(("scale", "state"), [(1, "warning"), (None, "learning")])
def test_general_limits_apply_where_the_unit_is_known(built_in, motor, scale, state):
    rig = Rig(built_in, motor, scale=scale)
    assert rig.run(5, motor.sound + tone(47, peak_g(15, 47)))[-1] == state
    assert ("unit" in rig.notices) == (scale is None)


def test_the_worst_finding_comes_first(built_in, motor):
    rig, faulty = Rig(built_in, motor), motor.seconds("outer_race", severity=0.5)
    assert rig.run(5, faulty)[-1] == "warning"
    rig.run(5, faulty + tone(47, peak_g(30, 47)))
    ranked = [(finding.severity, finding.evidence.kind) for finding in rig.verdict.findings]
    assert ranked == [("alarm", "velocity"), ("warning", "envelope")]


def test_analyze_shows_the_stretch_with_the_fault(gearwatch, motor, tmp_path):
    faulty = motor.seconds("outer_race", severity=0.9)[:10]
    for name, after in (("sound", motor.sound), ("stopped", motor.still)):
        np.save(tmp_path / f"{name}.npy", np.concatenate([faulty, after]).ravel())
        options = ("--rate", RATE_HZ, "--rpm", RPM, "--bearing", "6205", "--json")
        (verdict,) = gearwatch("analyze", tmp_path / f"{name}.npy", *options).lines
        assert verdict["fault"] == "outer_race"
        assert min(abs(faulty.std(axis=2).ravel() - verdict["rms_g"])) < 0.001


def test_many_regimes_on_many_channels_are_stored_small(built_in):
    machine = Simulated(asset=GEARBOX)
    rig, seconds = Rig(built_in, machine), noise(rms=0.2, shape=(3, 8, RATE_HZ))
    for number in range(115):
        rig.monitor.report_speed(RPM * 1.09 ** (number // 5 - 4))
        rig.monitor.report_load(25.0 * (number % 5))
        rig.run(30, seconds, every_s=10)
    assert len(rig.monitor.history.baselines[0].regimes) >= 110
    assert len(json.dumps(rig.monitor.to_json())) < 400_000


def test_loud_impacts_that_keep_exact_time_are_an_alarm(built_in):
    def seconds(peak_g):
        since_s = np.arange(RATE_HZ) / RATE_HZ % (1 / 106)
        rings = peak_g * np.exp(-800 * since_s) * np.sin(2 * np.pi * 3000 * since_s)
        turning = tone(RPM / 60, 0.02)
        return np.float32([noise(seed, 0.05) + turning + rings for seed in range(8)])

    rig = Rig(built_in, Simulated(), delays={"learning_s": 0, "learning_windows": 20})
    rig.run(25, seconds(0))
    assert rig.run(10, seconds(1.0))[-1] == "alarm"
    assert rig.results[-1].verdict.fault == "outer_race"


def test_a_model_from_elsewhere_that_is_pushed_during_the_learning_warns_of_nothing(built_in):
    rig = Rig(built_in, Simulated(seed=5))
    rig.run(8)
    rig.monitor.model = Model.load(SITE_MODEL)
    assert set(rig.run(8)) == {"learning"}
    assert not rig.results[-1].verdict.familiar
