import base64
import json
import re
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import paho.mqtt.client as mqtt
import pytest
import soundfile
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from agent.captures.store import CaptureStore
from agent.messages.asset import Verdict
from firmware_bridge.errors import InputError
from firmware_bridge.tables.table import read_table
from gearwatch.dashboard.captures import Captures
from gearwatch.dashboard.history import EVENTS_KEPT, History
from gearwatch.dashboard.labels import Labels
from gearwatch.dashboard.trends import SPANS
from tests.dashboards import (
    Dashboard,
    ThreadedDashboard,
    capture_at,
    message,
    publish,
    send_capture,
)
from tests.machines import RATE_HZ, RPM, Machine, noise
from tests.processes import free_port

STORED = sorted(Path(__file__).parents[1].glob("stored/*/dashboard"))
TOKEN = "a-token-of-some-length"

pytestmark = pytest.mark.usefixtures("patient")


def test_the_fleet_is_sorted_by_urgency_and_survives_a_restart(broker, subscriber, tmp_path):
    finding = {"fault": "ball", "severity": "alarm"}
    publish(subscriber, "status", "gone", online=False)
    for name, fields in {
        "d/a_sound": {"state": "healthy"},
        "d/b_old": {"state": "healthy", "ago_s": 3600},
        "d/c_warns": {"state": "warning"},
        "gone/d_was_in_alarm": {"state": "alarm", "findings": [finding]},
        "d/e_alarm": {"state": "alarm"},
        "d/f_nonsense": {"state": ["alarm"]},
    }.items():
        publish(subscriber, "fault", name, **fields)
    with Dashboard(tmp_path, broker.url) as dashboard:
        listed = re.findall(
            r'<td><span class="state (\w+).*?\w+/(\w)_', dashboard.expect("/", "All 5"), re.S
        )
        assert listed == [
            ("alarm", "e"),
            ("offline", "d"),
            ("warning", "c"),
            ("stale", "b"),
            ("healthy", "a"),
        ]
        dashboard.await_broker()
        subscriber.client.publish("gearwatch/d/b_old/fault", b"", 1, True)
        publish(subscriber, "telemetry", "d/e_alarm", rms_g=[0.25, 1.125])
        publish(subscriber, "event", "d/e_alarm", id="1", state="alarm", fault="cracked")
        # Each of the three comes by a connection of its own.
        dashboard.expect("/", "All 4")
        dashboard.expect("/asset?name=d/e_alarm", "[1.125]")
        dashboard.expect("/asset?name=d/e_alarm", "cracked")
    with Dashboard(tmp_path, f"mqtt://127.0.0.1:{free_port()}") as dashboard:
        page = dashboard.expect("/asset?name=d/e_alarm", "Nothing here is current")
        assert all(text in page for text in ("cracked", "[1.125]", "This is old"))
        fleet = dashboard.ask("/").text
        assert "All 4" in fleet
        assert 'class="state healthy"' not in fleet


def test_a_capture_from_before_it_started_is_fetched(broker, subscriber, tmp_path):
    machine, sound = Machine(), Verdict(state="healthy", rpm=RPM)
    link = (
        f"capture?id={send_capture(subscriber, 'd/pump', machine.asset, machine.block(2), sound)}"
    )
    subscriber.expect("pump/capture")
    with ThreadedDashboard(tmp_path, broker.url) as dashboard:
        dashboard.expect("/asset?name=d/pump", link)
        assert dashboard.ask(f"/{link}".replace("?", ".wav?")).text.startswith("RIFF")
        assert dashboard.ask("/capture.wav?id=../history.db").status == 404
        assert dashboard.post("/order?name=d/pump", action="mute").status == 403
        for query, cause in {
            "low=5000&high=100": "5000 to 100 Hz cannot be used",
            "low=nan": "is not a number",
            "compare=gone": "Nothing is compared",
            "channel=7": "has no channel 7",
        }.items():
            assert cause in dashboard.ask(f"/{link}&{query}").text

        labelling, form = f"/{link}".replace("capture", "label"), {"label": "=1+1"}
        for headers in ({}, {"Origin": "http://other.example"}, {"Sec_Fetch_Site": "same-site"}):
            assert dashboard.ask(labelling, form, **headers).status == 403
        assert dashboard.ask("/", Host="rebound.example").status == 403
        assert not dashboard.table.exists()
        assert dashboard.post(labelling, **form).status == 303
        assert ",'=1+1," in dashboard.table.read_text()


