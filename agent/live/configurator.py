"""Changing a running agent's config: by a signed order, by a reload, and by going back."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from agent.live.changeable import differences
from agent.live.config import AgentConfig, AssetConfig
from agent.live.config_plan import Plan
from agent.live.pushed_settings import FILE, FORMAT_VERSION, Push, Pushes
from agent.messages.orders import Order
from agent.state_folder import StateFolder
from agent.stored_formats import read_json
from agent.updates.reporter import Reporter
from firmware_bridge.errors import GearwatchError, InputError, OrderRefusedError
from firmware_bridge.settings import load_settings

_log = logging.getLogger(__name__)


class Configured(Protocol):
    """The running assets, as a change of config sees them."""

    def check(self, name: str, config: AssetConfig) -> None:
        """Raises GearwatchError unless the asset could be judged so."""

    def arrange(self, configs: Mapping[str, AssetConfig]) -> None: ...

    def failure(self, name: str) -> str | None:
        """Why its signal does not suit its config, if it does not."""


def in_force(file: AgentConfig) -> AgentConfig:
    """The config that an agent runs with this file, for the commands beside it."""
    pushes, path = Pushes(), file.state_dir / f"{FILE}.json"
    with suppress(ValueError, OSError, InputError):  # it is damaged, or for the service's eyes only
        pushes = Pushes.model_validate(read_json(path, FORMAT_VERSION)) if path.exists() else pushes
    pushes.give_way_to(file)
    return file.model_copy(update={"assets": Plan.of(file, pushes).configs})


class Configurator:
    def __init__(
        self,
        file: AgentConfig,
        path: Path | None,
        folder: StateFolder,
        reporter: Reporter,
        running: Configured,
    ) -> None:
        """Arranges the assets. `path` is where the file can be read again."""
        self._started_with, self._path = file, path
        self._folder, self._reporter, self._running = folder, reporter, running
        self._reload_problem: str | None = None
        self._plan = Plan.of(file, Pushes())
        folder.load(FILE, FORMAT_VERSION, self._restore)
        pushes, stored = self._plan.pushes, self._plan.pushes.model_copy(deep=True)
        pushes.give_way_to(file)
        _note_edits(stored, pushes)
        if pushes != stored:
            self._save(pushes)
        with self.watching_for_crashes():
            self._switch(Plan.of(file, pushes), "pushed, in place of the file's")

    @property
    def config_ids(self) -> dict[str, str]:
        pushes = self._plan.pushes.in_force.items()
        return {name: push.config for name, push in pushes if name not in self._plan.misfits}

    @property
    def problems(self) -> list[str]:
        misfits = self._plan.misfits.values()
        found = [f"a pushed config is not in force: {why}" for why in misfits]
        return [*found, *filter(None, [self._reload_problem])]

    def carry_out(self, order_id: str, order: Order, require_in_time: Callable[[], None]) -> None:
        """Raises GearwatchError, and has then changed nothing."""
        now, sent, on_disk = self._plan, order.config, self._plan.file
        if sent:
            with suppress(InputError):
                on_disk = self._read_file()
            plan = now.with_sent(sent, order.assets, order_id, on_disk)
        else:
            plan = now.rolled_back(order.undo_config, order.assets)
        self._check(plan)
        require_in_time()
        takes_effect = order.action != "preview" and plan.pushes != now.pushes
        if takes_effect:
            self._commit(plan, f"order {order_id}")
        self._reporter.step(
            order_id,
            "active" if sent and takes_effect else "done",
            action=order.action,
            config=sent.id if sent else None,
            changes=now.changes_in(plan),
        )

    def reload(self) -> None:
        """A file that is wrong, or changes what is fixed, changes nothing."""
        now = self._plan
        try:
            plan = now.with_file(self._read_file(), self._started_with)
            self._check(plan)
            self._commit(plan, "reloaded")
        except GearwatchError as error:
            self._reload_problem = f"the config file was not reloaded: {error}"
            _log.error("%s", self._reload_problem)
            return
        self._reload_problem = None
        _note_edits(now.pushes, plan.pushes)
        if not now.changed_in(plan):
            _log.info("reloaded: nothing changes")
        for name, config in self.config_ids.items():
            _log.info("%s was not edited, so it keeps the pushed config %s", name, config)

    def review(self) -> None:
        """Confirm what is on probation, or go back from it."""
        pushes, trials = self._plan.pushes, self._on_probation
        for name in trials:
            if name in self._plan.assets and (failure := self._running.failure(name)):
                self._give_up([trials[name]], f"{name}: {failure}")
                self._switch(Plan.of(self._plan.file, pushes), "rolled back")
                return
        if trials and time.monotonic() - self._switched_at >= self._plan.file.updates.probation_s:
            for _, push in pushes.each():
                push.on_probation = False
            self._save(pushes)
            for order, config in {push.order: push.config for push in trials.values()}.items():
                self._reporter.step(order, "confirmed", action="configure", config=config)

    @contextmanager
    def watching_for_crashes(self) -> Iterator[None]:
        """After one, the next start does without the latest config that is on probation.

        A kill or a power cut says nothing about the config, and leaves it in force.
        """
        try:
            yield
        except GearwatchError:
            raise
        except Exception as error:
            self._give_up(self._on_probation.values(), f"the agent ended with {error!r}")
            raise

    @property
    def _on_probation(self) -> dict[str, Push]:
        return {name: p for name, p in self._plan.pushes.in_force.items() if p.on_probation}

    def _check(self, plan: Plan) -> None:
        for name in sorted(self._plan.changed_in(plan) & plan.assets.keys()):
            try:
                self._running.check(name, plan.assets[name].config)
            except GearwatchError as error:
                raise OrderRefusedError(f"{name}: {error}") from error

    def _commit(self, plan: Plan, cause: str) -> None:
        """One file holds it all, so a kill leaves the old config or the new."""
        before = self._plan
        if plan.pushes != before.pushes and not self._save(plan.pushes):
            raise OrderRefusedError("the device cannot write to its disk")
        try:
            self._switch(plan, cause)
        except GearwatchError:  # such as an added asset's state from a newer release
            self._save(before.pushes)
            self._switch(before, "undone")
            raise

    def _switch(self, plan: Plan, cause: str) -> None:
        for line in differences(self._plan.configs, plan.configs):
            _log.info("%s: %s", cause, line)
        self._plan, self._switched_at = plan, time.monotonic()
        self._running.arrange(plan.configs)
        self._reporter.repeat_summary()

    def _give_up(self, suspects: Iterable[Push], reason: str) -> None:
        """Undo the latest of these pushes, for all of its assets, even if that cannot be saved."""
        pushes = self._plan.pushes
        if failed := max(suspects, key=lambda push: push.number, default=None):
            for name, push in pushes.in_force.items():
                if push.number == failed.number:
                    pushes.undo(name)
            self._save(pushes)
            self._reporter.step(
                failed.order, "rolled_back", reason, action="configure", config=failed.config
            )

    def _read_file(self) -> AgentConfig:
        if self._path is None or not self._path.is_file():  # reading a pipe again could block
            raise InputError(f"{self._path or 'it'} is no file that can be read again")
        return load_settings(AgentConfig, self._path)

    def _save(self, pushes: Pushes) -> bool:
        return self._folder.save(FILE, FORMAT_VERSION, pushes.model_dump())

    def _restore(self, saved: dict[str, Any]) -> None:
        self._plan = self._plan._replace(pushes=Pushes.model_validate(saved))


def _note_edits(before: Pushes, after: Pushes) -> None:
    for name in sorted(before.assets.keys() - after.assets.keys()):
        _log.warning("%s was edited in the file, which replaces what was pushed for it", name)
