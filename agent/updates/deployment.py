"""Which model serves each asset: switching, probation, shadows and going back."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

from pydantic import NonNegativeFloat, NonNegativeInt

from agent.features.window import Features
from agent.messages.base import Name
from agent.messages.device import Deployed, Shadow, StepName
from agent.models.bundle import Bundle, read_bundle
from agent.models.model import Model, SignalKind
from agent.models.prediction import Prediction
from agent.models.served_model import Outcome, ServedModel
from agent.runtimes.selection import Accelerators
from agent.state_folder import StateFolder
from agent.updates.ledger import Ledger, Pushed
from agent.updates.reporter import Reporter
from firmware_bridge.errors import ModelRejectedError, OrderRefusedError
from firmware_bridge.machine.faults import tied_fault
from firmware_bridge.settings import LocalPath, Settings

CONFIGURED = "configured"
MOST_CRASHES = 3

_MODELS_KEPT = 5
# A model must leave time for the features and other assets. One slow window may be a hiccup.
_MOST_OF_REAL_TIME = 0.5
_SLOW_WINDOWS = 3


class UpdateSettings(Settings):
    trusted_keys: tuple[LocalPath, ...] = ()
    groups: tuple[Name, ...] = ()
    probation_s: NonNegativeFloat = 600.0
    probation_windows: NonNegativeInt = 30


@dataclass
class Trial:
    """A model on probation or in the shadow, since the agent last started."""

    windows: int = 0
    signal_s: float = 0.0
    agreeing_windows: int = 0
    slow_windows: int = 0

    def count(self, features: Features, spent_s: float) -> None:
        duration_s = features.spectrum.duration_s
        self.windows += 1
        self.signal_s += duration_s
        too_slow = spent_s > _MOST_OF_REAL_TIME * duration_s
        self.slow_windows = self.slow_windows + 1 if too_slow else 0

    def compare(self, own: Prediction, active: Prediction) -> None:
        """Across models with other classes, `inner_race_007` agrees with `inner_race`."""
        labels = (own.label, active.label)
        same_depth = all(
            label in own.probabilities and label in active.probabilities for label in labels
        )
        families = {label if same_depth else tied_fault(label) or label for label in labels}
        self.agreeing_windows += len(families) == 1

    @property
    def cannot_keep_up(self) -> bool:
        return self.slow_windows >= _SLOW_WINDOWS


@dataclass
class Slot:
    active: ServedModel
    probation: Trial | None = None
    shadow: ServedModel | None = None
    shadowing: Trial | None = None
    signal: SignalKind | None = None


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
        self._by_path: dict[Path | None, ServedModel] = {}
        self._configured: dict[str, ServedModel] = {}
        self.slots: dict[str, Slot] = {}
        self._ended_trials: dict[tuple[str, StepName, str | None], list[str]] = defaultdict(list)
        """By order, step and reason, the assets that are yet to be saved and reported."""
        self.arrange(configured)

    def arrange(self, configured: dict[str, Path | None]) -> None:
        """Serve just these assets. Raises ModelRejectedError."""
        self._configured = {name: self._from_file(path) for name, path in configured.items()}
        self.slots = {name: slot for name, slot in self.slots.items() if name in configured}
        added = [name for name in configured if name not in self.slots]
        for name in added:
            served = self._configured[name]
            self.slots[name] = Slot(served)
            # A release of gearwatch brings a new built-in model, which is no change of config.
            self._resume(name, served.model.bundle.sha256 if configured[name] else "built-in")
        records = self.ledger.records.assets.values()
        if added and any(record.history or record.shadow for record in records):
            self.ledger.save()
        self.report_ended_trials()

    def model_for(self, asset: str, configured: Path | None) -> Model:
        """The model that serves the asset, or would once it runs. Raises ModelRejectedError."""
        slot = self.slots.get(asset)
        return (slot.active if slot else self._from_file(configured)).model

    def note_outcome(self, asset: str, features: Features, outcome: Outcome) -> None:
        """Count a window of the active model. One on probation goes if it fails or is too slow."""
        slot, record, settings = self.slots[asset], self.ledger.of(asset), self._settings
        if outcome.prediction:
            slot.signal = SignalKind.of(features)
        trial = slot.probation
        if trial is None or outcome.served is not slot.active:
            return
        trial.count(features, outcome.spent_s)
        if outcome.prediction is None:
            self._roll_back(asset, outcome.failure)
        elif trial.cannot_keep_up:
            self._roll_back(asset, f"it cannot keep up: {outcome.spent_s:.2g} s for a window")
        elif trial.windows >= settings.probation_windows and trial.signal_s >= settings.probation_s:
            record.on_probation, slot.probation = False, None
            self._ended_trials[record.history[-1].order, "confirmed", None].append(asset)

    def note_shadow_outcome(
        self, asset: str, features: Features, outcome: Outcome, active: Prediction
    ) -> None:
        trial = self.slots[asset].shadowing
        if trial is None or outcome.prediction is None:
            self._end_shadow(asset, outcome.failure)
            return
        trial.count(features, outcome.spent_s)
        trial.compare(outcome.prediction, active)
        if trial.cannot_keep_up:
            self._end_shadow(asset, "it cannot keep up")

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
            self.ledger.note_rolled_back(asset, [*record.history[kept:], record.shadow])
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

    def report_ended_trials(self) -> None:
        """A release's trials end on all its assets at once, so one write serves them all.

        They end even if that write fails. After a restart, the model is then tried again.
        """
        if self._ended_trials:
            self.ledger.save()
        for (order, step, reason), assets in self._ended_trials.items():
            self.reporter.step(order, step, reason, assets=assets)
        self._ended_trials.clear()

    def note_clean_stop(self) -> None:
        """It counts as a crash neither for a model on trial nor for one that was being loaded."""
        records = self.ledger.records
        for record in records.assets.values():
            record.unclean_starts = 0
        if records.attempts or any(slot.probation or slot.shadow for slot in self.slots.values()):
            records.attempts = {}
            self.ledger.save()
        self.report_ended_trials()

    def summary(self, asset: str) -> Deployed:
        slot, shadow = self.slots[asset], None
        if slot.shadow and (trial := slot.shadowing):
            agreement = trial.agreeing_windows / trial.windows if trial.windows else None
            shadow = Shadow(model=slot.shadow.model.id, windows=trial.windows, agreement=agreement)
        models = [CONFIGURED, *(pushed.model_id for pushed in self.ledger.of(asset).history)]
        return Deployed(
            model=slot.active.model.id,
            on_probation=slot.probation is not None,
            earlier=models[:-1],
            shadow=shadow,
        )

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

    def _roll_back(self, asset: str, reason: str) -> None:
        record = self.ledger.of(asset)
        failed, record.on_probation = record.history.pop(), False
        self.ledger.note_rolled_back(asset, [failed])
        self._ended_trials[failed.order, "rolled_back", reason].append(asset)
        self.apply(asset)

    def _end_shadow(self, asset: str, reason: str) -> None:
        record, slot = self.ledger.of(asset), self.slots[asset]
        if record.shadow:
            self._ended_trials[record.shadow.order, "rolled_back", reason].append(asset)
        self.ledger.note_rolled_back(asset, [record.shadow])
        record.shadow = slot.shadow = slot.shadowing = None

    def _kept_after(self, asset: str, to_model: str | None) -> int:
        """How much of the history stays. With a shadow running, going back only ends that."""
        record = self.ledger.of(asset)
        known = [CONFIGURED, *(pushed.model_id for pushed in record.history)]
        if to_model is None and (record.shadow or record.history):
            return len(record.history) - (record.shadow is None)
        if to_model is None:
            raise OrderRefusedError(f"{asset} runs the model of its config, and has no earlier one")
        if to_model not in known:
            raise OrderRefusedError(f"{asset} has no such earlier model; it has {', '.join(known)}")
        return len(known) - 1 - known[::-1].index(to_model)

    def _from_file(self, path: Path | None) -> ServedModel:
        if path not in self._by_path:
            self._by_path[path] = self._serve(read_bundle(path))
        return self._by_path[path]

    def _stored(self, pushed: Pushed) -> ServedModel:
        return self._served.get(pushed.sha256) or self._serve(self.ledger.bundle(pushed.sha256))

    def _serve(self, bundle: Bundle) -> ServedModel:
        served = self._served.get(bundle.sha256)
        if served is None:
            served = ServedModel(Model(bundle), self.accelerators).accelerate_in_background()
            self._served[bundle.sha256] = served
        return served
