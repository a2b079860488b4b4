"""The layout of a Linux IIO scan, after the kernel's Documentation/iio/iio_devbuf.rst."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block, Floats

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
