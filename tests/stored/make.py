"""Keeps what this release stores, for later ones to open: python -m tests.stored.make NAME

Run it whenever a format's version rises. A NAME that starts with `gateway` keeps the gateway's
store, and any other the files of the agent and the dashboard. Never change or remove an earlier
folder.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from export.rollout.signing import generate_keys
from gearwatch import cli
from tests.dashboards import Dashboard, publish
from tests.machines import QUICK_TRAINING, Machine, simulated, write_data_set
from tests.processes import AgentProcess, Mosquitto, Subscriber, wait_for


def run(*words):
    assert cli.main(list(map(str, words))) == 0


def make(folder, kept):
    (folder / "quick.yaml").write_text(json.dumps(QUICK_TRAINING))
    table, bundle = write_data_set(folder, Machine(), "train", seconds=6), kept / "site.gwm"
    run("train", table, "-o", bundle, "--config", folder / "quick.yaml")
    key = generate_keys(folder / "plant")[0]
    pump = simulated(pace=5, faults=[{"fault": "outer_race", "start_s": 30}])
    settings = {
        "updates": {"trusted_keys": ["plant.pub"], "probation_s": 0, "probation_windows": 1},
        "captures": {"before_s": 1, "after_s": 0},
    }
    with Mosquitto(folder) as broker, Subscriber(broker.port) as subscriber:
        with AgentProcess(folder, broker.url, {"pump": pump}, **settings) as agent:
            with Dashboard(folder, broker.url) as dashboard:
                run("push", bundle, "--broker", broker.url, "--key", key, "--device", "line3")
                dashboard.expect("/asset?name=line3/pump", "capture?id=")
            broker.stop()
            outbox = folder / "state" / "outbox.db-wal"
            size = outbox.stat().st_size
            wait_for(lambda: outbox.stat().st_size > size + 100_000)
            agent.stop()
        heard = {
            "last_seq_sent": subscriber.payloads("/telemetry")[-1]["seq"],
            "fault": subscriber.payloads("/fault")[-1],
            "life": subscriber.payloads("/life")[-1],
        }
    (kept / "heard.json").write_text(json.dumps(heard, indent=1) + "\n")
    for name in ("state", "dashboard"):
        shutil.copytree(
            folder / name, kept / name, ignore=shutil.ignore_patterns("lock", "downloads")
        )


def make_gateway(folder, kept):
    """Every table has entries: the webhook has failed, and Sparkplug's host has been away."""
    from tests.gearwatch import plant

    with Mosquitto(folder) as broker, Subscriber(broker.port, "#") as sent, plant.Webhook() as hook:
        os.environ["HOOK_URL"] = hook.url
        sections = {
            "sparkplug": {"group": "plant1", "primary_host": "scada"},
            "home_assistant": {},
            "notify": [{"url_env": "HOOK_URL"}],
        }

        def is_told():
            publish(sent, "event", "line3/fan", id="1", state="warning")
            return hook.titles

        with plant.gateway(folder, broker.url, **sections):
            wait_for(is_told)
            publish(sent, "event", "line3/fan", id="2", state="healthy")
            publish(sent, "fault", "line3/fan", state="healthy")
            hook.expect("back to normal")
            hook.is_broken = True
            alarm = {"state": "alarm", "fault": "outer_race"}
            publish(sent, "event", "line3/pump", id="5", **alarm)
            publish(sent, "fault", "line3/pump", **alarm)
            sent.expect("line3/pump/state", state="alarm")
            wait_for(lambda: hook.refusals)
    shutil.copytree(folder / "gateway-state", kept / "gateway-state")


if __name__ == "__main__":
    target = Path(__file__).with_name(sys.argv[1])
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        (make_gateway if target.name.startswith("gateway") else make)(Path(scratch), target)
