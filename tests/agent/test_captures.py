import json
from pathlib import Path
from unittest.mock import Mock

import jsonschema
import numpy as np
import pytest
import soundfile

from agent.captures.recorder import AssetCaptures, CapturedWindows, CaptureSettings, Recorder
from agent.captures.sender import CaptureSender
from agent.captures.store import CaptureStore
from agent.delivery.outbox import Outbox
from agent.live.config import AgentConfig
from agent.live.service import outbox_limit_bytes
from agent.messages.asset import MAX_CAPTURE_BYTES, CaptureCause, Verdict
from agent.messages.kinds import KINDS, json_schema
from firmware_bridge.errors import InputError
from firmware_bridge.samples import Block
from tests.dashboards import capture_at
from tests.fleet import renamed_bundle
from tests.machines import GEARBOX, MOTOR, RATE_HZ, Machine, simulated
from tests.processes import AgentProcess, wait_for

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


@pytest.mark.parametrize(
    ("seconds", "continuous", "expected"),
    [
        (range(20), True, [4, 5, 6, 7, 8]),
        ([0, 1, 2, 5, 6, 7, 9, 10], True, [5, 6, 7]),
        (range(0, 20, 2), False, [6]),
    ],
)
def test_a_capture_is_the_windows_around_its_cause_and_spans_no_gap(seconds, continuous, expected):
    recorder = Recorder(CaptureSettings(), continuous)
    for second in seconds:
        recorder.see(Block(np.full((1, 100), second, np.float32), 100, 100 * second), second + 1)
        if second == 6:
            recorder.begin({})
    (capture,) = recorder.finished
    assert capture.samples()[0, ::100].tolist() == expected
    assert capture.end_unix_s == expected[-1] + 1


def test_the_store_drops_its_oldest_across_restarts(tmp_path):
    for number in range(12):
        CaptureStore(tmp_path, limit_mb=0.35).add(capture_at(number), bytes(100_000))
    store = CaptureStore(tmp_path, limit_mb=0.35)
    assert list(map(int, store.ids)) == [9, 10, 11]
    assert len(list(tmp_path.iterdir())) == 6
    assert store.capture(store.ids[0]).encode() == capture_at(9).encode()
    with pytest.raises(InputError, match="not in the store"):
        store.capture(capture_at(8).id)


def test_routine_captures_push_out_neither_an_alarm_nor_the_last_sound_one(tmp_path):
    store = CaptureStore(tmp_path, limit_mb=0.65)
    kinds = [("healthy", True)] * 3 + [("alarm", None)] + [("alarm", True)] * 20
    for number, (state, routine) in enumerate(kinds):
        store.add(capture_at(number, state=state, routine=routine), bytes(100_000))
    assert list(map(int, store.ids)) == [2, 3, 20, 21, 22, 23]


def test_the_sound_captures_of_many_assets_push_out_no_alarm(tmp_path):
    store = CaptureStore(tmp_path, limit_mb=0.65)
    for number in range(20):
        kind = {"state": "alarm"} if number == 8 else {"state": "healthy", "routine": True}
        capture = capture_at(number, **kind).model_copy(update={"asset": f"pump{number}"})
        store.add(capture, bytes(100_000))
    assert list(map(int, store.ids)) == [8, 15, 16, 17, 18, 19]


@pytest.mark.parametrize(("every_s", "minutes"), [(86_400, [2, 1442, 3001]), (0, [])])
def test_a_running_asset_is_captured_once_it_has_settled_and_then_each_day(every_s, minutes):
    captures = AssetCaptures(Machine().asset, CaptureSettings(after_s=0, routine_every_s=every_s))
    for minute in range(3 * 1440):
        is_stopped = 2800 <= minute < 3000
        captures.recorder.see(Block(np.zeros((1, 60), np.float32), 1, 60 * minute), 0)
        captures.note(Verdict(state="stopped" if is_stopped else "healthy"), None)
    taken = captures.recorder.finished
    assert [one.windows[-1].start_s / 60 for one in taken] == minutes
    assert all(one.cause.routine for one in taken)


