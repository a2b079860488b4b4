"""A teacher for rare faults: a contrastive attention encoder, and a head fitted after SMOTE."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from agent.features.frames import FRAME_SAMPLES, HOP_SAMPLES
from agent.features.site import STEP_WIDTH
from trainer.examples.scaling import Scaling
from trainer.examples.windows import WAVEFORM_FRAMES, Examples, TrainingJob
from trainer.loop import balanced_batches, fit, in_batches, random_batches
from trainer.settings import TeacherSettings
from trainer.teachers.smote import FeatureSMOTE

_WAVEFORM_TOKENS = 4
_FEATURE_TOKENS = 3
# How often the waveform, the spectrum, the orders and the steps are hidden in training.
_HIDDEN = (0.5, 0.2, 0.0, 0.5)
_HEAD_STEPS = 400
# The paper's rate leaves a run of a few hundred steps half trained.
_RATE_FACTOR = 3.0


class AttentionEncoder(nn.Module):
    """Tokens from a frame's waveform and from the window's features; attention spans channels."""

    def __init__(self, scaling: Scaling, settings: TeacherSettings) -> None:
        super().__init__()
        layout, width = scaling.layout, settings.width
        self.scaling = scaling
        # Striding leaves a frame 4 tokens instead of 1,024, for a 200th of the work.
        self.waveform = nn.Sequential(
            *_convolution(1, width // 4, kernel=7, stride=4),
            *_convolution(width // 4, width // 2, kernel=5, stride=4),
            *_convolution(width // 2, width, kernel=3, stride=2),
        )
        self.band_means = nn.Linear(layout.bands, width)
        self.band_floors = nn.Linear(layout.bands, width)
        self.orders = nn.Linear(2 * layout.order_cells, width)
        self.steps = nn.Linear(STEP_WIDTH, width)
        tokens = _WAVEFORM_TOKENS + _FEATURE_TOKENS + layout.steps
        self.positions = nn.Parameter(0.02 * torch.randn(layout.channels, tokens, width))
        layer = nn.TransformerEncoderLayer(
            width, settings.heads, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.attention = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)

    def forward(self, frames: Tensor, vectors: Tensor) -> Tensor:
        """Map (rows, channels, FRAME_SAMPLES) and site vectors to (rows, width)."""
        return self.attend(self.views(frames, vectors))

    def views(self, frames: Tensor, vectors: Tensor) -> list[Tensor]:
        """Waveform, spectrum, orders and steps, each as (rows, channels, tokens, width)."""
        spectra, orders, steps = self.scaling(vectors)
        means, floors = spectra.chunk(2, dim=2)
        waves = self.waveform(frames.reshape(-1, 1, FRAME_SAMPLES))
        waves = waves.reshape(*frames.shape[:2], waves.shape[1], _WAVEFORM_TOKENS, -1).mean(4)
        return [
            waves.transpose(2, 3),
            torch.stack([self.band_means(means), self.band_floors(floors)], dim=2),
            self.orders(orders)[:, :, None],
            self.steps(steps),
        ]

    def attend(self, views: list[Tensor]) -> Tensor:
        if self.training:
            # Hiding whole views keeps the encoder from relying on whichever is easiest.
            kept = torch.rand(len(views), len(views[0]), 1, 1, 1, device=views[0].device)
            views = [
                view * (draw >= hide) for view, draw, hide in zip(views, kept, _HIDDEN, strict=True)
            ]
        tokens = torch.cat(views, dim=2).flatten(1, 2)
        attended: Tensor = self.attention(tokens + self.positions.flatten(0, 1))
        # The other tokens are more, and hold less at another speed, so they count only as context.
        by_channel: Tensor = attended.unflatten(1, self.positions.shape[:2])
        return by_channel[:, :, _WAVEFORM_TOKENS : _WAVEFORM_TOKENS + _FEATURE_TOKENS].mean((1, 2))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [convolution, nn.BatchNorm1d(outputs), nn.ReLU()]


class AttentionTeacher:
    def __init__(self, encoder: AttentionEncoder, head: nn.Module) -> None:
        self._encoder = encoder
        self._head = head

    def logits(self, examples: Examples) -> Tensor:
        return in_batches(self._head, functional.normalize(_embed(self._encoder, examples), dim=1))


def train_attention_teacher(job: TrainingJob) -> AttentionTeacher:
    examples, layout, settings, device, _ = job
    torch.manual_seed(settings.seed)
    rng = np.random.default_rng(settings.seed)
    encoder = AttentionEncoder(Scaling(layout, examples.vectors), settings.teacher).to(device)
    _train_encoder(encoder, job, rng)
    return AttentionTeacher(encoder, _train_head(encoder, job, rng))


def _train_encoder(encoder: AttentionEncoder, job: TrainingJob, rng: np.random.Generator) -> None:
    (examples, layout, settings, device, title), teacher = job, job.settings.teacher
    frames, vectors = _inputs(examples, device)
    labels = torch.from_numpy(examples.labels).to(device)
    classifier = nn.Linear(teacher.width, int(labels.max()) + 1).to(device)
    by_view = nn.ModuleList(
        nn.Linear(layout.channels * teacher.width, classifier.out_features) for _ in _HIDDEN
    ).to(device)
    warm_up_share = teacher.warm_up_epochs / teacher.epochs

    def loss_of(batch: Tensor, done: float) -> Tensor:
        frame = int(rng.integers(WAVEFORM_FRAMES))
        views = encoder.views(frames[batch, :, frame].float(), vectors[batch])
        embeddings = encoder.attend(views)
        loss = functional.cross_entropy(classifier(embeddings), labels[batch])
        # Each view must also name the class by itself, or only the easiest would be learned.
        for head, view in zip(by_view, views, strict=True):
            logits = head(view.relu().mean(2).flatten(1))
            loss = loss + functional.cross_entropy(logits, labels[batch])
        if done < warm_up_share:
            return loss
        weight = float(np.interp(done, (warm_up_share, 1), teacher.contrastive_weight))
        temperature = teacher.contrastive_temperature
        return loss + weight * supervised_contrastive_loss(embeddings, labels[batch], temperature)

    batches = balanced_batches(examples.labels, settings.batch_size, rng)
    steps = teacher.epochs * max(1, len(examples) // settings.batch_size)
    both = nn.ModuleList([encoder, classifier, by_view])
    fit(both, loss_of, batches, steps, title, _RATE_FACTOR * settings.learning_rate, warm_up_share)


def _train_head(encoder: AttentionEncoder, job: TrainingJob, rng: np.random.Generator) -> nn.Module:
    (examples, _, settings, device, title), teacher = job, job.settings.teacher
    smote = FeatureSMOTE(
        share=teacher.smote_share, neighbours=teacher.smote_neighbours, random_state=settings.seed
    )
    resampled = smote.fit_resample(_embed(encoder, examples).cpu().numpy(), examples.labels)
    embeddings, labels = (torch.from_numpy(array).to(device) for array in resampled)
    head = nn.Sequential(
        nn.Linear(teacher.width, teacher.width),
        nn.ReLU(),
        nn.Linear(teacher.width, int(labels.max()) + 1),
    ).to(device)

    def loss_of(batch: Tensor, _done: float) -> Tensor:
        return functional.cross_entropy(head(embeddings[batch]), labels[batch])

    batches = random_batches(len(labels), settings.batch_size, rng)
    return fit(head, loss_of, batches, _HEAD_STEPS, f"{title}: head", 5 * settings.learning_rate)


def _inputs(examples: Examples, device: torch.device) -> tuple[Tensor, Tensor]:
    """Frames as (examples, channels, WAVEFORM_FRAMES, FRAME_SAMPLES), and site vectors."""
    waveforms = torch.from_numpy(examples.waveforms).to(device)
    frames = waveforms.unfold(2, FRAME_SAMPLES, HOP_SAMPLES)
    return frames, torch.from_numpy(examples.vectors).to(device)


def _embed(encoder: AttentionEncoder, examples: Examples) -> Tensor:
    """The mean embedding over each example's frames."""

    def over_frames(frames: Tensor, vectors: Tensor) -> Tensor:
        return torch.stack([encoder(frame.float(), vectors) for frame in frames.unbind(2)]).mean(0)

    return in_batches(over_frames, *_inputs(examples, encoder.positions.device))


def supervised_contrastive_loss(embeddings: Tensor, labels: Tensor, temperature: float) -> Tensor:
    """Pulls each class together. An anchor that is alone in its class serves only as a negative."""
    unit = functional.normalize(embeddings, dim=1)
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    log_chances = (unit @ unit.T / temperature).masked_fill(itself, -1e9).log_softmax(dim=1)
    positives = (labels[:, None] == labels) & ~itself
    counts = positives.sum(dim=1)
    per_anchor = -(log_chances * positives).sum(dim=1) / counts.clamp(min=1)
    return per_anchor.sum() / (counts > 0).sum().clamp(min=1)
