"""Messages wait here until the broker has acknowledged them.

The monitoring thread puts and commits; the link's thread takes and acknowledges. While the disk
fails, new messages wait in memory and are sent from there.
"""

import logging
import sqlite3
import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Container
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

from agent.delivery.message_store import Lane, MessageStore, Outgoing
from agent.messages.asset import Capture, Event, Telemetry, Waveform
from agent.messages.base import Message
from agent.messages.device import Step

_log = logging.getLogger(__name__)

_LANES: dict[type[Message], Lane] = {
    Event: Lane.EVENTS,
    Step: Lane.EVENTS,
    Telemetry: Lane.TELEMETRY,
    Capture: Lane.CAPTURES,
    Waveform: Lane.CAPTURES,
}
# What may wait in memory. The pieces are enough for the largest capture, and take about 40 MB.
_MOST_UNSAVED = 20_000
_MOST_UNSAVED_PIECES = 600
_READ_AHEAD = dict.fromkeys(Lane, 200) | {Lane.CAPTURES: 16}
_REMOVALS_WORTH_A_WRITE = 200
_DISK_RETRY_S = 5.0
_NUMBER, _BACKLOG, _DROPPED = "number", "backlog", "dropped"


class Outbox:
    def __init__(self, path: Path | None = None, limit_bytes: int = 2**40) -> None:
        self.problem: str | None = None
        """What is wrong with the disk or was wrong with the file, for `status`."""
        self._path = path
        self.limit_bytes = limit_bytes
        self._lock = threading.RLock()
        self._store: MessageStore | None = None
        self._retry_at = 0.0
        """When the disk is tried again. It is 0 as long as the disk works."""
        self._counters: Counter[str] = Counter()
        self._unsaved_counters: set[str] = set()
        self._states: dict[str, Outgoing] = {}
        self._unsent_states: OrderedDict[str, None] = OrderedDict()
        self._unsaved: dict[Lane, dict[int, Outgoing]] = {lane: {} for lane in Lane}
        self._acknowledged: dict[Lane, set[int]] = {lane: set() for lane in Lane}
        self._renumbered: set[Outgoing] = set()
        """Messages that were taken under a number that now belongs to another."""
        self._cursors = dict.fromkeys(Lane, 0)
        self._ahead: dict[Lane, list[Outgoing]] = {lane: [] for lane in Lane}
        self._read_to_end = dict.fromkeys(Lane, False)
        self._open()

    @property
    def backlog(self) -> int:
        with self._lock:
            waiting = sum(len(self._unsaved[lane]) - len(self._acknowledged[lane]) for lane in Lane)
            return max(0, self._counters[_BACKLOG] + waiting)

    @property
    def dropped(self) -> int:
        return self._counters[_DROPPED]

    def count(self, name: str) -> int:
        """The next value of a counter that is stored together with the messages."""
        with self._lock:
            self._counters[name] += 1
            self._unsaved_counters.add(name)
            return self._counters[name]

    def send(self, message: Message) -> None:
        """Queue it, or make it the newest state, as its kind requires."""
        if lane := _LANES.get(type(message)):
            self.put(lane, message.topic, message.encode())
        else:
            self.set_state(message.topic, message.encode())

    def set_state(self, topic: str, payload: bytes) -> None:
        with self._lock:
            self._states[topic] = Outgoing(topic, payload)
            self._unsent_states[topic] = None

    def put(self, lane: Lane, topic: str, payload: bytes) -> None:
        """It is sent after the next `commit`."""
        with self._lock:
            number = self.count(_NUMBER)
            self._unsaved[lane][number] = Outgoing(topic, payload, lane, number)
            if self._is_memory_full:
                self.commit()
            if self._is_memory_full:  # the disk has not taken them
                victims = next(self._unsaved[ln] for ln in reversed(Lane) if self._unsaved[ln])
                del victims[next(iter(victims))]
                self._counters[_DROPPED] += 1

    @property
    def _is_memory_full(self) -> bool:
        pieces, total = len(self._unsaved[Lane.CAPTURES]), sum(map(len, self._unsaved.values()))
        return pieces > _MOST_UNSAVED_PIECES or total > _MOST_UNSAVED

    def commit(self, closing: bool = False) -> None:
        """Removals wait for the next message, so an idle moment costs the flash no write."""
        with self._lock:
            removals = sum(map(len, self._acknowledged.values()))
            enough_removals = 1 if closing else _REMOVALS_WORTH_A_WRITE
            due = any(self._unsaved.values()) or removals >= enough_removals
            if not due or (time.monotonic() < self._retry_at and not closing):
                return
            if self._store is None:
                self._open()
            if self._store:
                try:
                    self._write(self._store)
                except sqlite3.Error as error:
                    self._fail(error)

    def take(self, held_back: Container[Outgoing]) -> Outgoing | None:
        """The next message to send: current states, then each lane in turn.

        One that is held back is passed over, and is not offered again until `rewind`.
        """
        with self._lock:
            while self._unsent_states:
                state = self._states[self._unsent_states.popitem(last=False)[0]]
                if state not in held_back:
                    return state
            for lane in Lane:
                # One read a call at most, so skipping a blocked backlog cannot hold up `commit`.
                ahead = self._ahead[lane] = self._ahead[lane] or self._read_ahead(lane)
                while ahead:
                    message = ahead.pop()
                    acknowledged = message.number in self._acknowledged[lane]
                    if not acknowledged and message not in held_back:
                        return message
            return None

    @property
    def has_unread(self) -> bool:
        return not all(self._read_to_end.values())

    @property
    def has_news(self) -> bool:
        """Whether there is anything that `take` has not yet come to."""
        return bool(self._unsent_states or self._retry_at) or self.has_unread

    def acknowledge(self, message: Outgoing) -> None:
        with self._lock:
            # One that was renumbered is sent again, under its new number.
            if self._renumbered and message in self._renumbered:
                self._renumbered.remove(message)
            elif message.lane and not self._unsaved[message.lane].pop(message.number, None):
                self._acknowledged[message.lane].add(message.number)

    def rewind(self) -> None:
        """Offer again all that has not been acknowledged, and every current state."""
        with self._lock:
            self._unsent_states = OrderedDict.fromkeys(self._states)
            self._cursors = dict.fromkeys(Lane, 0)
            self._ahead = {lane: [] for lane in Lane}
            self._read_to_end = dict.fromkeys(Lane, False)

    def close(self) -> None:
        with self._lock:
            self.commit(closing=True)
            self._close_store()

    def _read_ahead(self, lane: Lane) -> list[Outgoing]:
        """Newest first, to be popped."""
        messages = []
        if self._store and not self._read_to_end[lane]:
            try:
                messages = self._store.after(lane, self._cursors[lane], _READ_AHEAD[lane])
            except sqlite3.Error as error:
                self._fail(error)
                if not self._retry_at:  # it has been moved to a sound file
                    return []
        self._read_to_end[lane] = len(messages) < _READ_AHEAD[lane]
        if not messages and self._retry_at:
            unsaved = (m for m in self._unsaved[lane].values() if m.number > self._cursors[lane])
            messages = list(islice(unsaved, _READ_AHEAD[lane]))
        if messages:
            self._cursors[lane] = messages[-1].number
        return messages[::-1]

    def _write(self, store: MessageStore) -> None:
        backlog = self._counters[_BACKLOG]
        with store.transaction(durable=bool(self._unsaved[Lane.EVENTS])):
            for lane in Lane:
                backlog -= store.remove(lane, self._acknowledged[lane])
                store.add(lane, self._unsaved[lane].values())
                backlog += len(self._unsaved[lane])
            dropped = store.shrink_to(self.limit_bytes)
            totals = {_BACKLOG: backlog - dropped, _DROPPED: self.dropped + dropped}
            store.set_counters({n: self._counters[n] for n in self._unsaved_counters} | totals)
        self._counters[_BACKLOG], self._counters[_DROPPED] = totals[_BACKLOG], totals[_DROPPED]
        self._unsaved_counters.clear()
        for lane in Lane:
            self._read_to_end[lane] &= not self._unsaved[lane]
            self._unsaved[lane].clear()
            self._acknowledged[lane].clear()
        if self._retry_at:
            self._retry_at, self.problem = 0.0, None

    def _open(self) -> None:
        try:
            self._store = MessageStore(self._path)
            saved = self._store.counters()
        except sqlite3.Error as error:
            self._fail(error, is_opening=True)
            return
        self._number_after(saved.pop(_NUMBER, 0))
        self._counters.update(saved)
        self.rewind()

    def _number_after(self, last_saved: int) -> None:
        """Messages that waited for the file must not take the numbers of those that are in it."""
        firsts = (next(iter(waiting)) for waiting in self._unsaved.values() if waiting)
        shift = last_saved + 1 - min(firsts, default=self._counters[_NUMBER] + 1)
        if shift <= 0:
            return
        self._counters[_NUMBER] += shift
        for lane, waiting in self._unsaved.items():
            self._renumbered |= {m for m in waiting.values() if m.number <= self._cursors[lane]}
            self._unsaved[lane] = {
                n + shift: replace(m, number=n + shift) for n, m in waiting.items()
            }
        self.rewind()

    def _fail(self, error: sqlite3.Error, is_opening: bool = False) -> None:
        # Python reports a damaged file as DatabaseError itself, and a failing disk as a subclass.
        if type(error) is sqlite3.DatabaseError and self._path:
            with suppress(OSError, sqlite3.Error):
                self._start_afresh(self._path, error)
                return
        if is_opening:  # without its counters, new messages would overwrite the file's
            self._close_store()
        if not self._retry_at:
            _log.error("cannot write the outbox (%s); keeping messages in memory", error)
        self.problem = f"cannot write the outbox: {error}"
        self._retry_at = time.monotonic() + _DISK_RETRY_S

    def _close_store(self) -> None:
        if self._store:
            self._store.close()
            self._store = None

    def _start_afresh(self, path: Path, error: sqlite3.Error) -> None:
        """Keep the damaged file for inspection, and carry over all that can still be read."""
        rescue_path, rescued = path.with_suffix(".rescue"), 0
        rescue_path.unlink(missing_ok=True)
        with (
            closing(MessageStore(rescue_path)) as rescue,
            rescue.transaction(durable=True),
        ):
            if damaged := self._store:
                rescued = sum(_copy_readable(damaged, rescue, lane) for lane in Lane)
            self._number_after(rescue.last_number())  # the counters may be what was damaged
            lost = max(0, self._counters[_BACKLOG] - rescued)
            totals = {_BACKLOG: rescued, _DROPPED: self.dropped + lost}
            rescue.set_counters({**self._counters, **totals})
        self._close_store()
        path.replace(path.with_suffix(".corrupt"))
        path.with_name(path.name + "-wal").unlink(missing_ok=True)
        rescue_path.replace(path)
        self._store = MessageStore(path)
        self._counters[_BACKLOG], self._counters[_DROPPED] = totals[_BACKLOG], totals[_DROPPED]
        self._read_to_end = dict.fromkeys(Lane, False)
        self.problem = f"the outbox was corrupt ({error}); {rescued} messages were rescued"
        _log.error("%s", self.problem)


def _copy_readable(damaged: MessageStore, rescue: MessageStore, lane: Lane) -> int:
    """Returns how many it copied. After a bad page, it leaps ever further until it can read."""
    copied, number, leap = 0, 0, 1
    while leap < 2**32:
        try:
            messages = damaged.after(lane, number, 1)
        except sqlite3.DatabaseError:
            number, leap = number + leap, 2 * leap
            continue
        if not messages:
            break
        rescue.add(lane, messages)
        copied, number, leap = copied + 1, max(number + 1, messages[0].number), 1
    return copied
