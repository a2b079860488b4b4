"""A bundle's description of itself."""

from typing import Any

from pydantic import Field, PositiveFloat, model_validator

from agent.features import envelope, evidence, frames, speed
from agent.features.site import SiteLayout
from agent.life.estimates import LifeCard
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.settings import Settings

FORMAT_VERSION = 1

_PORTABLE_SETTINGS = {"evidence_width", "faults"}
# Every class gets the same small share of a fault that it never met, so the fault favours none.
_UNMET_FAULT_SHARE = 0.001


class Preprocessing(Settings):
    """The feature settings that this release computes. `version` rises with any other change."""

    version: int = 1
    frame_samples: int = frames.FRAME_SAMPLES
    hop_samples: int = frames.HOP_SAMPLES
    frame_statistics: tuple[str, ...] = frames.STATISTICS
    gaf_points: int = frames.GAF_POINTS
    envelope_band_hz: float = envelope.BAND_HZ
    envelope_padding: int = envelope.PADDING
    tone_limit_db: float = envelope.TONE_LIMIT_DB
    speed_tolerance: float = speed.SPEED_TOLERANCE
    evidence_width: int = len(FAULTS) + evidence.EVIDENCE_WIDTH
    faults: tuple[str, ...] = tuple(FAULTS)
    """Those that the portable head was trained on."""

    @property
    def suits_site_head(self) -> bool:
        own, current = (p.model_dump(exclude=_PORTABLE_SETTINGS) for p in (self, Preprocessing()))
        return own == current


class PortableCard(Settings):
    threshold: float = Field(gt=0, lt=1)
    """The probability from which a fault is named."""


class SiteCard(Settings):
    layout: SiteLayout
    channel_names: tuple[str, ...] = ()
    classes: tuple[str, ...] = Field(min_length=2)
    thresholds: tuple[float, ...]
    """Per class, the confidence under which the verdict is `unknown`."""
    familiar_similarity: float
    fault_shares: tuple[tuple[float, ...], ...]
    """Per class, how often the portable head names each of its faults, and last none."""
    usual_bands_db: tuple[tuple[float, ...], ...]
    """Per channel, the healthy class's band means, against which evidence is given."""
    rpm_range: tuple[PositiveFloat, PositiveFloat] | None = None


class ModelCard(Settings):
    format_version: int = FORMAT_VERSION
    name: str
    preprocessing: Preprocessing = Preprocessing()
    portable: PortableCard
    site: SiteCard | None = None
    life: LifeCard | None = None
    provenance: dict[str, Any] = Field(default_factory=dict)
    scores: dict[str, Any] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _require_matching_sizes(self) -> "ModelCard":
        if site := self.site:
            tables = site.fault_shares, site.usual_bands_db, [site.thresholds]
            if [list(map(len, table)) for table in tables] != [
                [len(self.preprocessing.faults) + 1] * len(site.classes),
                [site.layout.bands] * site.layout.channels,
                [len(site.classes)],
            ]:
                raise ValueError("its tables do not match its classes and channels")
        return self

    def with_portable_head_of(self, other: "ModelCard") -> "ModelCard":
        """This card, with its site head and life model, for the other card's portable head."""
        changes: dict[str, object] = {
            "preprocessing": other.preprocessing,
            "portable": other.portable,
        }
        if self.site:
            shares = []
            for *by_fault, none in self.site.fault_shares:
                met = dict(zip(self.preprocessing.faults, by_fault, strict=True))
                shares.append(
                    (*(met.get(f, _UNMET_FAULT_SHARE) for f in other.preprocessing.faults), none)
                )
            changes["site"] = self.site.model_copy(update={"fault_shares": tuple(shares)})
        return self.model_copy(update=changes)
