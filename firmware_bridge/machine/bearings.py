"""Rolling bearings: fault orders from a name or number, from dimensions, or as given."""

import math
import re
from typing import Any

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from firmware_bridge.machine.bearing_series import SERIES, estimate
from firmware_bridge.settings import Settings

_MAKERS = "SKF|FAG|INA|NSK|NTN|SNR|KOYO|NACHI|TIMKEN|REXNORD|MB|LDK"


class BearingDimensions(Settings):
    elements: int = Field(ge=3, le=200)
    element_mm: PositiveFloat
    pitch_mm: PositiveFloat
    contact_deg: float = Field(default=0.0, ge=0, le=90)

    def orders(self) -> dict[str, float]:
        """For a turning inner ring and a fixed outer ring."""
        if self.element_mm >= self.pitch_mm:
            raise ValueError("element_mm must be smaller than pitch_mm")
        ratio = self.element_mm / self.pitch_mm * math.cos(math.radians(self.contact_deg))
        return {
            "bpfo": self.elements * (1 - ratio) / 2,
            "bpfi": self.elements * (1 + ratio) / 2,
            "bsf": self.pitch_mm / self.element_mm * (1 - ratio**2) / 2,
            "ftf": (1 - ratio) / 2,
        }


# Sources are in docs/machines.md.
CATALOGUE = {
    "6203": BearingDimensions(elements=8, element_mm=6.746, pitch_mm=28.5),
    "6204": BearingDimensions(elements=8, element_mm=7.94, pitch_mm=33.5),
    "6205": BearingDimensions(elements=9, element_mm=7.94, pitch_mm=39.04),
    "6206": BearingDimensions(elements=9, element_mm=9.525, pitch_mm=46.0),
    "6207": BearingDimensions(elements=9, element_mm=11.0, pitch_mm=53.5),
    "6208": BearingDimensions(elements=9, element_mm=12.0, pitch_mm=60.0),
    "ER12K": BearingDimensions(elements=8, element_mm=7.94, pitch_mm=33.5),
    "ER16K": BearingDimensions(elements=9, element_mm=7.94, pitch_mm=38.52),
    "UER204": BearingDimensions(elements=8, element_mm=7.92, pitch_mm=34.55),
    "ZA2115": BearingDimensions(elements=16, element_mm=8.407, pitch_mm=71.5, contact_deg=15.17),
}


class Bearing(Settings):
    """Fault frequencies per turn of the bearing's shaft. A damaged ball strikes at twice `bsf`."""

    bpfo: PositiveFloat
    bpfi: PositiveFloat
    bsf: PositiveFloat | None = None
    ftf: PositiveFloat | None = None
    other_elements: tuple[PositiveInt, ...] = Field(default=(), max_length=12)
    """Other numbers of elements that it may have. With any, its orders are only estimates."""

    @property
    def elements(self) -> int:
        return round(self.bpfo + self.bpfi)

    @model_validator(mode="before")
    @classmethod
    def _from_name_or_dimensions(cls, given: Any) -> Any:
        if isinstance(given, str | int):
            return _look_up(str(given))
        if isinstance(given, dict) and given.keys() & BearingDimensions.model_fields.keys():
            return BearingDimensions.model_validate(given).orders()
        return given

    @model_validator(mode="after")
    def _require_orders(self) -> "Bearing":
        if self.bpfo > self.bpfi:
            raise ValueError(f"bpfo ({self.bpfo:g}) exceeds bpfi ({self.bpfi:g}); swap them")
        if self.bpfi > 100 or (self.ftf or 0) >= 1:
            raise ValueError("bearing frequencies are orders (per shaft turn), not hertz")
        return self


def designation(name: object) -> str:
    """A maker before the number leaves the geometry alone, and so do spaces after letters."""
    bare = re.sub(rf"^({_MAKERS})[\s-]*", "", str(name).strip().upper())
    return re.sub(r"(?<=[A-Z])[\s-]+", "", bare)


def _look_up(name: str) -> dict[str, Any]:
    given = designation(name)
    # Seals and clearance, which follow the number, leave the geometry alone too.
    number = re.match(r"6\d{3}(?!\d)", given)
    if known := CATALOGUE.get(number.group() if number else re.sub(r"[\s-]", "", given)):
        return known.orders()
    if guess := estimate(given):
        *dimensions, others = guess
        likeliest = BearingDimensions(**dict(zip(guess._fields, dimensions, strict=False)))
        return likeliest.orders() | {"other_elements": others}
    raise ValueError(
        f"bearing '{name}' is not in the catalogue, which has the series {SERIES} to a bore of "
        "120 mm; give its orders (bpfo, bpfi, bsf, ftf) or its dimensions (elements, element_mm, "
        "pitch_mm)"
    )
