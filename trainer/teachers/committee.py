"""The default teacher: several wide networks of the student's kind, whose errors partly cancel."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agent.features.site import STEP_WIDTH
from trainer.examples.scaling import Scaling
from trainer.examples.windows import Examples, TrainingJob
from trainer.loop import balanced_batches, fit, in_batches

_MEMBERS = 6
_STEP_CODE = 8
_DROPOUT = 0.2
_RATE_FACTOR = 3.0


class _Layers(nn.Module):
    """A linear layer for each member, from (members, rows, inputs)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter((2 * torch.rand(_MEMBERS, inputs, outputs) - 1) / inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(_MEMBERS, 1, outputs))

    def forward(self, rows: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, rows, self.weight)


class Committee(nn.Module):
    def __init__(self, scaling: Scaling, classes: int, width: int) -> None:
        super().__init__()
        layout = scaling.layout
        self.scaling = scaling
        self.spectrum = nn.Linear(2 * layout.bands, _MEMBERS * width)
        self.orders = nn.Linear(2 * layout.order_cells, _MEMBERS * width)
        self.steps = nn.Linear(STEP_WIDTH, _MEMBERS * _STEP_CODE)
        sizes = [layout.channels * code for code in (width, width, _STEP_CODE)]
        self.view_heads = nn.ModuleList(_Layers(size, classes) for size in sizes)
        self.head = nn.Sequential(_Layers(sum(sizes), width), nn.ReLU(), _Layers(width, classes))

    def votes(self, vectors: Tensor) -> Tensor:
        """Logits as (heads, members, rows, classes): of all views together, and then of each."""
        spectra, orders, steps = self.scaling(vectors)
        shared = self.spectrum(spectra), self.orders(orders), self.steps(steps).relu().mean(2)
        codes = [c.relu().unflatten(2, (_MEMBERS, -1)).movedim(2, 0).flatten(2) for c in shared]
        codes = [functional.dropout(code, _DROPOUT, self.training) for code in codes]
        by_view = (head(code) for head, code in zip(self.view_heads, codes, strict=True))
        return torch.stack([self.head(torch.cat(codes, dim=2)), *by_view])

    def forward(self, vectors: Tensor) -> Tensor:
        return self.votes(vectors)[0].mean(0)

    def logits(self, examples: Examples) -> Tensor:
        return in_batches(self, torch.from_numpy(examples.vectors).to(self.steps.bias.device))


def train_committee(job: TrainingJob) -> Committee:
    examples, layout, settings, device, title = job
    torch.manual_seed(settings.seed)
    scaling, classes = Scaling(layout, examples.vectors), int(examples.labels.max()) + 1
    committee = Committee(scaling, classes, settings.teacher.width).to(device)
    vectors = torch.from_numpy(examples.vectors).to(device)
    labels = torch.from_numpy(examples.labels).to(device)

    def loss_of(batch: Tensor, _done: float) -> Tensor:
        votes = committee.votes(vectors[batch]).flatten(0, 2)
        return functional.cross_entropy(votes, labels[batch].repeat(len(votes) // len(batch)))

    rng = np.random.default_rng(settings.seed)
    batches = balanced_batches(examples.labels, settings.batch_size, rng)
    steps = settings.teacher.epochs * max(1, len(examples) // settings.batch_size)
    return fit(committee, loss_of, batches, steps, title, _RATE_FACTOR * settings.learning_rate)
