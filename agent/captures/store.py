"""A folder of captures that keeps within a size. The agent and the dashboard each have one."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.messages.asset import SOUND_STATES, Capture
from agent.stored_formats import read_json, write_json
from firmware_bridge.atomic_file import write_atomically
from firmware_bridge.errors import InputError

FORMAT_VERSION = 1
_DESCRIPTION_BYTES = 4096


class _Kind(NamedTuple):
    owner: str = ""
    is_routine: bool = False
    is_sound: bool = False


class CaptureStore:
    """Each is NUMBER-ID.wav and .json. The numbers give the order, whatever the clock does."""

    def __init__(self, folder: Path, limit_mb: float) -> None:
        self._folder = folder
        self._limit_bytes = limit_mb * 1e6
        self._files: dict[str, tuple[Path, int]] = {}
        self._number = 0
        self._kinds: dict[str, _Kind] = {}
        for wav in sorted(folder.glob(f"{'[0-9]' * 9}-*.wav")):
            self._number, identifier = int(wav.stem[:9]), wav.stem[10:]
            self._files[identifier] = wav, wav.stat().st_size + _DESCRIPTION_BYTES
        for unfinished in folder.glob(".*.part"):
            unfinished.unlink()

    @property
    def ids(self) -> list[str]:
        """Oldest first."""
        return list(self._files)

    def __contains__(self, identifier: str) -> bool:
        return identifier in self._files

    def add(self, capture: Capture, wav: bytes) -> None:
        """Older ones make room, and the newest always stays. Raises InputError."""
        size = len(wav) + _DESCRIPTION_BYTES
        excess = sum(size for _, size in self._files.values()) + size - self._limit_bytes
        while excess > 0 and self._files:
            oldest, freed = self._files.pop(self._next_to_go())
            excess -= freed
            for file in (oldest.with_suffix(".json"), oldest):
                with suppress(OSError):
                    file.unlink()
        self._number += 1
        path = self._folder / f"{self._number:09d}-{capture.id}.wav"
        with suppress(OSError):  # the write then names the cause
            self._folder.mkdir(exist_ok=True)
        write_atomically(path, wav)
        self._files[capture.id] = path, size
        description = {"capture": capture.model_dump(mode="json")}
        write_json(path.with_suffix(".json"), FORMAT_VERSION, description)

    def wav_path(self, identifier: str) -> Path:
        """Raises InputError."""
        if found := self._files.get(identifier):
            return found[0]
        raise InputError(f"capture {identifier} is not in the store; the oldest make room")

    def _next_to_go(self) -> str:
        """Routine captures come for ever, so they push out others only up to half of the room.

        Each asset's latest sound one goes last, since it is what a fault is compared with. But
        where there are so many assets that these fill half of the room, they do not outlast alarms.
        """
        kinds = self._kinds = {one: self._kinds.get(one) or self._kind(one) for one in self._files}
        latest = set({kind.owner: one for one, kind in kinds.items() if kind.is_sound}.values())
        routine_goes_first = self._fill_half(one for one in kinds if kinds[one].is_routine)
        spares_latest = not self._fill_half(latest)

        def worth(one: str) -> tuple[bool, ...]:
            is_latest = one in latest
            return (
                is_latest and spares_latest,
                kinds[one].is_routine != routine_goes_first,
                is_latest,
            )

        return min(kinds, key=worth)  # of equal ones, the oldest

    def _fill_half(self, identifiers: Iterable[str]) -> bool:
        return sum(self._files[one][1] for one in identifiers) >= self._limit_bytes / 2

    def _kind(self, identifier: str) -> _Kind:
        try:
            capture = self.capture(identifier)
        except InputError:
            return _Kind()
        return _Kind(capture.owner, bool(capture.routine), capture.state in SOUND_STATES)

    def capture(self, identifier: str) -> Capture:
        """Raises InputError."""
        path = self.wav_path(identifier).with_suffix(".json")
        try:
            return Capture.model_validate(read_json(path, FORMAT_VERSION)["capture"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is damaged") from error
