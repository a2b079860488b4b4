"""What a config may change, and how pushes and the device's file go together. No broker is used."""

import json
import shutil
import typing
from contextlib import suppress
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from agent.live import pushed_settings
from agent.live.changeable import ASSET_KEYS, POINT_KEYS, settings_of
from agent.live.config import AgentConfig, AssetConfig, PointConfig
from agent.live.configurator import Configurator, in_force
from agent.messages.orders import Order, SentAsset, SentConfig
from agent.state_folder import StateFolder
from export.rollout.config_file import read_config
from firmware_bridge.errors import GearwatchError
from firmware_bridge.settings import load_settings
from firmware_bridge.sources.source import Source
from tests.fleet import Assets
from tests.machines import GEARBOX, MOTOR

STORED = sorted(Path(__file__).parents[1].glob("stored/settings-*"))
DAQ = {"type": "tcp", "host": "127.0.0.1", "port": 5025}
PIPE = {"type": "pipe", "command": ["daq", "hunter2"], "sample_rate_hz": 8000, "format": "int16"}
PUMP = MOTOR | {"source": DAQ | {"channels": [0]}, "model": "site.gwm", "rpm_topic": "plc/rpm"}
FAN = GEARBOX | {"source": DAQ | {"channels": [1]}, "points": {"far": {"source": PIPE}}}
FILE = {"device": "line3", "updates": {"trusted_keys": ["plant.pub"]}}


def limit(rise_db):
    return {"limits": {"alarm_rise_db": rise_db}}


class Box:
    """A device's config, with its file in one folder and the workstation's in another."""

    def __init__(self, folder):
        self.path, self.sent = folder / "agent.yaml", folder / "office/sent.yaml"
        self.sent.parent.mkdir()
        self.reporter, self.folder, self.numbers = Mock(), None, count(1)
        if not self.path.exists():
            self.edit()
        self.restart()

    def edit(self, top=None, **assets):
        assets = {name: a for name, a in ({"pump": PUMP, "fan": FAN} | assets).items() if a}
        self.path.write_text(json.dumps(FILE | (top or {}) | {"assets": assets}))

    def restart(self):
        if self.folder:
            self.folder.close()
        file, self.assets = load_settings(AgentConfig, self.path), Assets()
        self.folder = StateFolder(file.state_dir)
        self.configurator = Configurator(file, self.path, self.folder, self.reporter, self.assets)

    def reload(self):
        self.configurator.reload()

    def order(self, require_in_time=lambda: None, **fields):
        order = Order(number=next(self.numbers), devices=["line3"], session="s", **fields)
        self.configurator.carry_out(f"order{order.number}", order, require_in_time)
        return self.reporter.step.call_args.kwargs

    def read(self, top=None, **assets):
        """Only the assets that are given. One that is None is removed."""
        listed = {name: asset for name, asset in assets.items() if asset} or {"other": MOTOR}
        self.sent.write_text(json.dumps((top or {}) | {"assets": listed}))
        config, named = read_config(self.sent, "line3", list(assets))
        return {"config": config, "assets": named}

    def send(self, top=None, **assets):
        return self.order(action="configure", **self.read(top, **assets))

    def roll_back(self, config=None, assets=()):
        return self.order(action="rollback_config", undo_config=config, assets=assets)

    @property
    def rises_db(self):
        return {name: asset.limits.alarm_rise_db for name, asset in self.assets.configs.items()}


@pytest.fixture
def box(tmp_path):
    made = Box(tmp_path)
    yield made
    made.folder.close()


@pytest.fixture(params=["restart", "reload"])
def load(request, box):
    return getattr(box, request.param)


def test_nothing_that_may_change_holds_a_path_or_a_source():
    def types_in(annotation):
        yield annotation
        inner = typing.get_args(annotation)
        if isinstance(annotation, type) and not inner and issubclass(annotation, BaseModel):
            keys = POINT_KEYS if annotation is PointConfig else annotation.model_fields
            inner = [annotation.model_fields[key].annotation for key in keys]
        for one in inner:
            yield from types_in(one)

    found = [one for k in ASSET_KEYS for one in types_in(AssetConfig.model_fields[k].annotation)]
    classes = [one for one in found if isinstance(one, type) and not typing.get_args(one)]
    assert PointConfig in classes
    assert not [one for one in classes if issubclass(one, Path | Source)]


