"""`gearwatch gateway`."""

import argparse
import asyncio
import signal
from functools import partial
from pathlib import Path

from firmware_bridge.settings import load_settings
from gearwatch.gateway.config import GatewayConfig
from gearwatch.gateway.service import serve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="GATEWAY.yaml")


def run(arguments: argparse.Namespace) -> None:
    asyncio.run(_serve_until_stopped(load_settings(GatewayConfig, arguments.config)))


async def _serve_until_stopped(config: GatewayConfig) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    await serve(config, stop, partial(print, flush=True))
