"""The outbox's SQLite file. Every method may raise sqlite3.Error."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from agent.stored_formats import open_database

FORMAT_VERSION = 1

_DROPPED_AT_ONCE = 64


class Lane(Enum):
    """Earlier lanes are sent first and dropped last."""

    EVENTS = "events"
    TELEMETRY = "telemetry"
    CAPTURES = "captures"


@dataclass(frozen=True)
class Outgoing:
    topic: str
    payload: bytes
    lane: Lane | None = None
    """None for a retained state, of which only the newest matters."""
    number: int = 0

    @property
    def key(self) -> tuple[str, int]:
        """The same for a message that is read again, and for a newer state."""
        return self.topic, self.number

    @property
    def retained(self) -> bool:
        return self.lane in (None, Lane.CAPTURES)


class MessageStore:
    def __init__(self, path: Path | None) -> None:
        """With no path, nothing outlives the process."""
        lanes = "".join(
            f"CREATE TABLE {lane.value} (number INTEGER PRIMARY KEY, topic TEXT, payload BLOB);"
            for lane in Lane
        )
        counters = "CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;"
        self._database = open_database(path, FORMAT_VERSION, lanes + counters)

    def counters(self) -> dict[str, int]:
        return dict(self._database.execute("SELECT name, value FROM counters"))

    def last_number(self) -> int:
        return max(self._one(f"SELECT coalesce(max(number), 0) FROM {lane.value}") for lane in Lane)

    def after(self, lane: Lane, number: int, count: int) -> list[Outgoing]:
        rows = self._database.execute(
            f"SELECT number, topic, payload FROM {lane.value} WHERE number > ? "
            "ORDER BY number LIMIT ?",
            (number, count),
        )
        return [Outgoing(topic, payload, lane, number) for number, topic, payload in rows]

    @contextmanager
    def transaction(self, durable: bool) -> Iterator[None]:
        """Any commit survives a crash of the agent; a durable one survives a power cut too."""
        self._database.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
        with self._database:
            self._database.execute("BEGIN")
            yield

    def add(self, lane: Lane, messages: Iterable[Outgoing]) -> None:
        self._database.executemany(
            f"INSERT OR REPLACE INTO {lane.value} VALUES (?, ?, ?)",
            ((message.number, message.topic, message.payload) for message in messages),
        )

    def remove(self, lane: Lane, numbers: Collection[int]) -> int:
        query = f"DELETE FROM {lane.value} WHERE number = ?"
        return max(0, self._database.executemany(query, ((n,) for n in numbers)).rowcount)

    def shrink_to(self, size_bytes: int) -> int:
        """Drop the oldest of the least important messages, and return how many."""
        dropped = 0
        for lane in reversed(Lane):
            while self.size_bytes() > size_bytes:
                oldest = self.after(lane, 0, _DROPPED_AT_ONCE)
                if not oldest:
                    break
                dropped += self.remove(lane, [message.number for message in oldest])
        return dropped

    def set_counters(self, counters: dict[str, int]) -> None:
        self._database.executemany(
            "INSERT OR REPLACE INTO counters VALUES (?, ?)", counters.items()
        )

    def size_bytes(self) -> int:
        pages = self._one("PRAGMA page_count") - self._one("PRAGMA freelist_count")
        return pages * self._one("PRAGMA page_size")

    def close(self) -> None:
        self._database.close()

    def _one(self, query: str) -> int:
        return int(self._database.execute(query).fetchone()[0])
