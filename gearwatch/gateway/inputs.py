"""Speeds and loads, polled from drives and PLCs and published for the agents with their quality."""

import asyncio
import json
import logging
import math
import time
from datetime import datetime, timezone
from typing import Any, Protocol

from agent.messages.base import rfc3339
from firmware_bridge.errors import SourceError
from gearwatch.fleet.session import Role, Session, Will
from gearwatch.gateway.config import InputSettings
from gearwatch.gateway.output import Context, Output

_log = logging.getLogger(__name__)

# These connections only send, so they need little attention.
_TICK_S = 1.0


class Peer(Protocol):
    """The one connection to a drive or PLC, which may allow very few."""

    async def prepare(self, settings: Any) -> None:
        """Called for each of its inputs before any is read. Raises InputError."""

    async def read(self, settings: Any) -> float:
        """Raises SourceError."""

    async def close(self) -> None: ...


class Inputs(Output):
    def __init__(self, context: Context) -> None:
        self._peers: dict[object, Peer] = {}
        self._feeds = [
            _Feed(settings, self._peer(settings), context, number)
            for number, settings in enumerate(context.config.inputs)
        ]

    async def start(self) -> str:
        for feed in self._feeds:
            await feed.peer.prepare(feed.source)
        return f"Inputs go to {', '.join(feed.settings.topic for feed in self._feeds)}"

    async def run(self) -> None:
        jobs = [job for feed in self._feeds for job in (feed.session.run, feed.poll)]
        await asyncio.gather(*(job() for job in jobs))

    async def close(self) -> None:
        for peer in self._peers.values():
            await peer.close()

    def _peer(self, settings: InputSettings) -> Peer:
        key: object
        peer: Peer
        if modbus := settings.modbus:
            from gearwatch.gateway.modbus_input import ModbusPeer

            key, peer = (modbus.host, modbus.port), ModbusPeer(modbus)
        else:
            from gearwatch.gateway.opcua_input import OpcUaPeer

            assert settings.opcua
            key, peer = settings.opcua.model_copy(update={"node": ""}), OpcUaPeer(settings.opcua)
        return self._peers.setdefault(key, peer)


class _Feed:
    """One input. It has its own connection, whose will says that the value is no longer good."""

    def __init__(self, settings: InputSettings, peer: Peer, context: Context, number: int) -> None:
        self.settings, self.peer, self.source = settings, peer, settings.modbus or settings.opcua
        will = Will(settings.topic, _payload(None, "the gateway is offline"), retain=True)
        role = Role(f"{context.client_id}-input-{number}", on_change=self._send, will=lambda: will)
        self._latest = b""
        self.session = Session(context.config.mqtt, role, _TICK_S)

    async def poll(self) -> None:
        settings, reported = self.settings, None
        while True:
            due_at, value, problem = time.monotonic() + settings.every_s, None, None
            try:
                value = await self.peer.read(self.source) * settings.scale + settings.offset
                if not math.isfinite(value):
                    raise SourceError("the value is not a finite number")
            except SourceError as error:
                value, problem = None, str(error)
            if problem != reported:
                _log.warning("%s: %s", settings.topic, problem or "it is read again")
                reported = problem
            moment = rfc3339(datetime.now(timezone.utc))
            self._latest = _payload(value, problem, time=moment)
            self._send(self.session.ready)
            await asyncio.sleep(max(0.0, due_at - time.monotonic()))

    def _send(self, connected: bool) -> None:
        if connected and self._latest:
            self.session.publish(self.settings.topic, self._latest, retain=True)


def _payload(value: float | None, problem: str | None, **more: str) -> bytes:
    if value is None:
        return json.dumps({"value": None, "quality": "bad", "reason": problem, **more}).encode()
    return json.dumps({"value": float(f"{value:.9g}"), "quality": "good", **more}).encode()
