"""The JSON that gearwatch publishes; docs/topics.md describes each field."""

import uuid
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pydantic_core

from agent.findings import Finding
from agent.life.tracker import Outlook
from agent.monitoring.reading import Reading
from agent.monitoring.verdict import Verdict
from firmware_bridge.machine.kinematics import Kinematics
from firmware_bridge.samples import Floats

SCHEMA_VERSION = 1

Payload = dict[str, Any]


def encode(payload: Payload) -> bytes:
    return pydantic_core.to_json(payload, inf_nan_mode="null")


def rfc3339(unix_s: float) -> str:
    moment = datetime.fromtimestamp(unix_s, timezone.utc)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def header(kind: str, unix_s: float, device: str, asset: str | None = None) -> Payload:
    payload = {"schema": f"gearwatch.{kind}/{SCHEMA_VERSION}", "time": rfc3339(unix_s)}
    return payload | {"device": device} | ({"asset": asset} if asset else {})


def new_id() -> str:
    """Random, so that it stays unique whatever happens to the clock or the disk."""
    return uuid.uuid4().hex


def verdict_fields(verdict: Verdict, reading: Reading | None, model_id: str) -> Payload:
    confidence = verdict.findings[0].confidence if verdict.findings else None
    return {
        "state": verdict.state.word,
        "code": verdict.state.value,
        "fault": verdict.fault,
        "confidence": confidence and round(confidence, 4),
        "findings": [_finding_fields(finding) for finding in verdict.findings],
        "reason": verdict.reason,
        "baseline": verdict.has_baseline,
        "familiar": reading and reading.opinion.familiar,
        "rpm": reading and _rounded_rpm(reading),
        "model": model_id,
    }


def _finding_fields(finding: Finding) -> Payload:
    return {
        "fault": finding.fault,
        "component": finding.component,
        "channel": finding.channel,
        "severity": "alarm" if finding.severe else "warning",
        "confidence": round(finding.confidence, 4),
        "evidence": {name: _rounded(value) for name, value in finding.evidence.items()},
    }


def _rounded(value: Any) -> Any:
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return round(value, 2) if isinstance(value, float) else value


def fault_frequencies(kinematics: Kinematics, rpm: float | None) -> list[Payload]:
    return [
        {"fault": s.fault, "component": s.component, "frequency_hz": round(s.order * rpm / 60, 3)}
        for s in kinematics.signatures
        if rpm
    ]


def life_fields(outlook: Outlook) -> Payload:
    remaining_s, damaged_for_s = outlook.remaining_s, outlook.damaged_for_s
    return {
        "health": round(outlook.health, 3),
        "remaining_s": remaining_s and {k: round(s, 1) for k, s in remaining_s._asdict().items()},
        "basis": outlook.basis,
        "reason": outlook.reason,
        "running_s": round(outlook.running_s, 1),
        "damaged_for_s": damaged_for_s and round(damaged_for_s, 1),
    }


def level_fields(reading: Reading) -> Payload:
    """Lists have a value for each channel."""
    levels = reading.observation.levels
    return {
        "rms_g": _significant(levels.rms_g),
        "velocity_mm_s": _significant(levels.velocity_mm_s),
        "kurtosis": _significant(levels.kurtosis),
        "crest": _significant(levels.crest),
        "zone": reading.zone,
    }


def telemetry_fields(reading: Reading, verdict: Verdict) -> Payload:
    levels, opinion = reading.observation.levels, reading.opinion
    return {
        "state": verdict.state.word,
        "start_s": round(reading.start_s, 4),
        "rpm": _rounded_rpm(reading),
        "load_pct": reading.observation.point.load_pct,
        **level_fields(reading),
        "band_edges_hz": [int(edge) if edge >= 10 else round(edge, 2) for edge in levels.edges_hz],
        "bands_db": levels.bands_db.astype(np.float64).round(1).tolist(),
        **prediction_fields(reading),
        "probabilities": {label: round(p, 3) for label, p in opinion.probabilities.items()},
        "gears": reading.gears,
    }


def prediction_fields(reading: Reading) -> Payload:
    opinion = reading.opinion
    return {
        "label": opinion.label,
        "confidence": round(opinion.confidence, 4),
        "familiar": opinion.familiar,
    }


def _rounded_rpm(reading: Reading) -> float | None:
    return reading.rpm and round(reading.rpm, 1)


def _significant(values: Floats) -> list[float]:
    return [float(f"{value:.4g}") for value in values.tolist()]
