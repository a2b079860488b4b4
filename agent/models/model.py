"""A bundle, loaded and checked, that makes a prediction from a window's features."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.features.evidence import EVIDENCE_WIDTH
from agent.features.window import Features
from agent.life.estimates import LifeScope
from agent.models.bundle import Bundle, read_bundle
from agent.models.heads import SiteHead, portable_inputs, portable_prediction
from agent.models.prediction import Prediction
from agent.runtimes.contract import Backend, Runtime
from agent.runtimes.onnx_runtime import OnnxBackend
from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.samples import Floats
from firmware_bridge.settings import parse_settings


class SignalKind(NamedTuple):
    channels: int
    sample_rate_hz: float
    has_speed: bool
    is_stroke: bool

    @classmethod
    def of(cls, features: Features) -> "SignalKind":
        spectrum, has_speed = features.spectrum, features.stated_rpm is not None
        return cls(len(spectrum.bins), spectrum.sample_rate_hz, has_speed, features.is_stroke)


class Model:
    def __init__(self, bundle: Bundle, backend: Backend | None = None) -> None:
        """On the CPU unless a back end is given. Raises ModelRejectedError."""
        self.bundle = bundle
        self.card = bundle.card
        self.id = f"{self.card.name}@{bundle.sha256[:8]}"
        scope = self.card.provenance.get("life_scope")
        self.life_scope = parse_settings(LifeScope, scope, bundle.origin) if scope else None
        faults = self.card.preprocessing.faults
        self._site = SiteHead(self.card.site, faults) if self.card.site else None
        self._evidence_width = len(faults) + EVIDENCE_WIDTH
        shapes = {"portable": (self._evidence_width, 1)}
        if site := self.card.site:
            shapes["site"] = site.layout.channels * site.layout.channel_width, len(site.classes) + 1
        self._runtimes = {
            head: self._open(backend or OnnxBackend(), head, *shape)
            for head, shape in shapes.items()
        }
        self.runtime_name = "+".join(sorted({runtime.name for runtime in self._runtimes.values()}))

    @classmethod
    def load(cls, path: Path | None = None) -> "Model":
        """None is the built-in model."""
        return cls(read_bundle(path))

    def require_suitable(self, signal: SignalKind) -> None:
        """Raises ModelRejectedError unless this model can judge such a signal."""
        if self.card.site is None:
            return
        layout, origin = self.card.site.layout, self.bundle.origin
        channels, sample_rate_hz, has_speed, is_stroke = signal
        if channels != layout.channels:
            raise ModelRejectedError(
                f"{origin} was trained on {layout.channels} channel(s) but the signal has "
                f"{channels}; choose the same ones with 'channels'"
            )
        if sample_rate_hz < layout.lowest_sample_rate_hz:
            raise ModelRejectedError(
                f"{origin} needs at least {layout.lowest_sample_rate_hz:g} Hz but the signal has "
                f"{sample_rate_hz:g} Hz; raise the sensor's rate or train at this one"
            )
        # At its own rate, a whole window may be one overlong stroke.
        if layout.strokes and not is_stroke and sample_rate_hz > 2 * layout.sample_rate_hz:
            raise ModelRejectedError(
                f"{origin} was trained on strokes at {layout.sample_rate_hz:g} Hz but the signal "
                f"is continuous, at {sample_rate_hz:g} Hz; choose another model, or give the "
                "asset a 'trigger'"
            )
        if layout.uses_speed and not has_speed:
            raise ModelRejectedError(f"{origin} was trained with shaft speeds; give 'rpm'")

    def predict(self, windows: list[Features]) -> list[Prediction]:
        """Each network runs once for all windows. Raises ModelRejectedError."""
        faults, predictions, start = self.card.preprocessing.faults, [], 0
        rows = [portable_inputs(span, faults) for w in windows for span in w.spans]
        logits = self._run("portable", rows or [np.empty((0, self._evidence_width), np.float32)])
        for features in windows:
            stop = start + sum(span.rows.size for span in features.spans) // EVIDENCE_WIDTH
            predictions.append(portable_prediction(self.card, features, logits[start:stop]))
            start = stop
        if self._site is None:
            return predictions
        for features in windows:
            self.require_suitable(SignalKind.of(features))
        vectors = [self._site.layout.vector(features) for features in windows]
        outputs = self._run("site", [vector.reshape(1, -1) for vector in vectors])
        return list(map(self._site.refined, predictions, windows, vectors, outputs))

    def _run(self, head: str, pieces: list[Floats]) -> Floats:
        rows = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if not len(rows):
            return rows
        outputs = self._runtimes[head].predict(rows)
        expected = (len(rows), self.bundle.networks[head].known_outputs.shape[1])
        if outputs.shape != expected or not math.isfinite(sum(outputs.ravel().tolist())):
            raise ModelRejectedError(f"{self.id} gives non-finite or misshapen output")
        return outputs

    def _open(self, backend: Backend, head: str, inputs: int, outputs: int) -> Runtime:
        network = self.bundle.networks[head]
        origin = f"the {head} head of {self.bundle.origin}"
        if (network.known_inputs.shape[1], network.known_outputs.shape[1]) != (inputs, outputs):
            raise ModelRejectedError(f"{origin} does not match its card; train it again")
        try:
            return backend.open(network)
        except ModelRejectedError as error:
            raise ModelRejectedError(f"{origin}: {error}") from error
