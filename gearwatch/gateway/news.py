"""Decides what people are told, and says it in plain words. It does no I/O.

It remembers what it last said of each asset, each device and the broker. An event that differs
is news at once. So is a condition that differs for a while, which covers silence, a mute that has
ended, and an alarm that began before the gateway was first started.
"""

import re
import time
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from agent.messages.asset import VALID_S, Event, Fault
from gearwatch.fleet.phrases import remaining_phrase
from gearwatch.fleet.state import Asset
from gearwatch.gateway.board import Board
from gearwatch.gateway.config import GatewayConfig
from gearwatch.gateway.store import Table
from gearwatch.gateway.tags import plain_line, verdict_values

_FINE = ("fine", "")
_UNHEARD = {"offline", "stale"}
# The subject of news about the broker, which no device or asset has for a name.
_BROKER = ""
# A changed verdict waits this long for its event, which is the better source of news.
_EVENT_WAIT_S = 3.0
# A device that is back within this time has only restarted, which is no news.
_RESTART_WAIT_S = 5.0
_LINES_IN_A_SUMMARY = 30
_PHRASES = {
    "alarm": "Alarm on {}",
    "warning": "Warning on {}",
    "sensor_fault": "Sensor fault on {}",
    "offline": "{} is offline",
    "stale": "{} has fallen silent",
    "fine": "{} is back to normal",
    "back": "{} is back online",
}
_UNWATCHED = "Nothing is being checked. See to its power, its network and its clock."


class News(NamedTuple):
    subject: str
    condition: str
    concerns_alarm: bool
    """Whoever is told of an alarm is also told of its end."""
    unix_s: float
    title: str
    body: str


class Newsroom:
    def __init__(self, board: Board, told: Table, config: GatewayConfig) -> None:
        self._board, self._told, self._config = board, told, config
        self._differs_since: dict[tuple[str, str, str], float] = {}
        self._alive: set[str] = set()
        """The devices that have been heard since the gateway last connected."""

    def is_muted(self, subject: str) -> bool:
        return (asset := self._board.fleet.assets.get(subject)) is not None and asset.is_muted

    def of_event(self, event: Event) -> News | None:
        """A muted device sends no warning or alarm, so such an event is from before the mute."""
        headline = _headline(event)
        if self.is_muted(event.owner) and event.state not in ("warning", "alarm"):
            return None
        if headline is None or headline == self._last_told(event.owner):
            return None
        return self._tell(event.owner, headline, event)

    def of_conditions(self) -> list[News]:
        now, waiting, news = time.monotonic(), {}, []
        for subject, headline, wait_s, verdict in self._conditions():
            told = self._last_told(subject)
            if headline != told and not {headline[0], told[0]} <= _UNHEARD:
                key = (subject, *headline)
                waiting[key] = since = self._differs_since.get(key, now)
                if now - since >= wait_s:
                    news.append(self._tell(subject, headline, verdict))
        self._differs_since = waiting
        return news

    def forget(self, name: str) -> None:
        self._told.pop(name, None)
        if (device := name.partition("/")[0]) not in self._board.fleet.devices:
            self._told.pop(device, None)

    def _conditions(self) -> Iterator[tuple[str, tuple[str, str], float, Fault | None]]:
        """Each subject's headline, with how long it must last and the verdict behind it."""
        if self._board.connected_at is None:
            self._alive.clear()
            yield _BROKER, ("offline", ""), VALID_S, None
            return
        yield _BROKER, _FINE, 0.0, None
        assets_of: dict[str, list[Asset]] = {name: [] for name in self._board.fleet.devices}
        for asset in self._board.fleet.assets.values():
            assets_of[asset.device.name].append(asset)
        for name, assets in assets_of.items():
            conditions = [asset.condition for asset in assets]
            condition = self._board.fleet.devices[name].condition
            if condition != "online" and set(conditions) <= _UNHEARD:
                if not (assets and all(asset.is_muted for asset in assets)):
                    # After a restart of the broker, devices need some time to find it again.
                    wait_s = _RESTART_WAIT_S if name in self._alive else VALID_S
                    yield name, (condition, ""), wait_s, None
                continue
            self._alive.add(name)
            yield name, _FINE, 0.0, None
            for asset, own in zip(assets, conditions, strict=True):
                if asset.is_muted:
                    continue
                if own == "stale":
                    yield asset.name, (own, ""), VALID_S, None
                elif asset.fault and (headline := _headline(asset.fault)):
                    yield asset.name, headline, _EVENT_WAIT_S, asset.fault

    def _last_told(self, subject: str) -> tuple[str, ...]:
        return tuple(self._told.entries.get(subject, _FINE))

    def _tell(self, subject: str, headline: tuple[str, str], verdict: Fault | Event | None) -> News:
        (condition, fault), before = headline, self._last_told(subject)[0]
        self._told[subject] = headline
        unix_s = verdict.time.timestamp() if verdict else time.time()
        phrase = _PHRASES["back" if headline == _FINE and verdict is None else condition]
        title = phrase.format(_words(subject) or "The gateway's broker")
        title += f": {_words(fault).replace('_', ' ')}" if fault else ""
        lines = self._details(verdict) if verdict else []
        lines += [_UNWATCHED] if condition in _UNHEARD else []
        link = self._config.link_to(subject)
        body = "\n".join([f"{title}.", *lines, f"Time: {_clock(unix_s)}", link])
        return News(subject, condition, "alarm" in (condition, before), unix_s, title, body)

    def _details(self, verdict: Fault | Event) -> list[str]:
        values, asset = verdict_values(verdict), self._board.fleet.assets.get(verdict.owner)
        is_current = asset and verdict.findings and not self._board.is_late(verdict)
        details = {
            "Part": values["component"],
            "Why": values["summary"],
            "What to do": values["advice"],
            "Running time left": remaining_phrase(asset.life) if asset and is_current else "",
        }
        # Chat services would take @everyone for a call, even in plain text.
        return [f"{key}: {text}".replace("@", "@\u200b") for key, text in details.items() if text]


def summary(news: list[News], dashboard_url: str) -> tuple[str, str]:
    """A title and a body for a flood, with the worst first."""
    order, counts = list(_PHRASES), Counter(item.condition for item in news)
    tally = ", ".join(f"{counts[key]} {key.replace('_', ' ')}" for key in order if counts[key])
    title = f"{len(news)} changes: {tally.replace('fine', 'back to normal')}"
    latest = {item.subject: item for item in news}
    worst = sorted(news, key=lambda item: order.index(item.condition))[:_LINES_IN_A_SUMMARY]
    lines = [
        f"{_clock(item.unix_s)}: {item.title}"
        + ("" if latest[item.subject] is item else " (it has changed since)")
        for item in worst
    ]
    more = [f"And {len(news) - len(worst)} more."] if len(news) > len(worst) else []
    return title, "\n".join([*lines, *more, dashboard_url])


def _headline(verdict: Fault | Event) -> tuple[str, str] | None:
    """The condition and the fault. None for a stop, so that the same alarm after it is no news."""
    if verdict.state == "stopped":
        return None
    if verdict.state in ("healthy", "learning"):
        return _FINE
    return verdict.state, "" if verdict.state == "sensor_fault" else plain_line(verdict.fault)


def _words(text: str) -> str:
    """Keep only plain characters, since not every service escapes a title."""
    return re.sub(r"[^\w./-]+", " ", text)[:130].strip()


def _clock(unix_s: float) -> str:
    return f"{datetime.fromtimestamp(unix_s).astimezone():%Y-%m-%d %H:%M:%S %Z}"