def test_a_copy_of_the_whole_file_is_taken_and_its_fixed_values_do_not_travel(box):
    fields = box.read(FILE, pump=PUMP | limit(9), fan=FAN)
    assert not any(
        word in fields["config"].model_dump_json() for word in ("hunter2", "127.0", ".gwm")
    )
    said = box.order(action="preview", **fields)
    assert said["changes"] == ["pump: limits.alarm_rise_db: 16 -> 9"]
    assert box.rises_db == {"pump": 16, "fan": 16}
    box.order(action="configure", **fields)
    assert (box.rises_db, list(box.configurator.config_ids)) == ({"pump": 9, "fan": 16}, ["pump"])


@pytest.mark.parametrize(
    ("top", "assets", "place"),
    [
        ({"mqtt": {"url": "mqtt://127.0.0.1:1"}}, {}, "mqtt"),
        ({"updates": {"trusted_keys": ["other.pub"]}}, {}, "updates"),
        ({"state_dir": "elsewhere"}, {}, "state_dir"),
        ({}, {"pump": PUMP | {"source": DAQ | {"port": 1}}}, "pump: source"),
        ({}, {"pump": PUMP | {"source": FAN["source"]}}, "pump: source"),
        ({}, {"pump": PUMP | {"model": "other.gwm"}}, "pump: model"),
        ({}, {"pump": PUMP | {"load_topic": "plc/rpm"}}, "pump: load_topic"),
        ({}, {"pump": PUMP | {"points": FAN["points"]}}, "pump: point source 1"),
        ({}, {"fan": FAN | {"model": "site.gwm"}}, "fan: model"),
        ({}, {"fan": FAN | {"points": {}}}, "fan: point source 1"),
        ({}, {"fan": FAN | {"points": {"far": {"source": DAQ}}}}, "fan: point source 1"),
        ({}, {"new": MOTOR | {"source": PIPE | {"command": ["other"]}}}, "new: source"),
        ({}, {"new": FAN | {"points": {"a": {"source": PIPE | {"scale": 2}}}}}, "new: points.a"),
    ],
)
def test_neither_an_order_nor_a_reload_changes_what_is_fixed(box, top, assets, place):
    assets, before = {"pump": PUMP, "fan": FAN} | assets, box.assets.configs
    assets = {name: asset | limit(9) for name, asset in assets.items()}
    with pytest.raises(GearwatchError, match=f"^{place}.* differs from the file"):
        box.send(top, **assets)
    box.edit(top, **assets)
    box.reload()
    assert f"not reloaded: {place}" in box.configurator.problems[0]
    assert box.assets.configs is before
    assert not (box.folder.path / "settings.json").exists()


@pytest.mark.parametrize(
    "keys",
    [
        *({key: "x"} for key in AssetConfig.model_fields if key not in ASSET_KEYS),
        {"a_key_of_a_later_release": 1},
        {"points": {"far": {"source": PIPE}}},
    ],
)
def test_the_device_itself_refuses_any_key_that_is_not_listed(box, keys):
    config = SentConfig(id="a", assets={"pump": SentAsset(settings=keys)})
    with pytest.raises(GearwatchError, match="differs from the file"):
        box.order(action="configure", config=config, assets=["pump"])


def test_fixed_keys_that_are_left_out_stay_and_a_point_may_be_renamed(box):
    before = box.assets.configs
    box.send(pump=MOTOR | limit(9), fan=GEARBOX | {"points": {"far": {"near": ["output"]}}})
    box.send(fan=GEARBOX | {"points": {"rear": {"source": PIPE}}})
    box.restart()
    pump, fan = box.assets.configs.values()
    assert (pump.model, pump.rpm_topic.topic) == (box.path.with_name("site.gwm"), "plc/rpm")
    assert (pump.sources, fan.sources) == (before["pump"].sources, before["fan"].sources)
    assert list(fan.points) == ["rear"]


