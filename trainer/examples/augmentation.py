"""Varying a window as speed, mounting and plant noise would."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
from scipy.ndimage import uniform_filter1d

from firmware_bridge.samples import Floats
from trainer.examples.clips import Clip
from trainer.settings import AugmentationSettings

_COLOURING_KNOTS = 8
_RESONANCE_DRIFT = 0.005
_FLOOR_BINS = 32
_STROKE_SPREAD = 0.03
_QUIET_SNR_DB = 15.0


@dataclass(frozen=True)
class Variant:
    samples: Floats
    rpm: float | None
    noisy: bool = False


def augmented_window(
    clip: Clip, settings: AugmentationSettings, rng: np.random.Generator
) -> Variant:
    length = clip.window_length
    change = rng.uniform(-settings.speed_change, settings.speed_change)
    # Playing more or fewer samples in the same time changes the speed.
    taken = scipy.fft.next_fast_len(round(length * (1 + change)))
    if clip.length >= taken:
        start = clip.start + int(rng.integers(clip.length - taken + 1))
        samples = clip.recording.read(start, start + taken)
    else:
        samples = clip.recording.read(clip.start, clip.stop)
        samples = np.pad(samples, ((0, 0), (0, taken - clip.length)), "wrap")
    bins = scipy.fft.rfft(samples - samples.mean(axis=1, keepdims=True))
    bins *= _resonances_restored(np.abs(bins), taken / length * rng.normal(1, _RESONANCE_DRIFT))
    bins *= _colouring(bins.shape, settings.colouring_db, rng)
    samples = scipy.fft.irfft(bins, length) * np.float32(rng.choice([-1, 1]))
    snr_db = np.inf
    if rng.random() < settings.noisy_share:
        snr_db = rng.uniform(*settings.noise_snr_db)
        noise_rms = samples.std(axis=1, keepdims=True) * np.float32(10 ** (-snr_db / 20))
        samples += noise_rms * rng.standard_normal(samples.shape, np.float32)
    rpm = clip.entry.rpm and clip.entry.rpm * taken / length
    return Variant(samples, rpm, snr_db < _QUIET_SNR_DB)


def augmented_stroke(clip: Clip, rng: np.random.Generator) -> Variant:
    """A little slower or faster, and stronger or weaker; noise or colour would make it a fault."""
    samples = clip.recording.read(clip.start, clip.stop)
    length = max(16, round(clip.length * rng.normal(1, _STROKE_SPREAD)))
    # Repeating or leaving out samples keeps a ripple, which interpolation would smooth away.
    taken = np.linspace(0, clip.length - 1, length).round().astype(int)
    return Variant(samples[:, taken] * np.float32(rng.normal(1, _STROKE_SPREAD)), clip.entry.rpm)


def _resonances_restored(magnitudes: Floats, speed_ratio: float) -> Floats:
    """The gain that moves the floor back: tones follow the shaft, but the housing rings as ever."""
    floors = uniform_filter1d(np.log(magnitudes + np.float32(1e-20)), _FLOOR_BINS, axis=1)
    sources = np.minimum(np.arange(floors.shape[1]) * speed_ratio, floors.shape[1] - 1)
    return np.asarray(np.exp(floors[:, sources.round().astype(np.intp)] - floors))


def _colouring(shape: tuple[int, ...], most_db: float, rng: np.random.Generator) -> Floats:
    """A smooth random gain over frequency for each channel."""
    knots = 10 ** (rng.normal(0, rng.uniform(0, most_db), (shape[0], _COLOURING_KNOTS)) / 20)
    places = np.linspace(0, _COLOURING_KNOTS - 1, shape[1])
    return np.array([np.interp(places, range(_COLOURING_KNOTS), row) for row in knots], np.float32)
