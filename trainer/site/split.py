"""Holding data out for validation: whole groups where a class has several, else its latest part."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from trainer.examples.clips import Clip
from trainer.provenance import TrainingData, describe

_FEWEST_WINDOWS_TO_CUT = 3


@dataclass(frozen=True)
class Split:
    training: list[Clip]
    validation: list[Clip]
    methods: dict[str, str]
    """Per class: `group`, `time`, or `none` where there was too little."""


def split_clips(clips: list[Clip], share: float, rng: np.random.Generator) -> Split:
    held_groups = _choose_groups(clips, share, rng)
    validation = [clip for clip in clips if clip.entry.group in held_groups]
    methods = {clip.label: "group" for clip in validation}
    training = []
    for label in sorted({clip.label for clip in clips}):
        own = [c for c in clips if c.label == label and c.entry.group not in held_groups]
        earlier, later = (own, []) if label in methods else _split_by_time(own, share)
        training += earlier
        validation += later
    trained = TrainingData.of([_span(clip) for clip in training])
    # A table may list the same samples twice; then they cannot validate.
    repeated = [clip for clip in validation if trained.shares_samples(*_place(clip))]
    validation = [clip for clip in validation if not any(clip is other for other in repeated)]
    validated = {clip.label for clip in validation}
    if len(validated) < 2:
        return Split(clips, [], {clip.label: "none" for clip in clips})
    methods = {
        clip.label: methods.get(clip.label, "time") if clip.label in validated else "none"
        for clip in clips
    }
    return Split(training + repeated, validation, methods)


def _choose_groups(clips: list[Clip], share: float, rng: np.random.Generator) -> set[str]:
    windows_by_group: dict[str, Counter[str]] = {}
    total: Counter[str] = Counter()
    for clip in clips:
        total[clip.label] += clip.windows
        if clip.entry.group:
            windows_by_group.setdefault(clip.entry.group, Counter())[clip.label] += clip.windows
    chosen, held = set(), Counter[str]()
    for group in map(str, rng.permutation(sorted(windows_by_group))):
        windows = windows_by_group[group]
        wanted = any(held[label] < share * total[label] for label in windows)
        if wanted and all(held[label] + windows[label] <= 0.6 * total[label] for label in windows):
            chosen.add(group)
            held += windows
    return chosen


def _split_by_time(clips: list[Clip], share: float) -> tuple[list[Clip], list[Clip]]:
    """Long recordings give their last windows; among short ones, the last rows are the latest."""
    short = [clip for clip in clips if clip.windows < _FEWEST_WINDOWS_TO_CUT]
    kept = len(short) - (max(1, round(share * len(short))) if len(short) > 2 else 0)
    earlier, later = short[:kept], short[kept:]
    for clip in clips:
        if clip.windows >= _FEWEST_WINDOWS_TO_CUT:
            first, last = clip.cut_before_last(max(1, round(share * clip.windows)))
            earlier.append(first)
            later.append(last)
    return earlier, later


def _place(clip: Clip) -> tuple[str, float, float]:
    offset, rate_hz = clip.recording.first_sample, clip.recording.sample_rate_hz
    sha256 = describe(clip.entry, clip.recording)["sha256"]
    return sha256, (offset + clip.start) / rate_hz, (offset + clip.stop) / rate_hz


def _span(clip: Clip) -> dict[str, object]:
    return dict(zip(("sha256", "start_s", "end_s"), _place(clip), strict=True), group=None)
