"""From a table without labels to a cluster for each row."""

from dataclasses import dataclass

import numpy as np

from agent.features.site import SiteLayout
from agent.models.model import Model
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Floats
from trainer.discovery.clustering import cluster
from trainer.discovery.embedding import auto_encoder_codes, contrastive_embeddings, gramian_images
from trainer.examples.clips import Clip, layout_for
from trainer.examples.windows import ExampleMaker, Examples
from trainer.loop import Labels, choose_device

_FEWEST_WINDOWS = 12


@dataclass(frozen=True)
class Discovery:
    layout: SiteLayout
    examples: Examples
    embeddings: Floats
    clusters: Labels
    """Of each window; `examples.rows` says which row it is from."""

    def row_clusters(self) -> list[tuple[int, float]]:
        """Each row's commonest cluster, and the share of its windows that are in it."""
        by_row = np.split(self.clusters, np.flatnonzero(np.diff(self.examples.rows)) + 1)
        counts = [np.bincount(own) for own in by_row]
        return [(int(own.argmax()), float(own.max() / own.sum())) for own in counts]

    def typical_windows(self, number: int, count: int) -> Labels:
        members = np.flatnonzero(self.clusters == number)
        closeness = self.embeddings[members] @ self.embeddings[members].mean(axis=0)
        return np.asarray(members[np.argsort(-closeness)[:count]])


def windows_of(clips: list[Clip]) -> tuple[SiteLayout, Examples]:
    maker = ExampleMaker(layout_for(clips), tuple({clip.label: 0 for clip in clips}), Model.load())
    return maker.layout, maker.plain(clips, "windows")


def discover(clips: list[Clip], seed: int) -> Discovery:
    """Raises InputError."""
    layout, examples = windows_of(clips)
    if len(examples) < _FEWEST_WINDOWS:
        raise InputError(
            f"finding groups takes {_FEWEST_WINDOWS} windows or strokes, not {len(examples)}"
        )
    images = gramian_images(examples.vectors, layout).to(choose_device())
    embeddings = (
        contrastive_embeddings(images, auto_encoder_codes(images, seed), seed).cpu().numpy()
    )
    return Discovery(layout, examples, embeddings, cluster(embeddings))