def test_a_warning_is_captured_once_and_can_be_fetched_again(
    broker, subscriber, key, tmp_path, gearwatch
):
    machine = Machine()
    signal = np.concatenate(
        [machine.samples(8), machine.samples(100, "outer_race", severity=0.5)], 1
    )
    np.save(tmp_path / "a.npy", signal.T)
    source = {
        "type": "replay",
        "file": "a.npy",
        "sample_rate_hz": RATE_HZ,
        "pace": 10,
        "loop": True,
    }
    assets = {"pump": MOTOR | {"source": source, "limits": {"alarm_kurtosis": 99}}}
    settings = {"updates": {"trusted_keys": ["plant.pub"]}, "captures": {"routine_every_s": 0}}
    agent = AgentProcess(tmp_path, broker.url, assets, **settings)
    target = ("--broker", broker.url, "--key", key, "--device", "line3")
    with agent:
        event, capture = subscriber.expect("/event", state="warning"), subscriber.expect("/capture")
        assert (capture["id"], capture["fault"], capture["duration_s"]) == (
            event["capture"],
            "outer_race",
            5,
        )
        agent.stop()
    with agent:
        subscriber.expect(
            "/update",
            lambda update: update["session"] != subscriber.payloads("/update")[0]["session"],
        )
        wait_for(lambda: subscriber.payloads("/status")[-1]["online"])
        assert (
            gearwatch("capture", *target, "--id", capture["id"], "-o", tmp_path / "old.wav").code
            == 0
        )
        assert "not in the store" in gearwatch("capture", *target, "--id", "absent").err
        subscriber.expect("/telemetry", lambda t: t["seq"] > 20 and t["start_s"] < t["seq"] - 5)
        assert gearwatch("capture", *target, "-o", tmp_path / "new.wav").code == 0
    start = round(capture["start_s"] * RATE_HZ)
    samples, rate_hz = soundfile.read(tmp_path / "old.wav", dtype="float32")
    np.testing.assert_array_equal(samples, signal[0, start : start + 5 * rate_hz])
    assert len({one["id"] for one in subscriber.payloads("/capture") if not one["order"]}) == 1
    assert gearwatch("analyze", tmp_path / "new.wav", "--json").code == 0


def with_no_other_fields(schema):
    if isinstance(schema, list):
        return list(map(with_no_other_fields, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return {name: with_no_other_fields(value) for name, value in schema.items()} | closed


@pytest.mark.parametrize("kind", KINDS)
def test_the_published_schemas_are_current(kind):
    def fields(schema):
        parts = {"": schema, **schema.get("$defs", {})}
        return {name: (list(p["properties"]), p.get("required")) for name, p in parts.items()}

    assert fields(json.loads((SCHEMAS / f"{kind}.json").read_text())) == fields(json_schema(kind))


def test_all_that_the_agent_sends_fits_its_schema(broker, subscriber, key, tmp_path, gearwatch):
    growing = {"fault": "outer_race", "start_s": 8, "grow_s": 30, "severity": 1}
    assets = {
        "pump": simulated(faults=[growing]) | {"machine_class": "medium_rigid"},
        "box": GEARBOX
        | {"source": simulated(faults=[{"fault": "imbalance", "severity": 1}])["source"]},
        "gone": {"source": {"type": "serial", "port": "absent"}},
    }
    (tmp_path / "next.gwm").write_bytes(renamed_bundle("next"))
    target = ("--broker", broker.url, "--key", key, "--device", "line3")
    with AgentProcess(
        tmp_path, broker.url, assets, updates={"trusted_keys": ["plant.pub"]}
    ) as agent:
        subscriber.expect("pump/capture")
        assert gearwatch("push", tmp_path / "next.gwm", "--shadow", *target).code == 0
        assert gearwatch("mute", *target).code == 0
        assert "no window to capture" in gearwatch("capture", *target, "--asset", "gone").err
        subscriber.expect("pump/life", lambda life: life["remaining_s"])
        subscriber.expect("gone/fault", state="sensor_fault")
        agent.stop()
        wait_for(lambda: not subscriber.payloads("/status")[-1]["online"])
    validators = {
        f"gearwatch.{path.stem}/1": jsonschema.Draft202012Validator(
            with_no_other_fields(json.loads(path.read_text()))
        )
        for path in SCHEMAS.glob("*.json")
    }
    sent = subscriber.payloads("")
    for payload in sent:
        validators[payload["schema"]].validate(payload)
    assert {payload["schema"] for payload in sent} == set(validators)


def test_the_largest_capture_fits_the_default_outbox_and_a_smaller_outbox_is_reported(tmp_path):
    asset = simulated() | {"telemetry_every_s": 600}
    cause = CaptureCause(**vars(capture_at(0)))
    window = Block(np.zeros((8, MAX_CAPTURE_BYTES // 32), np.float32), 51_200)
    outcomes = []
    for outbox_mb in (None, 10):
        config = AgentConfig(device="line3", assets={"pump": asset}, outbox_mb=outbox_mb)
        outbox = Outbox(None, outbox_limit_bytes(config))
        sender = CaptureSender("line3", Mock(CaptureStore), outbox)
        sender.keep_and_send("pump", CapturedWindows(cause, [window], 100.0))
        outbox.commit()
        outcomes.append((outbox.backlog, outbox.dropped, "raise outbox_mb" in str(sender.problem)))
    assert outcomes == [(535, 0, False), (0, 0, True)]
