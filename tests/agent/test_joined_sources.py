from itertools import pairwise

import numpy as np
import pytest

from agent.live.joiner import Joiner
from firmware_bridge.samples import Block
from tests.machines import RPM, tone
from tests.processes import AgentProcess, free_port


def joined(pieces, silent=(False, False)):
    joiner = Joiner(2)
    return [block for number, piece in pieces if (block := joiner.push(number, piece, silent))]


def pieces_of(samples, rate_hz):
    parts = np.split(samples, 20, axis=1)
    return [Block(part, rate_hz, n * part.shape[1], scale=1.0) for n, part in enumerate(parts)]


def test_sources_at_two_rates_become_one_unbroken_stream():
    fast = pieces_of(np.vstack([tone(900, 1, 8000, 2)] * 2), 8000)
    slow = pieces_of(tone(700, 1, 3200, 2), 3200)
    blocks = joined(pair for both in zip(fast, slow, strict=True) for pair in enumerate(both))
    assert all(later.follows(earlier) for earlier, later in pairwise(blocks))
    samples = np.hstack([block.samples for block in blocks])[:, 50:15_900]
    wanted = np.vstack([tone(hz, 1, 8000, 2) for hz in (900, 900, 700)])[:, 50:15_900]
    assert samples == pytest.approx(wanted, abs=0.01)


def test_a_gap_in_one_source_is_a_gap_in_the_stream():
    pieces = pieces_of(tone(900, 1, 8000, 2), 8000)
    first, second = joined([(0, pieces[0]), (1, pieces[0]), (0, pieces[1]), (1, pieces[5])])
    assert not second.follows(first)


def test_a_point_on_its_own_source_is_named_and_a_silent_one_stops_no_other(
    broker, subscriber, tmp_path
):
    shaft = {"shaft": "motor", "bearings": {"front": "6205", "rear": "6205"}}
    faulty = {"type": "simulated", "rpm": RPM, "bearing": "6205", "seed": 1, "pace": 4}
    faulty |= {"sample_rate_hz": 10_000, "faults": [{"fault": "outer_race"}]}
    points = {
        "front": {"near": ["motor.front"]},
        "rear": {"source": faulty, "channels": {"axial": 0}, "near": ["motor.rear"]},
        "lost": {"source": {"type": "tcp", "host": "127.0.0.1", "port": free_port()}},
    }
    source = {"type": "simulated", "seed": 1, "pace": 4}
    asset = {"rpm": RPM, "drivetrain": [shaft], "source": source, "points": points}
    with AgentProcess(tmp_path, broker.url, {"a": asset}):
        said = subscriber.expect("a/fault", fault="outer_race")
    finding = said["findings"][0]
    place = [finding[key] for key in ("component", "point", "direction", "channel")]
    assert place == ["motor.rear", "rear", "axial", 1]
    assert "channel 2" in said["notices"][0]["summary"]
