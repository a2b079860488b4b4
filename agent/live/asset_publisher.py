"""Decides which of an asset's verdicts and levels are published, and when."""

import logging
import math
import time

import numpy as np

from agent.delivery.outbox import Outbox
from agent.live.annunciator import Annunciator, Mute
from agent.messages.advice import advice
from agent.messages.asset import (
    REPEAT_S,
    VALID_S,
    Event,
    Fault,
    Headline,
    Life,
    Outlook,
    Telemetry,
    Verdict,
)
from agent.messages.base import new_id
from agent.monitoring.monitor import Result

_log = logging.getLogger(__name__)


class AssetPublisher:
    def __init__(self, device: str, asset: str, telemetry_every_s: float, outbox: Outbox) -> None:
        self.annunciator = Annunciator()
        self.mute = Mute()
        self._owner = {"device": device, "asset": asset}
        self._telemetry_every_s = telemetry_every_s
        self._outbox = outbox
        self._shown: object = None
        self._life_shown: object = None
        self._repeat_at = 0.0
        self._telemetry_at_s = float("-inf")

    @property
    def repeat_is_due(self) -> bool:
        return time.monotonic() >= self._repeat_at

    def repeat_now(self) -> None:
        self._repeat_at = 0.0

    def verdict(
        self, verdict: Verdict, outlook: Outlook, capture_id: str | None, unix_s: float
    ) -> bool:
        """Returns whether it was an event."""
        items = (
            [(f.key, f.severity) for f in verdict.findings],
            [(n.kind, n.components) for n in verdict.notices],
        )
        shown = verdict.state, verdict.reason, verdict.baseline, verdict.model, capture_id, items
        if shown == self._shown and not self.repeat_is_due:
            return False
        told, muted_s = self.annunciator, self.mute.left_s
        self._shown, self._repeat_at = shown, time.monotonic() + min(REPEAT_S, muted_s or math.inf)
        dated = told.dated(verdict, unix_s)
        fields = vars(dated) | self._owner | {"advice": advice(dated, outlook, unix_s)}
        fields |= {"time": unix_s, "since": told.since_unix_s, "capture": capture_id}
        headline = Headline(state=verdict.state, fault=verdict.fault)
        held_back = muted_s > 0 and verdict.state in ("warning", "alarm")
        if is_event := headline != told.announced and not held_back:
            words = filter(None, [verdict.state, verdict.fault, verdict.reason])
            _log.info("%s: %s", self._owner["asset"], " ".join(words))
            self._outbox.send(Event(id=new_id(), previous=told.announced, **fields))
            told.announced = headline
        # It is repeated only while the signal is sound, so it stays valid between snapshots too.
        muted_until = time.time() + muted_s if muted_s > 0 else None
        self._outbox.send(
            Fault(muted_until=muted_until, valid_until=time.time() + VALID_S, **fields)
        )
        return is_event

    def telemetry(self, result: Result, unix_s: float) -> None:
        window, prediction, verdict = result.window, result.prediction, result.verdict
        # The 2 % of slack keeps a window that comes a hair early from being skipped.
        if 0 <= window.block.start_s - self._telemetry_at_s < 0.98 * self._telemetry_every_s:
            return
        self._telemetry_at_s = window.block.start_s
        message = Telemetry(
            time=unix_s,
            id=new_id(),
            seq=self._outbox.count(f"seq {self._owner['asset']}"),
            state=verdict.state,
            start_s=window.block.start_s,
            rpm=verdict.rpm,
            load_pct=window.point.load_pct,
            band_edges_hz=[int(hz) if hz >= 10 else round(hz, 2) for hz in window.levels.edges_hz],
            bands_db=window.levels.bands_db.astype(np.float64).round(1).tolist(),
            label=prediction.label,
            confidence=prediction.confidence,
            familiar=prediction.familiar,
            probabilities={label: round(p, 3) for label, p in prediction.probabilities.items()},
            health=result.life.health,
            remaining_s=result.life.remaining_s,
            **self._owner,
            **vars(window.overall_levels()),
        )
        self._outbox.send(message)

    def life(self, outlook: Outlook, unix_s: float) -> None:
        """Sent with each repeat, and when health moves by 0.02 or the estimate by a fifth."""
        median_s = outlook.remaining_s.p50 if outlook.remaining_s else 0.0
        shown = (round(outlook.health * 50), round(5 * math.log1p(median_s)), outlook.reason)
        if (shown, self._repeat_at) != self._life_shown:
            self._life_shown = shown, self._repeat_at
            self._outbox.send(Life(time=unix_s, **self._owner, **vars(outlook)))
