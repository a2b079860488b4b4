"""What is said about one asset."""

from typing import Annotated, Literal

from pydantic import Field, computed_field

from agent.messages.base import AssetMessage, Id, Moment, Number, Omitted, Part, rounded_to
from agent.messages.findings import Confidence, Finding, Notice
from firmware_bridge.tables.writing import GeometryCells

State = Literal["healthy", "learning", "stopped", "warning", "alarm", "sensor_fault"]
STATE_CODES: dict[State, int] = {
    "healthy": 1,
    "learning": 2,
    "stopped": 3,
    "warning": 4,
    "alarm": 5,
    "sensor_fault": 6,
}
"""For PLCs. None of them is zero, so that a blank register reads as no state."""
SOUND_STATES = ("healthy", "learning")
NOT_RUNNING_STATES = ("stopped", "sensor_fault")

REPEAT_S = 10.0
VALID_S = 3 * REPEAT_S
"""A retained state is repeated, and stays valid through the loss of two repeats."""

MAX_CAPTURE_BYTES = 24_000_000
PIECE_BYTES = 45_000
"""As base64, a piece stays under the 64 kB that small brokers allow."""
_MOST_PIECES = MAX_CAPTURE_BYTES // PIECE_BYTES + 2

Tenths = Annotated[Number, rounded_to(1)]
Seconds = Annotated[Number, rounded_to(6)]
Health = Annotated[float, Field(ge=0, le=1), rounded_to(3)]


class Verdict(Part):
    state: State
    fault: str | None = None
    confidence: Confidence | None = None
    findings: list[Finding] = Field(default_factory=list)
    notices: list[Notice] = Field(default_factory=list)
    reason: str | None = None
    baseline: bool = False
    familiar: bool | None = None
    rpm: Tenths | None = None
    model: str = ""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def code(self) -> int:
        return STATE_CODES[self.state]


class Fault(Verdict, AssetMessage):
    kind = "fault"

    since: Moment | None = None
    advice: str | None = None
    capture: Id | None = None
    muted_until: Moment | None = None
    valid_until: Moment


class Headline(Part):
    """The part of a verdict whose change is an event."""

    state: State | None = None
    fault: str | None = None


class Event(Verdict, AssetMessage):
    kind = "event"

    id: str
    since: Moment | None = None
    advice: str | None = None
    capture: Id | None = None
    previous: Headline | None = None


class Remaining(Part):
    p10: Tenths
    p50: Tenths
    p90: Tenths


class ChannelLevels(Part):
    """Each list has a value for each channel."""

    rms_g: list[Number] = Field(default_factory=list)
    velocity_mm_s: list[Number] = Field(default_factory=list)
    kurtosis: list[Number] = Field(default_factory=list)
    crest: list[float] = Field(default_factory=list)
    zone: str | None = None


class OverallLevels(ChannelLevels):
    gears: dict[str, dict[str, float]] = Field(default_factory=dict)
    indicators: dict[str, dict[str, Number]] = Field(default_factory=dict)


class BriefTelemetry(ChannelLevels, AssetMessage):
    """The part that is trended, which is far cheaper to read than the whole."""

    kind = "telemetry"

    id: str = ""
    seq: int = 0
    state: State | None = None
    start_s: Annotated[float, rounded_to(4)] = 0.0
    rpm: Tenths | None = None
    load_pct: float | None = None
    health: Health | None = None
    remaining_s: Remaining | None = None


class Telemetry(BriefTelemetry, OverallLevels):
    band_edges_hz: list[int | float] = Field(default_factory=list)
    bands_db: list[list[float]] = Field(default_factory=list)
    label: str = ""
    confidence: Confidence = 0.0
    familiar: bool = False
    probabilities: dict[str, float] = Field(default_factory=dict)


class Outlook(Part):
    health: Health
    remaining_s: Remaining | None = None
    basis: Literal["trend", "history"] | None = None
    reason: str | None = None
    running_s: Tenths = 0.0
    damaged_for_s: Tenths | None = None

    @property
    def quantiles_s(self) -> tuple[float | None, ...]:
        left = self.remaining_s
        return (left.p10, left.p50, left.p90) if left else (None,) * 3


class Life(Outlook, AssetMessage):
    kind = "life"


class FaultFrequency(Part):
    fault: str
    component: str
    frequency_hz: Annotated[Number, rounded_to(3)]


class MachineShaft(Part):
    """A shaft, the stage that drives it, and its parts by the names that findings give them."""

    shaft: str
    order: Annotated[Number, Field(gt=0), rounded_to(6)]
    """Its turns for each turn of the first shaft."""
    bearings: list[str] = Field(default_factory=list)
    driven_by: str | None = None
    stage: str | None = None
    """`gears`, `planetary`, `belt`, `coupling` or `ratio`."""
    mesh: str | None = None
    teeth: dict[str, Annotated[int, Field(gt=0)]] = Field(default_factory=dict)
    """Of each gear of the stage, with the driving one first."""


class CaptureCause(Verdict):
    """What is known of a capture at the moment that it is begun."""

    id: Id
    order: str | None
    stream: Id
    load_pct: float | None
    tachometer_channel: int | None
    stroke: Omitted[bool] = None
    routine: Omitted[bool] = None
    fault_frequencies: list[FaultFrequency]
    geometry: GeometryCells
    machine: list[MachineShaft] = Field(default_factory=list, max_length=64)


class Capture(CaptureCause, AssetMessage):
    kind = "capture"

    sample_rate_hz: float = Field(ge=0.5, le=1e7)
    start_s: Seconds
    window_s: Seconds = Field(gt=0, le=1e6)
    duration_s: Seconds = Field(gt=0, le=1e6)
    cause_at_s: Seconds
    channels: int = Field(ge=1, le=1024)
    sha256: str
    pieces: int = Field(ge=1, le=_MOST_PIECES)


class Waveform(AssetMessage):
    kind = "waveform"
    last_level = "/{piece}"

    capture: Id
    piece: int = Field(ge=0, lt=_MOST_PIECES)
    data: str = Field(
        max_length=PIECE_BYTES * 4 // 3, json_schema_extra={"contentEncoding": "base64"}
    )
