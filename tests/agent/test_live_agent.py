import signal
import subprocess
import sys

import numpy as np

from tests.machines import MOTOR, RATE_HZ, Machine, simulated
from tests.processes import CPU_RUNTIME, AgentProcess, Subscriber, wait_for


def test_a_trained_model_publishes_what_predict_says(site, broker, subscriber, tmp_path, gearwatch):
    source = {"type": "replay", "file": site.folder / "test_inner_race_a.npy", "pace": 2}
    asset = MOTOR | {"source": source | {"sample_rate_hz": RATE_HZ}, "model": site.path}
    with AgentProcess(tmp_path, broker.url, {"gearbox1": asset}):
        fault = subscriber.expect("line3/gearbox1/fault", fault="inner_race_a")
        subscriber.expect("/telemetry", seq=4)
        ended = subscriber.expect("/fault", state="sensor_fault")
    assert fault["model"] == site.model.id
    assert fault["time"] < fault["valid_until"]
    assert (ended["fault"], ended["reason"]) == ("inner_race_a", "the source has ended")
    predicted = [
        p for p in gearwatch("predict", site.path, site.test).lines if "inner" in p["file"]
    ]
    shared = ("start_s", "label", "confidence", "familiar")
    published = subscriber.payloads("/telemetry")
    assert [[p[k] for k in shared] for p in published] == [
        [p[k] for k in shared] for p in predicted
    ]


def test_a_growing_fault_is_caught_through_a_sighup_and_sigterm_stops_cleanly(
    broker, subscriber, tmp_path
):
    growing = simulated(
        faults=[{"fault": "outer_race", "start_s": 8, "grow_s": 4, "severity": 0.6}]
    )
    with AgentProcess(tmp_path, broker.url, {"pump": growing, "fan": simulated()}) as agent:
        subscriber.expect("/telemetry")
        agent.process.send_signal(signal.SIGHUP)
        subscriber.expect("pump/event", state="warning")
        subscriber.expect("/status", online=True, runtime=CPU_RUNTIME)
        assert agent.stop() == 0
    events = subscriber.payloads("pump/event")
    said = [(event["state"], event["fault"]) for event in events]
    assert said == [("learning", None), ("healthy", None), ("warning", "outer_race")]
    assert len({event["id"] for event in events}) == 3
    with Subscriber(broker.port) as late:
        late.expect("/status", online=False, reason="stopped")
        late.expect("pump/fault", fault="outer_race", code=4)
        late.expect("fan/fault", state="healthy", code=1)


def test_after_a_kill_the_will_is_sent_and_baseline_and_seq_go_on(broker, subscriber, tmp_path):
    with AgentProcess(tmp_path, broker.url, {"fan": simulated()}) as agent:
        subscriber.expect("/telemetry", seq=8)
        agent.kill()
        subscriber.expect("/status", online=False, reason="connection lost")
        last = subscriber.payloads("/telemetry")[-1]["seq"]
        agent.start()
        subscriber.expect("/telemetry", seq=last + 10)
    telemetry = subscriber.payloads("/telemetry")
    numbers = sorted({payload["seq"] for payload in telemetry})
    assert numbers == list(range(1, len(numbers) + 1))
    assert len({payload["id"] for payload in telemetry}) == len(numbers)
    # A kill between storing an event and saving the state repeats that event.
    states = list({event["id"]: event["state"] for event in subscriber.payloads("/event")}.values())
    assert states in (["learning", "healthy"], ["learning", "healthy", "healthy"])


def test_speed_and_load_come_from_topics(broker, subscriber, tmp_path):
    asset = simulated() | {"rpm_topic": "plc/speed", "load_topic": "plc/load"}
    subscriber.client.publish("plc/load", '{"value": 70}', retain=True)
    with AgentProcess(tmp_path, broker.url, {"fan": asset}):
        subscriber.expect("/telemetry", load_pct=70)
        subscriber.client.publish("plc/speed", "0")
        subscriber.expect("/status", lambda status: "says 0 rpm" in str(status["problems"]))
        subscriber.client.publish("plc/speed", "fast")
        subscriber.expect("/status", lambda status: "plc/speed" in str(status["problems"]))


def test_a_second_agent_may_not_share_the_state_folder(broker, subscriber, tmp_path, gearwatch):
    with AgentProcess(tmp_path, broker.url, {"fan": simulated()}) as agent:
        wait_for(lambda: subscriber.payloads("/status"))
        assert "another agent is using" in gearwatch("run", agent.config).err


def test_a_replay_shorter_than_a_window_is_refused_at_the_start(tmp_path, gearwatch):
    np.save(tmp_path / "a.npy", Machine().samples(0.5))
    source = {"type": "replay", "file": "a.npy", "sample_rate_hz": RATE_HZ, "loop": True}
    config = AgentProcess(tmp_path, "mqtt://127.0.0.1", {"fan": {"source": source}}).config
    assert "a.npy is too short to judge" in gearwatch("run", config).err


def test_the_device_commands_load_no_training_library(tmp_path):
    np.save(tmp_path / "a.npy", Machine().samples(1))
    script = (
        "import sys, gearwatch.cli, gearwatch.commands.run, gearwatch.commands.demo\n"
        f"gearwatch.cli.main(['analyze', r'{tmp_path / 'a.npy'}', '--rate', '12800'])\n"
        "print(sys.modules.keys() & {'torch', 'sklearn', 'pandas', 'matplotlib', 'onnx'})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
