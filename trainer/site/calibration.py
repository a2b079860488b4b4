"""What is fitted after the networks: temperature, thresholds, and the tie to the portable head."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from agent.models.site_head import tied_fault
from firmware_bridge.machine.kinematics import FAULTS
from firmware_bridge.samples import Floats
from firmware_bridge.tables.table import HEALTHY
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


def fault_shares(examples: Examples, classes: tuple[str, ...]) -> tuple[tuple[float, ...], ...]:
    """Per class, how often the portable head sees each fault, and last none.

    Classes tied to one built-in fault share a row, so it is the site head that tells them apart.
    """
    families = [tied_fault(label) or label for label in classes]
    rows = []
    for family in families:
        members = [number for number, other in enumerate(families) if other == family]
        seen = examples.portable[np.isin(examples.labels, members) & ~examples.noisy]
        prior = np.full(len(FAULTS) + 1, _STRAY_SHARE)
        if family in FAULTS:
            prior[[FAULTS.index(family), -1]] = 0.7, 0.3
        elif family == HEALTHY:
            prior[-1] = 1.0
        else:
            prior[:] = *[0.5 / len(FAULTS)] * len(FAULTS), 0.5
        shares = _PRIOR_WEIGHT * prior + seen.sum(axis=0) / max(1, len(seen))
        rows.append(tuple((shares / shares.sum()).round(5).tolist()))
    return tuple(rows)
