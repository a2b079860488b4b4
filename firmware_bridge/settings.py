"""Validated, frozen settings, and reading them from YAML."""

import difflib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from firmware_bridge.errors import InputError
from firmware_bridge.text_files import read_text_file
from firmware_bridge.yaml_text import parse_yaml

_LIMIT_MB = 1


class Settings(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        str_strip_whitespace=True,
        populate_by_name=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known and key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggest(str(key), known)}")
        # A key with nothing after it, as when its lines are commented out, is one left out.
        return {key: value for key, value in given.items() if value is not None}


SettingsT = TypeVar("SettingsT", bound=Settings)


def suggest(word: str, known: list[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"expected one of {', '.join(known)}"


def as_words(given: Any) -> Any:
    """Lets a list be written as `0 2` or `0,2`."""
    return str(given).replace(",", " ").split() if isinstance(given, str | int) else given


def beside_settings_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path()
    try:
        return folder / path.expanduser()
    except RuntimeError:  # a name such as ~run1.wav is no user's home
        return folder / path


LocalPath = Annotated[Path, AfterValidator(beside_settings_file)]
"""A path that is absolute, or relative to the file that names it."""


def parse_settings(
    kind: type[SettingsT], given: object, origin: str, folder: Path = Path()
) -> SettingsT:
    """Raise InputError, starting with `origin`, unless `given` is valid."""
    try:
        return kind.model_validate(given, context={"folder": folder})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(step) for step in first["loc"])
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] != "value_error" and isinstance(first["input"], str | int | float):
            cause += f", not {first['input']!r}"
        raise InputError(": ".join(part for part in (origin, place, cause) if part)) from error


def load_settings(kind: type[SettingsT], path: Path) -> SettingsT:
    """Raises InputError, as the two steps below do."""
    return parse_settings_text(kind, read_settings_text(path), path)


def read_settings_text(path: Path) -> str:
    # Text copied from a web page or a mail has no-break spaces.
    return read_text_file(path, _LIMIT_MB).replace("\xa0", " ")


def parse_settings_text(kind: type[SettingsT], text: str, path: Path) -> SettingsT:
    try:
        given = parse_yaml(text)
    except ValueError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    return parse_settings(kind, {} if given is None else given, str(path), path.resolve().parent)
