"""What people have been told about an asset, and what they have said back. It outlives restarts."""

import time

from pydantic import BaseModel, Field

from agent.messages.asset import Headline, State, Verdict
from agent.messages.base import Moment
from agent.messages.findings import Acknowledgement, Severity


class _Standing(BaseModel):
    key: tuple[str, str | None]
    severity: Severity
    since: Moment
    acknowledged: Acknowledgement | None = None


class Annunciator(BaseModel):
    announced: Headline = Field(default_factory=Headline)
    """What the last event said, so that a restart is no event."""
    state: State | None = None
    since_unix_s: float | None = None
    findings: list[_Standing] = Field(default_factory=list)

    def dated(self, verdict: Verdict, unix_s: float) -> Verdict:
        """The verdict, with each finding's beginning and acknowledgement."""
        if verdict.state != self.state:
            self.state, self.since_unix_s = verdict.state, unix_s
        if not (verdict.findings or self.findings):
            return verdict
        before, self.findings, dated = {one.key: one for one in self.findings}, [], []
        for finding in verdict.findings:
            key, severity = finding.key, finding.severity
            standing = before.get(key) or _Standing(key=key, severity=severity, since=unix_s)
            # Whoever has seen the warning has not yet seen the alarm.
            if (standing.severity, severity) == ("warning", "alarm"):
                standing.acknowledged = None
            standing.severity = severity
            self.findings.append(standing)
            dates = {"since": standing.since, "acknowledged": standing.acknowledged}
            dated.append(finding.model_copy(update=dates))
        return verdict.model_copy(update={"findings": dated})

    def acknowledge(self, note: str | None) -> None:
        for standing in self.findings:
            standing.acknowledged = Acknowledgement(time=time.time(), note=note)


class Mute:
    """It runs on the monotonic clock, since a device's calendar may jump when it is set."""

    def __init__(self, duration_s: float = 0.0) -> None:
        self._ends_at = time.monotonic() + duration_s

    @property
    def left_s(self) -> float:
        return max(0.0, self._ends_at - time.monotonic())

    def to_json(self) -> dict[str, float]:
        return {"left_s": self.left_s, "until": time.time() + self.left_s}

    @classmethod
    def restored(cls, left_s: float, until: float) -> "Mute":
        """A device with no battery wakes in the past, which must not make the mute longer."""
        return cls(min(left_s, until - time.time()))
