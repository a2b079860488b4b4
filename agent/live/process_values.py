"""A speed or load that a PLC publishes on its own topic."""

import json
import math
import re
import time
from collections.abc import Callable
from typing import Any

from pydantic import PositiveFloat, field_validator, model_validator

from firmware_bridge.settings import Settings

# OPC DA calls a good value 192, and a bad one 0. Gateways also write it as a word or a flag.
_GOOD_QUALITIES = ("192", "true", "ok")


class Feed(Settings):
    """Where a value is published. A topic alone is the short form."""

    topic: str
    field: str | None = None
    """Its key in a JSON payload, with dots between the levels."""
    scale: PositiveFloat = 1.0

    @model_validator(mode="wrap")
    @classmethod
    def _from_topic(cls, given: Any, parse: Callable[[Any], "Feed"]) -> "Feed":
        return parse({"topic": given} if isinstance(given, str | int) else given)

    @field_validator("topic")
    @classmethod
    def _require_one_topic(cls, topic: str) -> str:
        if not topic or re.search(r"[+#\x00-\x1f]", topic):
            raise ValueError(f"'{topic}' must be one topic, without '+' or '#'")
        return topic


class ProcessValue:
    """Written by the link's thread and read by the monitoring thread."""

    def __init__(
        self,
        feed: Feed,
        key: str,
        highest: float,
        timeout_s: float | None,
        report: Callable[[float | None], None],
    ) -> None:
        self.topic = feed.topic
        self._feed = feed
        self._key = feed.field or key
        self._highest = highest
        self._timeout_s = math.inf if timeout_s is None else timeout_s
        self._report = report
        self._latest: tuple[float | str | None, float] = None, time.monotonic()
        """The value, or what is wrong with it, and when it came."""

    @property
    def problem(self) -> str | None:
        value, heard_at = self._latest
        if time.monotonic() - heard_at > self._timeout_s:
            return f"{self.topic} has been silent for over {self._timeout_s:g} s"
        return value if isinstance(value, str) else None

    def receive(self, payload: bytes) -> None:
        """A number, or a JSON object that holds it under the field, the key or `value`."""
        self._latest = self._read(payload), time.monotonic()

    def pass_on(self) -> None:
        """A feed that has failed is reported as None. Until it first speaks, nothing is."""
        value = self._latest[0]
        if isinstance(value, str) or self.problem:
            self._report(None)
        elif value is not None:
            self._report(value)

    def _read(self, payload: bytes) -> float | str:
        try:
            given = json.loads(payload)
            if isinstance(given, dict):
                path = [self._key] if self._key in given else self._key.split(".")
                for step in path if self._feed.field or self._key in given else ["value"]:
                    quality = str(given.get("quality", "good")).lower()
                    if not (quality.startswith("good") or quality in _GOOD_QUALITIES):
                        return f"{self.topic} says that the quality of its value is not good"
                    given = given.get(step)
            # A drive in reverse reports a negative speed, and vibrates the same.
            value = math.nan if isinstance(given, bool) else abs(float(given)) * self._feed.scale
        except (AttributeError, ValueError, TypeError, OverflowError, RecursionError):
            value = math.nan
        if value <= self._highest:
            return value
        return f'{self.topic} should hold a number, or {{"{self._key}": number}}'
