import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from tests.machines import RATE_HZ, noise, tone
from trainer.examples.windows import packet_entropies
from trainer.labels.repairer import LabelRepairer
from trainer.labels.table_repair import mode_statistics
from trainer.teachers.imanpe import IMANPE
from trainer.teachers.manifold import ProbabilisticNeuralNetwork
from trainer.teachers.smote import FeatureSMOTE


@pytest.mark.parametrize(
    "estimator",
    [
        IMANPE(),
        ProbabilisticNeuralNetwork(),
        FeatureSMOTE(),
        LabelRepairer(epochs=1, rounds=0, trees=3),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_scikit_learn_conventions(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []
    assert sum(result["status"] == "passed" for result in results) > 20


def test_the_class_term_finds_the_direction_that_parts_the_classes():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 60)
    rows = rng.standard_normal((120, 1)) * rng.standard_normal(8) + 0.3 * rng.standard_normal(
        (120, 8)
    )
    rows[:, 5] += 1.5 * labels
    first = IMANPE(separation=10).fit_transform(rows, labels)[:, 0]
    assert abs(np.corrcoef(first, labels)[0, 1]) > 0.85


@pytest.mark.parametrize("dimension", [2, 4])
def test_the_dimension_comes_from_the_data(dimension):
    rng = np.random.default_rng(0)
    rows = rng.uniform(size=(400, dimension)) @ rng.standard_normal((dimension, 12))
    assert len(IMANPE().fit(rows, np.arange(400) % 2).components_) == dimension


def test_the_pnn_is_a_parzen_estimate_in_any_units():
    for unit in (1, 1000):
        pnn = ProbabilisticNeuralNetwork(width=1).fit(unit * np.array([[-1.0], [1.0]]), ["a", "b"])
        assert pnn.predict_proba([[unit * 0.5]])[0, 1] == pytest.approx(1 / (1 + np.exp(-1)))


def test_a_tone_fills_few_wavelet_packets_and_noise_all():
    pure, flat = packet_entropies(np.vstack([tone(50), noise()]))
    assert np.sort(pure)[-4:].sum() > 0.95
    np.testing.assert_allclose(flat, 1 / 64, rtol=0.3)


def test_the_first_modes_are_the_fast_and_the_slow_tone():
    statistics = mode_statistics((tone(RATE_HZ / 11, 1) + tone(60, 3))[:, :5000]).reshape(6, 20)
    np.testing.assert_allclose(np.exp(statistics[1:3, 0]), np.array([1, 3]) / np.sqrt(2), rtol=0.05)


def test_a_rare_fault_with_two_unlike_recordings_is_not_called_healthy():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(8), 15)
    given = (groups >= 6).astype(int)
    rows = rng.standard_normal((len(groups), 8))
    rows[groups == 6, :4] += 6
    rows[groups == 7, 4:] += 3
    repairer = LabelRepairer(epochs=20, random_state=0).fit(rows, given, groups)
    np.testing.assert_array_equal(repairer.labels_, given)
    np.testing.assert_array_equal(repairer.checked_, given == 0)


def test_wrong_labels_are_mended_and_a_rare_right_class_is_kept():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2, 3], [80, 80, 80, 6])
    rows = 4 * np.eye(4, 12)[truth].repeat(3, axis=1)[:, :12] + rng.standard_normal(
        (len(truth), 12)
    )
    given = np.where((np.arange(len(truth)) % 4 == 0) & (truth < 3), (truth + 1) % 3, truth)
    groups = np.where(truth == 3, -1, np.arange(len(truth)))
    repairer = LabelRepairer(epochs=40, random_state=0).fit(rows, given, groups)
    np.testing.assert_array_equal(repairer.labels_, truth)
    np.testing.assert_allclose(repairer.noise_rates_, [0.25, 0.25, 0.25, 0])
    assert (given == truth)[repairer.trusted_].mean() > (given == truth).mean()
