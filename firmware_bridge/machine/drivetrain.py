"""A machine's shafts, gears and bearings, as users describe them."""

import math
import re
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from firmware_bridge.errors import InputError
from firmware_bridge.machine.bearings import Bearing, designation
from firmware_bridge.settings import (
    LocalPath,
    Settings,
    beside_settings_file,
    parse_settings_text,
    read_settings_text,
)


def _split_teeth(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return given
    counts = re.fullmatch(r"\s*(\d+)\s*[:/]\s*(\d+)\s*", str(given))
    if counts is None:
        raise ValueError(f"teeth are written driving:driven, such as 32:80, not '{given}'")
    return counts.groups()


Teeth = Annotated[tuple[PositiveInt, PositiveInt], BeforeValidator(_split_teeth)]


class Planetary(Settings):
    """Tooth counts of a stage with a fixed ring. The shaft that lists it is the carrier."""

    sun: PositiveInt
    planet: PositiveInt
    ring: PositiveInt
    planets: int = Field(default=3, ge=1, le=12)
    bearing: Bearing | None = None
    """Of each planet."""


class Belt(Settings):
    driving_mm: PositiveFloat
    driven_mm: PositiveFloat
    length_mm: PositiveFloat | None = None

    @model_validator(mode="after")
    def _require_fit(self) -> "Belt":
        if self.length_mm and self.length_mm < math.pi * max(self.driving_mm, self.driven_mm):
            raise ValueError("the belt is too short to go round its larger pulley; all are in mm")
        return self


class Shaft(Settings):
    shaft: str = Field(min_length=1)
    driven_by: str | None = Field(default=None, alias="from")
    teeth: Teeth | None = None
    planetary: Planetary | None = None
    belt: Belt | None = None
    ratio: float | None = Field(default=None, ge=1e-4, le=1e4)
    """Its speed over that of the shaft that drives it. 1 is a coupling."""
    bearings: dict[str, Bearing] = Field(default_factory=dict)
    poles: int | None = Field(default=None, ge=2, le=96, multiple_of=2)
    vanes: int | None = Field(default=None, ge=1, le=500)
    pistons: int | None = Field(default=None, ge=1, le=48)

    @model_validator(mode="after")
    def _require_one_stage(self) -> "Shaft":
        stages = (self.teeth, self.planetary, self.belt, self.ratio)
        if sum(stage is not None for stage in stages) != (self.driven_by is not None):
            raise ValueError(
                "'from' goes together with one of 'teeth', 'planetary', 'belt' and 'ratio'"
            )
        return self


class _Catalogue(Settings):
    bearings: dict[str, Bearing]


@lru_cache(maxsize=4)
def _own_bearings(text: str, path: Path) -> dict[str, Bearing]:
    """Every asset or row may name the same catalogue, which is parsed only when it has changed."""
    bearings = parse_settings_text(_Catalogue, text, path).bearings
    return {designation(name): bearing for name, bearing in bearings.items()}


class Geometry(Settings):
    """A `drivetrain`, or `bearing` and `teeth` as short forms of a simple one."""

    bearing: Bearing | None = None
    teeth: Teeth | None = None
    drivetrain: tuple[Shaft, ...] = Field(default=(), max_length=16)
    line_hz: float | None = Field(default=None, ge=10, le=1000)
    """The mains."""
    catalogue: LocalPath | None = None
    """A site's own bearings, which come before the built-in ones."""

    @model_validator(mode="before")
    @classmethod
    def _look_up_own_bearings(cls, given: Any, info: ValidationInfo) -> Any:
        if not (isinstance(given, dict) and isinstance(given.get("catalogue"), str | Path)):
            return given
        path = beside_settings_file(Path(given["catalogue"]), info)
        try:
            return _with_bearings(given, _own_bearings(read_settings_text(path), path))
        except InputError as error:
            raise ValueError(str(error)) from error

    @model_validator(mode="after")
    def _require_connected_shafts(self) -> "Geometry":
        if self.drivetrain and (self.bearing or self.teeth):
            raise ValueError("with a 'drivetrain', move 'bearing' and 'teeth' into its shafts")
        earlier: list[str | None] = []
        for shaft in self.drivetrain:
            if shaft.shaft in earlier:
                raise ValueError(f"shaft '{shaft.shaft}' is listed twice")
            if shaft.driven_by not in (earlier or [None]):
                raise ValueError(
                    f"shaft '{shaft.shaft}': the first shaft turns at 'rpm', and each later one "
                    "names an earlier one in 'from'"
                )
            earlier.append(shaft.shaft)
        return self

    @property
    def shafts(self) -> tuple[Shaft, ...]:
        if self.drivetrain:
            return self.drivetrain
        first = Shaft(shaft="input", bearings={"bearing": self.bearing} if self.bearing else {})
        if self.teeth is None:
            return (first,)
        return first, Shaft(shaft="output", driven_by="input", teeth=self.teeth)


def _with_bearings(given: Any, known: dict[str, Bearing], is_bearing: bool = False) -> Any:
    """The same settings, with each known bearing in the place of its name."""
    if isinstance(given, list):
        return [_with_bearings(item, known) for item in given]
    if isinstance(given, dict):
        return {
            key: _with_bearings(value, known, is_bearing or key in ("bearing", "bearings"))
            for key, value in given.items()
        }
    return known.get(designation(given), given) if is_bearing else given
