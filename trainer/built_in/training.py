"""Rebuilds the built-in model: `python -m trainer.built_in.training`."""

import argparse
import logging
import multiprocessing
import os
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from agent.features import impact_lines, tone_lines
from agent.models.bundle import BUILT_IN_PATH
from agent.models.card import ModelCard, PortableCard
from export.bundle_writer import pack_bundle, write_bundle
from export.onnx_network import export_network
from firmware_bridge.machine.faults import FAULTS
from trainer.built_in.examples import SimulatedWindow, simulate_windows
from trainer.loop import choose_device, fit, in_batches, random_batches
from trainer.progress import progress

DEFAULT_MACHINES = 30_000

_WIDTH = 96
_BATCH_ROWS = 512
_PASSES = 40
# A real housing lifts one harmonic and drops the next by several decibels.
_JITTER = {"height": 0.25, "depth": 0.15}
_OTHER_JITTER, _TONE_JITTER = 0.08, 0.04
_RANKING_MARGIN = 0.5
_HELD_OUT_SHARE = 0.1
# Well above even odds, since a sound machine that looks faulty does so in every window.
_THRESHOLD = 0.85


def simulate(machines: int, seed: int) -> list[SimulatedWindow]:
    seeds = range(seed * machines, (seed + 1) * machines)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool() as pool:
        made = pool.imap(simulate_windows, seeds, chunksize=50)
        runs = zip(progress(seeds, "simulating"), made, strict=True)
        return [window for _, windows in runs for window in windows]


def train_built_in(windows: list[SimulatedWindow], seed: int) -> bytes:
    device = choose_device()
    torch.manual_seed(seed)
    held = round(_HELD_OUT_SHARE * len(windows))
    rows, present = _stack(windows[held:], device)
    network = nn.Sequential(
        nn.Linear(rows.shape[1], _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, _WIDTH),
        nn.ReLU(),
        nn.Linear(_WIDTH, 1),
    ).to(device)

    rivals = torch.from_numpy(_rivals(windows[held:])).to(device)

    sizes = [_JITTER.get(name.split()[0], _OTHER_JITTER) for name in impact_lines.COLUMNS]
    sizes = [0.0] * len(FAULTS) + sizes + [_TONE_JITTER] * len(tone_lines.COLUMNS)
    jitter = torch.tensor(sizes, device=device)

    def loss_of(batch: Tensor, _done: float) -> Tensor:
        # Jitter keeps the network from leaning on details that only simulated rows have.
        pairs = rows[torch.stack([batch, rivals[batch]])]
        own, rival = network(pairs + jitter * torch.randn_like(pairs))
        # The agent drops a row that a likelier one explains, so such a row need only rank lower.
        logits = torch.where(rivals[batch, None] < 0, own, own - rival + _RANKING_MARGIN)
        return nn.functional.binary_cross_entropy_with_logits(logits, present[batch])

    rng, weights = np.random.default_rng(seed), np.concatenate([w.weights for w in windows[held:]])
    shown = np.flatnonzero(rng.random(len(weights)) < weights)
    batches = (shown[batch] for batch in random_batches(len(shown), _BATCH_ROWS, rng))
    fit(
        network,
        loss_of,
        batches,
        _PASSES * len(shown) // _BATCH_ROWS,
        "training",
        learning_rate=4e-3,
    )

    card = ModelCard(
        name="built-in",
        portable=PortableCard(threshold=_THRESHOLD),
        provenance={
            "gearwatch": version("gearwatch"),
            "trained_on": f"{len(windows)} simulated windows",
            "seed": seed,
        },
        scores=_scores(network, windows[:held], device),
    )
    return pack_bundle(card, {"portable": export_network(network, rows.cpu().numpy())})


def _stack(windows: list[SimulatedWindow], device: torch.device) -> tuple[Tensor, Tensor]:
    rows = np.concatenate([window.rows for window in windows])
    present = np.concatenate([window.present for window in windows]).astype(np.float32)
    return torch.from_numpy(rows).to(device), torch.from_numpy(present[:, None]).to(device)


def _rivals(windows: list[SimulatedWindow]) -> NDArray[np.intp]:
    """`explained_by`, counted over the stacked rows."""
    starts = np.cumsum([0, *(len(window.rows) for window in windows)])
    return np.concatenate(
        [
            np.where(window.explained_by < 0, -1, window.explained_by + start)
            for window, start in zip(windows, starts, strict=False)
        ]
    )


def _scores(
    network: nn.Module, windows: list[SimulatedWindow], device: torch.device
) -> dict[str, float]:
    rows, present = _stack(windows, device)
    named = (in_batches(network, rows).sigmoid() >= _THRESHOLD).cpu()
    by_window = zip(named.split([len(window.rows) for window in windows]), windows, strict=True)
    false_windows = [bool(own.any()) for own, window in by_window if window.healthy]
    return {
        "simulated_recall": round(float(named[present.cpu() > 0].float().mean()), 4),
        "simulated_false_windows": round(float(np.mean(false_windows)), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Rebuild the built-in model.")
    parser.add_argument("-o", "--output", type=Path, default=BUILT_IN_PATH)
    parser.add_argument("--machines", type=int, default=DEFAULT_MACHINES)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    content = train_built_in(simulate(arguments.machines, arguments.seed), arguments.seed)
    model = write_bundle(arguments.output, content)
    print(f"{arguments.output}: {model.card.portable}, {model.card.scores}")


if __name__ == "__main__":
    main()
