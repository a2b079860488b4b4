"""Running every detector on a window, and merging what several of them say of one thing."""

from importlib import import_module

from agent.detectors.contract import Detector, Facts
from agent.messages.findings import (
    EnvelopeEvidence,
    Finding,
    Notice,
    SpectrumEvidence,
    VelocityEvidence,
)
from agent.models.prediction import SiteClass
from firmware_bridge.machine.faults import HEALTHY, UNKNOWN

# Modules of this package. Of findings that are equally bad and old, the earlier one's comes first.
DETECTORS = (
    "built_in_model",
    "trained_model",
    "lines",
    "impacts",
    "tone",
    "velocity",
    "acceleration",
    "unfamiliar",
    "growth",
    "change",
)
_MODULES: dict[str, Detector] = {
    name: import_module(f"agent.detectors.{name}") for name in DETECTORS
}


def detect(facts: Facts) -> list[Notice | Finding]:
    # Detectors are generators, so one that has to give way does no work.
    found = {name: detector.find(facts) for name, detector in _MODULES.items()}
    named = found["built_in_model"] = [f for f in found["built_in_model"] if isinstance(f, Finding)]
    site_class = facts.prediction.familiar_class
    if named and site_class:
        # Lines at a fault's own frequencies say more than the spectrum's shape does.
        found["built_in_model"], found["trained_model"] = _under_class(named, site_class), []
    # A named fault accounts for its kind of sign, and so does a model that knows this sound.
    strike = [isinstance(f.evidence, EnvelopeEvidence) or f.fault == "looseness" for f in named]
    if site_class or any(strike):
        found["impacts"] = []
    too_fast = found["velocity"] = list(found["velocity"])
    if site_class or too_fast or any(isinstance(f.evidence, SpectrumEvidence) for f in named):
        found["tone"] = []
    items = _with_causes_graded([item for items in found.values() for item in items])
    return [_placed(item, facts) for item in items] if facts.places else items


def _placed(item: Notice | Finding, facts: Facts) -> Notice | Finding:
    if isinstance(item, Notice) or (place := facts.places.get(item.channel)) is None:
        return item
    return item.model_copy(update={"point": place.name, "direction": place.direction})


def _with_causes_graded(found: list[Notice | Finding]) -> list[Notice | Finding]:
    """An alarming level makes an alarm of the first named fault that could be its cause."""
    for alarm in (f for f in found[:] if isinstance(f, Finding) and f.severity == "alarm"):
        # Impacts carry hardly any velocity.
        no_cause = EnvelopeEvidence if isinstance(alarm.evidence, VelocityEvidence) else ()
        for number, item in enumerate(found if alarm.fault == UNKNOWN else ()):
            if (
                isinstance(item, Finding)
                and item.fault != UNKNOWN
                and not isinstance(item.evidence, no_cause)
            ):
                found[number] = item.graded("alarm")
                break
    return found


def _under_class(named: list[Finding], site_class: SiteClass) -> list[Finding]:
    """A confident class takes over the faults that went with it in training. Others stand."""
    usual = [finding for finding in named if finding.fault in site_class.usual_faults]
    others = [finding for finding in named if finding.fault not in site_class.usual_faults]
    if not (usual and site_class.is_confident):
        return named
    if site_class.label == HEALTHY:
        return others
    renaming = {"fault": site_class.label, "confidence": site_class.confidence}
    return [Finding(**vars(usual[0]) | renaming), *usual[1:], *others]
