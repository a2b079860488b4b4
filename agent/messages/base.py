"""What all messages share: the header, the topic, and how values are written.

A schema requires every field that the agent always sends. Reading is lenient and fills in defaults,
so that a subscriber does not lose the alarm of a device that runs another release.
"""

import re
import uuid
from collections import defaultdict
from datetime import datetime
from typing import Annotated, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    field_serializer,
)

ROOT = "gearwatch"
SCHEMA_VERSION = 1

ValueT = TypeVar("ValueT")


def require_name(name: str) -> str:
    """Names also become file names, so they keep to what is safe in both."""
    if not re.fullmatch(r"\w[\w.\-]{0,63}", name):
        raise ValueError(
            f"'{name}' cannot be part of a topic; use up to 64 letters, digits, '_', '-' and '.'"
        )
    return name


def new_id() -> str:
    """Random, so that it stays unique whatever happens to the clock or the disk."""
    return uuid.uuid4().hex


def rfc3339(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def rounded_to(digits: int) -> PlainSerializer:
    """Numbers keep their precision inside the agent, and are rounded as they are sent."""
    return PlainSerializer(lambda value: round(value, digits), float, when_used="json")


def _require_plausible(moment: datetime) -> datetime:
    # A device with no clock battery starts at 1970, and a capture begins a little before that.
    if not 1969 <= moment.year < 3000:
        raise ValueError("no clock shows this year")
    return moment


Name = Annotated[str, AfterValidator(require_name)]
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Moment = Annotated[
    AwareDatetime,
    AfterValidator(_require_plausible),
    PlainSerializer(rfc3339, Annotated[str, Field(json_schema_extra={"format": "date-time"})]),
]
"""It may be given as Unix seconds."""
Number = Annotated[float, Field(ge=-1e30, le=1e30)]
"""Small enough for a subscriber to add up and to plot in single precision."""
Omitted = Annotated[ValueT | None, Field(exclude_if=lambda value: value is None)]
"""A field that is left out of the JSON when it has no value, instead of being null."""


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
        json_schema_serialization_defaults_required=True,
    )


class Message(Part):
    kind: ClassVar[str]
    owner_levels: ClassVar[str] = "{device}"
    last_level: ClassVar[str] = ""

    schema_: str = Field(default="", alias="schema")
    time: Moment
    device: str

    @field_serializer("schema_")
    def _own_schema(self, _: str) -> str:
        return self.schema_name()

    @classmethod
    def schema_name(cls) -> str:
        return f"gearwatch.{cls.kind}/{SCHEMA_VERSION}"

    @classmethod
    def topics(cls, **levels: object) -> str:
        """The filter for these messages, with a wildcard for each level that is not given."""
        pattern = f"{ROOT}/{cls.owner_levels}/{cls.kind}{cls.last_level}"
        return pattern.format_map(defaultdict(lambda: "+", levels))

    @property
    def topic(self) -> str:
        return self.topics(**vars(self))

    @property
    def owner(self) -> str:
        """DEVICE, or DEVICE/ASSET."""
        return self.owner_levels.format_map(vars(self))

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


class AssetMessage(Message):
    owner_levels = "{device}/{asset}"

    asset: str
