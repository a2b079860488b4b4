"""Scores of predicted labels against true ones."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from firmware_bridge.machine.faults import HEALTHY
from firmware_bridge.samples import Floats


@dataclass(frozen=True)
class Confusion:
    counts: Counter[tuple[str, str]]
    """Windows by true and predicted label."""

    @classmethod
    def of(cls, truth: list[str], predicted: list[str]) -> "Confusion":
        return cls(Counter(zip(truth, predicted, strict=True)))

    @property
    def true_labels(self) -> list[str]:
        return sorted({true for true, _ in self.counts})

    @property
    def all_labels(self) -> list[str]:
        return sorted({label for pair in self.counts for label in pair})

    def windows(self, label: str) -> int:
        return sum(count for (true, _), count in self.counts.items() if true == label)

    def recall(self, label: str) -> float:
        return self.counts[label, label] / self.windows(label)

    def f1(self, label: str) -> float:
        claimed = sum(count for (_, said), count in self.counts.items() if said == label)
        return 2 * self.counts[label, label] / (self.windows(label) + claimed)

    @property
    def balanced_accuracy(self) -> float:
        return sum(map(self.recall, self.true_labels)) / len(self.true_labels)

    @property
    def false_alarm_rate(self) -> float | None:
        """The share of healthy windows given another label."""
        return 1 - self.recall(HEALTHY) if self.windows(HEALTHY) else None

    def to_json(self) -> dict[str, Any]:
        return {
            "balanced_accuracy": self.balanced_accuracy,
            "false_alarm_rate": self.false_alarm_rate,
            "classes": {
                label: {
                    "windows": self.windows(label),
                    "recall": self.recall(label),
                    "f1": self.f1(label),
                    "predicted_as": {s: n for (t, s), n in self.counts.items() if t == label},
                }
                for label in self.true_labels
            },
        }


@dataclass(frozen=True)
class Predictions:
    """What a model made of each labelled window."""

    truth: list[str]
    said: list[str]
    confidence: list[float]
    embeddings: Floats
    """(windows, any width), or no rows unless they were asked for."""

    @property
    def confusion(self) -> Confusion:
        return Confusion.of(self.truth, self.said)
