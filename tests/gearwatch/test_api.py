import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile

import gearwatch as api
from tests.machines import MOTOR, RATE_HZ, RPM, Machine, write_table

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def pump(tmp_path):
    samples = Machine().samples(5, "outer_race", severity=0.6)
    soundfile.write(tmp_path / "pump.wav", samples.T, RATE_HZ, "FLOAT")
    return tmp_path / "pump.wav"


def test_the_documented_examples_run(pump):
    code = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S))
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=pump.parent, text=True)
    assert printed.count("warning outer_race") == 4


def test_a_file_and_an_array_give_the_verdict_of_the_command(pump, gearwatch):
    (expected,) = gearwatch("analyze", pump, "--rpm", RPM, "--bearing", "6205", "--json").lines
    array = api.read_recording(api.read_recording(pump).read().T, sample_rate_hz=RATE_HZ)
    for recording in (pump, str(pump), array):
        found = api.analyze(recording, **MOTOR).model_dump(mode="json")
        for name in expected.keys() - {"time", "valid_until", "file", "asset"}:
            assert found[name] == expected[name], name


def test_a_baseline_is_read_like_the_recording(tmp_path):
    machine = Machine()
    np.save(tmp_path / "good.npy", machine.samples(8))
    table = write_table(tmp_path / "good.csv", [{"file": "good.npy"}])
    louder = api.read_recording(3 * machine.samples(5), sample_rate_hz=RATE_HZ)
    assert api.analyze(louder, baseline=table).state == "warning"


def test_a_monitor_is_not_misled_by_a_reused_buffer(pump):
    samples, buffer = api.read_recording(pump).read()[0], np.empty(1000, np.float32)
    monitor, updates = api.Monitor(RATE_HZ, **MOTOR), []
    for piece in samples.reshape(-1, 1000):
        buffer[:] = piece
        updates += monitor.feed(buffer)
    assert updates == api.Monitor(RATE_HZ, **MOTOR).feed(samples)
    assert [update.start_s for update in updates] == [0, 1, 2, 3, 4]


def test_a_monitor_takes_snapshots_at_their_own_time_and_speed():
    machine, monitor = Machine(), api.Monitor(RATE_HZ, **MOTOR)
    monitor.feed(machine.samples(1))
    (update,) = monitor.feed(machine.samples(1, rpm=1500), start_s=600, rpm=1500)
    assert update.life.running_s == 601
    assert update.verdict.rpm == pytest.approx(1500, rel=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: api.read_recording("absent.wav"), "cannot read absent.wav"),
        (lambda: api.read_recording(np.zeros(5000)), "no sample rate"),
        (lambda: api.read_recording(["a"] * 5000, sample_rate_hz=10), "not real numbers"),
        (lambda: api.analyze("a.wav", baering="6205"), "did you mean 'bearing'"),
        (lambda: api.Monitor(0), "sample_rate_hz"),
        (lambda: api.Monitor(RATE_HZ).feed(np.zeros((5000, 3))), r"\(channels, samples\)"),
        (lambda: api.Monitor(RATE_HZ).feed(np.zeros(10), rpm=float("nan")), "rpm"),
        (lambda: api.Monitor(RATE_HZ).feed(np.zeros(10), start_s=float("nan")), "start_s"),
        (lambda: api.Monitor(RATE_HZ).feed(np.zeros(10), start_s=1e308), "start_s"),
        (lambda: api.Monitor(RATE_HZ).feed({"x": [1.0]}), "not an array of numbers"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(api.GearwatchError, match=cause):
        call()
