"""The gateway's config, quality rules and news, with no network."""

import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from agent.delivery.connection import Incoming
from firmware_bridge.errors import InputError
from firmware_bridge.settings import load_settings, parse_settings
from gearwatch.gateway.board import Board
from gearwatch.gateway.config import GatewayConfig
from gearwatch.gateway.news import Newsroom, summary
from gearwatch.gateway.store import FORMAT_VERSION, Store
from gearwatch.gateway.tags import TAGS
from tests.dashboards import message
from tests.gearwatch.plant import CONFIGS, in_minutes

SECRET = "json://user:hunter2@hooks.example/hunter2"


def config_of(**given):
    return parse_settings(GatewayConfig, given, "gateway.yaml")


def test_the_example_config_is_valid_with_and_without_its_comments(tmp_path):
    assert load_settings(GatewayConfig, CONFIGS / "gateway.yaml").modbus.listen.port == 5020
    text = re.sub(r"(?m)^( *)# (?=[ -]|\w+:)", r"\1", (CONFIGS / "gateway.yaml").read_text())
    (tmp_path / "all.yaml").write_text(text)
    config = load_settings(GatewayConfig, tmp_path / "all.yaml")
    assert (len(config.notify), config.inputs[0].modbus.address) == (2, 40)


def test_every_server_is_on_loopback_unless_told_otherwise():
    config = config_of(prometheus={}, opcua={"listen": 4841}, modbus={"assets": "a/b"})
    assert {one.listen.host for one in (config.prometheus, config.opcua, config.modbus)} == {
        "127.0.0.1"
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "nothing to do"),
        ({"opcua": {"listen": "0.0.0.0:4840"}}, "needs certificates"),
        ({"opcua": {"listen": "[::]:4840"}}, "needs certificates"),
        ({"opcua": {"cert_file": "a.pem", "key_file": "b.pem"}}, "go together"),
        ({"modbus": {"listen": "192.0.2.1:502", "assets": ["a/b"]}}, "under 'allow'"),
        ({"modbus": {"assets": ["gearbox1"]}}, "expected DEVICE/ASSET"),
        ({"modbus": {"assets": ["a/b", "a/b"]}}, "listed twice"),
        ({"prometheus": {"listen": "plant.example:80"}}, "expected IP_ADDRESS:PORT"),
        ({"sparkplug": {"group": "a/b"}}, "without '/'"),
        ({"notify": [{"url": SECRET}]}, "url_env"),
        ({"notify": [SECRET]}, "url_env"),
        ({"notify": SECRET}, "url_env"),
        ({"notify": [{"url_env": SECRET}]}, "not its value"),
        ({"notify": [{"url_file": SECRET}]}, "not its content"),
        ({"inputs": [{"topic": "a", "modbus": {"host": "a..b", "register": 0}}]}, "host's name"),
        ({"inputs": [{"topic": "a"}]}, "either modbus or opcua"),
        ({"inputs": [{"topic": "a", "opcua": {"url": SECRET, "node": "i=1"}}]}, "credentials"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause_and_without_its_secret(given, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        config_of(**given)
    assert "hunter2" not in str(refusal.value)


def test_the_docs_name_every_tag():
    page = (CONFIGS.parent / "docs" / "gateway.md").read_text()
    assert [key for key in TAGS if f"`{key}`" not in page] == []


def test_the_store_keeps_order_and_bounds_and_refuses_a_second_gateway(tmp_path):
    store = Store(tmp_path)
    store.table("queue", most=2).update(c=[1], b=[2], a=[3])
    assert store.commit()
    with pytest.raises(InputError, match="state_dir of its own"):
        Store(tmp_path)
    store.close()
    assert list(Store(tmp_path).table("queue").items()) == [("b", [2]), ("a", [3])]


def test_the_current_format_of_the_store_has_a_kept_sample():
    versions = []
    for path in Path(__file__).parents[1].glob("stored/*/gateway-state/gateway.db"):
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            versions += database.execute("PRAGMA user_version").fetchone()
    assert max(versions) == FORMAT_VERSION


def test_a_full_disk_loses_nothing_that_is_in_memory(tmp_path):
    store = Store(tmp_path)
    store._database.execute("PRAGMA max_page_count = 1")
    store.table("queue")["a"] = "x" * 100_000
    assert not store.commit()
    for number in range(100):
        store.table("queue")[str(number)] = "sent while the disk is full"
        del store.table("queue")[str(number)]
    assert list(store.table("queue").unsaved) == ["a"]
    store._database.execute("PRAGMA max_page_count = 1000")
    store.close()
    assert len(Store(tmp_path).table("queue")["a"]) == 100_000


def test_a_newer_or_damaged_store_is_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "gateway.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer gearwatch"):
        Store(tmp_path)
    (tmp_path / "gateway.db").write_bytes(b"no database" * 500)
    with pytest.raises(InputError, match="damaged"):
        Store(tmp_path)


class Fleet:
    """A board and a newsroom, on a monotonic clock that the test moves."""

    def __init__(self, folder, monkeypatch):
        self.now, store = 1000.0, Store(folder)
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        self.board = Board(store.table("assets"))
        self.newsroom = Newsroom(self.board, store.table("told"), config_of(prometheus={}))
        self.board.set_connected(True)
        self.news, self._repeated = [], {}

    def say(self, kind, name="line3/fan", **fields):
        topic, payload = message(kind, name, **fields)
        incoming = Incoming(topic, payload.encode(), False)
        if kind in ("fault", "status"):
            self._repeated[topic] = incoming
        history = self.board.take(incoming)
        if kind == "event" and (news := self.newsroom.of_event(history)):
            self.news.append(news)
        self.board.changes()
        return history

    def become(self, state, **fields):
        self.say("status", "line3", online=True)
        self.say("fault", state=state, **fields)
        self.say("event", id="", state=state, **fields)

    def wait(self, seconds, repeating=True):
        """Returns the titles since the last call."""
        for _ in range(seconds):
            self.now += 1
            for incoming in self._repeated.values() if repeating else ():
                self.board.take(incoming)
            self.board.changes()
            self.news += self.newsroom.of_conditions()
        titles, self.news = [news.title for news in self.news], []
        return titles

    @property
    def reading(self):
        return self.board.readings["line3/fan"]


@pytest.fixture
def fleet(tmp_path, monkeypatch):
    return Fleet(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("trouble", "quality"),
    [
        (lambda fleet: fleet.say("status", "line3", online=False), "offline"),
        (lambda fleet: fleet.say("fault", state="healthy", valid_until=in_minutes(-1)), "stale"),
        (lambda fleet: fleet.wait(31, repeating=False), "stale"),
        (lambda fleet: fleet.board.set_connected(False), "stale"),
    ],
)
def test_what_is_not_current_has_no_values_and_old_levels_do_not_return(fleet, trouble, quality):
    fleet.become("healthy")
    fleet.say("telemetry", rms_g=[0.1, 0.3])
    assert (fleet.reading.quality, fleet.reading.values["rms_g"]) == ("good", 0.3)
    trouble(fleet)
    fleet.board.changes()
    assert (fleet.reading.quality, set(fleet.reading.values.values())) == (quality, {None})
    fleet.become("healthy")
    assert (fleet.reading.values["state_code"], fleet.reading.values["rms_g"]) == (1, None)


def test_a_faulty_sensor_shows_no_levels_and_no_life(fleet):
    fleet.become("healthy")
    fleet.say("telemetry", rms_g=[0.1])
    fleet.say("life", health=0.9)
    fleet.become("sensor_fault", reason="channel 0\r\nis flat")
    shown = [fleet.reading.values[key] for key in ("state_code", "summary", "rms_g", "health")]
    assert shown == [6, "channel 0  is flat", None, None]


def test_a_backlog_is_history_and_not_the_present(fleet):
    fleet.become("healthy")
    assert fleet.say("telemetry", rms_g=[0.1]) is None
    assert fleet.say("telemetry", ago_s=60, rms_g=[9]).rms_g == [9]
    assert fleet.reading.values["rms_g"] == 0.1


def test_each_change_is_told_once_and_a_stop_is_no_recovery(fleet):
    for state in ("learning", "healthy", "warning", "alarm", "stopped", "alarm", "healthy"):
        fleet.become(state, fault="cage" if state in ("warning", "alarm") else None)
    assert [news.concerns_alarm for news in fleet.news] == [False, True, True]
    assert fleet.wait(60) == [
        "Warning on line3/fan: cage",
        "Alarm on line3/fan: cage",
        "line3/fan is back to normal",
    ]


def test_a_mute_silences_an_asset_and_what_still_stands_is_told_after_it(fleet):
    fleet.become("sensor_fault", muted_until=in_minutes(5))
    fleet.say("fault", state="alarm", muted_until=in_minutes(5))
    assert fleet.wait(60) == []
    fleet.say("status", "line3", online=False)
    assert fleet.wait(60) == []
    fleet.say("status", "line3", online=True)
    fleet.say("fault", state="alarm")
    assert fleet.wait(60) == ["Alarm on line3/fan"]


def test_a_silent_device_is_one_piece_of_news_and_a_quick_restart_is_none(fleet):
    fleet.become("healthy")
    fleet.say("fault", "line3/pump", state="healthy")
    assert fleet.wait(1) == []
    fleet.say("status", "line3", online=False)
    assert fleet.wait(3) == []
    fleet.become("healthy")
    assert fleet.wait(1) + fleet.wait(120, repeating=False) == ["line3 has fallen silent"]
    fleet.say("status", "line3", online=False)
    assert fleet.wait(60) == []
    fleet.become("healthy")
    assert fleet.wait(1) == ["line3 is back online"]


def test_a_retained_status_does_not_bring_a_dead_device_back(fleet):
    fleet.become("healthy")
    assert fleet.wait(120, repeating=False) == ["line3 has fallen silent"]
    fleet.board.set_connected(False)
    fleet.board.set_connected(True)
    topic, payload = message("status", "line3", ago_s=120, online=True)
    fleet.board.take(Incoming(topic, payload.encode(), retained=True))
    assert fleet.wait(120, repeating=False) == []


def test_a_lost_broker_is_not_blamed_on_the_devices(fleet):
    fleet.become("healthy")
    fleet.wait(1)
    fleet.board.set_connected(False)
    assert fleet.wait(120, repeating=False) == ["The gateway's broker is offline"]
    fleet.board.set_connected(True)
    assert fleet.wait(15, repeating=False) + fleet.wait(60) == [
        "The gateway's broker is back online"
    ]


def test_text_from_a_device_cannot_add_a_line_a_link_or_a_call(fleet):
    text = "<b>[x](y)\r\nBcc: @everyone"
    fleet.become("alarm", fault=text, advice=text)
    (news,) = fleet.news
    assert news.title == "Alarm on line3/fan: b x y Bcc everyone"
    assert "What to do: <b>[x](y)  Bcc: @\u200beveryone\n" in news.body


def test_a_summary_counts_everything_and_lists_the_worst_first(fleet):
    for number in range(50):
        state = "alarm" if number == 40 else "warning"
        fleet.say("event", f"line3/fan{number}", id="", state=state)
    title, body = summary(fleet.news, "http://127.0.0.1:8050")
    assert title == "50 changes: 1 alarm, 49 warning"
    assert body.splitlines()[0].endswith("Alarm on line3/fan40")
    assert "And 20 more." in body


def test_garbage_changes_nothing(fleet):
    fleet.become("healthy")
    for payload in (b"\xff", b"[]", json.dumps({"state": "fine"}).encode()):
        assert fleet.board.take(Incoming("gearwatch/line3/fan/fault", payload, False)) is None
    assert fleet.board.changes() == []
