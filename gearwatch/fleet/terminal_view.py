"""The fleet as a live table in a terminal."""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable

from rich.console import Group
from rich.live import Live
from rich.text import Text

from agent.delivery.connection import Incoming
from agent.delivery.link import BrokerClient
from agent.messages.asset import Event, Fault, Life, Telemetry
from agent.messages.base import Message
from agent.messages.device import Status
from gearwatch.fleet.phrases import advice_phrase, fault_phrase, remaining_phrase, why_phrase
from gearwatch.fleet.state import FleetState
from gearwatch.terminal import console, new_table, plain, state_text

_BARS = "▁▂▃▄▅▆▇█"
_TREND_POINTS = 16
_EVENTS_SHOWN = 6
_REDRAW_S = 0.5


class TerminalView:
    def __init__(self) -> None:
        self.fleet = FleetState()
        self._levels_g: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_TREND_POINTS))
        self._events: deque[Text] = deque(maxlen=_EVENTS_SHOWN)
        self._logged: dict[str, dict[str, object]] = defaultdict(dict)

    def receive(self, incoming: Incoming) -> Text | None:
        """Returns a line for a log if the message is news."""
        for gone in self.fleet.forget_if_cleared(incoming):
            self._levels_g.pop(gone, None)
            self._logged.pop(gone, None)
        message = incoming.parsed()
        if not (message and self.fleet.hear(message, incoming.retained)):
            return None
        if isinstance(message, Telemetry) and message.rms_g:
            self._levels_g[message.owner].append(max(message.rms_g))
        elif isinstance(message, Event):
            self._events.append(_line(message))
        elif isinstance(message, Status) and self._is_news(message, message.online):
            word = "online" if message.online else "offline"
            return plain(f"{_clock(message)} {message.device} is {word}")
        elif isinstance(message, Fault):
            if self._is_news(message, (message.state, message.fault)):
                return _line(message)
        elif isinstance(message, Life) and message.remaining_s:
            # It is news when it halves or doubles, until it is too short to be told apart.
            octave = math.frexp(max(message.remaining_s.p90, 32.0))[1]
            if self._is_news(message, octave):
                left = remaining_phrase(message)
                return plain(f"{_clock(message)} {message.owner} has {left} left")
        return None

    def render(self) -> Group:
        table = new_table("asset", "state", "what to do", "RMS g", "trend", "health", "left")
        assets = self.fleet.by_urgency()
        for asset in assets:
            levels, life = self._levels_g[asset.name], asset.current_life
            table.add_row(
                plain(asset.name),
                state_text(asset.condition),
                plain(asset.fault and (advice_phrase(asset.fault, life) or asset.fault.reason)),
                f"{levels[-1]:.3f}" if levels and asset.current_telemetry else "",
                _trend(levels),
                plain(life and life.health),
                remaining_phrase(life),
            )
        return Group(table if assets else Text("waiting for a device"), Text(), *self._events)

    def _is_news(self, message: Message, gist: object) -> bool:
        logged = self._logged[message.owner]
        before, logged[message.kind] = logged.get(message.kind), gist
        return gist != before


def follow(client: BrokerClient, keep_going: Callable[[FleetState], bool]) -> None:
    """A live table in a terminal; elsewhere a line for each change, and the table at the end."""
    view, output, redraw_at = TerminalView(), console(), 0.0
    with Live(view.render(), console=output, auto_refresh=False) as live:
        while keep_going(view.fleet):
            for incoming in client.messages(_REDRAW_S):
                line = view.receive(incoming)
                if line and not output.is_terminal:
                    output.print(line, soft_wrap=True)
            if output.is_terminal and time.monotonic() > redraw_at:
                live.update(view.render(), refresh=True)
                redraw_at = time.monotonic() + _REDRAW_S
        live.update(view.render())
    if not output.is_terminal:
        output.line()


def _clock(message: Message) -> str:
    """Messages carry UTC, and the reader expects this computer's zone."""
    return f"{message.time.astimezone():%H:%M:%S}"


def _line(verdict: Fault | Event) -> Text:
    advice, why = advice_phrase(verdict), why_phrase(verdict)
    words = [fault_phrase(verdict), "" if why in advice else why, advice]
    return Text.assemble(
        plain(f"{_clock(verdict)} {verdict.owner} "),
        state_text(verdict.state),
        plain(f" {'  '.join(filter(None, words))}".rstrip()),
    )


def _trend(levels: deque[float]) -> str:
    top = max(levels, default=0)
    if top <= 0:
        return ""
    return "".join(_BARS[round((len(_BARS) - 1) * max(0.0, level) / top)] for level in levels)
