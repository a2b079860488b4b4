import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.delivery.outbox import Outbox
from agent.live.asset_publisher import AssetPublisher
from agent.messages.findings import EnvelopeEvidence, Evidence
from agent.messages.kinds import parse
from agent.monitoring.monitor import Monitor
from agent.settings import AssetSettings
from firmware_bridge.samples import Block
from tests.dashboards import message
from tests.machines import GEARBOX, Machine, noise


def published(results):
    outbox = Outbox()
    publisher = AssetPublisher("d", "a", 0, outbox)
    for result in results:
        publisher.verdict(result.verdict, result.life, None, 0.0)
        publisher.telemetry(result, 0.0)
        publisher.life(result.life, 0.0)
    outbox.commit()
    return list(iter(lambda: outbox.take(()), None))


def test_a_subscriber_reads_back_the_types_that_the_agent_wrote(built_in):
    machine = Machine()
    sent = published(Monitor(machine.asset, built_in).push(machine.block(3, "outer_race")))
    read = [parse(one.topic, one.payload) for one in sent]
    assert [(one.topic, one.encode()) for one in read] == [(s.topic, s.payload) for s in sent]
    assert {one.kind for one in read} == {"fault", "event", "telemetry", "life"}
    assert type(read[0].findings[0].evidence) is EnvelopeEvidence


@given(
    st.sampled_from([2, 25, 1000, 25_600]),
    st.sampled_from([None, 0, 1780, 200_000]),
    st.sampled_from([0, 1e-20, 1, 1e8, 1e30]),
)
def test_any_signal_gives_valid_messages(built_in, rate_hz, rpm, rms):
    delays = {"raise_windows": 1, "learning_s": 0, "learning_windows": 3}
    asset = AssetSettings(**GEARBOX | {"rpm": rpm}, machine_class="gear_vr5", delays=delays)
    samples = noise(rms=rms, shape=(2, 6 * max(1024, rate_hz)))
    sent = published(Monitor(asset, built_in).push(Block(samples, rate_hz)))
    assert sent
    assert all(parse(one.topic, one.payload) for one in sent)


@pytest.mark.parametrize("kind", ["of a later release", "envelope"])
def test_an_alarm_with_unknown_or_partial_evidence_is_not_lost(kind):
    findings = [{"fault": "new", "evidence": {"kind": kind, "summary": "why", "other": 1}}]
    topic, payload = message("fault", "d/a", state="alarm", findings=findings, added=True)
    (finding,) = parse(topic, payload.encode()).findings
    assert finding.evidence == Evidence(kind=kind, summary="why")


def test_the_topic_and_not_the_payload_says_whose_a_message_is():
    topic, payload = message("fault", "d/a", state="alarm")
    forged = json.dumps(json.loads(payload) | {"device": "other", "asset": "b"})
    assert parse(topic, forged.encode()).owner == "d/a"
