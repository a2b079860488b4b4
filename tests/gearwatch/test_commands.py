import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from agent.delivery.connection import Incoming
from agent.live.config import AgentConfig
from firmware_bridge.errors import OrderRefusedError
from firmware_bridge.settings import load_settings
from gearwatch.commands import keygen, watch
from gearwatch.fleet.terminal_view import TerminalView, follow
from gearwatch.terminal import console
from tests.dashboards import message, publish
from tests.machines import MOTOR, RATE_HZ, RPM, Machine, write_table
from tests.processes import PATIENCE_S, free_port
from trainer.settings import TrainingSettings

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def analyze(tmp_path, gearwatch):
    def run(samples, *options):
        np.save(tmp_path / "a.npy", samples)
        return gearwatch("analyze", tmp_path / "a.npy", "--rate", RATE_HZ, "--rpm", RPM, *options)

    return run


@pytest.mark.parametrize(
    "geometry", [("--bearing", "6205"), ("--orders", "3.585,5.415,2.357,0.398")]
)
@pytest.mark.parametrize("seconds", [0.6, 5])
def test_analyze_names_a_fault(analyze, geometry, seconds):
    samples = Machine().samples(seconds, "outer_race", severity=0.6)
    (verdict,) = analyze(samples, *geometry, "--json").lines
    assert (verdict["state"], verdict["fault"], verdict["baseline"]) == (
        "warning",
        "outer_race",
        False,
    )
    assert "outer_race on input.bearing" in analyze(samples, *geometry).out


def test_analyze_compares_with_the_healthy_rows_of_a_baseline(analyze, tmp_path):
    machine = Machine()
    np.save(tmp_path / "good.npy", machine.samples(8))
    rows = [{"file": "good.npy", "label": "healthy"}, {"file": "absent.npy", "label": "ball"}]
    options = ("--baseline", write_table(tmp_path / "baseline.csv", rows), "--json")
    verdicts = [analyze(gain * machine.samples(5), *options).lines[0] for gain in (1, 0.4, 2, 0.01)]
    assert [verdict["state"] for verdict in verdicts] == [
        "healthy",
        "healthy",
        "warning",
        "stopped",
    ]
    assert "quieter" in [notice["kind"] for notice in verdicts[1]["notices"]]
    assert verdicts[0]["baseline"]
    assert "no recording like" in analyze(Machine(channels=2).samples(2), *options).err


def test_a_unit_counts_for_the_baseline_too(analyze, tmp_path):
    machine = Machine()
    good, now = machine.samples(4), machine.samples(2)
    np.save(tmp_path / "good.npy", 1000 * good)
    baseline = write_table(tmp_path / "baseline.csv", [{"file": "good.npy"}])
    (verdict,) = analyze(1000 * now, "--unit", "mg", "--baseline", baseline, "--json").lines
    assert (verdict["state"], verdict["notes"][0]) == ("healthy", "Unit: mg, as given.")
    assert verdict["rms_g"] == pytest.approx([now.std()], rel=0.2)


def test_a_short_recording_is_checked_like_a_long_one(tmp_path, gearwatch):
    def analyze_short(title, values):
        np.savetxt(tmp_path / "a.csv", values, header=title)
        return gearwatch("analyze", tmp_path / "a.csv", "--rate", 1000)

    assert "sensor_fault" in analyze_short("x (g)", np.ones(1000)).out
    assert "in amperes" in analyze_short("current_A", np.sin(np.arange(1000))).err


def test_analyze_never_calls_a_dead_sensor_healthy(analyze):
    samples = np.hstack([np.zeros((1, 2 * RATE_HZ)), Machine().samples(3)])
    assert analyze(samples, "--json").lines[0]["state"] == "sensor_fault"


@pytest.mark.parametrize(
    ("seconds", "options", "cause"),
    [
        (0.01, (), "too short to judge"),
        (0.1, (), "3.0 shaft turns"),
        (1, ("--rate", "12"), "cannot show a fault at a rate of 12 Hz"),
        (1, ("--bearing", "9999"), "not in the catalogue"),
        (1, ("--orders", "3.5"), "BPFO,BPFI"),
        (1, ("--rpm", "-5"), "rpm"),
        (1, ("--unit", "mV"), "for volts or counts, give 'scale'"),
        (1, ("--unit", "g", "--scale", "2"), "not both"),
        (1, ("--model", "absent.gwm"), "cannot read absent.gwm"),
        (1, ("--model", __file__), "not a gearwatch bundle"),
    ],
)
def test_bad_input_gets_one_message_and_no_result(analyze, seconds, options, cause):
    result = analyze(Machine().samples(seconds), *options)
    assert (result.code, result.out, result.err.count("\n")) == (1, "", 1)
    assert cause in result.err


def test_predict_needs_no_labels_and_keeps_the_file_as_written(site, tmp_path, gearwatch):
    file = str(site.folder / "test_pitted.npy")
    row = {"file": file, "sample_rate_hz": RATE_HZ, "start_s": 1.5, **MOTOR}
    lines = gearwatch("predict", site.path, write_table(tmp_path / "new.csv", [row])).lines
    found = [(line["file"], line["start_s"], line["label"], line["familiar"]) for line in lines]
    assert found == [(file, 1.5, "pitted", True), (file, 2.5, "pitted", True)]


