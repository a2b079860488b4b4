import base64
import re
import sqlite3
import time

import pytest
import soundfile

from firmware_bridge.errors import InputError
from firmware_bridge.tables.table import read_table
from gearwatch.dashboard.history import EVENTS_KEPT, History
from gearwatch.dashboard.labels import Labels
from gearwatch.dashboard.trends import SPANS
from tests.dashboards import Dashboard, capture_at, publish
from tests.machines import RATE_HZ, noise, simulated
from tests.processes import AgentProcess, free_port

TOKEN = "a-token-of-some-length"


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
        subscriber.client.publish("gearwatch/d/b_old/fault", b"", 1, True)
        publish(subscriber, "telemetry", "d/e_alarm", rms_g=[0.25, 1.125])
        publish(subscriber, "event", "d/e_alarm", id="1", state="alarm", fault="cracked")
        dashboard.expect("/asset?name=d/e_alarm", "cracked")
    with Dashboard(tmp_path, f"mqtt://127.0.0.1:{free_port()}") as dashboard:
        page = dashboard.expect("/asset?name=d/e_alarm", "Nothing here is current")
        assert all(text in page for text in ("cracked", "[1.125]", "This is old"))
        fleet = dashboard.ask("/").text
        assert "All 4" in fleet
        assert 'class="state healthy"' not in fleet


def test_a_capture_from_before_it_started_is_fetched(broker, subscriber, tmp_path):
    failing = simulated(faults=[{"fault": "outer_race", "severity": 0.8}])
    with AgentProcess(tmp_path, broker.url, {"pump": failing}):
        subscriber.expect("pump/capture")
    with Dashboard(tmp_path, broker.url) as dashboard:
        link = re.search(
            r"capture\?id=\w+", dashboard.expect("/asset?name=line3/pump", "capture?id=")
        )[0]
        assert "Envelope spectrum" in dashboard.ask(f"/{link}").text
        assert dashboard.ask(f"/{link}".replace("?", ".wav?")).text.startswith("RIFF")
        assert dashboard.ask("/capture.wav?id=../history.db").status == 404
        assert dashboard.post("/order?name=line3/pump", action="mute").status == 403

        labelling, form = f"/{link}".replace("capture", "label"), {"label": "=1+1"}
        for headers in ({}, {"Origin": "http://other.example"}, {"Sec_Fetch_Site": "same-site"}):
            assert dashboard.ask(labelling, form, **headers).status == 403
        assert dashboard.ask("/", Host="rebound.example").status == 403
        assert not dashboard.table.exists()
        assert dashboard.post(labelling, **form).status == 303
        assert ",'=1+1," in dashboard.table.read_text()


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
    for start_s in (10, 13, 8):
        labels.give(capture_at(start_s), wav, "ball")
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
