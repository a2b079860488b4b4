"""Opening a recording of any format as samples in g."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat

from firmware_bridge.errors import InputError
from firmware_bridge.recordings.choice import assumptions, choose, scale_to_g
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES, Channel, Column
from firmware_bridge.recordings.units import G_PER
from firmware_bridge.samples import Block, Floats
from firmware_bridge.settings import LocalPath, Settings, as_words

MAX_SAMPLE_RATE_HZ = 2_000_000
SHORTEST_VIBRATION_SAMPLES = 1024
FORMAT_OF_SUFFIX = {
    ".wav": "audio",
    ".flac": "audio",
    ".mat": "matlab",
    ".npy": "numpy_array",
    ".npz": "numpy_archive",
    ".tdms": "tdms",
    ".uff": "uff",
    ".uff58": "uff",
    ".unv": "uff",
} | dict.fromkeys((".csv", ".tsv", ".txt", ".dat", ".lvm"), "text")
"""Modules of `formats`. Each is imported when needed, since its library may be in an extra."""


class Excerpt(Settings):
    """Which file to read, which part of it, and what the file does not say itself."""

    file: LocalPath
    sample_rate_hz: float | None = Field(default=None, ge=1, le=MAX_SAMPLE_RATE_HZ)
    channels: Annotated[tuple[str, ...], BeforeValidator(as_words)] = ()
    scale: PositiveFloat | None = None
    start_s: NonNegativeFloat = 0.0
    end_s: PositiveFloat | None = None
    stroke: bool | None = None
    """Left out, it is a stroke if it is too short to hold a spectrum."""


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

    @property
    def path(self) -> Path:
        return self.excerpt.file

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
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except ValueError as error:
        raise InputError(f"cannot use {path}: {error}") from error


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
    names = choose(channels, excerpt.channels)
    rate_hz = _agreed_rate_hz(channels[names[0]], excerpt.sample_rate_hz)
    length = len(channels[names[0]].values)
    start = round(excerpt.start_s * rate_hz)
    stop = length if excerpt.end_s is None else min(length, round(excerpt.end_s * rate_hz))
    if stop - start < MIN_SIGNAL_SAMPLES:
        raise ValueError(
            f"it is too short to judge: {max(0, stop - start)} samples are left of its "
            f"{length / rate_hz:.3g} s; check start_s and end_s, or record for longer"
        )
    columns = tuple(channels[name].values for name in names)
    scales = tuple(excerpt.scale or scale_to_g(name, channels[name]) for name in names)
    notes = tuple(assumptions(channels, names, bool(excerpt.channels), bool(excerpt.scale)))
    length = stop - start
    is_stroke = length < SHORTEST_VIBRATION_SAMPLES if excerpt.stroke is None else excerpt.stroke
    has_unit = bool(excerpt.scale) or all(channels[name].unit in G_PER for name in names)
    return Recording(
        excerpt,
        rate_hz,
        tuple(names),
        columns,
        scales,
        length,
        start,
        0,
        notes,
        is_stroke,
        has_unit,
    )


def _agreed_rate_hz(channel: Channel, stated: float | None) -> float:
    in_file = channel.sample_rate_hz
    # A WAV file holds its rate to the nearest hertz.
    agree = in_file and stated and abs(stated - in_file) <= max(0.01 * in_file, 0.5)
    if channel.unevenly_timed and not agree:
        raise ValueError(
            f"its time column is uneven, at {in_file:g} Hz on average; if samples are missing, "
            "export it again, and if only the time stamps jitter, give that rate"
        )
    if in_file and stated and not agree:
        raise ValueError(f"it holds a rate of {in_file:g} Hz, but {stated:g} Hz was given")
    rate_hz = stated or in_file
    if not rate_hz:
        raise ValueError(
            "it holds no sample rate, nor a time column of plain numbers that gives one; state it "
            "with sample_rate_hz or --rate"
        )
    if not 1 <= rate_hz <= MAX_SAMPLE_RATE_HZ:
        raise ValueError(f"its rate of {rate_hz:g} Hz is not within 1 Hz to 2 MHz")
    return float(rate_hz)