def test_a_message_with_mqtt_5_properties_is_read_too(broker, tmp_path):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = "bridge", "hall 2"
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
    with ThreadedDashboard(tmp_path, broker.url) as dashboard:
        dashboard.await_broker()
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        client.publish(*message("event", "d/a", id="1", state="alarm"), 1, properties=properties)
        assert "d/a,event,alarm" in dashboard.expect("/events.csv", "alarm")
    client.disconnect()
    client.loop_stop()


def test_the_timeline_and_trends_are_exported_and_reported(broker, subscriber, tmp_path):
    formula, day_s = '=HYPERLINK("a", "\u00e9")', 86_400
    done, config = {"step": "done", "assets": ["pump"]}, {"changes": ["a limit"], "order": "c"}
    with ThreadedDashboard(tmp_path, broker.url) as dashboard:
        dashboard.await_broker()
        for name in ("d/fan", "d/pump"):
            publish(subscriber, "fault", name, state="healthy")
            dashboard.expect("/", name)
        for seq, rms_g in ((1, 0.5), (2, 1.5), (6, 1.0)):
            levels = {"rms_g": [rms_g], "health": 0.75}
            publish(subscriber, "telemetry", "d/pump", ago_s=30 * day_s - seq, seq=seq, **levels)
        for kind, name, days, fields in (
            ("event", "d/pump", 20, {"state": "alarm", "findings": [{"fault": "cage"}]}),
            ("step", "d", 19, {"action": "acknowledge", "order": "a", "note": formula} | done),
            ("step", "d", 18, {"action": "preview", "step": "done"} | config),
            ("step", "d", 17, {"action": "configure", "step": "active"} | config),
            ("event", "d/pump", 16, {"state": "healthy", "previous": {"state": "learning"}}),
        ):
            publish(subscriber, kind, name, ago_s=days * day_s, id=str(days), **fields)
        dashboard.expect("/events.csv", "The last was learning")
        dashboard.expect("/events.csv", "3 of its readings")
        rows = dashboard.table_at("/events.csv?name=d/pump")
        assert [(row["kind"], row["state"], row["detail"]) for row in rows] == [
            ("hole", "", ""),
            ("event", "alarm", ""),
            ("action", "", f"'{formula}"),
            ("action", "", "a limit"),
            ("hole", "", ""),
            ("event", "healthy", ""),
        ]

        def period(first, last):
            return f"from={date.today() - timedelta(first)}&to={date.today() - timedelta(last)}"

        trends = dashboard.table_at(f"/trends.csv?{period(40, 0)}")
        assert {(row["asset"], row["health"]) for row in trends} - {("d/pump", "")} == {
            ("d/pump", "0.75")
        }
        assert all(0.5 <= float(row["rms_g"]) <= 1.5 for row in trends)
        # The alarm began before this period, and stood through it.
        during, after = (dashboard.ask(f"/report?{period(n, n)}").text for n in (18, 5))
        assert "<dt>Were in alarm</dt><dd>1</dd>" in during
        assert "<dt>Were in alarm</dt><dd>0</dd>" in after
        assert "<script" not in during
        assert "as 2031-12-31" in dashboard.ask("/report?from=1/2/2027").text
        assert dashboard.ask(f"/report?{period(0, 5)}").status == 400
        until = dashboard.table_at(f"/events.csv?to={date.today() - timedelta(18)}")
        assert [row["state"] for row in until if row["state"]] == ["alarm"]
        assert dashboard.ask("/trends.csv?span=week").status == 404


@pytest.fixture
def clocks_went_back(monkeypatch):
    """Summer time ended two hours ago. Returns that moment."""
    change_s = time.time() // 3600 * 3600 - 7200
    day, hour = time.gmtime(change_s).tm_yday - 1, time.gmtime(change_s).tm_hour
    monkeypatch.setenv("TZ", f"WIN0SUM,{(day + 180) % 365},{day}/{hour + 1}")
    time.tzset()
    yield change_s
    monkeypatch.undo()
    time.tzset()


