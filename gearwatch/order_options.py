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
from gearwatch.terminal import plain


def add_order_options(parser: argparse.ArgumentParser, timeout_s: float = 30.0) -> None:
    parser.add_argument("--key", type=Path, required=True, metavar="NAME.key")
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--device", metavar="ID")
    target.add_argument("--group", metavar="NAME")
    parser.add_argument(
        "--asset", action="append", default=[], metavar="NAME", help="repeatable; default: all"
    )
    parser.add_argument(
        "--timeout", type=float, default=timeout_s, metavar="S", help=f"default: {timeout_s:g}"
    )
    add_broker_options(parser)


def add_stage_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stages", default="1,10%", metavar="LIST", help="a group's, before all; default: 1,10%%"
    )
    parser.add_argument(
        "--soak", type=float, default=60.0, metavar="S", help="between stages; default: 60"
    )


def show_changes(changes: dict[str, list[str]]) -> None:
    for line in in_words(changes):
        print(plain(line).plain, flush=True)


def reach_target(arguments: argparse.Namespace) -> AbstractContextManager[Fleet]:
    try:
        require_name(arguments.group if arguments.device is None else arguments.device)
    except ValueError as error:
        raise InputError(str(error)) from error
    return reach(broker_settings(arguments), load_private_key(arguments.key), arguments.device)
