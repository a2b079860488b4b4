import json
import random
import signal

import pytest

from tests.fleet import Device, Running, renamed_bundle
from tests.kills import kill_while_configuring
from tests.machines import MOTOR, simulated
from tests.processes import AgentProcess

STRICTER = {"limits": {"alarm_rise_db": 9}}


@pytest.fixture
def signed(gearwatch, broker, key):
    return lambda *words: gearwatch(*words, "--broker", broker.url, "--key", key)


@pytest.fixture
def configure(signed, tmp_path):
    def send(assets, *options, **settings):
        (tmp_path / "sent.yaml").write_text(json.dumps({"assets": assets, **settings}))
        return signed("configure", tmp_path / "sent.yaml", *(options or ("--device", "line3")))

    return send


@pytest.fixture
def hall(broker, subscriber, tmp_path, key):
    keys = [key.with_suffix(".pub")]
    devices = [Device(f"d{n}", broker.url, tmp_path, keys, groups=["hall"]) for n in range(4)]
    with Running(*devices, judging=False):
        for number in range(4):
            subscriber.expect(f"/d{number}/update")
        yield devices


def rises_db(devices):
    return [device.assets.configs["pump"].limits.alarm_rise_db for device in devices]


def test_a_live_agent_is_configured_reloaded_and_rolled_back(
    configure, signed, broker, subscriber, tmp_path
):
    def edit(fan):
        updates = {"trusted_keys": ["plant.pub"]}
        return AgentProcess(tmp_path, broker.url, {"pump": pump, "fan": fan}, updates=updates)

    pump = simulated() | {"load_topic": "plc/load"}
    pump["delays"]["clear_windows"] = 3
    strict = {"bearing": "6206", "limits": {"acceleration_zones_g": [0.001, 9]}}
    subscriber.client.publish("plc/load", "70", retain=True)
    (tmp_path / "new.gwm").write_bytes(renamed_bundle("new"))
    with edit(simulated()) as agent:
        subscriber.expect("fan/fault", state="healthy")
        assert signed("push", tmp_path / "new.gwm", "--device", "line3").code == 0
        for stray in ({"tachometer": {"channel": 3}}, {"points": {"motor": {"channels": [2]}}}):
            assert "1 channel(s), counted from 0" in configure({"pump": pump | stray}).err
        said = configure({"pump": pump | strict, "spare": pump}).out.splitlines()
        assert said[1:3] == ["  fan: removed, and no longer monitored", "  spare: added"]
        assert subscriber.expect("pump/event", state="warning")["baseline"]
        subscriber.expect("pump/telemetry", state="warning", load_pct=70)
        subscriber.expect("spare/fault", lambda fault: fault["model"].startswith("new@"))
        subscriber.expect("spare/telemetry", load_pct=70)
        subscriber.expect("/status", lambda status: list(status["models"]) == ["pump", "spare"])
        assert signed("rollback", "--config", "--device", "line3").code == 0
        edit(simulated(seed=2) | strict)
        agent.process.send_signal(signal.SIGHUP)
        subscriber.expect("/status", lambda status: "fan: source differs" in str(status))
        edit(simulated() | strict)
        agent.process.send_signal(signal.SIGHUP)
        subscriber.expect("fan/event", state="warning")
        subscriber.expect("pump/event", lambda event: event["previous"]["state"] == "warning")
    for name, ending in {"fan": [], "pump": ["healthy"]}.items():
        states = [event["state"] for event in subscriber.payloads(f"{name}/event")]
        assert states == ["learning", "healthy", "warning", *ending]


def test_a_group_is_shown_the_change_and_takes_it_in_stages(configure, hall, caplog):
    caplog.set_level("INFO")
    options = ("--group", "hall", "--stages", "1,50%", "--soak", 0)
    dry = configure({"pump": simulated() | STRICTER}, *options, "--dry-run", device="d0")
    assert dry.out.startswith("d0, d1, d2, d3:\n  pump: limits.alarm_rise_db: 16 -> 9\n")
    assert rises_db(hall) == [16] * 4
    assert configure({"pump": MOTOR | STRICTER}, *options).code == 0
    assert rises_db(hall) == [9] * 4
    assert [line[0] for line in caplog.messages if "devices have it" in line] == ["1", "2", "4"]


def test_a_refusal_of_the_check_changes_no_device(configure, hall):
    hall[3].updater._keys = []
    result = configure({"pump": MOTOR | STRICTER}, "--group", "hall")
    assert (result.code, rises_db(hall)) == (1, [16] * 4)
    assert "nothing was changed: d3 refused: this device trusts no key" in result.err


def test_a_later_refusal_halts_the_stages_and_says_how_to_undo_it(configure, signed, hall):
    (hall[1].folder.path / "settings.json").mkdir()
    result = configure(
        {"pump": MOTOR | STRICTER}, "--group", "hall", "--stages", "1,2", "--soak", 0
    )
    assert "stopped at 2 of 4 devices: d1 refused: the device cannot write" in result.err
    assert rises_db(hall) == [9, 16, 16, 16]
    undo = result.err.partition("to undo it, use ")[2].split()
    assert undo[-1] in signed(*undo[:-1], "--group", "hall").err
    assert (signed(*undo, "--group", "hall").code, rises_db(hall)) == (0, [16] * 4)


def test_a_config_is_neither_carried_out_late_nor_twice(configure, signed, hall, subscriber):
    updater, orders = hall[0].updater, []
    receive, is_slow = updater.receive, True

    def note(mail):
        is_config = b'"configure"' in mail.payload
        orders.extend([mail] * is_config)
        if not (is_config and is_slow):
            receive(mail)

    updater.receive = note
    while not orders:  # on a busy machine, it may give up before it sends anything
        assert configure({"pump": MOTOR | STRICTER}, "--device", "d0", "--timeout", 0.4).code == 1
    receive(orders[0])
    subscriber.expect("d0/step", lambda step: "too late" in str(step["reason"]))
    is_slow = False
    assert configure({"pump": MOTOR | STRICTER}, "--device", "d0").code == 0
    assert signed("rollback", "--config", "--device", "d0").code == 0
    receive(orders[-1])
    subscriber.expect("d0/step", lambda step: "replayed" in str(step["reason"]))
    assert rises_db(hall) == [16] * 4


@pytest.mark.parametrize(
    ("assets", "settings", "cause"),
    [
        ({"pump": {"limit": {}}}, {}, "sent.yaml: assets.pump: unknown key 'limit'"),
        ({"pump": {"catalogue": "none.yaml"}}, {}, "none.yaml"),
        ({"pump": MOTOR}, {"device": "line4"}, "is the config of line4, not of line3"),
    ],
)
def test_a_bad_file_is_named_before_anything_is_sent(configure, assets, settings, cause):
    result = configure(assets, **settings)
    assert (result.code, cause in result.err) == (1, True)


def test_a_kill_leaves_the_old_config_or_the_new(tmp_path):
    outcome = kill_while_configuring(tmp_path, kills=1, rng=random.Random(0))
    assert (outcome["old"] + outcome["new"], outcome["active, then lost"]) == (1, 0)
