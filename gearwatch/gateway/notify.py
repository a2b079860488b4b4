"""Notifications through Apprise. Each destination has a stored queue, and is retried on its own."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from agent.messages.asset import Event, Telemetry
from agent.messages.base import new_id
from firmware_bridge.errors import InputError
from gearwatch.fleet.session import TICK_S
from gearwatch.gateway.board import Change
from gearwatch.gateway.config import NotifySettings, read_secret
from gearwatch.gateway.news import News, Newsroom, summary
from gearwatch.gateway.output import Context, Output

_log = logging.getLogger(__name__)

_LOOK_EVERY_S = 1.0
# News is sent once no more has come for this long, so that a burst becomes one message.
_QUIET_S = 0.2
_LONGEST_GATHERING_S = 5.0
_MOST_SENT_SINGLY = 3
_BURST_MESSAGES = 10
_FIRST_RETRY_S = 1.0
_LONGEST_RETRY_S = 120.0
_TYPES = {"alarm": NotifyType.FAILURE, "fine": NotifyType.SUCCESS}


class _Destination:
    def __init__(self, settings: NotifySettings, context: Context, newsroom: Newsroom) -> None:
        """Raises InputError."""
        self._settings, self._context, self._newsroom = settings, context, newsroom
        self._waiting = context.notifications_for(settings)
        self._newest_at = 0.0
        self._credit, self._credit_at = float(_BURST_MESSAGES), time.monotonic()
        self._thread = ThreadPoolExecutor(1, "notify")
        # Apprise's own images would make each reader's program fetch them from its site.
        asset = AppriseAsset(
            app_id="gearwatch",
            app_desc="gearwatch",
            app_url=context.config.dashboard_url,
            image_url_mask="",
            image_url_logo="",
        )
        url = read_secret(settings.url_env, settings.url_file, "notify.url_env").strip()
        self._apprise = Apprise(asset=asset)
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise InputError(
                f"{settings.name} must hold one URL that Apprise knows, such as "
                "mailtos://USER:PASSWORD@HOST or json://HOST/PATH"
            )

    def offer(self, news: News) -> None:
        if news.concerns_alarm or self._settings.at_least == "warning":
            self._waiting[new_id()] = news
            self._newest_at = time.monotonic()

    async def run(self) -> None:
        retry_s = _FIRST_RETRY_S
        while True:
            await self._gather()
            due = {key: News(*item) for key, item in self._waiting.entries.items()}
            due = {key: n for key, n in due.items() if not self._newsroom.is_muted(n.subject)}
            if not due:
                await asyncio.sleep(_LOOK_EVERY_S)
            elif await self._send_all(due):
                retry_s = _FIRST_RETRY_S
            else:
                name, count = self._settings.name, len(due)
                _log.warning("cannot notify %s; %d waiting, next try in %g s", name, count, retry_s)
                await asyncio.sleep(retry_s)
                retry_s = min(2 * retry_s, _LONGEST_RETRY_S)

    async def close(self) -> None:
        """Wait for a message that is on its way, so that it is not sent again after a restart."""
        await asyncio.to_thread(self._thread.shutdown)

    async def _gather(self) -> None:
        while not self._waiting or self._update_credit() < 1:
            await asyncio.sleep(TICK_S)
        until = time.monotonic() + _LONGEST_GATHERING_S
        while (left_s := min(until, self._newest_at + _QUIET_S) - time.monotonic()) > 0:
            await asyncio.sleep(left_s)

    def _update_credit(self) -> float:
        """Add the credit earned since the last call. Returns how many messages may be sent now."""
        now = time.monotonic()
        earned = (now - self._credit_at) * self._settings.most_an_hour / 3600
        self._credit, self._credit_at = min(_BURST_MESSAGES, self._credit + earned), now
        return self._credit

    async def _send_all(self, due: dict[str, News]) -> bool:
        if len(due) > min(_MOST_SENT_SINGLY, self._update_credit()):
            title, body = summary(list(due.values()), self._context.config.dashboard_url)
            if self._waiting.dropped:
                body += f"\n{self._waiting.dropped} older changes could not be kept."
            return await self._send(due, title, body)
        for key, news in due.items():
            if not await self._send({key: news}, news.title, news.body):
                return False
        return True

    async def _send(self, due: dict[str, News], title: str, body: str) -> bool:
        kinds = {_TYPES.get(news.condition, NotifyType.WARNING) for news in due.values()}
        kind = min(kinds, key=[NotifyType.FAILURE, NotifyType.WARNING, NotifyType.SUCCESS].index)
        loop = asyncio.get_running_loop()

        def deliver() -> bool:
            if sent := bool(self._apprise.notify(body, title, kind, NotifyFormat.TEXT)):
                loop.call_soon_threadsafe(self._delivered, list(due))
            return sent

        return await loop.run_in_executor(self._thread, deliver)

    def _delivered(self, keys: list[str]) -> None:
        self._credit -= 1
        if len(keys) > 1:  # a summary, which has said how many were dropped
            self._waiting.dropped = 0
        for key in keys:
            self._waiting.pop(key, None)


class Notify(Output):
    def __init__(self, context: Context) -> None:
        config = self._config = context.config
        self._newsroom = Newsroom(context.board, context.store.table("told"), config)
        self._destinations = [_Destination(one, context, self._newsroom) for one in config.notify]
        self._look_at = 0.0

    async def start(self) -> str:
        return f"Notifications go to {', '.join(one.name for one in self._config.notify)}"

    async def run(self) -> None:
        await asyncio.gather(*(destination.run() for destination in self._destinations))

    async def show(self, changes: list[Change]) -> None:
        for change in changes:
            if change.reading.quality == "removed":
                self._newsroom.forget(change.reading.name)
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + _LOOK_EVERY_S
            for news in self._newsroom.of_conditions():
                self._offer(news)

    def record(self, message: Event | Telemetry) -> None:
        if isinstance(message, Event) and (news := self._newsroom.of_event(message)):
            self._offer(news)

    async def close(self) -> None:
        await asyncio.gather(*(destination.close() for destination in self._destinations))

    def _offer(self, news: News) -> None:
        for destination in self._destinations:
            destination.offer(news)
