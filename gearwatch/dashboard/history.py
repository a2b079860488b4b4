"""What the dashboard has heard, in an SQLite file that stays bounded. Raises sqlite3.Error."""

import json
import math
import sqlite3
from pathlib import Path
from typing import Any, NamedTuple

from agent.stored_formats import open_database
from firmware_bridge.errors import InputError
from gearwatch.dashboard.trends import POINTS_TABLE, Span, Trends, Values

FORMAT_VERSION = 2
EVENTS_KEPT = 500

_TABLES_OF_FORMAT_1 = f"""
CREATE TABLE latest (owner TEXT, topic TEXT PRIMARY KEY, payload BLOB) WITHOUT ROWID;
CREATE TABLE events (owner TEXT, time REAL, id TEXT, payload BLOB, UNIQUE (owner, time, id));
{POINTS_TABLE}
"""
_TABLES_OF_FORMAT_2 = """
CREATE TABLE remarks (owner TEXT, kind TEXT, id TEXT, time REAL, text TEXT, note TEXT,
    UNIQUE (owner, kind, id));
CREATE TABLE memos (owner TEXT, name TEXT, content TEXT, PRIMARY KEY (owner, name)) WITHOUT ROWID;
"""


class Remark(NamedTuple):
    """What a timeline holds besides events."""

    kind: str
    """`action` or `hole`."""
    id: str
    unix_s: float
    text: str
    note: str | None = None


class History:
    """An owner is a device's name, or DEVICE/ASSET."""

    def __init__(self, path: Path) -> None:
        """Raises InputError."""
        try:
            tables = _TABLES_OF_FORMAT_1 + _TABLES_OF_FORMAT_2
            self._database = database = open_database(path, FORMAT_VERSION, tables)
            database.execute("PRAGMA synchronous = NORMAL")
            if database.execute("PRAGMA user_version").fetchone() == (1,):
                database.executescript(
                    f"BEGIN; {_TABLES_OF_FORMAT_2} PRAGMA user_version = 2; COMMIT;"
                )
        except sqlite3.Error as error:
            remedy = (
                "give each dashboard its own --data-dir"
                if "locked" in str(error)
                else "move it away to start anew"
            )
            raise InputError(f"cannot use {path}: {error}; {remedy}") from error
        self._trends = Trends(database)

    def set_latest(self, owner: str, topic: str, payload: bytes) -> None:
        self._database.execute("REPLACE INTO latest VALUES (?, ?, ?)", (owner, topic, payload))

    def latest(self) -> list[tuple[str, bytes]]:
        return self._database.execute("SELECT topic, payload FROM latest").fetchall()

    def add_event(self, owner: str, unix_s: float, identifier: str, payload: bytes) -> bool:
        """Returns whether it is new. A repeat is dropped."""
        row = (owner, unix_s, identifier, payload)
        added = self._database.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", row)
        self._trim("events", "owner = ?", owner)
        return added.rowcount > 0

    def events(self, owner: str, count: int) -> list[bytes]:
        """The payloads, last to arrive first. That order holds even if a device's clock jumps."""
        query = "SELECT payload FROM events WHERE owner = ? ORDER BY rowid DESC LIMIT ?"
        return [payload for (payload,) in self._database.execute(query, (owner, count))]

    def add_remark(self, owner: str, remark: Remark) -> None:
        """A repeat is dropped."""
        row = (owner, *remark)
        self._database.execute("INSERT OR IGNORE INTO remarks VALUES (?, ?, ?, ?, ?, ?)", row)
        self._trim("remarks", "owner = ? AND kind = ?", owner, remark.kind)

    def remarks(self, owner: str) -> list[Remark]:
        """Newest first."""
        query = "SELECT kind, id, time, text, note FROM remarks WHERE owner = ? ORDER BY time DESC"
        return [Remark(*row) for row in self._database.execute(query, (owner,))]

    def set_memo(self, owner: str, name: str, content: Any) -> None:
        row = (owner, name, json.dumps(content))
        self._database.execute("REPLACE INTO memos VALUES (?, ?, ?)", row)

    def memo(self, owner: str, name: str) -> Any:
        query = "SELECT content FROM memos WHERE owner = ? AND name = ?"
        row = self._database.execute(query, (owner, name)).fetchone()
        return row and json.loads(row[0])

    def add_point(self, owner: str, series: str, unix_s: float, values: Values) -> None:
        """Add up to four values. Each is averaged with the others that fall in the same step."""
        self._trends.add(owner, series, unix_s, values)

    def points(
        self, owner: str, series: str, span: Span, since_s: float = -math.inf
    ) -> list[tuple[float, Values]]:
        return self._trends.points(owner, series, span, since_s)

    def forget(self, owner: str) -> None:
        self._trends.write(everything=True)
        for table in ("latest", "events", "points", "remarks", "memos"):
            self._database.execute(f"DELETE FROM {table} WHERE owner = ?", (owner,))

    def commit(self, everything: bool = False) -> None:
        """Without `everything`, the last minutes of the longer trends may stay in memory."""
        self._trends.write(everything)
        self._database.commit()

    def close(self) -> None:
        self._database.close()

    def _trim(self, table: str, condition: str, *values: str) -> None:
        self._database.execute(
            f"DELETE FROM {table} WHERE rowid IN "
            f"(SELECT rowid FROM {table} WHERE {condition} ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
            (*values, EVENTS_KEPT),
        )
