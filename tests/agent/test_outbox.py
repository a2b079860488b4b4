import resource
import signal
import sqlite3
from contextlib import closing, contextmanager
from unittest.mock import MagicMock, patch

import pytest

from agent.delivery import outbox as outbox_module
from agent.delivery.message_store import Lane, MessageStore
from agent.delivery.outbox import Outbox
from agent.delivery.refusals import Refusals
from firmware_bridge.errors import InputError


def fill(outbox, lane, numbers, size=10):
    for number in numbers:
        outbox.put(lane, lane.value, str(number).encode().ljust(size))
        if number % 50 == 0:
            outbox.commit()
    outbox.commit()


def drain(outbox, blocked=()):
    taken = []
    while (message := outbox.take(blocked)) or outbox.has_unread:
        if message:
            outbox.acknowledge(message)
            taken.append((message.topic, int(message.payload)))
    return taken


@contextmanager
def disk_full_at(size_bytes):
    before, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def test_the_newest_state_goes_first_then_events_then_telemetry():
    outbox = Outbox()
    fill(outbox, Lane.TELEMETRY, [1, 2])
    fill(outbox, Lane.EVENTS, [3])
    for payload in (b"4", b"5"):
        outbox.set_state("state", payload)
    assert drain(outbox) == [("state", 5), ("events", 3), ("telemetry", 1), ("telemetry", 2)]
    outbox.rewind()
    assert (drain(outbox), outbox.backlog) == ([("state", 5)], 0)


def test_only_what_was_acknowledged_is_gone_after_a_restart(tmp_path):
    outbox = Outbox(tmp_path / "outbox.db")
    assert outbox.count("seq") == 1
    fill(outbox, Lane.EVENTS, range(3))
    outbox.acknowledge(outbox.take(()))
    outbox.take(())
    outbox.close()
    outbox = Outbox(tmp_path / "outbox.db")
    assert (outbox.backlog, outbox.count("seq")) == (2, 2)
    assert drain(outbox) == [("events", 1), ("events", 2)]


def test_past_its_limit_old_telemetry_goes_first_and_is_counted(tmp_path):
    outbox = Outbox(tmp_path / "outbox.db", limit_bytes=300_000)
    fill(outbox, Lane.EVENTS, range(100), size=500)
    fill(outbox, Lane.TELEMETRY, range(3000), size=500)
    assert outbox.backlog + outbox.dropped == 3100
    kept = [("events", n) for n in range(100)] + [
        ("telemetry", n) for n in range(outbox.dropped, 3000)
    ]
    assert drain(outbox) == kept
    outbox.close()
    assert 200_000 < (tmp_path / "outbox.db").stat().st_size < 400_000


def test_a_blocked_topic_holds_up_no_other_and_is_kept():
    outbox = Outbox()
    fill(outbox, Lane.EVENTS, range(500))
    outbox.put(Lane.EVENTS, "other", b"1")
    outbox.commit()
    refusals = Refusals()
    refusals.note_answer(outbox.take(()), "Not authorized")
    assert drain(outbox, refusals) == [("other", 1)]
    outbox.rewind()
    assert drain(outbox) == [("events", n) for n in range(500)]


@pytest.mark.parametrize("full_from_the_start", [False, True])
def test_with_a_full_disk_messages_go_out_from_memory(tmp_path, monkeypatch, full_from_the_start):
    monkeypatch.setattr(outbox_module, "_DISK_RETRY_S", 0)
    monkeypatch.setattr(outbox_module._log, "disabled", True)
    with disk_full_at(0 if full_from_the_start else 100_000):
        outbox = Outbox(tmp_path / "outbox.db")
        fill(outbox, Lane.EVENTS, range(400), size=500)
        problem, sent = outbox.problem, drain(outbox)
        fill(outbox, Lane.EVENTS, [400])
    assert "cannot write" in problem
    assert sent == [("events", n) for n in range(400)]
    fill(outbox, Lane.EVENTS, [401])
    assert outbox.problem is None
    outbox.close()
    assert drain(Outbox(tmp_path / "outbox.db")) == [("events", 400), ("events", 401)]


@pytest.mark.parametrize(("damaged_at", "least_rescued"), [(0, 0), (60_000, 380)])
def test_a_corrupt_file_is_set_aside_and_what_is_readable_rescued(
    tmp_path, damaged_at, least_rescued
):
    outbox = Outbox(tmp_path / "outbox.db")
    fill(outbox, Lane.EVENTS, range(400), size=500)
    outbox.close()
    with (tmp_path / "outbox.db").open("r+b") as file:
        file.seek(damaged_at // 2048 * 2048)
        file.write(b"\xff" * 2048)
    outbox = Outbox(tmp_path / "outbox.db")
    numbers = [number for _, number in drain(outbox)]
    fill(outbox, Lane.EVENTS, [400])
    assert drain(outbox) == [("events", 400)]
    assert numbers == sorted(set(numbers))
    assert len(numbers) >= least_rescued
    assert "corrupt" in outbox.problem
    assert (tmp_path / "outbox.corrupt").exists()


def test_a_newer_format_is_left_untouched(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.db")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="newer gearwatch"):
        Outbox(tmp_path / "outbox.db")


def test_new_messages_overwrite_none_that_were_rescued_without_their_counters(tmp_path):
    path = tmp_path / "outbox.db"
    outbox = Outbox(path)
    fill(outbox, Lane.EVENTS, range(3))
    outbox.close()
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'counters'"
        (page,) = database.execute(query).fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 2048)
        file.write(b"\xff" * 2048)
    Outbox(path).close()
    outbox = Outbox(path)
    fill(outbox, Lane.EVENTS, [3])
    assert drain(outbox) == [("events", n) for n in range(4)]


@pytest.mark.parametrize("failing", ["__init__", "counters"])
def test_a_file_that_opens_late_loses_nothing_to_what_was_sent_meanwhile(
    tmp_path, monkeypatch, failing
):
    monkeypatch.setattr(outbox_module, "_DISK_RETRY_S", 0)
    outbox = Outbox(tmp_path / "outbox.db")
    fill(outbox, Lane.EVENTS, [1])
    outbox.close()
    with patch.object(MessageStore, failing, side_effect=sqlite3.OperationalError("I/O error")):
        outbox = Outbox(tmp_path / "outbox.db")
        fill(outbox, Lane.EVENTS, [2])
        in_flight = outbox.take(())
    outbox.commit()
    outbox.acknowledge(in_flight)
    assert drain(outbox) == [("events", 1), ("events", 2)]


def test_a_rush_of_messages_goes_to_a_working_disk_and_none_is_dropped(monkeypatch):
    monkeypatch.setattr(outbox_module, "_MOST_UNSAVED", 10)
    outbox = Outbox()
    fill(outbox, Lane.CAPTURES, range(1, 40))
    assert (outbox.backlog, outbox.dropped) == (39, 0)


def test_a_refused_state_is_looked_at_once_until_the_next_try():
    outbox, refusals = Outbox(), MagicMock()
    refusals.__contains__.side_effect = lambda message: message.lane is None
    for number in range(100):
        outbox.set_state(f"state{number}", b"0")
    fill(outbox, Lane.TELEMETRY, range(100))
    assert (len(drain(outbox, refusals)), refusals.__contains__.call_count) == (100, 200)
    outbox.rewind()
    assert len(drain(outbox)) == 100
