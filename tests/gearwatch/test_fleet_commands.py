import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from agent.updates import updater
from export.rollout import fleet
from export.rollout.signing import generate_keys
from tests.fleet import Device, Running, renamed_bundle
from tests.gearwatch import plant
from tests.kills import kill_repeatedly
from tests.machines import simulated
from tests.processes import AgentProcess, Mosquitto, StrictBroker, Subscriber, wait_for

CONFIGS = Path(__file__).parents[2] / "configs"
KEPT_RELEASES = "gearwatch-orders/device/+/waiting/+"
TRUSTING = {"updates": {"trusted_keys": ["plant.pub"]}}


@pytest.fixture
def signed(tmp_path, gearwatch):
    assert gearwatch("keygen", "-o", tmp_path / "plant").code == 0
    (tmp_path / "new.gwm").write_bytes(renamed_bundle("new"))
    return lambda url, *words: gearwatch(*words, "--broker", url, "--key", tmp_path / "plant.key")


def test_keygen_keeps_the_key_private_and_never_overwrites_it(signed, tmp_path, gearwatch):
    assert (tmp_path / "plant.key").stat().st_mode & 0o077 == 0
    assert "exists" in gearwatch("keygen", "-o", tmp_path / "plant").err


def test_shadow_push_and_rollback_on_a_live_agent(signed, site, broker, subscriber, tmp_path):
    def send(*words):
        return signed(broker.url, *words, "--device", "line3")

    with AgentProcess(tmp_path, broker.url, {"fan": simulated()}, **TRUSTING):
        subscriber.expect("/fault", state="healthy")
        assert "in the shadow" in send("push", site.path, "--shadow").out
        report = subscriber.expect(
            "/update", lambda r: (r["assets"]["fan"]["shadow"] or {}).get("windows")
        )
        assert report["assets"]["fan"]["shadow"]["agreement"] == 1
        assert {p["model"][:8] for p in subscriber.payloads("/fault")} == {"built-in"}
        assert send("push", site.path).code == 0
        subscriber.expect("/fault", model=site.model.id, state="healthy", baseline=True)
        assert send("rollback").code == 0
        assert "has no earlier one" in send("rollback").err
    telemetry = subscriber.payloads("/telemetry")
    assert [p["start_s"] for p in telemetry] == list(range(len(telemetry)))
    assert len(subscriber.payloads("/event")) == 2
    assert max(len(message.payload) for message in subscriber.messages) < 64_000


def test_mute_holds_back_the_event_and_repaired_starts_anew(signed, broker, subscriber, tmp_path):
    with AgentProcess(tmp_path, broker.url, {"fan": simulated()}, **TRUSTING) as agent:
        subscriber.expect("/update")
        assert signed(broker.url, "mute", "--device", "line3").code == 0
        # A reload with a lower limit brings the warning, which so cannot come before the mute.
        strict = simulated() | {"limits": {"acceleration_zones_g": [0.001, 9]}}
        AgentProcess(tmp_path, broker.url, {"fan": strict}, **TRUSTING)
        agent.process.send_signal(signal.SIGHUP)
        assert subscriber.expect("/fault", state="warning")["muted_until"]
        assert "warning" not in {event["state"] for event in subscriber.payloads("/event")}
        signed(broker.url, "mute", "--device", "line3", "--minutes", 0)
        subscriber.expect("/event", state="warning")
        assert signed(broker.url, "repaired", "--device", "line3", "--asset", "fan").code == 0
        subscriber.expect("/event", lambda e: e["previous"]["state"] == "warning", state="learning")
    assert "not online" in signed(broker.url, "mute", "--device", "line4").err


def test_what_people_said_outlives_a_restart(signed, broker, subscriber, tmp_path):
    fan, target = simulated(faults=[{"fault": "outer_race"}]), ("--device", "line3")
    with AgentProcess(tmp_path, broker.url, {"fan": fan}, **TRUSTING) as agent:
        first = subscriber.expect("/event", state="warning")
        assert first["since"] == first["findings"][0]["since"] == first["time"]
        subscriber.expect("/update")
        assert signed(broker.url, "acknowledge", *target, "--note", "Ada, order 17").code == 0
        assert signed(broker.url, "mute", *target).code == 0
        agent.stop()
        subscriber.expect("/status", online=False)
        subscriber.messages.clear()
        agent.start()
        fault = subscriber.expect("/fault")
        assert (bool(fault["muted_until"]), fault["since"]) == (True, first["since"])
        assert fault["findings"][0]["acknowledged"]["note"] == "Ada, order 17"
        subscriber.expect("/update")
        assert signed(broker.url, "repaired", *target).code == 0
        subscriber.expect("/event", state="learning")
        subscriber.expect("/fault", muted_until=None)