def test_life_replay_uses_the_past_alone(tmp_path, gearwatch):
    machine = Machine()
    severities = [0] * 35 + [0.75] * 5
    snapshots = np.array([machine.samples(1, "outer_race", severity=s).T for s in severities])
    row = {"file": "life.npy", "sample_rate_hz": RATE_HZ, "interval_s": 600, **MOTOR}
    table, replays = write_table(tmp_path / "lives.csv", [row]), []
    for count in (40, 36):
        np.save(tmp_path / "life.npy", snapshots[:count])
        replays.append(gearwatch("life", "replay", table).lines)
    whole, cut_short = replays
    assert whole[:36] == cut_short
    assert [line["state"] for line in whole[:37]] == ["learning"] * 29 + ["healthy"] * 8
    assert (whole[-1]["fault"], whole[-1]["age_s"]) == ("outer_race", 39 * 600)


def test_a_folder_of_snapshots_is_judged_in_turn(tmp_path, gearwatch):
    machine = Machine()
    for number in range(1, 13):
        np.savetxt(
            tmp_path / f"{number}.txt", machine.samples(1, *["outer_race"] * (number > 8))[0]
        )
    options = ("--rate", RATE_HZ, "--rpm", RPM, "--bearing", "6205", "--json")
    (verdict,) = gearwatch("analyze", tmp_path, *options).lines
    assert verdict["fault"] == "outer_race"
    assert int(Path(verdict["file"]).stem) > 8


def test_the_demo_catches_its_fault_through_the_embedded_broker():
    pytest.importorskip("amqtt")
    command = [sys.executable, "-m", "gearwatch", "demo", "--seconds", "6"]
    output = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    assert output.stdout.index("healthy") < output.stdout.index("outer_race on input.drive_end")
    assert "The dashboard is at http://127.0.0.1:" in output.stdout
    assert "Traceback" not in output.stderr


def test_watch_shows_retained_states(broker, subscriber, gearwatch, monkeypatch):
    def until_it_has_heard(client, keep_going):
        end = time.monotonic() + PATIENCE_S
        follow(client, lambda f: keep_going(f) or (not f.assets and time.monotonic() < end))

    monkeypatch.setattr(watch, "follow", until_it_has_heard)
    subscriber.client.publish("gearwatch/line3/fan/fault", "not JSON", 1, True)
    publish(subscriber, "fault", "line3/pump", state="alarm", fault="ball", ago_s=3600)
    out = gearwatch("watch", "--broker", broker.url, "--seconds", 0).out
    assert "line3/pump alarm ball" in out
    assert "stale" in out


def test_watch_says_when_there_is_no_broker(gearwatch):
    assert "no connection" in gearwatch("watch", "--broker", f"mqtt://127.0.0.1:{free_port()}").err


def incoming(kind, name, **fields):
    topic, payload = message(kind, name, **fields)
    return Incoming(topic, payload.encode(), retained=False)


def shown_by(view):
    with (output := console()).capture() as shown:
        output.print(view.render())
    return shown.get()


def test_watch_shows_text_as_text_and_lets_a_removed_asset_go():
    view, alarm = TerminalView(), incoming("fault", "d/a", state="alarm", fault="[red]\x1b[2J")
    assert view.receive(alarm)
    assert not view.receive(alarm)
    assert "[red] [2J" in shown_by(view)
    view.receive(alarm._replace(payload=b""))
    assert "d/a" not in shown_by(view)
    assert view.receive(alarm)


def test_watch_gives_times_in_the_local_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-2")
        time.tzset()
        status = incoming("status", "d", online=True, time="2027-01-01T10:15:00Z")
        line = TerminalView().receive(status)
    time.tzset()
    assert line.plain == "12:15:00 d is online"


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (OrderRefusedError("d refused: \x1b[2J"), "d refused:  [2J"),
        (PermissionError(13, "Permission denied", "a/b"), "cannot use a/b: Permission denied"),
    ],
)
def test_a_failure_is_one_line_of_plain_text(gearwatch, monkeypatch, error, said):
    monkeypatch.setattr(keygen, "generate_keys", Mock(side_effect=error))
    assert gearwatch("keygen", "-o", "plant").err == f"gearwatch: {said}\n"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("record a.yaml -o a.wav --rpm nan", "--rpm must be a finite number, above 0"),
        ("record a.yaml -o a.wav --seconds 0", "--seconds must be"),
        ("push a.gwm --key a.key --group all --soak -1", "--soak must be a finite number, 0 or"),
        ("mute --key a.key --device d --timeout inf", "--timeout must be"),
        ("keygen -o .", "takes a name"),
        ("discover a.csv -o .", "name a file"),
        ("discover a.csv -o a.html", "where the page goes"),
    ],
)
def test_a_senseless_option_is_refused_before_any_work(gearwatch, words, cause):
    result = gearwatch(*words.split())
    assert (result.code, cause in result.err) == (1, True)


def test_samples_in_the_wrong_format_still_get_a_report(analyze, tmp_path):
    pytest.importorskip("plotly")
    samples = Machine().samples(1)
    samples[0, ::5000] = 1e30
    assert analyze(samples, "--report", tmp_path / "a.html").code == 0
    assert "Velocity spectrum" in (tmp_path / "a.html").read_text()


def test_the_example_configs_are_valid_and_show_the_defaults():
    assert load_settings(TrainingSettings, CONFIGS / "train.yaml") == TrainingSettings()
    asset = load_settings(AgentConfig, CONFIGS / "agent.yaml").assets["gearbox1"]
    assert (asset.limits, asset.delays) == (type(asset.limits)(), type(asset.delays)())


def test_the_version_is_the_installed_one():
    said = subprocess.check_output([sys.executable, "-m", "gearwatch", "--version"], text=True)
    assert said.strip() == version("gearwatch")
