"""`gearwatch demo`: a simulated gearbox, the real agent, a real broker and the dashboard."""

import argparse
import logging
import math
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from agent.delivery.link import connected
from agent.delivery.settings import MqttSettings
from agent.live.config import AgentConfig
from agent.live.service import Agent
from export.rollout.signing import generate_keys, load_private_key
from firmware_bridge.settings import parse_settings
from gearwatch.broker_options import add_broker_options, broker_settings
from gearwatch.fleet.state import SUBSCRIPTIONS, FleetState
from gearwatch.fleet.terminal_view import follow
from gearwatch.options import add_number

_USUAL_S = 40.0
# This much signal is played, at whatever pace fits it into the demo's time.
_STORY_S = 200.0
# A computer that cannot keep that pace gets up to this much longer to show the fault.
_OVERTIME_S = 120.0
_LEARNING_S = 30.0
# The routine capture is taken then, so that there is a sound one to compare with.
_SETTLING_S = 40.0
_FAULT = {"fault": "outer_race", "component": "input.drive_end", "start_s": 55, "grow_s": 130}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_number(
        parser,
        "--seconds",
        metavar="N",
        help=f"default: {_USUAL_S:g}, and in a terminal on until Ctrl-C",
    )
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="the dashboard's; default: any"
    )
    add_broker_options(parser, default="an embedded one")


def run(arguments: argparse.Namespace) -> None:
    from gearwatch.dashboard.server import DashboardSettings, serving

    story_s = _USUAL_S if arguments.seconds is None else arguments.seconds
    stays = arguments.seconds is None and sys.stdout.isatty() and sys.stdin.isatty()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("agent").setLevel(logging.WARNING)
    with ExitStack() as stack:
        mqtt = stack.enter_context(_broker(arguments))
        client = stack.enter_context(connected(mqtt, SUBSCRIPTIONS))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        private, public = generate_keys(folder / "demo")
        dashboard = DashboardSettings(
            mqtt,
            folder / "dashboard",
            port=arguments.port,
            key=load_private_key(private),
            comes_back=False,
        )
        print(f"The dashboard is at {stack.enter_context(serving(dashboard))}", flush=True)
        logging.info(
            "A gearbox runs sound, then the outer race of its drive-end bearing spalls.%s\n"
            "To follow it yourself: mosquitto_sub -h %s -p %d -v -t 'gearwatch/demo/+/fault'\n",
            " Ctrl-C ends it." * stays,
            *mqtt.address,
        )
        # Loading the simulator takes seconds, which must not come out of the story's time.
        import_module("firmware_bridge.simulation.simulator")
        config = _config(mqtt, folder / "state", public, pace=_STORY_S / story_s)
        agent = Agent(parse_settings(AgentConfig, config, "the demo"))
        running = stack.enter_context(ThreadPoolExecutor(1)).submit(agent.run)
        stack.callback(agent.stop)
        end = math.inf if stays else time.monotonic() + story_s
        with suppress(KeyboardInterrupt):
            follow(client, lambda fleet: not (running.done() or _is_over(fleet, end)))
    running.result()


def _is_over(fleet: FleetState, end: float) -> bool:
    gearbox = fleet.assets.get("demo/gearbox")
    is_shown = gearbox and gearbox.fault and gearbox.fault.fault == _FAULT["fault"]
    return time.monotonic() >= end + (0 if is_shown else _OVERTIME_S)


def _broker(arguments: argparse.Namespace) -> AbstractContextManager[MqttSettings]:
    if arguments.broker:
        return nullcontext(broker_settings(arguments))
    from gearwatch.embedded_broker import embedded_broker

    return embedded_broker()


def _config(mqtt: MqttSettings, state_dir: Path, key: Path, pace: float) -> dict[str, Any]:
    source = {"type": "simulated", "pace": pace, "faults": [_FAULT | {"severity": 1.0}]}
    gearbox = {
        "source": source,
        "rpm": 1780,
        "drivetrain": [
            {"shaft": "input", "bearings": {"drive_end": "6205"}},
            {"shaft": "output", "from": "input", "teeth": "31:78", "bearings": {"load": "6207"}},
        ],
        "delays": {"learning_s": _LEARNING_S, "settling_s": _SETTLING_S},
        "limits": {"alarm_rise_db": 9, "failed_rise_db": 13},
    }
    return {
        "device": "demo",
        "state_dir": state_dir,
        "mqtt": mqtt,
        "updates": {"trusted_keys": [key]},
        "assets": {"gearbox": gearbox},
    }
