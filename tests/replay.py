"""Replays recordings through the commands and a live agent, and collects every payload.

It uses only the command line and MQTT, so it runs against any release. After a change of behaviour
that is meant, keep the new payloads with: python -m tests.replay [--data FOLDER]
"""

import argparse
import contextlib
import csv
import gzip
import io
import json
import re
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from gearwatch import cli
from tests.machines import GEARBOX, MOTOR, RATE_HZ, Machine, noise, tone, write_table
from tests.processes import AgentProcess, Mosquitto, Subscriber, wait_for

KEPT = Path(__file__).with_name("replays")
SITE_MODEL = Path(__file__).with_name("stored") / "formats-01" / "site.gwm"
# These follow the clock, the machine's load or a random number.
IGNORED = {
    *("time", "uptime_s", "since", "valid_until", "muted_until", "load", "backlog", "last_number"),
    *("id", "capture", "stream", "session", "sha256", "file", "runtime", "runtime_reason"),
}
QUICK = {"learning_s": 0, "learning_windows": 10, "change_s": 4, "clear_windows": 5}


def lines_of(*words):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert cli.main([str(word) for word in words]) == 0
    return [json.loads(line) for line in output.getvalue().splitlines() if line[:1] == "{"]


def comparable(value):
    """Ignored fields keep only their type, and ids that serve as keys or values go."""
    if isinstance(value, list):
        return list(map(comparable, value))
    if isinstance(value, dict):
        return {
            name: type(item).__name__
            if name in IGNORED
            else comparable(list(item.values()) if name == "orders" else item)
            for name, item in value.items()
        }
    return re.sub(r"^[0-9a-f]{16}$", "ID", value) if isinstance(value, str) else value


def simulated_assets():
    """Each asset's settings and samples. Together they give every kind of evidence and state."""

    def story(asset, *parts, seed=1):
        machine = Machine(asset, seed)
        return np.hstack([gain * machine.samples(*part) for gain, *part in parts])

    sound, tracked = (1, 12), Machine(GEARBOX)
    stopped = noise(rms=4e-4, shape=(1, 4 * RATE_HZ))
    geared = tracked.samples(8, ("broken_tooth", "output.gear_70"))
    pulses = 5.0 * (tracked.simulator.turns % 1 < 0.2)
    strokes = np.tile(np.repeat([0.0, 3.0, 2.0, 0.0], [3000, 1000, 5000, 6000]), 4)[None]
    clipped = story(MOTOR, (1, 5))
    return {
        "named": (GEARBOX, story(GEARBOX, sound, (1, 5, "inner_race"), (1, 5, "misalignment"))),
        "louder": (MOTOR, np.hstack([story(MOTOR, sound), stopped, story(MOTOR, sound, (9, 16))])),
        "hum": ({}, np.hstack([story(MOTOR, sound), clipped + tone(4500, 0.9, seconds=5)] * 2)),
        "zones": (MOTOR | {"machine_class": "medium_rigid"}, story(MOTOR, (1, 5, "imbalance"))),
        "undeclared": ({"rpm": MOTOR["rpm"]}, story(MOTOR, (1, 5, "inner_race"))),
        "sensor": (MOTOR, np.hstack([clipped.clip(-0.5, 0.5), 0 * stopped, np.nan * stopped])),
        "tachometer": (GEARBOX | {"tachometer": {"channel": 1}}, np.vstack([geared, pulses])),
        "snapshots": (MOTOR | {"snapshot_every_s": 3}, story(MOTOR, (1, 14, "ball"))),
        "strokes": ({"trigger": {"level": 1}}, strokes),
        "shape": ({"rpm": MOTOR["rpm"], "model": SITE_MODEL}, story(MOTOR, (1, 6, "outer_race"))),
        "trained": (
            MOTOR | {"model": SITE_MODEL},
            np.hstack([story(MOTOR, (1, 3), (1, 4, "outer_race")), 500 * stopped, clipped]),
        ),
    }


