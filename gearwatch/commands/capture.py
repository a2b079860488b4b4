"""`gearwatch capture`."""

import argparse
import time
from pathlib import Path

from agent.delivery.connection import Incoming
from agent.delivery.link import BrokerClient, connected
from agent.messages.asset import Capture, Waveform
from agent.messages.base import require_name
from export.rollout import stages
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError, OrderRefusedError
from gearwatch.broker_options import broker_settings
from gearwatch.fleet.waveforms import Assembler, capture_topics
from gearwatch.options import require_new_wav
from gearwatch.order_options import add_order_options, reach_target
from gearwatch.terminal import console, plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_order_options(parser, timeout_s=120.0)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE.wav",
        help="default: ASSET-ID.wav, for each asset",
    )
    parser.add_argument(
        "--id", metavar="ID", help="a stored one, from an event; default: a new one"
    )


def run(arguments: argparse.Namespace) -> None:
    device, output = arguments.device, arguments.output
    if arguments.group:
        raise InputError("waveforms are fetched from one device at a time; name a --device")
    if output:
        require_new_wav(output)
    deadline = time.monotonic() + arguments.timeout
    with reach_target(arguments) as fleet:
        assets = set(arguments.asset or fleet.assets_of(device))
        count = 1 if arguments.id else len(assets)
        if output and count > 1:
            raise InputError(f"-o takes one waveform; name an --asset: {', '.join(sorted(assets))}")
        topics = capture_topics(device)
        with connected(broker_settings(arguments), topics, news_only=topics) as client:
            fields = {"action": "capture", "assets": arguments.asset, "capture_id": arguments.id}
            order_id = stages.command(fleet, [device], arguments.timeout, **fields)[device]
            _receive(client, order_id, count, deadline, output)


def _receive(
    client: BrokerClient, order_id: str, count: int, deadline: float, output: Path | None
) -> None:
    assembler, received = Assembler(), set[str]()
    while len(received) < count:
        if time.monotonic() > deadline:
            raise OrderRefusedError(
                "the waveform did not arrive in time; a device sends its backlog first, so raise "
                "--timeout"
            )
        for message in map(Incoming.parsed, client.messages(0.2)):
            whole = isinstance(message, Capture | Waveform) and assembler.take(message)
            if whole and whole[0].order == order_id and whole[0].id not in received:
                _save(*whole, output)
                received.add(whole[0].id)


def _save(capture: Capture, wav: bytes, output: Path | None) -> None:
    try:
        path = output or Path(f"{require_name(capture.asset)}-{capture.id[:8]}.wav")
    except ValueError as error:
        raise InputError(f"{error}; name the file with -o") from error
    write_atomically(path, wav)
    speed = f", at {capture.rpm:g} rpm" if capture.rpm else ""
    summary = f"{capture.duration_s:.1f} s of {capture.owner} in g{speed}, {capture.state}"
    if capture.tachometer_channel is not None:
        summary += f"; channel {capture.tachometer_channel} holds the tachometer's pulses"
    console().print(plain(f"Wrote {path}: {summary}"), soft_wrap=True)
