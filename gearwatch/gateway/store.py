"""What the gateway remembers: small tables that are used in memory and written behind."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from agent.stored_formats import open_database
from firmware_bridge.errors import InputError

_log = logging.getLogger(__name__)

FORMAT_VERSION = 1

_TABLES = "CREATE TABLE entries (section TEXT, key TEXT, value TEXT, UNIQUE (section, key));"
_DISK_RETRY_S = 5.0


class Table(MutableMapping[str, Any]):
    """JSON values, oldest first. Once it holds `most`, the oldest makes room."""

    def __init__(self, entries: dict[str, Any], most: int) -> None:
        self.entries = entries
        self.unsaved: dict[str, bool] = {}
        """The keys that have changed since the last commit, and whether each is on the disk."""
        self.dropped = 0
        self._most = most

    def __getitem__(self, key: str) -> Any:
        return self.entries[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self.unsaved.setdefault(key, key in self.entries)
        self.entries[key] = value
        if len(self.entries) > self._most:
            del self[next(iter(self.entries))]
            self.dropped += 1

    def __delitem__(self, key: str) -> None:
        del self.entries[key]
        # What never reached the disk leaves no trace, so this stays bounded while a disk is full.
        if not self.unsaved.setdefault(key, True):
            del self.unsaved[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Store:
    def __init__(self, folder: Path) -> None:
        """Raises InputError."""
        self._path = path = folder / "gateway.db"
        self._tables: dict[str, Table] = {}
        self._saved: dict[str, dict[str, Any]] = {}
        self._retry_at = 0.0
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._database = open_database(path, FORMAT_VERSION, _TABLES)
            self._database.execute("PRAGMA synchronous = FULL")
            rows = self._database.execute("SELECT section, key, value FROM entries ORDER BY rowid")
            for section, key, value in rows:
                self._saved.setdefault(section, {})[key] = json.loads(value)
        except OSError as error:
            raise InputError(f"cannot use state_dir {folder}: {error.strerror}") from error
        except sqlite3.OperationalError as error:
            raise InputError(
                f"cannot open {path}: {error}; each gateway needs a state_dir of its own to write"
            ) from error
        except (sqlite3.Error, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}); move it away to start anew") from error

    def table(self, name: str, most: int = 100_000) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self._saved.pop(name, {}), most)
        return self._tables[name]

    def commit(self) -> bool:
        """Returns whether all is on the disk. While writes fail, the gateway works from memory."""
        changed = {name: table for name, table in self._tables.items() if table.unsaved}
        if not changed or time.monotonic() < self._retry_at:
            return not changed
        try:
            with self._database:
                for name, table in changed.items():
                    self._write(name, table)
        except sqlite3.Error as error:
            if not self._retry_at:
                _log.error("cannot write %s: %s; going on from memory", self._path, error)
            self._retry_at = time.monotonic() + _DISK_RETRY_S
            return False
        self._retry_at = 0.0
        for table in changed.values():
            table.unsaved.clear()
        return True

    def close(self) -> None:
        self._retry_at = 0.0
        self.commit()
        self._database.close()

    def _write(self, name: str, table: Table) -> None:
        self._database.executemany(
            "DELETE FROM entries WHERE section = ? AND key = ?",
            [(name, key) for key in table.unsaved],
        )
        self._database.executemany(
            "INSERT INTO entries VALUES (?, ?, ?)",
            [(name, key, json.dumps(table[key])) for key in table.unsaved if key in table],
        )
