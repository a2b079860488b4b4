"""From a table without labels to a cluster for each row."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from sklearn.cluster import DBSCAN
from sklearn.metrics import silhouette_score
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from agent.features.site import SiteLayout
from agent.models.model import Model
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Floats
from trainer.discovery.embedding import auto_encoder_codes, contrastive_embeddings, gramian_images
from trainer.examples.clips import Clip, layout_for
from trainer.examples.windows import ExampleMaker, Examples
from trainer.loop import Labels, choose_device

_FEWEST_WINDOWS = 12

_CORE_NEIGHBOURS = 2
_RADII = 24
_MOST_CLUSTERS = 30
_NEARLY_AS_GOOD = 0.85
# A person will name about this many by hand.
_FEW_CLUSTERS = 16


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
    return Discovery(layout, examples, embeddings, merged(cluster(embeddings), examples, layout))


def cluster(embeddings: Floats) -> Labels:
    """Numbers from 0. Strays join the cluster nearest to them.

    Two clusters can be given one name, but one cannot be given two. So of the radii that part the
    data nearly as well as the best, the smallest is taken.
    """
    reach = NearestNeighbors(n_neighbors=_CORE_NEIGHBOURS).fit(embeddings).kneighbors()[0][:, -1]
    smallest = max(float(np.quantile(reach, 0.7)), 1e-4)
    candidates: list[Labels] = []
    for radius in np.geomspace(smallest, max(4 * smallest, 2 * float(reach.max())), _RADII):
        found = DBSCAN(radius, min_samples=_CORE_NEIGHBOURS + 1).fit_predict(embeddings)
        if 1 <= found.max() < _MOST_CLUSTERS:
            inside = found >= 0
            found = (
                KNeighborsClassifier(1).fit(embeddings[inside], found[inside]).predict(embeddings)
            )
            candidates.append(found)
    if not candidates:
        return np.zeros(len(embeddings), np.int64)
    qualities = [_separation(embeddings, found) for found in candidates]
    enough = min(max(qualities), _NEARLY_AS_GOOD * max(qualities))
    return next(c for c, quality in zip(candidates, qualities, strict=True) if quality >= enough)


def merged(clusters: Labels, examples: Examples, layout: SiteLayout) -> Labels:
    """Fewer clusters where there are many, the largest first.

    Contrast spreads the embeddings evenly, so two loads of one fault lie as far apart there as two
    faults do. The curves themselves still show which clusters are alike.
    """
    if (count := int(clusters.max()) + 1) > _FEW_CLUSTERS:
        by_channel = examples.vectors.reshape(len(examples), layout.channels, -1)
        width = 2 * (layout.bands + layout.order_cells)
        curves = by_channel[..., :width].reshape(len(examples), -1)
        centres = np.array([curves[clusters == number].mean(axis=0) for number in range(count)])
        # Two kinds in one cluster cannot be named, so it merges no further than it must.
        cuts = cut_tree(ward(centres)).T[count - _FEW_CLUSTERS :: -1]
        clusters = max(cuts[:, clusters], key=partial(_separation, curves))
    return np.asarray(np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters])


def _separation(points: Floats, clusters: Labels) -> float:
    return float(silhouette_score(points, clusters, sample_size=3000, random_state=0))
