"""The wire decoder, the outbox, and updates, against a real Mosquitto on loopback."""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from agent.delivery.connection import Identity
from agent.delivery.link import BrokerLink
from agent.delivery.message_store import Lane
from agent.delivery.outbox import Outbox
from agent.delivery.settings import MqttSettings
from benchmarks.common import print_table
from export.rollout.signing import generate_keys
from firmware_bridge.wire.frames import BlockDecoder
from tests.devices import encoded
from tests.fleet import Device, Running, renamed_bundle
from tests.kills import kill_repeatedly, kill_while_configuring
from tests.machines import MOTOR, simulated
from tests.processes import AgentProcess, FlakyLink, Mosquitto, Subscriber

BACKLOG = 100_000
TOPIC = "gearwatch/d/a/telemetry"
FLEET = 500


def decoder(_folder):
    counts = np.random.default_rng(0).integers(-9999, 9999, (4, 2_000_000)).astype(np.int16)
    rows = []
    for samples in (32, 128, 512):
        wire, blocks = encoded(counts, per_frame=samples), BlockDecoder()
        started = time.process_time()
        for start in range(0, len(wire), 65_536):
            blocks.feed(wire[start : start + 65_536])
        rows.append([8 * samples, f"{len(wire) / 1e6 / (time.process_time() - started):.0f}"])
    print_table(["Payload bytes a frame", "Decoded to blocks, MB/s"], rows)


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def deliver(folder, name, mishap):
    """Queue a backlog with no broker; `mishap` strikes once a third of it has been sent."""
    persistent = f"allow_anonymous true\npersistence true\npersistence_location {folder}/"
    broker, outbox = Mosquitto(folder, persistent), Outbox(folder / f"{name}.db")
    memory_mb = [resident_mb()]
    for number in range(BACKLOG):
        outbox.put(Lane.TELEMETRY, TOPIC, str(number).encode().ljust(1000))
        if number % 64 == 0:
            outbox.commit()
    outbox.commit()
    listen = [
        "mosquitto_sub",
        "-p",
        str(broker.port),
        "-h",
        "127.0.0.1",
        "-t",
        TOPIC,
        "-q",
        "1",
        "-c",
        "-i",
        name,
    ]
    with broker, FlakyLink(broker.port) as flaky, (folder / name).open("w+") as heard:
        subprocess.run([*listen, "-E"], check=True)
        url = flaky.url if mishap is fall_silent else broker.url
        link = BrokerLink(MqttSettings(url=url, keepalive_s=2), Identity("d"), outbox, print)
        with subprocess.Popen(listen, stdout=heard) as listener:
            started = time.perf_counter()
            link.start()
            while outbox.backlog:
                time.sleep(0.1)
                link.flush()
                memory_mb.append(resident_mb())
                if mishap and outbox.backlog < 2 * BACKLOG / 3:
                    mishap = mishap(broker, flaky)
            seconds = time.perf_counter() - started
            time.sleep(2)
            listener.terminate()
        link.close()
    numbers = list(dict.fromkeys(map(int, (folder / name).read_text().split())))
    in_order = numbers == list(range(BACKLOG))
    return [name, in_order, f"{BACKLOG / seconds:.0f}", f"{max(memory_mb) - memory_mb[0]:.0f}"]


def restart_broker(broker, _flaky):
    broker.stop()
    broker.start()


def fall_silent(_broker, flaky):
    flaky.budget_bytes = 0
    time.sleep(1)
    flaky.budget_bytes = float("inf")


def backlog(folder):
    mishaps = {"undisturbed": None, "broker-restart": restart_broker, "silent-link": fall_silent}
    rows = [deliver(folder, *pair) for pair in mishaps.items()]
    print_table(
        ["100,000 messages of 1 kB", "All, in order", "A second", "Memory growth, MB"], rows
    )


def kills(folder):
    outcome = kill_repeatedly(folder, 200, random.Random(0))
    print_table(list(outcome), [outcome.values()])


def config_kills(folder):
    outcome = kill_while_configuring(folder, 100, random.Random(0))
    print_table(list(outcome), [outcome.values()])


def write_model(folder):
    bundle = renamed_bundle(f"m{time.time():.0f}", random.randbytes(130_000).hex())
    (folder / "m.gwm").write_bytes(bundle)
    return "push", folder / "m.gwm"


def write_config(folder):
    pump = MOTOR | {"bearing": "6206", "limits": {"alarm_rise_db": 12}}
    (folder / "sent.yaml").write_text(json.dumps({"assets": {"pump": pump}}))
    return "configure", folder / "sent.yaml"


def timed(*words):
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "gearwatch", *words], capture_output=True, text=True
    )
    said = result.stderr if result.returncode else result.stdout
    return f"{time.perf_counter() - started:.1f}", said.splitlines()[-1]


def updates(folder):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    (key, public), rows = generate_keys(folder / "plant"), []
    has_taken = {
        write_model: lambda device: device.model_name != "built-in",
        write_config: lambda device: device.assets.configs["pump"].limits.alarm_rise_db == 12,
    }
    with Mosquitto(folder) as broker, Subscriber(broker.port, "gearwatch/+/update") as subscriber:
        signed = ("--broker", broker.url, "--key", key)
        with AgentProcess(
            folder, broker.url, {"pump": simulated(1)}, updates={"trusted_keys": [public]}
        ):
            subscriber.expect("line3/update")
            for write in has_taken:
                words = (*write(folder), *signed, "--device", "line3")
                rows.append([words[0], "One live agent", *timed(*words), 1])
        for group, refusing in (("sound", ()), ("mixed", (30, 40, 300))):
            devices = [
                Device(
                    f"{group}{n:03}",
                    broker.url,
                    folder,
                    [] if n in refusing else [public],
                    groups=[group],
                )
                for n in range(FLEET)
            ]
            with Running(*devices, judging=False):
                for number in range(FLEET):
                    subscriber.expect(f"/{group}{number:03}/update")
                for write, check in has_taken.items():
                    words = (*write(folder), *signed, "--group", group, "--soak", "1")
                    outcome = timed(*words)
                    time.sleep(2)
                    target = f"{FLEET} devices, {len(refusing)} refusing"
                    rows.append([words[0], target, *outcome, sum(map(check, devices))])
    print_table(["Command", "To", "Whole command, s", "It says", "Devices updated"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (decoder, backlog, kills, config_kills, updates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    for chosen in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            parts[chosen](Path(scratch))
