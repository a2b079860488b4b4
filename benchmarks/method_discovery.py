"""Fault discovery with the labels hidden, beside the auto-encoder alone and SimCLR."""

from collections import Counter, defaultdict

import numpy as np
import torch
from sklearn import metrics

from agent.models.bundle import parse_bundle
from agent.models.model import Model
from benchmarks.common import copy_of, print_means
from firmware_bridge.tables.table import read_table
from trainer.discovery import embedding
from trainer.discovery.discover import Discovery, cluster, merged, windows_of
from trainer.evaluation import evaluate
from trainer.examples.clips import open_clips
from trainer.loop import choose_device
from trainer.settings import TrainingSettings
from trainer.site.pipeline import train

SALT_AND_PEPPER_SHARE = 0.2
QUICK = {"augmentation": {"examples": 1500}, "student": {"epochs": 24}}


def simclr_loss(encoder, batch, images):
    pairs = images[batch].repeat(2, 1, 1, 1)
    speckles = torch.randint_like(pairs, 2) * 2 - 1
    noisy = torch.where(torch.rand_like(pairs) < SALT_AND_PEPPER_SHARE, speckles, pairs)
    return embedding.nt_xent(encoder(noisy), torch.arange(len(pairs)).roll(len(batch)))


def splits(data, folder, seed):
    rows = read_table(data / "turnout/labelled.csv")
    machines = np.random.default_rng(seed).permutation(sorted({row.entry.group for row in rows}))
    held = set(machines[: len(machines) // 4])
    yield (
        "Turnout",
        [r for r in rows if r.entry.group not in held],
        copy_of([r for r in rows if r.entry.group in held], folder / "held.csv"),
    )
    tables = sorted((data / "protocols/new-load").glob("*.csv"))
    rows = list(
        {row.entry.file.name: row for table in tables for row in read_table(table)}.values()
    )

    def border_s(row):
        return 3 if row.entry.label == "healthy" else 7

    known = read_table(copy_of(rows, folder / "known.csv", start_s=lambda _: 0, end_s=border_s))
    yield "CWRU", known, copy_of(rows, folder / "held.csv", start_s=border_s, end_s=lambda _: "")


def named_by_majority(rows, discovery, folder):
    """The table that a person who names each cluster after most of its rows would get."""
    clusters = {
        id(row): number for row, (number, _) in zip(rows, discovery.row_clusters(), strict=True)
    }
    votes = defaultdict(Counter)
    for row in rows:
        votes[clusters[id(row)]][row.entry.label] += 1
    return copy_of(
        rows, folder / "named.csv", label=lambda row: votes[clusters[id(row)]].most_common(1)[0][0]
    )


def no_labels(data, folder, seeds):
    choose_device()
    results = defaultdict(list)
    for seed in seeds:
        for title, rows, held in splits(data, folder, seed):
            layout, examples = windows_of(open_clips(rows))
            images = embedding.gramian_images(examples.vectors, layout)
            codes = embedding.auto_encoder_codes(images, seed)
            embeddings = {
                "AE-CLR": embedding.contrastive_embeddings(images, codes, seed),
                "auto-encoder alone": codes,
                "SimCLR": embedding.learn_embeddings(images, simclr_loss, seed),
            }
            for name, own in embeddings.items():
                clusters = merged(cluster(own.numpy()), examples, layout)
                discovery = Discovery(layout, examples, own.numpy(), clusters)
                pair, accuracy = (examples.labels, discovery.clusters), np.nan
                table = named_by_majority(rows, discovery, folder)
                if len({row.entry.label for row in read_table(table)}) > 1:
                    bundle = train(table, "found", TrainingSettings(seed=seed, **QUICK)).bundle
                    accuracy = evaluate(
                        Model(parse_bundle(bundle, "found")), held
                    ).predictions.confusion.balanced_accuracy
                agreement = (
                    metrics.homogeneity_score,
                    metrics.completeness_score,
                    metrics.fowlkes_mallows_score,
                )
                purity = metrics.cluster.contingency_matrix(*pair).max(axis=0).sum() / len(clusters)
                results[f"{title}, {name}"].append(
                    [
                        100 * accuracy,
                        clusters.max() + 1,
                        100 * purity,
                        *(s(*pair) for s in agreement),
                    ]
                )
    print_means(
        [
            "",
            "Held-out balanced accuracy, %",
            "Clusters",
            "Purity, %",
            "Homogeneity",
            "Completeness",
            "Fowlkes-Mallows",
        ],
        results,
    )
