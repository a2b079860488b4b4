"""The fleet's report over a period, and its events and trends as CSV."""

import csv
import io
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta
from itertools import chain
from typing import NamedTuple

from flask import Response, abort, request
from werkzeug.utils import secure_filename

from agent.messages.asset import MachineShaft
from firmware_bridge.tables.sheet import guarded
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.timeline import Entry, timeline
from gearwatch.dashboard.trends import SPANS, Span
from gearwatch.dashboard.views import asked_span, known_asset, page
from gearwatch.fleet.state import BY_URGENCY, Asset
from gearwatch.pages.rendering import render_report

_USUAL_DAYS = 7
_ALL_TIME_S = (-math.inf, math.inf)
_EVENT_COLUMNS = ["time", "asset", "kind", "state", "fault", "component", "text", "detail"]
_TREND_COLUMNS = {
    "levels": ["rms_g", "velocity_mm_s", "kurtosis", "rpm"],
    "life": ["health", "remaining_p10_s", "remaining_p50_s", "remaining_p90_s"],
}
_TROUBLES = ("alarm", "warning", "sensor_fault")


class Period(NamedTuple):
    """Whole days, in the dashboard's zone."""

    first: date
    last: date

    @classmethod
    def asked(cls) -> "Period":
        try:
            last = date.fromisoformat(request.args.get("to") or str(date.today()))
            usual = last - timedelta(_USUAL_DAYS - 1)
            period = cls(date.fromisoformat(request.args.get("from") or str(usual)), last)
        except (ValueError, OverflowError):
            abort(400, "Write the days of a period as 2031-12-31.")
        if not date(1970, 1, 1) <= period.first <= period.last < date(3000, 1, 1):
            abort(400, "A period starts in 1970 or later, and no later than it ends.")
        return period

    @property
    def bounds_s(self) -> tuple[float, float]:
        days = self.first, self.last + timedelta(1)
        return time.mktime(days[0].timetuple()), time.mktime(days[1].timetuple())

    @property
    def span(self) -> Span:
        """The finest span that reaches back to the start of the period."""
        age_s = time.time() - self.bounds_s[0]
        return next((s for s in SPANS.values() if s.step_s * s.points >= age_s), SPANS["year"])


class Account(NamedTuple):
    """How one asset fared in a period."""

    asset: Asset
    machine: list[MachineShaft]
    entries: list[Entry]
    worst: str | None
    """The worst of `_TROUBLES` that it was in at any time."""
    health: list[float]
    heard_share: float


class Exports:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower

    def choices(self) -> str:
        return page(self._follower, "reports", period=Period.asked())

    def report(self) -> str:
        period = Period.asked()
        accounts = [self._account(asset, period) for asset in self._assets()]
        accounts.sort(key=lambda one: BY_URGENCY.index(one.worst or "healthy"))
        return render_report(
            "fleet",
            scripts=False,
            period=period,
            accounts=accounts,
            worst=Counter(one.worst for one in accounts if one.worst),
            problems=self._follower.problems,
        )

    def events(self) -> Response:
        """The events of the period, or all that are kept if the query gives no period."""
        has_period = "from" in request.args or "to" in request.args
        start_s, end_s = Period.asked().bounds_s if has_period else _ALL_TIME_S
        found = [
            (entry, asset.name) for asset in self._assets() for entry in self._timeline(asset)[::-1]
        ]
        rows = []
        for entry, name in sorted(found, key=lambda pair: pair[0].unix_s):
            if start_s <= entry.unix_s < end_s:
                verdict = entry.verdict
                part = verdict.findings[0].component if verdict and verdict.findings else None
                gist = (verdict.state, verdict.fault, part) if verdict else (None,) * 3
                rows.append([_iso(entry.unix_s), name, entry.kind, *gist, entry.text, entry.detail])
        return _csv("events", _EVENT_COLUMNS, rows)

    def trends(self) -> Response:
        """One asset's file also has its indicators. A fleet's has none, since they differ."""
        period, assets, columns = Period.asked(), self._assets(), dict(_TREND_COLUMNS)
        span = SPANS.get(asked_span())
        bounds_s = _ALL_TIME_S if span else period.bounds_s
        if "name" in request.args:
            with self._follower.lock:
                indicators = self._follower.readings.baselines(assets[0].name)["means"]
            columns |= {series: [series] for series in indicators}
        rows = (
            row
            for asset in assets
            for row in self._trend_rows(asset.name, columns, span or period.span, *bounds_s)
        )
        return _csv(
            "trends", ["time", "asset", *(n for own in columns.values() for n in own)], rows
        )

    def _assets(self) -> list[Asset]:
        with self._follower.lock:
            if "name" in request.args:
                return [known_asset(self._follower)]
            return self._follower.fleet.by_urgency()

    def _timeline(self, asset: Asset) -> list[Entry]:
        """The lock is taken for each asset, so that messages are not held up by a whole fleet."""
        with self._follower.lock:
            return timeline(self._follower.history, asset.name, asset.fault)

    def _account(self, asset: Asset, period: Period) -> Account:
        (start_s, end_s), span, entries = period.bounds_s, period.span, self._timeline(asset)
        with self._follower.lock:
            machine = self._follower.captures.machines.get(asset.name, [])
            points = self._follower.history.points(asset.name, "life", span, start_s)
        health = [values[0] for at_s, values in points if at_s < end_s and values[0] is not None]
        own = [entry for entry in entries if start_s <= entry.unix_s < end_s]
        # The state in which it entered the period counts too.
        own += [entry for entry in entries if entry.unix_s < start_s and entry.verdict][:1]
        states = {entry.verdict.state for entry in own if entry.verdict}
        worst = next((state for state in _TROUBLES if state in states), None)
        steps = max(1.0, (min(end_s, time.time()) - start_s) / span.step_s)
        return Account(asset, machine, own[::-1], worst, health, min(1.0, len(health) / steps))

    def _trend_rows(
        self, name: str, columns: dict[str, list[str]], span: Span, start_s: float, end_s: float
    ) -> Iterator[list[object]]:
        with self._follower.lock:
            history = self._follower.history
            stored = {one: dict(history.points(name, one, span, start_s)) for one in columns}
        for unix_s in sorted({at_s for own in stored.values() for at_s in own if at_s < end_s}):
            values = (
                value
                for series, names in columns.items()
                for value in stored[series].get(unix_s, [None] * len(names))[: len(names)]
            )
            yield [_iso(unix_s), name, *(value and f"{value:.6g}" for value in values)]


def _iso(unix_s: float) -> str:
    return datetime.fromtimestamp(unix_s).astimezone().isoformat(timespec="seconds")


def _csv(subject: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Response:
    """Stream the rows, since a fleet's year is large. No cell can pass for a formula."""

    def lines() -> Iterator[str]:
        yield "\ufeff"  # Excel takes a file for UTF-8 only if it starts with this
        for row in chain([header], rows):
            line = io.StringIO()
            csv.writer(line).writerow("" if cell is None else guarded(str(cell)) for cell in row)
            yield line.getvalue()

    name = secure_filename(f"{request.args.get('name', 'fleet')}_{subject}.csv")
    disposition = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(lines(), headers=disposition, mimetype="text/csv")
