import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.errors import SourceError
from firmware_bridge.wire import frames
from firmware_bridge.wire.frames import MAGIC, BlockDecoder, FrameDecoder
from tests.devices import G_PER_COUNT, encoded, frames_of

COUNTS = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 400)).astype(np.int16)
FRAMES = frames_of(COUNTS, per_frame=40)
WIRE = [frame.encode() for frame in FRAMES]
PLACE = st.integers(0, len(WIRE[0]) - 1)
JUNK = st.lists(st.sampled_from([MAGIC, WIRE[0][:32], b"\0"]) | st.binary(max_size=40)).map(
    b"".join
)
DAMAGE = st.one_of(
    st.just(lambda wire: wire),
    st.builds(lambda at: lambda wire: wire[:at], PLACE),
    st.builds(lambda at: lambda wire: wire[at + 5 :], PLACE),
    st.builds(
        lambda at, bits: lambda wire: wire[:at] + bytes([wire[at] ^ bits]) + wire[at + 1 :],
        PLACE,
        st.integers(1, 255),
    ),
)


@settings(max_examples=300)
@given(st.lists(st.tuples(JUNK, DAMAGE), min_size=10, max_size=10), st.integers(1, 700))
def test_exactly_the_whole_frames_come_out_whatever_surrounds_them(mishaps, chunk_bytes):
    stream = b"".join(
        junk + damage(wire) for wire, (junk, damage) in zip(WIRE, mishaps, strict=True)
    )
    decoder, decoded = FrameDecoder(), []
    for start in range(0, len(stream), chunk_bytes):
        decoded += decoder.feed(stream[start : start + chunk_bytes])
    assert decoded == [frame for frame, wire in zip(FRAMES, WIRE, strict=True) if wire in stream]


def test_losses_restarts_and_overruns_become_gaps():
    after_overrun = FRAMES[5]._replace(overrun=True).encode()
    wire = b"".join([*WIRE[:2], *WIRE[3:5], after_overrun, encoded(COUNTS[:, :40], boot_id=2)])
    blocks = BlockDecoder().feed(wire)
    spans = [(block.first_sample, block.end_sample, block.lost_samples) for block in blocks]
    assert spans == [(0, 80, 0), (120, 200, 40), (201, 241, 0), (242, 282, 0)]
    np.testing.assert_array_equal(blocks[1].samples, COUNTS[:, 120:200] * G_PER_COUNT)


@pytest.mark.parametrize(
    ("code", "values"),
    [
        (1, COUNTS),
        (2, COUNTS.astype(np.int32) * 255),
        (3, COUNTS.astype(np.int32) * 2**16),
        (4, COUNTS.astype(np.float32) / 7),
    ],
)
def test_the_c_encoder_speaks_every_format_and_reports_an_overrun(c_bridge, code, values):
    wire = subprocess.check_output(
        [c_bridge, str(code), "2", "26667", "0.5", "1"], input=values.T.tobytes()
    )
    first, second = BlockDecoder().feed(wire)
    assert (second.sample_rate_hz, second.first_sample, second.lost_samples) == (26_667, 200, 100)
    np.testing.assert_array_equal(first.samples, values[:, :100] / 2)
    np.testing.assert_array_equal(second.samples, values[:, 200:] / 2)


def test_lasting_junk_is_an_error_but_a_slow_start_or_a_pause_is_not(monkeypatch):
    clock = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr(frames, "time", SimpleNamespace(monotonic=lambda: clock.now_s))

    def arriving(*chunks):
        for clock.now_s, chunk in chunks:
            yield chunk

    halves = (10, WIRE[0][:50]), (10, WIRE[0][50:]), (12.5, WIRE[1][:50]), (12.5, WIRE[1][50:])
    assert len(list(frames.decode_blocks(arriving(*halves), "it"))) == 2
    with pytest.raises(SourceError, match="no whole frames"):
        list(frames.decode_blocks(arriving(*((20 + n, b"junk") for n in range(4))), "it"))
