import numpy as np
import pytest
from pydantic import TypeAdapter

from agent.features.profile import Layout
from agent.life.tracker import Life
from agent.messages.findings import Finding
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings, Limits
from firmware_bridge.machine.kinematics import Kinematics
from tests.machines import MOTOR, RATE_HZ, Machine, simulated
from tests.processes import AgentProcess
from tests.rigs import Rig, Simulated

LAYOUT = Layout.of(tuple(range(17)), Kinematics.of(AssetSettings()))
DAMAGE = [Finding(fault="outer_race", component="bearing")]


def live(life, departures_db, step_s=10, standing=()):
    rng, outlooks, standing = np.random.default_rng(0), [], list(standing)
    for departure_db in departures_db:
        row_db = (departure_db + rng.normal(0, 0.3, (1, LAYOUT.tones.stop))).astype("f4")
        life.trend.age_s += step_s
        if life.trend.step(row_db, LAYOUT):
            life.measure(0 * row_db, LAYOUT, standing)
        life.note(standing)
        outlooks.append(life.outlook(None, standing, Limits(), None))
    return outlooks


def test_run_in_and_spikes_leave_health_alone():
    tracker = Life()
    levels_db = np.concatenate([np.linspace(0, -6, 100), np.full(300, -6.0)])
    levels_db[150::40] += 20
    outlooks = live(tracker, levels_db)
    assert min(outlook.health for outlook in outlooks) > 0.95
    assert {(o.remaining_s, o.reason[:19]) for o in outlooks} == {(None, "no damage has begun")}


@pytest.mark.parametrize("step_s", [10, 86_400])
def test_the_interval_closes_in_on_a_failure_at_any_time_scale(step_s):
    tracker = Life()
    live(tracker, np.zeros(300), step_s)
    growing_db = 1 / np.linspace(1, 21**-0.5, 200) ** 2 - 1
    outlooks = live(tracker, growing_db, step_s, standing=DAMAGE)
    assert "has not grown" in outlooks[0].reason
    for steps_left in (100, 50, 20):
        p10, p50, p90 = outlooks[-1 - steps_left].quantiles_s
        assert p10 < steps_left * step_s < p90
        assert p50 == pytest.approx(steps_left * step_s, rel=0.5)
    assert outlooks[-1].health < 0.8 * 0.2


def test_damage_that_smooths_over_does_not_read_as_healed():
    tracker = Life()
    live(tracker, np.zeros(100))
    *_, last = live(tracker, [*np.linspace(0, 8, 50), *[8] * 100, *[1] * 100], standing=DAMAGE)
    assert last.health < 0.8 * 0.65


def test_damage_that_was_there_from_the_start_is_not_full_health():
    alarming = [DAMAGE[0].model_copy(update={"severity": "alarm"})]
    last = [live(Life(), np.zeros(50), standing=s)[-1] for s in (DAMAGE, alarming)]
    assert [outlook.health for outlook in last] == pytest.approx([0.8, 0.5], abs=0.02)


def test_the_state_keeps_its_size_and_a_restart_changes_nothing():
    tracker, stored = Life(), TypeAdapter(Life)
    live(tracker, np.zeros(50))
    young = len(stored.dump_json(tracker))
    live(tracker, np.linspace(0, 5, 3000), standing=DAMAGE)
    saved = stored.dump_json(tracker)
    assert len(saved) < 1.2 * young
    restarted = stored.validate_json(saved)
    later_db = np.linspace(5, 9, 30)
    assert live(restarted, later_db, standing=DAMAGE) == live(tracker, later_db, standing=DAMAGE)


def test_stops_do_not_count_and_a_repair_starts_anew(built_in):
    machine = Machine()
    monitor = Monitor(machine.asset, built_in)
    for number, rpm in enumerate([None] * 6 + [0] * 4 + [None] * 3):
        machine.position = number * 600 * RATE_HZ
        (last,) = monitor.push(machine.block(1, rpm=rpm))
    assert last.life.running_s == pytest.approx((5 + 2) * 600 + 2)
    monitor.forget()
    assert (monitor.outlook().running_s, monitor.outlook().health) == (0, 1)


def test_a_fast_broad_rise_is_an_alarm_but_a_start_from_rest_is_not(built_in):
    machine = Machine(MOTOR | {"delays": {"learning_s": 0, "change_s": 0}})
    monitor = Monitor(machine.asset, built_in)
    monitor.push(machine.block(40, rpm=0))
    running = monitor.push(machine.block(120))
    assert {a.verdict.state for a in running} == {"learning", "healthy"}
    assert running[-1].life.health > 0.9
    last = monitor.push(machine.block(25, gain=3.2))[-1]
    assert (last.verdict.state, last.verdict.findings[0].evidence.kind) == (
        "alarm",
        "growth",
    )


def test_a_changing_speed_gives_about_the_life_that_a_steady_one_does(built_in):
    machine, medians_s = Simulated(pool_s=4), []
    for speeds in ([1780, 1780], [1780, 1650]):
        rig = Rig(built_in, machine)
        for number in range(40):
            rig.monitor.report_speed(rpm := speeds[number % 2])
            severity = max(0, number - 18) / 30
            rig.run(40, machine.seconds("outer_race", rpm=rpm, severity=severity), every_s=4)
        medians_s.append(rig.life.remaining_s.p50)
    assert medians_s[1] == pytest.approx(medians_s[0], rel=0.4)


def test_a_named_faults_own_line_moves_the_life(built_in):
    machine = Simulated(pool_s=4)
    rig = Rig(built_in, machine).learn()
    for severity in np.linspace(0.2, 1, 12):
        rig.run(60, machine.seconds("imbalance", severity=severity), every_s=5)
    assert (rig.verdict.fault, rig.life.basis) == ("imbalance", "trend")


def test_the_agent_publishes_life_and_carries_it_over_a_restart(broker, subscriber, tmp_path):
    fault = {"fault": "outer_race", "start_s": 20, "grow_s": 60, "severity": 1}
    with AgentProcess(tmp_path, broker.url, {"fan": simulated(pace=30, faults=[fault])}) as agent:
        assert subscriber.expect("fan/life", remaining_s=None)["reason"]
        life = subscriber.expect("fan/life", basis="trend")
        assert life["remaining_s"]["p10"] < life["remaining_s"]["p50"] < life["remaining_s"]["p90"]
        agent.stop()
        subscriber.expect("/status", online=False)
        subscriber.messages.clear()
        agent.start()
        assert subscriber.expect("fan/life")["running_s"] > life["running_s"]
