"""Taking orders: verify, check the rules, fetch, try the model beside the running one, switch."""

import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Protocol, cast

from typing_extensions import assert_never

from agent.delivery.connection import Incoming
from agent.delivery.link import BrokerLink
from agent.messages.orders import (
    MAX_ORDER_BYTES,
    PIECE_BYTES,
    AssetAction,
    Order,
    copy_topics,
    is_copy,
    order_id,
    order_topic_of,
)
from agent.models.bundle import MAX_BUNDLE_BYTES, parse_bundle
from agent.models.model import Model
from agent.models.served_model import ServedModel
from agent.runtimes.selection import Accelerators
from agent.updates.addressee import Addressee
from agent.updates.deployment import MOST_CRASHES, Deployment, UpdateSettings
from agent.updates.verification import Download, load_public_key, open_order
from firmware_bridge.errors import GearwatchError, OrderRefusedError

_MAIL_KEPT = 1000
_REFUSALS_A_MINUTE = 30
_LONGEST_CHECK_S = 1800.0
# Brokers limit a connection's subscriptions, AWS IoT Core to 50, so topics take turns.
_TOPICS_AT_ONCE = 8
_DOWNLOADS_AT_ONCE = 3
_TURN_S = 2.0


class Commanded(Protocol):
    """An asset, as an order sees it. Methods may raise GearwatchError."""

    def repaired(self) -> None: ...

    def accept(self) -> None: ...

    def acknowledge(self, note: str | None) -> None: ...

    def mute(self, duration_s: float) -> None: ...

    def capture(self, order_id: str, stored_id: str | None) -> None: ...


class Configurable(Protocol):
    """The device's config, as an order sees it."""

    @property
    def config_ids(self) -> dict[str, str]: ...

    def carry_out(self, order_id: str, order: Order, require_in_time: Callable[[], None]) -> None:
        """It reports the step itself, or raises GearwatchError."""


@dataclass
class _Job:
    id: str
    order: Order
    download: Download
    content: bytes = b""
    check: Future[ServedModel] | None = None
    give_up_at: float = math.inf


