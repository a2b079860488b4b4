"""Setting up buffered capture on a Linux IIO device, in either sysfs layout."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2, Floats

_TIMESTAMP = "in_timestamp"
_BUFFER_S = 2.0
_WATERMARK_S = 0.02
_TYPE = re.compile(
    r"(?P<endian>be|le):(?P<sign>[suf])(?P<bits>\d+)/(?P<storage>8|16|32|64)"
    r"(X(?P<repeat>\d+))?(>>(?P<shift>\d+))?",
    re.IGNORECASE,
)
_DEVICE = re.compile(r"-dev\d+")
# Sensors give their ranges in round figures, and reach a few percent more or less.
_RANGE_TOLERANCE = 0.9


@dataclass(frozen=True)
class ElementType:
    big_endian: bool
    sign: str
    bits: int
    storage_bytes: int
    repeat: int
    shift: int

    @classmethod
    def parse(cls, text: str) -> "ElementType":
        found = _TYPE.fullmatch(text.strip())
        if found is None:
            raise InputError(f"cannot read the IIO scan type '{text}'")
        return cls(
            found["endian"].lower() == "be",
            found["sign"].lower(),
            int(found["bits"]),
            int(found["storage"]) // 8,
            int(found["repeat"] or 1),
            int(found["shift"] or 0),
        )

    @property
    def size(self) -> int:
        return self.storage_bytes * self.repeat

    def decode(self, scans: bytes, offset: int, scan_bytes: int) -> NDArray[Any]:
        """Return (repeat, scans)."""
        kind = f"{'>' if self.big_endian else '<'}{'f' if self.sign == 'f' else 'u'}"
        shape, strides = (self.repeat, len(scans) // scan_bytes), (self.storage_bytes, scan_bytes)
        words = np.ndarray(shape, f"{kind}{self.storage_bytes}", scans, offset, strides)
        if self.sign == "f":
            return words
        # Lift the value to the top of a word, so that shifting it back masks and extends it.
        top = words.astype(np.uint64) << np.uint64(64 - self.bits - self.shift)
        if self.sign == "s":
            return top.view(np.int64) >> (64 - self.bits)
        return top >> np.uint64(64 - self.bits)


def scan_offsets(types: list[ElementType]) -> tuple[list[int], int]:
    """Each element's offset and the scan's size: elements and scans are aligned to their sizes."""
    offsets, end = [], 0
    for element in types:
        offsets.append(end + -end % element.size)
        end = offsets[-1] + element.size
    return offsets, end + -end % max(element.size for element in types)


@dataclass(frozen=True)
class _Element:
    kind: ElementType
    offset_bytes: int
    zero: float = 0.0
    g_per_count: float = 1.0


@dataclass(frozen=True)
class Capture:
    sample_rate_hz: float
    scan_bytes: int
    signals: list[_Element]
    timestamp: _Element | None
    has_unit: bool
    """Without a scale from the driver, the samples are only counts."""

    def decode(self, scans: bytes) -> tuple[Floats, NDArray[np.int64] | None]:
        """Samples in g as (channels, scans), and each scan's time in nanoseconds."""
        rows = [
            (e.kind.decode(scans, e.offset_bytes, self.scan_bytes) + e.zero) * e.g_per_count
            for e in self.signals
        ]
        stamp = self.timestamp
        times_ns = stamp.kind.decode(scans, stamp.offset_bytes, self.scan_bytes) if stamp else None
        samples = np.concatenate(rows).astype(np.float32)
        return samples, None if times_ns is None else times_ns[0].astype(np.int64)