def test_a_catalogue_travels_as_figures_and_its_edit_on_the_device_counts(box):
    def write(folder, bpfo):
        bearings = {"bearings": {"OWN1": {"bpfo": bpfo, "bpfi": 6}}}
        (folder / "own.yaml").write_text(json.dumps(bearings))

    own = PUMP | {"catalogue": "own.yaml", "bearing": "OWN1"}
    write(box.sent.parent, 4.1)
    write(box.path.parent, 4.2)
    box.edit(pump=own)
    box.reload()
    assert box.send(pump=own)["changes"] == ["pump: bearing: bpfo 4.2, bpfi 6 -> bpfo 4.1, bpfi 6"]
    box.restart()
    assert box.assets.configs["pump"].bearing.bpfo == 4.1
    write(box.path.parent, 4.3)
    box.reload()
    assert box.assets.configs["pump"].bearing.bpfo == 4.3


def test_an_added_asset_follows_the_source_that_it_shares(box):
    with pytest.raises(GearwatchError, match="give it one of the device's sources"):
        box.send(new=MOTOR)
    box.send(new=MOTOR | {"source": DAQ | {"channels": "2 3"}})
    with pytest.raises(GearwatchError, match="under a new name"):
        box.send(new=MOTOR | {"source": DAQ | {"channels": [4]}})
    box.edit(pump=PUMP | {"source": DAQ | {"port": 5026}})
    box.restart()
    source = box.assets.configs["new"].source
    assert (source.port, source.channels) == (5026, (2, 3))
    box.edit(pump=None)
    box.restart()
    assert list(box.assets.configs) == ["fan"]
    assert "new: source is pump's source" in box.configurator.problems[0]


def test_an_edit_of_an_asset_replaces_only_what_was_pushed_for_it(box, load):
    box.send(pump=PUMP | limit(9), fan=FAN | limit(8))
    box.edit(pump=PUMP | {"rpm": 1780.0, "bearing": 6205})
    load()
    assert box.rises_db == {"pump": 9, "fan": 8}
    box.edit(pump=PUMP | {"rpm": 1500})
    load()
    assert box.rises_db == {"pump": 16, "fan": 8}
    box.edit()
    load()
    assert box.rises_db == {"pump": 16, "fan": 8}


def test_a_new_broker_or_address_in_the_file_keeps_the_pushes(box):
    box.send(pump=PUMP | limit(9), fan=FAN | limit(8))
    moved = FAN | {"points": {"far": {"source": DAQ}}}
    box.edit({"mqtt": {"url": "mqtt://127.0.0.1:1"}}, pump=PUMP | {"source": PIPE}, fan=moved)
    box.restart()
    assert box.rises_db == {"pump": 9, "fan": 8}
    assert [a.sources[-1].type for a in box.assets.configs.values()] == ["pipe", "tcp"]


def test_an_edit_that_waited_for_a_reload_is_older_than_a_push(box, load):
    box.edit(pump=PUMP | limit(20))
    box.send(pump=PUMP | limit(9))
    load()
    assert box.rises_db["pump"] == 9
    box.roll_back()
    assert box.rises_db["pump"] == 20


def test_a_bad_file_changes_nothing_and_is_reported_until_it_is_mended(box):
    box.path.write_text("assets: [")
    box.reload()
    assert ("not valid YAML" in box.configurator.problems[0], len(box.rises_db)) == (True, 2)
    box.edit(fan=None, new=MOTOR | {"source": PIPE})
    box.reload()
    assert (box.configurator.problems, list(box.rises_db)) == ([], ["pump", "new"])


