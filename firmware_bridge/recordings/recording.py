"""Opening a recording of any format as samples in g."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    model_validator,
)

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.choice import choose
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, Column
from firmware_bridge.recordings.scaling import scaling_of
from firmware_bridge.recordings.units import G_PER, plain_unit
from firmware_bridge.samples import Block, Floats
from firmware_bridge.settings import LocalPath, Settings, as_words

MAX_SAMPLE_RATE_HZ = 2_000_000
SHORTEST_VIBRATION_SAMPLES = 1024
FORMAT_OF_SUFFIX = {
    ".wav": "audio",
    ".flac": "audio",
    ".json": "edge_impulse",
    ".mat": "matlab",
    ".npy": "numpy_array",
    ".npz": "numpy_archive",
    ".parquet": "parquet",
    ".tdms": "tdms",
    ".uff": "uff",
    ".uff58": "uff",
    ".unv": "uff",
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".lvm", ".gz"), "text"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
}
"""Modules of `formats`. Each is imported when needed, since its library may be in an extra."""


def _unit_of_acceleration(text: str) -> str:
    if plain_unit(text) not in G_PER:
        raise ValueError(
            f"'{text}' is none of {', '.join(G_PER)}; for volts or counts, give 'scale'"
        )
    return plain_unit(text)


class Excerpt(Settings):
    """Which file to read, which part of it, and what the file does not say itself."""

    file: LocalPath
    sample_rate_hz: float | None = Field(default=None, ge=1, le=MAX_SAMPLE_RATE_HZ)
    channels: Annotated[tuple[str, ...], BeforeValidator(as_words)] = ()
    unit: Annotated[str, AfterValidator(_unit_of_acceleration)] | None = None
    scale: PositiveFloat | None = None
    start_s: NonNegativeFloat = 0.0
    end_s: PositiveFloat | None = None
    stroke: bool | None = None
    """Left out, it is a stroke if it is too short to hold a spectrum."""

    @model_validator(mode="after")
    def _require_one_way_to_g(self) -> "Excerpt":
        if self.unit and self.scale:
            raise ValueError("give 'unit' or 'scale', not both")
        return self


@dataclass(frozen=True)
class Recording:
    excerpt: Excerpt
    sample_rate_hz: float
    channel_names: tuple[str, ...]
    columns: tuple[Column, ...]
    scales: tuple[float, ...]
    length: int
    first_sample: int = 0
    """In the file."""
    columns_start: int = 0
    """Where the file's first sample would lie in `columns`."""
    notes: tuple[str, ...] = ()
    is_stroke: bool = False
    has_unit: bool = False
    channel_doubt: str = ""
    """Why the channels that were taken by default may be no vibration."""
    unit_doubt: str = ""
    """Why the samples are probably not in g."""

    @property
    def path(self) -> Path:
        return self.excerpt.file

    def require_levels_in_g(self, may_hold_strokes: bool = False) -> None:
        """Raises InputError where they would be a guess. Strokes and training need no levels."""
        doubt = self.unit_doubt if may_hold_strokes else self.channel_doubt or self.unit_doubt
        if doubt and not self.is_stroke:
            raise InputError(f"cannot use {self.path}: {doubt}")

    def ordered_like(self, names: tuple[str, ...]) -> "Recording":
        """Where it has just these named channels, put them in that order."""
        if sorted(names) != sorted(self.channel_names) or any(map(str.isdigit, names)):
            return self
        order = [self.channel_names.index(name) for name in names]
        columns = tuple(self.columns[n] for n in order)
        scales = tuple(self.scales[n] for n in order)
        return replace(self, channel_names=names, columns=columns, scales=scales)

    def read(self, start: int = 0, stop: int | None = None) -> Floats:
        """Return (channels, samples) in g. Raises InputError, on NaN or infinity too."""
        start, stop, _ = slice(start, stop).indices(self.length)
        offset = self.columns_start + self.first_sample
        with reading(self.path), np.errstate(over="ignore"):
            pieces = [column[offset + start : offset + stop] for column in self.columns]
            samples = np.array(pieces, np.float32)
            samples *= np.array(self.scales, np.float32)[:, None]
        if not np.isfinite(samples).all():
            channel, place = np.argwhere(~np.isfinite(samples))[0]
            at_s = (self.first_sample + start + place) / self.sample_rate_hz
            raise InputError(
                f"{self.path}: channel {self.channel_names[channel]} holds NaN or infinity at "
                f"{at_s:.3f} s; mend the file, or leave that part or channel out"
            )
        return samples

    def blocks(self, duration_s: float = 10.0) -> Iterator[Block]:
        step = max(1, round(duration_s * self.sample_rate_hz))
        scale = self.scales[0] if self.has_unit else None
        for start in range(0, self.length, step):
            samples, first = self.read(start, start + step), self.first_sample + start
            yield Block(samples, self.sample_rate_hz, first, 0, self.is_stroke, scale)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a reader's failure into an InputError that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot read {path}: {error.strerror or error}; check the path"
        ) from error
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}") from error
    except ModuleNotFoundError as error:
        raise InputError(
            f"cannot read {path} without {error.name}; in the gearwatch folder run pip install "
            "'.[formats]', or install gearwatch's wheel or URL with [formats]"
        ) from error


