"""Wires the broker, the board, the outputs and the inputs together, on one event loop."""

import asyncio
import gc
import importlib
import logging
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack

from paho.mqtt.client import MQTTMessage

from agent.delivery.connection import Incoming
from agent.messages.asset import Event, Fault, Life, Telemetry
from agent.messages.device import Status
from gearwatch.fleet.session import TICK_S, Role, Session
from gearwatch.gateway.board import Board
from gearwatch.gateway.config import GatewayConfig
from gearwatch.gateway.inputs import Inputs
from gearwatch.gateway.output import Context, Output
from gearwatch.gateway.store import Store

OUTPUTS = {
    "prometheus": "Prometheus",
    "modbus": "Modbus",
    "opcua": "OpcUa",
    "sparkplug": "Sparkplug",
    "home_assistant": "HomeAssistant",
    "notify": "Notify",
}
"""Each section of the config has a module of its name, which is imported only if it is used."""

# Their failures are reported in the gateway's words. Their own logs can hold URLs and passwords.
_SILENCED_LOGS = ("apprise", "asyncua", "oauthlib", "pymodbus", "requests_oauthlib", "urllib3")
_EVENT_IDS_KEPT = 20_000


class Follower:
    """Takes the fleet's messages to the outputs."""

    def __init__(self, context: Context, outputs: list[Output]) -> None:
        self._board, self._store, self._outputs = context.board, context.store, outputs
        self._seen = context.store.table("events", _EVENT_IDS_KEPT)
        self._states_are_heard = asyncio.Event()
        # Status comes first, so that a dead device's retained verdict is never taken as good.
        states = tuple((kind.topics(), 0) for kind in (Status, Fault, Life, Telemetry))
        name = f"{context.client_id}-states"
        role = Role(name, states, self._receive, self._connected, busy=True)
        self.states = Session(context.config.mqtt, role)
        # Events have a session to themselves, so nothing else fills the broker's queue for them.
        events = ((Event.topics(), 1),)
        role = Role(f"{context.client_id}-events", events, self._receive, persistent=True)
        self.events = Session(context.config.mqtt, role)

    async def follow_events(self) -> None:
        """The retained states go first, since they say which assets are muted."""
        await self._states_are_heard.wait()
        await self.events.run()

    async def show(self) -> None:
        frozen_assets = 0
        while True:
            changes = self._board.changes()
            for output in self._outputs:
                await output.show(changes)
            if self._store.commit():
                self.events.acknowledge()
            if len(self._board.readings) > frozen_assets:
                # A full collection would walk all that is kept of each asset, and stall the loop.
                frozen_assets = len(self._board.readings)
                gc.freeze()
            await asyncio.sleep(TICK_S)

    def _connected(self, connected: bool) -> None:
        self._board.set_connected(connected)
        self._states_are_heard.set()

    def _receive(self, raw: MQTTMessage) -> None:
        message = self._board.take(Incoming(raw.topic, bytes(raw.payload), raw.retain))
        if isinstance(message, Event):
            if (key := f"{message.owner} {message.id[:64]}") in self._seen:
                return
            self._seen[key] = True
        if message:
            for output in self._outputs:
                output.record(message)


async def serve(config: GatewayConfig, stop: asyncio.Event, say: Callable[[str], None]) -> None:
    """Run until `stop` is set. Raises InputError.

    A crash of any part ends them all, so that no output goes on showing old values.
    """
    for name in _SILENCED_LOGS:
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    kinds = [
        getattr(importlib.import_module(f"gearwatch.gateway.{section}"), name)
        for section, name in OUTPUTS.items()
        if getattr(config, section)
    ]
    async with AsyncExitStack() as stack:
        store = Store(config.state_dir)
        stack.callback(store.close)
        client_id = store.table("gateway").setdefault("id", f"gearwatch-{secrets.token_hex(4)}")
        store.commit()
        context = Context(config, Board(store.table("assets")), store, client_id)
        outputs: list[Output] = [kind(context) for kind in kinds]
        follower = Follower(context, outputs)
        work = [follower.states.run, follower.follow_events, follower.show] if outputs else []
        parts, places = [*outputs, *([Inputs(context)] if config.inputs else [])], []
        for part in parts:
            places.append(await part.start())
            stack.push_async_callback(part.close)
        gc.freeze()
        tasks = [asyncio.create_task(job()) for job in (*work, *(part.run for part in parts))]
        stack.push_async_callback(_cancel, tasks)
        say("\n".join(places))
        tasks.append(stopping := asyncio.create_task(_wait(stop)))
        while not stopping.done():
            running = [task for task in tasks if not task.done()]
            for task in (await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()


async def _wait(stop: asyncio.Event) -> None:
    await stop.wait()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
