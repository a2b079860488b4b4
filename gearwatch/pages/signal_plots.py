"""What an analyst checks a verdict against."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from agent.messages.advice import part_in_words
from agent.messages.asset import MachineShaft
from agent.messages.findings import Finding
from firmware_bridge.samples import Floats
from gearwatch.pages.marks import Marks, cited_hz
from gearwatch.pages.plot import (
    BAND,
    INK,
    Json,
    Plot,
    as_text,
    line,
    new_plot,
    packed,
    shading,
    titled,
)
from gearwatch.pages.spectra import Band, Lines, Signal

MOST_POINTS = 150_000
_VELOCITY_BAND_HZ = (5.0, 1000.0)
_HEIGHT_PX = 340
_COMPARED = "rgba(230, 145, 0, 0.55)"
# The marks' labels need the top of a plot.
_HEADROOM = 1.45
_ROOM_BESIDE = 1.1
# An envelope spectrum shows three harmonics of the highest fault rate, and their sidebands.
_ENVELOPE_HARMONICS = 3.4
_USUAL_FAULT_HZ = 300.0
# A velocity spectrum shows the row of harmonics that looseness makes.
_SHAFT_HARMONICS = 12
LOWEST_ORDER = 0.4
"""A velocity spectrum starts here, so that it shows a line at half of a shaft's speed."""
_PLAIN_DIGITS = {"exponentformat": "none", "minorloglabels": "complete"}


