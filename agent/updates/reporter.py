"""Publishing what the device does with orders: each step as a message, and the retained summary."""

import logging
import time
from typing import Any

from agent.delivery.outbox import Outbox
from agent.messages.base import new_id
from agent.messages.device import Deployed, LatestStep, Step, StepName, Update

_log = logging.getLogger(__name__)

_ORDERS_REMEMBERED = 16
_PROGRESS_EVERY_S = 10.0
# These keep a report well under the 64 kB that a broker must take.
_CHANGES_LISTED = 100
_LONGEST_CHANGE = 240
_LONGEST_REASON = 500


class Reporter:
    def __init__(self, device: str, groups: tuple[str, ...], outbox: Outbox) -> None:
        self.session = new_id()
        self._device = device
        self._groups = groups
        self._outbox = outbox
        self._orders: dict[str, LatestStep] = {}
        self._summary: Update | None = None
        self._summary_at = 0.0
        self._started_at = time.monotonic()

    @property
    def uptime_s(self) -> float:
        return time.monotonic() - self._started_at

    def repeat_summary(self) -> None:
        self._summary, self._summary_at = None, 0.0

    def step(
        self, order_id: str, step: StepName, reason: str | None = None, **details: Any
    ) -> None:
        _log.info("order %s: %s", order_id, ": ".join(filter(None, [step, reason])))
        if changes := details.get("changes"):
            more = len(changes) - _CHANGES_LISTED
            details["changes"] = [change[:_LONGEST_CHANGE] for change in changes[:_CHANGES_LISTED]]
            details["changes"] += [f"and {more} more, which the device will log"] * (more > 0)
            # To stay small, the summary keeps the changes of only one order.
            brief = {"changes": None}
            self._orders = {key: one.model_copy(update=brief) for key, one in self._orders.items()}
        progress = LatestStep(step=step, reason=reason and reason[:_LONGEST_REASON], **details)
        self._outbox.send(
            Step(
                time=time.time(), device=self._device, id=new_id(), order=order_id, **vars(progress)
            )
        )
        earlier = self._orders.get(order_id)
        # A replay is refused, but that does not undo what the order did the first time.
        is_replay = step == "refused" and earlier and earlier.done
        # A roll-out has to see that one asset went back, even if the others keep the model.
        hides_failure = step == "confirmed" and earlier and earlier.failed
        if not (is_replay or hides_failure):
            self._orders.pop(order_id, None)
            self._orders = dict([*self._orders.items(), (order_id, progress)][-_ORDERS_REMEMBERED:])
        self._summary_at = 0.0

    @property
    def summary_is_due(self) -> bool:
        return time.monotonic() >= self._summary_at

    def summarise(
        self, assets: dict[str, Deployed], configs: dict[str, str], last_number: int
    ) -> None:
        self._summary_at = time.monotonic() + _PROGRESS_EVERY_S
        summary = Update(
            time=0,
            device=self._device,
            session=self.session,
            groups=self._groups,
            last_number=last_number,
            assets=assets,
            configs=configs or None,
            orders=self._orders,
        )
        if summary != self._summary:
            self._summary = summary
            now = {"time": time.time(), "uptime_s": self.uptime_s}
            self._outbox.send(Update(**vars(summary) | now))
