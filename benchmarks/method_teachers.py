"""The three teachers beside their ablations and the usual alternatives."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import torch
from imblearn.over_sampling import SMOTE
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold
from torch import nn

from agent.models.model import Model
from benchmarks.common import copy_of, print_means
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.recordings.snapshots import read_snapshots
from firmware_bridge.tables.table import read_table
from tests.machines import write_table
from trainer.examples.clips import layout_for, load_clips
from trainer.examples.scaling import Scaling
from trainer.examples.windows import ExampleMaker, TrainingJob, packet_entropies
from trainer.loop import choose_device, fit, in_batches, random_batches
from trainer.settings import TrainingSettings
from trainer.site.student import train_student
from trainer.teachers.attention import AttentionEncoder
from trainer.teachers.choice import TEACHERS
from trainer.teachers.imanpe import IMANPE
from trainer.teachers.manifold import SEPARATIONS, fit_classifier

EXAMPLES = 1500
FRAME = slice(512, 1536)


def examples_of(training, test, seed, augmented=True):
    clips = load_clips(training)
    classes = tuple(sorted({clip.label for clip in clips}))
    maker = ExampleMaker(layout_for(clips), classes, Model.load(), with_waveforms=True)
    rng, augmentation = np.random.default_rng(seed), TrainingSettings().augmentation
    if augmented:
        examples = maker.augmented(clips, EXAMPLES, augmentation, rng, "")
    else:
        examples = maker.plain(clips, "")
    return maker, examples, maker.plain(load_clips(test), "")


def job_of(maker, examples, seed, **teacher):
    """So many passes that every network takes about as many steps, whatever its examples."""
    passes = round(EXAMPLES / len(examples))
    teacher |= {"epochs": 16 * passes, "warm_up_epochs": 5 * passes}
    settings = TrainingSettings(seed=seed, teacher=teacher, student={"epochs": 24 * passes})
    return TrainingJob(examples, maker.layout, settings, choose_device(), "")


def taught(name, maker, examples, seed, **changes):
    return TEACHERS[name](job_of(maker, examples, seed, name=name, **changes))


def plain_encoder(maker, examples, held, seed, weighted=False):
    """Method 1's encoder with cross-entropy alone, on batches as they come."""
    torch.manual_seed(seed)
    labels = torch.from_numpy(examples.labels)
    encoder = AttentionEncoder(Scaling(maker.layout, examples.vectors), TrainingSettings().teacher)
    head = nn.Linear(64, len(maker.classes))
    weights = 1 / torch.bincount(labels) if weighted else None

    def inputs(own):
        return torch.from_numpy(own.waveforms[..., FRAME]).float(), torch.from_numpy(own.vectors)

    known = inputs(examples)

    def loss_of(batch, _done):
        logits = head(encoder(*(part[batch] for part in known)))
        return nn.functional.cross_entropy(logits, labels[batch], weights)

    batches = random_batches(len(labels), 64, np.random.default_rng(seed))
    fit(nn.ModuleList([encoder, head]), loss_of, batches, 16 * (EXAMPLES // 64), None, 3e-3)
    return head(in_batches(encoder, *inputs(held)))


def oversampled_inputs(examples, seed):
    width = examples.vectors.shape[1]
    rows = np.hstack([examples.vectors, examples.waveforms.reshape(len(examples), -1)])
    rows, labels = SMOTE(random_state=seed, k_neighbors=4).fit_resample(rows, examples.labels)
    waveforms = rows[:, width:].reshape(-1, *examples.waveforms.shape[1:])
    return replace(examples, vectors=rows[:, :width].copy(), waveforms=waveforms, labels=labels)


def early_damage_tables(data, folder):
    """400 healthy snapshots and the first 5 damaged ones, then later ones of each."""
    (life,) = read_table(data / "lives/ims.csv")
    snapshots = [snapshot.read()[0] for snapshot in read_snapshots(life.entry)]
    machine = {
        key: life.cells[key] for key in ("sample_rate_hz", "rpm", "bpfo", "bpfi", "bsf", "ftf")
    }
    spans = {"train": (range(400), range(535, 540)), "test": (range(400, 500), range(540, 700))}
    for name, (healthy, damaged) in spans.items():
        rows = []
        for number in (*healthy, *damaged):
            np.save(folder / f"{number}.npy", snapshots[number])
            rows.append(
                {
                    "file": f"{number}.npy",
                    "label": "damaged" if number in damaged else "healthy",
                    **machine,
                }
            )
        yield write_table(folder / f"{name}.csv", rows)


def rare_faults(data, folder, seeds):
    scarce = [data / f"protocols/scarce-faults/600-{part}.csv" for part in ("train", "test")]
    early = list(early_damage_tables(data, folder))
    for title, tables, augmented in (
        ("scarce-faults", scarce, True),
        ("IMS", early, True),
        ("IMS as recorded", early, False),
    ):
        results = defaultdict(list)
        for seed in seeds:
            maker, examples, held = examples_of(*tables, seed, augmented)
            teacher = taught("attention", maker, examples, seed)
            student = train_student(job_of(maker, examples, seed), teacher.logits(examples))
            logits = {
                "Plain training": plain_encoder(maker, examples, held, seed),
                "Class weights": plain_encoder(maker, examples, held, seed, weighted=True),
                "SMOTE on the inputs": plain_encoder(
                    maker, oversampled_inputs(examples, seed), held, seed
                ),
                "Method 1 without SMOTE": taught(
                    "attention", maker, examples, seed, smote_share=0
                ).logits(held),
                "Method 1 without contrastive loss": taught(
                    "attention", maker, examples, seed, contrastive_weight=(0, 0)
                ).logits(held),
                "Method 1": teacher.logits(held),
                "Its student": in_batches(student, torch.from_numpy(held.vectors)),
            }
            for name, own in logits.items():
                confusion = maker.confusion(own, held)
                faults = [label for label in confusion.true_labels if label != "healthy"]
                results[name].append(
                    np.mean([(confusion.recall(f), confusion.f1(f)) for f in faults], axis=0)
                )
        print_means([title, "Minority recall", "F1"], results)


def sequence(data, folder, seeds):
    rows = [row for row in read_table(data / "cwru/all.csv") if row.entry.label != "ball"]

    def border_s(row):
        return 3 if row.entry.label == "healthy" else 7

    tables = (
        copy_of(rows, folder / "a.csv", end_s=border_s),
        copy_of(rows, folder / "b.csv", start_s=border_s),
    )
    variants = {
        "K-means and a dense layer": {"layers": 0, "lstm": False},
        "BiLSTM": {"layers": 0},
        "Transformer": {"lstm": False},
        "Method 2": {},
    }
    results = defaultdict(list)
    for seed in seeds:
        maker, examples, held = examples_of(*tables, seed)
        for name, changes in variants.items():
            logits = taught("bilstm", maker, examples, seed, **changes).logits(held)
            results[name].append([100 * maker.confusion(logits, held).balanced_accuracy])
    print_means(["CWRU, three classes, by time", "Balanced accuracy, %"], results)


def packet_samples(data):
    """Of each HIT record's quarter seconds: features, label, speed and second."""
    for row in read_table(data / "hit/all.csv"):
        quarters = open_recording(row.entry).read()[0, : 20 * 12_800].reshape(20, -1)
        for number, entropies in enumerate(packet_entropies(quarters - quarters.mean())):
            yield np.log(entropies + 1e-6), row.entry.group, row.entry.rpm, number // 4


def few_example_splits(data, seeds):
    for name, load in (("Wine", datasets.load_wine), ("Iris", datasets.load_iris)):
        rows, labels = load(return_X_y=True)
        folds = (
            StratifiedKFold(5, shuffle=True, random_state=seed).split(rows, labels)
            for seed in seeds
        )
        yield name, rows, labels, [split for own in folds for split in own]
    rows, labels, speeds, seconds = map(np.array, zip(*packet_samples(data), strict=True))
    for count in (10, 3):
        for name, held in (
            ("other seconds", (speeds == 900) & (seconds > 2)),
            ("another speed", speeds == 1200),
        ):
            pools = [
                np.flatnonzero((labels == label) & (speeds == 900) & (seconds <= 2))
                for label in np.unique(labels)
            ]
            draws = (np.random.default_rng(seed) for seed in seeds)
            splits = [
                (np.concatenate([rng.choice(pool, count, replace=False) for pool in pools]), held)
                for rng in draws
            ]
            yield f"HIT, {count} a class, {name}", rows, labels, splits


def few_examples(data, _folder, seeds):
    reducers = {
        "IM-ANPE": (IMANPE(), {"separation": SEPARATIONS}),
        "NPE": (IMANPE(separation=0), {}),
        "Raw features": ("passthrough", {}),
        "LDA": (LinearDiscriminantAnalysis(), {}),
        "PCA": (PCA(0.95), {}),
    }
    results = {
        name: [
            [
                100
                * np.mean(
                    fit_classifier(*r, rows[known], labels[known]).predict(rows[held])
                    == labels[held]
                )
                for r in reducers.values()
            ]
            for known, held in splits
        ]
        for name, rows, labels, splits in few_example_splits(data, seeds)
    }
    print_means(["Accuracy of a PNN, %", *reducers], results)
