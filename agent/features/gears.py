"""Each gear's synchronous average, and the indicators that analysts trend from it."""

from functools import cache, partial

import numpy as np

from agent.features.spectrum import Bins, Spectrum, quick_length_from
from agent.features.speed import Speed
from firmware_bridge.machine.kinematics import Kinematics

# Four turns halve the noise, and fewer would leave the indicators to chance.
_FEWEST_AVERAGES = 4
_SIDEBAND_PAIRS = 3
_TAPS = np.arange(-3, 5)[:, None]


def gear_indicators(
    spectrum: Spectrum, speed: Speed, kinematics: Kinematics
) -> dict[str, dict[str, float]]:
    """By gear, the worst channel's indicators."""
    indicators = {}
    # The two gears of a middle shaft share their average.
    average_at = cache(partial(synchronous_harmonics, spectrum))
    for mesh in kinematics.meshes:
        mesh_hz = mesh.order * speed.shaft_hz * speed.ratios[mesh.drive]
        for gear, teeth in zip(mesh.gear_orders, mesh.gear_teeth, strict=True):
            if mesh_hz / teeth * spectrum.duration_s >= _FEWEST_AVERAGES:
                harmonics = average_at(round(mesh_hz / teeth, 9))
                if harmonics.shape[1] > teeth + _SIDEBAND_PAIRS and teeth > _SIDEBAND_PAIRS:
                    indicators[gear] = _indicators(harmonics, teeth)
    return indicators


def synchronous_harmonics(spectrum: Spectrum, turn_hz: float) -> Bins:
    """The transform of the mean over all turns, (channels, harmonics), as complex amplitudes.

    Averaging by the turn keeps only the multiples of its rate, so they are read straight from the
    window's transform, through a Hann window that is centred on each.
    """
    step = turn_hz * spectrum.duration_s
    exact = step * np.arange(int((spectrum.bins.shape[1] - len(_TAPS)) / step))
    below = exact.astype(np.intp)
    # On a bin, the window's transform is 0 over 0.
    fractions = np.clip(exact - below, 1e-4, 1 - 1e-4).astype(np.float32)
    offsets = fractions - _TAPS.astype(np.float32)
    taps = spectrum.bins.take(below + _TAPS, axis=1)
    taps *= 1 / (offsets * (1 - offsets * offsets))
    # The sine of the window's transform and the shift of its centre are the same at every tap.
    sines, cosines = np.sin(np.pi * fractions), np.cos(np.pi * fractions)
    harmonics: Bins = taps.sum(axis=1)
    harmonics *= 2 / np.pi * sines * (cosines - 1j * sines)
    harmonics[:, 0] = 0
    return harmonics


def _indicators(harmonics: Bins, teeth: int) -> dict[str, float]:
    family = np.abs(harmonics[:, teeth - _SIDEBAND_PAIRS : teeth + _SIDEBAND_PAIRS + 1]) + 1e-12
    sideband_ratio = family.sum(axis=1) / family[:, _SIDEBAND_PAIRS] - 1
    # The residual lacks the shaft and mesh tones; FM4's difference signal, first sidebands too.
    residual, difference = both = np.array([harmonics, harmonics])
    residual[:, :3] = residual[:, ::teeth] = difference[:, :3] = difference[:, ::teeth] = 0
    difference[:, teeth - 1 :: teeth] = difference[:, teeth + 1 :: teeth] = 0
    both *= 1 / (np.abs(residual).max(axis=1, keepdims=True) + 1e-20)
    squared = np.fft.irfft(both, quick_length_from(2 * harmonics.shape[1])) ** 2
    kurtoses = (squared * squared).mean(axis=2) / (squared.mean(axis=2) ** 2 + 1e-30)
    residual_kurtosis, fm4 = kurtoses.max(axis=1).tolist()
    return {
        "sideband_ratio": round(float(sideband_ratio.max()), 3),
        "residual_kurtosis": round(residual_kurtosis, 2),
        "fm4": round(fm4, 2),
    }