def live(folder, assets):
    """What is queued arrives whole. Of a retained state, only the last is sure to be seen."""
    lines_of("keygen", "-o", folder / "plant")
    with Mosquitto(folder) as broker, Subscriber(broker.port) as subscriber:
        target = ("--broker", broker.url, "--key", folder / "plant.key", "--device", "line3")
        updates = {"trusted_keys": ["plant.pub"]}
        with AgentProcess(folder, broker.url, assets, updates=updates, runtime="cpu") as agent:
            for name in assets:
                subscriber.expect(f"/{name}/fault", reason="the source has ended")
            first = ("--asset", next(iter(assets)))
            lines_of("push", SITE_MODEL, "--shadow", *target, *first)
            for command in ("rollback", "mute"):
                lines_of(command, *target, *first)
            subscriber.expect("/fault", lambda fault: fault["muted_until"])
            online = subscriber.payloads("/status")[-1]
            agent.stop()
            wait_for(lambda: not subscriber.payloads("/status")[-1]["online"])
    heard = defaultdict(list, online=[online])
    for message in subscriber.messages:
        kind = message.topic.split("/")[-1]
        if kind in ("event", "telemetry", "capture", "step"):
            heard[message.topic].append(json.loads(message.payload))
        elif kind in ("fault", "status", "update"):
            heard[message.topic] = [json.loads(message.payload)]
    return dict(sorted(heard.items()))


def replayed(file, rate_hz, **source):
    source |= {"type": "replay", "file": file, "sample_rate_hz": rate_hz, "pace": 0}
    return {"source": source, "delays": QUICK}


def simulated_replay(folder):
    assets, said = {}, {}
    for name, (settings, samples) in simulated_assets().items():
        file, described = folder / f"{name}.npy", folder / f"{name}.yaml"
        # A file with NaN is refused, so the largest values stand in for them.
        np.save(file, np.nan_to_num(samples, nan=1e30).astype(np.float32).T)
        assets[name] = settings | replayed(file, RATE_HZ)
        described.write_text(json.dumps({k: v for k, v in settings.items() if k != "model"}))
        options = ("--rate", RATE_HZ, "--model", settings.get("model", "built-in"), "--json")
        said[f"analyze {name}"] = lines_of("analyze", file, "--asset", described, *options)
    machine, row = Machine(), {"sample_rate_hz": RATE_HZ, **MOTOR}
    severities = [0] * 34 + list(np.linspace(0.5, 1, 16))
    life = [machine.samples(1, "outer_race", severity=severity).T for severity in severities]
    np.save(folder / "life.npy", life)
    lives = write_table(folder / "lives.csv", [row | {"file": "life.npy", "interval_s": 600}])
    said["life replay"] = lines_of("life", "replay", lives)
    table = write_table(folder / "table.csv", [row | {"file": "trained.npy"}])
    said["predict"] = lines_of("predict", SITE_MODEL, table)
    return comparable(said | live(folder, assets))


def real_replay(folder, data, every=10):
    """One in `every` of each data set's recordings, and of the shortest lives' snapshots."""
    assets, said = {}, {}
    for table in sorted(data.glob("*/all.csv")):
        for row in list(csv.DictReader(table.read_text().splitlines()))[::every]:
            file, name = table.parent / row["file"], f"{table.parent.name}-{row['file']}"
            settings = {"rpm": float(row["rpm"])} if row.get("rpm") else {}
            settings |= {key: row[key] for key in ("bearing", "teeth") if row.get(key)}
            if orders := {key: row[key] for key in ("bpfo", "bpfi", "bsf", "ftf") if row.get(key)}:
                settings["bearing"] = orders
            (folder / "asset.yaml").write_text(json.dumps(settings))
            options = ("--rate", row["sample_rate_hz"], "--asset", folder / "asset.yaml", "--json")
            said[f"analyze {name}"] = lines_of("analyze", file, *options)
            if settings.get("rpm", 0) >= 600:  # a slower shaft's window would not fit
                assets[name] = settings | replayed(file, row["sample_rate_hz"], end_s=4)
    table = min(data.glob("lives/*.csv"), key=lambda path: path.stat().st_size)
    said[f"life replay {table.stem}"] = lines_of("life", "replay", table)[:: every * every]
    return comparable(said | live(folder, assets))


def kept(name):
    return json.loads(gzip.decompress((KEPT / f"{name}.json.gz").read_bytes()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="replay the recordings of docs/benchmarks.md")
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        payloads = real_replay(folder, data.resolve()) if data else simulated_replay(folder)
    content = gzip.compress(json.dumps(payloads, indent=1).encode(), mtime=0)
    (KEPT / f"{'real' if data else 'simulated'}.json.gz").write_bytes(content)


if __name__ == "__main__":
    main()
