"""Scoring a bundle on a labelled table, through the agent's own code."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agent.models.model import Model
from agent.models.site_head import tied_fault
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import assess, asset_of
from firmware_bridge.errors import InputError
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.tables.table import read_recordings, require_labels
from trainer.provenance import TrainingData, describe
from trainer.scores import Confusion


@dataclass(frozen=True)
class Evaluation:
    confusion: Confusion
    unfamiliar_windows: int
    left_out_windows: int
    """Those that share samples with training, and are not scored."""
    rows: int
    rows_sharing_recording: int
    rows_sharing_group: int

    def to_json(self) -> dict[str, Any]:
        return self.confusion.to_json() | {k: v for k, v in vars(self).items() if k != "confusion"}


def evaluate(model: Model, table: Path) -> Evaluation:
    """One label per window, with no memory of earlier ones. Raises InputError."""
    rows = read_recordings(table)
    training = TrainingData.of(model.card.provenance.get("recordings", []))
    classes = model.card.site.classes if model.card.site else ()
    truth, predicted = [], []
    unfamiliar = left_out = sharing_recording = 0
    for row, label in zip(rows, require_labels(rows, table), strict=True):
        recording = open_recording(row.entry)
        sha256 = describe(row.entry, recording)["sha256"]
        sharing_recording += sha256 in training.spans_s
        for assessment in assess(Monitor(asset_of(row.entry), model, learns=False), recording):
            reading = assessment.reading
            if training.shares_samples(
                sha256, reading.start_s, reading.start_s + reading.duration_s
            ):
                left_out += 1
                continue
            true, said = _comparable(label, reading.opinion.label, classes)
            truth.append(true)
            predicted.append(said)
            unfamiliar += not reading.opinion.familiar
    if not truth:
        raise InputError(
            f"every window of {table} shares samples with the model's training data, so no score "
            "would mean anything; evaluate on other recordings"
        )
    sharing_group = sum(row.entry.group in training.groups for row in rows)
    confusion = Confusion.of(truth, predicted)
    return Evaluation(confusion, unfamiliar, left_out, len(rows), sharing_recording, sharing_group)


def _comparable(true: str, said: str, classes: tuple[str, ...]) -> tuple[str, str]:
    """Where table and model name faults at different depths, compare the built-in names."""
    if true in classes:
        return true, said
    return tied_fault(true) or true, tied_fault(said) or said
