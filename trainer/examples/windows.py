"""Windows turned into network inputs, by the agent's own feature code."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple

import numpy as np
import pywt
import torch
from numpy.typing import NDArray
from scipy.special import entr
from torch import Tensor

from agent.features.frames import FRAME_SAMPLES, HOP_SAMPLES
from agent.features.site import SiteLayout
from agent.features.window import Features
from agent.models.model import Model
from firmware_bridge.samples import Floats
from trainer.examples.augmentation import Variant, augmented_stroke, augmented_window
from trainer.examples.clips import Clip
from trainer.loop import Labels
from trainer.progress import progress
from trainer.scores import Confusion
from trainer.settings import AugmentationSettings, TrainingSettings

WAVEFORM_FRAMES = 3

_WAVEFORM_SAMPLES = FRAME_SAMPLES + (WAVEFORM_FRAMES - 1) * HOP_SAMPLES
_MOST_PLAIN_WINDOWS = 4000
_PACKET_LEVELS = 6


@dataclass(frozen=True)
class Examples:
    vectors: Floats
    """(examples, channels * channel_width), as the site head gets them."""
    waveforms: NDArray[np.float16]
    """(examples, channels, samples): a few frames at unit variance, if they were asked for."""
    portable: Floats
    """(examples, faults + 1), the portable head's view; all zero where it had no geometry."""
    packets: Floats
    """(examples, channels * 64) wavelet-packet entropies, or no columns if none were asked for."""
    noisy: NDArray[np.bool_]
    rows: Labels
    """Which of the given clips each is from."""
    labels: Labels

    @property
    def quietest(self) -> NDArray[np.bool_]:
        """Those without added noise or, if every one has it, all."""
        return np.asarray(~self.noisy | self.noisy.all())

    def __len__(self) -> int:
        return len(self.labels)

    def __add__(self, other: "Examples") -> "Examples":
        names = [field.name for field in fields(self)]
        return Examples(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


@dataclass(frozen=True)
class ExampleMaker:
    layout: SiteLayout
    classes: tuple[str, ...]
    built_in: Model
    with_packets: bool = False
    with_waveforms: bool = False

    def plain(self, clips: list[Clip], title: str) -> Examples:
        """Windows as the agent would cut them; of very many, an even sample from every clip."""
        stride = 1 + sum(clip.windows for clip in clips) // _MOST_PLAIN_WINDOWS
        places = [
            (clip, clip.start + number * clip.window_length)
            for clip in clips
            for number in range(0, clip.windows, stride)
        ]
        variants = (
            (clip, Variant(clip.recording.read(at, at + clip.window_length), clip.entry.rpm))
            for clip, at in progress(places, title)
        )
        return self._examples(clips, variants, len(places))

    def augmented(
        self,
        clips: list[Clip],
        count: int,
        settings: AugmentationSettings,
        rng: np.random.Generator,
        title: str,
    ) -> Examples:
        """About `count` overlapping windows. Rare classes get more than their share, not parity."""
        by_class = [[clip for clip in clips if clip.label == label] for label in self.classes]
        shares = np.sqrt([sum(clip.windows for clip in own) for own in by_class])
        drawn: list[Clip] = []
        for own, share in zip(by_class, shares / shares.sum(), strict=True):
            if own:
                weights = np.array([clip.windows for clip in own]) / sum(c.windows for c in own)
                drawn += [own[n] for n in rng.choice(len(own), 8 + int(count * share), p=weights)]
        vary = (
            augmented_stroke
            if self.layout.strokes
            else partial(augmented_window, settings=settings)
        )
        variants = ((clip, vary(clip, rng=rng)) for clip in progress(drawn, title))
        return self._examples(clips, variants, len(drawn))

    def confusion(self, logits: Tensor, examples: Examples) -> Confusion:
        names = np.array(self.classes)
        said = names[logits.argmax(dim=1).cpu().numpy()]
        return Confusion.of(names[examples.labels].tolist(), said.tolist())

    def _examples(
        self, clips: list[Clip], variants: Iterable[tuple[Clip, Variant]], count: int
    ) -> Examples:
        layout = self.layout
        vectors = np.empty((count, layout.channels * layout.channel_width), np.float32)
        length = _WAVEFORM_SAMPLES if self.with_waveforms else 0
        waveforms = np.zeros((count, layout.channels, length), np.float16)
        portable, packets, noisy, rows = [], [], [], []
        row_of = {id(clip): row for row, clip in enumerate(clips)}
        for number, (clip, variant) in enumerate(variants):
            rate_hz = clip.recording.sample_rate_hz
            features = Features.of(variant.samples, rate_hz, clip.kinematics, variant.rpm)
            (named,) = self.built_in.predict([features])
            features = features if layout.strokes else features.resampled(layout.sample_rate_hz)
            vectors[number] = layout.vector(features).ravel()
            centred = features.spectrum.centred
            start = max(0, (centred.shape[1] - length) // 2)
            middle = centred[:, start : start + length] / (features.frames.rms_g[:, None] + 1e-12)
            waveforms[number, :, : middle.shape[1]] = middle
            portable.append(np.array([*named.probabilities.values()], np.float32) * named.familiar)
            noisy.append(variant.noisy)
            packets.append(packet_entropies(centred).ravel() if self.with_packets else ())
            rows.append(row_of[id(clip)])
        labels = np.array([self.classes.index(clip.label) for clip in clips])[rows]
        return Examples(
            vectors,
            waveforms,
            np.array(portable),
            np.array(packets, np.float32),
            np.array(noisy),
            np.array(rows),
            labels,
        )


class TrainingJob(NamedTuple):
    """What a teacher or a student is trained with."""

    examples: Examples
    layout: SiteLayout
    settings: TrainingSettings
    device: torch.device
    title: str


def packet_entropies(samples: Floats) -> Floats:
    """Map (channels, samples) to (channels, 64): each band's part of the entropy, summing to 1."""
    nodes = samples[:, None]
    for _ in range(_PACKET_LEVELS):
        nodes = np.concatenate(pywt.dwt(nodes, "db4", "periodization"), axis=1)
    energies = (nodes.astype(np.float64) ** 2).sum(axis=2) + 1e-30
    entropies = entr(energies / energies.sum(axis=1, keepdims=True))
    return np.asarray(entropies / (entropies.sum(axis=1, keepdims=True) + 1e-30), np.float32)
