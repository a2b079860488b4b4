"""Sending signed orders to devices, and following what they do with them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agent.delivery.link import BrokerClient, connected
from agent.delivery.message_store import Lane
from agent.delivery.settings import MqttSettings
from agent.messages.device import LatestStep, Status, Update
from agent.messages.orders import MAX_ORDER_BYTES, Inbox, Order, order_id, piece_topic
from export.rollout.signing import sign
from firmware_bridge.errors import InputError, OrderRefusedError

_RETAINED_QUIET_S = 0.3
_ROLL_CALL_S = 3.0
# No other sender's clock is more than a year ahead.
_CLOCK_SKEW_MS = 365 * 86_400_000


class Fleet:
    """What devices report is not signed, so it only ever decides what is shown and waited for."""

    def __init__(self, client: BrokerClient, key: Ed25519PrivateKey) -> None:
        self.reports: dict[str, Update] = {}
        self.offline: set[str] = set()
        self._client = client
        self._key = key
        self._last_number = 0
        self._heard_at: dict[str, float] = {}
        """By device, when its report came, if that was live and not retained."""
        self._has_retained = False
        while self._listen(_RETAINED_QUIET_S):
            self._has_retained = True

    def members(self, group: str) -> list[str]:
        if not self._has_retained:  # some brokers send none to a wildcard
            self._ask_for_reports(Inbox.of(group))
            self.wait(lambda: False, _ROLL_CALL_S)
        return sorted(d for d, report in self.reports.items() if group in report.groups)

    def answering(self, devices: list[str], timeout_s: float) -> list[str]:
        """Those that send a fresh report when they are asked."""
        for device in devices:
            self._heard_at.pop(device, None)
            self._ask_for_reports(Inbox.of(None, device))
        # An older agent reports no uptime and sends no report on request, so it is not awaited.
        asked = {device for device in devices if self.reports[device].uptime_s is not None}
        self.wait(lambda: asked <= self._heard_at.keys(), timeout_s)
        return [device for device in devices if device in self._heard_at or device not in asked]

    def uptime_at(self, device: str, moment: float) -> float | None:
        """The device's uptime at a `time.monotonic()` of this machine.

        The report took time to come, so the true uptime is never less.
        """
        uptime_s = self.reports[device].uptime_s
        return None if uptime_s is None else uptime_s + moment - self._heard_at[device]

    def _ask_for_reports(self, inbox: Inbox) -> None:
        self._client.link.outbox.put(Lane.EVENTS, inbox.command, b"")
        self._client.link.flush()

    def next_number(self) -> int:
        """The time in milliseconds, unless a device has seen a number from a faster clock."""
        now_ms = int(1000 * time.time())
        reported = (report.last_number for report in self.reports.values())
        # A forged report must not lead us to sign a number that no later order can pass.
        credible = [n for n in reported if n < now_ms + _CLOCK_SKEW_MS]
        self._last_number = max(now_ms, self._last_number, *credible) + 1
        return self._last_number

    def send(self, order: Order, pieces: list[bytes] | None = None) -> str:
        """Returns the order's id. A release is retained, for devices that are away."""
        envelope, outbox = sign(order, self._key), self._client.link.outbox
        if len(envelope) > MAX_ORDER_BYTES:
            remedy = "send fewer assets at a time, with --asset" if order.config else None
            raise InputError(
                f"the order is over {MAX_ORDER_BYTES // 1000} kB; "
                f"{remedy or 'use smaller early stages, which name fewer devices'}"
            )
        name = order.topic
        if order.release is None:
            outbox.put(Lane.EVENTS, name, envelope)
        else:
            # Pieces first, so that a device never finds an earlier release's in their place.
            for number, piece in enumerate(pieces or []):
                outbox.set_state(piece_topic(name, number), piece)
            for topic in (name, *order.inbox.copies(order.assets)):
                outbox.set_state(topic, envelope)
        self._client.link.flush()
        return order_id(envelope)

    def withdraw(self, inbox: Inbox, assets: Sequence[str]) -> None:
        """Keep a release from devices that have not fetched it yet."""
        for topic in (inbox.release(assets), *inbox.copies(assets)):
            self._client.link.outbox.set_state(topic, b"")
        self._client.link.flush()

    def assets_of(self, device: str) -> list[str]:
        return list(self.reports[device].assets) if device in self.reports else []

    def step_of(self, device: str, identifier: str) -> LatestStep | None:
        return self.reports[device].orders.get(identifier) if device in self.reports else None

    def wait(self, until: Callable[[], object], timeout_s: float) -> None:
        """Raises OrderRefusedError if the broker refuses a message."""
        deadline = time.monotonic() + timeout_s
        while not until() and (left_s := deadline - time.monotonic()) > 0:
            self._listen(min(left_s, 0.2))
            for name, reason in self._client.link.refused_topics.items():
                remedy = "check its ACL, and that it allows messages of 64 kB"
                raise OrderRefusedError(f"the broker refuses {name}: {reason}; {remedy}")

    def _listen(self, wait_s: float) -> bool:
        """Returns whether retained messages are still coming."""
        retained = False
        for incoming in self._client.messages(wait_s):
            message = incoming.parsed()
            retained |= incoming.retained
            if isinstance(message, Status):
                (self.offline.discard if message.online else self.offline.add)(message.device)
            elif isinstance(message, Update):
                self.reports[message.device] = message
                if not incoming.retained:
                    self._heard_at[message.device] = time.monotonic()
        return retained


@contextmanager
def reach(settings: MqttSettings, key: Ed25519PrivateKey, device: str | None) -> Iterator[Fleet]:
    """One device, or with None all of them."""
    subscriptions = tuple(kind.topics(device=device or "+") for kind in (Update, Status))
    with connected(settings, subscriptions) as client:
        yield Fleet(client, key)
