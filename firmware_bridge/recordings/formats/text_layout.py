"""How a text file is laid out, judged from its first lines. Raises ValueError with the cause."""

import csv
import re
from dataclasses import dataclass

from firmware_bridge.recordings.columns import MIN_SIGNAL_SAMPLES
from firmware_bridge.recordings.units import (
    LONE_LETTERS,
    RATE_NAME,
    STEP_NAME,
    UNIT_NAME,
    listed_units,
    plain_unit,
    rate_of_step,
    unit_in_name,
)

_FILLER = ' \t\r\n,;|"\x1a'
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.IGNORECASE)
STAMP = re.compile(
    r"(0 days |(?P<date>\d{4}-\d\d-\d\d[T ]))?"
    r"(?P<time>\d\d:\d\d:\d\d(?P<fraction>\.\d+)?)(Z|[-+][\d:]+)?"
)
_CHANNEL_TITLE = re.compile(r"(channel|sensor|axis)([\s_]?(id|no|number))?", re.IGNORECASE)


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


@dataclass(frozen=True)
class Layout:
    separator: str | None
    """None stands for runs of white space."""
    first_line: int
    columns: list[int]
    stamp_column: int | None
    names: list[str]
    units: list[str]
    sample_rate_hz: float | None

    @classmethod
    def of(cls, head: list[str]) -> "Layout":
        filled = [line for line in head if is_filled(line)]
        typical = filled[len(filled) * 2 // 3] if filled else ""
        separator = _separator(typical, filled)
        # One damaged row must not decide which columns count.
        late = (cells_of(line, separator) for line in filled[len(filled) * 2 // 3 :][:5])
        cells = max(late, key=lambda row: len(_numeric(row)), default=[])
        columns = _numeric(cells)
        if not columns:
            raise ValueError("it holds no columns of numbers")
        first = next(
            n
            for n, row in enumerate(cells_of(line, separator) for line in head)
            if _numeric(row) == columns and _starts_with_word(row) == _starts_with_word(cells)
        )
        if _counts_columns(cells_of(head[first], separator), columns):
            first += 1
        above = [line for line in head[:first] if is_filled(line)]
        damaged = (
            len(columns) > 1 and above and _is_damaged(cells_of(above[-1], separator), columns)
        )
        if damaged or _ends_in_samples(above):
            raise ValueError(
                f"a value is missing or no number where '{above[-1].strip()}' is followed by "
                f"'{head[first].strip()}'"
            )
        headers = [
            cells_of(line.lstrip("#% "), separator)
            for line in above
            if not (declared_rate_hz([line]) or any(declared_units([line], columns)))
        ]
        names, units = _titles([row for row in headers if len(row) - len(cells) in (0, 1)], columns)
        rows = [cells_of(line, separator) for line in head[first:] if is_filled(line)]
        _refuse_interleaving(rows, dict(zip(columns, names, strict=True)))
        stamp = next((n for n, cell in enumerate(cells) if _is_fine_stamp(cell)), None)
        units = [
            own or other for own, other in zip(units, declared_units(above, columns), strict=True)
        ]
        return cls(separator, first, columns, stamp, names, units, declared_rate_hz(above))

    def late_column(self, lines: list[str]) -> int | None:
        """A column that the first lines left empty, and that all of these fill."""
        rows = [cells_of(line, self.separator) for line in lines if is_filled(line)]
        always = set.intersection(*(set(_numeric(row)) for row in rows)) if rows[1:] else set()
        return min(always - set(self.columns), default=None)


def is_filled(line: str) -> bool:
    return bool(line.strip(_FILLER))


def cells_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.rstrip(" \t\r\n,;").split()]
    try:
        cells = next(
            csv.reader([line.rstrip(" \t\r\n,;|")], delimiter=separator, skipinitialspace=True), []
        )
    except csv.Error as error:
        raise ValueError(f"it holds no columns of numbers ({error})") from error
    return [cell.strip() for cell in cells]


def _numeric(cells: list[str]) -> list[int]:
    return [n for n, cell in enumerate(cells) if _NUMBER.fullmatch(cell)]


def _is_fine_stamp(cell: str) -> bool:
    """Whole seconds say nothing of a rate."""
    found = STAMP.fullmatch(cell.replace(",", "."))
    return bool(found and found["fraction"])


def _refuse_interleaving(rows: list[list[str]], names: dict[int, str]) -> None:
    """As in `time,channel,value`, where the channels take turns in one column."""
    for number, cells in enumerate(zip(*rows, strict=False)):
        period = len(set(cells))
        may_name = number not in names or _CHANNEL_TITLE.fullmatch(names[number])
        if may_name and 1 < period < len(cells) / 4 and cells[period:] == cells[:-period]:
            raise ValueError(
                f"its rows take turns between {', '.join(cells[:period])}; save it with a column "
                "for each channel"
            )


def _starts_with_word(cells: list[str]) -> bool:
    return cells[0][:1].isalpha() and not _NUMBER.fullmatch(cells[0])


def _separator(typical: str, filled: list[str]) -> str | None:
    for separator in ";\t|":
        if separator in typical:
            return separator
    # One column with decimal commas looks like two, but no whole number starts with a zero.
    rows = [line.strip() for line in filled[len(filled) // 2 :]]
    decimal_commas = all(
        all(_NUMBER.fullmatch(cell.strip('"')) for cell in row.split()) for row in rows
    ) and any(re.search(r",0\d|-0,", row) for row in rows)
    return "," if "," in typical and not decimal_commas else None


def _counts_columns(cells: list[str], columns: list[int]) -> bool:
    """As in the header `0,1,2` that pandas writes for columns with no names."""
    numbers = [cells[column] for column in columns]
    return len(numbers) > 1 and any(
        numbers == [str(n + start) for n in range(len(numbers))] for start in (0, 1)
    )


def _is_damaged(cells: list[str], columns: list[int]) -> bool:
    numeric = [column for column in _numeric(cells) if column in columns]
    return len(numeric) > len(columns) / 2 and not _counts_columns(cells, numeric)


def _ends_in_samples(preamble: list[str]) -> bool:
    """So many rows of nothing but numbers are signal, whatever their shape."""
    rows = [re.split(r"[\s,;|]+", line.strip(_FILLER)) for line in preamble[-MIN_SIGNAL_SAMPLES:]]
    return len(rows) == MIN_SIGNAL_SAMPLES and all(len(_numeric(row)) == len(row) for row in rows)


def _titles(headers: list[list[str]], columns: list[int]) -> tuple[list[str], list[str]]:
    """Names and units, from the nearest rows above the numbers that have them."""
    names = [str(number) for number in range(len(columns))]
    units = [""] * len(columns)
    for row in reversed(headers):
        cells = [row[column] if column < len(row) else "" for column in columns]
        in_row = [plain_unit(cell) for cell in cells]
        plainly = any(unit not in ("", *LONE_LETTERS) for unit in in_row)
        listed = listed_units(cells)
        if plainly and 2 * sum(map(bool, in_row)) > sum(map(bool, listed)) and not any(units):
            units = listed
            continue
        titles = [cell or f"column{column}" for cell, column in zip(cells, columns, strict=True)]
        if not is_setting(titles[0]) or len(columns) > 1:
            unique = len(set(titles)) == len(titles)
            names = titles if unique else [f"{title} {n}" for n, title in enumerate(titles)]
            return names, [unit or unit_in_name(t) for unit, t in zip(units, titles, strict=True)]
    return names, units
