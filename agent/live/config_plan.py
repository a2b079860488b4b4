"""The rules by which an order or an edited file makes one config of another. It does no I/O."""

from collections.abc import Sequence
from typing import NamedTuple

from agent.live.changeable import (
    Wiring,
    cannot_change,
    device_wiring,
    differences,
    edition_of,
    is_alike,
    key_of,
    not_as_sent,
    wiring_of,
)
from agent.live.config import AgentConfig, AssetConfig
from agent.live.pushed_settings import Push, Pushes, Wired, loans_for
from agent.messages.orders import ALL_CONFIGS, SentConfig
from firmware_bridge.errors import OrderRefusedError


class Plan(NamedTuple):
    """The methods that give another plan raise GearwatchError, and leave this one as it is."""

    file: AgentConfig
    pushes: Pushes
    assets: dict[str, Wired]
    misfits: dict[str, str]

    @classmethod
    def of(cls, file: AgentConfig, pushes: Pushes) -> "Plan":
        return cls(file, pushes, *pushes.over(file))

    @property
    def configs(self) -> dict[str, AssetConfig]:
        return {name: asset.config for name, asset in self.assets.items()}

    def changed_in(self, other: "Plan") -> set[str]:
        old, new = self.configs, other.configs
        edited = {name for name in old if name in new and not is_alike(old[name], new[name])}
        return edited | (old.keys() ^ new.keys())

    def changes_in(self, other: "Plan") -> list[str]:
        slight = [f"{name}: changes too slight to show" for name in sorted(self.changed_in(other))]
        return differences(self.configs, other.configs) or slight

    def with_sent(
        self, sent: SentConfig, named: Sequence[str], order_id: str, on_disk: AgentConfig
    ) -> "Plan":
        """`on_disk` may have edits that wait for a reload. They are older than this order."""
        own, wirings = device_wiring(self.file), _wirings(self.file)
        if stray := next((key for key in sent.fixed if sent.fixed[key] != own.get(key)), None):
            raise not_as_sent(stray)
        number = 1 + max((push.number for _, push in self.pushes.each()), default=0)
        wanted, before = {}, self.pushes.in_force
        for name in named or self.assets | sent.assets:
            push = wanted[name] = Push(number=number, config=sent.id, order=order_id)
            if asset := sent.assets.get(name):
                push.settings = asset.settings
                push.loans = loans_for(name, asset, wirings, before.get(name))

        def with_those(names: set[str]) -> Plan:
            pushes = self.pushes.model_copy(deep=True)
            for name in filter(names.__contains__, wanted):
                editions = [edition_of(file.assets.get(name)) for file in (self.file, on_disk)]
                pushes.add(name, wanted[name], editions)
            return self._followed_by(Plan.of(self.file, pushes), names)

        # What stays as it is leaves no trace, so a config that is sent twice needs one rollback.
        changed = self.changed_in(with_those(set(wanted)))
        return with_those(changed | (wanted.keys() & self.misfits.keys()))

    def rolled_back(self, config_id: str | None, named: Sequence[str]) -> "Plan":
        """Without the latest push, without that of an id, or with ALL_CONFIGS without any."""
        pushes = self.pushes.model_copy(deep=True)
        if unknown := sorted(set(named) - self.file.assets.keys() - pushes.assets.keys()):
            raise OrderRefusedError(f"this device has no asset {', '.join(unknown)}")
        in_force = {n: push for n, push in pushes.in_force.items() if n in (named or [n])}
        if not (in_force or config_id):
            raise OrderRefusedError("no pushed config is in force, so there is none to roll back")
        latest = max((push.number for push in in_force.values()), default=0)
        for name, push in in_force.items():
            if config_id == ALL_CONFIGS:
                del pushes.assets[name]
            elif (push.config == config_id) if config_id else (push.number == latest):
                pushes.undo(name)
            elif any(earlier.config == config_id for earlier in pushes.assets[name].history):
                raise OrderRefusedError(f"{name} has had {push.config} since; roll that back first")
        return self._followed_by(Plan.of(self.file, pushes), set())

    def with_file(self, file: AgentConfig, started_with: AgentConfig) -> "Plan":
        for key in AgentConfig.model_fields:
            if key != "assets" and getattr(file, key) != getattr(started_with, key):
                raise cannot_change(key)
        wirings = _wirings(started_with).values()
        known = {(key_of(place), one.digest) for own in wirings for place, one in own.items()}
        for name, asset in file.assets.items():
            edited, before = Wired.of(asset), self.file.assets.get(name)
            if before and (stray := edited.rewired_from(Wired.of(before))):
                raise cannot_change(f"{name}: {stray}")
            for place, fixed in edited.wiring.items():
                if (key_of(place), fixed.digest) not in known:
                    raise cannot_change(f"{name}: {place}")
        pushes = self.pushes.model_copy(deep=True)
        pushes.give_way_to(file)
        return self._followed_by(Plan.of(file, pushes), set())

    def _followed_by(self, plan: "Plan", sent: set[str]) -> "Plan":
        for name, why in plan.misfits.items():
            if name in sent or name not in self.misfits:
                raise OrderRefusedError(why)
        for name, asset in plan.assets.items():
            own = plan.file.assets.get(name)
            before = self.assets.get(name) or (own and Wired.of(own))
            if before and (stray := asset.rewired_from(before)):
                if own:
                    raise cannot_change(f"{name}: {stray}")
                raise OrderRefusedError(f"{name} keeps its {stray}; add another under a new name")
        return plan


def _wirings(file: AgentConfig) -> dict[str, Wiring]:
    return {name: wiring_of(asset) for name, asset in file.assets.items()}
