"""Label repair on CWRU, beside cleanlab."""

import time
from collections import defaultdict
from dataclasses import replace

import numpy as np
from cleanlab.filter import find_label_issues
from scipy.spatial.distance import cdist
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import minmax_scale

from benchmarks.common import print_means, print_table
from firmware_bridge.tables.table import read_table
from trainer.examples.clips import load_clips, open_clips
from trainer.labels.repairer import LabelRepairer
from trainer.labels.table_repair import cut_samples, repair_rows


def with_noise(rows, labels, rate, rng):
    """Wrong labels go to classes with near centres more often."""
    centres = np.array([minmax_scale(rows)[labels == n].mean(axis=0) for n in np.unique(labels)])
    chances = 1 / (cdist(centres, centres) + np.diag([np.inf] * len(centres)))
    noisy = labels.copy()
    for row in rng.choice(len(labels), round(rate * len(labels)), replace=False):
        noisy[row] = rng.choice(len(centres), p=chances[labels[row]] / chances[labels[row]].sum())
    return noisy


def by_cleanlab(rows, labels, seed):
    forest = RandomForestClassifier(random_state=seed, n_jobs=-1)
    chances = cross_val_predict(forest, rows, labels, cv=5, method="predict_proba")
    return np.where(find_label_issues(labels, chances, n_jobs=1), chances.argmax(axis=1), labels)


def wrong_labels(data, _folder, seeds):
    started, clips = time.perf_counter(), load_clips(data / "cwru/all.csv")
    repair_rows(clips, cut_samples(clips), seed=0)
    print_table(["All of CWRU, s"], [[f"{time.perf_counter() - started:.0f}"]])

    tables = sorted((data / "protocols/new-load").glob("*.csv"))
    rows = {row.entry.file.name: row for table in tables for row in read_table(table)}
    whole = {"start_s": 0.0, "end_s": None}
    clips = open_clips(
        [replace(row, entry=row.entry.model_copy(update=whole)) for row in rows.values()]
    )
    samples = cut_samples(clips)
    names, truth = np.unique([clip.label for clip in clips], return_inverse=True)
    labels, results = truth[samples.rows], defaultdict(list)
    for rate in (0, 0.1, 0.2, 0.3, 0.4):
        for seed in seeds:
            noisy = with_noise(samples.features, labels, rate, np.random.default_rng(seed))
            repairer = LabelRepairer(n_jobs=-1, random_state=seed).fit(samples.features, noisy)
            clean, scores = noisy == labels, []
            for mended in (repairer.labels_, by_cleanlab(samples.features, noisy, seed)):
                scores += [(mended != labels).mean(), (mended != labels)[clean].mean()]
            results[f"{100 * rate:.0f}"].append(
                100 * np.array([*scores, clean[repairer.trusted_].mean()])
            )
    header = [
        "Wrong, %",
        "Still wrong",
        "Clean changed",
        "cleanlab: still wrong",
        "cleanlab: clean changed",
        "Trusted set clean",
    ]
    print_means(header, results)

    outcomes = []
    for seed in seeds:
        rng, given = np.random.default_rng(seed), truth.copy()
        wrong = rng.choice(np.flatnonzero(names[truth] != "healthy"), 4, replace=False)
        given[wrong] = (truth[wrong] + rng.integers(1, len(names), 4)) % len(names)
        mislabelled = [replace(clip, label=names[n]) for clip, n in zip(clips, given, strict=True)]
        right = np.array([r.label for r in repair_rows(mislabelled, samples, seed)]) == names[truth]
        outcomes.append([seed, right[wrong].sum(), (~right[given == truth]).sum()])
    print_table([f"4 of {len(clips)} recordings mislabelled; seed", "Mended", "Harmed"], outcomes)
