"""What is wrong, since when, and what to do, in ordinary words."""

from agent.messages.asset import Outlook, Verdict
from agent.messages.findings import Finding
from firmware_bridge.machine.faults import UNKNOWN, tied_fault

_UNITS_S = {"day": 86_400, "hour": 3600, "minute": 60}
# What it is called, what to look at first, and what mends it.
_WORDS = {
    "inner_race": ("Inner race of {}", "Check lubrication", "a change"),
    "outer_race": ("Outer race of {}", "Check lubrication", "a change"),
    "ball": ("A rolling element of {}", "Check lubrication", "a change"),
    "cage": ("Cage of {}", "Check lubrication", "a change"),
    "broken_tooth": ("A damaged tooth on {}", "Look for metal in the oil", "an inspection"),
    "gear_wear": ("Wear of {}", "Check the oil and the backlash", "an inspection"),
    "imbalance": ("Imbalance of {}", "Look for dirt or lost parts on the rotor", "balancing"),
    "misalignment": ("Misalignment of {}", "Check the coupling", "an alignment"),
    "looseness": ("Looseness at {}", "Check the bolts and the fits", "a repair"),
    "electrical": ("Electrical vibration of {}", "Check the phase currents", "a motor test"),
    "vane_pass": ("Strong vane pass on {}", "Check the flow and the clearances", "an inspection"),
    "belt": ("The belt that drives {}", "Check its tension and the pulleys", "a change"),
}
_UNNAMED = {
    "change": "More vibration than usual",
    "growth": "Vibration that is rising fast",
    "velocity": "Vibration over its limit",
    "acceleration": "Vibration over its limit",
    "impacts": "Impacts that fit no declared part",
    "tone": "A strong tone that fits no declared part",
}
_PLANETARY_GEARS = {"sun": "sun gear", "planet": "planet gears", "ring": "ring gear"}


def advice(verdict: Verdict, outlook: Outlook | None, now_s: float) -> str | None:
    """None where there is nothing to do."""
    if verdict.state == "sensor_fault":
        return f"The measurement has failed: {verdict.reason}. Check the sensor and its cable."
    if not verdict.findings:
        return None
    finding = verdict.findings[0]
    what, (_, first_step, remedy) = finding_in_words(finding), _words(finding)
    lasted_s = now_s - finding.since.timestamp() if finding.since else 0.0
    if lasted_s >= min(_UNITS_S.values()):
        what += f", for {duration_in_words(lasted_s)}"
    left = outlook.remaining_s if outlook else None
    if outlook and outlook.basis == "trend":
        what += ", growing"
    if finding.severity == "alarm":
        return f"{what}. Act now: inspect the machine, and be ready to stop it."
    when = f" within {range_in_words(left.p10, left.p90)} of running" if left else ""
    return f"{what}. {first_step}, and plan {remedy}{when}."


def finding_in_words(finding: Finding) -> str:
    """Such as "Outer race of the motor's drive-end bearing"."""
    what = _words(finding)[0]
    if others := [other.component for other in finding.alternatives]:
        is_same_part = others[0] == finding.component
        what += f" (or {'another fault there' if is_same_part else part_in_words(others[0])})"
    return what


def part_in_words(component: str) -> str:
    """Such as "the motor's drive-end bearing" for `motor.drive_end`."""
    shaft, _, part = component.rpartition(".")
    if not shaft:
        return f"the {component} shaft"
    if part == "mesh":
        return f"the {shaft} gears"
    if part.startswith("gear_"):
        return f"the {shaft}'s {part.removeprefix('gear_')}-tooth gear"
    place = part.removesuffix("bearing").strip("_").replace("_", "-")
    return f"the {shaft}'s {_PLANETARY_GEARS.get(part) or f'{place} bearing'.lstrip()}"


def _words(finding: Finding) -> tuple[str, str, str]:
    fault = tied_fault(finding.fault)
    what, first_step, remedy = _WORDS.get(fault or "", ("", "Look at the machine", "an inspection"))
    if finding.fault == UNKNOWN:
        what = _UNNAMED.get(finding.evidence.kind, "Vibration unlike any that the model knows")
    elif what and finding.component:
        what = what.format(part_in_words(finding.component))
    else:
        what = f"Signs of {finding.fault.replace('_', ' ')}"
        what += f" on {part_in_words(finding.component)}" if finding.component else ""
    return what, first_step, remedy


def duration_in_words(duration_s: float) -> str:
    """In the longest unit that it has a whole one of. No estimate here is finer than a minute."""
    unit, unit_s = next((u for u in _UNITS_S.items() if duration_s >= u[1]), ("minute", 60))
    count = max(1, round(duration_s / unit_s))
    return f"{count} {unit}{'s' * (count != 1)}"


def range_in_words(shortest_s: float, longest_s: float) -> str:
    """Such as "2 to 9 days", or "5 hours to 3 days"."""
    shortest, longest = duration_in_words(shortest_s), duration_in_words(longest_s)
    count, unit = shortest.split()
    if shortest == longest:
        return longest
    return f"{count if unit.rstrip('s') in longest else shortest} to {longest}"
