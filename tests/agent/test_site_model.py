import numpy as np
import pytest

from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.errors import ModelRejectedError
from tests.machines import MOTOR, RATE_HZ, Machine, noise


def last_result(site, block, asset=MOTOR):
    return Monitor(AssetSettings.model_validate(asset), site.model, learns=False).push(block)[-1]


def test_a_trained_class_takes_over_the_evidence_of_its_fault(site):
    for fault, label in (("inner_race", "inner_race_a"), ("outer_race", "pitted")):
        (finding,) = last_result(site, site.machine.block(4, fault)).verdict.findings
        assert (finding.fault, finding.component) == (label, "input.bearing")
        assert finding.evidence.kind == "envelope"


def test_a_fault_that_was_not_trained_keeps_its_built_in_name(site):
    assert last_result(site, site.machine.block(4, "ball")).verdict.fault == "ball"


def test_on_another_machine_the_portable_head_carries_the_verdict(site):
    asset = MOTOR | {"rpm": 1100}
    other = Machine(asset, seed=7, rate_hz=25_600)
    sound, faulty = (last_result(site, other.block(4, *f), asset) for f in ((), ("inner_race",)))
    assert not sound.prediction.familiar
    assert (sound.prediction.label, sound.verdict.state) == ("healthy", "healthy")
    assert (faulty.prediction.label, faulty.verdict.fault) == ("inner_race_a", "inner_race")


def test_a_signal_unlike_anything_learned_is_unknown(site):
    last = last_result(site, site.machine.as_block(noise(shape=(1, 4 * RATE_HZ))))
    assert not last.prediction.familiar
    assert (last.verdict.state, last.verdict.fault) == ("warning", "unknown")
    assert sum(last.prediction.probabilities.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    ("machine", "asset", "cause"),
    [
        (Machine(channels=2), MOTOR, "1 channel.* has 2"),
        (Machine(rate_hz=6400), MOTOR, "needs at least 11264 Hz"),
        (Machine(), {}, "give 'rpm'"),
    ],
)
def test_a_signal_that_does_not_suit_the_model_is_refused(site, machine, asset, cause):
    with pytest.raises(ModelRejectedError, match=cause):
        last_result(site, machine.block(1), asset)


def test_verdicts_do_not_depend_on_how_the_stream_is_cut(site):
    machine = Machine()
    samples = np.hstack([machine.samples(2.5), machine.samples(4, "inner_race")])

    def run(pieces):
        machine.position, monitor = 0, Monitor(machine.asset, site.model)
        results = [a for piece in pieces for a in monitor.push(machine.as_block(piece))]
        return [(a.window.block.start_s, a.prediction.probabilities, a.verdict) for a in results]

    borders = np.sort(np.random.default_rng(0).integers(0, samples.shape[1], 200))
    assert run(np.split(samples, borders, axis=1)) == run([samples])
