"""How closely a spectrum's shape resembles any that a model was trained on."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits
from torch import Tensor, nn

from agent.features.site import SiteLayout
from trainer.examples.windows import Examples

_BANDS_POOLED = 2
_PROTOTYPES_PER_CLASS = 6
_FEWEST_PROTOTYPES = 24
_MOST_PROTOTYPE_VALUES = 12_000


class Familiarity(nn.Module):
    """The cosine to the nearest prototype: 1 is alike, and white noise, with no shape, is 0."""

    trend: Tensor
    prototypes: Tensor

    def __init__(self, layout: SiteLayout, examples: Examples, seed: int) -> None:
        super().__init__()
        self.layout = layout
        # Level and tilt say little about which machine this is, so both are projected out.
        self.points = layout.bands // _BANDS_POOLED
        trend, _ = np.linalg.qr(np.vander(np.arange(self.points, dtype=float), 2))
        trend *= layout.strokes is None  # in a stroke they say most
        self.register_buffer("trend", torch.tensor(trend, dtype=torch.float32))
        shapes = self._shapes(torch.from_numpy(examples.vectors)).numpy()
        labels = np.unique(examples.labels)
        total = max(_FEWEST_PROTOTYPES, _PROTOTYPES_PER_CLASS * len(labels))
        each = max(2, min(total, _MOST_PROTOTYPE_VALUES // shapes.shape[1]) // len(labels))
        with threadpool_limits(1):
            centres = [_centres(shapes[examples.labels == n], each, seed) for n in labels]
        prototypes = torch.from_numpy(np.concatenate(centres))
        self.register_buffer(
            "prototypes", nn.functional.normalize(prototypes, dim=1).T.contiguous()
        )

    def _shapes(self, vectors: Tensor) -> Tensor:
        layout = self.layout
        means = vectors.reshape(-1, layout.channels, layout.channel_width)[..., : layout.bands]
        pooled = means.reshape(-1, layout.channels, self.points, _BANDS_POOLED).mean(3)
        shapes = (pooled - pooled @ self.trend @ self.trend.T).flatten(1)
        return shapes / ((shapes * shapes).sum(1, keepdim=True) + 1e-6).sqrt()

    def forward(self, vectors: Tensor) -> Tensor:
        return (self._shapes(vectors) @ self.prototypes).amax(dim=1, keepdim=True)


def _centres(shapes: np.ndarray, count: int, seed: int) -> np.ndarray:
    count = min(count, len(np.unique(shapes, axis=0)))
    return np.asarray(KMeans(count, n_init=2, random_state=seed).fit(shapes).cluster_centers_)
