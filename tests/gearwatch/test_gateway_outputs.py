"""What is particular to each output and input, with a real broker and made-up devices."""

import asyncio
import json
import math
import re
import shutil
import socket
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from firmware_bridge.errors import InputError
from gearwatch.gateway.store import Store
from tests.dashboards import message, publish
from tests.gearwatch import plant
from tests.gearwatch.plant import in_minutes
from tests.processes import PATIENCE_S, Subscriber, free_port, wait_for

for library in ("apprise", "prometheus_client", "pymodbus"):
    pytest.importorskip(library)
asyncua = pytest.importorskip("asyncua")
ua = asyncua.ua
pytestmark = pytest.mark.usefixtures("patient")


STORED = sorted(Path(__file__).parents[1].glob("stored/*/gateway-state"))


def become(subscriber, name, state, **fields):
    publish(subscriber, "fault", name, state=state, **fields)
    fields.pop("muted_until", None)
    publish(subscriber, "event", name, id=f"{name} {state}", state=state, **fields)


def wait_for_session(subscriber, hook):
    """Once an event has been told, the broker is keeping the gateway's events."""
    numbers = iter(range(10**6))

    def is_told():
        publish(subscriber, "event", "test/probe", id=str(next(numbers)), state="alarm")
        return hook.titles

    wait_for(is_told)


@pytest.fixture
def hook():
    with plant.Webhook() as listening:
        yield listening


@pytest.mark.parametrize("protocol", ["auto", "3.1.1"])
def test_news_outlives_a_failing_webhook_and_a_kill_and_no_event_is_missed_or_told_twice(
    broker, subscriber, hook, tmp_path, protocol
):
    notify, mqtt = (
        [plant.destination(tmp_path, hook.url)],
        {"url": broker.url, "protocol": protocol},
    )
    config = plant.write_config(tmp_path, broker.url, notify=notify, mqtt=mqtt)
    with plant.gateway_process(config, stderr=subprocess.PIPE) as process:
        wait_for_session(subscriber, hook)
        hook.is_broken = True
        become(subscriber, "line3/fan", "alarm")
        line = next(line for line in process.stderr if "cannot notify" in line)
        assert "secret-token" not in line
    become(subscriber, "line3/pump", "warning")
    become(subscriber, "line3/pump", "healthy")
    publish(subscriber, "event", "line3/pump", id="line3/pump warning", state="warning")
    refusals = hook.refusals
    with plant.gateway(tmp_path, broker.url, notify=notify, mqtt=mqtt):
        wait_for(lambda: hook.refusals > refusals)
        hook.is_broken = False
        hook.expect("back to normal")
    assert hook.titles[1:] == [
        "Alarm on line3/fan",
        "Warning on line3/pump",
        "line3/pump is back to normal",
    ]


def test_a_flood_is_one_summary_and_each_destination_gets_its_own_level(
    broker, subscriber, hook, tmp_path, monkeypatch
):
    monkeypatch.setattr("gearwatch.gateway.notify._FIRST_RETRY_S", 0.01)
    with plant.Webhook() as pager:
        notify = [plant.destination(tmp_path, hook.url)]
        notify += [plant.destination(tmp_path, pager.url, "pager", at_least="alarm")]
        with plant.gateway(tmp_path, broker.url, notify=notify):
            wait_for_session(subscriber, hook)
            pager.expect("test/probe")
        become(subscriber, "line3/muted", "alarm", muted_until=in_minutes(5))
        for number in range(100):
            event = {"id": str(number), "state": "warning" if number < 99 else "alarm"}
            subscriber.client.publish(*message("event", f"line3/fan{number}", **event), 1)
        publish(subscriber, "status", "line3", online=True)
        # The webhook refuses until the last event is in, so a stall cannot split the flood.
        hook.is_broken = True
        with plant.gateway(tmp_path, broker.url, notify=notify):
            pager.expect("fan99")
            refusals = hook.refusals
            wait_for(lambda: hook.refusals > refusals)
            hook.is_broken = False
            hook.expect("changes")
    assert hook.titles[1:] == ["100 changes: 1 alarm, 99 warning"]
    assert pager.titles[1:] == ["Alarm on line3/fan99"]


