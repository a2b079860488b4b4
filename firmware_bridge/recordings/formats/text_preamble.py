"""What the lines above a text file's columns declare, such as `Sample rate: 25.6 kHz`."""

import re

from firmware_bridge.recordings.units import (
    RATE_NAME,
    STEP_NAME,
    UNIT_NAME,
    listed_units,
    rate_of_step,
)

_SETTING = re.compile(
    r'[\s#%"]*(?P<name>[a-z][^:=,;\t|"]*?)[\s"]*[:=,;\t|][\s",;]*(?P<value>[^;\t|"]*)',
    re.IGNORECASE,
)
_QUANTITY = re.compile(r"(?P<number>\d+([.,]\d+)?(e[-+]?\d+)?)\s*(?P<unit>[a-z/]*)", re.IGNORECASE)
_SPACE_BETWEEN_THOUSANDS = re.compile(r"(?<=\d)[ '\u202f](?=\d{3}(?!\d))")
_HZ_PER = {"": 1.0, "hz": 1.0, "s/s": 1.0, "sps": 1.0, "khz": 1e3, "ks/s": 1e3}


def is_setting(text: str) -> bool:
    return bool(_SETTING.fullmatch(text))


def declared_rate_hz(preamble: list[str]) -> float | None:
    rate_hz = None
    for setting in filter(None, map(_SETTING.match, preamble)):
        name = setting["name"]
        quantity = _QUANTITY.match(_SPACE_BETWEEN_THOUSANDS.sub("", setting["value"]))
        if quantity is None:
            continue
        number, suffix = float(quantity["number"].replace(",", ".")), quantity["unit"].lower()
        # 25,600 could as well be 25.6, and then the user has to say.
        grouped = re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", quantity["number"]) and "k" not in suffix
        if RATE_NAME.fullmatch(name) and suffix in _HZ_PER and not grouped:
            rate_hz = number * _HZ_PER[suffix]
        # LabVIEW rounds a step to six decimals, which leaves too few digits for a rate.
        digits = re.sub(r"e.*|\D", "", quantity["number"].lower()).lstrip("0")
        if STEP_NAME.fullmatch(name) and suffix in ("", "s") and len(digits) >= 4:
            rate_hz = rate_hz or rate_of_step(number)
    return rate_hz


def declared_units(preamble: list[str], columns: list[int]) -> list[str]:
    """For each column, from a line such as `Unit: g` or `Units,g,m/s²`."""
    for setting in filter(None, map(_SETTING.match, reversed(preamble))):
        if not UNIT_NAME.fullmatch(setting["name"]):
            continue
        listed = setting.string[setting.end("name") :].replace('"', "").strip().rstrip(",;|")
        units = listed_units(re.split(r"[:=,;\t|]", listed.lstrip(":=,;|\t ")))
        if not units:
            continue
        if len(units) in (1, len(columns)):
            return units * (len(columns) // len(units))
        # Then the line's own name stands over the first column, which is the time.
        return [units[column - 1] if 0 < column <= len(units) else "" for column in columns]
    return [""] * len(columns)
