import os
import socket
import threading
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from agent.live import source_reader
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.samples import Block
from firmware_bridge.sources.source import SensorSource
from tests import devices
from tests.machines import MOTOR, RATE_HZ, Machine, noise, simulated
from tests.processes import PATIENCE_S, AgentProcess, free_port, wait_for


def test_every_interface_gives_the_same_verdicts(built_in, broker, subscriber, tmp_path, c_bridge):
    machine = Machine()
    counts = devices.to_counts(np.hstack([machine.samples(2), machine.samples(4, "inner_race")]))
    playing = {
        "serial": devices.serial_bridge,
        "tcp": devices.tcp_bridge,
        "iio": devices.iio_device,
    }
    with ExitStack() as stack:
        assets = {
            name: MOTOR | {"source": stack.enter_context(device(counts, tmp_path, c_bridge))}
            for name, device in playing.items()
        }
        stack.enter_context(AgentProcess(tmp_path, broker.url, assets))
        for name in assets:
            subscriber.expect(f"{name}/telemetry", seq=6)
            subscriber.expect(f"{name}/fault", fault="inner_race")
    block = Block((counts * devices.G_PER_COUNT).astype(np.float32), RATE_HZ)
    expected = [
        (
            r.window.block.start_s,
            r.prediction.label,
            pytest.approx(r.prediction.confidence, abs=2e-4),
        )
        for r in Monitor(machine.asset, built_in).push(block)
    ]
    for name in assets:
        published = subscriber.payloads(f"{name}/telemetry")
        assert [(p["start_s"], p["label"], p["confidence"]) for p in published] == expected


def test_a_shared_bridge_is_awaited_lost_and_found_again_beside_a_working_asset(
    broker, subscriber, tmp_path
):
    port, machine = free_port(), Machine()
    counts = devices.to_counts(np.vstack([machine.samples(4), machine.samples(4, "outer_race")]))
    source = {"type": "tcp", "host": "127.0.0.1", "port": port}
    assets = {name: MOTOR | {"source": source | {"channels": [n]}} for n, name in enumerate("ab")}
    with AgentProcess(tmp_path, broker.url, assets | {"fan": simulated(pace=2)}):
        assert "cannot connect" in subscriber.expect("b/fault", state="sensor_fault")["reason"]
        for windows in (4, 8):
            with devices.tcp_bridge(counts, port=port):
                subscriber.expect("b/telemetry", seq=windows)
        subscriber.expect("b/fault", state="sensor_fault", fault="outer_race")
    assert {p["label"] for p in subscriber.payloads("/a/telemetry")} == {"healthy"}
    assert "sensor_fault" not in {p["state"] for p in subscriber.payloads("fan/fault")}


def test_lost_samples_are_published_and_cost_no_window(broker, subscriber, tmp_path):
    counts = devices.to_counts(Machine().samples(2))
    with (
        devices.iio_device(counts, tmp_path, missing=range(500, 540)) as source,
        AgentProcess(tmp_path, broker.url, {"pump": {"source": source}}),
    ):
        subscriber.expect("/status", dropped_samples=40, sample_rates_hz={"pump": RATE_HZ})
        assert subscriber.expect("/telemetry", seq=1)["start_s"] == 0


def test_between_snapshots_a_flat_channel_shows_after_one_second(built_in):
    monitor = Monitor(AssetSettings(snapshot_every_s=600), built_in)
    monitor.push(Block(noise(), RATE_HZ))
    assert monitor.check_signal(silent_s=0) is None
    monitor.push(Block(0 * noise(), RATE_HZ, RATE_HZ))
    assert monitor.check_signal(silent_s=0).reason == "channel 0 is flat"


def test_a_silent_source_is_a_fault_once_the_time_passed_in_is_long(built_in):
    monitor = Monitor(AssetSettings(), built_in)
    assert monitor.check_signal(silent_s=1, source_problem="unplugged") is None
    verdict = monitor.check_signal(silent_s=6, source_problem="unplugged")
    assert (verdict.state, verdict.reason) == ("sensor_fault", "unplugged")


def test_a_stream_too_broken_for_any_window_is_a_fault(built_in):
    monitor = Monitor(AssetSettings(), built_in)
    for number in range(12):
        assert (monitor.check_signal(silent_s=0) is None) == (number <= 10)
        monitor.push(Block(noise(shape=(1, 6400)), RATE_HZ, number * RATE_HZ))


class Flood(SensorSource):
    def blocks(self, stop):
        for number in range(10**6):
            if stop.wait(0.001):
                return
            yield Block(np.zeros((1, 100), np.float32), 1000, 100 * number)


def test_the_queue_is_bounded_and_counts_what_it_sheds(monkeypatch):
    monkeypatch.setattr(source_reader, "_QUEUED_S", 0.25)
    stop = threading.Event()
    reader = source_reader.SourceReader(Flood(), stop, threading.Event())
    reader.start()
    wait_for(lambda: reader.shed_samples)
    stop.set()
    reader.join(PATIENCE_S)
    waiting = reader.arrivals()
    assert len(waiting) <= 4
    assert waiting[0].block.first_sample == reader.shed_samples


def test_systemd_hears_of_readiness_progress_and_the_stop(broker, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0gearwatch-test-{os.getpid()}")
        systemd.settimeout(PATIENCE_S)
        agent = AgentProcess(tmp_path, broker.url, {"fan": simulated()})
        agent.start(env=os.environ | {"NOTIFY_SOCKET": f"@gearwatch-test-{os.getpid()}"})
        try:
            assert [systemd.recv(99) for _ in range(3)] == [
                b"READY=1",
                b"WATCHDOG=1",
                b"WATCHDOG=1",
            ]
        finally:
            assert agent.stop() == 0
        assert b"STOPPING=1" in iter(lambda: systemd.recv(99), None)


def test_samples_at_a_misstated_rate_are_not_passed_on(monkeypatch):
    clock, stop = SimpleNamespace(time=time.time, monotonic=time.monotonic), threading.Event()

    class HalfAsFast(SensorSource):
        def blocks(self, stop):
            for number in range(60):
                clock.monotonic = partial(float, number / 10)
                yield Block(np.zeros((1, 50), np.float32), 1000, 50 * number)
            clock.said = reader.problem

    monkeypatch.setattr(source_reader, "time", clock)
    reader = source_reader.SourceReader(HalfAsFast(), stop, threading.Event())
    reader.start()
    reader.join(PATIENCE_S)
    assert "stated as 1000 Hz, but it measures about 500 Hz" in clock.said
    assert reader.sample_rate_hz == pytest.approx(500)
    assert reader.heard_at < 2.5
