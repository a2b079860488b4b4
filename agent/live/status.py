"""Reporting on the agent itself: its `status` topic, and systemd's watchdog."""

import os
import socket
import time
from contextlib import suppress
from importlib.metadata import version

from agent.delivery.link import BrokerLink
from agent.live.asset import LiveAsset
from agent.messages.asset import REPEAT_S
from agent.messages.device import Status
from agent.state_folder import StateFolder
from agent.updates.deployment import Deployment

_PING_EVERY_S = 1.0


class StatusPublisher:
    def __init__(
        self,
        device: str,
        assets: list[LiveAsset],
        deployment: Deployment,
        link: BrokerLink,
        folder: StateFolder,
    ) -> None:
        self._device = device
        self._assets = assets
        self._deployment = deployment
        self._link = link
        self._folder = folder
        self._version = version("gearwatch")
        self._shown: object = None
        self._sent_at = time.monotonic()
        self._cpu_s = time.process_time()

    def publish_if_due(self, capture_problem: str | None) -> None:
        outbox, now = self._link.outbox, time.monotonic()
        problems = [problem for asset in self._assets for problem in asset.problems]
        problems += [
            *self._folder.problems.values(),
            *filter(None, [outbox.problem, capture_problem]),
        ]
        problems += [f"{name}: {reason}" for name, reason in self._link.refused_topics.items()]
        served = {name: slot.active for name, slot in self._deployment.slots.items()}
        models = {name: one.model.id for name, one in served.items()}
        runtimes = sorted({one.model.runtime_name for one in served.values()})
        reasons = sorted({one.reason for one in served.values()})
        readers = {asset.reader for asset in self._assets}
        dropped = sum(reader.lost_samples + reader.shed_samples for reader in readers)
        shown = (models, runtimes, reasons, problems, dropped > 0)
        if shown == self._shown and now < self._sent_at + REPEAT_S:
            return
        cpu_s = time.process_time()
        status = Status(
            time=time.time(),
            device=self._device,
            online=True,
            version=self._version,
            model=", ".join(sorted(set(models.values()))),
            models=models,
            runtime=", ".join(runtimes),
            runtime_reason="; ".join(reasons),
            problems=problems,
            load=(cpu_s - self._cpu_s) / max(now - self._sent_at, 1.0),
            sample_rates_hz={asset.name: asset.reader.sample_rate_hz for asset in self._assets},
            dropped_samples=dropped,
            backlog=outbox.backlog,
            dropped_messages=outbox.dropped,
        )
        self._shown, self._sent_at, self._cpu_s = shown, now, cpu_s
        outbox.send(status)


class Watchdog:
    """After sd_notify(3). It does nothing unless systemd has started the agent."""

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._ping_at = 0.0

    def notify(self, message: str) -> None:
        if self._address:
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
                channel.sendto(message.encode(), socket.MSG_DONTWAIT, self._address)

    def progress(self) -> None:
        if time.monotonic() >= self._ping_at:
            self._ping_at = time.monotonic() + _PING_EVERY_S
            self.notify("WATCHDOG=1")
