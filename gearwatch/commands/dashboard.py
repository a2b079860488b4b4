"""`gearwatch dashboard`."""

import argparse
import signal
import time
from contextlib import suppress
from pathlib import Path

from export.rollout.signing import load_private_key
from firmware_bridge.text_files import read_text_file
from gearwatch.broker_options import add_broker_options, broker_settings
from gearwatch.options import add_number, given


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", metavar="ADDRESS", help="default: 127.0.0.1")
    parser.add_argument("--port", type=int, metavar="N", help="0 picks one; default: 8050")
    parser.add_argument("--token-file", type=Path, metavar="FILE", help="needed beyond loopback")
    parser.add_argument(
        "--key", type=Path, metavar="NAME.key", help="to acknowledge, mute, capture and more"
    )
    parser.add_argument(
        "--data-dir",
        type=Path,
        default="dashboard",
        metavar="FOLDER",
        help="history, captures and their labels; default: dashboard",
    )
    add_number(parser, "--captures-mb", metavar="N", help="default: 2000")
    parser.add_argument(
        "--no-catch-up",
        action="store_true",
        help="the broker drops what it has kept for this dashboard, and keeps no more",
    )
    add_broker_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from gearwatch.dashboard.server import DashboardSettings, serving

    options = given(
        host=arguments.host,
        port=arguments.port,
        token=arguments.token_file and read_text_file(arguments.token_file, limit_mb=1).strip(),
        key=arguments.key and load_private_key(arguments.key),
        captures_mb=arguments.captures_mb,
        comes_back=not arguments.no_catch_up,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = DashboardSettings(broker_settings(arguments), arguments.data_dir, **options)
    with serving(settings) as address, suppress(KeyboardInterrupt):
        print(f"The dashboard is at {address}", flush=True)
        while True:
            time.sleep(3600)
