"""A month on a quick clock through agent, gateway and dashboard, with outages and updates."""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks.common import Usage, print_table
from export.rollout.signing import generate_keys
from tests.dashboards import Dashboard
from tests.fleet import renamed_bundle
from tests.gearwatch import plant
from tests.machines import MOTOR, RATE_HZ, Machine
from tests.processes import AgentProcess, Mosquitto, Subscriber, free_port

DAY_S = 86_400
OUTAGE_S = 3
STORE_MB = 10
DAYS_A_ROW = 5


def write_cycle(path):
    """Twenty minutes: sound running, a stop, and a fault that comes and goes."""
    machine = Machine()
    parts = [machine.samples(900), machine.samples(120, rpm=0), machine.samples(180, "outer_race")]
    np.save(path, np.concatenate(parts, axis=1).T)


def disk_mb(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def allocated_mb(folder, pid):
    """The median of the last ten seconds."""
    return np.median(np.loadtxt(folder / f"{pid}.allocated")[-20:]) / 1e6


def start_clock(folder, speed):
    """For every process that is started from now on."""
    here = Path(__file__).parent
    os.environ["PYTHONPATH"] = f"{here / 'soak_clock'}{os.pathsep}{here.parent}"
    os.environ["SOAK_CLOCK"] = json.dumps([started := time.time(), speed, str(folder)])
    os.environ["PYTHONMALLOC"] = "malloc"
    return lambda: (time.time() - started) * speed / DAY_S


def live_a_day(folder, broker, day):
    def command(*words):
        target = ("--broker", broker.url, "--key", folder / "plant.key", "--device", "line3")
        subprocess.run([sys.executable, "-m", "gearwatch", *words, *target], check=True, stdout=2)

    (folder / "next.gwm").write_bytes(renamed_bundle(f"day{day}"))
    with Subscriber(broker.port, "gearwatch/+/+/telemetry") as subscriber:
        signal_days = subscriber.expect("/telemetry")["start_s"] / DAY_S
    command("push", folder / "next.gwm")
    command("capture", "-o", folder / f"day{day}.wav")
    if day % 3 == 0:
        command("rollback")
    broker.stop()
    time.sleep(OUTAGE_S)
    broker.start()
    return signal_days


def soak(folder, stack, count, speed):
    broker, hook = map(stack.enter_context, (Mosquitto(folder), plant.Webhook()))
    generate_keys(folder / "plant")
    write_cycle(folder / "cycle.npy")
    source = {"type": "replay", "file": "cycle.npy", "sample_rate_hz": RATE_HZ, "loop": True}
    pump = MOTOR | {"source": source | {"pace": speed}, "snapshot_every_s": 40}
    pump["delays"] = {"clear_windows": 5}
    # Small limits are reached in the first days, so any later growth would be a leak.
    settings = {"outbox_mb": STORE_MB, "captures": {"store_mb": STORE_MB}}
    settings["updates"] = {"trusted_keys": ["plant.pub"]}
    outputs = {name: {"listen": free_port()} for name in ("prometheus", "modbus", "opcua")}
    outputs["modbus"]["assets"] = ["line3/pump"]
    outputs |= {"sparkplug": {"group": "plant1"}, "home_assistant": {}, "state_dir": "gateway"}
    outputs["notify"] = [plant.destination(folder, hook.url)]

    days_gone = start_clock(folder, speed)
    agent = AgentProcess(folder, broker.url, {"pump": pump}, **settings)
    stack.enter_context(agent.start(stderr=subprocess.DEVNULL))
    config = plant.write_config(folder, broker.url, **outputs)
    gateway = stack.enter_context(plant.gateway_process(config))
    dashboard = stack.enter_context(Dashboard(folder, broker.url, "--captures-mb", STORE_MB))
    kept = {
        "Agent": (agent.process.pid, folder / "state"),
        "Gateway": (gateway.pid, folder / "gateway"),
        "Dashboard": (dashboard.process.pid, dashboard.folder),
    }
    for day in range(1, count + 1):
        signal_days = live_a_day(folder, broker, day)
        while True:
            for span in ("day", "month"):
                assert dashboard.ask(f"/asset?name=line3/pump&span={span}").status == 200
            plant.get(outputs["prometheus"]["listen"], "/metrics")
            if days_gone() >= day:
                break
            time.sleep(5)
        for who, (pid, own) in kept.items() if day == 2 or day % DAYS_A_ROW == 0 else ():
            usage = Usage.of(pid)
            sizes_mb = allocated_mb(folder, pid), usage.memory_mb, disk_mb(own)
            clocks = f"{days_gone():.1f}", f"{signal_days:.1f}"
            yield [*clocks, who, *(f"{mb:.1f}" for mb in sizes_mb), usage.open_files, usage.threads]
    yield [f"{len(hook.messages)} notifications"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--speed", type=float, default=2000, help="of the clock")
    arguments = parser.parse_args()
    header = ["Day", "Days of signal", "", "Allocated, MB", "Resident", "Disk", "Files", "Threads"]
    with tempfile.TemporaryDirectory() as scratch:
        with ExitStack() as stack:
            print_table(header, soak(Path(scratch), stack, arguments.days, arguments.speed))
        with closing(sqlite3.connect(Path(scratch, "dashboard/history.db"))) as history:
            spans = "SELECT step_s, count(DISTINCT bucket) FROM points GROUP BY step_s"
            print_table(["Step of the history, s", "Points"], history.execute(spans))


if __name__ == "__main__":
    main()
