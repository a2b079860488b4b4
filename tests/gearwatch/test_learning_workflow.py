import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from agent.models.model import Model
from firmware_bridge.tables.table import read_table
from tests.machines import MOTOR, QUICK_TRAINING, RATE_HZ, Machine, write_table
from tests.processes import AgentProcess, free_port
from trainer.examples.clips import load_clips
from trainer.settings import TrainingSettings
from trainer.site.pipeline import train

STROKE_RATE_HZ = 25
STROKES = {"healthy": (2.0, 120), "stiff": (3.0, 120), "slow": (2.0, 220), "dead": (0.0, 30)}


def accuracy(gearwatch, model, table):
    return gearwatch("evaluate", model, table, "--json").lines[0]["balanced_accuracy"]


def test_auto_compares_all_teachers_and_its_choice_is_deployable(site, tmp_path, gearwatch):
    options = ("-o", tmp_path / "m.gwm", "--config", site.folder / "quick.yaml")
    report = gearwatch("train", site.training, "--teacher", "auto", *options).out
    compared = Model.load(tmp_path / "m.gwm").card.scores["as_recorded_and_augmented"]
    for name in ("committee", "attention", "bilstm", "manifold"):
        assert f"student of {name}" in report
        assert compared[f"{name} teacher"][0] >= 0.8
    assert accuracy(gearwatch, tmp_path / "m.gwm", site.test) == 1
    assert (
        "'bilstm', 'manifold'"
        in gearwatch("train", site.training, "--teacher", "lstm", *options).err
    )


def test_the_bilstm_teacher_shows_its_attention(site):
    settings = TrainingSettings(
        augmentation={"examples": 100}, teacher={"name": "bilstm"}, student={"epochs": 1}
    )
    trained = train(site.training, "m", settings)
    weights = trained.teacher.attention_by_step(trained.maker.plain(load_clips(site.test), ""))
    assert weights.shape == (12, 4)
    torch.testing.assert_close(weights.sum(1), torch.ones(12))


def test_two_processes_train_one_model_through_torchrun(site, tmp_path, gearwatch):
    launch = [
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(free_port()),
    ]
    words = [
        "train",
        site.training,
        "-o",
        tmp_path / "m.gwm",
        "--config",
        site.folder / "quick.yaml",
    ]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "gearwatch", *words]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    output = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=True, env=environment
    )
    assert output.stdout.count("Wrote") == 1
    assert accuracy(gearwatch, tmp_path / "m.gwm", site.test) == 1


def test_repair_mends_a_whole_recording_and_points_out_odd_windows(tmp_path, gearwatch):
    machine, rows = Machine(), []
    for number, fault in enumerate([None] * 5 + ["outer_race"] * 5 + ["imbalance"]):
        samples = machine.samples(2.4, *filter(None, [fault]), severity=0.8)
        if number == 1:
            samples[:, 10_000:15_000] = machine.samples(1, "outer_race", severity=0.8)[:, :5000]
        np.save(tmp_path / f"{number}.npy", samples)
        label = "healthy" if number == 7 else fault or "healthy"
        rows.append(
            {
                "file": f"{number}.npy",
                "label": label,
                "note": "=1+1",
                "sample_rate_hz": RATE_HZ,
                **MOTOR,
            }
        )
    table = write_table(tmp_path / "data.csv", rows)
    original = table.read_bytes()
    (tmp_path / "out").mkdir()
    assert "the input itself" in gearwatch("labels", "repair", table, "-o", table).err
    assert gearwatch("labels", "repair", table, "-o", tmp_path / "out/fixed.csv").code == 0
    fixed = read_table(tmp_path / "out/fixed.csv")
    assert [row.entry.label for row in fixed] == ["healthy"] * 5 + ["outer_race"] * 5 + [
        "imbalance"
    ]
    assert (fixed[7].cells["former_label"], fixed[7].cells["reason"][:7]) == ("healthy", "changed")
    assert (fixed[1].cells["odd_windows_s"], fixed[1].cells["note"]) == ("0.78", "=1+1")
    assert "unchecked" in fixed[10].cells["reason"]
    assert all(row.entry.file.exists() for row in fixed)
    assert table.read_bytes() == original
    assert ",'=1+1," in (tmp_path / "out/fixed.csv").read_text()


