"""The payloads as a subscriber reads them, and the source of their JSON Schemas.

A schema requires all that the agent always sends. Reading is lenient, and fills in what is missing.
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

from agent.captures.settings import MAX_CAPTURE_BYTES, PIECE_BYTES
from agent.payloads import SCHEMA_VERSION

_MOST_PIECES = MAX_CAPTURE_BYTES // PIECE_BYTES + 2


def _require_plausible(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 3000:
        raise ValueError("no clock shows this year")
    return moment


Moment = Annotated[AwareDatetime, AfterValidator(_require_plausible)]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Number = Annotated[float, Field(ge=-1e30, le=1e30)]
StateWord = Literal["healthy", "learning", "stopped", "warning", "alarm", "sensor_fault"]
_ALWAYS_SENT = ConfigDict(json_schema_serialization_defaults_required=True)


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class Message(Part):
    schema_: str = Field(alias="schema")
    time: Moment
    device: str


class AssetMessage(Message):
    model_config = _ALWAYS_SENT
    asset: str


class Evidence(Part):
    kind: str = ""
    summary: str = ""
    frequency_hz: Number | None = None
    order: float | None = None
    over_floor_db: float | None = None
    over_baseline_db: float | None = None
    level_over_baseline_db: float | None = None
    lines_hz: list[float] = []
    lines_over_floor_db: list[float] = []
    band_hz: tuple[Number, Number] | None = None
    stroke_share: float | None = None
    kurtosis: float | None = None
    velocity_mm_s: float | None = None
    limit_mm_s: float | None = None
    zone: str | None = None


class Finding(Part):
    model_config = _ALWAYS_SENT
    fault: str
    component: str | None = None
    channel: int = 0
    severity: Literal["warning", "alarm"] = "warning"
    confidence: float | None = None
    evidence: Evidence = Field(default_factory=Evidence)


class Verdict(AssetMessage):
    state: StateWord
    code: int = 0
    fault: str | None = None
    confidence: float | None = None
    findings: list[Finding] = []
    reason: str | None = None
    baseline: bool = False
    familiar: bool | None = None
    rpm: float | None = None
    model: str = ""


class Fault(Verdict):
    capture: Id | None = None
    muted_until: Moment | None = None
    valid_until: Moment


class Previous(Part):
    state: StateWord | None
    fault: str | None


class Event(Verdict):
    id: str
    capture: Id | None = None
    previous: Previous | None = None


class Telemetry(AssetMessage):
    id: str = ""
    seq: int = 0
    state: StateWord | None = None
    start_s: float = 0.0
    rpm: Number | None = None
    load_pct: float | None = None
    rms_g: list[Number] = []
    velocity_mm_s: list[Number] = []
    kurtosis: list[Number] = []
    crest: list[float] = []
    zone: str | None = None
    band_edges_hz: list[float] = []
    bands_db: list[list[float]] = []
    label: str = ""
    confidence: float = 0.0
    familiar: bool = False
    probabilities: dict[str, float] = {}
    gears: dict[str, dict[str, float]] = {}


class Remaining(Part):
    p10: Number
    p50: Number
    p90: Number


class Life(AssetMessage):
    health: float = Field(ge=0, le=1)
    remaining_s: Remaining | None = None
    basis: Literal["trend", "history"] | None = None
    reason: str | None = None
    running_s: Number = 0.0
    damaged_for_s: Number | None = None


class FaultFrequency(Part):
    fault: str
    component: str
    frequency_hz: Number


class TableGeometry(Part):
    bpfo: float | None = None
    bpfi: float | None = None
    bsf: float | None = None
    ftf: float | None = None
    teeth: str | None = Field(default=None, pattern=r"^\d+:\d+$")


class Capture(Verdict):
    id: Id
    order: str | None
    stream: Id
    start_s: Number
    duration_s: float = Field(gt=0, le=1e6)
    window_s: float = Field(gt=0, le=1e6)
    cause_at_s: Number
    sample_rate_hz: float = Field(ge=1, le=2e6)
    channels: int = Field(ge=1, le=1024)
    tachometer_channel: int | None
    load_pct: float | None
    fault_frequencies: list[FaultFrequency]
    geometry: TableGeometry
    sha256: str
    pieces: int = Field(ge=1, le=_MOST_PIECES)


class Waveform(AssetMessage):
    capture: Id
    piece: int = Field(ge=0, lt=_MOST_PIECES)
    data: str = Field(
        max_length=PIECE_BYTES * 4 // 3, json_schema_extra={"contentEncoding": "base64"}
    )


class Status(Message):
    online: bool
    reason: str | None = None
    version: str | None = None
    model: str | None = None
    models: dict[str, str] = {}
    runtime: str | None = None
    runtime_reason: str | None = None
    sample_rates_hz: dict[str, float | None] = {}
    load: float | None = None
    dropped_samples: int | None = None
    backlog: int | None = None
    dropped_messages: int | None = None
    problems: list[str] = []


class Progress(Part):
    step: Literal[
        "downloading",
        "checking",
        "active",
        "shadowing",
        "confirmed",
        "rolled_back",
        "done",
        "refused",
    ]
    reason: str | None = None
    action: str | None = None
    model: str | None = None
    assets: list[str] = []
    pieces: int | None = None


class Step(Message, Progress):
    id: str
    order: str


class LatestStep(Progress):
    done: bool


class Shadow(Part):
    model: str
    windows: int
    agreement: float | None


class Deployed(Part):
    model: str
    on_probation: bool
    earlier: list[str]
    shadow: Shadow | None


class Update(Message):
    session: str
    groups: list[str]
    last_number: int
    assets: dict[str, Deployed]
    orders: dict[str, LatestStep]


KINDS: dict[str, type[Message]] = {
    model.__name__.lower(): model
    for model in (Status, Update, Step, Fault, Event, Telemetry, Life, Capture, Waveform)
}


def json_schema(kind: str) -> dict[str, Any]:
    schema = KINDS[kind].model_json_schema(mode="serialization")
    schema["properties"]["schema"] = {"const": f"gearwatch.{kind}/{SCHEMA_VERSION}"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


if __name__ == "__main__":
    for name in KINDS:
        Path(sys.argv[1], f"{name}.json").write_text(json.dumps(json_schema(name), indent=1) + "\n")