def open_recording(excerpt: Excerpt) -> Recording:
    """Raises InputError, naming the file and the cause."""
    path = excerpt.file
    with reading(path):
        if path.is_dir():
            raise ValueError("it is a folder; name one of the recordings in it")
        if path.stat().st_size == 0:
            raise ValueError("it is empty")
        name = FORMAT_OF_SUFFIX.get(path.suffix.lower(), "text")
        reader = importlib.import_module(f"firmware_bridge.recordings.formats.{name}")
        return select(reader.read(path), excerpt)


def select(channels: dict[str, Channel], excerpt: Excerpt) -> Recording:
    """Raises ValueError with the cause."""
    names, channel_doubt = choose(channels, excerpt.channels)
    rate_hz = _agreed_rate_hz(channels[names[0]], excerpt.sample_rate_hz)
    length = len(channels[names[0]].values)
    start = round(min(length, excerpt.start_s * rate_hz))
    stop = length if excerpt.end_s is None else round(min(length, excerpt.end_s * rate_hz))
    if stop - start < MIN_SIGNAL_SAMPLES:
        raise ValueError(
            f"it is too short to judge: {max(0, stop - start)} samples are left of its "
            f"{length / rate_hz:.3g} s; check start_s and end_s, or record for longer"
        )
    columns = tuple(channels[name].values for name in names)
    scaling = scaling_of({name: channels[name] for name in names}, excerpt.unit, excerpt.scale)
    notes = [scaling.note]
    if not excerpt.channels and (others := [name for name in channels if name not in names]):
        notes.append(f"Left out: {', '.join(others)}; choose with --channels.")
    length = stop - start
    is_stroke = length < SHORTEST_VIBRATION_SAMPLES if excerpt.stroke is None else excerpt.stroke
    return Recording(
        excerpt,
        rate_hz,
        tuple(names),
        columns,
        scaling.scales,
        length,
        start,
        notes=tuple(notes),
        is_stroke=is_stroke,
        has_unit=scaling.is_known,
        channel_doubt=channel_doubt,
        unit_doubt=scaling.doubt,
    )


def _agreed_rate_hz(channel: Channel, stated: float | None) -> float:
    in_file = channel.sample_rate_hz
    # A WAV file holds its rate to the nearest hertz.
    agree = in_file and stated and abs(stated - in_file) <= max(0.01 * in_file, 0.5)
    if in_file and channel.timing_doubt and not agree:
        raise ValueError(
            f"{channel.timing_doubt}; if samples are missing, export it again, and if none are, "
            f"give a rate of {in_file:g} Hz"
        )
    if in_file and stated and not agree:
        raise ValueError(f"it holds a rate of {in_file:g} Hz, but {stated:g} Hz was given")
    rate_hz = stated or in_file
    if not rate_hz:
        cause = f"and {channel.timing_doubt}" if channel.timing_doubt else "nor a time column"
        raise ValueError(
            f"it holds no sample rate, {cause}; state it with sample_rate_hz or --rate"
        )
    if not 1 <= rate_hz <= MAX_SAMPLE_RATE_HZ:
        raise ValueError(f"its rate of {rate_hz:g} Hz is not within 1 Hz to 2 MHz")
    return float(rate_hz)
