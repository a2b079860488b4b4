"""The analyst's spectra and pictures, against signals and machines that are known."""

import numpy as np
import pytest
import scipy.signal

from agent.captures.machine import machine_of
from agent.messages.asset import Verdict
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.machine.kinematics import Kinematics
from gearwatch.pages.machine_picture import part_state, picture_of
from gearwatch.pages.spectra import Signal
from tests.machines import GEARBOX, RATE_HZ, Machine, noise, tone
from tests.rigs import real


@pytest.mark.parametrize("frequency_hz", [107, 107.125, 107.375, 107.5, 2999.9])
@pytest.mark.parametrize("seconds", [1, 5])
def test_a_tone_reads_its_rms_wherever_it_lies_between_bins(frequency_hz, seconds):
    signal = Signal(tone(frequency_hz, 2, seconds=seconds)[0], RATE_HZ, 1.0)
    for lines in (signal.acceleration, signal.acceleration.thinned(1000)):
        assert lines.peak(0, 6400)[1] == pytest.approx(np.sqrt(2), rel=0.02)
    mm_s = np.sqrt(2) * 9806.65 / (2 * np.pi * frequency_hz)
    assert signal.velocity(5).peak(0, 6400) == pytest.approx((frequency_hz, mm_s), rel=0.02)


def test_the_envelope_is_of_the_chosen_band_alone():
    low, high = (
        tone(c, seconds=3) * (1 + tone(m, 0.5, seconds=3)) for c, m in ((3000, 107), (5000, 31))
    )
    signal = Signal((low + 2 * high)[0], RATE_HZ, 1.0)
    for band_hz, line_hz, carrier_g in (((2500, 3500), 107, 1), ((4500, 5500), 31, 2)):
        lines, mean_g = signal.envelope(band_hz)
        expected = line_hz, 0.5 * carrier_g / np.sqrt(2), carrier_g
        assert (*lines.peak(2, 500), mean_g) == pytest.approx(expected, rel=0.02)


def test_a_real_outer_race_has_the_envelope_that_scipy_gives():
    samples = np.load(real("cwru/130.npy")).ravel().astype(np.float32)
    band = scipy.signal.butter(12, (2000, 5000), "bandpass", fs=12_000, output="sos")
    envelope = np.abs(scipy.signal.hilbert(scipy.signal.sosfiltfilt(band, samples)))
    hz, power = scipy.signal.welch(envelope, 12_000, "flattop", 12_000, scaling="spectrum")
    lines, _ = Signal(samples, 12_000, 1.0).envelope((2000, 5000))
    assert lines.peak(2, 500) == pytest.approx((hz[power.argmax()], power.max() ** 0.5), rel=0.02)


def test_a_synchronous_average_keeps_its_own_gear_alone():
    turn_hz, teeth = 29.7, 31
    own = tone(teeth * turn_hz, seconds=3) + tone(5 * turn_hz, 0.5, seconds=3)
    others = tone(1234.5, seconds=3) + noise(rms=0.5, shape=own.shape)
    signal = Signal((own + others)[0], RATE_HZ, 1.0)
    turn, turns = signal.synchronous_average(1.01 * teeth * turn_hz, teeth)
    peaks = 2 * np.abs(np.fft.rfft(turn, norm="forward"))
    assert (turns, *peaks[[teeth, 5]]) == pytest.approx((29, 1, 0.5), rel=0.03)
    assert np.delete(peaks, [teeth, 5]).max() < 0.05


def test_a_picture_has_every_part_that_a_finding_can_name_and_none_on_another():
    asset = AssetSettings(
        rpm=1480,
        drivetrain=[
            {"shaft": "motor", "bearings": {"drive_end": "6309", "fan_end": "6205"}},
            {"shaft": "fan", "from": "motor", "belt": {"driving_mm": 160, "driven_mm": 250}},
            {"shaft": "lay", "from": "motor", "teeth": "23:61", "bearings": {"left": "6207"}},
            {
                "shaft": "arm",
                "from": "lay",
                "planetary": {"sun": 20, "planet": 31, "ring": 82, "planets": 3},
            },
        ],
    )
    shapes = picture_of(machine_of(asset), Verdict(state="healthy", rpm=1480)).shapes
    nameable = {signature.component for signature in Kinematics.of(asset).signatures}
    assert {shape.component for shape in shapes} >= nameable
    places = [(shape.x, shape.y) for shape in shapes if shape.kind != "shaft"]
    assert len(set(places)) == len(places)


def test_a_part_that_could_not_be_checked_is_not_shown_as_sound(built_in):
    machine = Machine(GEARBOX)
    first, *_, later = Monitor(machine.asset, built_in).push(machine.block(8))
    assert part_state(first.verdict, "input.drive_end") == "healthy"
    assert part_state(first.verdict, "output.load") == "unchecked"
    assert part_state(later.verdict, "output.load") == "healthy"