@pytest.mark.parametrize("stored", STORED, ids=lambda folder: folder.parent.name)
def test_a_gateway_goes_on_from_what_an_earlier_release_stored(
    stored, broker, hook, tmp_path, monkeypatch
):
    """`make_gateway` in tests/stored/make.py says what had happened."""
    shutil.copytree(stored, tmp_path / "gateway-state")
    with closing(Store(tmp_path / "gateway-state")) as store:
        session = f"{store.table('gateway')['id']}-events"
        number = store.table("sparkplug")["bdSeq"]
    # The broker has kept these under the gateway's id. Only the last is news.
    with Subscriber(broker.port, "gearwatch/+/+/event", session=session):
        pass
    with Subscriber(broker.port, "none") as sender:
        publish(sender, "event", "line3/fan", id="1", state="warning")
        publish(sender, "event", "line3/pump", id="3", state="alarm", fault="outer_race")
        publish(sender, "event", "line3/pump", id="4", state="healthy")
        publish(sender, "fault", "line3/pump", state="healthy")
    monkeypatch.setenv("HOOK_URL", hook.url)
    sections = {"sparkplug": {"group": "plant1"}, "home_assistant": {}}
    with (
        Subscriber(broker.port, "#") as heard,
        plant.gateway(tmp_path, broker.url, notify=[{"url_env": "HOOK_URL"}], **sections),
    ):
        hook.expect("back to normal")
        heard.expect("line3/fan/state", quality="stale")
        wait_for(lambda: any(b"outer_race" in m.payload for m in sparkplug_data(heard)))
    assert hook.titles == ["Alarm on line3/pump: outer race", "line3/pump is back to normal"]
    with closing(Store(tmp_path / "gateway-state")) as store:
        assert store.table("sparkplug")["bdSeq"] > number
        assert set(store.table("home assistant")) == {"line3/fan", "line3/pump"}


def sparkplug_data(subscriber):
    return [message for message in list(subscriber.messages) if "/DDATA/" in message.topic]


def test_sparkplug_keeps_to_its_host_its_numbers_and_marks_history(broker, subscriber, tmp_path):
    def sparkplug():
        settings = {"group": "plant1", "primary_host": "scada"}
        return plant.gateway(tmp_path, broker.url, sparkplug=settings)

    def history():
        return [m["values"] for m in host.of("DDATA") if m["historical"]]

    publish(subscriber, "fault", "line3/fan", state="healthy")
    with plant.SparkplugHost(broker.port) as host:
        with sparkplug():
            host.send("state online 2000")
            assert host.expect("NBIRTH")["values"] == {"bdSeq": 0, "Node Control/Rebirth": False}
            assert host.expect("DBIRTH")["values"]["rms_g"] is None
            host.send("state offline 1000")  # the will of an earlier session
            for number in range(260):
                late = message("telemetry", "line3/fan", ago_s=600, rms_g=[number])
                subscriber.client.publish(*late)
            publish(subscriber, "telemetry", "line3/fan", rms_g=[0.25])
            wait_for(lambda: len(history()) == 260 and host.values("line3:fan")["rms_g"] == 0.25)
            assert [m["seq"] for m in host.heard[1:]] == [n % 256 for n in range(263)]
            host.send("rebirth")
            assert (
                host.expect("NBIRTH", 2)["values"]["bdSeq"] == host.expect("NBIRTH", 2)["seq"] == 0
            )
            assert host.expect("DBIRTH", 2)["values"]["rms_g"] == 0.25
            host.send("state offline 2000")
            death = host.expect("NDEATH")
            assert (death["values"], death["seq"], death["qos"]) == ({"bdSeq": 0}, None, 1)
        publish(subscriber, "event", "line3/fan", id="1", ago_s=60, state="alarm")
        with sparkplug():
            assert len(host.of("NBIRTH")) == 2
            host.send("state online 3000")
            number = host.expect("NBIRTH", 3)["values"]["bdSeq"]
            wait_for(lambda: history()[-1].get("state") == "alarm")
            assert host.of("DDATA")[-1]["time_ms"] < 1000 * (time.time() - 59)
            assert host.values("line3:fan")["state"] == "healthy"
        wait_for(lambda: host.of("NDEATH")[-1]["values"] == {"bdSeq": number})
    assert number > 0


