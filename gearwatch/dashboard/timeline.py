"""An asset's events, what people did, and what is missing, in one list."""

import heapq
from typing import NamedTuple, get_args

from agent.messages.advice import duration_in_words
from agent.messages.asset import Event, Fault, Headline
from agent.messages.device import Step
from agent.messages.orders import ConfigAction
from gearwatch.dashboard.history import EVENTS_KEPT, History, Remark
from gearwatch.fleet.phrases import advice_phrase, why_phrase

_DEEDS = {
    "capture": "A capture was requested",
    "mute": "A mute was set or ended",
    "acknowledge": "The findings were acknowledged",
    "accept": "The present vibration was accepted as normal",
    "repaired": "A repair was marked",
    "rollback": "The model was rolled back",
}
_NO_EVENT = "Its event has not arrived, so this is from the latest state. Others may be missing."


class Entry(NamedTuple):
    unix_s: float
    kind: str
    """`event`, `action` or `hole`."""
    text: str
    detail: str = ""
    verdict: Event | Fault | None = None


def deed_in_words(action: str, mute_s: float | None) -> str:
    if action == "mute" and mute_s is not None:
        return f"Muted for {duration_in_words(mute_s)}" if mute_s else "The mute was ended"
    return _DEEDS.get(action, f"The order '{action}' was carried out")


def action_of(step: Step) -> Remark | None:
    """The timeline's remark on a finished order. None if it is under way, or changed nothing."""
    unix_s, is_config = step.time.timestamp(), step.action in get_args(ConfigAction)
    if step.step == "rolled_back":
        text = f"A new {'config' if is_config else 'model'} failed, and was rolled back"
        return Remark("action", step.id, unix_s, text, step.reason)
    if is_config:
        changes = step.action != "preview" and "; ".join(step.changes or ())
        text = "The device's config was changed"
        return Remark("action", step.id, unix_s, text, changes) if changes else None
    if step.step == "active":
        return Remark("action", step.id, unix_s, f"The model {step.model} went into use")
    if step.step == "done" and step.action:
        text = deed_in_words(step.action, step.mute_s)
        return Remark("action", step.order, unix_s, text, step.note)
    return None


def timeline(
    history: History, name: str, now: Fault | None, count: int = EVENTS_KEPT
) -> list[Entry]:
    """The latest `count` events in the order of arrival, newest first, and the remarks between."""
    events = list(map(Event.model_validate_json, history.events(name, count)))
    entries = []
    if now and not (events and _headline(events[0]) == _headline(now)):
        began = max(filter(None, [now.since, *(f.since for f in now.findings[:1])]), default=None)
        why = "It is muted, so this raised no event." if now.muted_until else _NO_EVENT
        entries.append(Entry((began or now.time).timestamp(), "hole", advice_phrase(now), why, now))
    for event, earlier in zip(events, [*events[1:], None], strict=False):
        unix_s, before = event.time.timestamp(), event.previous
        entries.append(Entry(unix_s, "event", advice_phrase(event), why_phrase(event), event))
        # A device that has lost its own state begins with no previous one.
        if earlier and before and before.state and before != _headline(earlier):
            was = " ".join(filter(None, [before.state, before.fault and f"({before.fault})"]))
            text = f"Events before this time never arrived. The last was {was.replace('_', ' ')}."
            entries.append(Entry(unix_s, "hole", text))
    remarks = [Entry(r.unix_s, r.kind, f"{r.text}.", r.note or "") for r in history.remarks(name)]
    if len(events) == count:
        older = "are no longer kept" if count == EVENTS_KEPT else "are in the CSV file"
        entries.append(Entry(entries[-1].unix_s, "hole", f"Any older events {older}."))
        remarks = [remark for remark in remarks if remark.unix_s >= entries[-1].unix_s]
    return list(heapq.merge(entries, remarks, key=lambda entry: -entry.unix_s))


def _headline(verdict: Event | Fault) -> Headline:
    return Headline(state=verdict.state, fault=verdict.fault)
