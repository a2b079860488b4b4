"""Killing an agent at random moments while it raises events and takes models and configs."""

import json
import shutil
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np

from agent.delivery.settings import MqttSettings
from agent.messages.orders import Order
from export.rollout import configs
from export.rollout.config_file import read_config
from export.rollout.fleet import reach
from export.rollout.signing import cut_release, generate_keys, load_private_key
from tests.fleet import renamed_bundle
from tests.machines import MOTOR, RATE_HZ, Machine, simulated
from tests.processes import PATIENCE_S, AgentProcess, Mosquitto, Subscriber, wait_for


def stored_payloads(folder):
    """Read from a copy, so that it is the agent that has to recover the real file."""
    shutil.rmtree(folder / "copy", ignore_errors=True)
    shutil.copytree(folder / "state", folder / "copy", ignore=shutil.ignore_patterns("models"))
    with closing(sqlite3.connect(folder / "copy/outbox.db")) as database:
        return {payload for (payload,) in database.execute("SELECT payload FROM events")}


def kill_repeatedly(folder, kills, rng):
    # A sensor that drops out every other second makes an event of every window.
    np.save(folder / "a.npy", np.hstack([Machine().samples(1), np.zeros((1, RATE_HZ))]))
    source = {
        "type": "replay",
        "file": "a.npy",
        "sample_rate_hz": RATE_HZ,
        "loop": True,
        "pace": 100,
    }
    private, public = generate_keys(folder / "killer")
    stored, names, failed_starts = set(), {"built-in"}, 0
    with Mosquitto(folder) as broker, Subscriber(broker.port) as subscriber:
        settings = {"updates": {"trusted_keys": [public]}}
        agent = AgentProcess(folder, broker.url, {"fan": MOTOR | {"source": source}}, **settings)

        def sessions():
            return len({report["session"] for report in subscriber.payloads("/update")})

        with reach(MqttSettings(url=broker.url), load_private_key(private), "line3") as fleet:
            for number in range(kills):
                known = sessions()
                with agent.start(stderr=subprocess.DEVNULL).process:
                    starting = number > 0 and rng.random() < 0.15
                    if not starting:
                        wait_for(lambda: sessions() > known or agent.process.poll())  # noqa: B023
                    names.add(f"model{number}")
                    release, pieces = cut_release(renamed_bundle(f"model{number}"))
                    target = {"number": fleet.next_number(), "devices": ["line3"]}
                    fleet.send(Order(action="activate", release=release, **target), pieces)
                    time.sleep(rng.uniform(0, 1.0 if starting else 0.45))
                    failed_starts += agent.process.poll() is not None
                    agent.kill()
                stored |= stored_payloads(folder)
        known = sessions()
        with agent:
            wait_for(lambda: sessions() > known)
            # A stop allows the backlog only a moment. What never comes is counted below.
            with suppress(AssertionError):
                wait_for(lambda: stored <= {m.payload for m in list(subscriber.messages)})
            agent.stop()
        subscriber.expect("/status", reason="stopped")
    heard = {message.payload for message in subscriber.messages}
    models = {fault["model"].partition("@")[0] for fault in subscriber.payloads("/fault")}
    problems = {
        problem for s in subscriber.payloads("/status") for problem in s.get("problems", [])
    }
    numbers = {payload["seq"] for payload in subscriber.payloads("/telemetry")}
    return {
        "kills": kills,
        "failed starts": failed_starts + len(problems - {"fan: channel 0 is flat"}),
        "events": len({event["id"] for event in subscriber.payloads("/event")}),
        "events missing": len(stored - heard),
        "telemetry missing": max(numbers) - len(numbers),
        "models that ran": len(models),
        "unknown models": len(models - names),
    }


def numbered_assets(number):
    """Each config changes two assets, and adds or removes a third."""
    asset = simulated(pace=1) | {"limits": {"alarm_rise_db": 16 + number}}
    return dict.fromkeys(["fan", "pump", "spare"][: 2 + number % 2], asset)


def numbered_push(folder, number):
    (folder / "sent.yaml").write_text(json.dumps({"assets": numbered_assets(number)}))
    return configs.ConfigPush(*read_config(folder / "sent.yaml", "line3", []), timeout_s=PATIENCE_S)


def kill_while_configuring(folder, kills, rng):
    """After each kill, the next run is asked which config it has: one that would change nothing."""
    private, public = generate_keys(folder / "killer")
    found = Counter({"kills": kills, "old": 0, "new": 0, "neither": 0})
    old, new, session = numbered_push(folder, 0), None, None
    with (
        Mosquitto(folder) as broker,
        Subscriber(broker.port, "gearwatch/+/step") as subscriber,
        reach(MqttSettings(url=broker.url), load_private_key(private), "line3") as fleet,
    ):
        settings = {"updates": {"trusted_keys": [public]}}
        agent = AgentProcess(folder, broker.url, numbered_assets(0), **settings)

        def has(push):
            return configs.preview(fleet, push, ["line3"]) == {"line3": []}

        def has_restarted():
            report = fleet.reports.get("line3")
            return report and report.session != session and not fleet.offline

        for number in range(1, kills + 2):
            with agent.start(stderr=subprocess.DEVNULL):
                fleet.wait(has_restarted, PATIENCE_S)
                session = fleet.reports["line3"].session
                if new:
                    outcome = "new" if has(new) else "old" if has(old) else "neither"
                    steps = [(s["step"], s.get("config")) for s in subscriber.payloads("/step")]
                    was_active = ("active", new.config.id) in steps
                    found.update({outcome: 1, "active, then lost": was_active and outcome != "new"})
                    old = new if outcome == "new" else old
                if number > kills:
                    break
                # Taking a config lasts about as long as a preview, so the kills fall around that.
                new, began_at = numbered_push(folder, number), time.monotonic()
                has(new)
                took_s = time.monotonic() - began_at
                target = {"number": fleet.next_number(), "devices": ["line3"], "session": session}
                fleet.send(Order(action="configure", config=new.config, **target))
                time.sleep(rng.uniform(0, 1.5 * took_s))
    return dict(found)
