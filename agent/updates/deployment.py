"""Which model serves each asset: switching, probation, shadows and going back."""

import time
from collections import defaultdict
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from agent.features.window import Features
from agent.models.bundle import Bundle, read_bundle
from agent.models.model import Model, SignalKind
from agent.models.served_model import ServedModel
from agent.models.site_head import Opinion
from agent.runtimes.selection import Accelerators
from agent.state_folder import StateFolder
from agent.updates.ledger import Ledger, Pushed
from agent.updates.reporter import Reporter
from agent.updates.settings import UpdateSettings
from agent.updates.slot import Slot, Trial
from firmware_bridge.errors import ModelRejectedError, OrderRefusedError

CONFIGURED = "configured"
MOST_CRASHES = 3

_MODELS_KEPT = 5

Outcome = tuple[Model, Opinion] | ModelRejectedError


class Deployment:
    def __init__(
        self,
        configured: dict[str, Path | None],
        settings: UpdateSettings,
        accelerators: Accelerators,
        folder: StateFolder,
        reporter: Reporter,
    ) -> None:
        """Raises ModelRejectedError if a configured model is unusable."""
        self.ledger = Ledger(folder)
        self.reporter = reporter
        self.accelerators = accelerators
        self._settings = settings
        self._served: WeakValueDictionary[str, ServedModel] = WeakValueDictionary()
        bundles = {path: read_bundle(path) for path in set(configured.values())}
        self._configured = {name: self._serve(bundles[path]) for name, path in configured.items()}
        self.slots = {name: Slot(served) for name, served in self._configured.items()}
        for name, path in configured.items():
            # A release of gearwatch brings a new built-in model, which is no change of config.
            self._resume(name, bundles[path].sha256 if path else "built-in")
        if any(record.history or record.shadow for record in self.ledger.records.assets.values()):
            self.ledger.save()

    def judge(self, jobs: list[tuple[str, Features]]) -> list[Outcome]:
        """Assets that share a model are judged in one batch."""
        batches: dict[ServedModel, list[int]] = defaultdict(list)
        for number, (asset, _) in enumerate(jobs):
            batches[self.slots[asset].active].append(number)
        outcomes: dict[int, Outcome] = {}
        for served, numbers in batches.items():
            outcomes |= zip(
                numbers, self._judge_with(served, [jobs[n] for n in numbers]), strict=True
            )
        return [outcomes[number] for number in range(len(jobs))]

    def install(self, served: ServedModel, assets: list[str], order_id: str, shadow: bool) -> None:
        """Call inside `ledger.changing()`, and `apply` after it."""
        model = served.model
        self._served[model.bundle.sha256] = served
        pushed = Pushed(sha256=model.bundle.sha256, model_id=model.id, order=order_id)
        for record in map(self.ledger.of, assets):
            record.shadow, record.unclean_starts = pushed if shadow else None, 1
            if not shadow and not (record.history and record.history[-1].sha256 == pushed.sha256):
                record.history = [*record.history, pushed][-_MODELS_KEPT:]
                record.on_probation = True

    def go_back(self, assets: list[str], to_model: str | None) -> None:
        """Call inside `ledger.changing()`, and `apply` after it. Raises OrderRefusedError."""
        for asset, kept in {asset: self._kept_after(asset, to_model) for asset in assets}.items():
            record = self.ledger.of(asset)
            if kept < len(record.history):
                record.history, record.on_probation = record.history[:kept], False
            record.shadow = None

    def apply(self, asset: str) -> None:
        """Make the asset's slot what the ledger says, going further back if a bundle is damaged."""
        record, slot = self.ledger.of(asset), self.slots[asset]
        before = slot.active
        try:
            slot.active = (
                self._stored(record.history[-1]) if record.history else self._configured[asset]
            )
        except ModelRejectedError as error:
            self._roll_back(asset, str(error))
            return
        if slot.active is not before or not record.on_probation:
            slot.probation = Trial() if record.on_probation else None
        try:
            slot.shadow = self._stored(record.shadow) if record.shadow else None
            slot.shadowing = Trial() if record.shadow else None
        except ModelRejectedError as error:
            self._end_shadow(asset, str(error))

    def note_clean_stop(self) -> None:
        for record in self.ledger.records.assets.values():
            record.unclean_starts = 0
        if any(slot.probation or slot.shadow for slot in self.slots.values()):
            self.ledger.save()

    def summary(self) -> dict[str, Any]:
        return {asset: self._summary_of(asset, slot) for asset, slot in self.slots.items()}

    def _summary_of(self, asset: str, slot: Slot) -> dict[str, Any]:
        trial, shadow = slot.shadowing, None
        if slot.shadow and trial:
            agreement = round(trial.agreeing_windows / trial.windows, 4) if trial.windows else None
            shadow = {
                "model": slot.shadow.model.id,
                "windows": trial.windows,
                "agreement": agreement,
            }
        earlier = [CONFIGURED, *(pushed.model_id for pushed in self.ledger.of(asset).history)][:-1]
        fields = {"model": slot.active.model.id, "on_probation": slot.probation is not None}
        return fields | {"earlier": earlier, "shadow": shadow}

    def _resume(self, asset: str, configured: str) -> None:
        record = self.ledger.of(asset)
        if record.configured != configured:  # an edit of the config is the newer decision
            record.configured, record.history, record.on_probation = configured, [], False
        if record.on_probation or record.shadow:
            record.unclean_starts += 1
        if record.unclean_starts > MOST_CRASHES:
            reason = f"the agent ended abruptly {MOST_CRASHES} times with it"
            record.unclean_starts = 0
            if record.shadow:
                self._end_shadow(asset, reason)
            else:
                self._roll_back(asset, reason)
        self.apply(asset)

    def _judge_with(self, served: ServedModel, jobs: list[tuple[str, Features]]) -> list[Outcome]:
        started = time.perf_counter()
        try:
            opinions = served.judge([features for _, features in jobs])
        except ModelRejectedError as error:
            if len(jobs) > 1:
                return [outcome for job in jobs for outcome in self.judge([job])]
            asset = jobs[0][0]
            if not (self.slots[asset].probation and self.ledger.of(asset).history):
                return [error]
            self._roll_back(asset, str(error))
            return self.judge(jobs)  # the same window, so that none is missed
        spent_s, model = time.perf_counter() - started, served.model
        for (asset, features), opinion in zip(jobs, opinions, strict=True):
            self.slots[asset].signal = SignalKind.of(features)
            self._follow_probation(asset, features, spent_s / len(jobs))
            self._follow_shadow(asset, features, opinion)
        return [(model, opinion) for opinion in opinions]

    def _follow_probation(self, asset: str, features: Features, spent_s: float) -> None:
        trial, settings = self.slots[asset].probation, self._settings
        if trial is None:
            return
        trial.count(features, spent_s)
        if trial.cannot_keep_up:
            self._roll_back(asset, f"it cannot keep up: {spent_s:.2g} s for a window")
        elif trial.windows >= settings.probation_windows and trial.signal_s >= settings.probation_s:
            record = self.ledger.of(asset)
            record.on_probation, self.slots[asset].probation = False, None
            self.ledger.save()
            self.reporter.step(record.history[-1].order, "confirmed", assets=[asset])

    def _follow_shadow(self, asset: str, features: Features, active: Opinion) -> None:
        slot, started = self.slots[asset], time.perf_counter()
        if slot.shadow is None or slot.shadowing is None:
            return
        try:
            (opinion,) = slot.shadow.judge([features])
        except ModelRejectedError as error:
            self._end_shadow(asset, str(error))
            return
        slot.shadowing.count(features, time.perf_counter() - started)
        slot.shadowing.compare(opinion, active)
        if slot.shadowing.cannot_keep_up:
            self._end_shadow(asset, "it cannot keep up")

    def _roll_back(self, asset: str, reason: str) -> None:
        """Goes ahead even if it cannot be saved; after a restart the model would fail again."""
        record = self.ledger.of(asset)
        failed, record.on_probation = record.history.pop(), False
        self.ledger.save()
        self.reporter.step(failed.order, "rolled_back", reason, assets=[asset])
        self.apply(asset)

    def _end_shadow(self, asset: str, reason: str) -> None:
        record, slot = self.ledger.of(asset), self.slots[asset]
        if record.shadow:
            self.reporter.step(record.shadow.order, "rolled_back", reason, assets=[asset])
        record.shadow = slot.shadow = slot.shadowing = None
        self.ledger.save()

    def _kept_after(self, asset: str, to_model: str | None) -> int:
        """How much of the history stays. With a shadow running, going back only ends that."""
        record = self.ledger.of(asset)
        known = [CONFIGURED, *(pushed.model_id for pushed in record.history)]
        if to_model is None and (record.shadow or record.history):
            return len(record.history) - (record.shadow is None)
        if to_model not in known:
            raise OrderRefusedError(f"{asset} has no such earlier model; it has {', '.join(known)}")
        return len(known) - 1 - known[::-1].index(to_model)

    def _stored(self, pushed: Pushed) -> ServedModel:
        return self._served.get(pushed.sha256) or self._serve(self.ledger.bundle(pushed.sha256))

    def _serve(self, bundle: Bundle) -> ServedModel:
        served = self._served.get(bundle.sha256)
        if served is None:
            served = ServedModel(Model(bundle), self.accelerators).accelerate_in_background()
            self._served[bundle.sha256] = served
        return served
