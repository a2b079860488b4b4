import time
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from agent.live.config import AgentConfig
from firmware_bridge.errors import SourceError
from firmware_bridge.recordings.recording import open_recording
from firmware_bridge.samples import Block
from firmware_bridge.settings import load_settings
from firmware_bridge.sources.pipe import PipeSource
from firmware_bridge.tables.table import read_table
from gearwatch import sampling
from gearwatch.commands import doctor
from tests import devices
from tests.machines import MOTOR, RATE_HZ, Machine, noise
from tests.processes import AgentProcess, free_port

COUNTS = devices.to_counts(Machine(channels=2).samples(3.2))


@pytest.fixture
def clock(monkeypatch):
    """The commands measure a sensor's rate by this, which stands still unless a test moves it."""
    clock = SimpleNamespace(now_s=1000.0, time=time.time, sleep=time.sleep)
    clock.monotonic = lambda: clock.now_s
    for module in (sampling, doctor):
        monkeypatch.setattr(module, "time", clock)
    return clock


def test_init_writes_a_config_that_doctor_accepts(broker, tmp_path, gearwatch):
    path = tmp_path / "agent.yaml"
    assert gearwatch("init", path, "--device", "007", "--broker", broker.url).code == 0
    assert load_settings(AgentConfig, path).device == "007"
    assert "exists" in gearwatch("init", path).err
    report = gearwatch("doctor", path).out
    for passed in (
        "broker",
        "runtime cpu: known answers hold",
        "asset gearbox1: 1 channel(s) at 12800",
    ):
        assert f"ok   {passed}" in report
    assert "note keys" in report


def test_doctor_says_how_to_mend_each_failure(tmp_path, gearwatch, clock):
    with devices.tcp_bridge(0 * COUNTS) as flat:
        assets = {
            "flat": {"source": flat},
            "gone": {"source": {"type": "serial", "port": "absent"}},
        }
        settings = {"updates": {"trusted_keys": ["absent.pub"]}, "outbox_mb": 1e12}
        config = AgentProcess(
            tmp_path, f"mqtt://127.0.0.1:{free_port()}", assets, **settings
        ).config
        result = gearwatch("doctor", config)
    assert result.code == 1
    for failed in ("disk", "keys", "broker", "asset flat: channel 0 is flat", "asset gone"):
        assert f"FAIL {failed}" in result.out


def record(gearwatch, folder, source, *options):
    url = f"mqtt://127.0.0.1:{free_port()}"
    config = AgentProcess(folder, url, {"pump": MOTOR | {"source": source}}).config
    return gearwatch("record", config, "-o", folder / "a.wav", "--seconds", 3, *options)


def test_record_adds_to_a_table_as_the_user_keeps_it(tmp_path, gearwatch, clock):
    (tmp_path / "data.csv").write_text("Line 3\nFile;Note;Label\nold.wav;=1+1;ball\n")
    with devices.tcp_bridge(COUNTS) as source:
        assert record(gearwatch, tmp_path, source, "--label", "=cmd()").code == 0
    old, new = read_table(tmp_path / "data.csv")
    assert (old.cells["note"], old.entry.label, new.entry.label) == ("=1+1", "ball", "=cmd()")
    assert "a.wav;;'=cmd();12800;1780;line3/pump;3.58" in (tmp_path / "data.csv").read_text()
    samples = open_recording(new.entry).read()
    np.testing.assert_array_equal(samples, COUNTS[:, : 3 * RATE_HZ] * devices.G_PER_COUNT)
    assert "never written over" in record(gearwatch, tmp_path, source).err


def test_a_gap_splits_the_recording_into_rows(tmp_path, gearwatch, clock):
    with devices.iio_device(COUNTS, tmp_path, missing=range(RATE_HZ, RATE_HZ + 500)) as source:
        record(gearwatch, tmp_path, source)
    rows = read_table(tmp_path / "data.csv")
    assert [(row.entry.start_s, row.entry.end_s) for row in rows] == [(0, 1), (1, 3)]


def test_doctor_and_record_refuse_a_misstated_rate(tmp_path, gearwatch, clock, monkeypatch):
    def at_four_times_the_rate(source, _stop):
        for first in range(0, 10**6, 1280):
            clock.now_s += 0.1
            yield Block(noise(shape=(1, 1280)), source.sample_rate_hz, first)

    monkeypatch.setattr(PipeSource, "blocks", at_four_times_the_rate)
    source = {"type": "pipe", "format": "float32", "sample_rate_hz": 3200}
    refusal = record(gearwatch, tmp_path, source, "--seconds", 100)
    assert "stated as 3200 Hz, but it measures about 12800 Hz" in refusal.err
    assert not (tmp_path / "a.wav").exists()
    assert "FAIL asset pump: the sample rate is" in gearwatch("doctor", tmp_path / "agent.yaml").out


def test_a_source_that_ends_with_no_samples_is_reported():
    source = Mock()
    source.whole().blocks.return_value = (block for block in ())
    with pytest.raises(SourceError, match="silent"):
        list(sampling.take(source, 1))