def test_accept_learns_anew_and_keeps_the_age(signed, broker, subscriber, tmp_path):
    with AgentProcess(tmp_path, broker.url, {"fan": simulated()}, **TRUSTING):
        age_s = subscriber.expect("/telemetry", seq=20)["start_s"]
        assert "name one --device" in signed(broker.url, "accept", "--group", "all").err
        subscriber.messages.clear()
        assert signed(broker.url, "accept", "--device", "line3").code == 0
        subscriber.expect("/event", lambda e: e["previous"]["state"] == "learning", state="healthy")
        lives = wait_for(lambda: subscriber.payloads("/life"))
        assert min(life["running_s"] for life in lives) > age_s


def test_push_fails_unless_the_device_confirms(signed, broker, tmp_path):
    result = signed(broker.url, "push", tmp_path / "new.gwm", "--device", "away", "--timeout", 0.2)
    assert (result.code, result.out) == (1, "")
    with Running(Device("away", broker.url, tmp_path, [])):
        assert (
            "trusts no key"
            in signed(broker.url, "push", tmp_path / "new.gwm", "--device", "away").err
        )


@pytest.mark.parametrize("distrustful", [None, 2])
def test_a_roll_out_stops_at_the_first_failed_stage(
    signed, broker, subscriber, tmp_path, distrustful
):
    keys = [[tmp_path / "plant.pub"], [generate_keys(tmp_path / "other")[1]]]
    devices = [
        Device(f"d{n}", broker.url, tmp_path, keys[n == distrustful], groups=["hall"])
        for n in range(8)
    ]
    with Running(*devices, outsider := Device("x", broker.url, tmp_path, keys[0])):
        for name in ("x", *(f"d{n}" for n in range(8))):
            subscriber.expect(f"/{name}/update")
        options = ("--group", "hall", "--stages", "1,50%", "--soak", 0.2)
        result = signed(broker.url, "push", tmp_path / "new.gwm", *options)
    updated = [device.model_name == "new" for device in (*devices, outsider)]
    if distrustful is None:
        assert (result.code, updated) == (0, [True] * 8 + [False])
    else:
        assert (
            "stopped at 1 of 8 devices: d2 refused" in result.err
            or "stopped at 4 of 8" in result.err
        )
        assert updated[0]
        assert not any(updated[4:])


def test_the_shipped_acl_keeps_a_device_to_its_own_topics(signed, tmp_path, monkeypatch, caplog):
    if shutil.which("mosquitto_passwd") is None:
        pytest.skip("Mosquitto is not installed")
    users = ("line3", "line4", "workstation", "gateway")
    (tmp_path / "passwords").write_text("".join(f"{user}:hunter2\n" for user in users))
    subprocess.run(["mosquitto_passwd", "-U", tmp_path / "passwords"], check=True)
    shipped = (CONFIGS / "mosquitto.conf").read_text().splitlines()
    settings = [
        line for line in shipped if not line.startswith(("listener", "certfile", "keyfile"))
    ]
    text = "\n".join(settings).replace(
        "/etc/mosquitto/gearwatch.acl", str(CONFIGS / "gearwatch.acl")
    )
    broker = Mosquitto(
        tmp_path, text.replace("/etc/mosquitto/gearwatch.passwords", f"{tmp_path}/passwords")
    )
    monkeypatch.setitem(os.environ, "SECRET", "hunter2")
    mqtt = {"url": broker.url, "username": "line3", "password_env": "SECRET"}
    outputs = {"sparkplug": {"group": "plant1"}, "home_assistant": {}}
    with (
        broker,
        Subscriber(broker.port, "spBv1.0/#", credentials=("gateway", "hunter2")) as scada,
        plant.gateway(tmp_path, "", mqtt=mqtt | {"username": "gateway"}, **outputs),
        Subscriber(broker.port, credentials=("workstation", "hunter2")) as office,
        Subscriber(broker.port, "#", credentials=("line4", "hunter2")) as neighbour,
        AgentProcess(tmp_path, "", {"fan": simulated()}, mqtt=mqtt, **TRUSTING),
    ):
        office.expect("line3/fan/fault")
        push = ("push", tmp_path / "new.gwm", "--device", "line3", "--password-env", "SECRET")
        assert signed(broker.url, *push, "--username", "workstation").code == 0
        assert "Not authorized" in signed(broker.url, *push, "--username", "line4").err
        neighbour.client.publish("gearwatch/line3/fan/event", '{"forged": 1}', 1).wait_for_publish()
        office.expect("/fault", state="healthy")
        wait_for(lambda: any("/DBIRTH/" in message.topic for message in list(scada.messages)))
    assert "ACL" not in caplog.text
    assert neighbour.messages == []
    assert not any("forged" in event for event in office.payloads("/event"))


