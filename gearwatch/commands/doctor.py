"""`gearwatch doctor`. Each check says what it found, or raises with the remedy."""

import argparse
import os
import shutil
import subprocess
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import numpy as np

from agent.delivery.link import connected
from agent.delivery.message_store import Lane
from agent.live.config import AgentConfig, AssetConfig
from agent.live.service import outbox_limit_bytes
from agent.messages.base import rfc3339
from agent.messages.device import doctor_topic
from agent.messages.orders import MAX_ORDER_BYTES, order_topics
from agent.models.bundle import read_bundle
from agent.models.model import Model
from agent.monitoring.monitor import Monitor
from agent.runtimes.selection import ACCELERATORS, start_backend
from agent.settings import AssetSettings
from agent.updates.verification import load_public_key
from firmware_bridge.drivers.timeline import FASTEST_SENSOR, rate_problem, roughly
from firmware_bridge.errors import GearwatchError, InputError, SourceError
from firmware_bridge.samples import Block
from firmware_bridge.settings import load_settings
from firmware_bridge.sources.source import Source
from gearwatch.sampling import take
from gearwatch.terminal import console, plain

_SAMPLE_S = 3.0
_LONGEST_SAMPLE_S = 30.0
_ANSWER_S = 10.0
_DAY_S = 86_400
_TIMED_RUNS = 50


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, nargs="?", default="agent.yaml", metavar="AGENT.yaml")


def run(arguments: argparse.Namespace) -> int:
    config = load_settings(AgentConfig, arguments.config)
    passed = [
        _report("disk", partial(_check_disk, config)),
        _report("clock", _check_clock),
        _report("keys", partial(_check_keys, config), needed=bool(config.updates.trusted_keys)),
        _report("broker", partial(_check_broker, config)),
    ]
    for name in (*ACCELERATORS, "cpu"):
        check = partial(_check_runtime, config, name)
        passed.append(_report(f"runtime {name}", check, needed=name in ("cpu", config.runtime)))
    for name, asset in config.assets.items():
        passed.append(_report(f"asset {name}", partial(_check_signal, asset)))
    return 0 if all(passed) else 1


def _report(subject: str, check: Callable[[], str], needed: bool = True) -> bool:
    """Run one check and print its line. Returns False if it fails and is `needed`."""
    try:
        mark, result, passed = plain("ok  ", "green"), check(), True
    except GearwatchError as error:
        mark = plain("FAIL", "bold red") if needed else plain("note", "yellow")
        result, passed = str(error), not needed
    console().print(mark, plain(f"{subject}: {result}"), soft_wrap=True)
    return passed


