import json

import numpy as np
import pytest

from agent.models.bundle import parse_bundle
from agent.models.model import Model
from tests.machines import MOTOR, QUICK_TRAINING, RATE_HZ, Machine, write_table
from trainer.built_in.examples import simulate_windows
from trainer.built_in.training import train_built_in

TINY = {
    "augmentation": {"examples": 100},
    "teacher": {"epochs": 2, "warm_up_epochs": 1},
    "student": {"epochs": 20},
}


@pytest.fixture
def train(tmp_path, gearwatch):
    (tmp_path / "tiny.yaml").write_text(json.dumps(TINY))

    def run(table, *options):
        words = ("train", table, "-o", tmp_path / "m.gwm", "--config", tmp_path / "tiny.yaml")
        return gearwatch(*words, *options)

    return run


def two_rows(folder, healthy, faulty, rates_hz=(RATE_HZ, RATE_HZ), labels=("healthy", "ball")):
    rows = []
    for number, samples in enumerate((healthy, faulty)):
        np.save(folder / f"{number}.npy", samples)
        row = {"file": f"{number}.npy", "label": labels[number], "sample_rate_hz": rates_hz[number]}
        rows.append(row | MOTOR)
    return write_table(folder / "data.csv", rows)


def test_the_exported_student_is_right_on_later_recordings(site, gearwatch):
    (scores,) = gearwatch("evaluate", site.path, site.test, "--json").lines
    assert (scores["balanced_accuracy"], scores["false_alarm_rate"]) == (1, 0)
    assert scores["rows_sharing_recording"] == 0
    held_out = site.model.card.scores["as_recorded_and_augmented"]
    assert held_out["student of committee"][0] >= held_out["committee teacher"][0] - 0.01
    assert "Balanced accuracy: 100.0 %" in gearwatch("evaluate", site.path, site.test).out


def test_unlabelled_rows_are_learned_from_only_where_they_plainly_fit(train, tmp_path):
    machine, rows = Machine(), []
    for name, label, samples in (
        ("a", "healthy", machine.samples(2)),
        ("b", "outer_race", machine.samples(2, "outer_race")),
        ("sound", "", machine.samples(3)),
        ("faulty", "", machine.samples(3, "outer_race")),
        ("new fault", "", machine.samples(3, "misalignment")),
        ("changing", "", np.hstack([machine.samples(2), machine.samples(2, "outer_race")])),
        ("other machine", "", Machine(seed=5).samples(3)),
    ):
        np.save(tmp_path / f"{name}.npy", samples.T)
        rows.append({"file": f"{name}.npy", "label": label, "sample_rate_hz": RATE_HZ, **MOTOR})
    (tmp_path / "tiny.yaml").write_text(json.dumps(QUICK_TRAINING))
    said = " ".join(train(write_table(tmp_path / "data.csv", rows)).out.split())
    assert "1 model-labelled healthy, 1 model-labelled outer_race, 3 left out" in said
    assert len(Model.load(tmp_path / "m.gwm").card.provenance["recordings"]) == 4


def test_training_data_is_never_scored(site, gearwatch):
    assert "shares samples" in gearwatch("evaluate", site.path, site.training).err


def test_a_seed_repeats_exactly_and_the_report_compares_three_models(site, train, tmp_path):
    bundles = []
    for seed in (1, 1, 2):
        report = train(site.training, "--seed", seed).out
        bundles.append((tmp_path / "m.gwm").read_bytes())
    assert bundles[0] == bundles[1] != bundles[2]
    assert all(words in report for words in ("by time", "teacher", "student trained alone"))


def test_mixed_rates_several_channels_and_too_little_to_validate(train, tmp_path):
    healthy = Machine(channels=2).samples(1)
    faulty = Machine(channels=2, rate_hz=20_480).samples(1, "ball")
    assert "default thresholds" in train(two_rows(tmp_path, healthy, faulty, (RATE_HZ, 20_480))).out
    layout = Model.load(tmp_path / "m.gwm").card.site.layout
    assert (layout.sample_rate_hz, layout.channels) == (RATE_HZ, 2)


@pytest.mark.parametrize(
    ("faulty", "labels", "cause"),
    [
        (Machine().samples(1), ("healthy", "Healthy "), "only one class"),
        (Machine().samples(1), ("", ""), "has no label"),
        (Machine().samples(0.02), ("healthy", "ball"), "too short"),
        (Machine().samples(1) * np.nan, ("healthy", "ball"), "NaN"),
        (np.zeros(RATE_HZ), ("healthy", "ball"), "is flat"),
        (Machine(channels=2).samples(1), ("healthy", "ball"), "2 channel"),
    ],
)
def test_a_failed_run_says_why_and_keeps_the_earlier_model(train, tmp_path, faulty, labels, cause):
    (tmp_path / "m.gwm").write_bytes(b"earlier")
    result = train(two_rows(tmp_path, Machine().samples(1), faulty, labels=labels))
    assert result.code == 1
    assert cause in result.err
    assert (tmp_path / "m.gwm").read_bytes() == b"earlier"


def test_the_built_in_recipe_gives_a_bundle_that_loads():
    windows = [window for seed in range(60) for window in simulate_windows(seed)]
    card = Model(parse_bundle(train_built_in(windows, seed=0), "small")).card
    assert card.provenance["trained_on"] == f"{len(windows)} simulated windows"