def test_kills_during_updates_lose_no_event_and_no_model(tmp_path):
    outcome = kill_repeatedly(tmp_path, kills=4, rng=random.Random(0))
    assert (outcome["failed starts"], outcome["events missing"], outcome["unknown models"]) == (
        0,
        0,
        0,
    )
    assert outcome["events"] > 0


def test_a_command_that_its_sender_has_given_up_is_not_carried_out(
    signed, broker, subscriber, tmp_path
):
    device, held = Device("line3", broker.url, tmp_path, [tmp_path / "plant.pub"]), []
    receive = device.updater.receive
    device.updater.receive = lambda mail: held.append(mail) if mail.payload else receive(mail)
    with Running(device, judging=False):
        subscriber.expect("/update")
        while not held:  # on a busy machine, it may give up before it sends anything
            assert signed(broker.url, "repaired", "--device", "line3", "--timeout", 0.4).code == 1
        receive(held[0])
        assert "too late" in subscriber.expect("/step", step="refused")["reason"]
    assert device.commands.mock_calls == []


def test_updates_reach_absent_devices_and_groups_under_the_rules_of_aws(
    signed, broker, subscriber, tmp_path, monkeypatch
):
    monkeypatch.setattr(updater, "_TURN_S", 0.1)
    monkeypatch.setattr(fleet, "_ROLL_CALL_S", 0.3)
    large = renamed_bundle("large", random.Random(0).randbytes(450_000).hex())
    (tmp_path / "large.gwm").write_bytes(large)
    groups = [f"hall{number}" for number in range(10)]
    with StrictBroker(broker.port) as aws, Subscriber(broker.port, KEPT_RELEASES) as kept:
        push = ("push", tmp_path / "large.gwm", "--device", "line3", "--asset", "pump")
        while not kept.messages:  # on a busy machine, it may give up before it has sent it all
            assert "did not confirm" in signed(aws.url, *push, "--timeout", 0.1).err
        device = Device("line3", aws.url, tmp_path, [tmp_path / "plant.pub"], groups=groups)
        with Running(device, judging=False):
            subscriber.expect("/step", step="active")
            assert device.model_name == "large"
            wait_for(lambda: signed(aws.url, "rollback", "--group", "hall9").code == 0)
    assert (device.model_name, aws.breaches) == ("built-in", 0)
    assert "refused" not in {step["step"] for step in subscriber.payloads("/step")}


def test_a_rollback_withdraws_the_release_that_the_broker_keeps(signed, broker, tmp_path):
    with Running(Device("line3", broker.url, tmp_path, [tmp_path / "plant.pub"]), judging=False):
        assert signed(broker.url, "push", tmp_path / "new.gwm", "--device", "line3").code == 0
        assert signed(broker.url, "rollback", "--device", "line3").code == 0
    with Subscriber(broker.port, "gearwatch-orders/#") as replacement:
        replacement.client.publish("gearwatch-orders/end", "1", 1)
        wait_for(lambda: replacement.payloads("/end"))
    assert not [m for m in replacement.messages if m.topic.endswith("all")]
