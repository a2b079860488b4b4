"""The classifiers that gearwatch is compared with. Each sees one second of the first channel."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import torch
from scipy import signal, stats
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import Entry, read_table

FRAME = 2048
HIGHEST_RATE_HZ = 12_800


@dataclass
class Second:
    samples: np.ndarray
    rate_hz: float
    entry: Entry


def read_seconds(table, rate_hz=None, hop_s=1.0):
    seconds = []
    for row in read_table(table):
        recording = open_recording(row.entry)
        rate = rate_hz or min(recording.sample_rate_hz, HIGHEST_RATE_HZ)
        ratio = Fraction(round(rate), round(recording.sample_rate_hz))
        samples = signal.resample_poly(recording.read()[0], ratio.numerator, ratio.denominator)
        starts = range(0, len(samples) - round(rate) + 1, round(hop_s * rate))
        seconds += [Second(samples[at : at + round(rate)], rate, row.entry) for at in starts]
    return seconds


def with_noise(samples, snr_db, rng):
    return samples + samples.std() * 10 ** (-snr_db / 20) * rng.standard_normal(samples.shape)


def frames_of(second):
    frames = second.samples[: len(second.samples) // FRAME * FRAME].reshape(-1, FRAME)
    return stats.zscore(frames, axis=1).astype(np.float32)[:, None]


class Forest:
    """200 trees on five time statistics and envelope peaks at each fault frequency's harmonics."""

    def fit(self, seconds, labels, seed):
        self.forest = RandomForestClassifier(200, random_state=seed)
        self.forest.fit([self._features(second) for second in seconds], labels)

    def predict(self, seconds):
        return self.forest.predict([self._features(second) for second in seconds])

    @staticmethod
    def _features(second):
        x, entry = second.samples - second.samples.mean(), second.entry
        rms = x.std()
        row = [rms, np.ptp(x), stats.kurtosis(x), stats.skew(x), np.abs(x).max() / rms]
        if bearing := entry.bearing:
            high = signal.sosfilt(signal.butter(4, 500, "high", fs=second.rate_hz, output="sos"), x)
            spectrum = np.abs(np.fft.rfft(np.abs(signal.hilbert(high)))) / len(x)
            for order in (bearing.bpfo, bearing.bpfi, 2 * bearing.bsf, bearing.ftf):
                lines = order * entry.rpm / 60 * np.arange(1, 6)
                row += [spectrum[int(0.98 * hz) : int(1.02 * hz) + 2].max() for hz in lines]
        return row


class MiniRocketRidge:
    def fit(self, seconds, labels, seed):
        from aeon.transformations.collection.convolution_based import MiniRocket

        frames = [frames_of(second) for second in seconds]
        self.transform = MiniRocket(random_state=seed).fit(np.concatenate(frames))
        ridge = RidgeClassifierCV(alphas=np.logspace(-3, 3, 10))
        self.ridge = make_pipeline(StandardScaler(with_mean=False), ridge)
        features = self.transform.transform(np.concatenate(frames))
        self.ridge.fit(features, np.repeat(labels, [len(own) for own in frames]))

    def predict(self, seconds):
        transformed = (self.transform.transform(frames_of(second)) for second in seconds)
        return self.ridge.predict([features.mean(axis=0) for features in transformed])


class Wdcnn:
    """A wide first kernel and four small ones (Zhang et al., Sensors 17:425)."""

    STEPS = 600

    def fit(self, seconds, labels, seed):
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        self.classes, numbers = np.unique(labels, return_inverse=True)
        layers = []
        for shape in ((1, 16, 64, 16, 24), (16, 32, 3, 1, 1), (32, 64, 3, 1, 1), (64, 64, 3, 1, 1)):
            layers += [nn.Conv1d(*shape), nn.BatchNorm1d(shape[1]), nn.ReLU(), nn.MaxPool1d(2)]
        layers += [nn.Conv1d(64, 64, 3), nn.BatchNorm1d(64), nn.ReLU(), nn.MaxPool1d(2)]
        layers += [nn.Flatten(), nn.Linear(192, 100), nn.BatchNorm1d(100), nn.ReLU()]
        self.network = nn.Sequential(*layers, nn.Linear(100, len(self.classes)))
        optimiser = torch.optim.Adam(self.network.parameters(), 1e-3)
        samples = np.array([second.samples for second in seconds], np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(samples, FRAME, axis=1)
        for _ in range(self.STEPS):
            rows = rng.integers(len(samples), size=64)
            frames = stats.zscore(windows[rows, rng.integers(windows.shape[1], size=64)], axis=1)
            optimiser.zero_grad()
            logits = self.network(torch.from_numpy(frames[:, None]))
            nn.functional.cross_entropy(logits, torch.from_numpy(numbers[rows])).backward()
            optimiser.step()
        self.network.eval()

    @torch.no_grad()
    def predict(self, seconds):
        scores = [self.network(torch.from_numpy(frames_of(s))).softmax(1).mean(0) for s in seconds]
        return self.classes[torch.stack(scores).argmax(1).numpy()]


PEERS = {"Forest": Forest, "MiniRocket": MiniRocketRidge, "WDCNN": Wdcnn}
