"""Handing what comes on the speed and load topics to the assets, including those added later."""

import math
import threading
import time
from collections.abc import Iterable

from agent.delivery.connection import Incoming
from agent.live.process_values import ProcessValue


class Feeds:
    def __init__(self, topics: Iterable[str]) -> None:
        self.topics = frozenset(topics)
        self._lock = threading.Lock()
        self._values: dict[str, dict[str, list[ProcessValue]]] = {t: {} for t in self.topics}
        """By topic and asset."""
        self._latest: dict[str, tuple[bytes, float]] = {}

    def connect(self, asset: str, values: list[ProcessValue], timeout_s: float | None) -> None:
        """A PLC may publish only on a change, so the asset starts with the latest value."""
        with self._lock:
            for value in values:
                self._values[value.topic][asset] = [v for v in values if v.topic == value.topic]
                payload, heard_at = self._latest.get(value.topic, (None, 0.0))
                if payload is not None and time.monotonic() - heard_at < (timeout_s or math.inf):
                    value.receive(payload)

    def receive(self, incoming: Incoming) -> None:
        """On the link's thread."""
        with self._lock:
            self._latest[incoming.topic] = incoming.payload, time.monotonic()
            for values in self._values[incoming.topic].values():
                for value in values:
                    value.receive(incoming.payload)
