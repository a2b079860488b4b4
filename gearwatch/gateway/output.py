"""What an output is given, and what it may do."""

from dataclasses import dataclass
from typing import Protocol

from agent.messages.asset import Event, Telemetry
from firmware_bridge.errors import InputError
from gearwatch.gateway.board import Board, Change
from gearwatch.gateway.config import Address, GatewayConfig, NotifySettings
from gearwatch.gateway.store import Store, Table

_MOST_WAITING = 10_000


@dataclass(frozen=True)
class Context:
    config: GatewayConfig
    board: Board
    store: Store
    client_id: str
    """The start of this gateway's MQTT client ids. Each connection adds its purpose."""

    def notifications_for(self, destination: NotifySettings) -> Table:
        """The stored queue of news that this destination has not been sent yet."""
        return self.store.table(f"notify {destination.name}", _MOST_WAITING)


class Output(Protocol):
    """All of it runs on one event loop, so nothing may block. Each step is optional."""

    async def start(self) -> str:
        """Returns where it can be found, in words. Raises InputError."""

    async def run(self) -> None:
        """Work of its own, which is cancelled at the end."""
        return

    async def show(self, changes: list[Change]) -> None:
        """Called many times a second, with or without changes."""
        return

    def record(self, message: Event | Telemetry) -> None:
        """Called once for each event, and for late levels. What it stores survives a kill."""
        return

    async def close(self) -> None:
        return


def cannot_listen(section: str, address: Address, cause: object) -> InputError:
    return InputError(f"cannot listen on {address}: {cause}; change {section}.listen")
