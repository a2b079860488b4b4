"""The units and rates that files declare, as people write them."""

import re

from firmware_bridge.samples import STANDARD_GRAVITY_M_S2

_METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 1e-3, "um": 1e-6, "in": 0.0254, "ft": 0.3048}
G_PER = {"g": 1.0, "gn": 1.0, "gs": 1.0, "mg": 1e-3, "ug": 1e-6} | {
    f"{length}/s2": metres / STANDARD_GRAVITY_M_S2 for length, metres in _METRES_PER.items()
}
SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
OTHER_MOTION = {"m/s", "mm/s", "um/s", "in/s", "ips", "mm", "um", "mil", "mils"}
PROCESS = {"rpm", "1/min", "°c", "°f", "degc", "%", "bar", "hz"}
VOLTS = {"v", "mv"}
_OTHERS = {"a", "ma", "w", "kw", "n", "kn", "lbf", "nm", "pa", "kpa", "psi", "strain", "counts"}
_KNOWN = {*G_PER, *SECONDS_PER, *OTHER_MOTION, *PROCESS, *VOLTS, *_OTHERS}
LONE_LETTERS = {"a", "h", "n", "v", "w"}
"""Beside a signal's name, these are more likely a phase or a direction than a unit."""
_NO_UNIT = ("", "-", "none", "eu", "unitless", "n/a")

_SPELLINGS = (
    (r"[\s^*()\[\]']", ""),
    ("[µμ]", "u"),
    ("²", "2"),
    (r"(?<=.)_?(0-)?(pk|peak|rms)$", ""),
    (r"^milli-?", "m"),
    (r"^micro-?", "u"),
    (r"sec(ond)?s?", "s"),
    (r"met(er|re)s?", "m"),
    (r"^(m?)volts?$", r"\1v"),
    (r"^amp(ere)?s?$", "a"),
    (r"^newtons?$", "n"),
    (r"^pascals?$", "pa"),
    (r"^u(strain|ε)$", "strain"),
    (r"^(hours?|hrs?)$", "h"),
    (r"^gal$", "cm/s2"),
    (r"^m([/_]s/s|[.·]?s-2|_?s2|ps2|ss)$", "m/s2"),
    (r"^mm_s$", "mm/s"),
)
_BRACKETED = re.compile(r"[(\[]([^)\]]*)[)\]]")
_LAST_WORD = re.compile(r"[\s_,]([^\s_,]{2,}|mm_s|m_s2|g|s)$")
UNIT_NAME = re.compile(r"units?|y_unit_label|einheit", re.IGNORECASE)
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


def declared_unit(text: str) -> str:
    """From a field that can hold nothing but a unit, so that an unknown one counts too."""
    word = text.strip().lower()
    return plain_unit(word) or ("" if word in _NO_UNIT else word)


def listed_units(cells: list[str]) -> list[str]:
    """Nothing unless one of them is known, since a `Unit` may as well be a machine."""
    return list(map(declared_unit, cells)) if any(map(plain_unit, cells)) else []


def unit_in_name(name: str) -> str:
    """As in `x [m/s²]`, `time_ms` and `accel_m_s2`."""
    places = [*_BRACKETED.findall(name), *_LAST_WORD.findall(name), name if "/" in name else ""]
    return min(filter(None, map(plain_unit, places)), key=LONE_LETTERS.__contains__, default="")


def rate_of_step(step_s: float) -> float | None:
    """Steps are stored rounded, so five digits of the rate are all that is real."""
    return float(f"{1 / step_s:.5g}") if step_s > 0 else None
