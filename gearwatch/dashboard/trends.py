"""Means over steps of time, in rings of a fixed size. Raises sqlite3.Error."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

_VALUES = 4
# A device's clock may be a little ahead of this one.
_AHEAD_S = 30

Values = Sequence[float | None]


class Span(NamedTuple):
    step_s: int
    points: int

    def buckets(self, now_s: float) -> range:
        last = int((now_s + _AHEAD_S) // self.step_s)
        return range(last - self.points + 1, last + 1)


SPANS = {
    "10 min": Span(2, 300),
    "day": Span(180, 480),
    "month": Span(7200, 372),
    "year": Span(86_400, 366),
}

# Each span is a ring of slots, so a point overwrites its oldest. With the slot before the asset in
# the key, a whole fleet's newest points share a few pages, and a commit stays small.
POINTS_TABLE = """
CREATE TABLE points (
    step_s INTEGER, slot INTEGER, owner TEXT, series TEXT, bucket INTEGER, count INTEGER,
    v0 REAL, v1 REAL, v2 REAL, v3 REAL, PRIMARY KEY (step_s, slot, owner, series)
) WITHOUT ROWID;
"""
_MEANS = ", ".join(
    f"v{n} = CASE WHEN bucket = excluded.bucket THEN coalesce(v{n} + (excluded.v{n} - v{n}) "
    f"* excluded.count / (count + excluded.count), v{n}, excluded.v{n}) ELSE excluded.v{n} END"
    for n in range(_VALUES)
)
_ADD_POINT = f"""
INSERT INTO points VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (step_s, slot, owner, series) DO UPDATE
SET {_MEANS}, count = (bucket = excluded.bucket) * count + excluded.count, bucket = excluded.bucket
"""
_READ_POINTS = """
WITH RECURSIVE wanted(bucket) AS (
    SELECT :first UNION ALL SELECT bucket + 1 FROM wanted WHERE bucket < :last
)
SELECT points.bucket, v0, v1, v2, v3 FROM wanted CROSS JOIN points
ON step_s = :step_s AND slot = wanted.bucket % :points AND owner = :owner AND series = :series
WHERE points.bucket = wanted.bucket ORDER BY points.bucket
"""


class _Waiting:
    """Means that are still in memory, since a write for each message would cost far more."""

    def __init__(self, *spans: Span) -> None:
        """The step of each span is a multiple of the first one's."""
        self.spans, self.step_s = spans, spans[0].step_s
        self.by_owner: dict[str, dict[tuple[str, int], list[float | None]]] = defaultdict(dict)
        """For each series and bucket, a list of the count and then the means."""

    def add(self, owner: str, series: str, unix_s: float, values: Values) -> None:
        own, key = self.by_owner[owner], (series, int(unix_s // self.step_s))
        if (means := own.get(key)) is None:
            own[key] = [1, *values, *[None] * (_VALUES - len(values))]
            return
        count = means[0] = (means[0] or 0) + 1
        for place, value in enumerate(values, 1):
            if value is not None:
                mean = means[place]
                means[place] = value if mean is None else mean + (value - mean) / count

    def take_rows(self, owners: Iterable[str]) -> list[tuple[object, ...]]:
        taken = [(owner, self.by_owner.pop(owner, {})) for owner in list(owners)]
        rows: list[tuple[object, ...]] = []
        for span in self.spans:
            kept, ratio = span.buckets(time.time()), span.step_s // self.step_s
            rows += [
                (span.step_s, bucket % span.points, owner, series, bucket, *means)
                for owner, own in taken
                for (series, fine_bucket), means in own.items()
                if (bucket := fine_bucket // ratio) in kept
            ]
        return rows


class Trends:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        shortest, *longer = SPANS.values()
        self._fine, self._coarse = _Waiting(shortest), _Waiting(*longer)
        self._coarse_at = time.monotonic() + self._coarse.step_s

    def add(self, owner: str, series: str, unix_s: float, values: Values) -> None:
        if unix_s <= time.time() + _AHEAD_S:
            self._fine.add(owner, series, unix_s, values)
            self._coarse.add(owner, series, unix_s, values)

    def write(self, everything: bool) -> None:
        self._write(self._fine, self._fine.by_owner)
        if everything or time.monotonic() > self._coarse_at:
            self._coarse_at = time.monotonic() + self._coarse.step_s
            self._write(self._coarse, self._coarse.by_owner)

    def points(
        self, owner: str, series: str, span: Span, since_s: float
    ) -> list[tuple[float, Values]]:
        for waiting in (self._fine, self._coarse):
            # With a full disk, what is stored already can still be shown.
            with suppress(sqlite3.OperationalError):
                self._write(waiting, [owner])
        buckets = span.buckets(time.time())
        first = int(max(buckets[0] * span.step_s, since_s) // span.step_s)
        names = {"owner": owner, "series": series, "first": first, "last": buckets[-1]}
        rows = self._database.execute(_READ_POINTS, names | span._asdict())
        return [(bucket * span.step_s, values) for bucket, *values in rows]

    def _write(self, waiting: _Waiting, owners: Iterable[str]) -> None:
        self._database.executemany(_ADD_POINT, waiting.take_rows(owners))