@dataclass(frozen=True)
class Workbench:
    """A channel's spectra, as the user has asked to see them. Methods raise InputError."""

    signal: Signal
    marks: Marks
    band_hz: Band | None = None
    in_orders: bool = False
    compared: Signal | None = None

    @property
    def envelope_band_hz(self) -> Band:
        cited = (finding.evidence.band_hz for finding in self.marks.in_envelope())
        return self.band_hz or next(filter(None, cited), self.signal.usual_band_hz)

    def plots(self) -> list[Plot]:
        return [self._acceleration(), self._envelope(), self._velocity()]

    def _acceleration(self) -> Plot:
        findings, rms_g = self.marks.findings, self.signal.acceleration.values
        bands = [finding.evidence.band_hz for finding in findings if finding.evidence.band_hz]
        high = math.log10(rms_g.max() + 1e-12)
        low = max(high - 6, math.log10(np.quantile(rms_g, 0.05) + 1e-12))
        return self._plot(
            "Spectrum",
            "The shaded band is where the finding was made." if bands else "",
            lambda signal: signal.acceleration,
            self.signal.sample_rate_hz / 2,
            self._marks(("mesh",), self.marks.in_envelope(False), harmonics=3),
            titled("g RMS", type="log", range=[low - 0.5, high + 0.7], **_PLAIN_DIGITS),
            bands,
        )

    def _envelope(self) -> Plot:
        band_hz, cited = self.envelope_band_hz, self.marks.in_envelope()
        own, mean_g = self.signal.envelope(band_hz)
        expected = self.marks.of_parts("bearing", "gear")
        shown = [one for one in expected if one.component == self.marks.shown(expected)] or expected
        usual_hz = _ENVELOPE_HARMONICS * max(
            (f.frequency_hz for f in shown), default=_USUAL_FAULT_HZ
        )
        top_hz = max(min(usual_hz, own.top_hz), _beyond(cited))
        tallest_hz, rms_g = own.peak(2 * self.signal.resolution_hz, top_hz)
        depth = math.sqrt(2) * rms_g / mean_g if mean_g else 0.0
        return self._plot(
            "Envelope spectrum",
            f"Of {band_hz[0]:.0f} to {band_hz[1]:.0f} Hz. The tallest line is {rms_g:.3g} g RMS at "
            f"{tallest_hz:.1f} Hz, a modulation of {100 * depth:.0f}\u00a0%.",
            lambda signal: own if signal is self.signal else signal.envelope(band_hz)[0],
            top_hz,
            self._marks(("bearing", "gear"), cited, harmonics=1),
            titled("g RMS"),
        )

    def _velocity(self) -> Plot:
        cited = self.marks.in_envelope(False)
        shafts_hz = [one.frequency_hz for one in self.marks.of_parts("shaft")]
        bands = [f.evidence.band_hz or _VELOCITY_BAND_HZ for f in cited if _is_overall(f)]
        low_hz = min(
            [_VELOCITY_BAND_HZ[0], *(LOWEST_ORDER * hz for hz in shafts_hz), *(b[0] for b in bands)]
        )
        # A slow machine's lines crowd the left edge, so what is empty on the right is left out.
        own = self.signal.velocity(low_hz).up_to(_VELOCITY_BAND_HZ[1])
        strong_hz = own.step_hz * np.flatnonzero(own.values >= 0.1 * own.values.max())[-1]
        usual_hz = max(
            _SHAFT_HARMONICS * max(shafts_hz, default=math.inf), _ROOM_BESIDE * strong_hz
        )
        top_hz = max(min(usual_hz, _VELOCITY_BAND_HZ[1]), _beyond(cited), *(b[1] for b in bands))
        return self._plot(
            "Velocity spectrum",
            "The shaded band is what the limit applies to." if bands else "",
            lambda signal: signal.velocity(low_hz).up_to(2 * max(top_hz, _VELOCITY_BAND_HZ[1])),
            min(top_hz, self.signal.sample_rate_hz / 2),
            self._marks(("shaft",), cited, harmonics=3),
            titled("mm/s RMS"),
            bands,
        )

    def _unit_hz(self, signal: Signal) -> float:
        """Each signal is in orders of its own speed, so that the same lines lie together."""
        return (signal.shaft_hz or self.signal.shaft_hz or 1.0) if self.in_orders else 1.0

    def _marks(self, kinds: tuple[str, ...], cited: list[Finding], harmonics: int) -> list[Json]:
        expected = self.marks.of_parts(*kinds)
        return self.marks.traces(expected, cited, self._unit_hz(self.signal), harmonics)

    def _plot(
        self,
        title: str,
        note: str,
        lines_of: Callable[[Signal], Lines],
        top_hz: float,
        marks: list[Json],
        y: Json,
        bands: list[Band] | None = None,
    ) -> Plot:
        signal, unit_hz, traces, highest = self.signal, self._unit_hz(self.signal), [], 0.0
        for one, colour in ((signal, INK), (self.compared, _COMPARED)):
            if one:
                lines = lines_of(one).thinned(MOST_POINTS)
                highest = max(highest, float(lines.up_to(top_hz).values.max()))
                traces.append(self._trace(one, lines, colour, y["title"]["text"]))
        resolution_hz = max(signal.resolution_hz, traces[0]["dx"] * unit_hz)
        x_title = "orders of the first shaft" if self.in_orders else "Hz"
        return new_plot(
            title,
            [*traces, *marks],
            titled(x_title, range=[0, top_hz / unit_hz]),
            {"range": [0, _HEADROOM * highest]} | y,
            f"{note} Hann window, resolution {resolution_hz:.3g} Hz.".lstrip(),
            yaxis2={"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
            shapes=[
                shading(BAND, x0=x0 / unit_hz, x1=x1 / unit_hz, yref="paper", y0=0, y1=1)
                for x0, x1 in bands or ()
            ],
            height=_HEIGHT_PX,
            showlegend=True,
            hovermode="closest",
            meta={"cursors": True},
        )

    def _trace(self, signal: Signal, lines: Lines, colour: str, unit: str) -> Json:
        """The script fills in `customdata`: x times `meta.other`, the place in the other unit."""
        shaft_hz, unit_hz = signal.shaft_hz, self._unit_hz(signal)
        hz, order = ("customdata", "x") if self.in_orders else ("x", "customdata")
        place = f"%{{{hz}:.2f}} Hz" + f", order %{{{order}:.3f}}" * bool(shaft_hz)
        return line(
            colour,
            1,
            y=packed(lines.values),
            x0=0,
            dx=lines.step_hz / unit_hz,
            name=as_text(signal.name),
            showlegend=self.compared is not None,
            hovertemplate=f"%{{y:.3g}} {unit}<br>{place}<extra></extra>",
            meta={"other": unit_hz if self.in_orders else 1 / (shaft_hz or 1)},
        )


def _beyond(findings: list[Finding]) -> float:
    return _ROOM_BESIDE * max((hz for one in findings for hz in cited_hz(one)), default=0.0)


def _is_overall(finding: Finding) -> bool:
    return finding.evidence.kind == "velocity"


def waveform_trace(samples: Floats, sample_rate_hz: float, first: int = 0) -> Json:
    """The samples, or if they are too many, each group's extremes, so that no impact is lost."""
    step_s, start_s, name = 1 / sample_rate_hz, first / sample_rate_hz, "samples"
    if len(samples) > MOST_POINTS:
        group = 2 * math.ceil(len(samples) / MOST_POINTS)
        starts = np.arange(0, len(samples), group)
        extremes = np.minimum.reduceat(samples, starts), np.maximum.reduceat(samples, starts)
        samples, step_s = np.stack(extremes, 1).ravel(), step_s * group / 2
        name = f"lowest and highest of every {group} samples; zoom in for all"
    return {"y": packed(samples), "x0": start_s, "dx": step_s, "name": name}


def waveform_plot(signal: Signal, unit: str, samples_url: str | None = None) -> Plot:
    """A long signal is fetched from `samples_url` at each zoom, or without one, cut to its end."""
    samples, rate_hz = signal.samples, signal.sample_rate_hz
    first = 0 if samples_url else max(0, len(samples) - MOST_POINTS)
    is_outline = len(samples) - first > MOST_POINTS
    hover = f"%{{y:.4g}} {unit} at %{{x:.5f}} s<extra></extra>"
    return new_plot(
        "Waveform",
        [line(width=0.8, hovertemplate=hover) | waveform_trace(samples[first:], rate_hz, first)],
        titled("s", range=[first / rate_hz, signal.duration_s]),
        titled(unit),
        f"Sampled at {rate_hz:g} Hz.",
        height=_HEIGHT_PX,
        showlegend=is_outline,
        meta={"samples": samples_url if is_outline else None},
    )


def gear_plots(signal: Signal, machine: list[MachineShaft], marks: Marks) -> list[Plot]:
    """The synchronous average of each gear that has turned often enough."""
    meshes_hz = {one.component: one.frequency_hz for one in marks.of_parts("mesh")}
    plots = []
    for shaft in machine:
        for gear, teeth in shaft.teeth.items() if shaft.mesh in meshes_hz else ():
            if found := signal.synchronous_average(meshes_hz[shaft.mesh or ""], teeth):
                turn, turns = found
                hover = "%{y:.3g} g at %{x:.0f}°<extra></extra>"
                trace = line(width=1, y=packed(turn), x0=0, dx=360 / len(turn), hovertemplate=hover)
                note = (
                    f"The mean of {turns} turns. A damaged tooth stands out once; 0° is arbitrary."
                )
                title = f"Synchronous average of {part_in_words(gear)}"
                x = titled("degrees", range=[0, 360])
                plots.append(new_plot(title, [trace], x, titled("g"), note))
    return plots
