"""Reporting on the agent itself: its `status` topic, and systemd's watchdog."""

import logging
import os
import socket
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import version

from agent.delivery.link import BrokerLink
from agent.live.asset import LiveAsset
from agent.messages.asset import REPEAT_S
from agent.messages.device import Status
from agent.state_folder import StateFolder
from agent.updates.deployment import Deployment

_log = logging.getLogger(__name__)

_PING_EVERY_S = 1.0
_REFUSALS_LISTED = 8
_CUT = "the broker refuses the full status; check its limit on size"


class StatusPublisher:
    def __init__(
        self,
        device: str,
        assets: Collection[LiveAsset],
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
        self._problems: list[str] = []
        self._sent_at = time.monotonic()
        self._cpu_s = time.process_time()

    def publish_if_due(self, other_problems: Iterable[str | None]) -> None:
        outbox, now = self._link.outbox, time.monotonic()
        problems = [problem for asset in self._assets for problem in asset.problems]
        problems += [
            *self._folder.problems.values(),
            *filter(None, [outbox.problem, *other_problems]),
        ]
        problems += self._broker_problems()
        served = {name: slot.active for name, slot in self._deployment.slots.items()}
        models = {name: one.model.id for name, one in served.items()}
        runtimes = sorted({one.model.runtime_name for one in served.values()})
        reasons = sorted({one.reason for one in served.values()})
        readers = {reader for asset in self._assets for reader in asset.readers}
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
            sample_rates_hz={asset.name: asset.readers[0].sample_rate_hz for asset in self._assets},
            dropped_samples=dropped,
            backlog=outbox.backlog,
            dropped_messages=outbox.dropped,
        )
        self._shown, self._problems, self._sent_at, self._cpu_s = shown, problems, now, cpu_s
        if status.topic in self._link.refused_topics:
            # It may be too large for the broker, and the will must not be its last word.
            brief = [f"{status.topic}: {_CUT}"]
            status = Status(time=status.time, device=self._device, online=True, problems=brief)
        outbox.send(status)

    def _broker_problems(self) -> list[str]:
        refused = [f"{name}: {reason}" for name, reason in self._link.refused_topics.items()]
        if len(refused) > _REFUSALS_LISTED:
            refused[_REFUSALS_LISTED:] = [f"{len(refused) - _REFUSALS_LISTED} more refused topics"]
        if not self._link.keeps_being_ousted:
            return refused
        clash = (
            "the broker keeps closing the connection, as it does if another agent is also named "
            f"{self._device}; their verdicts then overwrite each other, so give each its own name"
        )
        if clash not in self._problems:
            _log.error("%s", clash)
        return [*refused, clash]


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
