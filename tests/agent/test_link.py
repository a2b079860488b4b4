import json
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from agent.delivery.connection import Identity
from agent.delivery.link import BrokerLink, connected
from agent.delivery.message_store import Lane
from agent.delivery.outbox import Outbox
from agent.delivery.settings import MqttSettings
from firmware_bridge.errors import InputError
from firmware_bridge.settings import parse_settings
from tests.machines import simulated
from tests.processes import AgentProcess, FlakyLink, Mosquitto, Subscriber, wait_for


@contextmanager
def sending(url, count, **settings):
    outbox = Outbox()
    for number in range(count):
        outbox.put(Lane.TELEMETRY, "gearwatch/d/a/telemetry", json.dumps({"seq": number}).encode())
    link = BrokerLink(MqttSettings(url=url, **settings), Identity("d"), outbox, print)
    link.flush()
    link.start()
    try:
        yield link
    finally:
        link.close(0.2)


def first_arrivals(subscriber, last):
    subscriber.expect("/telemetry", seq=last)
    return list(dict.fromkeys(payload["seq"] for payload in subscriber.payloads("/telemetry")))


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_backlog_arrives_in_order_through_a_link_that_falls_silent(broker, subscriber, protocol):
    with FlakyLink(broker.port) as flaky:
        flaky.budget_bytes = 20_000
        with sending(flaky.url, 1500, protocol=protocol, keepalive_s=1) as link:
            wait_for(lambda: flaky.budget_bytes < 0 and link.problem)
            assert 0 < link.outbox.backlog < 1500
            flaky.budget_bytes = float("inf")
            assert first_arrivals(subscriber, 1499) == list(range(1500))
            wait_for(lambda: link.outbox.backlog == 0)


def test_the_agent_starts_with_no_broker_and_loses_nothing_across_its_restarts(tmp_path):
    broker = Mosquitto(
        tmp_path, f"allow_anonymous true\npersistence true\npersistence_location {tmp_path}/"
    )
    with broker.start() and Subscriber(broker.port, session="historian") as subscriber:
        broker.stop()
        with AgentProcess(tmp_path, broker.url, {"fan": simulated(pace=20)}):
            wait_for((tmp_path / "state/asset-fan.json").exists)
            for _ in range(2):
                with broker:
                    heard = len(subscriber.payloads("/telemetry"))
                    wait_for(lambda: len(subscriber.payloads("/telemetry")) > heard + 30)  # noqa: B023
    numbers = first_arrivals(subscriber, 31)
    assert numbers == list(range(1, len(numbers) + 1))
    assert [event["state"] for event in subscriber.payloads("/event")][:2] == [
        "learning",
        "healthy",
    ]


def test_a_message_too_large_for_the_broker_holds_up_no_other(tmp_path):
    limited = Mosquitto(
        tmp_path, "allow_anonymous true\nmax_packet_size 1000\nmax_inflight_messages 2"
    )
    with limited, Subscriber(limited.port) as subscriber, sending(limited.url, 50) as link:
        link.outbox.put(Lane.EVENTS, "gearwatch/d/a/event", bytes(2000))
        link.flush()
        assert first_arrivals(subscriber, 49) == list(range(50))
        wait_for(lambda: link.refused_topics == {"gearwatch/d/a/event": "Packet too large"})


def test_it_steps_down_for_a_broker_without_mqtt_5():
    pytest.importorskip("amqtt")
    from gearwatch.embedded_broker import embedded_broker

    with embedded_broker() as old, sending(old.url, 3) as link:
        wait_for(lambda: link.outbox.backlog == 0)
        with connected(MqttSettings(url=old.url), ("gearwatch/+/status",)) as client:
            assert client.link.ready.is_set()


def test_a_large_fleets_retained_states_all_arrive_under_mosquittos_defaults(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nmax_queued_messages 1000") as broker:
        mqtt, heard = MqttSettings(url=broker.url), []
        with connected(mqtt, ("done",)) as fleet:
            for number in range(2500):
                fleet.link.outbox.set_state(f"gearwatch/d{number}/status", b"{}")
            fleet.link.outbox.set_state("done", b"{}")
            fleet.link.flush()
            wait_for(lambda: list(fleet.messages(0.1)))
        with connected(mqtt, ("gearwatch/+/status",)) as client:
            wait_for(lambda: heard.extend(client.messages(0.1)) or len(heard) == 2500)


@pytest.fixture
def certificates(tmp_path):
    if shutil.which("openssl") is None:
        pytest.skip("OpenSSL is not installed")
    for name in ("broker", "device", "stranger"):
        request = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        )
        files = ["-keyout", tmp_path / f"{name}.key", "-out", tmp_path / f"{name}.pem"]
        names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*request.split(), *files, *names], check=True, capture_output=True)
    return tmp_path


def test_tls_verifies_the_broker_and_presents_a_client_certificate(certificates):
    folder = certificates
    broker = Mosquitto(
        folder,
        f"cafile {folder}/device.pem\ncertfile {folder}/broker.pem\nkeyfile {folder}/broker.key\n"
        "require_certificate true\nuse_identity_as_username true",
    )
    url = broker.url.replace("mqtt", "mqtts")
    own = {"cert_file": folder / "device.pem", "key_file": folder / "device.key"}
    with broker:
        with sending(url, 100, ca_file=folder / "broker.pem", **own) as link:
            wait_for(lambda: link.outbox.backlog == 0)
        for wrong in (
            MqttSettings(url=url, ca_file=folder / "stranger.pem", **own),
            MqttSettings(url=url, **own),
            MqttSettings(
                url=url.replace("127.0.0.1", "localhost"), ca_file=folder / "broker.pem", **own
            ),
        ):
            with pytest.raises(InputError, match="CERTIFICATE_VERIFY_FAILED"), connected(wrong, ()):
                pass


def test_a_password_in_the_url_is_refused_and_not_repeated():
    with pytest.raises(InputError, match="password_file") as refusal:
        parse_settings(MqttSettings, {"url": "mqtt://me:hunter2@127.0.0.1"}, "agent.yaml")
    assert "hunter2" not in str(refusal.value)
