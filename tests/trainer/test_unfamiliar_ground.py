from pathlib import Path

import numpy as np
import pytest

from agent.features.window import Features
from agent.models.heads import SiteHead
from agent.models.model import Model
from tests.machines import RATE_HZ, RPM, Machine


@pytest.mark.parametrize(("shortfall", "label"), [(-0.1, "inner_race_a"), (0.15, "healthy")])
def test_a_sure_site_head_overrules_a_silent_portable_one_only_where_it_is_at_home(
    shortfall, label
):
    card = Model.load(Path(__file__).parents[1] / "stored/formats-01/site.gwm").card
    machine = Machine()
    sound = Features.of(machine.samples(1), RATE_HZ, machine.kinematics, RPM)
    logits = [40.0 * (name == "inner_race_a") for name in card.site.classes]
    outputs = np.float32([*logits, card.site.familiar_similarity - shortfall])
    (portable,) = Model.load().predict([sound])
    head = SiteHead(card.site, card.preprocessing.faults)
    assert head.refined(portable, sound, head.layout.vector(sound), outputs).label == label
