"""A signal unlike all of a trained model's data, where an untrained speed is no excuse."""

from collections.abc import Iterator

from agent.detectors.contract import Facts
from agent.detectors.trained_model import by_shape
from agent.messages.findings import Finding
from firmware_bridge.machine.faults import UNKNOWN


def find(facts: Facts) -> Iterator[Finding]:
    site, familiar = facts.prediction.site_class, facts.prediction.familiar
    if site and facts.should_be_familiar and not (familiar or site.at_untrained_speed):
        likeness = "is unlike any that the model was trained on"
        yield by_shape(site, UNKNOWN, 1 - site.trust / 2, "unfamiliar", likeness)
