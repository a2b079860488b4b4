"""What an analyst checks a verdict against, from the agent's own spectra."""

import math
from types import UnionType

import numpy as np

from agent.features.envelope import PADDING, Envelopes
from agent.features.frames import FRAME_SAMPLES
from agent.features.spectrum import Spectrum, velocity_weights
from agent.messages.asset import FaultFrequency
from agent.messages.findings import (
    EnvelopeEvidence,
    FamilyEvidence,
    Finding,
    RegularImpactsEvidence,
    SpectrumEvidence,
)
from firmware_bridge.machine.faults import FAULTS
from firmware_bridge.samples import Block, Floats
from gearwatch.pages.plot import (
    ALARM,
    BAND,
    MUTED,
    Json,
    Plot,
    as_text,
    line,
    new_plot,
    packed,
    shading,
    titled,
)

_MOST_POINTS = 150_000
_HANN_BANDWIDTH_BINS = 1.5
_VELOCITY_BAND_HZ = (5.0, 1000.0)
_HEIGHT_PX = 310
_LABEL_HEIGHTS = (0.94, 0.85)
_MARKED_HARMONICS = 5


def signal_plots(
    signal: Block,
    window_s: float,
    frequencies: list[FaultFrequency],
    findings: list[Finding],
) -> list[Plot]:
    """`signal` and `findings` are one channel's. Spectra are means over its windows."""
    samples, sample_rate_hz = signal.samples[0], signal.sample_rate_hz
    if signal.is_stroke:
        return [_waveform(samples, sample_rate_hz, "level")]
    length = min(len(samples), max(FRAME_SAMPLES, round(window_s * sample_rate_hz)))
    windows = samples[len(samples) % length :].reshape(-1, length)
    spectrum = Spectrum.of(windows, sample_rate_hz)
    marks = _Marks(frequencies, findings)
    return [
        _waveform(samples, sample_rate_hz, "g"),
        _acceleration(spectrum, marks),
        _envelope(spectrum, marks),
        _velocity(spectrum, marks),
    ]


def distinct(frequencies: list[FaultFrequency]) -> list[FaultFrequency]:
    """One for each mark of each component, since several faults may repeat at one rate."""
    known = [one for one in frequencies if one.frequency_hz > 0 and one.fault in FAULTS]
    return list({(one.component, FAULTS[one.fault].rate): one for one in known}.values())


class _Marks:
    def __init__(self, frequencies: list[FaultFrequency], findings: list[Finding]) -> None:
        self.frequencies = distinct(frequencies)
        self.findings = findings

    def of_parts(self, *parts: str) -> list[FaultFrequency]:
        return [one for one in self.frequencies if FAULTS[one.fault].part in parts]

    def found(self, kind: type | UnionType) -> list[Finding]:
        return [finding for finding in self.findings if isinstance(finding.evidence, kind)]

    def traces(
        self,
        expected: list[FaultFrequency],
        found: list[Finding],
        top_hz: float,
        harmonics: int = 1,
    ) -> list[Json]:
        """Dotted where each fault would show, and dashed at the lines that were found."""
        components = list(dict.fromkeys(one.component for one in expected))
        # All parts' marks at once would bury the spectrum; the legend brings in the others.
        shown = {f.component for f in self.findings} & set(components) or set(components[:1])
        traces = []
        for component in components:
            own = sorted(
                (f for f in expected if f.component == component), key=lambda f: f.frequency_hz
            )
            for number, one in enumerate(own):
                lines_hz = [n * one.frequency_hz for n in range(1, harmonics + 1)]
                trace = _mark(
                    lines_hz, FAULTS[one.fault].rate, component, _LABEL_HEIGHTS[number % 2], top_hz
                )
                visible = component in shown or "legendonly"
                traces.append(trace | {"showlegend": number == 0, "visible": visible})
        for finding in found:
            evidence = finding.evidence
            lines_hz = (
                evidence.lines_hz
                if isinstance(evidence, FamilyEvidence)
                else [evidence.frequency_hz or 0.0]
            )
            trace = _mark(lines_hz[:_MARKED_HARMONICS], "", f"{finding.fault} found", 1, top_hz)
            traces.append(trace | {"line": {"color": ALARM, "width": 1, "dash": "dash"}})
        return traces


