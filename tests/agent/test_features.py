from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from agent.features.envelope import PADDING, Envelopes
from agent.features.frames import STATISTICS, Frames
from agent.features.site import SiteLayout
from agent.features.sound import Signal, Sound, sounds_together
from agent.features.spectrum import Spectrum
from agent.features.window import Features
from tests.machines import GEARBOX, RATE_HZ, RPM, Machine, noise, tone

RATES_HZ = st.sampled_from([3200, 12_000, 12_800, 20_480, 48_828, 51_200])


@given(RATES_HZ, st.floats(20, 1200), st.floats(1e-3, 100))
def test_power_sums_to_the_variance(rate_hz, frequency_hz, peak):
    spectrum = Spectrum.of(tone(frequency_hz, peak, rate_hz), rate_hz)
    assert spectrum.power.sum() == pytest.approx(peak**2 / 2, rel=1e-3)


def test_power_agrees_with_scipy():
    samples = noise(shape=(3, RATE_HZ)) + 5
    expected = signal.periodogram(samples.astype(float), RATE_HZ, "hann")[1]
    power = Spectrum.of(samples, RATE_HZ).power
    np.testing.assert_allclose(power[:, 2:-1], expected[:, 2:-1], rtol=2e-3, atol=1e-9)


@given(RATES_HZ, st.floats(20, 900))
def test_velocity_is_acceleration_over_angular_frequency(rate_hz, frequency_hz):
    samples = tone(frequency_hz, 1, rate_hz) + tone(1200, 5, rate_hz) + tone(4, 5, rate_hz)
    expected = 9806.65 / (2 * np.pi * frequency_hz) / np.sqrt(2)
    assert Spectrum.of(samples, rate_hz).velocity_mm_s(10, 1000) == pytest.approx(
        expected, rel=0.01
    )


