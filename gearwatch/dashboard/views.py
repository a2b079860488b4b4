"""The pages that show things."""

from collections import Counter
from contextlib import suppress

from flask import Response, abort, get_flashed_messages, request, send_file

from agent.findings import UNKNOWN
from firmware_bridge.errors import InputError
from firmware_bridge.machine.kinematics import FAULTS
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.tables.table import HEALTHY
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.history import SPANS
from gearwatch.dashboard.labels import Labels, vibration_channels
from gearwatch.dashboard.trends import trend_plots, usual_span
from gearwatch.fleet.messages import Capture, Event
from gearwatch.fleet.state import BY_URGENCY, name_of
from gearwatch.pages.rendering import render
from gearwatch.pages.signal_plots import signal_plots

_ROWS_SHOWN = 100


class Views:
    def __init__(self, follower: Follower, labels: Labels, signs: bool) -> None:
        self._follower = follower
        self._labels = labels
        self._signs = signs

    def fleet(self) -> str:
        only, find = request.args.get("state", ""), request.args.get("find", "").strip()
        with self._follower.lock:
            assets = self._follower.fleet.by_urgency()
        found = Counter(asset.condition for asset in assets)
        shown = [
            a for a in assets if only in ("", a.condition) and find.casefold() in a.name.casefold()
        ]
        counts = {word: found[word] for word in BY_URGENCY if word in found}
        return self._page("fleet", assets=shown, counts=counts, only=only, find=find)

    def devices(self) -> str:
        with self._follower.lock:
            devices = list(self._follower.fleet.devices.values())
        devices.sort(
            key=lambda d: (d.condition == "online", not (d.status and d.status.problems), d.name)
        )
        return self._page("devices", devices=devices)

    def asset(self) -> str:
        follower, name = self._follower, request.args.get("name", "")
        with follower.lock:
            span = request.args.get("span") or usual_span(follower.history, name)
            if name not in follower.fleet.assets or span not in SPANS:
                abort(404, "No such asset or span is known here.")
            shown = {
                "asset": follower.fleet.assets[name],
                "plots": trend_plots(follower.history, name, SPANS[span]),
                "events": list(
                    map(Event.model_validate_json, follower.history.events(name, _ROWS_SHOWN))
                ),
                "captures": follower.captures_of(name, _ROWS_SHOWN),
            }
        labels = {}
        with suppress(
            InputError
        ):  # a broken table must not hide an alarm; a capture's page says why
            labels = self._labels.by_capture()
        return self._page(
            "asset", **shown, labels=labels, span=span, spans=SPANS, signs=self._signs
        )

    def capture(self) -> str:
        identifier = request.args.get("id", "")
        with self._follower.lock:
            capture = self._follower.capture(identifier)
            wav = self._follower.store.wav_path(identifier)
        channels = vibration_channels(capture)
        channel = request.args.get(
            "channel", capture.findings[0].channel if capture.findings else 0, int
        )
        if not 0 <= channel < len(channels):
            abort(404, "The capture has no such channel.")
        excerpt = Excerpt(file=wav, channels=(str(channels[channel]),))
        plots = signal_plots(
            open_recording(excerpt).read()[0],
            capture.sample_rate_hz,
            capture.window_s,
            capture.fault_frequencies,
            [finding for finding in capture.findings if finding.channel == channel],
        )
        labels = self._labels.by_capture()
        return self._page(
            "capture",
            capture=capture,
            name=name_of(capture),
            plots=plots,
            channel=channel,
            channels=len(channels),
            label=labels.get(identifier),
            proposal=_proposal(capture),
            known_labels=dict.fromkeys([HEALTHY, *sorted(labels.values()), *FAULTS]),
            table=self._labels.table_for(capture),
        )

    def wav(self) -> Response:
        with self._follower.lock:
            path = self._follower.store.wav_path(request.args.get("id", ""))
            return send_file(path.resolve(), "audio/wav", as_attachment=True)

    def error(self, cause: str) -> str:
        return self._page("error", cause=cause)

    def _page(self, page: str, **values: object) -> str:
        notices, problems = get_flashed_messages(with_categories=True), self._follower.problems
        return render(f"dashboard/{page}", page=page, notices=notices, problems=problems, **values)


def _proposal(capture: Capture) -> str | None:
    if capture.state == HEALTHY:
        return HEALTHY
    return (
        capture.fault
        if capture.state in ("warning", "alarm") and capture.fault != UNKNOWN
        else None
    )
