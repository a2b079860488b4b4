"""The units and rates that files declare, as people write them."""

import re

from firmware_bridge.samples import STANDARD_GRAVITY_M_S2

_METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 1e-3, "um": 1e-6, "in": 0.0254, "ft": 0.3048}
G_PER = {"g": 1.0, "gn": 1.0, "gs": 1.0, "mg": 1e-3} | {
    f"{length}/s2": metres / STANDARD_GRAVITY_M_S2 for length, metres in _METRES_PER.items()
}
SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
OTHER_MOTION = {"m/s", "mm/s", "um/s", "in/s", "ips", "um", "mil", "mils"}
PROCESS = {"rpm", "1/min", "°c", "°f", "degc", "%", "bar", "hz"}
_KNOWN = {*G_PER, *SECONDS_PER, *OTHER_MOTION, *PROCESS, "v", "mv", "a", "w", "n", "nm", "pa"}

_SPELLINGS = (
    (r"[\s^*()\[\]']", ""),
    ("[µμ]", "u"),
    ("²", "2"),
    (r"(milli)seconds?", "ms"),
    (r"sec(ond)?s?", "s"),
    (r"^m([/_]s/s|[.·]?s-2|_?s2|ps2|ss)$", "m/s2"),
    (r"^mm_s$", "mm/s"),
)
_UNIT_IN_NAME = re.compile(
    r"[(\[](?P<bracketed>[^)\]]*)[)\]]$|[\s_,](?P<last>[^\s_,]{2,}|mm_s|m_s2|g|s)$"
)
RATE_NAME = re.compile(
    r"(fs|sr|(sampl(e|ing)|scan)[\s_]?(rate|freq(uency)?)|abtastrate)([\s_]*[(\[]?hz[)\]]?)?",
    re.IGNORECASE,
)
STEP_NAME = re.compile(
    r"(dt|delta[\s_]?[tx]|sampl(e|ing)[\s_]?(interval|period))([\s_]*[(\[]?s[)\]]?)?", re.IGNORECASE
)


def plain_unit(text: str) -> str:
    """One spelling of a known unit, such as `m/s2` for `[m/s^2]`; otherwise nothing."""
    unit = text.lower()
    for pattern, replacement in _SPELLINGS:
        unit = re.sub(pattern, replacement, unit)
    return unit if unit in _KNOWN else ""


def unit_in_name(name: str) -> str:
    """As in `x [m/s²]`, `time_ms` and `accel_m_s2`."""
    found = _UNIT_IN_NAME.search(name)
    unit = plain_unit(found["bracketed"] or found["last"] or "") if found else ""
    return unit or (plain_unit(name) if "/" in name else "")


def rate_of_step(step_s: float) -> float | None:
    """Steps are stored rounded, so five digits of the rate are all that is real."""
    return float(f"{1 / step_s:.5g}") if step_s > 0 else None