def _mark(lines_hz: list[float], label: str, name: str, height: float, top_hz: float) -> Json:
    x = [value for hz in lines_hz if hz < top_hz for value in (hz, hz, None)]
    return line(
        MUTED,
        1,
        "dot",
        x=x,
        y=[0, height, None] * (len(x) // 3),
        yaxis="y2",
        mode="lines+text",
        text=["", f" {label}", *[""] * len(x)],
        textposition="middle right",
        textfont={"size": 11},
        name=as_text(name),
        legendgroup=as_text(name),
        hovertext=as_text(f"{label} {name}"),
        hoverinfo="x+text",
    )


def _waveform(samples: Floats, sample_rate_hz: float, unit: str) -> Plot:
    step_s, group = 1 / sample_rate_hz, 2 * math.ceil(len(samples) / _MOST_POINTS)
    if len(samples) > _MOST_POINTS:  # each group's extremes, so that no impact is lost
        groups = samples[: len(samples) // group * group].reshape(-1, group)
        samples, step_s = np.stack([groups.min(1), groups.max(1)], 1).ravel(), step_s * group / 2
    trace = line(width=0.8, y=packed(samples), x0=0, dx=step_s)
    return new_plot(
        "Waveform",
        [trace],
        titled("s"),
        titled(unit),
        "Drag to zoom; double-click to go back.",
        height=_HEIGHT_PX,
    )


def _acceleration(spectrum: Spectrum, marks: _Marks) -> Plot:
    rms_g = np.sqrt(spectrum.power.mean(axis=0) * _HANN_BANDWIDTH_BINS)
    top_hz = spectrum.sample_rate_hz / 2
    bands = [finding.evidence.band_hz for finding in marks.findings if finding.evidence.band_hz]
    low, high = np.log10([np.quantile(rms_g, 0.05), rms_g.max()]).tolist()
    return _spectrum_plot(
        "Spectrum",
        "The shaded band is where the finding was made." if bands else "",
        rms_g,
        1 / spectrum.duration_s,
        top_hz,
        marks.traces(marks.of_parts("mesh"), [], top_hz, harmonics=3),
        titled("g RMS", type="log", dtick=1, exponentformat="power", range=[low - 0.4, high + 0.6]),
        shapes=[shading(BAND, x0=x0, x1=x1, yref="paper", y0=0, y1=1) for x0, x1 in bands],
    )


def _envelope(spectrum: Spectrum, marks: _Marks) -> Plot:
    expected, found = (
        marks.of_parts("bearing", "gear"),
        marks.found(EnvelopeEvidence | RegularImpactsEvidence),
    )
    fastest_hz = min(max((f.frequency_hz for f in expected), default=0.0), spectrum.sample_rate_hz)
    envelopes = Envelopes.of(spectrum, fastest_hz)
    band = len(envelopes.bands_hz) - 1
    if found:
        distances_hz = np.abs(np.array(envelopes.bands_hz) - found[0].evidence.band_hz)
        band = int(distances_hz.sum(axis=1).argmin())
    depth_pct = 100 * np.sqrt((envelopes.depth[:, band] ** 2).mean(axis=0))
    step_hz = 1 / (PADDING * spectrum.duration_s)
    top_hz = min(3.4 * fastest_hz or math.inf, step_hz * len(depth_pct))
    return _spectrum_plot(
        "Envelope spectrum",
        "Of {}-{} Hz. Pick a part to mark where its damage would strike.".format(
            *envelopes.bands_hz[band]
        ),
        depth_pct,
        step_hz,
        top_hz,
        marks.traces(expected, found, top_hz),
        titled("modulation, %", range=[0, 1.45 * float(depth_pct.max())]),
    )


def _velocity(spectrum: Spectrum, marks: _Marks) -> Plot:
    duration_s, power = spectrum.duration_s, spectrum.power.mean(axis=0)
    mm_s = np.sqrt(power * _HANN_BANDWIDTH_BINS * velocity_weights(duration_s, len(power)))
    # Integration blows up what lies under the slowest shaft, and that is no vibration.
    shafts_hz = [one.frequency_hz for one in marks.of_parts("shaft")]
    low_hz = min([_VELOCITY_BAND_HZ[0], *(0.4 * hz for hz in shafts_hz)])
    mm_s[: max(2, round(low_hz * duration_s))] = 0
    top_hz = min(
        12 * max(shafts_hz, default=math.inf), _VELOCITY_BAND_HZ[1], len(power) / duration_s
    )
    return _spectrum_plot(
        "Velocity spectrum",
        "Pick a shaft to mark its first three orders." if shafts_hz else "",
        mm_s,
        1 / duration_s,
        top_hz,
        marks.traces(marks.of_parts("shaft"), marks.found(SpectrumEvidence), top_hz, harmonics=3),
        titled("mm/s RMS", range=[0, 1.45 * float(mm_s[: round(top_hz * duration_s) + 1].max())]),
    )


def _spectrum_plot(
    title: str,
    note: str,
    values: Floats,
    step_hz: float,
    top_hz: float,
    marks: list[Json],
    y: Json,
    **layout: object,
) -> Plot:
    trace = line(width=1, y=packed(values[: _MOST_POINTS * 4]), x0=0, dx=step_hz, showlegend=False)
    overlay = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    x = titled("Hz", range=[0, top_hz], hoverformat=".1f")
    return new_plot(
        title,
        [trace, *marks],
        x,
        y,
        note,
        yaxis2=overlay,
        height=_HEIGHT_PX,
        showlegend=True,
        **layout,
    )
