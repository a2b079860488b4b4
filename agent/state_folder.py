"""The agent's folder of small JSON files, which only one agent may use at a time."""

import fcntl
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from agent.stored_formats import read_json, write_json
from firmware_bridge.errors import InputError

_log = logging.getLogger(__name__)


class StateFolder:
    def __init__(self, path: Path) -> None:
        """Raises InputError if the folder cannot be made, or another agent uses it."""
        self.path = path
        self.problems: dict[str, str] = {}
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
        except OSError as error:
            raise InputError(f"cannot use state_dir {path}: {error.strerror}") from error
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self._lock.close()
            raise InputError(
                f"another agent is using {path}; give each its own state_dir"
            ) from error
        for unfinished in path.glob(".*.part"):
            unfinished.unlink()

    def load(self, name: str, version: int, restore: Callable[[dict[str, Any]], None]) -> None:
        """Call `restore` if the file exists. A damaged one is set aside and reported."""
        file = self.path / f"{name}.json"
        if not file.exists():
            return
        try:
            restore(read_json(file, version))
        except (ValueError, KeyError, TypeError) as error:
            with suppress(OSError):
                file.replace(file.with_suffix(".corrupt"))
            self._report(f"{name}.corrupt", f"{file.name} was damaged ({error!r}); it starts anew")

    def save(self, name: str, version: int, content: dict[str, Any]) -> bool:
        """A failure is reported and not raised: monitoring goes on with a full disk."""
        try:
            write_json(self.path / f"{name}.json", version, content)
        except InputError as error:
            self._report(name, str(error))
            return False
        self.problems.pop(name, None)
        return True

    def close(self) -> None:
        self._lock.close()

    def _report(self, name: str, problem: str) -> None:
        if self.problems.get(name) != problem:
            _log.error("%s", problem)
        self.problems[name] = problem