def test_the_hour_that_comes_twice_is_told_apart_and_plotted_in_order(clocks_went_back, tmp_path):
    pytest.importorskip("plotly")
    from gearwatch.dashboard.asset_trends import trend_plots
    from gearwatch.pages.rendering import local_time

    assert local_time(clocks_went_back - 1800) == f"{local_time(clocks_went_back + 1800)} SUM"
    with closing(History(tmp_path / "history.db")) as history:
        for step in range(-20, 20):
            history.add_point("d/a", "life", clocks_went_back + 180 * step, [0.5])
        (health,) = trend_plots(history, "d/a", SPANS["day"])
    times = np.array(health.figure["data"][0]["x"], "datetime64[s]")
    assert set(np.diff(times).astype(int)) == {180}
    (unheard,) = health.figure["layout"]["shapes"]
    assert np.datetime64(unheard["x0"]) == times[-1]


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.parent.name)
def test_what_earlier_releases_stored_opens_whole(stored, broker, tmp_path, monkeypatch):
    shutil.copytree(stored, tmp_path / "dashboard")
    with closing(sqlite3.connect(tmp_path / "dashboard/history.db")) as database:
        events = [json.loads(row[0]) for row in database.execute("SELECT payload FROM events")]
        points = database.execute("SELECT series, step_s, bucket, v0 FROM points").fetchall()
    with ThreadedDashboard(tmp_path, broker.url) as dashboard:
        rows = dashboard.table_at("/events.csv?name=line3/pump")
        assert [r["state"] for r in rows if r["kind"] == "event"] == [e["state"] for e in events]
        assert ("Kim, order 7" in [row["detail"] for row in rows]) == (
            "history" in stored.parent.name
        )
        page = dashboard.ask("/asset?name=line3/pump").text
        assert "the input&#39;s bearing" in page
        for wav in stored.glob("captures/*.wav"):
            assert (link := f"capture?id={wav.stem[10:]}") in page
            assert "BPFO" in dashboard.ask(f"/{link}").text
    then_s = max(step_s * bucket for _, step_s, bucket, _ in points)
    monkeypatch.setattr(time, "time", lambda: then_s)
    spans = {span.step_s: span for span in SPANS.values()}
    with closing(History(dashboard.folder / "history.db")) as history:
        for series, step_s, bucket, value in points:
            assert (
                dict(history.points("line3/pump", series, spans[step_s]))[step_s * bucket][0]
                == value
            )


def test_the_released_labelled_table_opens_and_can_be_corrected(tmp_path):
    table = Path(shutil.copy(STORED[0].parents[1] / "labels-01/data.csv", tmp_path))
    store, labels, before = (
        CaptureStore(STORED[0] / "captures", 1),
        Labels(table),
        table.read_text(),
    )
    (identifier,) = store.ids
    assert labels.by_capture() == {identifier: "pitted"}
    labels.give(store.capture(identifier), store.wav_path(identifier), "outer race")
    assert table.read_text() == before.replace(",pitted,", ",outer_race,", 1)
    assert [row.entry.label for row in read_table(table)] == ["outer_race"]


def test_a_part_that_the_machine_lacks_is_not_called_sound(broker, subscriber, tmp_path):
    machine, sound = Machine(), Verdict(state="healthy", rpm=RPM)
    publish(subscriber, "fault", "d/pump", **sound.model_dump(mode="json"))
    send_capture(subscriber, "d/pump", machine.asset, machine.block(1), sound)
    subscriber.expect("pump/capture")
    with ThreadedDashboard(tmp_path, broker.url) as dashboard:
        dashboard.expect("/part?name=d/pump&part=input.bearing", "Nothing was found on this part")
        assert dashboard.ask("/part?name=d/pump&part=output.bearing").status == 404


def test_an_older_capture_does_not_bring_back_an_older_machine(tmp_path):
    store = CaptureStore(tmp_path, 1)
    for day in (3, 1, 2):
        machine = [{"shaft": f"day{day}", "order": 1}]
        store.add(capture_at(day, time=f"2027-01-0{day}T00:00:00Z", machine=machine), b"")
    assert Captures(tmp_path, 1).machines["d/a"][0].shaft == "day3"


def test_a_history_that_is_damaged_inside_gets_a_plain_message(tmp_path):
    dashboard = ThreadedDashboard(tmp_path, f"mqtt://127.0.0.1:{free_port()}")
    dashboard.folder.mkdir()
    History(path := dashboard.folder / "history.db").close()
    content = path.read_bytes()
    path.write_bytes(content[:2048].ljust(len(content), b"\xff"))
    with pytest.raises(InputError, match="move it away"):
        dashboard.start()


