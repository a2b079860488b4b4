"""Decides which of an asset's verdicts and readings are published, and when."""

import logging
import math
import time

from agent import payloads
from agent.delivery.message_store import Lane
from agent.delivery.outbox import Outbox
from agent.delivery.topics import topic
from agent.life.tracker import Outlook
from agent.monitoring.reading import Reading
from agent.monitoring.verdict import State, Verdict

_log = logging.getLogger(__name__)

REPEAT_S = 10.0
VALID_S = 3 * REPEAT_S


class AssetPublisher:
    def __init__(self, device: str, asset: str, telemetry_every_s: float, outbox: Outbox) -> None:
        self.announced: dict[str, str | None] = {"state": None, "fault": None}
        """What the last event said. Kept across restarts, so that a restart is no event."""
        self._device = device
        self._asset = asset
        self._telemetry_every_s = telemetry_every_s
        self._outbox = outbox
        self._shown: object = None
        self._life_shown: object = None
        self._repeat_at = 0.0
        self._mute_ends_at: float | None = None
        self._telemetry_at_s = float("-inf")

    @property
    def repeat_is_due(self) -> bool:
        return time.monotonic() >= min(self._repeat_at, self._mute_ends_at or math.inf)

    def mute(self, duration_s: float) -> None:
        """A restart ends it, which is the safe side to err on."""
        self._mute_ends_at, self._repeat_at = time.monotonic() + duration_s, 0.0

    def verdict(
        self,
        verdict: Verdict,
        reading: Reading | None,
        model_id: str,
        capture_id: str | None,
        unix_s: float,
    ) -> bool:
        """Returns whether it was an event."""
        findings = [(finding.key, finding.severe) for finding in verdict.findings]
        shown = (
            verdict.state,
            verdict.reason,
            verdict.has_baseline,
            model_id,
            capture_id,
            findings,
        )
        if shown == self._shown and not self.repeat_is_due:
            return False
        self._shown, self._repeat_at = shown, time.monotonic() + REPEAT_S
        muted_s = (self._mute_ends_at or 0.0) - time.monotonic()
        if muted_s <= 0:
            self._mute_ends_at = None
        fields = payloads.verdict_fields(verdict, reading, model_id) | {"capture": capture_id}
        now = {"state": verdict.state.word, "fault": verdict.fault}
        held_back = muted_s > 0 and verdict.state in (State.WARNING, State.ALARM)
        is_event = now != self.announced and not held_back
        if is_event:
            _log.info(
                "%s: %s", self._asset, " ".join(filter(None, [*now.values(), verdict.reason]))
            )
            self._event(fields | {"previous": self.announced}, unix_s)
            self.announced = now
        fields["muted_until"] = payloads.rfc3339(time.time() + muted_s) if muted_s > 0 else None
        # It is repeated only while the signal is sound, so this holds between snapshots too.
        fields["valid_until"] = payloads.rfc3339(time.time() + VALID_S)
        self._state("fault", fields, unix_s)
        return is_event

    def telemetry(self, reading: Reading, verdict: Verdict, unix_s: float) -> None:
        if 0 <= reading.start_s - self._telemetry_at_s < 0.98 * self._telemetry_every_s:
            return
        self._telemetry_at_s = reading.start_s
        fields = {"seq": self._outbox.count(f"seq {self._asset}")}
        self._queue(
            Lane.TELEMETRY,
            "telemetry",
            fields | payloads.telemetry_fields(reading, verdict),
            unix_s,
        )

    def life(self, outlook: Outlook, unix_s: float) -> None:
        """Sent when health or the estimate has moved noticeably, and with each repeat."""
        median_s = outlook.remaining_s.p50 if outlook.remaining_s else 0.0
        shown = (round(outlook.health * 50), round(5 * math.log1p(median_s)), outlook.reason)
        if (shown, self._repeat_at) != self._life_shown:
            self._life_shown = shown, self._repeat_at
            self._state("life", payloads.life_fields(outlook), unix_s)

    def _event(self, fields: payloads.Payload, unix_s: float) -> None:
        self._queue(Lane.EVENTS, "event", fields, unix_s)

    def _state(self, kind: str, fields: payloads.Payload, unix_s: float) -> None:
        self._outbox.set_state(*self._message(kind, fields, unix_s))

    def _queue(self, lane: Lane, kind: str, fields: payloads.Payload, unix_s: float) -> None:
        self._outbox.put(lane, *self._message(kind, {"id": payloads.new_id()} | fields, unix_s))

    def _message(self, kind: str, fields: payloads.Payload, unix_s: float) -> tuple[str, bytes]:
        payload = payloads.header(kind, unix_s, self._device, self._asset) | fields
        return topic(self._device, self._asset, kind), payloads.encode(payload)
