"""A month of signal at full speed through the agent and the dashboard, with outages and updates."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import Usage, print_table
from export.rollout.signing import generate_keys
from tests.dashboards import Dashboard
from tests.fleet import renamed_bundle
from tests.machines import MOTOR, RATE_HZ, Machine
from tests.processes import AgentProcess, Mosquitto, Subscriber

DAY_S = 86_400
OUTAGE_S = 15
STORE_MB = 10
DAYS_A_ROW = 5


def write_cycle(path):
    """Twenty minutes: sound running, a stop, and a fault that comes and goes."""
    machine = Machine()
    parts = [machine.samples(900), machine.samples(120, rpm=0), machine.samples(180, "outer_race")]
    np.save(path, np.concatenate(parts, axis=1).T)


def signal_s(broker):
    with Subscriber(broker.port, "gearwatch/+/+/telemetry") as subscriber:
        return subscriber.expect("/telemetry")["start_s"]


def disk_mb(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def days(folder, broker, agent, dashboard, count):
    def command(*words):
        target = ("--broker", broker.url, "--key", folder / "plant.key", "--device", "line3")
        subprocess.run(
            [sys.executable, "-m", "gearwatch", *words, *target], check=True, capture_output=True
        )

    started = time.monotonic()
    for day in range(1, count + 1):
        (folder / "next.gwm").write_bytes(renamed_bundle(f"day{day}"))
        signal_s(broker)
        command("push", folder / "next.gwm")
        command("capture", "-o", folder / f"day{day}.wav")
        if day % 3 == 0:
            command("rollback")
        broker.stop()
        time.sleep(OUTAGE_S)
        broker.start()
        while signal_s(broker) < day * DAY_S:
            assert dashboard.ask("/asset?name=line3/pump").status == 200
            time.sleep(2)
        if day in (1, 2) or day % DAYS_A_ROW == 0:
            cells = [day, f"{(time.monotonic() - started) / 60:.1f}"]
            for process, kept in (
                (agent.process, folder / "state"),
                (dashboard.process, dashboard.folder),
            ):
                usage = Usage.of(process.pid)
                cells += [
                    f"{usage.memory_mb:.0f}",
                    usage.open_files,
                    usage.threads,
                    f"{disk_mb(kept):.1f}",
                ]
            yield cells


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    count = parser.parse_args().days
    with tempfile.TemporaryDirectory() as scratch, Mosquitto(Path(scratch)) as broker:
        folder = Path(scratch)
        generate_keys(folder / "plant")
        write_cycle(folder / "cycle.npy")
        source = {
            "type": "replay",
            "file": "cycle.npy",
            "sample_rate_hz": RATE_HZ,
            "loop": True,
            "pace": 0,
        }
        # Small limits are reached in the first days, so any later growth would be a leak.
        limits = {"outbox_mb": STORE_MB, "captures": {"store_mb": STORE_MB}}
        assets, updates = {"pump": MOTOR | {"source": source}}, {"trusted_keys": ["plant.pub"]}
        agent = AgentProcess(folder, broker.url, assets, updates=updates, **limits)
        with (
            Dashboard(folder, broker.url, "--captures-mb", STORE_MB) as dashboard,
            agent.start(stderr=subprocess.DEVNULL),
        ):
            measures = ["MB", "files", "threads", "disk, MB"]
            header = [
                "Day",
                "Minutes",
                *(f"{who}: {m}" for who in ("Agent", "Dashboard") for m in measures),
            ]
            print_table(header, days(folder, broker, agent, dashboard, count))


if __name__ == "__main__":
    main()
