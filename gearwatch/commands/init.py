"""`gearwatch init`."""

import argparse
import json
import re
from importlib.resources import files
from pathlib import Path

from agent.live.config import AgentConfig
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.settings import parse_settings
from firmware_bridge.yaml_text import parse_yaml
from gearwatch.options import given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, nargs="?", default="agent.yaml", metavar="AGENT.yaml")
    parser.add_argument("--device", metavar="ID", help="this device's name in topics")
    parser.add_argument("--broker", metavar="URL")
    parser.add_argument("--state-dir", metavar="FOLDER")


def run(arguments: argparse.Namespace) -> None:
    if arguments.config.exists():
        raise InputError(f"{arguments.config} exists; edit it, or name another file")
    text = files("gearwatch").joinpath("example_agent.yaml").read_text(encoding="utf-8")
    values = given(device=arguments.device, url=arguments.broker, state_dir=arguments.state_dir)
    for key, value in values.items():
        old = re.search(rf"^ *{key}: (\S+)", text, re.MULTILINE)
        assert old is not None
        text = text[: old.start(1)] + json.dumps(value) + text[old.end(1) :]
    parse_settings(AgentConfig, parse_yaml(text), "options")
    write_atomically(arguments.config, text.encode())
    print(f"Wrote {arguments.config}, with a simulated gearbox. Describe your sensor and machine")
    print(f"in it, then: gearwatch doctor {arguments.config}")
