"""Running every detector on a window, and merging what several of them say of one thing."""

from importlib import import_module

from agent.detectors.contract import Detector, Facts
from agent.messages.findings import Finding
from agent.models.prediction import SiteClass
from firmware_bridge.machine.faults import HEALTHY

# Modules of this package. Of findings that are equally bad and old, the earlier one's comes first.
DETECTORS = (
    "built_in_model",
    "trained_model",
    "impacts",
    "velocity",
    "unfamiliar",
    "growth",
    "change",
)
_MODULES: dict[str, Detector] = {
    name: import_module(f"agent.detectors.{name}") for name in DETECTORS
}


def detect(facts: Facts) -> list[Finding]:
    # Detectors are generators, so one that has to give way does no work.
    found = {name: detector.find(facts) for name, detector in _MODULES.items()}
    named = found["built_in_model"] = list(found["built_in_model"])
    site_class = facts.prediction.familiar_class
    if named and site_class:
        # Lines at a fault's own frequencies say more than the spectrum's shape does.
        found["built_in_model"], found["trained_model"] = _under_class(named, site_class), []
    if named or site_class:
        # A named fault accounts for impacts, and so does a model that was trained on this sound.
        found["impacts"] = []
    return [finding for findings in found.values() for finding in findings]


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
