"""The lines that are drawn over a spectrum: where a part's faults would show, and what is cited."""

from dataclasses import dataclass

from agent.messages.advice import part_in_words
from agent.messages.asset import FaultFrequency
from agent.messages.findings import FamilyEvidence, Finding
from firmware_bridge.machine.faults import FAULTS
from gearwatch.pages.plot import MUTED, Json, as_text, line

# Neighbours get different heights, so that their labels cannot overprint.
_LABEL_HEIGHTS = (0.96, 0.89, 0.82, 0.75)
_CITED_HEIGHT = 0.78
# Pale, so that the peak under it still shows.
_CITED = "rgba(179, 38, 30, 0.55)"


def distinct(frequencies: list[FaultFrequency]) -> list[FaultFrequency]:
    """One for each mark of each component, since several faults may repeat at one rate."""
    known = [one for one in frequencies if one.frequency_hz > 0 and one.fault in FAULTS]
    return list({(one.component, FAULTS[one.fault].rate): one for one in known}.values())


def cited_hz(finding: Finding) -> list[float]:
    evidence = finding.evidence
    family = evidence.lines_hz if isinstance(evidence, FamilyEvidence) else []
    return [hz for hz in dict.fromkeys([evidence.frequency_hz, *family]) if hz and hz > 0]


@dataclass(frozen=True)
class Marks:
    frequencies: list[FaultFrequency]
    findings: list[Finding]
    """The findings of all channels, since the same part is of interest on each."""
    part: str | None = None
    """The component that the user has asked to mark."""

    def of_parts(self, *kinds: str) -> list[FaultFrequency]:
        return [one for one in distinct(self.frequencies) if FAULTS[one.fault].part in kinds]

    def in_envelope(self, wanted: bool = True) -> list[Finding]:
        """The findings whose lines lie in the envelope spectrum, or else those in the plain one."""
        return [f for f in self.findings if (f.evidence.kind in ("envelope", "impacts")) == wanted]

    def shown(self, expected: list[FaultFrequency]) -> str | None:
        """The one component to mark, since a sound part's marks would meet peaks by chance."""
        components = list(dict.fromkeys(one.component for one in expected))
        wanted = [self.part] if self.part else [finding.component for finding in self.findings]
        if any(wanted):
            return next((component for component in wanted if component in components), None)
        return components[0] if len(components) == 1 else None

    def traces(
        self, expected: list[FaultFrequency], cited: list[Finding], unit_hz: float, harmonics: int
    ) -> list[Json]:
        """Dotted where a part's faults would show, and dashed at the lines that were found."""
        traces, shown = [], self.shown(expected)
        own = sorted((f for f in expected if f.component == shown), key=lambda f: f.frequency_hz)
        for number, one in enumerate(own):
            places = [n * one.frequency_hz / unit_hz for n in range(1, harmonics + 1)]
            height = _LABEL_HEIGHTS[number % len(_LABEL_HEIGHTS)]
            trace = _mark(places, FAULTS[one.fault].rate, part_in_words(one.component), height)
            traces.append(trace | {"showlegend": number == 0})
        for finding in cited:
            if places := [hz / unit_hz for hz in cited_hz(finding)]:
                name = f"cited: {finding.fault.replace('_', ' ').replace('unknown', 'not named')}"
                style = {"line": {"color": _CITED, "width": 1, "dash": "dash"}}
                traces.append(_mark(places, "", name, _CITED_HEIGHT) | style)
        return traces


def _mark(places: list[float], label: str, name: str, height: float) -> Json:
    x = [value for place in places for value in (place, place, None)]
    return line(
        MUTED,
        1,
        "dot",
        x=x,
        y=[0, height, None] * len(places),
        yaxis="y2",
        mode="lines+text",
        text=["", label and f" {label}", *[""] * (len(x) - 2)],
        textposition="middle right",
        textfont={"size": 11},
        name=as_text(name),
        legendgroup=as_text(name),
        hoverinfo="skip",
    )
