"""Labelled captures as a data-set table. The table is the only record, so edits to it count."""

import threading
from pathlib import Path

from agent.messages.asset import Capture
from agent.monitoring.windows import can_be_judged
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import UNKNOWN
from firmware_bridge.recordings.recording import Excerpt, open_recording, reading
from firmware_bridge.tables.sheet import Sheet, as_name

_LONGEST_LABEL = 64
_FOLDER = "labelled"


class Labels:
    """Methods raise InputError."""

    def __init__(self, table: Path) -> None:
        self._table = table
        self._lock = threading.Lock()

    def table_for(self, capture: Capture, wav: Path) -> Path:
        """A model takes strokes or vibration, and one number of channels, so each has a table."""
        count = len(vibration_channels(capture))
        if open_recording(Excerpt(file=wav, stroke=capture.stroke)).is_stroke:
            return self._table.with_stem(f"{self._table.stem}-strokes-{count}-channels")
        for _, cells in Sheet.read_or_start(self._table).rows():
            if cells.get("channels") and len(cells["channels"].split()) != count:
                return self._table.with_stem(f"{self._table.stem}-{count}-channels")
        return self._table

    def by_capture(self) -> dict[str, str]:
        others = self._table.parent.glob("*-channels.csv")
        tables = [self._table, *(t for t in others if t.name.startswith(self._table.stem))]
        return {
            Path(cells["file"]).stem: as_name(cells["label"])
            for table in tables
            for _, cells in Sheet.read_or_start(table).rows()
            if cells.get("file") and cells.get("label")
        }

    def give(self, capture: Capture, wav: Path, text: str) -> tuple[str, Path]:
        """Returns the label as it is written, and its table. The samples are copied beside it."""
        label = as_name(text)
        if not 0 < len(label) <= _LONGEST_LABEL or label == UNKNOWN:
            raise InputError(
                f"a label has 1 to {_LONGEST_LABEL} characters, and is not '{UNKNOWN}'"
            )
        with self._lock:
            sheet, file = (
                Sheet.read_or_start(self.table_for(capture, wav)),
                f"{_FOLDER}/{capture.id}.wav",
            )
            if not sheet.update(file, {"label": label}):
                sheet.append(
                    {"file": file, "label": label} | _cells(capture) | _new_part(capture, sheet)
                )
            copy = sheet.path.parent / file
            with reading(wav):
                copy.parent.mkdir(exist_ok=True)
                write_atomically(copy, wav.read_bytes())
            sheet.save()
        return label, sheet.path


def vibration_channels(capture: Capture) -> list[int]:
    return [n for n in range(capture.channels) if n != capture.tachometer_channel]


def _cells(capture: Capture) -> dict[str, object]:
    return {
        "sample_rate_hz": capture.sample_rate_hz,
        "rpm": capture.rpm,
        "load_pct": capture.load_pct,
        **capture.geometry,
        "group": capture.owner,
        "channels": " ".join(map(str, vibration_channels(capture))),
        "stroke": "yes" if capture.stroke else None,
        "time": capture.time.isoformat(timespec="seconds"),
        "model_said": capture.fault or capture.state,
    }


def _new_part(capture: Capture, sheet: Sheet) -> dict[str, object]:
    """Captures can overlap, and samples in two rows would end up on both sides of a split."""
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
    }
