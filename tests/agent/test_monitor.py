import json

import numpy as np
import pytest

from agent.monitoring.monitor import Monitor
from tests.machines import GEARBOX, RATE_HZ, RPM, Machine, noise, tone

QUICK = GEARBOX | {"delays": {"learning_s": 0, "learning_windows": 10, "change_s": 0}}


class Rig(Machine):
    def __init__(self, model, asset=QUICK):
        super().__init__(asset)
        self.monitor = Monitor(self.asset, model)

    def feed(self, samples):
        return [result.verdict for result in self.monitor.push(self.as_block(samples))]

    def states(self, seconds, *faults, gain=1.0, **options):
        samples = self.samples(seconds, *faults, **options) * np.float32(gain)
        return [verdict.state for verdict in self.feed(samples)]


@pytest.fixture
def rig(built_in):
    learned = Rig(built_in)
    assert learned.states(11)[-1] == "healthy"
    return learned


def test_learning_takes_ten_minutes_and_thirty_windows(built_in):
    for interval_s, expected in ((10, 60), (600, 29)):
        rig, states = Rig(built_in, GEARBOX), []
        for number in range(62):
            rig.position = number * interval_s * RATE_HZ
            states += rig.states(1)
        assert states == ["learning"] * expected + ["healthy"] * (62 - expected)


def test_a_fault_from_the_start_is_reported_while_learning_and_after(built_in):
    states = Rig(built_in).states(20, "outer_race", severity=0.6)
    assert states == ["learning"] * 2 + ["warning"] * 18


@pytest.mark.parametrize("odd", [{"gain": 30}, {"gain": 0.01}, {"knocks_per_s": 5}])
def test_one_odd_window_changes_nothing(rig, odd):
    states = rig.states(1, **odd) + rig.states(5) + rig.states(1, "ball") + rig.states(3)
    assert set(states) == {"healthy"}


def test_a_finding_outlasts_odd_windows_and_clears_in_the_end(rig):
    assert rig.states(5, "misalignment", severity=0.5)[-1] == "warning"
    # The two windows in which the level falls back are not steady, so they do not count.
    assert rig.states(22) == ["warning"] * 21 + ["healthy"]


@pytest.mark.parametrize(("gain", "state"), [(2, "warning"), (8, "alarm")])
def test_a_lasting_rise_counts_and_is_never_learned(rig, gain, state):
    verdict = rig.feed(rig.samples(40) * np.float32(gain))[-1]
    assert (verdict.state, verdict.fault) == (state, "unknown")
    (evidence,) = (f.evidence for f in verdict.findings if f.evidence.kind == "change")
    assert evidence.level_over_baseline_db == pytest.approx(20 * np.log10(gain), abs=1)


def test_an_unseen_speed_or_load_is_no_fault_and_is_then_learned(rig):
    assert set(rig.states(8, load_pct=100) + rig.states(8, load_pct=0) + rig.states(20)) == {
        "healthy"
    }
    rig.monitor.report_speed(1100)
    verdicts = rig.feed(rig.samples(13, rpm=1100))
    assert {verdict.state for verdict in verdicts} == {"healthy"}
    rig.feed(rig.samples(3, rpm=1100))
    assert not verdicts[0].baseline
    assert rig.states(14, rpm=1100, gain=2)[-1] == "warning"


def test_a_change_is_not_forgotten_at_a_new_speed(rig):
    assert rig.states(10, gain=2)[-1] == "warning"
    rig.monitor.report_speed(1600)
    assert set(rig.states(40, rpm=1600, gain=2)) == {"warning"}


def test_a_stopped_machine_keeps_its_findings_and_teaches_nothing(rig):
    rig.states(6, "outer_race", severity=0.9)
    rig.states(1, rpm=0)
    learned = rig.monitor.to_json()["history"]
    verdict = rig.feed(rig.samples(30, rpm=0))[-1]
    assert (verdict.state, verdict.fault) == ("stopped", "outer_race")
    assert rig.monitor.to_json()["history"] == learned


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("dead", [[0], [0, 1]])
@pytest.mark.parametrize("level", [0, np.nan])
def test_a_sensor_that_comes_back_raises_no_finding(built_in, seed, dead, level):
    machine = Machine(QUICK, seed, channels=2)
    samples = machine.samples(26)
    samples[dead, round(8.4 * RATE_HZ) : round(16.4 * RATE_HZ)] = level
    results = Monitor(machine.asset, built_in).push(machine.as_block(samples))
    assert not any(result.verdict.findings for result in results)


def test_baseline_and_findings_survive_a_restart(rig, built_in):
    rig.states(10, gain=2)
    saved = json.loads(json.dumps(rig.monitor.to_json()))
    rig.monitor = Monitor(rig.asset, built_in)
    rig.monitor.restore(saved)
    assert rig.states(1, gain=2) == ["warning"]
    assert rig.states(23)[-1] == "healthy"


@pytest.mark.parametrize(
    ("where", "value", "reason"),
    [
        (slice(None), 0.3, "flat"),
        (slice(4000, 8000), 0.3, "stuck"),
        (5, np.nan, "NaN"),
        (5, np.inf, "NaN"),
    ],
)
def test_a_dead_sensor_is_never_healthy(rig, where, value, reason):
    samples = rig.samples(1)
    samples[0, where] = value
    (verdict,) = rig.feed(samples)
    assert verdict.state == "sensor_fault"
    assert reason in verdict.reason


def test_clipping_hides_health_but_no_fault(rig):
    for faults, state in (((), "sensor_fault"), (("outer_race",), "warning")):
        samples = rig.samples(5, *faults, severity=0.7)
        assert rig.feed(samples.clip(-2 * samples.std(), 2 * samples.std()))[-1].state is state


def test_a_pure_tone_or_a_coarse_converter_is_not_clipped(built_in):
    rig = Rig(built_in)
    for samples in (tone(400), noise(rms=0.7).round()):
        assert rig.monitor.push(rig.as_block(samples))[0].window.clipped == {}


@pytest.mark.parametrize(
    ("mm_s", "zone", "state"),
    [
        (1, "A", "learning"),
        (2, "B", "learning"),
        (4, "C", "warning"),
        (5, "D", "alarm"),
    ],
)
def test_iso_zones_apply_while_learning(built_in, mm_s, zone, state):
    rig = Rig(built_in, {"rpm": RPM, "machine_class": "medium_rigid"})
    peak_g = mm_s * np.sqrt(2) * 2 * np.pi * 407 / 9806.65
    samples = tone(407, peak_g, seconds=3) + noise(rms=0.01, shape=(1, 3 * RATE_HZ))
    last = rig.monitor.push(rig.as_block(samples))[-1]
    assert (last.window.zone, last.verdict.state) == (zone, state)


def test_with_no_speed_or_geometry_change_is_still_reported(built_in):
    rig = Rig(built_in)
    rig.monitor = Monitor(type(rig.asset)(delays=rig.asset.delays), built_in)
    assert rig.states(11)[-1] == "healthy"
    assert rig.states(6, "outer_race", severity=0.7)[-1] == "warning"
