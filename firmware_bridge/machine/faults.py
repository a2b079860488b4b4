"""Every fault that has a name, and where each one shows."""

from typing import Literal, NamedTuple

HEALTHY = "healthy"
UNKNOWN = "unknown"

PartKind = Literal["bearing", "gear", "mesh", "shaft"]


class FaultKind(NamedTuple):
    """`rate` and `sidebands` name two of the rates that kinematics.py works out for the part."""

    part: PartKind
    rate: str
    sidebands: str
    strikes: bool = False
    """Whether it shows as impacts in the envelope, and not as tones in the spectrum."""
    own_tones: tuple[int, int | None] = (0, None)
    """Which of the part's tones it lifts, as a range: 0 is the first harmonic."""


FAULTS = {
    "inner_race": FaultKind("bearing", "BPFI", "inner load", strikes=True),
    "outer_race": FaultKind("bearing", "BPFO", "1x", strikes=True),
    "ball": FaultKind("bearing", "2 BSF", "FTF", strikes=True),
    "cage": FaultKind("bearing", "FTF", "1x", strikes=True),
    "broken_tooth": FaultKind("gear", "tooth", "slowest gear", strikes=True),
    "gear_wear": FaultKind("mesh", "mesh", "driving gear", own_tones=(1, None)),
    "imbalance": FaultKind("shaft", "1x", "1x", own_tones=(0, 1)),
    "misalignment": FaultKind("shaft", "1x", "1x", own_tones=(1, 2)),
    "looseness": FaultKind("shaft", "1x", "1x", own_tones=(2, None)),
    "electrical": FaultKind("shaft", "2 x supply", "1x", own_tones=(0, 1)),
    "vane_pass": FaultKind("shaft", "vane pass", "1x", own_tones=(0, 3)),
    "belt": FaultKind("shaft", "belt", "1x", own_tones=(0, 4)),
}


def tied_fault(label: str) -> str | None:
    """The named fault that a label such as `inner_race_007` is a case of."""
    for fault in FAULTS:
        if label.startswith(fault) and not label[len(fault) : len(fault) + 1].isalpha():
            return fault
    return None
