"""Holding findings and notices steady: one odd window neither raises nor clears anything."""

from collections.abc import Callable
from dataclasses import dataclass, field

from agent.messages.findings import EnvelopeEvidence, Finding, GrowthEvidence, Notice, alarm_if
from agent.settings import Delays
from firmware_bridge.machine.faults import UNKNOWN

# A bearing's last stage may be a handful of snapshots, so two must be enough for fast growth.
_GROWTH_VOTES = 2
_UNKNOWN_IMPACTS = UNKNOWN, "impacts"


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
class Track:
    item: Notice | Finding
    lasted_s: float = 0.0
    standing: Latch = field(default_factory=Latch)
    severe: Latch = field(default_factory=Latch)


class Hold:
    def __init__(self, delays: Delays, tracks: list[Track]) -> None:
        self.tracks = {track.item.key: track for track in tracks}
        self.findings: list[Finding] = []
        """Worst first. A named fault says more than `unknown`, and ties go to the older."""
        self.notices: list[Notice] = []
        self._delays = delays
        self._rank()

    @property
    def has_departed(self) -> bool:
        """Whether a finding against the baseline stands."""
        return any(finding.is_against_baseline for finding in self.findings)

    @property
    def suspects_nothing(self) -> bool:
        return not any(isinstance(track.item, Finding) for track in self.tracks.values())

    def update(
        self,
        found: list[Notice | Finding],
        running_s: float,
        gap_s: float,
        was_checked: Callable[[Notice | Finding], bool],
    ) -> None:
        """What this window could not have shown is left as it stands.

        `gap_s` is the part of `running_s` before this window, which what is new has not lasted.
        """
        seen = {item.key: item for item in reversed(found)}
        for item in found:
            if item.key not in self.tracks:
                self.tracks[item.key] = Track(item, lasted_s=-gap_s)
        for key, track in list(self.tracks.items()):
            now = seen.get(key)
            if now is None and track.standing.closed and not was_checked(track.item):
                continue
            track.item = now or track.item
            track.lasted_s = max(0.0, track.lasted_s + (running_s if now else -running_s))
            (votes, least_s), clear_windows = self._needs(track.item), self._delays.clear_windows
            track.standing.update(now is not None, votes, clear_windows, track.lasted_s >= least_s)
            is_severe = isinstance(now, Finding) and now.severity == "alarm"
            track.severe.update(is_severe, votes, clear_windows)
            if not track.standing.closed and not any(track.standing.recent):
                del self.tracks[key]
        # A slow part takes a while to be named, and then its impacts are no longer unknown.
        standing = (track.item for track in self.tracks.values() if track.standing.closed)
        if _UNKNOWN_IMPACTS in self.tracks and any(map(_is_named_impacts, standing)):
            del self.tracks[_UNKNOWN_IMPACTS]
        self._rank()

    def without_the_past(self) -> "Hold":
        """For a new baseline: what was found or graded against the old one goes."""
        kept = [track for track in self.tracks.values() if not track.item.is_against_baseline]
        return Hold(self._delays, [Track(t.item, t.lasted_s, t.standing) for t in kept])

    def _needs(self, item: Notice | Finding) -> tuple[int, float]:
        """How many windows must show it, and for how long."""
        delays = self._delays
        if isinstance(item, Finding) and isinstance(item.evidence, GrowthEvidence):
            return min(_GROWTH_VOTES, delays.change_windows), delays.change_s / 2
        if item.is_against_baseline:
            return delays.change_windows, delays.change_s
        return delays.raise_windows, 0.0

    def _rank(self) -> None:
        standing = [track for track in self.tracks.values() if track.standing.closed]
        self.notices = [track.item for track in standing if isinstance(track.item, Notice)]
        ranked = [
            (not t.severe.closed, t.item.fault == UNKNOWN, not t.standing.in_majority, age, t.item)
            for age, t in enumerate(standing)
            if isinstance(t.item, Finding)
        ]
        self.findings = [item.graded(alarm_if(not lesser)) for lesser, *_, item in sorted(ranked)]


def _is_named_impacts(item: Notice | Finding) -> bool:
    return isinstance(item, Finding) and isinstance(item.evidence, EnvelopeEvidence)
