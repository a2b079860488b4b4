"""What the benchmarks share."""

import argparse
import contextlib
import io
import json
import os
import tempfile
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gearwatch import cli
from tests.machines import QUICK_TRAINING, write_data_set, write_table


def parser_with_data(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="see docs/benchmarks.md")
    return parser


def run_for_json(*words):
    """Run a gearwatch command in this process, and return its JSON lines."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if cli.main([str(word) for word in words]):
            raise SystemExit(f"gearwatch {' '.join(map(str, words))} failed")
    return [json.loads(line) for line in output.getvalue().splitlines() if line[:1] == "{"]


def print_table(header, rows):
    for cells in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    print()


def print_means(header, results):
    """`results` maps each row's title to its values for each seed."""
    print_table(
        header,
        [[title, *(f"{v:.3g}" for v in np.mean(runs, axis=0))] for title, runs in results.items()],
    )


def copy_of(rows, path, **changes):
    """A table of these rows at `path`; each change is a function of the row."""
    cells = [
        row.cells | {"file": row.entry.file.resolve()} | {k: f(row) for k, f in changes.items()}
        for row in rows
    ]
    return write_table(path, cells)


def quickly_trained(machine):
    """A bundle with a site head of the usual size."""
    from trainer.settings import TrainingSettings
    from trainer.site.pipeline import train

    with tempfile.TemporaryDirectory() as folder:
        table = write_data_set(Path(folder), machine, "train", seconds=4)
        return train(table, "benchmark", TrainingSettings.model_validate(QUICK_TRAINING)).bundle


class Usage(NamedTuple):
    """A process's, from Linux's /proc."""

    at_s: float
    cpu_s: float
    memory_mb: float
    peak_mb: float
    open_files: int
    threads: int

    @classmethod
    def of(cls, pid):
        folder = Path(f"/proc/{pid}")
        status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
        memory_mb, peak_mb = (int(status[name].split()[0]) / 1000 for name in ("VmRSS", "VmHWM"))
        cpu_s = sum(map(int, (folder / "stat").read_text().split()[13:15])) / os.sysconf(
            "SC_CLK_TCK"
        )
        files = len(list((folder / "fd").iterdir()))
        return cls(time.monotonic(), cpu_s, memory_mb, peak_mb, files, int(status["Threads"]))

    def share_since(self, earlier):
        return (self.cpu_s - earlier.cpu_s) / (self.at_s - earlier.at_s)
