"""Why a finding's evidence means what it is said to mean, and what was checked."""

from collections.abc import Iterator

from agent.messages.advice import part_in_words
from agent.messages.asset import FaultFrequency, Verdict
from agent.messages.findings import Finding
from firmware_bridge.machine.faults import FAULTS, tied_fault
from gearwatch.pages.machine_picture import part_state

_MECHANISMS = {
    "inner_race": "Every rolling element strikes a flaw in the inner race as it passes",
    "outer_race": "Every rolling element strikes a flaw in the outer race as it passes",
    "ball": "A flaw on a rolling element strikes both races in each of its turns",
    "cage": "A damaged cage knocks once in each of its own turns",
    "broken_tooth": "A damaged tooth strikes each time that it comes into contact",
    "gear_wear": "Worn teeth mesh less smoothly, which lifts the multiples of the mesh tone",
    "imbalance": "A heavy spot pulls at the shaft once in each turn",
    "misalignment": "Shafts that are out of line bend twice in each turn",
    "looseness": "A loose part rattles, which gives a long row of multiples of the shaft's speed",
    "electrical": "An uneven magnetic field pulls at twice the frequency of the supply",
    "vane_pass": "Each vane makes a pulse of pressure as it passes the outlet",
    "belt": "A flaw in a belt tugs at each pulley as it goes round",
}
_OUTCOMES = {
    "healthy": "Nothing found",
    "suspect": "It would fit the finding too",
    "unchecked": "Not cleared",
}


def mechanism(finding: Finding, frequencies: list[FaultFrequency]) -> str:
    fault = tied_fault(finding.fault)
    if fault not in _MECHANISMS or not finding.evidence.frequency_hz:
        return ""
    expected = (
        f" For {part_in_words(one.component)} at this speed, the rate ({FAULTS[one.fault].rate}) "
        f"is {one.frequency_hz:.1f} Hz."
        for one in frequencies
        if (one.fault, one.component) == (fault, finding.component)
    )
    return f"{_MECHANISMS[fault]}.{next(expected, '')}"


def checked_parts(
    verdict: Verdict, frequencies: list[FaultFrequency]
) -> Iterator[tuple[str, str, str]]:
    """Each part, the faults that it was searched for with their rates, and the outcome."""
    for component in dict.fromkeys(one.component for one in frequencies):
        faults = ", ".join(
            f"{one.fault.replace('_', ' ')} ({FAULTS[one.fault].rate}, {one.frequency_hz:.2f} Hz)"
            for one in frequencies
            if one.component == component and one.fault in FAULTS
        )
        found = [f.fault.replace("_", " ") for f in verdict.findings if f.component == component]
        outcome = _OUTCOMES.get(part_state(verdict, component), f"Found: {', '.join(found)}")
        yield part_in_words(component), faults, outcome
