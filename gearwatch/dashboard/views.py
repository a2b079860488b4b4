"""The pages that show things."""

import time
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from statistics import median_low

from flask import Response, abort, get_flashed_messages, request, send_file

from agent.messages.asset import Capture, Event
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import FAULTS, HEALTHY, UNKNOWN
from firmware_bridge.recordings.recording import Excerpt, open_recording
from firmware_bridge.samples import Block
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.history import SPANS, History, Span, Values
from gearwatch.dashboard.labels import Labels, vibration_channels
from gearwatch.fleet.state import BY_URGENCY
from gearwatch.pages.plot import Plot
from gearwatch.pages.rendering import local_time, render
from gearwatch.pages.signal_plots import signal_plots
from gearwatch.pages.trend_plots import Series, health_plot, level_plot, remaining_plot

_ROWS_SHOWN = 100

_LEVELS = {
    "Acceleration": "g RMS",
    "Velocity": "mm/s RMS",
    "Kurtosis": "3 is noise",
    "Speed": "rpm",
}
_GAP_OVER_USUAL_STEP = 8
_TIME_AXIS = {"type": "date", "nticks": 5}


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
            capture = self._follower.store.capture(identifier)
            wav = self._follower.store.wav_path(identifier)
        channels = vibration_channels(capture)
        channel = request.args.get(
            "channel", capture.findings[0].channel if capture.findings else 0, int
        )
        if not 0 <= channel < len(channels):
            abort(404, "The capture has no such channel.")
        excerpt = Excerpt(file=wav, channels=(str(channels[channel]),), stroke=capture.stroke)
        recording = open_recording(excerpt)
        plots = signal_plots(
            Block(recording.read(), capture.sample_rate_hz, is_stroke=recording.is_stroke),
            capture.window_s,
            capture.fault_frequencies,
            [finding for finding in capture.findings if finding.channel == channel],
        )
        labels = self._labels.by_capture()
        return self._page(
            "capture",
            capture=capture,
            name=capture.owner,
            plots=plots,
            channel=channel,
            channels=len(channels),
            label=labels.get(identifier),
            proposal=_proposal(capture),
            known_labels=dict.fromkeys([HEALTHY, *sorted(labels.values()), *FAULTS]),
            table=self._labels.table_for(capture, wav),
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


def usual_span(history: History, name: str) -> str:
    """A day, once that shows more than the last minutes do."""
    day = history.points(name, "life", SPANS["day"])
    return "day" if day and time.time() - day[0][0] > 900 else "10 min"


def trend_plots(history: History, name: str, span: Span) -> list[Plot]:
    """Levels are the worst channel's. A series with no values gets no plot."""
    plots = []
    if points := history.points(name, "life", span):
        times, (health, *quantiles_s) = _with_gaps(points)
        plots.append(health_plot(times, health, _TIME_AXIS))
        if any(quantiles_s[1]):
            plots.append(remaining_plot(times, quantiles_s, _TIME_AXIS))
    if points := history.points(name, "levels", span):
        times, levels = _with_gaps(points)
        for (title, unit), values in zip(_LEVELS.items(), levels, strict=True):
            if any(values):
                plots.append(level_plot(title, unit, times, values, _TIME_AXIS))
    return plots


def _with_gaps(points: list[tuple[float, Values]]) -> tuple[list[str], list[Series]]:
    """A line across an outage would claim what nobody measured."""
    steps_s = [later[0] - earlier[0] for earlier, later in pairwise(points)]
    rows = points[:1]
    longest_s = _GAP_OVER_USUAL_STEP * median_low(steps_s or [0])
    for step_s, (unix_s, values) in zip(steps_s, points[1:], strict=True):
        if step_s > longest_s:
            rows.append((unix_s - step_s / 2, [None] * len(values)))
        rows.append((unix_s, [value and float(f"{value:.4g}") for value in values]))
    columns: list[Series] = list(zip(*(values for _, values in rows), strict=True))
    return [local_time(unix_s) for unix_s, _ in rows], columns
