"""A teacher for several regimes and for order in time: K-means, a Transformer, then a BiLSTM."""

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from torch.nn import functional

from agent.features.frames import STATISTICS
from agent.features.site import STEP_WIDTH
from firmware_bridge.samples import Floats
from trainer.examples.scaling import Scaling
from trainer.examples.windows import Examples, TrainingJob
from trainer.loop import fit, in_batches, random_batches
from trainer.settings import TeacherSettings

_CLUSTERS_PER_CLASS = 2
_COARSE_BANDS = 8
_LSTM_WIDTH = 128
_WATCHED_SHARE = 0.1
_DROPOUT = 0.1
_WARM_UP_SHARE = 0.1


class SequenceNetwork(nn.Module):
    """A step is a stretch of frames of all channels, with the window's spectra and its cluster."""

    def __init__(
        self, scaling: Scaling, clusters: int, classes: int, settings: TeacherSettings
    ) -> None:
        super().__init__()
        layout, width = scaling.layout, settings.width
        self.scaling, self.clusters = scaling, clusters
        self.steps = nn.Linear(layout.channels * STEP_WIDTH, width)
        self.context = nn.Linear(
            2 * layout.channels * (layout.bands + layout.order_cells) + clusters, width
        )
        self.positions = nn.Parameter(0.02 * torch.randn(layout.steps, width))
        self.attention = nn.ModuleList(
            nn.TransformerEncoderLayer(width, settings.heads, 2 * width, _DROPOUT, batch_first=True)
            for _ in range(settings.layers)
        )
        self.lstm = (
            nn.LSTM(width, _LSTM_WIDTH, batch_first=True, bidirectional=True)
            if settings.lstm
            else None
        )
        summary = 2 * _LSTM_WIDTH if settings.lstm else width
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(_DROPOUT), nn.Linear(summary, classes))

    def tokens(self, vectors: Tensor, clusters: Tensor) -> Tensor:
        spectra, orders, steps = self.scaling(vectors)
        one_hot = functional.one_hot(clusters, self.clusters)
        context = self.context(torch.cat([spectra.flatten(1), orders.flatten(1), one_hot], dim=1))
        tokens: Tensor = self.steps(steps.transpose(1, 2).flatten(2)) + context[:, None]
        return tokens + self.positions

    def forward(self, vectors: Tensor, clusters: Tensor) -> Tensor:
        tokens = self.tokens(vectors, clusters)
        for layer in self.attention:
            tokens = layer(tokens)
        summary = torch.cat(list(self.lstm(tokens)[1][0]), dim=1) if self.lstm else tokens.mean(1)
        logits: Tensor = self.head(summary)
        return logits


class BiLstmTeacher:
    def __init__(self, network: SequenceNetwork, regimes: Pipeline) -> None:
        self._network = network
        self._regimes = regimes

    def inputs(self, examples: Examples) -> tuple[Tensor, Tensor]:
        clusters = self._regimes.predict(
            _window_statistics(self._network.scaling, examples.vectors)
        )
        device = self._network.positions.device
        vectors = torch.from_numpy(examples.vectors).to(device)
        return vectors, torch.from_numpy(clusters).long().to(device)

    def logits(self, examples: Examples) -> Tensor:
        return in_batches(self._network, *self.inputs(examples))

    @torch.no_grad()
    def attention_by_step(self, examples: Examples) -> Tensor:
        """(examples, steps): how much the first layer looks at each moment of the window."""
        tokens = self._network.tokens(*self.inputs(examples))
        weights: Tensor = self._network.attention[0].get_submodule("self_attn")(*[tokens] * 3)[1]
        return weights.mean(1)


def train_bilstm_teacher(job: TrainingJob) -> BiLstmTeacher:
    examples, layout, settings, device, title = job
    torch.manual_seed(settings.seed)
    rng, classes = np.random.default_rng(settings.seed), int(examples.labels.max()) + 1
    scaling, clusters = Scaling(layout, examples.vectors), _CLUSTERS_PER_CLASS * classes
    regimes = make_pipeline(
        StandardScaler(), KMeans(clusters, n_init=5, random_state=settings.seed)
    )
    with threadpool_limits(1):
        regimes.fit(_window_statistics(scaling, examples.vectors))
    network = SequenceNetwork(scaling, clusters, classes, settings.teacher).to(device)
    teacher = BiLstmTeacher(network, regimes)
    inputs, labels = teacher.inputs(examples), torch.from_numpy(examples.labels).to(device)
    weights = len(labels) / (classes * torch.bincount(labels.cpu()).to(device))
    order = rng.permutation(len(labels))
    watched, taught = np.split(order, [round(_WATCHED_SHARE * len(order))])

    def loss_of(batch: Tensor, _done: float = 1.0) -> Tensor:
        return functional.cross_entropy(
            network(*(part[batch] for part in inputs)), labels[batch], weights
        )

    batches = (taught[rows] for rows in random_batches(len(taught), settings.batch_size, rng))
    steps = settings.teacher.epochs * max(1, len(taught) // settings.batch_size)
    watched_rows = torch.from_numpy(watched).to(device)
    fit(
        network,
        loss_of,
        batches,
        steps,
        title,
        settings.learning_rate,
        _WARM_UP_SHARE,
        watched_rows,
    )
    return teacher


def _window_statistics(scaling: Scaling, vectors: Floats) -> Floats:
    """Coarse band levels and mean frame statistics, which is where regimes differ."""
    spectra, _, steps = scaling.parts(torch.from_numpy(vectors))
    bands = functional.adaptive_avg_pool1d(spectra[..., : scaling.layout.bands], _COARSE_BANDS)
    return torch.cat([bands, steps[..., : len(STATISTICS)].mean(2)], dim=2).flatten(1).numpy()