class Updater:
    def __init__(
        self,
        device: str,
        settings: UpdateSettings,
        deployment: Deployment,
        link: BrokerLink,
        assets: Mapping[str, Commanded],
        config: Configurable,
    ) -> None:
        """`assets` may change with the config. Raises InputError."""
        self._addressee = Addressee(device, settings.groups, deployment)
        self._copy_topics_of = partial(copy_topics, device, settings.groups)
        self._copy_topics = self._copy_topics_of(list(assets))
        self._turns_since = 0, time.monotonic()
        """The number of the link's connection, and when it was first seen."""
        self._keys = [load_public_key(path) for path in settings.trusted_keys]
        self._deployment = deployment
        self._ledger, self._reporter = deployment.ledger, deployment.reporter
        self._link = link
        self._assets, self._config = assets, config
        self._names = set(assets)
        self._releases: dict[str, Incoming] = {}
        """By topic, those that the broker keeps, for assets that are added later."""
        self._mail: queue.Queue[Incoming] = queue.Queue(_MAIL_KEPT)
        self._jobs: dict[str, _Job] = {}
        self._seen: deque[str] = deque(maxlen=256)
        self._refused_at: deque[float] = deque([-math.inf], _REFUSALS_A_MINUTE)

    def receive(self, incoming: Incoming) -> None:
        """On the link's thread."""
        with suppress(queue.Full):
            self._mail.put_nowait(
                incoming._replace(payload=incoming.payload[: MAX_ORDER_BYTES + 1])
            )

    @property
    def has_mail(self) -> bool:
        return not self._mail.empty()

    def work(self) -> None:
        """On the monitoring thread, between windows. It never waits."""
        if self._names != self._assets.keys():
            self._follow_assets()
        for _ in range(self._mail.qsize()):
            incoming = self._mail.get_nowait()
            if not incoming.payload:  # it clears a retained order, or asks who is there
                self._releases.pop(incoming.topic, None)
                self._reporter.repeat_summary()
            elif is_copy(incoming.topic):
                self._take_order(incoming._replace(retained=True))
            elif incoming.topic == order_topic_of(incoming.topic):
                self._take_order(incoming)
            elif job := self._jobs.get(order_topic_of(incoming.topic)):
                with self._refusing(job):
                    job.download.offer(incoming.topic, incoming.payload)
        for job in list(self._jobs.values()):
            with self._refusing(job):
                self._advance(job)
        self._link.also_subscribe({*self._copies_to_ask_for(), *self._pieces_to_ask_for()})
        self._deployment.report_ended_trials()
        if self._reporter.summary_is_due:
            assets = {asset: self._deployment.summary(asset) for asset in self._deployment.slots}
            self._reporter.summarise(assets, self._config.config_ids, self._addressee.last_number)

    def _follow_assets(self) -> None:
        """An added asset gets the model that it would get after a restart."""
        has_new = bool(self._assets.keys() - self._names)
        self._names, self._copy_topics = set(self._assets), self._copy_topics_of(list(self._assets))
        if has_new:
            self._seen.clear()
            self._turns_since = self._link.connections, time.monotonic()
            for incoming in list(self._releases.values()):
                self._take_order(incoming._replace(retained=True))

    def _copies_to_ask_for(self) -> list[str]:
        """After each connection, every copy has its turn. The last few then stay subscribed."""
        if self._turns_since[0] != self._link.connections or not self._link.ready.is_set():
            self._turns_since = self._link.connections, time.monotonic()
        turn = int((time.monotonic() - self._turns_since[1]) / _TURN_S)
        return self._copy_topics[: (turn + 1) * _TOPICS_AT_ONCE][-_TOPICS_AT_ONCE:]

    def _pieces_to_ask_for(self) -> list[str]:
        """Downloads take turns, so that one whose pieces never come holds up no other."""
        waiting = deque(job.download.missing for job in self._jobs.values() if job.download.missing)
        waiting.rotate(-_DOWNLOADS_AT_ONCE * int(time.monotonic() / _TURN_S))
        chosen = islice(waiting, _DOWNLOADS_AT_ONCE)
        return [topic for missing in chosen for topic in islice(missing, _TOPICS_AT_ONCE)]

    def _take_order(self, incoming: Incoming) -> None:
        identifier = order_id(incoming.payload)
        # The broker repeats retained orders at every connection, which is no attack.
        under_way = any(job.id == identifier for job in self._jobs.values())
        if under_way or (incoming.retained and identifier in self._seen):
            return
        self._seen.append(identifier)
        try:
            order = open_order(incoming.payload, self._keys)
            if order.brings_model:
                self._releases[order.topic] = incoming
            if order.is_about_config:
                self._addressee.admit_config(order)
                in_time = partial(self._addressee.require_in_time, order)
                self._config.carry_out(identifier, order, in_time)
            elif not self._addressee.passes_over(order, incoming.retained):
                self._carry_out(identifier, order, self._addressee.assets_for(order))
        except (GearwatchError, OSError) as error:
            # Anyone who can publish can cause a refusal, and must not fill the outbox with them.
            if time.monotonic() - self._refused_at[0] > 60:
                self._refused_at.append(time.monotonic())
                self._reporter.step(identifier, "refused", str(error))

    def _use_up(self, order: Order, assets: list[str]) -> None:
        """Remember the order's number, so that neither it nor an older one is taken again."""
        for asset in assets:
            self._ledger.of(asset).numbers[order.sequence] = order.number

    def _carry_out(self, identifier: str, order: Order, assets: list[str]) -> None:
        if order.brings_model:
            self._begin_download(identifier, order)
            return
        with self._ledger.changing():
            if order.action == "rollback":
                self._deployment.go_back(assets, order.to_model)
            self._use_up(order, assets)
        # The assets share one store of captures, so a stored one is sent only once.
        action = cast(AssetAction, order.action)
        for name in assets[: 1 if order.capture_id else None]:
            match action:
                case "activate" | "shadow" | "rollback":
                    self._deployment.apply(name)
                case "repaired":
                    self._assets[name].repaired()
                case "accept":
                    self._assets[name].accept()
                case "acknowledge":
                    self._assets[name].acknowledge(order.note)
                case "mute":
                    self._assets[name].mute(order.mute_s)
                case "capture":
                    self._assets[name].capture(identifier, order.capture_id)
                case _:
                    assert_never(action)
        mute_s = order.mute_s if order.action == "mute" else None
        self._reporter.step(
            identifier, "done", action=order.action, note=order.note, mute_s=mute_s, assets=assets
        )

    def _begin_download(self, identifier: str, order: Order) -> None:
        release, topic = order.release, order.topic
        assert release is not None
        is_too_large = release.size > MAX_BUNDLE_BYTES
        if is_too_large or len(release.pieces) != math.ceil(release.size / PIECE_BYTES):
            raise OrderRefusedError(
                f"the bundle is over {MAX_BUNDLE_BYTES >> 20} MiB, or cut wrongly"
            )
        if earlier := self._jobs.get(topic):
            if earlier.order.number >= order.number:
                raise OrderRefusedError(f"number {order.number} is older than the one under way")
            self._end(earlier)
            self._reporter.step(earlier.id, "refused", "a newer order has replaced it")
        download = Download(release, topic, self._ledger.downloads)
        self._jobs[topic] = _Job(identifier, order, download)
        self._reporter.step(identifier, "downloading", pieces=len(download.missing))

    @contextmanager
    def _refusing(self, job: _Job) -> Iterator[None]:
        try:
            yield
        except (GearwatchError, OSError) as error:
            self._end(job)
            self._reporter.step(job.id, "refused", str(error))

    def _advance(self, job: _Job) -> None:
        if job.check is None and not job.download.missing:
            self._begin_check(job)
        elif job.check and job.check.done():
            self._switch(job, job.check.result())
        elif time.monotonic() > job.give_up_at:
            raise OrderRefusedError("checking the model takes too long")

    def _begin_check(self, job: _Job) -> None:
        job.content = job.download.assemble()
        # If loading it ends the process, the retained order would bring it back for ever.
        attempts = self._ledger.records.attempts.get(job.id, 0)
        if attempts >= MOST_CRASHES:
            self._use_up(job.order, self._addressee.newer_for(job.order))
            raise OrderRefusedError(f"the agent ended abruptly {attempts} times while loading it")
        with self._ledger.changing():
            self._ledger.records.attempts[job.id] = attempts + 1
        job.check, job.give_up_at = Future(), time.monotonic() + _LONGEST_CHECK_S
        arguments = (job.check, job.content, self._deployment.accelerators)
        threading.Thread(target=_check, args=arguments, name="model check", daemon=True).start()
        self._reporter.step(job.id, "checking")

    def _switch(self, job: _Job, served: ServedModel) -> None:
        assets, shadow = self._addressee.assets_for(job.order), job.order.action == "shadow"
        for asset in assets:
            if signal := self._deployment.slots[asset].signal:
                served.model.require_suitable(signal)
        self._ledger.keep_bundle(served.model.bundle.sha256, job.content)
        with self._ledger.changing():
            self._deployment.install(served, assets, job.id, shadow)
            self._use_up(job.order, assets)
            del self._ledger.records.attempts[job.id]
        for asset in assets:
            self._deployment.apply(asset)
        self._end(job)
        self._reporter.step(
            job.id, "shadowing" if shadow else "active", model=served.model.id, assets=assets
        )

    def _end(self, job: _Job) -> None:
        self._jobs = {topic: other for topic, other in self._jobs.items() if other is not job}
        if self._ledger.records.attempts.pop(job.id, None):
            self._ledger.save()
        if not self._jobs:
            self._ledger.remove_unused_files()


def _check(result: Future[ServedModel], content: bytes, accelerators: Accelerators) -> None:
    try:
        served = ServedModel(Model(parse_bundle(content, "the pushed bundle")), accelerators)
        served.accelerate()
        served.require_runtime()
    except Exception as error:  # whatever it is, it is the bundle's fault and not the agent's end
        result.set_exception(OrderRefusedError(str(error)))
    else:
        result.set_result(served)
