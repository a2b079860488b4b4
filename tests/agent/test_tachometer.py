import numpy as np
import pytest

from agent.features.gears import synchronous_harmonics
from agent.features.spectrum import Spectrum
from agent.features.tachometer import Pulses
from agent.monitoring.monitor import Monitor
from firmware_bridge.resampling import between_samples
from firmware_bridge.simulation.simulator import Condition
from tests.machines import GEARBOX, RATE_HZ, RPM, Machine, noise

WITH_TACHOMETER = GEARBOX | {"tachometer": {"channel": 1, "pulses_per_turn": 2}}


def with_pulses(machine, samples):
    pulses = 5.0 * (2 * machine.simulator.turns % 1 < 0.2) + noise(rms=0.05)[0]
    return machine.as_block(np.vstack([samples, pulses]).astype(np.float32))


def test_noise_holds_no_pulses():
    assert Pulses.find(noise()[0]) is None
    assert Pulses.find(np.zeros(1000, np.float32)) is None


def test_order_tracking_turns_a_sweep_into_a_tone():
    turns = np.cumsum(np.linspace(25, 35, RATE_HZ)) / RATE_HZ
    pulses = Pulses.find(np.sin(2 * np.pi * turns).astype(np.float32))
    tracked = pulses.order_tracked(np.sin(2 * np.pi * 20 * turns)[None].astype(np.float32))
    power = np.abs(np.fft.rfft(tracked[0] * np.hanning(RATE_HZ))) ** 2
    line = round(20 * pulses.rate_hz(RATE_HZ))
    assert power[line - 2 : line + 3].sum() > 0.97 * power.sum()


@pytest.mark.parametrize("cycles_a_sample", [0.01, 0.1, 0.25, 0.35])
def test_reading_between_samples_adds_nothing_above_minus_55_db(cycles_a_sample):
    positions = np.random.default_rng(0).uniform(20, 980, 500)
    wave, wanted = (np.sin(2 * np.pi * cycles_a_sample * at) for at in (np.arange(1000), positions))
    read = between_samples(wave[None].astype(np.float32), positions)[0]
    assert np.std(read - wanted) < 10 ** (-55 / 20) * np.std(wanted)


def test_synchronous_averaging_keeps_only_what_turns_with_the_gear():
    period, positions = 200.37, np.arange(RATE_HZ)
    samples = np.sin(2 * np.pi * 7 * positions / period) + np.sin(0.31 * positions)
    spectrum = Spectrum.of(samples[None].astype(np.float32), RATE_HZ)
    average = np.fft.irfft(synchronous_harmonics(spectrum, RATE_HZ / period)[0], 200) * 100
    np.testing.assert_allclose(average, np.sin(2 * np.pi * 7 * np.arange(200) / 200), atol=0.05)


def test_a_fault_is_named_while_the_speed_ramps(built_in):
    machine = Machine(WITH_TACHOMETER)
    monitor = Monitor(machine.asset, built_in)
    broken = {machine.kinematics.find("broken_tooth", "input.gear_31"): 0.7}
    machine.samples(1, rpm=1500)
    for rpm in (1700, 1900, 2100, 2300):
        samples = machine.simulator.read(1, Condition(rpm, severities=broken))
        (last,) = monitor.push(with_pulses(machine, samples))
    assert last.window.rpm == pytest.approx(2200, rel=0.01)
    assert [(f.fault, f.component) for f in last.verdict.findings] == [
        ("broken_tooth", "input.gear_31")
    ]


def test_gear_indicators_single_out_the_damaged_gear(built_in):
    machine = Machine(WITH_TACHOMETER)
    monitor = Monitor(machine.asset, built_in)
    sound, broken = (
        monitor.push(with_pulses(machine, machine.samples(1, *faults)))[0]
        .window.overall_levels()
        .gears
        for faults in ((), [("broken_tooth", "output.gear_70")])
    )
    for indicator in ("fm4", "residual_kurtosis", "sideband_ratio"):
        assert broken["output.gear_70"][indicator] > 1.5 * sound["output.gear_70"][indicator]
    assert broken["output.gear_70"]["fm4"] > broken["input.gear_31"]["fm4"]


def test_a_silent_tachometer_is_a_stop_only_if_the_machine_is_quiet_too(built_in):
    machine = Machine(WITH_TACHOMETER)
    monitor = Monitor(machine.asset, built_in)
    for _ in range(4):
        monitor.push(with_pulses(machine, machine.samples(1)))
    for rpm, state in ((0, "stopped"), (RPM, "sensor_fault")):
        samples = np.vstack([machine.samples(15, rpm=rpm), noise(shape=(1, 15 * machine.rate_hz))])
        assert monitor.push(machine.as_block(samples))[-1].verdict.state == state
