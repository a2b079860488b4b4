"""Serving models in batches: on the CPU at once, and on an accelerator when that is ready."""

import logging
import threading
import time
from collections import defaultdict
from typing import NamedTuple

from agent.features.window import Features
from agent.models.model import Model
from agent.models.prediction import Prediction
from agent.runtimes.selection import Accelerators
from firmware_bridge.errors import InputError, ModelRejectedError

_log = logging.getLogger(__name__)


class ServedModel:
    def __init__(self, on_cpu: Model, accelerators: Accelerators) -> None:
        self.model = on_cpu
        self.reason = "; ".join(accelerators.unusable) or "as configured"
        """Why this runtime serves."""
        self._on_cpu = on_cpu
        self._accelerators = accelerators
        self._given_up = False

    def accelerate(self) -> None:
        """May take minutes."""
        reasons = list(self._accelerators.unusable)
        for name, backend in self._accelerators.usable.items():
            self.reason = f"until {name} is ready"
            try:
                self.model = Model(self._on_cpu.bundle, backend)
            except Exception as error:  # a vendor's library can raise anything
                reasons.append(f"{name}: {error}")
                continue
            self.reason = "; ".join([*reasons, "it gives the known answers"])
            return
        if self._accelerators.usable:
            self._give_up("; ".join(reasons))

    def accelerate_in_background(self) -> "ServedModel":
        if self._accelerators.usable:
            self.reason = f"until {next(iter(self._accelerators.usable))} is ready"
            threading.Thread(target=self.accelerate, name="engine builder", daemon=True).start()
        return self

    def require_runtime(self) -> None:
        """Raises InputError once the back end that the config names has failed."""
        if self._given_up and self._accelerators.required:
            raise InputError(f"the configured runtime cannot serve {self.model.id}: {self.reason}")

    def predict(self, windows: list[Features]) -> list[Prediction]:
        """Raises ModelRejectedError where the model, and not the accelerator, is at fault."""
        model = self.model
        try:
            return model.predict(windows)
        except ModelRejectedError as error:
            if model is self._on_cpu:
                raise
            predictions = self._on_cpu.predict(windows)
            self._give_up(f"{model.runtime_name} failed: {error}")
            return predictions

    def _give_up(self, reason: str) -> None:
        _log.error("%s runs on the CPU: %s", self.model.id, reason)
        self.model, self.reason, self._given_up = self._on_cpu, reason, True


class Outcome(NamedTuple):
    """A prediction for one window, or the reason why the model gave none."""

    served: ServedModel
    prediction: Prediction | None
    failure: str = ""
    spent_s: float = 0.0


def predict_together(jobs: list[tuple[ServedModel, Features]]) -> list[Outcome]:
    """Windows that share a model go through it as one batch."""
    batches: dict[ServedModel, list[Features]] = defaultdict(list)
    for served, features in jobs:
        batches[served].append(features)
    outcomes = {served: iter(_outcomes(served, batch)) for served, batch in batches.items()}
    return [next(outcomes[served]) for served, _ in jobs]


def _outcomes(served: ServedModel, batch: list[Features]) -> list[Outcome]:
    started = time.perf_counter()
    try:
        predictions = served.predict(batch)
    except ModelRejectedError as error:
        if len(batch) == 1:
            return [Outcome(served, None, str(error))]
        # One asset's unsuitable signal must not cost the others their verdicts.
        return [outcome for features in batch for outcome in _outcomes(served, [features])]
    spent_s = (time.perf_counter() - started) / len(batch)
    return [Outcome(served, prediction, spent_s=spent_s) for prediction in predictions]
