"""Labelled captures as a data-set table. The table is the only record, so edits to it count."""

import difflib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from agent.messages.asset import Capture
from agent.monitoring.windows import can_be_judged
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import FAULTS, HEALTHY, UNKNOWN, tied_fault
from firmware_bridge.recordings.recording import Excerpt, open_recording, reading
from firmware_bridge.tables.sheet import Sheet, as_name

_LONGEST_LABEL = 64
_FOLDER = "labelled"
# One slip of the finger in a word of five letters is this alike.
_NEAR_MISS = 0.8
_ORDER_COLUMNS = {"bpfo": "outer_race", "bpfi": "inner_race", "bsf": "ball", "ftf": "cage"}


class Saved(NamedTuple):
    label: str
    """As it is written in the table."""
    table: Path
    left_out_s: float
    """How much of the capture another row has already."""


class Labels:
    """Methods raise InputError."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._lock = threading.Lock()

    def table_for(self, capture: Capture, wav: Path) -> Path:
        """The table that has this capture's label, or that would get it.

        A model takes strokes or vibration, and one number of channels, so each has its own table.
        """
        for file, _, table in self._labelled():
            if file == _file(capture):
                return table
        count, stem = len(vibration_channels(capture)), self._table.stem
        if open_recording(Excerpt(file=wav, stroke=capture.stroke)).is_stroke:
            return self._table.with_stem(f"{stem}-strokes-{count}-channels")
        own = self._table.with_stem(f"{stem}-{count}-channels")
        listed = (cells.get("channels") for _, cells in Sheet.read_or_start(self._table).rows())
        has_others = any(channels and len(channels.split()) != count for channels in listed)
        return own if has_others or own.exists() else self._table

    def by_capture(self) -> dict[str, str]:
        """The label of each capture that has one, by its id."""
        return {Path(file).stem: as_name(label) for file, label, _ in self._labelled()}

    def classes(self) -> list[str]:
        return list(dict.fromkeys([HEALTHY, *sorted(self.by_capture().values()), *FAULTS]))

    def near_miss(self, text: str) -> str | None:
        """The class that this may be a misspelling of."""
        label, classes = as_name(text), self.classes()
        alike = [] if label in classes else difflib.get_close_matches(label, classes, 1, _NEAR_MISS)
        return next(iter(alike), None)

    def remove(self, capture: Capture, wav: Path) -> Path:
        """Remove the capture's row, and return its table. The WAV stays, as others may name it."""
        with self._lock:
            sheet = Sheet.read_or_start(self.table_for(capture, wav))
            at = sheet.columns.index("file")
            kept = [
                r for r in sheet.records if "".join(r[1][at : at + 1]).strip() != _file(capture)
            ]
            if len(kept) == len(sheet.records):
                raise InputError(f"{sheet.path} has no row of this capture")
            sheet.records = kept
            sheet.save()
        return sheet.path

    def give(self, capture: Capture, wav: Path, text: str) -> Saved:
        """Label the capture, and copy its samples to a folder beside the table."""
        label = as_name(text)
        if not 0 < len(label) <= _LONGEST_LABEL or label == UNKNOWN:
            raise InputError(
                f"a label has 1 to {_LONGEST_LABEL} characters, and is not '{UNKNOWN}'"
            )
        with self._lock:
            sheet, file = Sheet.read_or_start(self.table_for(capture, wav)), _file(capture)
            row = next((cells for _, cells in sheet.rows() if cells.get("file") == file), None)
            geometry, left_out_s = _geometry(capture, label), 0.0
            if row is None:
                part, left_out_s = _new_part(capture, sheet)
                sheet.append({"file": file, "label": label} | _cells(capture, geometry) | part)
            else:
                sheet.update(file, {"label": label})
                # The user's own figures stay, unless the new label is about another part.
                before = _geometry(capture, as_name(row.get("label", "")))
                if geometry != before:
                    sheet.update(file, dict.fromkeys(before, "") | geometry)
            copy = sheet.path.parent / file
            with reading(wav):
                copy.parent.mkdir(exist_ok=True)
                write_atomically(copy, wav.read_bytes())
            sheet.save()
        return Saved(label, sheet.path, left_out_s)

    def _labelled(self) -> Iterator[tuple[str, str, Path]]:
        """Yield the file, the label and the table of every labelled row."""
        others = self._table.parent.glob("*-channels.csv")
        for table in (self._table, *(t for t in others if t.name.startswith(self._table.stem))):
            for _, cells in Sheet.read_or_start(table).rows():
                if cells.get("file") and cells.get("label"):
                    yield cells["file"], cells["label"], table


