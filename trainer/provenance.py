"""Which samples a model was trained on, so that a test can say what it shares with them."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from firmware_bridge.recordings.recording import Recording
from firmware_bridge.tables.table import Entry


def describe(entry: Entry, recording: Recording) -> dict[str, Any]:
    """Content and not paths identifies a recording, so a renamed copy is still known."""
    start_s = recording.first_sample / recording.sample_rate_hz
    stat = entry.file.stat()
    return {
        "sha256": _digest(entry.file, stat.st_size, stat.st_mtime_ns),
        "start_s": round(start_s, 6),
        "end_s": round(start_s + recording.length / recording.sample_rate_hz, 6),
        "group": entry.group,
    }


@lru_cache(maxsize=4096)
def _digest(path: Path, _size: int, _modified_ns: int) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while piece := file.read(2**20):
            digest.update(piece)
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class TrainingData:
    spans_s: dict[str, list[tuple[float, float]]]
    groups: set[str]

    @classmethod
    def of(cls, described: list[dict[str, Any]]) -> "TrainingData":
        spans_s: dict[str, list[tuple[float, float]]] = {}
        for recording in described:
            span_s = (recording["start_s"], recording["end_s"])
            spans_s.setdefault(recording["sha256"], []).append(span_s)
        return cls(spans_s, {recording["group"] for recording in described} - {None})

    def shares_samples(self, sha256: str, start_s: float, end_s: float) -> bool:
        spans_s = self.spans_s.get(sha256, [])
        return any(min(end_s, stop) - max(start_s, start) > 1e-5 for start, stop in spans_s)
