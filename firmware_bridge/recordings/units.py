"""The units and rates that files declare, as people write them."""

import re
import unicodedata
from functools import lru_cache

from firmware_bridge.samples import STANDARD_GRAVITY_M_S2

_METRES_PER = {"m": 1.0, "cm": 0.01, "mm": 1e-3, "µm": 1e-6, "in": 0.0254, "ft": 0.3048}
G_PER = {"g": 1.0, "mg": 1e-3, "µg": 1e-6} | {
    f"{length}/s²": metres / STANDARD_GRAVITY_M_S2 for length, metres in _METRES_PER.items()
}
SECONDS_PER = {"s": 1.0, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
OTHER_MOTION = {"m/s", "mm/s", "µm/s", "in/s", "ips", "mm", "µm", "mil", "mils"}
PROCESS = {"rpm", "1/min", "°C", "°F", "degC", "%", "bar", "Hz"}
RAW = {"", "V", "mV", "counts"}
"""These may be an accelerometer's, before its sensitivity is applied."""
LETTERS = {"A": "amperes", "N": "newtons", "V": "volts", "W": "watts", "h": "hours"}
"""Beside a signal's name, these may as well be a phase or a direction."""
_OTHERS = {"mA", "kW", "kN", "lbf", "Nm", "Pa", "kPa", "psi", "strain", "rad/s", "deg/s", "°/s"}
_KNOWN = {
    unit.lower().replace("µ", "u").replace("²", "2"): unit
    for unit in (*G_PER, *SECONDS_PER, *OTHER_MOTION, *PROCESS, *RAW, *LETTERS, *_OTHERS)
}
_SPELLINGS = {
    r"[\s^*()\[\]']|_?elapsed_?": "",
    "μ": "u",
    r"(?<=.)_?(0-)?(pk|peak|rms)$": "",
    r"^(?:(m)illi|(n)ano)-?": r"\1\2",
    r"^micro-?": "u",
    r"sec(ond)?s?": "s",
    r"met(er|re)s?": "m",
    r"^(m?)(?=volt|amp|newton|watt|hour|hr)(.)(olt|mp(ere)?|ewton|att|our|r)s?$": r"\1\2",
    r"^g(n|s|-?force)$": "g",
    r"^gal$": "cm/s2",
    r"^(count|lsb|adc|raw)$": "counts",
    # A wrong code page leaves some other character for the ², and for the µ.
    r"/s(\?|\ufffd+|[^ -~]2?)$": "/s2",
    r"^\ufffd": "u",
    r"^([cmu]?m|in|ft)([/_p\u2215]?s2|[/_]s[/_]s|[.·⋅_]?s[-\u2212]2|(?<=^m)ss)$": r"\1/s2",
    r"^mm_s$": "mm/s",
}
_BRACKETED = re.compile(r"[(\[{]([^)\]}]*)[)\]}]")
_WORD = re.compile(r'[^\s_,;:=|"()\[\]]+')
OTHER_QUANTITY = re.compile(
    r"^(?!.*acc).*grav|(?<![a-z])(gyr|mag(?![a-w])|magnet[io]|current|power|(?<!g[-_ ])force|veloc"
    r"|displ|pressure|angle|angular|rotation|orientation|quat|euler|(lat|long|alt)itude\b)",
    re.IGNORECASE,
)
UNIT_NAME = re.compile(r"units?|y_unit_label|einheit", re.IGNORECASE)
RATE_NAME = re.compile(
    r"(fs|sr|(sampl(e|ing)|scan)[\s_]?(rate|freq(uency)?)|abtastrate)([\s_]*[(\[]?hz[)\]]?)?",
    re.IGNORECASE,
)
STEP_NAME = re.compile(
    r"(dt|delta[\s_]?[tx]|sampl(e|ing)[\s_]?(interval|period))([\s_]*[(\[]?s[)\]]?)?", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def plain_unit(text: str) -> str:
    """One spelling of a known unit, such as `m/s²` for `[m/s^2]`; otherwise nothing."""
    unit = unicodedata.normalize("NFKC", text).lower()
    for pattern, replacement in _SPELLINGS.items():
        unit = re.sub(pattern, replacement, unit)
    return _KNOWN.get(unit, "")


def declared_unit(text: str) -> str:
    """From a field that can hold nothing but a unit, so that an unknown one counts too."""
    is_none = text.strip(" ()[]").lower() in ("", "-", "none", "eu", "unitless", "n/a")
    return "" if is_none else plain_unit(text) or text.strip()


def listed_units(cells: list[str]) -> list[str]:
    """Nothing unless one of them is known, since a `Unit` may as well be a machine."""
    return list(map(declared_unit, cells)) if any(map(plain_unit, cells)) else []


def unit_in_name(name: str) -> str:
    """In brackets or at its end, as in `x [m/s²]`, `time_ms` and `accel_m_s2`."""
    bracketed = _BRACKETED.findall(unicodedata.normalize("NFKC", name))
    units = [declared_unit(text) if "/" in text else plain_unit(text) for text in bracketed]
    for start in re.finditer(r"^(?=..)|[\s_,:]|/(?=.*/)|(?<=^.)/(?=g)", tail := name[-40:]):
        if (unit := plain_unit(tail[start.end() :])) not in LETTERS or OTHER_QUANTITY.search(name):
            units.append(unit)
    return min(filter(None, units), key=lambda u: (u not in G_PER, u in LETTERS), default="")


def mentioned_unit(text: str) -> str:
    """Any unit of acceleration but g that stands anywhere in the text."""
    words = _WORD.findall(text)
    spans = ("".join(words[n : n + count]) for n in range(len(words)) for count in (1, 2))
    return next((unit for unit in map(plain_unit, spans) if G_PER.get(unit, 1) != 1), "")


def rate_of_step(step_s: float) -> float | None:
    """Steps are stored rounded, so five digits of the rate are all that is real."""
    return float(f"{1 / step_s:.5g}") if step_s > 0 else None
