"""Each gear's synchronous average, and the indicators that analysts trend from it."""

import numpy as np

from agent.features.spectrum import Spectrum, quick_length_from
from agent.features.speed import Speed
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats

# Four turns halve the noise, and fewer would leave the indicators to chance.
_FEWEST_AVERAGES = 4
_SIDEBAND_PAIRS = 3
_TAPS = np.arange(-3, 5)[:, None]


def gear_indicators(
    spectrum: Spectrum, speed: Speed, kinematics: Kinematics
) -> dict[str, dict[str, float]]:
    """By gear, the worst channel's indicators."""
    indicators = {}
    for mesh in kinematics.meshes:
        mesh_hz = mesh.order * speed.shaft_hz * speed.ratios[mesh.drive]
        for gear, teeth in zip(mesh.gear_orders, mesh.gear_teeth, strict=True):
            if mesh_hz / teeth * spectrum.duration_s >= _FEWEST_AVERAGES:
                harmonics = synchronous_harmonics(spectrum, mesh_hz / teeth)
                if harmonics.shape[1] > teeth + _SIDEBAND_PAIRS and teeth > _SIDEBAND_PAIRS:
                    indicators[gear] = _indicators(harmonics, teeth)
    return indicators


def synchronous_harmonics(spectrum: Spectrum, turn_hz: float) -> np.ndarray:
    """The transform of the mean over all turns, (channels, harmonics), as complex amplitudes.

    Averaging by the turn keeps only the multiples of its rate, so they are read straight from the
    window's transform, through a Hann window that is centred on each.
    """
    step = turn_hz * spectrum.duration_s
    exact = step * np.arange(int((spectrum.bins.shape[1] - len(_TAPS)) / step))
    bins = np.abs(exact.astype(np.intp) + _TAPS)
    offsets = exact - bins
    hann = np.sinc(offsets) + (np.sinc(offsets - 1) + np.sinc(offsets + 1)) / 2
    weights = 2 * hann * np.exp(-1j * np.pi * offsets)
    harmonics: np.ndarray = (spectrum.bins[:, bins] * weights).sum(axis=1)
    harmonics[:, 0] = 0
    return harmonics


def _indicators(harmonics: np.ndarray, teeth: int) -> dict[str, float]:
    amplitudes = np.abs(harmonics) + 1e-12
    family = amplitudes[:, teeth - _SIDEBAND_PAIRS : teeth + _SIDEBAND_PAIRS + 1]
    sideband_ratio = family.sum(axis=1) / amplitudes[:, teeth] - 1
    points = quick_length_from(2 * harmonics.shape[1])
    # The residual lacks the shaft and mesh tones; FM4's difference signal, first sidebands too.
    harmonics[:, :3] = harmonics[:, ::teeth] = 0
    residual = np.fft.irfft(harmonics, points)
    harmonics[:, teeth - 1 :: teeth] = harmonics[:, teeth + 1 :: teeth] = 0
    difference = np.fft.irfft(harmonics, points)
    return {
        "sideband_ratio": round(float(sideband_ratio.max()), 3),
        "residual_kurtosis": _worst_kurtosis(residual),
        "fm4": _worst_kurtosis(difference),
    }


def _worst_kurtosis(signals: Floats) -> float:
    squared = signals.astype(np.float64) ** 2
    return round(float(((squared**2).mean(axis=1) / (squared.mean(axis=1) ** 2 + 1e-60)).max()), 2)