def test_frame_statistics_agree_with_scipy():
    samples = Machine(channels=2).samples(1, "outer_race")
    centred = samples - samples.mean(axis=1, keepdims=True)
    frames = np.lib.stride_tricks.sliding_window_view(centred.astype(float), 1024, axis=1)[:, ::512]
    moments = {n: stats.moment(frames, n, axis=2, center=0) for n in (2, 3, 4)}
    rms = np.sqrt(moments[2])
    expected = {
        "rms": rms / centred.std(axis=1, keepdims=True),
        "skewness": moments[3] / rms**3,
        "kurtosis": moments[4] / rms**4,
        "crest": np.abs(frames).max(axis=2) / rms,
        "shape": rms / np.abs(frames).mean(axis=2),
    }
    for name, values in zip(
        STATISTICS, np.moveaxis(Frames.of(centred).statistics, 2, 0), strict=True
    ):
        np.testing.assert_allclose(values, expected[name], rtol=1e-3, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("gain", [1e-4, 1.0, 30_000.0])
def test_a_sine_has_its_textbook_statistics_at_any_gain(gain):
    statistics = Frames.of(tone(50, gain)).statistics[0].mean(axis=0)
    expected = [1, 0, 1.5, np.sqrt(2), np.pi / np.sqrt(8)]
    np.testing.assert_allclose(statistics, expected, atol=1e-3)


def test_gramian_fields_agree_with_pyts(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling all of pyts takes half a minute
    image = pytest.importorskip("pyts.image")
    samples = noise()
    frames = np.lib.stride_tricks.sliding_window_view(np.abs(samples[0]), 1024)[::512]
    expected = image.GramianAngularField(16, method="summation").transform(frames.astype(float))
    np.testing.assert_allclose(
        Frames.of(samples).gramian_fields(np.eye(24, dtype="f4"))[0], expected, atol=2e-3
    )


@pytest.mark.parametrize("rate_hz", [3200, 12_800, 51_200])
def test_the_envelope_shows_a_modulation_at_its_rate_and_depth(rate_hz):
    samples = noise(shape=(1, 4 * rate_hz)) * (1 + tone(43, 0.4, rate_hz, seconds=4))
    envelopes = Envelopes.of(Spectrum.of(samples, rate_hz))
    line = envelopes.over_floor_db[0, -1].argmax()
    assert line / (PADDING * 4) == 43
    assert envelopes.depth[0, -1, line] == pytest.approx(0.4, abs=0.05)


def test_the_envelope_agrees_with_scipy_hilbert():
    samples = noise() * (1 + tone(61, 0.5) + tone(107, 0.3))
    envelopes = Envelopes.of(Spectrum.of(samples, RATE_HZ))
    sections = signal.butter(12, envelopes.bands_hz[3], "bandpass", fs=RATE_HZ, output="sos")
    envelope = np.abs(signal.hilbert(signal.sosfiltfilt(sections, samples[0])))
    taper = signal.windows.cosine(RATE_HZ)
    depth = 2 * np.abs(np.fft.rfft((envelope / envelope.mean() - 1) * taper)) / taper.sum()
    lines = np.array([61, 107])
    np.testing.assert_allclose(envelopes.depth[0, 3, PADDING * lines], depth[lines], atol=0.04)


def test_two_beating_gear_tones_do_not_pass_for_impacts():
    samples = noise(rms=0.05) + tone(2000) + tone(2107)
    assert Envelopes.of(Spectrum.of(samples, RATE_HZ)).depth[0, :, PADDING * 107].max() < 0.12


@pytest.mark.parametrize("error", [0.97, 0.99, 1.0, 1.025])
def test_a_stated_speed_is_refined_from_the_signal(error):
    machine = Machine(GEARBOX)
    speed = Features.of(machine.samples(1), RATE_HZ, machine.kinematics, RPM * error).speed
    assert speed.locked
    assert 60 * speed.shaft_hz == pytest.approx(RPM, rel=0.002)


def test_noise_leaves_the_stated_speed_alone():
    speed = Features.of(noise(), RATE_HZ, Machine().kinematics, 1797).speed
    assert (speed.locked, 60 * speed.shaft_hz) == (False, pytest.approx(1797))


def test_site_vector_ignores_gain_offset_and_a_higher_rate():
    machine = Machine(rate_hz=2 * RATE_HZ)
    fast = machine.samples(1, "inner_race")
    layout = SiteLayout(sample_rate_hz=RATE_HZ, channels=1, uses_speed=True)

    def vector(samples, rate_hz):
        return layout.vector(Features.of(samples, rate_hz, machine.kinematics, RPM))

    np.testing.assert_allclose(
        vector(100 * fast + 3, 2 * RATE_HZ), vector(fast, 2 * RATE_HZ), atol=0.05
    )
    slow = vector(signal.resample(fast, RATE_HZ, axis=1), RATE_HZ)
    spectra = slice(2 * layout.bands)
    np.testing.assert_allclose(slow[:, spectra], vector(fast, 2 * RATE_HZ)[:, spectra], atol=0.05)


def test_channels_do_not_affect_each_other():
    machine = Machine(GEARBOX, channels=3)
    samples = machine.samples(1, "ball")
    layout = SiteLayout(sample_rate_hz=RATE_HZ, channels=3, uses_speed=False)
    together = layout.vector(Features.of(samples, RATE_HZ, machine.kinematics, None))
    alone = layout.vector(Features.of(samples[2:], RATE_HZ, machine.kinematics, None))
    np.testing.assert_allclose(together[2:], alone, atol=0.01)


@given(
    st.integers(16, 3000),
    st.sampled_from([25, 1000, 25_600, 200_000]),
    st.sampled_from([None, 3, 1780, 60_000]),
    st.sampled_from([0, 1e-9, 1, 1e8]),
)
def test_any_window_gives_finite_float32_features(length, rate_hz, rpm, rms):
    features = Features.of(
        noise(rms=rms, shape=(2, length)), rate_hz, Machine(GEARBOX).kinematics, rpm
    )
    levels, velocity_mm_s = features.levels, features.spectrum.velocity_mm_s(10, 1000)
    arrays = [
        SiteLayout(sample_rate_hz=rate_hz, channels=2, uses_speed=True).vector(features),
        *(levels.bands_db, levels.floors_db, levels.kurtosis, velocity_mm_s),
        *(span.rows for span in features.evidence),
    ]
    assert all(array.dtype == np.float32 and np.isfinite(array).all() for array in arrays)


def test_a_window_sounds_the_same_alone_and_stacked_with_others():
    drifting = noise(3).cumsum(axis=1)
    windows = [
        Machine(channels=2).samples(1, "outer_race"),
        drifting,
        noise(rms=0),
        noise()[:, :5000],
    ]
    signals = [Signal(own, RATE_HZ, band) for own in windows for band in (1600.0, 3200.0)] * 3
    for one, stacked in zip(signals, sounds_together(signals), strict=True):
        for own, other in zip(chain(*Sound.of(one)), chain(*stacked()), strict=True):
            if isinstance(own, np.ndarray):
                np.testing.assert_allclose(other, own, rtol=1e-3, atol=0.02)
            else:
                assert own == other
