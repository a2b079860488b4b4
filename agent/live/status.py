"""The device's `status` topic."""

import time
from importlib.metadata import version

from agent import payloads
from agent.delivery.link import BrokerLink
from agent.delivery.message_store import Message
from agent.delivery.topics import topic
from agent.live.asset import LiveAsset
from agent.live.asset_publisher import REPEAT_S
from agent.state_folder import StateFolder
from agent.updates.deployment import Deployment


def offline_message(device: str, reason: str) -> Message:
    return _message(device, {"online": False, "reason": reason})


def _message(device: str, fields: payloads.Payload) -> Message:
    payload = payloads.header("status", time.time(), device) | fields
    return Message(topic(device, "status"), payloads.encode(payload))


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
        fields: payloads.Payload = {
            "online": True,
            "version": self._version,
            "model": ", ".join(sorted({one.model.id for one in served.values()})),
            "models": {name: one.model.id for name, one in served.items()},
            "runtime": ", ".join(sorted({one.model.runtime_name for one in served.values()})),
            "runtime_reason": "; ".join(sorted({one.reason for one in served.values()})),
            "problems": problems,
        }
        readers = {asset.reader for asset in self._assets}
        dropped = sum(reader.lost_samples + reader.shed_samples for reader in readers)
        shown = (fields, dropped > 0)
        if shown == self._shown and now < self._sent_at + REPEAT_S:
            return
        cpu_s = time.process_time()
        load = (cpu_s - self._cpu_s) / max(now - self._sent_at, 1.0)
        self._shown, self._sent_at, self._cpu_s = shown, now, cpu_s
        counts = {
            "load": round(load, 4),
            "sample_rates_hz": {asset.name: asset.reader.sample_rate_hz for asset in self._assets},
            "dropped_samples": dropped,
            "backlog": outbox.backlog,
            "dropped_messages": outbox.dropped,
        }
        message = _message(self._device, fields | counts)
        outbox.set_state(message.topic, message.payload)
