"""What users have stored must open whole in every later release. See tests/stored/make.py."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from agent.captures import store
from agent.delivery import message_store
from agent.live import asset
from agent.models import card
from agent.models.bundle import read_bundle
from agent.updates import ledger
from gearwatch.dashboard import history
from tests.machines import RATE_HZ, RPM, Machine, simulated, write_table
from tests.processes import AgentProcess

STORED = sorted(path.parent for path in Path(__file__).parents[1].glob("stored/*/heard.json"))


@pytest.fixture(params=STORED, ids=lambda folder: folder.name)
def heard(request, tmp_path):
    """What a subscriber had last heard. The stored files are copied into `tmp_path`."""
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "heard.json").read_text())


def test_each_current_format_version_is_kept():
    def of_database(path):
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            return database.execute("PRAGMA user_version").fetchone()[0]

    def of_json(path):
        return json.loads(path.read_text())["format_version"]

    newest = STORED[-1]
    assert read_bundle(newest / "site.gwm").card.format_version == card.FORMAT_VERSION
    assert of_json(newest / "state/asset-pump.json") == asset.FORMAT_VERSION
    assert of_json(newest / "state/updates.json") == ledger.FORMAT_VERSION
    assert of_json(next(newest.glob("state/captures/*.json"))) == store.FORMAT_VERSION
    assert of_database(newest / "state/outbox.db") == message_store.FORMAT_VERSION
    assert max(map(of_database, newest.parent.glob("*/*/history.db"))) == history.FORMAT_VERSION


def test_a_bundle_gives_the_verdict_that_it_gave(heard, tmp_path, gearwatch):
    recording = next(tmp_path.glob("state/captures/*.wav"))
    options = ("--model", tmp_path / "site.gwm", "--rpm", RPM, "--bearing", "6205", "--json")
    (verdict,) = gearwatch("analyze", recording, *options).lines
    assert (verdict["fault"], verdict["model"]) == ("pitted", heard["fault"]["model"])


def test_an_agent_goes_on_from_its_state_folder_and_outbox(
    heard, broker, subscriber, key, tmp_path, gearwatch
):
    pump = simulated(pace=5, faults=[{"fault": "outer_race"}])
    with AgentProcess(
        tmp_path, broker.url, {"pump": pump}, updates={"trusted_keys": ["plant.pub"]}
    ):
        first = subscriber.expect("/fault")
        kept = ("state", "fault", "baseline", "model", "capture")
        assert [first[name] for name in kept] == [heard["fault"][name] for name in kept]
        assert subscriber.expect("/life")["running_s"] > heard["life"]["running_s"]
        assert subscriber.expect("/status")["problems"] == []
        fresh = subscriber.expect("/telemetry", lambda telemetry: telemetry["start_s"] == 0)
        target = ("--broker", broker.url, "--key", key, "--device", "line3")
        assert (
            gearwatch("capture", *target, "--id", first["capture"], "-o", tmp_path / "a.wav").code
            == 0
        )
    waited = range(heard["last_seq_sent"] + 1, fresh["seq"])
    assert waited
    assert set(waited) <= {telemetry["seq"] for telemetry in subscriber.payloads("/telemetry")}


def test_a_stored_baseline_still_judges(heard, broker, subscriber, tmp_path):
    with AgentProcess(tmp_path, broker.url, {"pump": simulated(pace=30)}) as agent:
        assert subscriber.expect("/fault", state="healthy")["baseline"]
        agent.stop()
    saved = json.loads((tmp_path / "state/asset-pump.json").read_text())
    (baseline,) = saved["monitor"]["history"]["baselines"]
    assert len(baseline["regimes"]) == 1
    assert "learning" not in {fault["state"] for fault in subscriber.payloads("/fault")}


def test_off_its_speed_a_site_head_gives_way_to_plain_fault_lines(gearwatch, tmp_path):
    """The released sample's site head takes many an outer race for an inner one."""
    for seed in range(4):
        samples = Machine(seed=seed).samples(3, "outer_race", severity=0.9, rpm=1100)
        np.save(tmp_path / "slow.npy", samples.T)
        row = {"file": "slow.npy", "sample_rate_hz": RATE_HZ, "rpm": 1100, "bearing": "6205"}
        table = write_table(tmp_path / "slow.csv", [row])
        lines = gearwatch("predict", STORED[0] / "site.gwm", table).lines
        assert {line["label"] for line in lines} == {"pitted"}