def stroke(kind, rng):
    amperes, length = STROKES[kind]
    plateau = np.ones(round(length * rng.normal(1, 0.03)))
    curve = (
        amperes
        * rng.normal(1, 0.02)
        * np.concatenate([[0, 0, 2.5, 1.6], plateau, 0.3 * plateau[:20]])
    )
    return np.append(curve * rng.normal(1, 0.01, len(curve)), np.zeros(rng.integers(1, 6)))


def test_from_unlabelled_strokes_to_a_triggered_agent(tmp_path, gearwatch, broker, subscriber):
    rng, rows, groups = np.random.default_rng(0), [], tmp_path / "groups.csv"
    for number, kind in enumerate(list(STROKES) * 12):
        np.save(tmp_path / f"<b>{number}.npy", stroke(kind, rng))
        rows.append({"file": f"<b>{number}.npy", "sample_rate_hz": STROKE_RATE_HZ, "truth": kind})
    table = write_table(tmp_path / "data.csv", rows)
    assert gearwatch("discover", table, "-o", groups).code == 0
    pairs = {(row.cells["cluster"], row.cells["truth"]) for row in read_table(groups)}
    assert len(dict(pairs)) == len(pairs) <= 3 * len(STROKES)
    assert "&lt;b&gt;" in (tmp_path / "groups.html").read_text()
    assert "name its clusters" in gearwatch("train", groups, "-o", tmp_path / "m.gwm").err

    (tmp_path / "groups.names.yaml").write_text(json.dumps({"clusters": dict(pairs)}))
    assert "earlier run" in gearwatch("discover", table, "-o", groups).err
    (tmp_path / "quick.yaml").write_text(json.dumps(QUICK_TRAINING))
    assert (
        gearwatch(
            "train", groups, "-o", tmp_path / "m.gwm", "--config", tmp_path / "quick.yaml"
        ).code
        == 0
    )

    kinds = ["healthy", "slow", "healthy", "stiff", "stiff", "stiff"]
    stream = np.concatenate(
        [np.append(np.zeros(200), stroke(kind, rng)) for kind in kinds] + [np.zeros(50)]
    )
    np.save(tmp_path / "stream.npy", stream)
    source = {"type": "replay", "file": "stream.npy", "sample_rate_hz": STROKE_RATE_HZ, "pace": 0}
    asset = {"source": source, "trigger": {"level": 0.2}, "model": "m.gwm"}
    with AgentProcess(tmp_path, broker.url, {"points": asset}):
        subscriber.expect("/telemetry", seq=len(kinds))
        subscriber.expect("/fault", state="warning", fault="stiff")
    assert [payload["label"] for payload in subscriber.payloads("/telemetry")] == kinds

    recorded = tmp_path / "strokes.csv"
    gearwatch(
        "record",
        tmp_path / "agent.yaml",
        "-o",
        tmp_path / "s.wav",
        "--table",
        recorded,
        "--seconds",
        200,
    )
    predicted = gearwatch("predict", tmp_path / "m.gwm", recorded).out.splitlines()
    assert [json.loads(line)["label"] for line in predicted] == kinds

    np.save(tmp_path / "vibration.npy", Machine().samples(2))
    vibration = {"file": "vibration.npy", "sample_rate_hz": RATE_HZ}
    misused = gearwatch("predict", tmp_path / "m.gwm", write_table(table, [vibration]))
    assert "trained on strokes at 25 Hz" in misused.err
    mixed = write_table(table, [rows[0] | {"label": "healthy"}, vibration | {"label": "worn"}])
    assert "a table of their own" in gearwatch("train", mixed, "-o", tmp_path / "n.gwm").err


@pytest.mark.parametrize("seconds", [1, 6])
def test_discover_parts_vibration_or_says_that_there_is_too_little(tmp_path, gearwatch, seconds):
    machine, rows = Machine(), []
    for number, faults in enumerate([(), ("outer_race",), ("looseness",)] * 2):
        np.save(tmp_path / f"{number}.npy", machine.samples(seconds, *faults, severity=0.9))
        rows.append({"file": f"{number}.npy", "sample_rate_hz": RATE_HZ})
    result = gearwatch(
        "discover", write_table(tmp_path / "data.csv", rows), "-o", tmp_path / "g.csv"
    )
    if seconds == 1:
        assert "takes 12 windows" in result.err
        return
    clusters = [row.cells["cluster"] for row in read_table(tmp_path / "g.csv")]
    assert len({(cluster, n % 3) for n, cluster in enumerate(clusters)}) == len(set(clusters))
