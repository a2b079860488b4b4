"""`gearwatch run`."""

import argparse
import gc
import signal
import threading
from pathlib import Path

from agent.live.config import AgentConfig
from agent.live.service import Agent
from firmware_bridge.settings import load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="AGENT.yaml")


def run(arguments: argparse.Namespace) -> None:
    # A closed terminal must not end the monitoring. SIG_IGN would pass on to a pipe's command.
    signal.signal(signal.SIGHUP, lambda *_: None)
    agent = Agent(load_settings(AgentConfig, arguments.config), arguments.config)
    signal.signal(signal.SIGHUP, lambda *_: agent.reload())
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler interrupts the main thread, which may hold the very lock that `stop` takes.
        signal.signal(number, lambda *_: threading.Thread(target=agent.stop).start())
    gc.freeze()  # each full collection would otherwise walk all that the imports have made
    agent.run()
