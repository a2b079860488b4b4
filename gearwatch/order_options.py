"""What the signed commands share: a key, a broker and a target."""

import argparse
from contextlib import AbstractContextManager
from pathlib import Path

from agent.messages.base import require_name
from export.rollout.configs import in_words
from export.rollout.fleet import Fleet, reach
from export.rollout.signing import load_private_key
from firmware_bridge.errors import InputError
from gearwatch.broker_options import add_broker_options, broker_settings
from gearwatch.options import add_number
from gearwatch.text import printable


def add_order_options(parser: argparse.ArgumentParser, timeout_s: float = 30.0) -> None:
    parser.add_argument("--key", type=Path, required=True, metavar="NAME.key")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--device", metavar="ID")
    target.add_argument("--group", metavar="NAME")
    parser.add_argument(
        "--asset", action="append", default=[], metavar="NAME", help="repeatable; default: all"
    )
    add_number(parser, "--timeout", default=timeout_s, metavar="S", help=f"default: {timeout_s:g}")
    add_broker_options(parser)


def add_stage_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stages",
        default="1,10%",
        metavar="LIST",
        help="how many of a group get it before the rest; default: 1,10%%",
    )
    meaning = "the wait between stages; default: 60"
    add_number(parser, "--soak", may_be_zero=True, default=60.0, metavar="S", help=meaning)


def show_changes(changes: dict[str, list[str]]) -> None:
    for line in in_words(changes):
        print(printable(line), flush=True)


def reach_target(arguments: argparse.Namespace) -> AbstractContextManager[Fleet]:
    try:
        require_name(arguments.group if arguments.device is None else arguments.device)
    except ValueError as error:
        raise InputError(str(error)) from error
    return reach(broker_settings(arguments), load_private_key(arguments.key), arguments.device)
