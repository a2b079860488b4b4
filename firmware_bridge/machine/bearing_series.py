"""What a bearing's standard number says of its inside.

The number fixes the bore and the outer diameter (ISO 15). Makers fill that space alike, to within a
few percent in the size of the elements and a few in their number.
"""

import math
import re
from typing import NamedTuple

_BORES_MM = (10, 12, 15, 17, *range(20, 125, 5))
# By diameter series, at each bore. The standard has no bore of 115 mm.
_OUTER_MM = {
    "0": "26 28 32 35 42 47 55 62 68 75 80 90 95 100 110 115 125 130 140 145 150 160 170 0 180",
    "2": "30 32 35 40 47 52 62 72 80 85 90 100 110 120 125 130 140 150 160 170 180 190 200 0 215",
    "3": "35 37 42 47 52 62 72 80 90 100 110 120 130 140 150 160 170 180 190 200 215 225 240 0 260",
}
# Of an angular-contact ball bearing, by the letters after its number.
_CONTACT_DEG = {"AC": 25.0, "C": 15.0, "A": 30.0}


class _Design(NamedTuple):
    element_share: float
    """Of the space between bore and outer diameter."""
    fill: float
    """The share of the pitch circle that the elements take up."""
    contact_deg: float
    fewer: int
    more: int
    """How far makers depart from the usual number of elements."""


# Each pattern ends in the digit of the diameter series.
_DESIGNS = {
    "60": _Design(0.58, 0.59, 0, 1, 2),
    "62": _Design(0.61, 0.59, 0, 1, 3),
    "63": _Design(0.63, 0.60, 0, 1, 3),
    "72": _Design(0.64, 0.80, 40, 2, 2),
    "73": _Design(0.68, 0.88, 40, 1, 2),
    "N(?:U|J|UP)?(?:2)?2": _Design(0.53, 0.77, 0, 2, 2),
    "N(?:U|J|UP)?(?:2)?3": _Design(0.54, 0.80, 0, 1, 2),
    "222": _Design(0.48, 0.80, 10, 4, 3),
    "223": _Design(0.50, 0.87, 13, 2, 2),
    "3[02]2": _Design(0.53, 0.94, 14, 1, 2),
    "303": _Design(0.51, 0.94, 12, 2, 2),
}
SERIES = "60, 62, 63, 72, 73, N, NU, NJ, 222, 223, 302, 303 and 322"


class Estimate(NamedTuple):
    elements: int
    element_mm: float
    pitch_mm: float
    contact_deg: float
    other_elements: tuple[int, ...]


def estimate(designation: str) -> Estimate | None:
    """None unless it is the number of a common bearing with a bore of up to 120 mm."""
    for series, design in _DESIGNS.items():
        found = re.match(rf"{series}(\d\d)(?!\d)[ -]?(AC|C(?!\d)|A|)", designation)
        if found is None or int(found[1]) >= len(_BORES_MM):
            continue
        bore_mm = _BORES_MM[int(found[1])]
        outer_mm = int(_OUTER_MM[series[-1]].split()[int(found[1])])
        if not outer_mm:
            return None
        pitch_mm = (outer_mm + bore_mm) / 2
        element_mm = design.element_share * (outer_mm - bore_mm) / 2
        usual = round(design.fill * math.pi * pitch_mm / element_mm)
        others = (n for n in range(usual - design.fewer, usual + design.more + 1) if n != usual)
        angles_deg = _CONTACT_DEG if series.startswith("7") else {}
        contact_deg = angles_deg.get(found[2], design.contact_deg)
        return Estimate(usual, element_mm, pitch_mm, contact_deg, tuple(others))
    return None
