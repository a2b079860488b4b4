"""Holding findings steady: one odd window neither raises nor clears anything."""

from dataclasses import asdict, dataclass, field
from typing import Any

from agent.messages.findings import BaselineEvidence, Finding, alarm_if
from agent.settings import Delays
from firmware_bridge.machine.faults import UNKNOWN


@dataclass
class Latch:
    """Closes on a majority of the latest windows, and opens after a run of windows without."""

    recent: list[bool] = field(default_factory=list)
    absent_windows: int = 0
    closed: bool = False

    def update(self, seen: bool, votes: int, clear_windows: int, may_close: bool = True) -> None:
        self.recent = [*self.recent, seen][1 - 2 * votes :]
        self.absent_windows = 0 if seen else self.absent_windows + 1
        if may_close and seen and sum(self.recent) >= votes:
            self.closed = True
        elif self.absent_windows >= clear_windows:
            self.closed = False

    @property
    def in_majority(self) -> bool:
        return 2 * sum(self.recent) > len(self.recent)


@dataclass
class _Track:
    finding: Finding
    lasted_s: float = 0.0
    standing: Latch = field(default_factory=Latch)
    severe: Latch = field(default_factory=Latch)

    @property
    def is_change(self) -> bool:
        return isinstance(self.finding.evidence, BaselineEvidence)


class FindingHold:
    def __init__(self, delays: Delays) -> None:
        self.standing: list[Finding] = []
        """Worst first. A named fault says more than `unknown`, and ties go to the older."""
        self._delays = delays
        self._tracks: dict[tuple[str, str | None], _Track] = {}

    @property
    def change_stands(self) -> bool:
        return any(track.is_change and track.standing.closed for track in self._tracks.values())

    def update(self, findings: list[Finding], running_s: float, may_clear_change: bool) -> None:
        delays = self._delays
        seen = {finding.key: finding for finding in reversed(findings)}
        for finding in findings:
            if finding.key not in self._tracks:
                self._tracks[finding.key] = _Track(finding)
        for key, track in list(self._tracks.items()):
            now = seen.get(key)
            if now is None and track.is_change and track.standing.closed and not may_clear_change:
                continue
            track.finding = now or track.finding
            track.lasted_s += running_s
            votes = delays.change_windows if track.is_change else delays.raise_windows
            lasting = not track.is_change or track.lasted_s >= delays.change_s
            track.standing.update(now is not None, votes, delays.clear_windows, lasting)
            track.severe.update(
                now is not None and now.severity == "alarm", votes, delays.clear_windows
            )
            if not track.standing.closed and not any(track.standing.recent):
                del self._tracks[key]
        self._rank()

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(t) | {"finding": _stored(t.finding)} for t in self._tracks.values()]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        self._tracks = {}
        for track in saved:
            finding = Finding(severity=alarm_if(track["finding"]["severe"]), **track["finding"])
            latches = Latch(**track["standing"]), Latch(**track["severe"])
            self._tracks[finding.key] = _Track(finding, track["lasted_s"], *latches)
        self._rank()

    def _rank(self) -> None:
        tracks = [track for track in self._tracks.values() if track.standing.closed]
        tracks.sort(
            key=lambda t: (
                t.finding.fault == UNKNOWN,
                not t.severe.closed,
                not t.standing.in_majority,
            )
        )
        self.standing = [track.finding.graded(alarm_if(track.severe.closed)) for track in tracks]


def _stored(finding: Finding) -> dict[str, Any]:
    return finding.model_dump(exclude={"severity"}) | {"severe": finding.severity == "alarm"}
