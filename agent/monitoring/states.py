"""The one table of states."""

from typing import NamedTuple

from agent.messages.asset import State
from agent.messages.findings import Finding


class Causes(NamedTuple):
    """All that decides a state, besides the findings."""

    sensor_problem: str | None = None
    stop_reason: str | None = None
    partial_problem: str | None = None
    """A channel that is clipped or dead, or a tachometer that is wrong, beside others that work."""
    is_learning: bool = False

    def state(self, findings: list[Finding]) -> tuple[State, str | None]:
        """The first state that applies, and its reason where the findings do not give one."""
        table: tuple[tuple[State, str | bool | None], ...] = (
            ("sensor_fault", self.sensor_problem),
            ("stopped", self.stop_reason),
            ("alarm", any(finding.severity == "alarm" for finding in findings)),
            ("warning", bool(findings)),
            # What is left of the signal can still show a fault, but not that there is none.
            ("sensor_fault", self.partial_problem),
            ("learning", self.is_learning),
            ("healthy", True),
        )
        return next((state, None if why is True else why) for state, why in table if why)
