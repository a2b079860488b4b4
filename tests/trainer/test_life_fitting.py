import numpy as np
import pytest

from tests.machines import MOTOR, RATE_HZ, Machine, write_table
from trainer.life_fitting import Life, fit_life


def lives(count, seed, watched_s=np.inf):
    """Flat, then surging through the last tenth."""
    for lifetime_s in 10_000 * np.random.default_rng(seed).weibull(3, count):
        running_s = np.arange(0, min(lifetime_s, watched_s), 50.0)
        surge_db = np.interp(running_s / lifetime_s, [0.9, 1], [0, 10])
        yield Life(running_s, surge_db, 50.0, lifetime_s < watched_s)


def test_the_interval_holds_about_80_percent_on_new_lives():
    card, held = fit_life(list(lives(40, seed=0))), []
    for life in lives(100, seed=1):
        estimates = map(card.remaining_s, life.running_s, life.surge_db)
        p10, p90 = np.array([(one.p10, one.p90) for one in estimates]).T
        left_s = life.running_s[-1] - life.running_s
        held.append(((p10 <= left_s) & (left_s <= p90)).mean())
    assert 0.7 < np.mean(held) < 0.9
    assert card.remaining_s(8000, 8).p90 < card.remaining_s(8000, 0).p50


def test_lives_that_still_run_lengthen_the_estimate():
    seen = list(lives(40, seed=0, watched_s=8000))
    both, failed_only = (
        fit_life(known).remaining_s(2000, 0).p50
        for known in (seen, [life for life in seen if life.failed])
    )
    truth = np.median([life.running_s[-1] for life in lives(500, seed=1)]) - 2000
    assert both == pytest.approx(truth, rel=0.3)
    assert failed_only < truth / 2


@pytest.fixture
def table(tmp_path):
    rows = []
    for count, failed in ((40, "yes"), (55, "Yes"), (45, "no")):
        machine = Machine()
        gains = np.interp(np.arange(count), [count - 10, count], [1, 1 if failed == "no" else 10])
        np.save(tmp_path / f"{count}.npy", [gain * machine.samples(0.1).T for gain in gains])
        life = {"file": f"{count}.npy", "failed": failed, "interval_s": 60}
        rows.append(life | MOTOR | {"sample_rate_hz": RATE_HZ})
    return lambda chosen=slice(None): write_table(tmp_path / "lives.csv", rows[chosen])


def test_a_fitted_bundle_always_has_an_estimate_and_keeps_its_classes(
    table, site, tmp_path, gearwatch
):
    model, page = tmp_path / "life.gwm", tmp_path / "life.html"
    assert gearwatch("life", "fit", table(), "-o", model, "--model", site.path).code == 0
    assert gearwatch("evaluate", model, site.test, "--json").lines[0]["balanced_accuracy"] == 1
    lines = gearwatch("life", "replay", table(slice(1)), "--model", model, "--report", page).lines
    medians_s = [line["remaining_s"]["p50"] for line in lines]
    assert medians_s[-1] < medians_s[20] / 3
    assert lines[-1]["health"] < 0.5 < lines[20]["health"]
    assert "Remaining life" in page.read_text()


def test_one_failure_is_no_history(table, tmp_path, gearwatch):
    result = gearwatch("life", "fit", table(slice(1, None)), "-o", tmp_path / "life.gwm")
    assert "at least 2 lives that failed" in result.err
    assert not (tmp_path / "life.gwm").exists()
