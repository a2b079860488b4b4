"""What the signed commands share: a key, a broker and a target."""

import argparse
from contextlib import AbstractContextManager
from pathlib import Path

from agent.messages.base import require_name
from export.rollout.fleet import Fleet, reach
from export.rollout.signing import load_private_key
from firmware_bridge.errors import InputError
from gearwatch.broker_options import add_broker_options, broker_settings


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


def reach_target(arguments: argparse.Namespace) -> AbstractContextManager[Fleet]:
    try:
        require_name(arguments.group if arguments.device is None else arguments.device)
    except ValueError as error:
        raise InputError(str(error)) from error
    return reach(broker_settings(arguments), load_private_key(arguments.key), arguments.device)
