"""What the dashboard has heard, in an SQLite file that stays bounded. Raises sqlite3.Error."""

import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from agent.stored_formats import open_database
from firmware_bridge.errors import InputError

FORMAT_VERSION = 1
EVENTS_KEPT = 500
_VALUES = 4

Values = Sequence[float | None]


class Span(NamedTuple):
    step_s: int
    points: int


SPANS = {
    "10 min": Span(2, 300),
    "day": Span(180, 480),
    "month": Span(7200, 372),
    "year": Span(86_400, 366),
}

# Each span is a ring of slots, so a point overwrites its oldest. With the slot before the asset in
# the key, a whole fleet's newest points share a few pages, and a commit stays small.
_TABLES = """
CREATE TABLE latest (owner TEXT, topic TEXT PRIMARY KEY, payload BLOB) WITHOUT ROWID;
CREATE TABLE events (owner TEXT, time REAL, id TEXT, payload BLOB, UNIQUE (owner, time, id));
CREATE TABLE points (
    step_s INTEGER, slot INTEGER, owner TEXT, series TEXT, bucket INTEGER, count INTEGER,
    v0 REAL, v1 REAL, v2 REAL, v3 REAL, PRIMARY KEY (step_s, slot, owner, series)
) WITHOUT ROWID;
"""
_MEANS = ", ".join(
    f"v{n} = CASE WHEN bucket = excluded.bucket AND v{n} NOT NULL AND excluded.v{n} NOT NULL "
    f"THEN v{n} + (excluded.v{n} - v{n}) / (count + 1) ELSE excluded.v{n} END"
    for n in range(_VALUES)
)
_ADD_POINT = f"""
INSERT INTO points VALUES (?, ?, ?, ?, ?, 1, ?, ?, ?, ?)
ON CONFLICT (step_s, slot, owner, series) DO UPDATE
SET {_MEANS}, count = (bucket = excluded.bucket) * count + 1, bucket = excluded.bucket
"""
_READ_POINTS = """
WITH RECURSIVE wanted(bucket) AS (
    SELECT :first UNION ALL SELECT bucket + 1 FROM wanted WHERE bucket < :last
)
SELECT points.bucket, v0, v1, v2, v3 FROM wanted CROSS JOIN points
ON step_s = :step_s AND slot = wanted.bucket % :points AND owner = :owner AND series = :series
WHERE points.bucket = wanted.bucket ORDER BY points.bucket
"""


class History:
    """An owner is a device's name, or DEVICE/ASSET."""

    def __init__(self, path: Path) -> None:
        """Raises InputError."""
        try:
            self._database = open_database(path, FORMAT_VERSION, _TABLES)
            self._database.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error as error:
            remedy = (
                "give each dashboard its own --data-dir"
                if "locked" in str(error)
                else "move it away to start anew"
            )
            raise InputError(f"cannot use {path}: {error}; {remedy}") from error

    def set_latest(self, owner: str, topic: str, payload: bytes) -> None:
        self._database.execute("REPLACE INTO latest VALUES (?, ?, ?)", (owner, topic, payload))

    def latest(self) -> list[tuple[str, bytes]]:
        return self._database.execute("SELECT topic, payload FROM latest").fetchall()

    def add_event(self, owner: str, unix_s: float, identifier: str, payload: bytes) -> None:
        """A repeat is dropped."""
        row = (owner, unix_s, identifier, payload)
        self._database.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", row)
        self._database.execute(
            "DELETE FROM events WHERE rowid IN "
            "(SELECT rowid FROM events WHERE owner = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (owner, EVENTS_KEPT),
        )

    def events(self, owner: str, count: int) -> list[bytes]:
        """Newest first, in the order of arrival, which holds even if a device's clock jumps."""
        query = "SELECT payload FROM events WHERE owner = ? ORDER BY rowid DESC LIMIT ?"
        return [payload for (payload,) in self._database.execute(query, (owner, count))]

    def add_point(self, owner: str, series: str, unix_s: float, values: Values) -> None:
        """Four values, each averaged with the others of its step."""
        now_s, rows = time.time(), []
        for span in SPANS.values():
            bucket = int(unix_s // span.step_s)
            if bucket in _buckets(span, now_s):
                rows.append((span.step_s, bucket % span.points, owner, series, bucket, *values))
        self._database.executemany(_ADD_POINT, rows)

    def points(self, owner: str, series: str, span: Span) -> list[tuple[float, Values]]:
        buckets = _buckets(span, time.time())
        names = {"owner": owner, "series": series, "first": buckets[0], "last": buckets[-1]}
        rows = self._database.execute(_READ_POINTS, names | span._asdict())
        return [(bucket * span.step_s, values) for bucket, *values in rows]

    def forget(self, owner: str) -> None:
        for table in ("latest", "events", "points"):
            self._database.execute(f"DELETE FROM {table} WHERE owner = ?", (owner,))

    def commit(self) -> None:
        self._database.commit()

    def close(self) -> None:
        self._database.close()


def _buckets(span: Span, now_s: float) -> range:
    """They reach a little ahead, since a device's clock may be a little ahead of this one."""
    last = int((now_s + 30) // span.step_s)
    return range(last - span.points + 1, last + 1)
