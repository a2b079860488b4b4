"""What is fitted after the networks: thresholds, familiarity and the tie to the portable head."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from agent.features.site import SiteLayout
from firmware_bridge.machine.faults import HEALTHY, tied_fault
from firmware_bridge.samples import Floats
from trainer.examples.windows import Examples
from trainer.loop import Labels

DEFAULT_THRESHOLD = 0.5
DEFAULT_FAMILIAR_SIMILARITY = 0.75

# Held-out data is closer to training than new machines are, so it may soften but hardly sharpen.
_TEMPERATURES = np.geomspace(0.7, 8, 40).tolist()
_THRESHOLDS = (0.5, 0.45, 0.55, 0.4, 0.6, 0.35, 0.65, 0.3, 0.7, 0.8, 0.9)
_SIMILARITY_RANGE = (0.7, 0.85)
_SIMILARITY_SLACK = 0.05
_PRIOR_WEIGHT = 0.25
_STRAY_SHARE = 0.004

_BANDS_POOLED = 2
_PROTOTYPES_PER_CLASS = 6
_FEWEST_PROTOTYPES = 24
_MOST_PROTOTYPE_VALUES = 12_000


@dataclass(frozen=True)
class Calibration:
    temperature: float
    thresholds: tuple[float, ...]
    familiar_similarity: float

    @classmethod
    def default(cls, classes: int) -> "Calibration":
        return cls(1.0, (DEFAULT_THRESHOLD,) * classes, DEFAULT_FAMILIAR_SIMILARITY)

    @classmethod
    def fitted(cls, logits: Tensor, similarities: Floats, held_out: Examples) -> "Calibration":
        labels = torch.from_numpy(held_out.labels)
        temperature = min(
            _TEMPERATURES,
            key=lambda t: float(torch.nn.functional.cross_entropy(logits / t, labels)),
        )
        chances = (logits / temperature).softmax(dim=1).numpy()
        thresholds = tuple(
            _best_threshold(chances, held_out.labels, n) for n in range(len(chances.T))
        )
        least_alike = np.quantile(similarities[held_out.quietest], 0.02)
        similarity = float(np.clip(least_alike - _SIMILARITY_SLACK, *_SIMILARITY_RANGE))
        return cls(round(temperature, 3), thresholds, round(similarity, 3))


def _best_threshold(chances: Floats, labels: Labels, label: int) -> float:
    """By F1; ties, and a class with no held-out data, go to the default."""
    true, likeliest = labels == label, chances.argmax(axis=1) == label

    def f1(threshold: float) -> float:
        said = likeliest & (chances[:, label] >= threshold)
        return round(float(2 * (said & true).sum() / max(1, said.sum() + true.sum())), 2)

    return max(_THRESHOLDS, key=f1)


def fault_shares(
    examples: Examples, classes: tuple[str, ...], faults: tuple[str, ...]
) -> tuple[tuple[float, ...], ...]:
    """Per class, how often the portable head sees each fault, and last none.

    Classes tied to one built-in fault share a row, so it is the site head that tells them apart.
    """
    families = [tied_fault(label) or label for label in classes]
    rows = []
    for family in families:
        members = [number for number, other in enumerate(families) if other == family]
        seen = examples.portable[np.isin(examples.labels, members) & ~examples.noisy]
        prior = np.full(len(faults) + 1, _STRAY_SHARE)
        if family in faults:
            prior[[faults.index(family), -1]] = 0.7, 0.3
        elif family == HEALTHY:
            prior[-1] = 1.0
        else:
            prior[:] = *[0.5 / len(faults)] * len(faults), 0.5
        shares = _PRIOR_WEIGHT * prior + seen.sum(axis=0) / max(1, len(seen))
        rows.append(tuple((shares / shares.sum()).round(5).tolist()))
    return tuple(rows)


class Familiarity(nn.Module):
    """The cosine to the nearest prototype: 1 is alike, and white noise, with no shape, is 0."""

    trend: Tensor
    prototypes: Tensor

    def __init__(self, layout: SiteLayout, examples: Examples, seed: int) -> None:
        super().__init__()
        self.layout = layout
        # Level and tilt say little about which machine this is, so both are projected out.
        self.points = layout.bands // _BANDS_POOLED
        trend, _ = np.linalg.qr(np.vander(np.arange(self.points, dtype=float), 2))
        trend *= layout.strokes is None  # in a stroke they say most
        self.register_buffer("trend", torch.tensor(trend, dtype=torch.float32))
        shapes = self._shapes(torch.from_numpy(examples.vectors)).numpy()
        labels = np.unique(examples.labels)
        total = max(_FEWEST_PROTOTYPES, _PROTOTYPES_PER_CLASS * len(labels))
        each = max(2, min(total, _MOST_PROTOTYPE_VALUES // shapes.shape[1]) // len(labels))
        with threadpool_limits(1):
            centres = [_centres(shapes[examples.labels == n], each, seed) for n in labels]
        prototypes = torch.from_numpy(np.concatenate(centres))
        self.register_buffer(
            "prototypes", nn.functional.normalize(prototypes, dim=1).T.contiguous()
        )

    def _shapes(self, vectors: Tensor) -> Tensor:
        layout = self.layout
        means = vectors.reshape(-1, layout.channels, layout.channel_width)[..., : layout.bands]
        pooled = means.reshape(-1, layout.channels, self.points, _BANDS_POOLED).mean(3)
        shapes = (pooled - pooled @ self.trend @ self.trend.T).flatten(1)
        return shapes / ((shapes * shapes).sum(1, keepdim=True) + 1e-6).sqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return (self._shapes(vectors) @ self.prototypes).amax(dim=1, keepdim=True)


def _centres(shapes: np.ndarray, count: int, seed: int) -> np.ndarray:
    count = min(count, len(np.unique(shapes, axis=0)))
    return np.asarray(KMeans(count, n_init=2, random_state=seed).fit(shapes).cluster_centers_)
