"""`gearwatch keygen`."""

import argparse
from pathlib import Path

from export.rollout.signing import generate_keys


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="NAME")


def run(arguments: argparse.Namespace) -> None:
    private, public = generate_keys(arguments.output)
    print(f"Keep {private} secret. List {public} under updates.trusted_keys on each device.")
