"""Setting up buffered capture on a Linux IIO device, in either sysfs layout."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import InputError, SourceError
from firmware_bridge.samples import STANDARD_GRAVITY_M_S2, Block, Floats

_TIMESTAMP = "in_timestamp"
_BUFFER_S = 2.0
_WATERMARK_S = 0.02


_TYPE = re.compile(
    r"(?P<endian>be|le):(?P<sign>[suf])(?P<bits>\d+)/(?P<storage>8|16|32|64)"
    r"(X(?P<repeat>\d+))?(>>(?P<shift>\d+))?",
    re.IGNORECASE,
)
# Time stamps are taken in an interrupt, so single ones are late by a good part of a period.
_GAP_PERIODS = 1.75
_SETTLING_SCANS = 8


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


class GapFinder:
    """The kernel drops scans from a full buffer and says nothing; only time stamps show it."""

    def __init__(self, sample_rate_hz: float) -> None:
        self._rate_hz = sample_rate_hz
        self._period_ns = 1e9 / sample_rate_hz
        self._last_ns: int | None = None
        self._position = 0

    def blocks(self, samples: Floats, times_ns: NDArray[np.int64] | None) -> Iterator[Block]:
        lost = np.zeros(samples.shape[1], int) if times_ns is None else self._lost(times_ns)
        for start, stop in pairwise(sorted({0, *np.flatnonzero(lost).tolist(), len(lost)})):
            self._position += int(lost[start])
            yield Block(samples[:, start:stop], self._rate_hz, self._position, int(lost[start]))
            self._position += stop - start

    def _lost(self, times_ns: NDArray[np.int64]) -> NDArray[np.int64]:
        """How many scans are missing before each one."""
        before_ns = times_ns[0] - int(self._period_ns) if self._last_ns is None else self._last_ns
        steps = np.diff(times_ns, prepend=before_ns) / self._period_ns
        self._last_ns = int(times_ns[-1])
        lost = np.zeros(len(steps), np.int64)
        for at in np.flatnonzero(steps > _GAP_PERIODS):
            # After a late interrupt, or in a burst from a FIFO, the next stamps make up the delay.
            following = steps[at + 1 :][: max(_SETTLING_SCANS, round(steps[at]))]
            delay = steps[at] - 1 + np.minimum(following - 1, 0).sum()
            in_burst = at > 0 and steps[at - 1] < 0.25
            lost[at] = 0 if in_burst else max(0, round(delay - 0.25))
        return lost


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
    ) -> Iterator[Capture]:
        enable = self._buffer / "enable"
        enable.write_text("0")
        signals = self._choose(axes)
        rate_hz = self._set_rate(signals[0], sample_rate_hz)
        if trigger:
            (self.folder / "trigger/current_trigger").write_text(trigger)
        # The default clock is the wall clock, whose jumps would pass for gaps.
        if (clock := self.folder / "current_timestamp_clock").exists():
            clock.write_text("monotonic")
        enabled = [name for name in self._present() if name in (*signals, _TIMESTAMP)]
        for name in self._present():
            (self._elements / f"{name}_en").write_text(str(int(name in enabled)))
        # Some converters change their word size with the rate, so types are read only now.
        types = [ElementType.parse((self._elements / f"{n}_type").read_text()) for n in enabled]
        offsets, scan_bytes = scan_offsets(types)
        places = dict(zip(enabled, zip(types, offsets, strict=True), strict=True))
        capture = Capture(
            rate_hz,
            scan_bytes,
            [_Element(*places[name], *self._calibration(name, mv_per_g)) for name in signals],
            _Element(*places[_TIMESTAMP]) if _TIMESTAMP in places else None,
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

    def _attribute(self, channel: str, name: str) -> Path | None:
        """The channel's own, else that of its type, else the device's."""
        kind = re.sub(r"^(in_[a-z]+).*", r"\1", channel)
        files = (
            self.folder / f"{prefix}{name}" for prefix in (f"{channel}_", f"{kind}_", "in_", "")
        )
        return next((file for file in files if file.exists()), None)

    def _set_rate(self, channel: str, wanted_hz: float | None) -> float:
        file = self._attribute(channel, "sampling_frequency")
        if file and wanted_hz:
            file.write_text(f"{wanted_hz:f}".rstrip("0").rstrip("."))
        rate_hz = float(file.read_text()) if file else wanted_hz
        if not rate_hz:
            raise InputError(f"{self.folder.name} does not state its rate; give sample_rate_hz")
        return rate_hz

    def _calibration(self, channel: str, mv_per_g: float | None) -> tuple[float, float]:
        """The kernel's value is (raw + offset) * scale, in m/s² or in mV."""
        per_g = STANDARD_GRAVITY_M_S2 if channel.startswith("in_accel") else mv_per_g
        if per_g is None:
            raise InputError(f"{channel} is a voltage; give the sensor's mv_per_g")
        offset, scale = (self._attribute(channel, name) for name in ("offset", "scale"))
        zero = float(offset.read_text()) if offset else 0.0
        return zero, (float(scale.read_text()) if scale else 1.0) / per_g
