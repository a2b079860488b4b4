import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.live.config import AgentConfig
from firmware_bridge.atomic_file import replacing, write_atomically
from firmware_bridge.errors import InputError
from firmware_bridge.settings import load_settings
from firmware_bridge.text_files import read_text_file
from firmware_bridge.yaml_text import parse_yaml

CONFIG = """
device: line3
assets:
  gearbox1:
    source: {type: replay, file: 105.npy, sample_rate_hz: 12000, loop: true}
    rpm: 1797
    bearing: 6205
    teeth: 20:40
"""


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "agent.yaml").write_text(text, encoding)
    return load_settings(AgentConfig, tmp_path / "agent.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_paths_are_relative_to_the_file_and_teeth_are_no_time_of_day(tmp_path, encoding):
    config = load(tmp_path, CONFIG, encoding)
    assert config.state_dir == tmp_path / "state"
    assert config.assets["gearbox1"].source.file == tmp_path / "105.npy"
    assert config.assets["gearbox1"].teeth == (20, 40)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("bearing:", "baering:", "assets.gearbox1: unknown key 'baering'; did you mean 'bearing'"),
        ("loop:", "lop:", "did you mean 'loop'"),
        ("1797", "fast", "rpm: .*not 'fast'"),
        ("teeth: 20:40", "rpm: 3", "duplicate key"),
        ("line3", "line/3", "cannot be part of a topic"),
        ("gearbox1", "'#'", "cannot be part of a topic"),
        ("replay", "reply", "'replay'"),
    ],
)
def test_a_wrong_config_names_the_key(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        load(tmp_path, CONFIG.replace(old, new))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("32:48", "32:48"),
        ("[on, no, 2027-01-04, 333D01]", ["on", "no", "2027-01-04", "333D01"]),
        ("[010, 0x1F, 1e3, 12_800, true, ~]", [10, 31, 1000.0, 12_800, True, None]),
        ('{"a":\t1}', {"a": 1}),
        ("[&x {a: 1, b: 1}, {<<: *x, a: 2}]", [{"a": 1, "b": 1}, {"a": 2, "b": 1}]),
    ],
)
def test_yaml_is_read_as_version_1_2(text, value):
    assert parse_yaml(text) == value


@pytest.mark.parametrize(
    "text",
    ["{1: a, 01: b}", "[" * 10**5, "!!python/name:os.system x", "!!bool 7", "!!timestamp x"],
    ids=len,
)
def test_yaml_that_is_not_plain_data_is_refused(text):
    with pytest.raises(ValueError):
        parse_yaml(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@given(st.lists(st.sampled_from(["m/s²", "µm", "°C", "Lüfter", "é", "€", "à", "0.25"]), min_size=1))
def test_text_reads_the_same_however_it_was_saved(tmp_path_factory, encoding, words):
    path, text = tmp_path_factory.mktemp("text") / "a.csv", ";".join(words) + "\n"
    path.write_text(text, encoding)
    assert read_text_file(path, 1) == text


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    path = tmp_path / "model.gwm"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert {p: p.read_bytes() for p in tmp_path.iterdir()} == {path: b"old"}


def test_only_a_file_is_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    for name in (".", "pipe", 300 * "a"):
        with pytest.raises(InputError, match="cannot write"):
            write_atomically(Path(name), b"new")
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_a_files_name_may_start_with_a_tilde(tmp_path):
    config = load(tmp_path, CONFIG.replace("105.npy", "~105.npy"))
    assert config.assets["gearbox1"].source.file == tmp_path / "~105.npy"
