"""The captures that the dashboard holds, by asset. Methods raise InputError."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.captures.store import CaptureStore
from agent.messages.asset import Capture, MachineShaft, Waveform
from firmware_bridge.errors import InputError
from gearwatch.fleet.phrases import what_phrase
from gearwatch.fleet.waveforms import Assembler


class Listed(NamedTuple):
    """As much of a capture as a list shows."""

    id: str
    unix_s: float
    state: str
    what: str


class Captures:
    def __init__(self, folder: Path, limit_mb: float) -> None:
        self.store = CaptureStore(folder, limit_mb)
        self.assembler = Assembler()
        self.machines: dict[str, list[MachineShaft]] = {}
        self._listed: dict[str, list[Listed]] = defaultdict(list)
        for identifier in self.store.ids:
            with suppress(InputError):
                self._list(self.store.capture(identifier))

    def take(self, message: Capture | Waveform) -> bool:
        """Returns whether that has made a capture whole."""
        identifier = message.id if isinstance(message, Capture) else message.capture
        whole = None if identifier in self.store else self.assembler.take(message)
        if whole:
            self.store.add(*whole)
            self._list(whole[0])
        return bool(whole)

    def of(self, owner: str) -> list[Listed]:
        """Newest first."""
        kept = [one for one in self._listed.get(owner, ()) if one.id in self.store]
        return sorted(kept, key=lambda one: -one.unix_s)

    def _list(self, capture: Capture) -> None:
        cause = "Routine" if capture.routine else "Requested" if capture.order else ""
        what = ": ".join(filter(None, [cause, what_phrase(capture)]))
        own = self._listed[capture.owner]
        own[:] = [one for one in own if one.id in self.store and one.id != capture.id]
        # A stored capture that is fetched later may show the machine as it was.
        if capture.machine and all(one.unix_s <= capture.time.timestamp() for one in own):
            self.machines[capture.owner] = capture.machine
        own.append(Listed(capture.id, capture.time.timestamp(), capture.state, what))
