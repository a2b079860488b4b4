"""The compact encoder that runs on the device, and its distillation from a teacher."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agent.features.site import STEP_WIDTH
from trainer.examples.scaling import Scaling
from trainer.examples.windows import TrainingJob
from trainer.loop import balanced_batches, fit

_VIEW_CODE = 32
_STEP_CODE = 8
_DROPOUT = 0.1
_RATE_OVER_TEACHERS = 3.0


class Student(nn.Module):
    """A small encoder for each view: spectrum, orders, and frame statistics with GAFs.

    Channels share the encoders. In training each view must also name the class by itself, or the
    easiest would crowd out the one that still holds at another speed or under noise.
    """

    def __init__(self, scaling: Scaling, classes: int, width: int) -> None:
        super().__init__()
        layout = scaling.layout
        self.scaling = scaling
        self.spectrum = nn.Linear(2 * layout.bands, _VIEW_CODE)
        self.orders = nn.Linear(2 * layout.order_cells, _VIEW_CODE)
        self.steps = nn.Linear(STEP_WIDTH, _STEP_CODE)
        sizes = [layout.channels * code for code in (_VIEW_CODE, _VIEW_CODE, _STEP_CODE)]
        self.view_heads = nn.ModuleList(nn.Linear(size, classes) for size in sizes)
        self.head = nn.Sequential(
            nn.Linear(sum(sizes), width), nn.ReLU(), nn.Linear(width, classes)
        )

    def encode(self, vectors: Tensor) -> list[Tensor]:
        spectra, orders, steps = self.scaling(vectors)
        codes = self.spectrum(spectra), self.orders(orders), self.steps(steps).relu().mean(2)
        return [functional.dropout(c.relu().flatten(1), _DROPOUT, self.training) for c in codes]

    def embed(self, vectors: Tensor) -> Tensor:
        hidden: Tensor = self.head[0](torch.cat(self.encode(vectors), dim=1))
        return hidden.relu()

    def forward(self, vectors: Tensor) -> Tensor:
        logits: Tensor = self.head[2](self.embed(vectors))
        return logits


def train_student(job: TrainingJob, teacher_logits: Tensor | None) -> Student:
    """With no teacher's logits, the same student learns from the labels alone."""
    examples, layout, settings, device, title = job
    torch.manual_seed(settings.seed)
    classes = int(examples.labels.max()) + 1
    student = Student(Scaling(layout, examples.vectors), classes, settings.student.width).to(device)
    vectors = torch.from_numpy(examples.vectors).to(device)
    labels = torch.from_numpy(examples.labels).to(device)
    temperature, weight = settings.student.temperature, settings.student.teacher_weight

    def loss_of(batch: Tensor, _done: float) -> Tensor:
        codes = student.encode(vectors[batch])
        logits = student.head(torch.cat(codes, dim=1))
        loss = functional.cross_entropy(logits, labels[batch])
        if teacher_logits is not None:
            soft_labels = (teacher_logits[batch] / temperature).softmax(dim=1)
            imitation = functional.cross_entropy(logits / temperature, soft_labels)
            loss = (1 - weight) * loss + weight * temperature**2 * imitation
        for head, code in zip(student.view_heads, codes, strict=True):
            loss = loss + functional.cross_entropy(head(code), labels[batch])
        return loss

    rng = np.random.default_rng(settings.seed)
    batches = balanced_batches(examples.labels, settings.batch_size, rng)
    steps = settings.student.epochs * max(1, len(examples) // settings.batch_size)
    rate = _RATE_OVER_TEACHERS * settings.learning_rate
    return fit(student, loss_of, batches, steps, title, rate)
