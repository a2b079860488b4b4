"""The live agent, TCP in and Mosquitto out, from one sensor to more than it can keep up with."""

import argparse
import json
import math
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.common import Usage, print_table, quickly_trained
from export.rollout.signing import generate_keys
from tests.devices import frames_of, to_counts
from tests.machines import MOTOR, RPM, Machine
from tests.processes import AgentProcess, Mosquitto, Subscriber

RATE_HZ = 25_600
LOOP_S = 5
SENDS_A_SECOND = 50
TRIAXIAL = ("horizontal", "vertical", "axial")
THREE_STAGES = {
    "rpm_range": [900, 1800],
    "line_hz": 60,
    "drivetrain": [
        {"shaft": "motor", "poles": 4, "bearings": {"drive_end": "6309", "fan_end": "6207"}},
        {"shaft": "second", "from": "motor", "teeth": "23:61", "bearings": {"a": "6208"}},
        {"shaft": "third", "from": "second", "teeth": "19:53", "bearings": {"a": "6310"}},
        {"shaft": "output", "from": "third", "teeth": "21:47", "bearings": {"a": "6312"}},
    ],
    "points": {
        "motor": {"channels": dict(zip(TRIAXIAL, (0, 1, 2), strict=True))},
        "gearbox": {"channels": dict(zip(TRIAXIAL, (3, 4, 5), strict=True))},
    },
}


def stream(server, frames, distinct_s, seconds, sent_at):
    """In real time, noting when each send has left."""
    connection = server.accept()[0]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    started, sends = time.monotonic(), distinct_s * SENDS_A_SECOND
    per_send = len(frames) // sends
    for tick in range(seconds * SENDS_A_SECOND):
        offset, first = tick // sends * distinct_s * RATE_HZ, tick % sends * per_send
        wire = b"".join(
            frame._replace(first_sample=frame.first_sample + offset).encode()
            for frame in frames[first : first + per_send]
        )
        time.sleep(max(0, started + (tick + 1) / SENDS_A_SECOND - time.monotonic()))
        connection.sendall(wire)
        sent_at.append(time.monotonic())
    time.sleep(1)
    connection.close()


def frames_for(counts):
    per_frame = min(RATE_HZ // SENDS_A_SECOND, 2 ** int(math.log2(8192 / len(counts))))
    return frames_of(counts, per_frame, rate_hz=RATE_HZ)


def live_agent(
    folder, seconds, assets, channels_each=1, model=None, faults=(), machine=MOTOR, warm_up_s=6
):
    turning = Machine(machine | {"rpm": RPM, "rpm_range": None}, 1, RATE_HZ, channels_each)
    # Many assets share a short loop, to save memory. A slow shaft's long span would hear it repeat.
    distinct_s = LOOP_S if assets > 1 else warm_up_s + seconds
    signal = to_counts(turning.samples(distinct_s, *faults))
    counts = np.concatenate([np.roll(signal, RATE_HZ * n, axis=1) for n in range(assets)])
    frames, sent_at = frames_for(counts), []
    generate_keys(folder / "plant")
    with Mosquitto(folder) as broker, Subscriber(broker.port) as subscriber:
        server = socket.create_server(("127.0.0.1", 0))
        source = {"type": "tcp", "host": "127.0.0.1", "port": server.getsockname()[1]}
        learned = machine | {"delays": {"learning_s": 0, "learning_windows": 3}, "model": model}
        config = {
            f"a{n}": learned
            | {
                "source": source
                | {"channels": list(range(n * channels_each, (n + 1) * channels_each))}
            }
            for n in range(assets)
        }
        sender = threading.Thread(
            target=stream, args=(server, frames, distinct_s, warm_up_s + seconds, sent_at)
        )
        sender.start()
        agent = AgentProcess(folder, broker.url, config, updates={"trusted_keys": ["plant.pub"]})
        started = time.monotonic()
        with agent.start(stderr=subprocess.DEVNULL):
            while len(sent_at) < (warm_up_s + 0.9) * SENDS_A_SECOND:
                time.sleep(0.02)
            before = Usage.of(agent.process.pid)
            sender.join()
            after = Usage.of(agent.process.pid)
    heard = [m for m in subscriber.messages if m.topic.endswith("/telemetry")]
    ends_s = [json.loads(m.payload)["start_s"] + 1 for m in heard]
    delays_s = [
        m.timestamp - sent_at[math.ceil(end_s * SENDS_A_SECOND - 0.01) - 1]
        for m, end_s in zip(heard, ends_s, strict=True)
        if warm_up_s < end_s <= warm_up_s + seconds - 1
    ]
    statuses = [status for status in subscriber.payloads("/status") if status["online"]]
    return [
        f"{100 * after.share_since(before):.1f}",
        f"{after.peak_mb:.0f}",
        f"{1000 * np.quantile(delays_s, 0.99):.0f}",
        f"{len(delays_s)} of {(seconds - 1) * assets}",
        f"{statuses[-1]['dropped_samples']}"
        + ", says so" * any("shed" in p for s in statuses for p in s["problems"]),
        f"{heard[0].timestamp - started:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=30, help="for each row")
    parser.add_argument("--assets", type=int, nargs="*", default=[1, 64, 256, 384])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = Path(scratch) / "site.gwm"
        model.write_bytes(quickly_trained(Machine(rate_hz=RATE_HZ)))
        worst = {"model": model, "faults": ["outer_race"]}
        stages = {"assets": 1, "channels_each": 6, "machine": THREE_STAGES}
        runs = {str(count): {"assets": count} for count in arguments.assets} | {
            "1, trained model, faulty": {"assets": 1, **worst},
            "64, trained model, all faulty": {"assets": 64, **worst},
            "16 of 4 channels": {"assets": 16, "channels_each": 4},
            "Three stages, 6 channels": stages | {"warm_up_s": 30},
        }
        header = [
            "Assets",
            "% of a core",
            "MB",
            "Delay, ms",
            "Windows",
            "Samples shed",
            "First verdict, s",
        ]
        print_table(
            header,
            (
                [title, *live_agent(Path(tempfile.mkdtemp(dir=scratch)), arguments.seconds, **run)]
                for title, run in runs.items()
            ),
        )


if __name__ == "__main__":
    main()