def _check_disk(config: AgentConfig) -> str:
    state_dir = config.state_dir
    folder = next(path for path in (state_dir, *state_dir.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write to {folder}; change its owner, or state_dir")
    outbox = state_dir / "outbox.db"
    free = shutil.disk_usage(folder).free + (outbox.stat().st_size if outbox.exists() else 0)
    needed = outbox_limit_bytes(config)
    room = f"{free / 1e6:,.0f} MB free, and the outbox may need {needed / 1e6:,.0f} MB"
    if free < needed:
        raise InputError(f"{room}; free some, or lower outbox_mb or the telemetry rate")
    return room


def _check_clock() -> str:
    remedy = "verdicts would carry a wrong time; run: sudo timedatectl set-ntp true"
    now = rfc3339(datetime.now(timezone.utc))
    if time.time() < Path(__file__).stat().st_mtime - _DAY_S:
        raise InputError(f"{now} is before gearwatch was installed, so {remedy}")
    answer = ""
    with suppress(OSError, subprocess.TimeoutExpired):
        query = ["timedatectl", "show", "--property=NTPSynchronized", "--value"]
        answer = subprocess.run(query, capture_output=True, text=True, timeout=5).stdout.strip()
    if answer == "no":
        raise InputError(f"{now} is not synchronised, so {remedy}")
    return f"{now}, {'synchronised' if answer == 'yes' else 'not known to be synchronised'}"


def _check_keys(config: AgentConfig) -> str:
    trusted = [load_public_key(path) for path in config.updates.trusted_keys]
    if not trusted:
        raise InputError("none, so every update is refused; see gearwatch keygen")
    return f"{len(trusted)} trusted"


def _check_broker(config: AgentConfig) -> str:
    with connected(
        config.mqtt, tuple(order_topics(config.device, config.updates.groups))
    ) as client:
        link = client.link
        link.outbox.put(Lane.EVENTS, doctor_topic(config.device), b"{}".ljust(MAX_ORDER_BYTES))
        link.flush()
        deadline = time.monotonic() + _ANSWER_S
        while link.outbox.backlog and not link.refused_topics and time.monotonic() < deadline:
            time.sleep(0.02)
        if link.refused_topics or link.outbox.backlog:
            refusals = ", ".join(f"{name} ({why})" for name, why in link.refused_topics.items())
            remedy = "check its ACL, and that it allows messages of 64 kB"
            raise InputError(f"it does not take {refusals or 'messages'}; {remedy}")
    return f"{config.mqtt.url} takes this device's messages"


def _check_runtime(config: AgentConfig, name: str) -> str:
    backend, timings = start_backend(name, config.state_dir), []
    for path in {asset.model for asset in config.assets.values()}:
        for head, network in read_bundle(path).networks.items():
            running = backend.open(network)
            run_once = partial(running.predict, network.known_inputs[:1])
            ms = 1000 * timeit.timeit(run_once, number=_TIMED_RUNS) / _TIMED_RUNS
            timings.append(f"{head} head {ms:.2f} ms in {running.name}")
    return f"known answers hold; {', '.join(timings)}"


def _sample(source: Source) -> list[Block]:
    """Take a few seconds, and from a sensor as many more as it takes to measure its rate."""
    blocks, signal_s, started_at = [], 0.0, 0.0
    for block in take(source, _LONGEST_SAMPLE_S if source.is_sensor else _SAMPLE_S):
        blocks.append(block)
        signal_s, started_at = signal_s + block.duration_s, started_at or time.monotonic()
        is_recording = signal_s > FASTEST_SENSOR * (time.monotonic() - started_at)
        if round(signal_s, 6) >= _SAMPLE_S and (block.measured_rate_hz or is_recording):
            break
    return blocks


def _check_signal(asset: AssetConfig) -> str:
    # A point's own source has no tachometer or trigger, so only its signal is checked.
    found = [_check_source(asset.source, asset, asset.model)]
    for name, point in asset.points.items():
        if point.source:
            found.append(f"{name}: {_check_source(point.source, AssetSettings(), None)}")
    return "; ".join(found)


def _check_source(source: Source, asset: AssetSettings, model: Path | None) -> str:
    try:
        blocks = _sample(source)
    except SourceError as error:
        raise SourceError(
            f"{error}; check its cable and power, and that no agent holds it"
        ) from error
    if wrong_rate := rate_problem(blocks[-1]):
        raise InputError(wrong_rate.text)
    if lost := sum(block.lost_samples for block in blocks):
        raise SourceError(f"{lost} samples were lost; lower the rate, or use a faster link")
    channels, rate_hz = len(blocks[0].samples), blocks[0].sample_rate_hz
    found = f"{channels} channel(s) at {rate_hz:g} Hz"
    if measured_hz := blocks[-1].measured_rate_hz:
        found += f" (measured: {roughly(measured_hz)})"
    elif source.is_sensor:
        found += " (a rate that is not confirmed: the samples came too fast or unevenly)"
    if filled := sum(block.filled_samples for block in blocks):
        found += f", {filled} samples lost and filled in"
    for result in Monitor(asset, Model.load(model)).run(blocks):
        if problem := result.window.sensor_problem:
            raise SourceError(f"{problem}; check the sensor, its cable and its range")
    samples = np.concatenate([b.samples for b in blocks if len(b.samples) == channels], axis=1)
    return f"{found}, RMS {', '.join(f'{rms:.3g}' for rms in samples.std(axis=1))} g"
