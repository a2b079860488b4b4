"""How a text file is laid out, judged from its first lines. Raises ValueError with the cause."""

import csv
import re
from typing import NamedTuple

from firmware_bridge.recordings import units
from firmware_bridge.recordings.choice import refuse_turns
from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES

_STAMP = re.compile(r"[^:]*\d:\d\d:\d\d")
_NUMBER = re.compile(r"[-+]?((\d+\.?|\d*[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
_STARTS_LIKE_DATA = re.compile(r'[-+\s",;|.]*\d[-+\d.:/ eETZ]*([,;\t|"]|$)')
_DRESSED_NUMBER = re.compile(r".*> ?-?[\d.]+|[-+]?\d{1,3}([,. '])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_LEAD_IN = re.compile(r"^[#%/ ]*(;? ?(headers|columns|fields) ?[,:=])?", re.IGNORECASE)
_KEY = re.compile(r"\W*[^\W\d]")  # a first cell that names a setting
_SETTING = re.compile(r"\s*[^:=,;\t|]+[:=]\s*\d.*")
_UNIT_SETTING = re.compile(
    rf'(?i)(?:^|[,;](?=[ \w]+[:=]))\W?(?:{units.UNIT_NAME.pattern})[ "]*[:=,;\t|]([^:=]*)(?![^,;])'
)
_RATE_SETTING = re.compile(
    rf"(?i)(?:^|[,;\t|])\W{{0,3}}(?:{units.RATE_NAME.pattern}|(?P<step>{units.STEP_NAME.pattern}))\W+"
    r"(?P<number>(?P<whole>\d+)(\.\d+|,(?!(?P=whole)\b)\d+)?(e[-+]?\d+)?) ?(?P<unit>[a-zµ/]*)"
)
_GAPS = (r"\s+", r"\s+(?![\s(\[])", r"\s\s+|\t", "\n")  # between titles, which may hold spaces
_HZ_PER = {"": 1.0, "hz": 1.0, "s/s": 1.0, "sps": 1.0, "khz": 1e3, "ks/s": 1e3}
# Converters run at rates such as these.
_ROUND_RATES_HZ = {2.0**a * 5**b * c for a in range(18) for b in range(7) for c in (1, 3)}


class Layout(NamedTuple):
    separator: str | None  # None stands for runs of white space
    first_line: int
    columns: list[int]
    stamps: list[int]  # the column of time stamps, if there is one
    unit_by_name: dict[str, str]
    sample_rate_hz: float | None
    heading: str


def layout_of(head: list[str]) -> Layout:
    filled = [line for line in head if is_filled(line)]
    later = filled[len(filled) * 2 // 3 :]
    separator = _separator(later)
    # The median row, so that a damaged or a fuller one does not decide which columns count.
    sample = sorted((_cells(line, separator) for line in later[:5]), key=lambda r: len(_numeric(r)))
    if not (sample and (columns := _numeric(typical := sample[len(sample) // 2]))):
        raise ValueError("it holds no columns of numbers")
    rows = [_cells(line, separator) for line in head]
    first = _first_line(head, rows, typical)
    above = [_LEAD_IN.sub("", line).strip(" ") for line in head[:first] if is_filled(line)]
    titles, found = _titles(above, separator, typical)
    for n, cell in enumerate(typical):
        is_acceleration = found[n] in units.G_PER and re.search(r"\d", cell)
        if n not in columns and (is_acceleration or _DRESSED_NUMBER.fullmatch(cell)):
            raise ValueError(f"'{cell}' holds a unit, a label or a thousands separator; remove it")
    table = enumerate(zip(titles, *filter(any, rows[first:]), strict=False))
    refuse_turns((title, cells, n in columns) for n, (title, *cells) in table)
    names = [titles[n] or str(number) for number, n in enumerate(columns)]
    if len(set(names)) < len(names):
        names = [f"{name} {number}" for number, name in enumerate(names)]
    stamps = [n for n, cell in enumerate(typical) if _STAMP.match(cell)][:1]
    named = {name: found[n] for name, n in zip(names, columns, strict=True)}
    heading = " ".join(above + typical)
    layout = Layout(separator, first, columns, stamps, named, _declared_rate_hz(above), heading)
    refuse_stray(head[first : first + MIN_SIGNAL_SAMPLES], layout)
    return layout


def refuse_stray(lines: list[str], layout: Layout) -> None:
    """A stray column is one that all of these lines fill, and the typical line does not."""
    rows = [set(_numeric(_cells(line, layout.separator))) for line in lines if is_filled(line)]
    if rows[1:] and (others := set.intersection(*rows) - set(layout.columns)):
        raise ValueError(f"column {min(others) + 1} begins late or ends early; fill or remove it")


def is_filled(line: str) -> bool:
    return bool(line.strip(' \t\r\n,;|"\x1a'))


def _cells(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.rstrip(" \t,;").split()]
    row = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _numeric(row: list[str]) -> list[int]:
    return [n for n, cell in enumerate(row) if _NUMBER.fullmatch(cell)]


def _separator(lines: list[str]) -> str | None:
    """The one that gives the most numbers."""
    # One column with decimal commas looks like two, but no whole number starts with a zero.
    words, has_zero = " ".join(lines).split(), re.search(r",0\d|-0,", "".join(lines))
    marks = ";\t|" if has_zero and len(_numeric(words)) == len(words) else ";\t|,"
    counts = {m: sum(len(_numeric(_cells(one, m))) for one in lines[:5] if m in one) for m in marks}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _first_line(head: list[str], rows: list[list[str]], typical: list[str]) -> int:
    """The number of the first line that holds samples, counted from 0."""
    columns = _numeric(typical)
    full = (n for n, row in enumerate(rows) if set(columns) <= set(_numeric(row)))
    any_start = 0 in columns or _KEY.match(typical[0])
    start = first = next(n for n in full if any_start or not _KEY.match(rows[n][0]))
    # Rows that merely lack a value are no heading, and the parser will name them.
    while start and _STARTS_LIKE_DATA.match(head[start - 1]):
        start -= 1
    start = start if first - start > 2 or len(rows[start]) == len(typical) > 1 else first
    # pandas heads columns that have no names with 0, 1, 2.
    titles = list(filter(None, rows[start]))
    counts = ([str(n + base) for n in range(len(titles))] for base in (0, 1))
    return start + (len(typical) > 1 and titles in counts)


def _titles(above: list[str], separator: str | None, typical: list[str]) -> tuple[list[str], ...]:
    """Each column's name and unit. Of the lines that give one, the nearest counts."""
    width, columns = len(typical), _numeric(typical)
    names, found, is_named = [""] * width, [""] * width, False
    for line in reversed(above):
        words = next((w for gap in _GAPS if len(w := re.split(gap, line.strip())) == width), [])
        row = _cells(line, separator) if separator else [word.strip('"') for word in words]
        cells, row = [row[n] for n in columns if n < len(row)], (row + [""] * width)[:width]
        known = [unit for unit in map(units.plain_unit, cells) if unit]
        mostly_units = 2 * len(known) > sum(map(bool, units.listed_units(cells)))
        if listed := _listed_units(line, columns):
            given = [listed.get(n, "") for n in range(width)]
        elif is_named or len(cells) < len(columns) or _SETTING.fullmatch(line):
            continue
        elif mostly_units and set(known) - set(units.LETTERS):
            given = list(map(units.declared_unit, row))
        elif any(cell and not _NUMBER.fullmatch(cell) for cell in cells):
            names, given = row, list(map(units.unit_in_name, row))
            is_distinct = len(set(cells) - {""}) > 1 or sum(map(bool, cells)) == 1
            is_named = is_distinct and not _numeric(cells)
        else:
            continue
        found = [unit or other for unit, other in zip(found, given, strict=True)]
    return names, found


def _listed_units(line: str, columns: list[int]) -> dict[int, str]:
    """By column, from a line such as `Unit: g` or `Units,g,m/s²`."""
    text = "".join(_UNIT_SETTING.findall(line)).replace('"', "").strip(" \t,;|")
    listed = units.listed_units(re.split(r"[,;\t|]", text))
    listed *= len(columns) if len(listed) == 1 else 1
    # Where the list is shorter, its own name stands over the first column, which is the time.
    places = columns if len(listed) == len(columns) else range(1, len(listed) + 1)
    return dict(zip(places, listed, strict=True))


def _declared_rate_hz(above: list[str]) -> float | None:
    rate_hz = None
    lines = (re.sub(r"(?<=\d)[ '\u202f](?=\d{3}(?!\d))", "", line) for line in above)
    for found in filter(None, map(_RATE_SETTING.search, lines)):
        text, unit = found["number"].replace(",", "."), found["unit"].lower()
        if found["step"] and (unit_s := units.SECONDS_PER.get(units.plain_unit(unit or "s"))):
            rate_hz = rate_hz or _rate_of_written_step(text, unit_s)
        # 25,600 could as well be 25.6, and then the user has to say.
        elif unit in _HZ_PER and ("k" in unit or not re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text)):
            rate_hz = float(text) * _HZ_PER[unit]
    return rate_hz


def _rate_of_written_step(text: str, unit_s: float) -> float | None:
    """LabVIEW rounds to six decimals, so 0.000977 is 1,024 Hz, and 0.000020 may be two rates."""
    step_s = float(text) * unit_s
    if unit_s == 1 and re.fullmatch(r"0\.\d{6}", text):
        fitting = [rate for rate in _ROUND_RATES_HZ if abs(1 / rate - step_s) <= 5e-7]
        if len(fitting) == 1 or step_s < 1e-4:
            return fitting[0] if len(fitting) == 1 else None
    return units.rate_of_step(step_s)
