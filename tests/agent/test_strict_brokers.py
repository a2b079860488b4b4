"""Brokers that refuse by closing the connection, and agents that get in each other's way."""

import threading
from contextlib import contextmanager
from functools import partialmethod

import pytest

from agent.delivery import connection, link, refusals
from agent.delivery.message_store import Outgoing
from agent.live.config import AgentConfig
from agent.live.service import Agent
from firmware_bridge.settings import load_settings
from tests.machines import simulated
from tests.processes import PATIENCE_S, AgentProcess, Mosquitto, StrictBroker, Subscriber, wait_for

FAULTY = {"pump": simulated(pace=30, faults=[{"fault": "outer_race"}])}


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(link, "_RETRY_S", (0.02, 0.1))
    # These two waits end as soon as the broker has answered, so only a slow machine uses them up.
    monkeypatch.setattr(connection, "_GOODBYE_S", PATIENCE_S)
    monkeypatch.setattr(link.BrokerLink, "close", partialmethod(link.BrokerLink.close, PATIENCE_S))


@contextmanager
def running(folder, url, assets, **settings):
    folder.mkdir(exist_ok=True)
    agent = Agent(load_settings(AgentConfig, AgentProcess(folder, url, assets, **settings).config))
    thread = threading.Thread(target=agent.run)
    thread.start()
    try:
        yield agent
    finally:
        agent.stop()
        thread.join()


def expect_problem(subscriber, words):
    return subscriber.expect("/status", lambda status: words in str(status.get("problems")))


def wills(subscriber):
    return sum(s.get("reason") == "connection lost" for s in subscriber.payloads("/status"))


@pytest.mark.parametrize(
    ("limit", "protocol"), [("message_size_limit 32000", "5"), ("max_packet_size 32000", "3.1.1")]
)
def test_a_capture_that_is_too_large_leaves_the_device_online(
    tmp_path, monkeypatch, limit, protocol
):
    monkeypatch.setattr(refusals, "_RETRY_S", 0.2)
    broker = Mosquitto(tmp_path, f"allow_anonymous true\n{limit}")
    mqtt = {"url": broker.url, "protocol": protocol}
    with broker, Subscriber(broker.port) as subscriber:
        with running(tmp_path, "", FAULTY, mqtt=mqtt) as agent:
            status = expect_problem(subscriber, "waveform/0: it closes the connection")
            connections = agent._link.connections
            wait_for(lambda: agent._link.connections > connections + 2, "another try")
            subscriber.expect("/telemetry", seq=len(subscriber.payloads("/telemetry")) + 3)
        subscriber.expect("/status", reason="stopped")
    assert (len(status["problems"]), status["online"]) == (1, True)
    assert wills(subscriber) <= 1
    numbers = list(dict.fromkeys(payload["seq"] for payload in subscriber.payloads("/telemetry")))
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_forbidden_topic_waits_until_it_is_allowed(broker, subscriber, tmp_path, monkeypatch):
    monkeypatch.setattr(refusals, "_RETRY_S", 0.2)
    with StrictBroker(broker.port, b"/event") as strict, running(tmp_path, strict.url, FAULTY):
        expect_problem(subscriber, "pump/event: it closes")
        subscriber.expect("/capture")
        assert wills(subscriber) <= 1
        subscriber.messages.clear()
        strict.forbidden = b"nothing"
        subscriber.expect("/event", state="warning")
        subscriber.expect("/status", problems=[])
    assert subscriber.payloads("/event")[0]["state"] == "learning"


def test_a_status_that_is_too_large_is_sent_in_brief(tmp_path):
    broker = Mosquitto(tmp_path, "allow_anonymous true\nmax_packet_size 400")
    with broker, Subscriber(broker.port) as subscriber, running(tmp_path, broker.url, FAULTY):
        assert expect_problem(subscriber, "refuses the full status")["online"]


def test_one_failure_of_the_network_blames_no_message():
    known, message = refusals.Refusals(), Outgoing("a/b", b"1")
    for _ in range(3):
        known.note_closing([message], in_trial=False)
        known.note_closing([message], in_trial=True)
        known.note_answer(message, None)
    assert (known.reasons, known.wants_trial, known.is_safe(message)) == ({}, False, True)


def test_two_agents_of_one_name_both_say_so(broker, subscriber, tmp_path):
    def has_said_so(asset):
        statuses = [s for s in subscriber.payloads("/status") if asset in s.get("models", ())]
        return "another agent is also named line3" in str(statuses)

    with (
        running(tmp_path / "one", broker.url, {"fan": simulated(1)}),
        running(tmp_path / "two", broker.url, {"pump": simulated(1)}),
    ):
        wait_for(lambda: has_said_so("fan") and has_said_so("pump"))
