"""Scoring a bundle on a labelled table, through the agent's own code."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from agent.models.model import Model
from agent.models.prediction import Prediction
from agent.monitoring.monitor import Monitor
from agent.monitoring.recordings import asset_of, judge_recording
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import tied_fault
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.samples import Floats
from firmware_bridge.tables.table import read_recordings, require_labels
from trainer.provenance import TrainingData, describe
from trainer.scores import Predictions


@dataclass(frozen=True)
class Evaluation:
    predictions: Predictions
    unfamiliar_windows: int
    left_out_windows: int
    """Those that share samples with training, and are not scored."""
    rows: int
    rows_sharing_recording: int
    rows_sharing_group: int

    def to_json(self) -> dict[str, Any]:
        counts = {name: value for name, value in vars(self).items() if name != "predictions"}
        return self.predictions.confusion.to_json() | counts


def evaluate(model: Model, table: Path, with_embeddings: bool = False) -> Evaluation:
    """One label per window, with no memory of earlier ones. Raises InputError."""
    rows = read_recordings(table)
    training = TrainingData.of(model.card.provenance.get("recordings", []))
    classes = model.card.site.classes if model.card.site else ()
    truth, predicted, confidence, inputs = [], [], [], []
    unfamiliar = left_out = sharing_recording = 0
    for row, label in zip(rows, require_labels(rows, table), strict=True):
        recording = open_recording(row.entry)
        sha256 = describe(row.entry, recording)["sha256"]
        sharing_recording += sha256 in training.spans_s
        monitor = Monitor(asset_of(row.entry), model, learns=False, follows=False)
        for window, prediction, *_ in judge_recording(monitor, recording):
            start_s = window.block.start_s
            if training.shares_samples(sha256, start_s, start_s + window.block.duration_s):
                left_out += 1
                continue
            true, said = _comparable(label, prediction.label, classes)
            truth.append(true)
            predicted.append(said)
            confidence.append(prediction.confidence)
            if with_embeddings:
                inputs.append(_map_input(prediction))
            unfamiliar += not prediction.familiar
    if not truth:
        raise InputError(
            f"every window of {table} shares samples with the model's training data, so no score "
            "would mean anything; evaluate on other recordings"
        )
    sharing_group = sum(row.entry.group in training.groups for row in rows)
    embeddings = np.array(inputs, np.float32)
    if with_embeddings and classes:
        from trainer.site.embedding import embed

        embeddings = embed(model.bundle.networks["site"].onnx, embeddings)
    predictions = Predictions(truth, predicted, confidence, embeddings)
    return Evaluation(
        predictions, unfamiliar, left_out, len(rows), sharing_recording, sharing_group
    )


def _map_input(prediction: Prediction) -> Floats:
    """The built-in model has no embedding of a whole window, so its scores stand in."""
    if prediction.site_class is None:
        return np.array([math.log(p + 1e-9) for p in prediction.probabilities.values()], np.float32)
    return prediction.site_class.vector.ravel()


def _comparable(true: str, said: str, classes: tuple[str, ...]) -> tuple[str, str]:
    """Where table and model name faults at different depths, compare the built-in names."""
    if true in classes:
        return true, said
    return tied_fault(true) or true, tied_fault(said) or said
