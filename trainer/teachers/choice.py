"""The teachers by name."""

from collections.abc import Callable
from typing import Protocol

import torch

from trainer.examples.windows import Examples, TrainingJob
from trainer.teachers.attention import train_attention_teacher
from trainer.teachers.bilstm import train_bilstm_teacher
from trainer.teachers.committee import train_committee
from trainer.teachers.manifold import train_manifold_teacher


class Teacher(Protocol):
    def logits(self, examples: Examples) -> torch.Tensor:
        """(examples, classes), on the training device."""


TEACHERS: dict[str, Callable[[TrainingJob], Teacher]] = {
    "committee": train_committee,
    "attention": train_attention_teacher,
    "bilstm": train_bilstm_teacher,
    "manifold": train_manifold_teacher,
}
