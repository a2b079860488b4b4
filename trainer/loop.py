"""The one training loop of every network, shared among the processes that `torchrun` starts."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn

from trainer.progress import progress

Labels = NDArray[np.int64]
ModuleT = TypeVar("ModuleT", bound=nn.Module)

_FINAL_RATE_SHARE = 0.01
_WARM_UP_RATE_SHARE = 0.1
_FEWEST_PER_CLASS = 3
_CHECKS = 20
_PATIENCE_CHECKS = 5


def choose_device() -> torch.device:
    """CUDA where present, set up so that a seed repeats exactly."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # Sums would otherwise depend on the number of cores, which networks this small hardly use.
    torch.set_num_threads(1)
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    network: ModuleT,
    loss_of: Callable[[Tensor, float], Tensor],
    batches: Iterable[Labels],
    steps: int,
    title: str | None,
    learning_rate: float = 1e-3,
    warm_up_share: float = 0.0,
    watched_rows: Tensor | None = None,
) -> ModuleT:
    """AdamW on a cosine schedule. `loss_of` gets a batch's rows and the share of steps done.

    Training stops early once the loss on `watched_rows` has stopped falling. Under `torchrun`,
    the processes share out the batches and average their gradients.
    """
    device = next(network.parameters()).device
    optimiser = torch.optim.AdamW(
        network.parameters(), learning_rate, weight_decay=0.01, fused=True
    )
    rank, processes = _rank_and_count()
    steps, watched_losses = max(1, steps // processes), []
    own_batches = islice(batches, rank, None, processes)
    for step, rows in zip(
        progress(range(steps), title) if title else range(steps), own_batches, strict=False
    ):
        done = step / steps
        optimiser.param_groups[0]["lr"] = learning_rate * _rate_share(done, warm_up_share)
        optimiser.zero_grad()
        if not network.training:
            network.train()
        torch.autograd.backward(loss_of(torch.from_numpy(rows).to(device), done))
        _average([p.grad for p in network.parameters() if p.grad is not None])
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        if watched_rows is not None and step % max(1, steps // _CHECKS) == 0:
            with torch.no_grad():
                network.eval()
                _average([loss := loss_of(watched_rows, done)])
            watched_losses.append(float(loss))
            if len(watched_losses) - 1 - int(np.argmin(watched_losses)) >= _PATIENCE_CHECKS:
                break
    _average([buffer for buffer in network.buffers() if buffer.is_floating_point()])
    return network.eval()


def _rate_share(done: float, warm_up_share: float) -> float:
    if done < warm_up_share:
        return _WARM_UP_RATE_SHARE
    cosine = (1 + math.cos(math.pi * (done - warm_up_share) / (1 - warm_up_share))) / 2
    return _FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * cosine


def random_batches(count: int, size: int, rng: np.random.Generator) -> Iterator[Labels]:
    while True:
        yield rng.integers(0, count, size)


def balanced_batches(labels: Labels, size: int, rng: np.random.Generator) -> Iterator[Labels]:
    """Equal numbers of each class, and at least three, however rare it is."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = max(_FEWEST_PER_CLASS, size // len(members))
    while True:
        yield np.concatenate([rows[rng.integers(0, len(rows), each)] for rows in members])


@torch.no_grad()
def in_batches(network: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    pieces = zip(*(tensor.split(256) for tensor in inputs), strict=True)
    return torch.cat([network(*piece) for piece in pieces])


@contextmanager
def joined() -> Iterator[bool]:
    """Join the other processes, if there are any. Yields whether this one writes the result."""
    if "WORLD_SIZE" not in os.environ:
        yield True
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield distributed.get_rank() == 0
    finally:
        distributed.destroy_process_group()


def _rank_and_count() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def _average(tensors: list[torch.Tensor]) -> None:
    """In place, in one exchange."""
    count = _rank_and_count()[1]
    if count > 1 and tensors:
        flat = nn.utils.parameters_to_vector(tensors) / count
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view_as(tensor))