def test_modbus_has_its_map_takes_no_write_and_prometheus_and_home_assistant_let_an_asset_go(
    broker, subscriber, tmp_path
):
    port, metrics_port, text = free_port(), free_port(), 'a"} 1\\ {{ x }}'
    life = {"health": 0.5, "remaining_s": {"p10": 10, "p50": 20, "p90": 30}}
    sections = {
        "modbus": {"listen": port, "assets": ["line3/absent", "line3/fan"]},
        "prometheus": {"listen": metrics_port},
        "home_assistant": {"discovery_prefix": "ha"},
    }
    finding = {"component": text, "acknowledged": {"time": in_minutes(0)}}
    verdict = {"fault": "ball_007", "findings": [finding], "muted_until": in_minutes(5)}
    with Subscriber(broker.port, "ha/#") as ha, plant.gateway(tmp_path, broker.url, **sections):
        publish(subscriber, "life", "line3/fan", **life)
        publish(subscriber, "fault", "line3/fan", state="warning", **verdict)
        wait_for(lambda: plant.mbpoll(port, 30, 5) == [4, 1, 12, 1, 1])
        publish(subscriber, "telemetry", "line3/fan", rms_g=[1, 2], rpm=1780, load_pct=1e300)
        wait_for(lambda: plant.mbpoll(port, 38, 1, "3:float") == [2])
        floats = [0.5, 2, math.nan, math.nan, 1780, math.nan, 10, 20, 30]
        assert plant.mbpoll(port, 36, 9, "4:float") == pytest.approx(floats, nan_ok=True)
        assert plant.mbpoll(port, 30, 1, "4", 1) is plant.mbpoll(port, 60) is None
        assert plant.mbpoll(port, 0, 2) == [0, 0]
        assert r'component="a\"} 1\\ {{ x }}"' in plant.get(metrics_port, "/metrics")
        assert "{{ x }}" not in json.dumps(ha.expect("/config"))
        assert re.fullmatch(r"ha/device/[\w-]+/config", ha.messages[0].topic)
        subscriber.client.publish("ha/status", "online")
        wait_for(lambda: len(ha.payloads("/config")) == 2)
        subscriber.client.publish("gearwatch/line3/fan/fault", b"", 1, retain=True)
        wait_for(lambda: ha.messages[-1].payload == b"")
        assert plant.mbpoll(port, 30, 2) == [0, 0]
        assert 'asset="fan"' not in plant.get(metrics_port, "/metrics")


def test_modbus_answers_only_the_clients_that_are_listed(broker, tmp_path):
    from pymodbus.client import ModbusTcpClient

    modbus = {"listen": (port := free_port()), "assets": ["a/b"], "allow": ["127.0.0.2"]}
    with plant.gateway(tmp_path, broker.url, modbus=modbus):
        assert plant.mbpoll(port, 0) is None
        options = {"port": port, "source_address": ("127.0.0.2", 0), "timeout": PATIENCE_S}
        with ModbusTcpClient("127.0.0.1", **options) as client:
            assert client.read_input_registers(0, count=2, device_id=255).registers == [0, 0]


@pytest.mark.parametrize("section", ["prometheus", "modbus"])
def test_a_port_in_use_gets_a_plain_message(gearwatch, broker, tmp_path, section):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = {"listen": taken.getsockname()[1]}
        settings |= {"assets": ["a/b"]} if section == "modbus" else {}
        result = gearwatch(
            "gateway", plant.write_config(tmp_path, broker.url, **{section: settings})
        )
    assert result.code == 1
    assert f"change {section}.listen" in result.err


def test_a_url_that_is_missing_or_wrong_is_refused_and_not_repeated(broker, tmp_path, caplog):
    for entry in ({"url_env": "NOT_SET_HERE"}, plant.destination(tmp_path, "nothing://hunter2")):
        with (
            pytest.raises(InputError, match=r"not set|one URL") as refusal,
            plant.gateway(tmp_path, broker.url, notify=[entry]),
        ):
            pass
        assert "hunter2" not in str(refusal.value) + caplog.text


