"""A connection for commands, which send a little and then read the answers."""

import queue
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent.delivery.connection import Identity, Incoming
from agent.delivery.link import BrokerLink
from agent.delivery.outbox import Outbox
from agent.delivery.settings import MqttSettings
from firmware_bridge.errors import InputError

_CONNECT_S = 10.0
_QUEUED_MESSAGES = 2000


class BrokerClient:
    def __init__(self, settings: MqttSettings, identity: Identity) -> None:
        self._incoming: queue.Queue[Incoming] = queue.Queue(_QUEUED_MESSAGES)
        self._closed = False
        self.link = BrokerLink(settings, identity, Outbox(), self._receive)

    def _receive(self, incoming: Incoming) -> None:
        """Waiting for the reader leaves a rush of messages with the broker, and drops none."""
        while not self._closed:
            with suppress(queue.Full):
                self._incoming.put(incoming, timeout=0.1)
                return

    def messages(self, wait_s: float) -> list[Incoming]:
        """Those that are waiting, or that come first within `wait_s`."""
        try:
            first = self._incoming.get(timeout=wait_s)
        except queue.Empty:
            return []
        return [first, *(self._incoming.get_nowait() for _ in range(self._incoming.qsize()))]

    def close(self) -> None:
        self._closed = True
        self.link.close()


@contextmanager
def connected(
    settings: MqttSettings, subscriptions: tuple[str, ...], news_only: tuple[str, ...] = ()
) -> Iterator[BrokerClient]:
    """Raises InputError if the first connection fails; later ones are retried."""
    client = BrokerClient(settings, Identity(subscriptions=subscriptions, news_only=news_only))
    link = client.link
    link.start()
    try:
        for _ in range(round(_CONNECT_S / 0.05)):
            if link.ready.wait(0.05) or link.problem:
                break
        if not link.ready.is_set():
            problem = link.problem or f"{settings.url} does not answer"
            raise InputError(f"{problem}; check --broker, and that the broker runs")
        yield client
    finally:
        client.close()
