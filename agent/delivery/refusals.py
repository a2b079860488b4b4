"""What the broker does not take, and which messages may be tried where. It does no I/O.

Some brokers refuse a message by closing the connection, and then publish the will. So after a
connection has closed on a message, anything unlike what the broker has taken is sent alone, on a
connection that has no will. That is a trial.
"""

import logging
import re
import time
from typing import NamedTuple

from agent.delivery.connection import TOO_LARGE
from agent.delivery.message_store import Outgoing

_log = logging.getLogger(__name__)

_RETRY_S = 60.0
# Trying again costs a few reconnections where the broker refuses by closing.
_LONGEST_RETRY_S = 960.0
# Messages of one kind differ by a few digits, which is not worth a trial each.
_SIZE_SLACK = 1.02


class _Refusal(NamedTuple):
    topic: str
    reason: str
    smallest_bytes: float
    """Smaller messages still go. With 0 the whole topic waits, so that its order holds."""


def _family(topic: str) -> str:
    """The topic without a piece's number, since a broker treats the pieces of a file alike."""
    return re.sub(r"/\d+$", "", topic)


class Refusals:
    def __init__(self) -> None:
        self.reasons: dict[str, str] = {}
        """By topic. Replaced and never changed, so that other threads can read it with no lock."""
        self._standing: dict[str, _Refusal] = {}
        """By family of topics, the refusals for which messages are held back."""
        self._under_review: dict[str, _Refusal] = {}
        """Earlier refusals, whose messages are being tried again."""
        self._retry_at, self._retry_s = 0.0, _RETRY_S
        self._refuses_by_closing = False
        self._taken_families: set[str] = set()
        self._largest_taken_bytes = 0
        self._suspects: set[tuple[str, int]] = set()
        """The keys of the messages that need a trial."""
        self._closed_on: tuple[str, int] | None = None
        """The key of the message that ended the last trial."""

    def __contains__(self, message: object) -> bool:
        """Whether it is held back in the outbox."""
        if not (self._standing and isinstance(message, Outgoing)):
            return False
        refusal = self._standing.get(_family(message.topic))
        is_held = refusal is not None and len(message.payload) >= refusal.smallest_bytes
        if is_held:
            self._suspects.discard(message.key)
        return is_held

    @property
    def wants_trial(self) -> bool:
        return bool(self._suspects)

    def is_safe(self, message: Outgoing) -> bool:
        """Whether it may go where the will is at stake. If not, it gets a trial."""
        is_safe = not self._refuses_by_closing or (
            _family(message.topic) in self._taken_families
            and len(message.payload) <= _SIZE_SLACK * self._largest_taken_bytes
        )
        if not is_safe:
            self._suspects.add(message.key)
        return is_safe

    def note_answer(self, message: Outgoing, refusal: str | None) -> None:
        self._suspects.discard(message.key)
        if refusal:
            self._refuse(message, refusal, by_size=refusal == TOO_LARGE)
            return
        self._taken_families.add(_family(message.topic))
        self._largest_taken_bytes = max(self._largest_taken_bytes, len(message.payload))
        if message.key == self._closed_on:
            self._closed_on = None

    def note_closing(self, unanswered: list[Outgoing], in_trial: bool) -> None:
        """A network fails too, so a message is blamed only if it ends two trials in a row."""
        self._suspects.update(message.key for message in unanswered)
        if not (in_trial and unanswered):
            return
        (message,) = unanswered
        if message.key != self._closed_on:
            self._closed_on = message.key
            return
        self._refuses_by_closing, size = True, len(message.payload)
        self._taken_families.discard(_family(message.topic))
        # If the broker took this size before, its limit may have changed, so no size is safe.
        if size <= _SIZE_SLACK * self._largest_taken_bytes:
            self._largest_taken_bytes = 0
        self._refuse(message, f"it closes the connection on a message of {size} bytes", True)

    def note_all_sent(self) -> None:
        """All that is not held back has been answered."""
        self._suspects.clear()
        if self._under_review:
            self._under_review = {}
            self.reasons = {refusal.topic: refusal.reason for refusal in self._standing.values()}
        if not self._standing:
            self._retry_s = _RETRY_S

    @property
    def retry_is_due(self) -> bool:
        return bool(self._standing) and time.monotonic() > self._retry_at

    def retry(self) -> None:
        """Hold nothing back. The reasons stay listed until their messages have gone through."""
        self._under_review, self._standing = self._under_review | self._standing, {}
        if self._refuses_by_closing:
            self._taken_families -= self._under_review.keys()
            self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    def _refuse(self, message: Outgoing, reason: str, by_size: bool) -> None:
        family = _family(message.topic)
        if not self._standing:
            self._retry_at = time.monotonic() + self._retry_s
        earlier = self._standing.get(family) or self._under_review.get(family)
        if earlier is None:
            _log.error("the broker refuses %s: %s", message.topic, reason)
        smallest_bytes = len(message.payload) / _SIZE_SLACK if by_size else 0
        topic = (earlier or message).topic
        self._standing[family] = _Refusal(topic, reason, smallest_bytes)
        if self.reasons.get(topic) != reason:
            self.reasons = self.reasons | {topic: reason}
