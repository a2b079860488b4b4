"""The steps of docs/contributing.md, done on a copy of the source."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import agent
from tests.machines import RATE_HZ, RPM, Machine, tone

GUIDE = (Path(__file__).parents[2] / "docs" / "contributing.md").read_text()
STORED_MODEL = Path(__file__).parents[1] / "stored" / "formats-01" / "site.gwm"


@pytest.fixture
def source(tmp_path):
    for package in ("agent", "firmware_bridge", "gearwatch"):
        shutil.copytree(Path(agent.__file__).parents[1] / package, tmp_path / package)
    return tmp_path


def example(section):
    return re.search(rf"## {section}\n.*?```python\n(.*?)```", GUIDE, re.S)[1]


def insert(path, after, line):
    assert after in path.read_text()
    path.write_text(path.read_text().replace(after, after + line, 1))


def analyze(source, samples, *options):
    np.save(source / "a.npy", samples)
    words = ["analyze", "a.npy", "--rate", RATE_HZ, "--rpm", RPM, "--bearing", "6205", "--json"]
    command = [sys.executable, "-m", "gearwatch", *map(str, [*words, *options])]
    return json.loads(subprocess.check_output(command, cwd=source))


def test_a_detector_takes_one_new_file_and_one_line(source):
    (source / "agent/detectors/hum.py").write_text(example("Adding a detector"))
    insert(source / "agent/detectors/merging.py", '    "change",\n', '    "hum",\n')
    samples = Machine().samples(3)
    assert analyze(source, samples)["state"] == "healthy"
    (finding,) = analyze(source, samples + tone(100, 0.5, seconds=3))["findings"]
    assert (finding["evidence"]["kind"], finding["evidence"]["frequency_hz"]) == ("hum", 100)


def test_a_fault_takes_one_line_and_a_stored_bundle_still_serves(source):
    insert(source / "firmware_bridge/machine/faults.py", "FAULTS = {\n", example("Adding a fault"))
    samples = Machine().samples(3, "outer_race")
    assert analyze(source, samples)["fault"] == "outer_race"
    assert analyze(source, samples, "--model", STORED_MODEL)["fault"] == "pitted"


def test_a_source_takes_one_new_file_and_its_entry(source):
    (source / "firmware_bridge/sources/silence.py").write_text(example("Adding a source"))
    kinds = source / "firmware_bridge/sources/kinds.py"
    insert(kinds, "import Field\n", "from firmware_bridge.sources.silence import SilenceSource\n")
    insert(kinds, "    | SimulatedSource\n", "    | SilenceSource\n")
    (source / "agent.yaml").write_text("{device: d, assets: {a: {source: {type: silence}}}}")
    command = [sys.executable, "-m", "gearwatch", "record", "agent.yaml", "-o", "a.wav"]
    assert b"Wrote 0.5 s" in subprocess.check_output([*command, "--seconds", "0.5"], cwd=source)
