"""Letting the teacher label recordings that nobody has, where it is sure of them."""

from dataclasses import replace

import numpy as np
import torch

from agent.features.site import SiteLayout
from trainer.examples.clips import Clip
from trainer.examples.windows import ExampleMaker, Examples
from trainer.loop import in_batches
from trainer.site.calibration import Familiarity, fault_shares
from trainer.teachers.choice import Teacher

# Of a recording's windows together. One that changes from sound to faulty stays below this.
_SURE = 0.9
# What the portable head sees in a recording must be this common in its class.
_USUAL_SHARE = 0.1


def model_labelled(
    clips: list[Clip],
    maker: ExampleMaker,
    labelled: Examples,
    teacher: Teacher,
    familiarity: Familiarity,
    least_similarity: float,
) -> list[Clip]:
    """Those that plainly belong to a class, since a new fault must not pass for an old one."""
    clips = [replace(c, label=maker.classes[0]) for c in clips if _suits(c, maker.layout)]
    if not clips:
        return []
    windows = maker.plain(clips, "unlabelled windows")
    chances = teacher.logits(windows).softmax(dim=1).cpu().numpy()
    similarities = in_batches(familiarity, torch.from_numpy(windows.vectors)).numpy()
    shares = fault_shares(labelled, maker.classes, maker.built_in.card.preprocessing.faults)
    starts = np.searchsorted(windows.rows, np.arange(len(clips) + 1))
    taken = []
    for clip, own in zip(clips, map(slice, starts, starts[1:]), strict=False):
        mean, seen = chances[own].mean(axis=0), windows.portable[own].sum(axis=0)
        label = int(mean.argmax())
        agrees = not seen.any() or shares[label][seen.argmax()] >= _USUAL_SHARE
        if mean[label] >= _SURE and np.median(similarities[own]) >= least_similarity and agrees:
            taken.append(replace(clip, label=maker.classes[label]))
    return taken


def _suits(clip: Clip, layout: SiteLayout) -> bool:
    return (
        clip.recording.sample_rate_hz >= layout.lowest_sample_rate_hz
        and clip.recording.is_stroke == (layout.strokes is not None)
        and bool(clip.entry.rpm or not layout.uses_speed)
    )
