"""The classifiers that gearwatch is compared with. Each sees one second of the first channel."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, product

import numpy as np
import torch
from scipy import signal, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from firmware_bridge.machine.bearings import Bearing
from trainer.examples.augmentation import augmented_window
from trainer.examples.clips import load_clips
from trainer.scores import Confusion
from trainer.settings import AugmentationSettings

FRAME = 2048
HIGHEST_RATE_HZ = 12_800
AUGMENTATIONS = {
    "none": None,
    "noise": AugmentationSettings(speed_change=0, colouring_db=0),
    "speed": AugmentationSettings(noisy_share=0, colouring_db=0),
    "colouring": AugmentationSettings(noisy_share=0, speed_change=0),
    "all": AugmentationSettings(),
}
SCALES = {"raw": lambda x: x, "standardised": lambda x: x / x.std(axis=-1, keepdims=True)}


@dataclass
class Second:
    samples: np.ndarray
    rate_hz: float
    rpm: float | None
    bearing: Bearing | None
    label: str

    @classmethod
    def of(cls, clip, samples, rpm, rate_hz):
        ratio = Fraction(round(rate_hz), round(clip.recording.sample_rate_hz))
        samples = signal.resample_poly(samples[0] - samples[0].mean(), *ratio.as_integer_ratio())
        samples = samples[: round(rate_hz)].astype(np.float32)
        return cls(samples, rate_hz, rpm, clip.entry.bearing, clip.label)


def recorded_seconds(clips, rate_hz):
    return [
        Second.of(clip, clip.recording.read(at, at + clip.window_length), clip.entry.rpm, rate_hz)
        for clip in clips
        for at in clip.start + clip.window_length * np.arange(clip.windows)
    ]


def augmented_seconds(clips, rate_hz, settings, count, rng):
    """Varied by the trainer's own code, in equal numbers of each class."""
    classes = [[c for c in clips if c.label == label] for label in sorted({c.label for c in clips})]
    drawn = [own[n % len(own)] for own in classes for n in range(count // len(classes))]
    variants = ((clip, augmented_window(clip, settings, rng)) for clip in drawn)
    return [Second.of(clip, own.samples, own.rpm, rate_hz) for clip, own in variants]


def labels_of(seconds):
    return [second.label for second in seconds]


def score_peers(training, tests, seed, count, names):
    """Each peer's balanced accuracy, raw and standardised, with each augmentation."""
    rng, clips = np.random.default_rng(seed), load_clips(training)
    rate_hz = min(clips[0].recording.sample_rate_hz, HIGHEST_RATE_HZ)
    recorded = recorded_seconds(clips, rate_hz)
    sets = {
        title: recorded + (augmented_seconds(clips, rate_hz, own, count, rng) if own else [])
        for title, own in AUGMENTATIONS.items()
    }
    held = {name: recorded_seconds(load_clips(test), rate_hz) for name, test in tests.items()}
    scores = {protocol: {} for protocol in tests}
    for name, inputs in product(names, SCALES):
        peer = PEERS[name](SCALES[inputs], list(chain(*sets.values())), seed)
        questions = {protocol: peer.inputs(seconds) for protocol, seconds in held.items()}
        for title, seconds in sets.items():
            peer.fit(seconds)
            for protocol, seconds in held.items():
                said = list(peer.predict(questions[protocol]))
                confusion = Confusion.of(labels_of(seconds), said)
                scores[protocol][f"{name}, {inputs}, {title}"] = confusion.balanced_accuracy
    return scores


class Peer:
    def __init__(self, scale, _training, seed):
        self.scale, self.seed, self.rng = scale, seed, np.random.default_rng(seed)

    def inputs(self, seconds):
        """Each second's frames, as (frames, 1, FRAME)."""
        whole = (second.samples[: len(second.samples) // FRAME * FRAME] for second in seconds)
        return [self.scale(samples.reshape(-1, 1, FRAME)) for samples in whole]


class Forest(Peer):
    """200 trees on five time statistics and envelope peaks at each fault frequency's harmonics."""

    def fit(self, seconds):
        self.forest = RandomForestClassifier(200, random_state=self.seed, class_weight="balanced")
        self.forest.fit(self.inputs(seconds), labels_of(seconds))

    def predict(self, inputs):
        return self.forest.predict(inputs)

    def inputs(self, seconds):
        x = self.scale(np.array([second.samples for second in seconds]))
        rms = x.std(axis=1)
        shapes = stats.kurtosis(x, axis=1), stats.skew(x, axis=1), np.abs(x).max(axis=1) / rms
        rows = np.column_stack([rms, np.ptp(x, axis=1), *shapes])
        if not seconds[0].bearing:
            return rows
        high = signal.sosfilt(signal.butter(4, 500, "high", fs=seconds[0].rate_hz, output="sos"), x)
        spectra = np.abs(np.fft.rfft(np.abs(signal.hilbert(high)))) / x.shape[1]
        return np.hstack([rows, list(map(self._peaks, spectra, seconds))])

    @staticmethod
    def _peaks(spectrum, second):
        bearing = second.bearing
        orders = np.outer((bearing.bpfo, bearing.bpfi, 2 * bearing.bsf, bearing.ftf), range(1, 6))
        lines_hz = orders.ravel() * second.rpm / 60
        return [spectrum[int(0.98 * hz) : int(1.02 * hz) + 2].max() for hz in lines_hz]


class MiniRocketRidge(Peer):
    FEWEST_FRAMES = 600

    def __init__(self, scale, training, seed):
        from aeon.transformations.collection.convolution_based import MiniRocket

        super().__init__(scale, training, seed)
        self.transform = MiniRocket(random_state=seed).fit(np.concatenate(super().inputs(training)))

    def fit(self, seconds):
        # Augmented seconds overlap, so a frame of each says as much as all its frames do.
        each = max(1, self.FEWEST_FRAMES // len(seconds))
        frames = [self.rng.permutation(own)[:each] for own in super().inputs(seconds)]
        ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10), class_weight="balanced")
        self.ridge = make_pipeline(StandardScaler(with_mean=False), ridge)
        features = self.transform.transform(np.concatenate(frames))
        self.ridge.fit(features, np.repeat(labels_of(seconds), [len(own) for own in frames]))

    def predict(self, inputs):
        return self.ridge.predict(inputs)

    def inputs(self, seconds):
        return [self.transform.transform(own).mean(axis=0) for own in super().inputs(seconds)]


class Wdcnn(Peer):
    """A wide first kernel and four small ones (Zhang et al., Sensors 17:425)."""

    STEPS = 600
    CONVOLUTIONS = (
        (1, 16, 64, 16, 24),
        (16, 32, 3, 1, 1),
        (32, 64, 3, 1, 1),
        (64, 64, 3, 1, 1),
        (64, 64, 3, 1, 0),
    )

    def fit(self, seconds):
        torch.set_num_threads(1)
        torch.manual_seed(self.seed)
        self.classes, numbers = np.unique(labels_of(seconds), return_inverse=True)
        layers = []
        # These are one-dimensional, but PyTorch's images with the channels last are far quicker.
        for inputs, outputs, kernel, stride, padding in self.CONVOLUTIONS:
            layers += [nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, padding))]
            layers += [nn.BatchNorm2d(outputs), nn.MaxPool2d((1, 2)), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(192, 100), nn.BatchNorm1d(100), nn.ReLU()]
        layers = [nn.Unflatten(1, (1, 1)), *layers, nn.Linear(100, len(self.classes))]
        self.network = nn.Sequential(*layers).to(memory_format=torch.channels_last)
        optimiser = torch.optim.Adam(self.network.parameters(), 1e-3, fused=True)
        samples = np.array([second.samples for second in seconds], np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(samples, FRAME, axis=1)
        for _ in range(self.STEPS):
            rows, starts = self.rng.integers(windows.shape[:2], size=(64, 2)).T
            frames = self.scale(windows[rows, starts])
            optimiser.zero_grad()
            logits = self.network(torch.from_numpy(frames[:, None]))
            nn.functional.cross_entropy(logits, torch.from_numpy(numbers[rows])).backward()
            optimiser.step()
        self.network.eval()

    @torch.no_grad()
    def predict(self, inputs):
        scores = [self.network(torch.from_numpy(own)).softmax(1).mean(0) for own in inputs]
        return self.classes[torch.stack(scores).argmax(1).numpy()]


PEERS = {"Forest": Forest, "MiniRocket": MiniRocketRidge, "WDCNN": Wdcnn}
