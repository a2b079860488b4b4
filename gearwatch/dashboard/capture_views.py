"""The analyst's pages: one capture, and an asset's captures over time."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from flask import Response, abort, request, send_file
from werkzeug.utils import secure_filename

from agent.messages.asset import NOT_RUNNING_STATES, SOUND_STATES, Capture
from firmware_bridge.errors import InputError
from firmware_bridge.machine.faults import HEALTHY, UNKNOWN
from firmware_bridge.recordings.recording import Excerpt, open_recording
from gearwatch.dashboard.captures import Listed
from gearwatch.dashboard.follower import Follower
from gearwatch.dashboard.labels import Labels, vibration_channels
from gearwatch.dashboard.views import known_asset, page
from gearwatch.pages.marks import Marks
from gearwatch.pages.plot import Json, Plot
from gearwatch.pages.rendering import local_time
from gearwatch.pages.signal_plots import (
    LOWEST_ORDER,
    Workbench,
    gear_plots,
    waveform_plot,
    waveform_trace,
)
from gearwatch.pages.spectra import Band, Lines, Signal
from gearwatch.pages.waterfall import Ridge, waterfall_plot

_MOST_RIDGES = 30
_MOST_TO_COMPARE = 500
_WATERFALL_TOP_HZ = 1000.0
_USUAL_SHAFT_HZ = 10.0
_WATERFALLS = {"Envelope spectra": "g RMS", "Spectra": "g RMS", "Velocity spectra": "mm/s RMS"}


class CaptureViews:
    def __init__(self, follower: Follower, labels: Labels) -> None:
        self._follower = follower
        self._labels = labels

    def capture(self) -> str:
        capture, wav = self._stored(request.args.get("id", ""))
        channel = _channel(capture)
        signal, is_stroke = _read(capture, wav, channel)
        with self._follower.lock:
            others = [
                one for one in self._follower.captures.of(capture.owner) if one.id != capture.id
            ]
            baseline = self._baseline(capture, others)
            neighbours = self._neighbours(capture)
        usual = baseline.id if baseline and capture.findings else "none"
        compare, troubles = request.args.get("compare", usual), list[str]()
        marks = Marks(capture.fault_frequencies, capture.findings, request.args.get("part"))
        bench = Workbench(signal, marks, in_orders=_in_orders() and bool(capture.rpm))
        url = f"samples?{urlencode({'id': capture.id, 'channel': channel})}"
        plots = [waveform_plot(signal, "level" if is_stroke else "g", url)]
        if not is_stroke:
            bench, troubles = self._as_asked(bench, compare, channel)
            plots += [*bench.plots(), *gear_plots(signal, capture.machine, marks)]
        return page(
            self._follower,
            "capture",
            capture=capture,
            plots=plots,
            channel=channel,
            channels=vibration_channels(capture),
            bench=None if is_stroke else bench,
            troubles=troubles,
            compare=compare,
            baseline=baseline,
            others=others[:_MOST_TO_COMPARE],
            neighbours=neighbours,
            **self._labelling(capture, wav),
        )

    def samples(self) -> Json:
        """The part of a waveform that has been zoomed into."""
        capture, wav = self._stored(request.args.get("id", ""))
        samples, rate_hz = _read(capture, wav, _channel(capture))[0].samples, capture.sample_rate_hz
        first, stop = (
            int(np.clip(_number(name, usual) * rate_hz, 0, len(samples)))
            for name, usual in (("from", 0.0), ("to", capture.duration_s))
        )
        return waveform_trace(samples[first : stop + 2], rate_hz, first)

    def wav(self) -> Response:
        capture, wav = self._stored(request.args.get("id", ""))
        words = [capture.device, capture.asset, f"{capture.time:%Y-%m-%dT%H%M%S%z}", "in-g"]
        if capture.tachometer_channel is not None:
            words.append(f"tachometer-on-channel-{capture.tachometer_channel}")
        name = secure_filename("_".join(words))
        return send_file(wav.resolve(), "audio/wav", True, f"{name}.wav")

    def waterfall(self) -> str:
        with self._follower.lock:
            name = known_asset(self._follower).name
            listed = self._follower.captures.of(name)
        running = [one for one in listed[::-1] if one.state not in NOT_RUNNING_STATES]
        if not running:
            abort(404, "It has no capture of the running machine yet.")
        picks = np.unique(np.linspace(0, len(running) - 1, _MOST_RIDGES).round().astype(int))
        stored = [self._stored(running[pick].id) for pick in picks]
        # The latest finding says where to look.
        leading, wav = next((one for one in stored[::-1] if one[0].findings), stored[-1])
        channel = _channel(leading)
        signal, is_stroke = _read(leading, wav, channel)
        if is_stroke:
            abort(404, "Strokes have no spectra.")
        in_orders = _in_orders() and all(capture.rpm for capture, _ in stored)
        bench = Workbench(signal, Marks([], leading.findings), in_orders=in_orders)
        bench, troubles = self._as_asked(bench, "none", channel)
        plots = _waterfalls(stored, channel, bench)
        shown = {"channel": channel, "channels": vibration_channels(leading), "capture": leading}
        counts = {"total": len(running), "drawn": len(plots[0].figure["data"])}
        values = {"name": name, "plots": plots, "bench": bench, "troubles": troubles}
        return page(self._follower, "waterfall", **shown, **counts, **values)

    def _stored(self, identifier: str) -> tuple[Capture, Path]:
        with self._follower.lock:
            store = self._follower.captures.store
            return store.capture(identifier), store.wav_path(identifier)

    def _as_asked(
        self, bench: Workbench, compare: str, channel: int
    ) -> tuple[Workbench, list[str]]:
        """A choice that cannot be met is explained, and the plots are drawn without it."""
        troubles = []
        try:
            usual = bench.envelope_band_hz
            band_hz: Band = _number("low", usual[0]), _number("high", usual[1])
            bench.signal.envelope(band_hz)
        except InputError as error:
            troubles.append(str(error))
            band_hz = bench.signal.usual_band_hz
        bench = replace(bench, band_hz=band_hz)
        if compare == "none":
            return bench, troubles
        try:
            compared, _ = _read(*self._stored(compare), channel)
            compared.envelope(band_hz)
        except InputError as error:
            return bench, [*troubles, f"nothing is compared: {error}"]
        return replace(bench, compared=compared), troubles

    def _baseline(self, capture: Capture, others: list[Listed]) -> Listed | None:
        """The first sound capture since the device last learned, or else the latest before this."""
        since_s = self._follower.readings.baselines(capture.owner)["since_s"]
        sound = [one for one in others if one.state in SOUND_STATES]
        earlier = [one for one in sound if one.unix_s < capture.time.timestamp()]
        learned = [one for one in earlier[::-1] if one.unix_s >= since_s]
        return next(iter([*learned, *earlier, *sound]), None)

    def _neighbours(self, capture: Capture) -> dict[str, Listed]:
        """The latest capture of each other asset of its device, which is often a like machine."""
        follower = self._follower
        names = [asset.name for asset in follower.fleet.assets_of(capture.device)]
        return {n: one for n in names if n != capture.owner for one in follower.captures.of(n)[:1]}

    def _labelling(self, capture: Capture, wav: Path) -> Json:
        typed = request.args.get("typed", "")
        try:
            return {
                "label": self._labels.by_capture().get(capture.id),
                "proposal": _proposal(capture),
                "classes": self._labels.classes(),
                "table": self._labels.table_for(capture, wav),
                "typed": typed,
                "near_miss": typed and self._labels.near_miss(typed),
                "table_trouble": None,
            }
        except InputError as error:
            return {"table_trouble": str(error)}


def _channel(capture: Capture) -> int:
    return request.args.get("channel", capture.findings[0].channel if capture.findings else 0, int)


def _in_orders() -> bool:
    return request.args.get("axis") == "orders"


def _number(name: str, usual: float) -> float:
    """Raises InputError."""
    text = request.args.get(name, "").strip()
    with suppress(ValueError):
        if math.isfinite(number := float(text) if text else usual):
            return number
    raise InputError(f"'{text}' is not a number")


def _read(capture: Capture, wav: Path, channel: int) -> tuple[Signal, bool]:
    """One channel of vibration, and whether it is a stroke. Raises InputError."""
    channels = vibration_channels(capture)
    if not 0 <= channel < len(channels):
        raise InputError(f"the capture has no channel {channel}")
    excerpt = Excerpt(file=wav, channels=(str(channels[channel]),), stroke=capture.stroke)
    recording, shaft_hz = open_recording(excerpt), capture.rpm / 60 if capture.rpm else None
    name = f"{capture.asset}, {local_time(capture.time)}"
    signal = Signal(recording.read()[0], capture.sample_rate_hz, capture.window_s, shaft_hz, name)
    return signal, recording.is_stroke


def _waterfalls(stored: list[tuple[Capture, Path]], channel: int, bench: Workbench) -> list[Plot]:
    band_hz, top_hz = bench.envelope_band_hz, _WATERFALL_TOP_HZ
    ridges: dict[str, list[Ridge]] = {title: [] for title in _WATERFALLS}
    for capture, wav in stored:
        # A capture from before a change of sensor may lack the channel or the band.
        with suppress(InputError):
            signal, _ = _read(capture, wav, channel)
            spectra: list[Lines] = [
                signal.envelope(band_hz)[0].up_to(top_hz),
                signal.acceleration,
                signal.velocity(LOWEST_ORDER * (signal.shaft_hz or _USUAL_SHAFT_HZ)).up_to(top_hz),
            ]
            unit_hz = (signal.shaft_hz or 1) if bench.in_orders else 1
            for own, lines in zip(ridges.values(), spectra, strict=True):
                own.append(Ridge(local_time(capture.time)[5:16], capture.state, lines, unit_hz))
    notes = [f"Of {band_hz[0]:.0f} to {band_hz[1]:.0f} Hz.", "", ""]
    return [
        waterfall_plot(title, unit, "orders" if bench.in_orders else "Hz", ridges[title], note)
        for (title, unit), note in zip(_WATERFALLS.items(), notes, strict=True)
    ]


def _proposal(capture: Capture) -> str | None:
    if capture.state == HEALTHY:
        return HEALTHY
    is_named = capture.state in ("warning", "alarm") and capture.fault != UNKNOWN
    return capture.fault if is_named else None
