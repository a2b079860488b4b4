"""`gearwatch watch`."""

import argparse
import math
import time

from agent.delivery.link import connected
from gearwatch.broker_options import add_broker_options, broker_settings
from gearwatch.fleet.state import SUBSCRIPTIONS
from gearwatch.fleet.terminal_view import follow
from gearwatch.options import add_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_number(
        parser, "--seconds", may_be_zero=True, default=math.inf, metavar="N", help="then stop"
    )
    add_broker_options(parser)


def run(arguments: argparse.Namespace) -> None:
    with connected(broker_settings(arguments), SUBSCRIPTIONS) as client:
        end = time.monotonic() + arguments.seconds
        follow(client, lambda _: time.monotonic() < end)