def certificate(folder, name):
    """By the command in the docs."""
    page = (plant.CONFIGS.parent / "docs" / "gateway.md").read_text()
    command = re.search(r"(?s)openssl req.*?\n(?=```)", page)[0].replace("gateway", name)
    plant.program("openssl")
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)
    return {"cert_file": folder / f"{name}.pem", "key_file": folder / f"{name}-key.pem"}


def test_opc_ua_with_certificates_lets_listed_clients_read_and_feeds_an_input(
    broker, subscriber, tmp_path
):
    own, scada, other = (certificate(tmp_path, name) for name in ("own", "scada", "other"))
    url, node = f"opc.tcp://127.0.0.1:{(port := free_port())}", "ns=2;s=line3/fan/rpm"
    opcua = own | {"listen": port, "client_cert_files": [scada["cert_file"]]}
    source = {"url": url, "node": "nsu=urn:gearwatch;s=line3/fan/rpm"} | scada
    source["server_cert_file"] = own["cert_file"]
    inputs = [{"topic": "plc/speed", "opcua": source, "scale": 0.5, "offset": 1, "every_s": 0.1}]

    async def connect(files):
        client = asyncua.Client(url, timeout=60, watchdog_intervall=60)
        if files:
            await client.set_security_string(
                "Basic256Sha256,SignAndEncrypt,{cert_file},{key_file}".format(**files)
            )
        return client

    async def use():
        for files in (None, other):
            with pytest.raises(ua.UaError):
                async with await connect(files):
                    pass
        async with await connect(scada) as client:
            rpm = await client.nodes.objects.get_child_from_string(
                "/2:gearwatch/2:line3/2:fan/2:rpm"
            )
            assert rpm.nodeid.to_string() == node
            with pytest.raises(ua.UaStatusCodeError):
                await rpm.write_value(1.0)
            with pytest.raises(ua.UaStatusCodeError):
                await client.nodes.objects.add_folder(2, "mine")
            assert await rpm.read_value() == 1780

    with Subscriber(broker.port, "plc/#") as plc:
        with plant.gateway(tmp_path, broker.url, opcua=opcua, inputs=inputs):
            publish(subscriber, "fault", "line3/fan", state="healthy")
            plc.expect("speed", lambda sent: "BadNoData" in sent.get("reason", ""), value=None)
            publish(subscriber, "telemetry", "line3/fan", rpm=1780)
            plc.expect("speed", value=891, quality="good")
            asyncio.run(use())
        plc.expect("speed", quality="bad", reason="the gateway is offline")


def test_modbus_inputs_are_typed_scaled_and_bad_when_in_doubt(broker, tmp_path):
    port, registers = free_port(), [0xFF9C, 0x44BB, 0x8000, 0x44BB, 0x7FC0, 0]
    sources = {
        "signed": ({"register": 0, "type": "int16"}, -10),
        "unsigned": ({"register": 0, "type": "uint16", "table": "input"}, 6543.6),
        "float": ({"register": 1, "type": "float32"}, 150),
        "swapped": ({"register": 2, "type": "float32", "word_order": "little"}, 150),
        "ambiguous": ({"register": 0}, "int16 or uint16"),
        "nan": ({"register": 4, "type": "float32"}, "finite"),
        "missing": ({"register": 40_001}, "counts from 0"),
    }
    drive = {"host": "127.0.0.1", "port": port}
    inputs = [
        {"topic": f"plc/{name}", "modbus": drive | modbus, "scale": 0.1, "every_s": 0.1}
        for name, (modbus, _) in sources.items()
    ]
    with (
        Subscriber(broker.port, "plc/#") as plc,
        plant.gateway(tmp_path, broker.url, inputs=inputs),
    ):
        for _ in range(2):
            plc.messages.clear()
            plc.expect("/signed", quality="bad", value=None)
            with plant.drive(port, registers):
                for name, (_, right) in sources.items():
                    if isinstance(right, str):
                        plc.expect(name, lambda m, r=right: r in m.get("reason", ""), quality="bad")
                    else:
                        plc.expect(f"/{name}", value=right, quality="good")