def test_a_token_guards_every_page(broker, tmp_path):
    (tmp_path / "token.txt").write_text(f"{TOKEN}\r\n")
    with Dashboard(tmp_path, broker.url, "--token-file", tmp_path / "token.txt") as dashboard:
        assert dashboard.ask("/").status == 401
        assert dashboard.ask("/devices", Authorization="Bearer wrong").status == 401
        basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
        assert (
            dashboard.ask("/", Authorization=f"Basic {basic}", Host="plant.example").status == 200
        )


def test_beyond_loopback_it_refuses_to_start_without_a_token(tmp_path, gearwatch):
    pytest.importorskip("flask")
    refusal = gearwatch("dashboard", "--host", "192.0.2.1", "--data-dir", tmp_path)
    assert "needs --token-file" in refusal.err


def test_history_stays_bounded_and_averages_each_step(tmp_path, monkeypatch):
    history, start_s = History(tmp_path / "history.db"), 1.8e9
    for step in range(3000):
        now_s = start_s + 50_021 * step
        monkeypatch.setattr(time, "time", lambda now_s=now_s: now_s)
        for value in (1.0, 3.0):
            history.add_point("d/a", "levels", now_s, [value, None, step, 0])
            history.add_event("d/a", now_s, str(step), str(step).encode())
    assert history.points("d/a", "levels", SPANS["10 min"])[-1][1] == [2.0, None, 2999, 0]
    assert len(history.points("d/a", "levels", SPANS["year"])) == SPANS["year"].points
    assert history.events("d/a", 10**6) == [str(2999 - n).encode() for n in range(EVENTS_KEPT)]
    with pytest.raises(InputError, match="its own --data-dir"):
        History(tmp_path / "history.db")
    history.commit()
    history.close()
    (rows,) = (
        sqlite3.connect(tmp_path / "history.db").execute("SELECT count(*) FROM points").fetchone()
    )
    assert rows <= sum(span.points for span in SPANS.values())


@pytest.fixture
def wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", noise()[0], RATE_HZ)
    return tmp_path / "a.wav"


def test_overlapping_captures_put_no_sample_in_the_table_twice(tmp_path, wav):
    labels = Labels(tmp_path / "data.csv")
    saved = [labels.give(capture_at(start_s), wav, "ball") for start_s in (10, 13, 8)]
    assert [one.left_out_s for one in saved] == [0, 2, 3]
    spans_s = [(row.entry.start_s, row.entry.end_s) for row in read_table(tmp_path / "data.csv")]
    assert spans_s == [(0, None), (2, None), (0, 2)]
    with pytest.raises(InputError, match="in the table already"):
        labels.give(capture_at(11), wav, "ball")


def test_relabelling_keeps_the_users_edits_and_other_sensors_get_their_own_table(tmp_path, wav):
    table = tmp_path / "data.csv"
    Labels(table).give(capture_at(0), wav, "ball")
    header, row = table.read_text().replace(",", ";").splitlines()
    table.write_text(f"{header};Note\n{row};seen at overhaul\n")
    Labels(table).give(capture_at(0), wav, "cage")
    (row,) = read_table(table)
    assert (row.entry.label, row.cells["note"]) == ("cage", "seen at overhaul")
    assert (
        Labels(table).give(capture_at(50, channels=3), wav, "ball")[1].name == "data-3-channels.csv"
    )
    assert list(Labels(table).by_capture().values()) == ["cage", "ball"]
    stroke = capture_at(60, stroke=True)
    assert Labels(table).give(stroke, wav, "stiff")[1].name == "data-strokes-1-channels.csv"
    assert sorted(Labels(table).by_capture().values()) == ["ball", "cage", "stiff"]
    assert read_table(tmp_path / "data-strokes-1-channels.csv")[0].entry.stroke


def test_a_label_stays_in_its_table_when_the_first_table_is_emptied(tmp_path, wav):
    labels, one, three = Labels(tmp_path / "data.csv"), capture_at(0), capture_at(50, channels=3)
    labels.give(one, wav, "ball")
    own = labels.give(three, wav, "ball").table
    labels.remove(one, wav)
    assert labels.give(three, wav, "cage").table == own
    assert labels.by_capture() == {three.id: "cage"}
    assert labels.give(capture_at(90, channels=3), wav, "ball").table == own
    assert labels.remove(three, wav) == own
