"""From a data-set table to a bundle: validate on held-out data, then train on everything."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agent.models.card import ModelCard, SiteCard
from agent.models.model import Model
from export.bundle_writer import pack_bundle
from export.onnx_network import export_network
from firmware_bridge.machine.faults import HEALTHY
from trainer.examples.clips import Clip, layout_for, load_clips
from trainer.examples.windows import ExampleMaker, Examples, TrainingJob
from trainer.loop import choose_device, in_batches
from trainer.provenance import describe
from trainer.scores import Predictions
from trainer.settings import TrainingSettings
from trainer.site.calibration import Calibration, Familiarity, fault_shares
from trainer.site.split import split_clips
from trainer.site.student import Student, train_student
from trainer.site.unlabelled import model_labelled
from trainer.teachers.choice import TEACHERS, Teacher

# At 4 bytes each, this bounds the memory and the time, however large the table is.
_MOST_EXAMPLE_VALUES = 80_000_000


@dataclass(frozen=True)
class Trained:
    bundle: bytes
    teacher: Teacher
    maker: ExampleMaker
    examples: Examples
    held_out: Predictions | None
    """By the student that had not seen them."""


class SiteNetwork(nn.Module):
    """What is exported: calibrated logits, then the similarity to the training data."""

    def __init__(self, student: Student, familiarity: Familiarity, temperature: float) -> None:
        super().__init__()
        self.student, self.familiarity, self.temperature = student, familiarity, temperature

    def forward(self, vectors: Tensor) -> Tensor:
        return torch.cat([self.student(vectors) / self.temperature, self.familiarity(vectors)], 1)


def train(table: Path, name: str, settings: TrainingSettings) -> Trained:
    """Raises InputError before any training if the table or a recording is unusable."""
    everything = load_clips(table)
    clips = [clip for clip in everything if clip.label]
    built_in = Model.load()
    classes = tuple(sorted({clip.label for clip in clips}))
    teachers = [teacher for teacher in TEACHERS if settings.teacher.name in (teacher, "auto")]
    maker = ExampleMaker(
        layout_for(clips),
        classes,
        built_in,
        with_packets="manifold" in teachers,
        with_waveforms="attention" in teachers,
    )
    run = _Run(maker, settings, teachers, clips)
    split = split_clips(clips, settings.validation_share, run.rng)
    examples = run.augmented(split.training, "training windows")
    calibration = Calibration.default(len(classes))
    scores: dict[str, Any] = {}
    predictions = None
    if split.validation:
        held_out = run.augmented(split.validation, "held-out windows")
        plain = run.maker.plain(split.validation, "held-out windows as recorded")
        calibration, scores, student = run.validate(examples, plain, held_out)
        predictions = run.predictions(student, calibration, plain)
        examples += held_out

    if unlabelled := [clip for clip in everything if not clip.label]:
        taken = run.model_labelled(unlabelled, examples, calibration)
        scores["unlabelled_rows"] = len(unlabelled)
        scores["model_labelled_rows"] = dict(Counter(clip.label for clip in taken))
        if taken:
            clips, examples = clips + taken, examples + run.drawn(taken, len(examples))

    teacher, student = run.distil(run.teacher_name, examples, "all data")
    familiarity = Familiarity(run.maker.layout, examples, settings.seed)
    network = SiteNetwork(student, familiarity, calibration.temperature)
    card = ModelCard(
        name=name,
        preprocessing=built_in.card.preprocessing,
        portable=built_in.card.portable,
        site=_site_card(run.maker, clips, examples, calibration),
        provenance={
            "gearwatch": version("gearwatch"),
            "torch": torch.__version__,
            "device": run.device.type,
            "table": table.name,
            "portable_head": built_in.id,
            "settings": settings.model_dump(),
            "recordings": [describe(clip.entry, clip.recording) for clip in clips],
        },
        scores={
            "teacher": run.teacher_name,
            "split": split.methods,
            "temperature": calibration.temperature,
            **scores,
        },
    )
    networks = built_in.bundle.networks | {"site": export_network(network, examples.vectors)}
    return Trained(pack_bundle(card, networks), teacher, run.maker, examples, predictions)


class _Run:
    def __init__(
        self,
        maker: ExampleMaker,
        settings: TrainingSettings,
        teachers: list[str],
        clips: list[Clip],
    ) -> None:
        self.maker = maker
        self.device = choose_device()
        self.rng = np.random.default_rng(settings.seed)
        self._settings = settings
        self._candidates = teachers
        self.teacher_name = self._candidates[0]
        self._windows = sum(clip.windows for clip in clips)

    def augmented(self, clips: list[Clip], title: str) -> Examples:
        layout = self.maker.layout
        most = _MOST_EXAMPLE_VALUES // (layout.channels * layout.channel_width)
        total = min(most, max(self._settings.augmentation.examples, 2 * self._windows))
        share = sum(clip.windows for clip in clips) / self._windows
        return self.drawn(clips, round(share * total), title)

    def drawn(self, clips: list[Clip], count: int, title: str = "more windows") -> Examples:
        return self.maker.augmented(clips, count, self._settings.augmentation, self.rng, title)

    def model_labelled(
        self, clips: list[Clip], examples: Examples, calibration: Calibration
    ) -> list[Clip]:
        teacher = TEACHERS[self.teacher_name](self._job(examples, "teacher, labelled data"))
        familiarity = Familiarity(self.maker.layout, examples, self._settings.seed)
        least = calibration.familiar_similarity
        return model_labelled(clips, self.maker, examples, teacher, familiarity, least)

    def distil(self, name: str, examples: Examples, stage: str) -> tuple[Teacher, Student]:
        teacher = TEACHERS[name](self._job(examples, f"{name} teacher, {stage}"))
        job = self._job(examples, f"student, {stage}")
        return teacher, train_student(job, teacher.logits(examples))

    def validate(
        self, examples: Examples, plain: Examples, augmented: Examples
    ) -> tuple[Calibration, dict[str, Any], Student]:
        """Also settles the teacher: the one whose student does best, since that is what runs."""

        def accuracies(logits_of: Callable[[Examples], Tensor]) -> list[float]:
            return [self._balanced_accuracy(logits_of(held), held) for held in (plain, augmented)]

        students, compared = {}, {}
        for name in self._candidates:
            teacher, students[name] = self.distil(name, examples, "split")
            compared[f"{name} teacher"] = accuracies(teacher.logits)
            compared[f"student of {name}"] = accuracies(partial(self._logits, students[name]))
        alone = train_student(self._job(examples, "student alone, split"), None)
        compared["student trained alone"] = accuracies(partial(self._logits, alone))
        self.teacher_name = max(students, key=lambda name: sum(compared[f"student of {name}"]))
        student = students[self.teacher_name]
        scores = {"held_out_windows": len(plain), "as_recorded_and_augmented": compared}
        familiarity = Familiarity(self.maker.layout, examples, self._settings.seed)
        similarities = in_batches(familiarity, torch.from_numpy(augmented.vectors)).numpy()
        logits = self._logits(student, augmented).cpu()
        return Calibration.fitted(logits, similarities, augmented), scores, student

    def predictions(
        self, student: Student, calibration: Calibration, held: Examples
    ) -> Predictions:
        vectors = torch.from_numpy(held.vectors).to(self.device)
        chances = (in_batches(student, vectors) / calibration.temperature).softmax(dim=1).cpu()
        with torch.no_grad():
            embeddings = student.embed(vectors).cpu().numpy()
        confidence, said = chances.max(dim=1)
        names = np.array(self.maker.classes)
        return Predictions(
            names[held.labels].tolist(),
            names[said.numpy()].tolist(),
            confidence.tolist(),
            embeddings,
        )

    def _job(self, examples: Examples, title: str) -> TrainingJob:
        return TrainingJob(examples, self.maker.layout, self._settings, self.device, title)

    def _logits(self, student: Student, examples: Examples) -> Tensor:
        return in_batches(student, torch.from_numpy(examples.vectors).to(self.device))

    def _balanced_accuracy(self, logits: Tensor, examples: Examples) -> float:
        return round(self.maker.confusion(logits, examples).balanced_accuracy, 4)


def _site_card(
    maker: ExampleMaker, clips: list[Clip], examples: Examples, calibration: Calibration
) -> SiteCard:
    layout = maker.layout
    usual = examples.quietest
    if HEALTHY in maker.classes:
        healthy = examples.labels == maker.classes.index(HEALTHY)
        usual = usual & healthy if (usual & healthy).any() else healthy
    bands_db = examples.vectors[usual].reshape(-1, layout.channels, layout.channel_width)
    speeds = [clip.entry.rpm for clip in clips if clip.entry.rpm]
    return SiteCard(
        layout=layout,
        channel_names=clips[0].recording.channel_names,
        classes=maker.classes,
        thresholds=calibration.thresholds,
        familiar_similarity=calibration.familiar_similarity,
        fault_shares=fault_shares(
            examples, maker.classes, maker.built_in.card.preprocessing.faults
        ),
        usual_bands_db=bands_db[..., : layout.bands].mean(axis=0, dtype=float).round(1).tolist(),
        rpm_range=(min(speeds), max(speeds)) if speeds else None,
    )
