"""Sending signed orders to devices, and following what they do with them."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agent.delivery.client import BrokerClient, connected
from agent.delivery.message_store import Lane
from agent.delivery.settings import MqttSettings
from agent.delivery.topics import topic
from agent.updates.order import MAX_ORDER_BYTES, Order, inbox, order_id, piece_topic
from export.rollout.signing import sign
from firmware_bridge.errors import InputError, OrderRefusedError

FAILED_STEPS = ("refused", "rolled_back")

_RETAINED_QUIET_S = 0.3
_CLOCK_SKEW_MS = 365 * 86_400_000


class Fleet:
    """What devices report is not signed, so it only ever decides what is shown and waited for."""

    def __init__(self, client: BrokerClient, key: Ed25519PrivateKey) -> None:
        self.reports: dict[str, dict[str, Any]] = {}
        self.offline: set[str] = set()
        self._client = client
        self._key = key
        self._last_number = 0
        while self._listen(_RETAINED_QUIET_S):
            pass

    def members(self, group: str) -> list[str]:
        return sorted(d for d, report in self.reports.items() if group in report.get("groups", ()))

    def next_number(self) -> int:
        """The time in milliseconds, unless a device has seen a number from a faster clock."""
        now_ms = int(1000 * time.time())
        reported = (report.get("last_number") for report in self.reports.values())
        # A forged report must not lead us to sign a number that no later order can pass.
        credible = [n for n in reported if isinstance(n, int) and n < now_ms + _CLOCK_SKEW_MS]
        self._last_number = max(now_ms, self._last_number, *credible) + 1
        return self._last_number

    def send(self, order: Order, pieces: list[bytes] | None = None) -> str:
        """Returns the order's id. A release is retained, for devices that are away."""
        envelope, outbox = sign(order, self._key), self._client.link.outbox
        if len(envelope) > MAX_ORDER_BYTES:
            raise InputError("the order names too many devices; use smaller early stages")
        name = _topic_of(order)
        if order.release is None:
            outbox.put(Lane.EVENTS, name, envelope)
        else:
            # Pieces first, so that a device never finds an earlier release's in their place.
            for number, piece in enumerate(pieces or []):
                outbox.set_state(piece_topic(name, number), piece)
            outbox.set_state(name, envelope)
        self._client.link.flush()
        return order_id(envelope)

    def withdraw(self, order: Order) -> None:
        """Keep a release from devices that have not fetched it yet."""
        self._client.link.outbox.set_state(_topic_of(order), b"")
        self._client.link.flush()

    def step_of(self, device: str, identifier: str) -> dict[str, Any]:
        step = self.reports.get(device, {}).get("orders", {}).get(identifier)
        return step if isinstance(step, dict) else {}

    def wait(self, until: Callable[[], object], timeout_s: float) -> None:
        """Raises OrderRefusedError if the broker refuses a message."""
        deadline = time.monotonic() + timeout_s
        while not until() and (left_s := deadline - time.monotonic()) > 0:
            self._listen(min(left_s, 0.2))
            for name, reason in self._client.link.refused_topics.items():
                raise OrderRefusedError(f"the broker refuses {name}: {reason}; check its ACL")

    def _listen(self, wait_s: float) -> bool:
        """Returns whether retained messages are still coming."""
        retained = False
        for incoming in self._client.messages(wait_s):
            _, device, kind = incoming.topic.split("/")
            payload = _json_object(incoming.payload)
            retained |= incoming.retained
            if kind == "status" and payload:
                (self.offline.discard if payload.get("online") else self.offline.add)(device)
            elif isinstance(payload.get("orders"), dict) and isinstance(
                payload.get("groups"), list
            ):
                self.reports[device] = payload
        return retained


def _json_object(content: bytes) -> dict[str, Any]:
    try:
        payload = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return payload if isinstance(payload, dict) else {}


def _topic_of(order: Order) -> str:
    own = inbox("group", order.group) if order.group else inbox("device", order.devices[0])
    if order.release is None:
        return f"{own}/command"
    # Releases for different assets wait side by side.
    assets = hashlib.sha256(" ".join(sorted(order.assets)).encode()).hexdigest()[:8]
    return f"{own}/release-{assets if order.assets else 'all'}"


@contextmanager
def reach(settings: MqttSettings, key: Ed25519PrivateKey, device: str | None) -> Iterator[Fleet]:
    """One device, or with None all of them."""
    subscriptions = tuple(topic(device or "+", kind) for kind in ("update", "status"))
    with connected(settings, subscriptions) as client:
        yield Fleet(client, key)