def test_rollbacks_go_one_push_at_a_time_or_by_id(box):
    first = box.send(pump=PUMP | limit(9), fan=FAN | limit(9))["config"]
    for _ in range(2):
        second = box.send(pump=PUMP | limit(8), fan=None, new=MOTOR | {"source": DAQ})["config"]
    box.restart()
    assert box.rises_db == {"pump": 8, "new": 16}
    with pytest.raises(GearwatchError, match=f"has had {second} since"):
        box.roll_back(first)
    box.roll_back()
    assert box.roll_back(second)["changes"] == []
    box.roll_back(first, ["fan"])
    assert box.rises_db == {"pump": 9, "fan": 16}
    box.send(pump=PUMP | limit(7))
    box.roll_back("all")
    assert box.rises_db == {"pump": 16, "fan": 16}
    with pytest.raises(GearwatchError, match="no asset to monitor"):
        box.send(pump=None, fan=None)


def test_a_config_that_is_late_or_cannot_be_stored_is_not_taken(box):
    late = Mock(side_effect=GearwatchError("late"))
    with pytest.raises(GearwatchError, match="late"):
        box.order(late, action="configure", **box.read(pump=PUMP | limit(9)))
    (box.folder.path / "settings.json").mkdir()
    with pytest.raises(GearwatchError, match="cannot write"):
        box.send(pump=PUMP | limit(9))
    assert box.rises_db["pump"] == 16


@pytest.mark.parametrize("crashes", [False, True])
@pytest.mark.parametrize("probation_s", [0, 600])
def test_a_config_that_fails_on_probation_is_undone_as_a_whole(box, crashes, probation_s):
    box.edit({"updates": {"probation_s": probation_s}})
    box.restart()
    box.send(pump=PUMP | limit(9), fan=FAN | limit(9))
    box.configurator.review()
    box.restart()
    with suppress(ZeroDivisionError), box.configurator.watching_for_crashes():
        box.assets.failures["fan"] = 1 / 0 if crashes else "no such channel"
        box.configurator.review()
    box.restart()
    step, rise_db = ("rolled_back", 16) if probation_s else ("confirmed", 9)
    assert box.reporter.step.call_args.args[1] == step
    assert box.rises_db == {"pump": rise_db, "fan": rise_db}


STEP = st.tuples(st.integers(0, 3), st.sampled_from(["pump", "new"]), st.integers(0, 2))


@settings(max_examples=12)
@given(st.lists(STEP, min_size=3, max_size=6))
def test_after_any_sequence_a_restart_gives_the_config_that_ran(tmp_path_factory, steps):
    box = Box(tmp_path_factory.mktemp("box"))
    for kind, name, value in steps:
        asset = PUMP | limit(value) if value else None
        with suppress(GearwatchError):
            if kind < 2:
                box.send(**{name: asset})
            elif kind == 2:
                box.roll_back()
            else:
                before = box.path.read_text()
                box.edit(**{name: asset})
                box.reload()
                if "not reloaded" in str(box.configurator.problems):
                    box.path.write_text(before)
    ran = {name: (settings_of(a), a.sources) for name, a in box.assets.configs.items()}
    box.restart()
    box.folder.close()
    for assets in (box.assets.configs, in_force(load_settings(AgentConfig, box.path)).assets):
        assert {name: (settings_of(a), a.sources) for name, a in assets.items()} == ran


def test_a_damaged_store_is_set_aside_and_the_file_holds(box):
    box.send(pump=PUMP | limit(9))
    (box.folder.path / "settings.json").write_text('{"format_version": 1, "assets": {"pump": 1}}')
    box.restart()
    assert (box.rises_db["pump"], "damaged" in str(box.folder.problems)) == (16, True)


@pytest.mark.parametrize("sample", STORED, ids=lambda folder: folder.name)
def test_stored_pushes_open_whole(sample, tmp_path):
    newest = json.loads((STORED[-1] / "state/settings.json").read_text())
    assert newest["format_version"] == pushed_settings.FORMAT_VERSION
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    box = Box(tmp_path)
    assert (box.rises_db, box.configurator.problems) == ({"pump": 8, "new": 7}, [])
    assert box.assets.configs["new"].source.channels == (2,)
    box.roll_back()
    assert box.rises_db == {"pump": 9, "fan": 10}
    assert box.assets.configs["fan"].points["rear"].source.type == "pipe"
    box.folder.close()