def vibration_channels(capture: Capture) -> list[int]:
    return [n for n in range(capture.channels) if n != capture.tachometer_channel]


def _file(capture: Capture) -> str:
    return f"{_FOLDER}/{capture.id}.wav"


def _geometry(capture: Capture, label: str) -> dict[str, object]:
    """A row has room for one bearing and one stage, so it describes the part that the label is of.

    That is the part of a finding of the same kind, with the speed of that part's own shaft.
    """
    first: dict[str, object] = {"rpm": capture.rpm, **capture.geometry}
    kind = _kind_of_part(label)
    alike = [f for f in capture.findings if kind and _kind_of_part(f.fault) == kind]
    alike.sort(key=lambda finding: tied_fault(finding.fault) != tied_fault(label))
    component = (alike[0].component if alike else None) or ""
    hz = {(one.fault, one.component): one.frequency_hz for one in capture.fault_frequencies}
    shaft, _, place = component.rpartition(".")
    own: dict[str, object] = {}
    if kind == "bearing":
        is_planet = place == "planet_bearing"
        turn_hz = hz.get(("broken_tooth", f"{shaft}.planet") if is_planet else ("imbalance", shaft))
        for column, fault in _ORDER_COLUMNS.items():
            if turn_hz and (fault, component) in hz:
                # A damaged ball strikes twice in each of its turns.
                own[column] = round(hz[fault, component] / turn_hz / (1 + (fault == "ball")), 4)
    else:
        stages = (s for s in capture.machine if component in (s.mesh, *s.teeth))
        stage = next((stage for stage in stages if stage.stage == "gears"), None)
        turn_hz = hz.get(("imbalance", stage.driven_by or "")) if stage else None
        own |= {"teeth": ":".join(map(str, stage.teeth.values()))} if stage else {}
    if not (own and turn_hz and capture.rpm):
        return first
    is_first_shaft = abs(60 * turn_hz / capture.rpm - 1) < 1e-3
    return first | own if is_first_shaft else {"rpm": round(60 * turn_hz, 2), **own}


def _kind_of_part(label: str) -> str | None:
    fault = tied_fault(label)
    return fault and FAULTS[fault].part.replace("mesh", "gear")


def _cells(capture: Capture, geometry: dict[str, object]) -> dict[str, object]:
    return {
        "sample_rate_hz": capture.sample_rate_hz,
        **geometry,
        "load_pct": capture.load_pct,
        "group": capture.owner,
        "channels": " ".join(map(str, vibration_channels(capture))),
        "stroke": "yes" if capture.stroke else None,
        "time": capture.time.isoformat(timespec="seconds"),
        "model_said": capture.fault or capture.state,
    }


def _new_part(capture: Capture, sheet: Sheet) -> tuple[dict[str, object], float]:
    """Return the cells that select the samples which no row has yet, and the seconds left out.

    Samples that were in two rows could end up on both sides of a split.
    """
    first_s, last_s = start_s, end_s = capture.start_s, capture.start_s + capture.duration_s
    for origin, cells in sheet.rows():
        stream, *span = cells.get("stream", "").split() or [""]
        if stream != capture.stream:
            continue
        try:
            taken_from_s, taken_to_s = map(float, span)
        except ValueError as error:
            raise InputError(f"{origin}: its 'stream' has been changed; empty that cell") from error
        if taken_from_s <= start_s < taken_to_s:
            start_s = taken_to_s
        elif start_s < taken_from_s < end_s:
            end_s = taken_from_s
    if not can_be_judged(round((end_s - start_s) * capture.sample_rate_hz), capture.sample_rate_hz):
        raise InputError("its samples are in the table already, in a capture that it overlaps")
    return {
        "start_s": round(start_s - first_s, 6) if start_s > first_s else None,
        "end_s": round(end_s - first_s, 6) if end_s < last_s else None,
        "stream": f"{capture.stream} {start_s:.6f} {end_s:.6f}",
    }, capture.duration_s - (end_s - start_s)
