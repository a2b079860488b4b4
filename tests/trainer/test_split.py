import numpy as np

from tests.machines import noise, write_table
from trainer.examples.clips import load_clips
from trainer.site.split import split_clips

RATE_HZ = 2000


def split(folder, recordings):
    """Each recording is (label, group, seconds), or those and the number of a file to reuse."""
    rows = []
    for number, (label, group, seconds, *same) in enumerate(recordings):
        np.save(folder / f"{number}.npy", noise(number, shape=seconds * RATE_HZ))
        file = f"{same[0] if same else number}.npy"
        rows.append({"file": file, "label": label, "group": group, "sample_rate_hz": RATE_HZ})
    clips = load_clips(write_table(folder / "data.csv", rows))
    return split_clips(clips, 0.25, np.random.default_rng(0))


def test_groups_are_held_out_whole_and_a_lone_group_is_cut_in_time(tmp_path):
    result = split(tmp_path, [("healthy", "h", 8), *(("ball", g, 4) for g in "aabbcc")])
    assert result.methods == {"healthy": "time", "ball": "group"}
    trained, held = (
        {c.entry.group for c in clips} for clips in (result.training, result.validation)
    )
    assert trained & held == {"h"}
    spans = [(c.start, c.stop) for c in result.training + result.validation if c.label == "healthy"]
    assert spans == [(0, 6 * RATE_HZ), (6 * RATE_HZ, 8 * RATE_HZ)]


def test_a_group_that_spans_classes_stays_on_one_side(tmp_path):
    result = split(
        tmp_path, [(label, group, 1) for group in "abcd" for label in ("healthy", "ball")]
    )
    assert len({clip.entry.group for clip in result.validation}) == 1
    assert (len(result.training), len(result.validation)) == (6, 2)


def test_too_little_data_holds_nothing_out(tmp_path):
    result = split(tmp_path, [("healthy", "", 8), ("ball", "", 1)])
    assert (result.validation, set(result.methods.values())) == ([], {"none"})


def test_a_recording_listed_twice_does_not_validate_itself(tmp_path):
    twice = [("ball", "a", 4), ("ball", "b", 4, 0)]
    result = split(tmp_path, [*twice, ("healthy", "", 8), ("cage", "", 8)])
    assert result.methods["ball"] == "none"
