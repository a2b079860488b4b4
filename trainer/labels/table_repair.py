"""Repairing the labels of a data-set table, row by row."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from PyEMD import EMD

from agent.features.site import SiteLayout
from agent.features.window import Features
from firmware_bridge.machine.drivetrain import Geometry
from firmware_bridge.machine.kinematics import Kinematics
from trainer.examples.clips import Clip, layout_for
from trainer.labels.repairer import LabelRepairer
from trainer.progress import progress

SAMPLE_POINTS = 5000

_MOST_SAMPLES_PER_ROW = 40
_AGREEING_SHARE = 0.75

MODES = 5

# Sifting to convergence takes four times as long, and hardly moves a statistic.
_SIFTINGS = 4
_TINY = 1e-12


@dataclass(frozen=True)
class Samples:
    features: NDArray[np.float64]
    rows: NDArray[np.int64]
    starts_s: NDArray[np.float64]


@dataclass(frozen=True)
class Repair:
    label: str
    confidence: float
    reason: str
    odd_windows_s: list[float]


def cut_samples(clips: list[Clip]) -> Samples:
    """Stretches of 5,000 points at the table's lowest rate; of a long recording, an even few."""
    layout, places = layout_for(clips), []
    for row, clip in enumerate(clips):
        length = round(SAMPLE_POINTS * clip.recording.sample_rate_hz / layout.sample_rate_hz)
        length = clip.length if layout.strokes else min(clip.length, length)
        starts = range(0, clip.length - length + 1, length)
        places += [
            (row, at, length) for at in starts[:: 1 + (len(starts) - 1) // _MOST_SAMPLES_PER_ROW]
        ]
    features = Parallel(-1)(
        delayed(_features)(
            clips[row].recording.read(at, at + length), clips[row].recording.sample_rate_hz, layout
        )
        for row, at, length in progress(places, "decomposing")
    )
    recordings = [clips[row].recording for row, _, _ in places]
    starts_s = [
        (r.first_sample + at) / r.sample_rate_hz
        for r, (_, at, _) in zip(recordings, places, strict=True)
    ]
    return Samples(np.array(features), np.array([place[0] for place in places]), np.array(starts_s))


def _features(
    samples: NDArray[np.float32], rate_hz: float, layout: SiteLayout
) -> NDArray[np.float64]:
    """The method's statistics, and the agent's spectrum, which tells apart what they cannot."""
    features = Features.of(samples, rate_hz, Kinematics.of(Geometry()), None).resampled(
        layout.sample_rate_hz
    )
    spectra = layout.vector(features)[:, : layout.bands * (2 if layout.strokes else 1)]
    return np.concatenate([mode_statistics(features.spectrum.centred), spectra.ravel()])


def repair_rows(clips: list[Clip], samples: Samples, seed: int) -> list[Repair]:
    given = np.array([clip.label for clip in clips])
    repairer = LabelRepairer(n_jobs=-1, random_state=seed)
    (units,) = progress([_labelling_units(clips)], "weighing the labels")
    repairer.fit(samples.features, given[samples.rows], units[samples.rows])
    by_row = np.split(np.arange(len(samples.rows)), np.flatnonzero(np.diff(samples.rows)) + 1)
    return [
        _decide(clip.label, repairer, own, samples.starts_s[own])
        for clip, own in zip(clips, by_row, strict=True)
    ]


def _labelling_units(clips: list[Clip]) -> NDArray[np.str_]:
    """A file with one label was labelled at once, and is right or wrong as a whole."""
    labels_of = defaultdict(set)
    for clip in clips:
        labels_of[clip.entry.file].add(clip.label)
    return np.array(
        [
            str(c.entry.file) if len(labels_of[c.entry.file]) == 1 else f"row {n}"
            for n, c in enumerate(clips)
        ]
    )


def _decide(
    given: str, repairer: LabelRepairer, own: NDArray[np.int64], starts_s: NDArray[np.float64]
) -> Repair:
    votes, chances = repairer.labels_[own], repairer.probabilities_[own].mean(axis=0)
    names, counts = np.unique(votes, return_counts=True)
    favourite, count = str(names[counts.argmax()]), int(counts.max())
    label = favourite if count >= _AGREEING_SHARE * len(own) else given
    confidence = float(chances[repairer.classes_ == label][0])
    if label != given:
        reason = f"changed: {count} of {len(own)} windows look like {label}"
    elif favourite != given:
        reason = f"kept, but doubtful: {count} of {len(own)} windows look like {favourite}"
    elif not repairer.checked_[own].any():
        reason = "kept unchecked: fewer than three recordings have this label"
    else:
        reason = f"kept: {count} of {len(own)} windows agree"
    return Repair(label, confidence, reason, starts_s[votes != favourite].tolist())


def mode_statistics(samples: NDArray[np.float32]) -> NDArray[np.float64]:
    """Map (channels, samples) to (channels * 120,)."""
    rows = np.zeros((len(samples), 1 + MODES, samples.shape[1]))
    for own, signal in zip(rows, samples.astype(np.float64), strict=True):
        own[0], spread = signal, signal.std()
        if spread > 0:
            sifter = EMD(FIXE=_SIFTINGS)
            sifter.emd((signal - signal.mean()) / spread, max_imf=MODES)
            modes = sifter.get_imfs_and_residue()[0][:MODES]
            own[1 : 1 + len(modes)] = spread * modes
    return _time_statistics(rows.reshape(-1, samples.shape[1])).ravel()


def _time_statistics(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """The source's list is lost; these are the customary ones. Sizes are taken as logarithms."""
    size, mean = np.abs(rows), rows.mean(axis=1)
    spread, rms = rows.std(axis=1) + _TINY, np.sqrt((rows**2).mean(axis=1)) + _TINY
    peak, mean_size = size.max(axis=1) + _TINY, size.mean(axis=1) + _TINY
    root_size = np.sqrt(size).mean(axis=1) ** 2 + _TINY
    standard = (rows - mean[:, None]) / spread[:, None]
    squared, slope = standard * standard, np.diff(standard, axis=1)
    quartiles = np.quantile(rows, [0.25, 0.5, 0.75], axis=1)
    sizes = [
        rms,
        spread,
        peak,
        mean_size,
        root_size,
        np.ptp(rows, axis=1),
        quartiles[2] - quartiles[0],
    ]
    ratios = [peak / rms, peak / mean_size, peak / root_size, rms / mean_size]
    moments = [(squared**2).mean(axis=1), (squared**3).mean(axis=1), slope.std(axis=1)]
    signed = [mean / rms, quartiles[1] / rms, (squared * standard).mean(axis=1)]
    signed += [
        standard.max(axis=1),
        standard.min(axis=1),
        np.diff(standard > 0, axis=1).mean(axis=1),
    ]
    return np.stack([*np.log(np.array([*sizes, *ratios, *moments]) + _TINY), *signed], axis=1)
