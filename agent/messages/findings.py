"""One thing that is wrong with a machine, and the evidence that an analyst can check it by."""

from typing import Annotated, Literal

from pydantic import Field, WrapValidator

from agent.messages.base import Moment, Number, Omitted, Part, rounded_to
from firmware_bridge.machine.faults import UNKNOWN

Figure = Annotated[Number, rounded_to(2)]
Confidence = Annotated[float, rounded_to(4)]
Severity = Literal["warning", "alarm"]


class Evidence(Part):
    """What every kind has. A kind that this release does not know is read as this."""

    kind: str = ""
    summary: str = ""
    frequency_hz: Omitted[Figure] = None
    band_hz: Omitted[tuple[Figure, Figure]] = None


class LineEvidence(Evidence):
    """A line in a spectrum. Its order counts per turn of the first shaft."""

    frequency_hz: Figure
    order: Figure
    over_floor_db: Figure


class FamilyEvidence(LineEvidence):
    """The family of lines that a named fault makes."""

    over_baseline_db: Omitted[Figure] = None
    lines_hz: list[Figure]
    lines_over_floor_db: list[Figure]


class EnvelopeEvidence(FamilyEvidence):
    kind: Literal["envelope"] = "envelope"
    band_hz: tuple[int, int]
    kurtosis: Figure


class SpectrumEvidence(FamilyEvidence):
    kind: Literal["spectrum"] = "spectrum"
    velocity_mm_s: Figure


class RegularImpactsEvidence(LineEvidence):
    kind: Literal["impacts"] = "impacts"
    band_hz: tuple[int, int]


class SharpImpactsEvidence(Evidence):
    kind: Literal["impacts"] = "impacts"
    kurtosis: Figure


class ToneEvidence(Evidence):
    kind: Literal["tone"] = "tone"
    frequency_hz: Figure
    velocity_mm_s: Figure


class VelocityEvidence(Evidence):
    kind: Literal["velocity"] = "velocity"
    velocity_mm_s: Figure
    limit_mm_s: Figure
    zone: Omitted[str] = None


class AccelerationEvidence(Evidence):
    kind: Literal["acceleration"] = "acceleration"
    rms_g: Figure
    limit_g: Figure


class BaselineEvidence(Evidence):
    """A departure from the asset's own past."""

    over_baseline_db: Figure


class ChangeEvidence(BaselineEvidence):
    kind: Literal["change"] = "change"
    level_over_baseline_db: Figure


class GrowthEvidence(BaselineEvidence):
    kind: Literal["growth"] = "growth"


class ShapeEvidence(Evidence):
    """Where the signal departs most from a trained model's healthy class."""

    kind: Literal["shape", "undecided", "unfamiliar"]
    over_baseline_db: Figure
    stroke_share: Omitted[Figure] = None


AnyEvidence = Annotated[
    EnvelopeEvidence
    | SpectrumEvidence
    | RegularImpactsEvidence
    | SharpImpactsEvidence
    | ToneEvidence
    | VelocityEvidence
    | AccelerationEvidence
    | ChangeEvidence
    | GrowthEvidence
    | ShapeEvidence
    | Evidence,
    Field(union_mode="left_to_right"),
    WrapValidator(lambda given, parse: given if isinstance(given, Evidence) else parse(given)),
]


class Acknowledgement(Part):
    time: Moment
    note: str | None = None


class Alternative(Part):
    """Another part or fault that would make the same lines."""

    fault: str
    component: str
    confidence: Confidence


class Finding(Part):
    fault: str = UNKNOWN
    component: str | None = None
    channel: int = 0
    point: Omitted[str] = None
    direction: Omitted[str] = None
    severity: Severity = "warning"
    confidence: Confidence = 1.0
    evidence: AnyEvidence = Field(default_factory=Evidence)
    alternatives: list[Alternative] = Field(default_factory=list)
    since: Omitted[Moment] = None
    acknowledged: Omitted[Acknowledgement] = None

    @property
    def key(self) -> tuple[str, str | None]:
        """What stays the same from window to window while the same thing is wrong."""
        return self.fault, self.evidence.kind if self.fault == UNKNOWN else self.component

    @property
    def is_against_baseline(self) -> bool:
        """Whether it is only the comparison with the asset's past that shows it."""
        evidence = self.evidence
        has_grown = isinstance(evidence, FamilyEvidence) and evidence.over_baseline_db is not None
        return has_grown or isinstance(evidence, BaselineEvidence)

    def graded(self, severity: Severity) -> "Finding":
        return self if severity == self.severity else self.model_copy(update={"severity": severity})


class Notice(Part):
    """Something that has changed, or that could not be checked. It leaves the state as it is."""

    kind: str
    summary: str
    channel: Omitted[int] = None
    components: Omitted[list[str]] = None
    """Those that could not be checked."""

    @property
    def key(self) -> tuple[str, str | None]:
        return "notice", self.kind

    @property
    def is_against_baseline(self) -> bool:
        return self.kind in ("change", "quieter")


def alarm_if(condition: bool) -> Severity:
    return "alarm" if condition else "warning"
