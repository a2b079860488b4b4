"""The pages of the fleet, its devices, its assets and their parts."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import urlencode

from flask import abort, get_flashed_messages, request

from agent.messages.asset import Fault
from firmware_bridge.errors import InputError
from gearwatch.dashboard.asset_trends import part_plots, trend_plots, usual_span
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.labels import Labels
from gearwatch.dashboard.timeline import timeline
from gearwatch.dashboard.trends import SPANS
from gearwatch.fleet.phrases import what_phrase
from gearwatch.fleet.state import BY_URGENCY, Asset
from gearwatch.pages.machine_picture import part_state, picture_of
from gearwatch.pages.rendering import render

_ROWS_A_PAGE = 50
_EVENTS_SHOWN = 100
_CAPTURES_SHOWN = 20


def page(follower: Follower, template: str, **values: object) -> str:
    return render(
        f"dashboard/{template}",
        page=template,
        notices=get_flashed_messages(with_categories=True),
        problems=follower.problems,
        changed=_changed,
        **values,
    )


def _changed(**changes: object) -> str:
    """This page's query with some of it changed, so that one choice keeps the others."""
    return f"?{urlencode({k: v for k, v in (request.args.to_dict() | changes).items() if v != ''})}"


def known_asset(follower: Follower) -> Asset:
    asset = follower.fleet.assets.get(request.args.get("name", ""))
    return asset or abort(404, "No such asset is known here. It may have been removed.")


def asked_span() -> str:
    """The name of the span in the query, which is empty if it has none."""
    span = request.args.get("span", "")
    return span if span in ("", *SPANS) else abort(404, f"The spans are {', '.join(SPANS)}.")


class Views:
    def __init__(self, follower: Follower, labels: Labels, signs: bool) -> None:
        self._follower = follower
        self._labels = labels
        self._signs = signs

    def fleet(self) -> str:
        only, find = request.args.get("state", ""), request.args.get("find", "").strip()
        with self._follower.lock:
            assets = self._follower.fleet.by_urgency()
        words = find.casefold().replace("_", " ").split()
        found = [(a, a.condition) for a in assets if not words or _matches(a, words)]
        tally = Counter(condition for _, condition in found)
        shown = [asset for asset, condition in found if only in ("", condition)]
        counts = {word: tally[word] for word in BY_URGENCY if word in tally or word == only}
        values = {"counts": counts, "only": only, "find": find, "is_empty": not assets}
        return page(self._follower, "fleet", **_paged(shown), **values)

    def devices(self) -> str:
        with self._follower.lock:
            devices = list(self._follower.fleet.devices.values())
        devices.sort(
            key=lambda d: (d.condition == "online", not (d.status and d.status.problems), d.name)
        )
        return page(self._follower, "devices", **_paged(devices), steps=self._follower.steps)

    def asset(self) -> str:
        follower = self._follower
        with follower.lock:
            asset = known_asset(follower)
            name, span = asset.name, self._span(asset)
            machine, captures = follower.captures.machines.get(name), follower.captures.of(name)
            shown = {
                "plots": trend_plots(follower.history, name, SPANS[span]),
                "timeline": timeline(follower.history, name, asset.fault, _EVENTS_SHOWN),
                "captures": captures[: None if "all" in request.args else _CAPTURES_SHOWN],
                "held": {capture.id for capture in captures},
                "picture": machine and picture_of(machine, _trusted(asset)),
            }
        labels = {}
        with suppress(InputError):  # a broken table must not hide an alarm
            labels = self._labels.by_capture()
        choices = {"span": span, "spans": SPANS, "signs": self._signs}
        return page(follower, "asset", asset=asset, labels=labels, **shown, **choices)

    def part(self) -> str:
        follower, part = self._follower, request.args.get("part", "")
        with follower.lock:
            asset = known_asset(follower)
            name, span = asset.name, self._span(asset)
            machine = follower.captures.machines.get(name)
            baselines = follower.readings.baselines(name)
            plots = part_plots(follower.history, name, part, SPANS[span], baselines)
            captures = follower.captures.of(name)[:1]
        verdict = _trusted(asset)
        picture = picture_of(machine, verdict) if machine else None
        state = part_state(verdict, part)
        is_declared = plots or (picture and any(one.component == part for one in picture.shapes))
        if state == "healthy" and not is_declared:
            abort(404, "No such part is known of this asset. Its config may have changed.")
        shown = {"plots": plots, "picture": picture, "state": state, "captures": captures}
        return page(follower, "part", asset=asset, part=part, span=span, spans=SPANS, **shown)

    def _span(self, asset: Asset) -> str:
        return asked_span() or usual_span(self._follower.history, asset.name)


def _trusted(asset: Asset) -> Fault | None:
    return None if asset.is_unheard else asset.fault


def _matches(asset: Asset, words: list[str]) -> bool:
    texts = [asset.name]
    if fault := asset.fault:
        texts += [what_phrase(fault), *(f"{f.fault} {f.component or ''}" for f in fault.findings)]
    text = " ".join(texts).casefold().replace("_", " ")
    return all(word in text for word in words)


def _paged(rows: Sequence[object]) -> dict[str, object]:
    """A browser takes seconds to lay out a whole fleet, and the urgent rows come first anyway."""
    last = max(0, len(rows) - 1) // _ROWS_A_PAGE
    first = _ROWS_A_PAGE * min(last, max(0, request.args.get("page", 1, int) - 1))
    pages = {"number": first // _ROWS_A_PAGE + 1, "count": last + 1}
    return {"rows": rows[first : first + _ROWS_A_PAGE], "pages": pages}
