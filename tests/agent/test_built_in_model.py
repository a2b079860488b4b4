import numpy as np
import pytest

from agent.features.window import Features
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from tests.machines import GEARBOX, MOTOR, RPM, Machine

PLANETARY = {
    "rpm": 2400,
    "drivetrain": [
        {"shaft": "motor"},
        {"shaft": "arm", "from": "motor", "planetary": {"sun": 23, "planet": 31, "ring": 85}},
    ],
}


def verdict_on(model, machine, *faults, asset=None, seconds=5, **options):
    asset = AssetSettings.model_validate(asset) if asset else machine.asset
    block = machine.block(seconds, *faults, **options)
    return Monitor(asset, model, learns=False).push(block)[-1].verdict


def named(verdict):
    return {(finding.fault, finding.component) for finding in verdict.findings}


@pytest.mark.parametrize(
    ("asset", "part"),
    [
        (GEARBOX, ("inner_race", "input.drive_end")),
        (GEARBOX, ("outer_race", "output.load")),
        (GEARBOX, ("ball", "input.drive_end")),
        (GEARBOX, ("cage", "input.drive_end")),
        (GEARBOX, ("broken_tooth", "output.gear_70")),
        (GEARBOX, ("gear_wear", "input-output.mesh")),
        (GEARBOX, ("imbalance", "input")),
        (GEARBOX, ("misalignment", "output")),
        (GEARBOX, ("looseness", "input")),
        (PLANETARY, ("broken_tooth", "arm.sun")),
        (PLANETARY, ("broken_tooth", "arm.planet")),
    ],
)
def test_each_fault_is_named_on_its_component_with_the_speed_2_percent_off(built_in, asset, part):
    stated = asset | {"rpm": asset["rpm"] * 1.02}
    machines = [Machine(asset, seed) for seed in range(5)]
    verdicts = [named(verdict_on(built_in, m, part, asset=stated, severity=0.8)) for m in machines]
    assert verdicts.count({part}) >= 4


def test_two_faults_at_once(built_in):
    parts = {("outer_race", "input.drive_end"), ("imbalance", "output")}
    assert named(verdict_on(built_in, Machine(GEARBOX), *parts)) == parts


@pytest.mark.parametrize("seed", range(6))
def test_sound_machines_are_healthy(built_in, seed):
    assert verdict_on(built_in, Machine(GEARBOX, seed)).state == "healthy"


def test_evidence_points_at_the_line_and_the_channel(built_in):
    machine = Machine()
    samples = np.vstack([machine.samples(5), machine.samples(5, "outer_race")])
    results = Monitor(machine.asset, built_in).push(machine.as_block(samples))
    (finding,) = results[-1].verdict.findings
    assert finding.channel == 1
    assert finding.evidence.frequency_hz == pytest.approx(3.585 * RPM / 60, rel=0.02)
    assert finding.evidence.order == pytest.approx(3.585, rel=0.02)
    assert finding.evidence.over_floor_db > 12


@pytest.mark.parametrize("asset", [{"rpm": RPM}, MOTOR | {"bearing": "ZA2115", "rpm": RPM}])
def test_plain_impacts_with_missing_or_wrong_geometry_are_unknown(built_in, asset):
    verdict = verdict_on(built_in, Machine(), "inner_race", asset=asset)
    assert (verdict.state, verdict.fault) == ("warning", "unknown")


@pytest.mark.parametrize("rate_hz", [12_823, 26_667])
def test_a_rate_with_large_prime_factors_changes_no_verdict(built_in, rate_hz):
    machine = Machine(rate_hz=rate_hz)
    features = Features.of(machine.samples(1, "outer_race"), rate_hz, machine.kinematics, 1780)
    ((suspect, _),) = built_in.predict([features])[0].named
    assert suspect.lines_hz[0] / suspect.shaft_hz == pytest.approx(3.585, rel=0.015)
    assert features.spectrum.duration_s == pytest.approx(1, abs=0.007)
