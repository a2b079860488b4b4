"""Balanced accuracy of the exported student on every protocol, with one default recipe."""

import multiprocessing
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from agent.models.bundle import parse_bundle
from agent.models.model import Model
from agent.runtimes.onnx_runtime import OnnxRuntime
from benchmarks.common import parser_with_data, print_table
from benchmarks.peers import PEERS, score_peers
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import read_table
from tests.machines import write_table
from trainer.evaluation import evaluate
from trainer.examples.clips import load_clips
from trainer.examples.windows import TrainingJob
from trainer.loop import choose_device, in_batches
from trainer.settings import TrainingSettings
from trainer.site.pipeline import train
from trainer.site.student import train_student

PROTOCOLS = ("new-load", "new-speed", "scarce-faults", "new-bearing", "new-machine", "gearbox")
NOISE_SNR_DB = -4.0
PARTS = ("Student", "Student alone", "Teacher", "Built-in")


def write_noisy_copy(table, folder):
    rng, rows = np.random.default_rng(0), []
    for number, row in enumerate(read_table(table)):
        whole = open_recording(row.entry.model_copy(update={"start_s": 0.0, "end_s": None}))
        samples = whole.read()[0]
        noise = samples.std() * 10 ** (-NOISE_SNR_DB / 20) * rng.standard_normal(samples.shape)
        np.save(folder / f"{number}.npy", samples + noise)
        rows.append(row.cells | {"file": f"{number}.npy"})
    return write_table(folder / "noisy.csv", rows)


def with_few_labels(table, folder):
    """One second of each fault is labelled, and the rest of its recording is not."""
    rows = []
    for row in read_table(table):
        cells = row.cells | {"file": row.entry.file.resolve()}
        is_sound = row.entry.label == "healthy"
        rows += [cells] if is_sound else [cells | {"end_s": 1}, cells | {"start_s": 1, "label": ""}]
    return write_table(folder / "few-labels.csv", rows)


def score_gearwatch(training, tests, seed, teacher):
    started, settings = time.process_time(), TrainingSettings(seed=seed, teacher={"name": teacher})
    trained = train(training, "benchmark", settings)
    seconds = time.process_time() - started
    model, scores = Model(parse_bundle(trained.bundle, "benchmark")), {}
    job = TrainingJob(trained.examples, trained.maker.layout, settings, choose_device(), "")
    alone = train_student(job, None).cpu()
    student = OnnxRuntime(model.bundle.networks["site"].onnx)
    for protocol, test in tests.items():
        examples = trained.maker.plain(load_clips(test), "test windows")
        logits = {
            "Student": torch.from_numpy(student.predict(examples.vectors)[:, :-1]),
            "Student alone": in_batches(alone, torch.from_numpy(examples.vectors)),
            "Teacher": trained.teacher.logits(examples),
        }
        scores[protocol] = {
            "gearwatch": evaluate(model, test).predictions.confusion.balanced_accuracy,
            **{
                n: trained.maker.confusion(v, examples).balanced_accuracy for n, v in logits.items()
            },
            "kB": len(trained.bundle) / 1000,
            "s": seconds,
        }
        if seed == 0:
            confusion = evaluate(Model.load(), test).predictions.confusion
            scores[protocol]["Built-in"] = confusion.balanced_accuracy
    return scores


def run_job(job):
    scorer, training, tests, seed, *options = job
    scores = scorer(training, tests, seed, *options)
    print(training.parent.name, training.name, seed, dict(scores), file=sys.stderr, flush=True)
    return seed, scores


def main():
    parser = parser_with_data(__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3, help="0 leaves the peers out")
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=PEERS)
    parser.add_argument("--peer-examples", type=int, default=600, help="augmented seconds")
    parser.add_argument("--only", nargs="+", default=PROTOCOLS, choices=PROTOCOLS)
    parser.add_argument("--teacher", default="committee")
    parser.add_argument("--processes", type=int, default=2)
    arguments = parser.parse_args()
    results = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    with tempfile.TemporaryDirectory() as folder:
        jobs = []
        for protocol in arguments.only:
            for training in sorted((arguments.data / "protocols" / protocol).glob("*-train.csv")):
                tests = {protocol: training.with_name(training.name.replace("-train", "-test"))}
                if protocol == "new-load":
                    tests["noise"] = write_noisy_copy(tests[protocol], Path(folder))
                jobs += [
                    (score_gearwatch, training, tests, s, arguments.teacher)
                    for s in range(arguments.seeds)
                ]
                jobs += [
                    (score_peers, training, tests, s, arguments.peer_examples, arguments.peers)
                    for s in range(arguments.peer_seeds)
                ]
                if protocol == "new-load":
                    few = with_few_labels(training, Path(folder)), {"few-labels": tests[protocol]}
                    jobs += [
                        (score_gearwatch, *few, s, arguments.teacher)
                        for s in range(arguments.seeds)
                    ]
        with multiprocessing.get_context("spawn").Pool(arguments.processes) as pool:
            for seed, scores in pool.imap(run_job, jobs):
                for protocol, by_name in scores.items():
                    for name, score in by_name.items():
                        results[protocol][name][seed].append(score)
    header = ["Protocol", "gearwatch (lowest to highest seed)", *PARTS, *PEERS, "kB", "s"]
    print_table(header, [table_row(protocol, scores) for protocol, scores in results.items()])


def table_row(protocol, scores):
    def by_seed(name):
        return np.array([np.mean(folds) for folds in scores[name].values()] or [np.nan])

    own = 100 * by_seed("gearwatch")
    tried = [[name for name in scores if name.startswith(peer)] or [peer] for peer in PEERS]
    best = [max(names, key=lambda name: by_seed(name).mean()) for names in tried]
    return [
        protocol,
        f"{own.mean():.1f} ({own.min():.1f} to {own.max():.1f})",
        *(f"{100 * by_seed(name).mean():.1f}" for name in PARTS),
        *(f"{100 * by_seed(name).mean():.1f} ({name.partition(', ')[2]})" for name in best),
        *(f"{by_seed(name).mean():.0f}" for name in ("kB", "s")),
    ]


if __name__ == "__main__":
    main()
