"""A bundle, loaded and checked, that gives its opinion on windows' features."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from agent.features.evidence import EVIDENCE_WIDTH
from agent.features.window import Features
from agent.models.bundle import Bundle, read_bundle
from agent.models.portable_head import Diagnosis, PortableHead
from agent.models.site_head import Opinion, SiteHead
from agent.runtimes.contract import Backend, Runtime
from agent.runtimes.onnx_runtime import OnnxBackend
from firmware_bridge.errors import ModelRejectedError
from firmware_bridge.machine.kinematics import FAULTS
from firmware_bridge.samples import Floats
from firmware_bridge.tables.table import HEALTHY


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
        self._portable = PortableHead(self.card.portable)
        self._site = SiteHead(self.card.site) if self.card.site else None
        shapes = {"portable": (EVIDENCE_WIDTH, 1)}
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

    def judge(self, windows: list[Features]) -> list[Opinion]:
        """Each network runs once for all windows. Raises ModelRejectedError."""
        for features in windows:
            self.require_suitable(SignalKind.of(features))
        diagnoses = self.diagnose(windows)
        if self._site is None:
            return [_built_in_opinion(diagnosis) for diagnosis in diagnoses]
        vectors = [self._site.layout.vector(features) for features in windows]
        outputs = self._run("site", [vector.reshape(1, -1) for vector in vectors])
        return list(map(self._site.classify, windows, diagnoses, vectors, outputs))

    def diagnose(self, windows: list[Features]) -> list[Diagnosis]:
        """The portable head's view alone."""
        nothing = np.empty((0, EVIDENCE_WIDTH), np.float32)
        rows = [
            w.evidence.rows.reshape(-1, EVIDENCE_WIDTH) if w.evidence else nothing for w in windows
        ]
        logits, diagnoses, start = self._run("portable", rows), [], 0
        for features, own in zip(windows, rows, strict=True):
            diagnoses.append(self._portable.diagnose(features, logits[start : start + len(own)]))
            start += len(own)
        return diagnoses

    def _run(self, head: str, pieces: list[Floats]) -> Floats:
        rows = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        if not len(rows):
            return rows
        outputs = self._runtimes[head].predict(rows)
        expected = (len(rows), self.bundle.networks[head].known_outputs.shape[1])
        if outputs.shape != expected or not np.isfinite(outputs).all():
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


def _built_in_opinion(diagnosis: Diagnosis) -> Opinion:
    probabilities = dict(zip((*FAULTS, HEALTHY), diagnosis.distribution(), strict=True))
    return Opinion(probabilities, bool(diagnosis.probabilities), diagnosis.findings)
