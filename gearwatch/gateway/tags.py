"""The values that every output shows of an asset, and how they come from its messages."""

from typing import Literal, NamedTuple

from agent.messages.asset import BriefTelemetry, Event, Fault, Life
from gearwatch.fleet.phrases import why_phrase
from gearwatch.text import printable

Value = str | int | float | bool | None
Values = dict[str, Value]
Quality = Literal["good", "stale", "offline", "removed"]

_LONGEST_TEXT = 500
# Modbus sends numbers in single precision.
_LARGEST = 1e30


class Tag(NamedTuple):
    kind: type
    meaning: str


TAGS = {
    "state_code": Tag(int, "1 healthy, 2 learning, 3 stopped, 4 warning, 5 alarm, 6 sensor fault"),
    "state": Tag(str, "The state as a word"),
    "fault": Tag(str, "The worst fault"),
    "component": Tag(str, "The part that has the worst fault"),
    "summary": Tag(str, "The evidence, or the reason for the state"),
    "advice": Tag(str, "What to do"),
    "acknowledged": Tag(bool, "Whether there are findings, and somebody has seen them all"),
    "muted": Tag(bool, "Whether somebody has paused its alarms"),
    "health": Tag(float, "1 is new, and 0 is failed"),
    "remaining_p10_s": Tag(float, "Running time left, at the early end, in seconds"),
    "remaining_p50_s": Tag(float, "Running time left, at the median, in seconds"),
    "remaining_p90_s": Tag(float, "Running time left, at the late end, in seconds"),
    "rms_g": Tag(float, "Acceleration of the worst channel, in g RMS"),
    "velocity_mm_s": Tag(float, "Velocity of the worst channel, in mm/s RMS"),
    "kurtosis": Tag(float, "Kurtosis of the worst channel"),
    "rpm": Tag(float, "Speed of the first shaft"),
    "load_pct": Tag(float, "Load, in percent"),
}
NO_VALUES: Values = dict.fromkeys(TAGS)


class Reading(NamedTuple):
    """Unless its quality is good it has no values, so no output can show an old one."""

    name: str
    """DEVICE/ASSET."""
    quality: Quality = "stale"
    values: Values = NO_VALUES
    unix_s: float = 0.0
    """When its newest value was measured, by the device's clock."""


def plain_line(text: str | None) -> str:
    """A device's text as one bounded line, without control characters."""
    return printable((text or "")[:_LONGEST_TEXT])


def verdict_values(verdict: Fault | Event) -> Values:
    findings = verdict.findings
    return {
        "state_code": verdict.code,
        "state": verdict.state,
        "fault": plain_line(verdict.fault),
        "component": plain_line(findings[0].component if findings else None),
        "summary": plain_line(why_phrase(verdict)),
        "advice": plain_line(verdict.advice),
        "acknowledged": bool(findings) and all(finding.acknowledged for finding in findings),
    }


def life_values(life: Life) -> Values:
    names = "remaining_p10_s", "remaining_p50_s", "remaining_p90_s"
    return {"health": life.health, **dict(zip(names, life.quantiles_s, strict=True))}


def level_values(levels: BriefTelemetry) -> Values:
    load_pct = levels.load_pct
    return {
        "rms_g": max(levels.rms_g, default=None),
        "velocity_mm_s": max(levels.velocity_mm_s, default=None),
        "kurtosis": max(levels.kurtosis, default=None),
        "rpm": levels.rpm,
        "load_pct": load_pct if abs(load_pct or 0) <= _LARGEST else None,
    }
