"""Holding findings steady: one odd window neither raises nor clears anything."""

from dataclasses import asdict, dataclass, field
from typing import Any

from agent.findings import UNKNOWN, Finding
from agent.settings import Delays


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
        return self.finding.evidence["kind"] in ("change", "growth")


class FindingHold:
    def __init__(self, delays: Delays) -> None:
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
            track.severe.update(now is not None and now.severe, votes, delays.clear_windows)
            if not track.standing.closed and not any(track.standing.recent):
                del self._tracks[key]

    def standing(self) -> list[Finding]:
        """Worst first; a named fault says more than `unknown`, and ties go to the older."""
        tracks = [track for track in self._tracks.values() if track.standing.closed]
        tracks.sort(
            key=lambda t: (
                t.finding.fault == UNKNOWN,
                not t.severe.closed,
                not t.standing.in_majority,
            )
        )
        return [track.finding._replace(severe=track.severe.closed) for track in tracks]

    def to_json(self) -> list[dict[str, Any]]:
        return [asdict(t) | {"finding": t.finding._asdict()} for t in self._tracks.values()]

    def restore(self, saved: list[dict[str, Any]]) -> None:
        tracks = [
            _Track(
                Finding(**t["finding"]), t["lasted_s"], Latch(**t["standing"]), Latch(**t["severe"])
            )
            for t in saved
        ]
        self._tracks = {track.finding.key: track for track in tracks}
