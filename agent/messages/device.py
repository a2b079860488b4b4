"""What a device says about itself, and about the orders that it was sent."""

from typing import Annotated, Literal

from pydantic import Field, computed_field

from agent.messages.base import ROOT, Message, Omitted, Part, rounded_to
from agent.messages.orders import LONGEST_MUTE_S

StepName = Literal[
    "downloading", "checking", "active", "shadowing", "confirmed", "rolled_back", "done", "refused"
]


def doctor_topic(device: str) -> str:
    """`gearwatch doctor` sends an empty object here, to see whether the broker takes it."""
    return f"{ROOT}/{device}/doctor"


class Status(Message):
    """While the device is offline, `reason` is the only other field."""

    kind = "status"

    online: bool
    reason: Omitted[str] = None
    version: Omitted[str] = None
    model: Omitted[str] = None
    models: Omitted[dict[str, str]] = None
    runtime: Omitted[str] = None
    runtime_reason: Omitted[str] = None
    problems: Omitted[list[str]] = None
    load: Omitted[Annotated[float, rounded_to(4)]] = None
    sample_rates_hz: Omitted[dict[str, float | None]] = None
    dropped_samples: Omitted[int] = None
    backlog: Omitted[int] = None
    dropped_messages: Omitted[int] = None


class Progress(Part):
    step: StepName
    reason: str | None = None
    action: Omitted[str] = None
    note: Omitted[str] = None
    mute_s: Omitted[Annotated[float, Field(ge=0, le=LONGEST_MUTE_S)]] = None
    model: Omitted[str] = None
    assets: Omitted[list[str]] = None
    pieces: Omitted[int] = None
    config: Omitted[str] = None
    changes: Omitted[list[str]] = None


class Step(Progress, Message):
    kind = "step"

    id: str
    order: str


class LatestStep(Progress):
    @computed_field  # type: ignore[prop-decorator]
    @property
    def done(self) -> bool:
        return self.step not in ("downloading", "checking")

    @property
    def failed(self) -> bool:
        return self.step in ("refused", "rolled_back")


class Shadow(Part):
    model: str
    windows: int
    agreement: Annotated[float, rounded_to(4)] | None


class Deployed(Part):
    model: str
    on_probation: bool
    earlier: list[str]
    shadow: Shadow | None


class Update(Message):
    kind = "update"

    session: str
    groups: list[str]
    last_number: int
    uptime_s: Omitted[Annotated[float, rounded_to(3)]] = None
    assets: dict[str, Deployed]
    configs: Omitted[dict[str, str]] = None
    orders: dict[str, LatestStep]