class IioDevice:
    """Methods raise OSError where sysfs refuses."""

    def __init__(self, sysfs: Path, name: str) -> None:
        # The number in iio:deviceN can change between boots; the name does not.
        folders = sorted(sysfs.glob("iio:device*"))
        names = {f: (f / "name").read_text().strip() for f in folders if (f / "name").exists()}
        matches = [f for f in folders if name in (f.name, names.get(f))]
        if len(matches) != 1:
            present = ", ".join(f"{folder.name} ({n})" for folder, n in names.items()) or "none"
            raise SourceError(f"{len(matches)} IIO devices are named {name}; present: {present}")
        self.folder = matches[0]
        self._name = names.get(self.folder)
        merged = self.folder / "buffer0"
        self._buffer = merged if merged.is_dir() else self.folder / "buffer"
        self._elements = merged if merged.is_dir() else self.folder / "scan_elements"

    @contextmanager
    def capturing(
        self,
        axes: tuple[str, ...],
        sample_rate_hz: float | None,
        trigger: str | None,
        mv_per_g: float | None,
        range_g: float | None,
    ) -> Iterator[Capture]:
        signals, trigger = self._choose(axes), self._find_trigger(trigger)
        enable = self._buffer / "enable"
        enable.write_text("0")
        rate_hz = self._set_rate(signals[0], sample_rate_hz)
        if trigger:
            (self.folder / "trigger/current_trigger").write_text(trigger)
        for name in signals:
            self._set_range(name, mv_per_g, range_g)
        # The default clock is the wall clock, whose jumps would pass for gaps.
        if (clock := self.folder / "current_timestamp_clock").exists():
            clock.write_text("monotonic")
        enabled = [name for name in self._present() if name in (*signals, _TIMESTAMP)]
        for name in self._present():
            (self._elements / f"{name}_en").write_text(str(int(name in enabled)))
        # Some converters change their word size with the rate, so types are read only now.
        types = list(map(self._type, enabled))
        offsets, scan_bytes = scan_offsets(types)
        places = dict(zip(enabled, zip(types, offsets, strict=True), strict=True))
        capture = Capture(
            rate_hz,
            scan_bytes,
            [_Element(*places[name], *self._calibration(name, mv_per_g)) for name in signals],
            _Element(*places[_TIMESTAMP]) if _TIMESTAMP in places else None,
            all(self._attribute(name, "scale") for name in signals),
        )
        (self._buffer / "length").write_text(str(round(_BUFFER_S * rate_hz)))
        if (watermark := self._buffer / "watermark").exists():
            watermark.write_text(str(max(1, round(_WATERMARK_S * rate_hz))))
        enable.write_text("1")
        try:
            yield capture
        finally:
            with suppress(OSError):  # it may have been unplugged
                enable.write_text("0")

    def _present(self) -> list[str]:
        """In the order in which they appear in a scan."""
        indices = {f.name.removesuffix("_index"): f for f in self._elements.glob("in_*_index")}
        return sorted(indices, key=lambda name: int(indices[name].read_text()))

    def _choose(self, axes: tuple[str, ...]) -> list[str]:
        usable = [n for n in self._present() if n.startswith(("in_accel", "in_voltage"))]
        chosen = [f"in_{axis}" for axis in axes] or usable
        if not chosen or not set(chosen) <= set(usable):
            offered = ", ".join(name.removeprefix("in_") for name in usable) or "none"
            raise InputError(f"{self.folder.name} offers these axes for capture: {offered}")
        return chosen

    def _type(self, channel: str) -> ElementType:
        return ElementType.parse((self._elements / f"{channel}_type").read_text())

    def _attribute(self, channel: str, name: str) -> Path | None:
        """The channel's own, else that of its type, else the device's."""
        # in_accel_x is of the type in_accel, and in_voltage0-voltage1 of in_voltage-voltage.
        kind = "in_" + re.sub(r"\d", "", channel.split("_")[1])
        files = (
            self.folder / f"{prefix}{name}" for prefix in (f"{channel}_", f"{kind}_", "in_", "")
        )
        return next((file for file in files if file.exists()), None)

    def _find_trigger(self, wanted: str | None) -> str | None:
        """The kernel takes an unknown name without complaint, and detaches the working trigger."""
        present = [file.read_text().strip() for file in self.folder.parent.glob("trigger*/name")]
        # A driver puts its device's number in its trigger's name, and that can change at boot.
        own_number = f"-dev{self.folder.name.removeprefix('iio:device')}"
        if wanted is None:
            own, current = f"{self._name}{own_number}", self.folder / "trigger/current_trigger"
            is_unset = current.exists() and not current.read_text().strip()
            return own if is_unset and own in present else None
        alike = [name for name in present if _DEVICE.sub("", name) == _DEVICE.sub("", wanted)]
        for name in (_DEVICE.sub(own_number, wanted), wanted, *(alike if len(alike) == 1 else ())):
            if name in present:
                return name
        offered = ", ".join(sorted(present)) or "none"
        raise SourceError(f"no IIO trigger is named {wanted}; present: {offered}")

    def _set_rate(self, channel: str, wanted_hz: float | None) -> float:
        file = self._attribute(channel, "sampling_frequency")
        if file and wanted_hz:
            file.write_text(f"{wanted_hz:f}".rstrip("0").rstrip("."))
        rate_hz = float(file.read_text()) if file else wanted_hz
        if not rate_hz:
            raise InputError(f"{self.folder.name} does not state its rate; give sample_rate_hz")
        return rate_hz

    def _set_range(self, channel: str, mv_per_g: float | None, wanted_g: float | None) -> None:
        """The narrowest that reaches `wanted_g`. Without that, an accelerometer's widest."""
        file, choices = (self._attribute(channel, name) for name in ("scale", "scale_available"))
        if wanted_g is None and not (file and choices and channel.startswith("in_accel")):
            return
        if file is None:
            raise InputError(f"{channel} has no scale to set; leave range_g out")
        # Where a driver offers a span, it is written as [least step most].
        words = (choices or file).read_text().strip()
        scales = words.strip("[]").split()[::2] if words.startswith("[") else words.split()
        full_scale = 2 ** (self._type(channel).bits - 1) / _units_per_g(channel, mv_per_g)
        ranges = sorted((float(scale) * full_scale, scale) for scale in scales)
        least_g = _RANGE_TOLERANCE * wanted_g if wanted_g else ranges[-1][0]
        chosen = next((scale for reach_g, scale in ranges if reach_g >= least_g), None)
        if chosen is None:
            offered = ", ".join(f"{reach_g:.3g}" for reach_g, _ in ranges)
            raise InputError(f"range_g is {wanted_g:g}, but the driver offers only {offered} g")
        if float(chosen) != float(file.read_text()):
            file.write_text(chosen)

    def _calibration(self, channel: str, mv_per_g: float | None) -> tuple[float, float]:
        """The kernel's value is (raw + offset) * scale."""
        per_g = _units_per_g(channel, mv_per_g)
        offset, scale = (self._attribute(channel, name) for name in ("offset", "scale"))
        zero = float(offset.read_text()) if offset else 0.0
        return zero, (float(scale.read_text()) if scale else 1.0) / per_g


def _units_per_g(channel: str, mv_per_g: float | None) -> float:
    """The kernel's units are m/s² and mV."""
    per_g = STANDARD_GRAVITY_M_S2 if channel.startswith("in_accel") else mv_per_g
    if per_g is None:
        raise InputError(f"{channel} is a voltage; give the sensor's mv_per_g")
    return per_g
