import math

import numpy as np
import pytest
import torch

from agent.features.site import SiteLayout
from trainer.discovery.discover import merged
from trainer.examples.windows import Examples
from trainer.loop import balanced_batches
from trainer.scores import Confusion
from trainer.teachers.attention import supervised_contrastive_loss
from trainer.teachers.smote import FeatureSMOTE


def test_contrastive_loss_has_its_closed_form_and_skips_a_lone_anchor():
    embeddings = torch.tensor([[1.0, 0], [2, 0], [0, 3]], requires_grad=True)
    loss = supervised_contrastive_loss(embeddings, torch.tensor([0, 0, 1]), temperature=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(1 + math.exp(-2)))
    assert embeddings.grad.isfinite().all()
    assert supervised_contrastive_loss(embeddings, torch.tensor([0, 1, 2]), 0.5) == 0


@pytest.mark.parametrize("rare", [1, 2, 8])
def test_smote_raises_a_class_of_any_size_to_70_percent(rare):
    labels = np.repeat([0, 1], [100, rare])
    rows = np.eye(8)[labels] + 0.1 * np.random.default_rng(0).standard_normal((len(labels), 8))
    made, made_labels = FeatureSMOTE(random_state=0).fit_resample(rows, labels)
    assert np.bincount(made_labels).tolist() == [100, 70]
    np.testing.assert_allclose(np.linalg.norm(made, axis=1), 1)
    assert (made.argmax(axis=1) == made_labels).all()


def test_smote_drops_points_that_stray_from_their_class():
    rare = [[1, 0.1], [1, 0], [1, -0.1], [-1, 0.1]]
    rows, labels = np.array([[0, 1.0]] * 200 + rare), np.repeat([0, 1], [200, 4])
    made = FeatureSMOTE(random_state=0).fit_resample(rows, labels)[0][204:]
    assert 0 < len(made) < 136
    assert made[:, 0].min() > 0.4


def test_every_batch_has_three_of_each_class():
    labels = np.repeat(np.arange(30), [500, *[1] * 29])
    batch = next(balanced_batches(labels, 64, np.random.default_rng(0)))
    assert np.bincount(labels[batch]).tolist() == [3] * 30


def test_scores():
    confusion = Confusion.of(["healthy"] * 4 + ["ball"], ["healthy"] * 3 + ["ball"] * 2)
    assert (confusion.balanced_accuracy, confusion.false_alarm_rate) == (0.875, 0.25)
    assert confusion.f1("ball") == pytest.approx(2 / 3)


@pytest.mark.parametrize(("kinds", "clusters"), [(8, 16), (12, 16), (24, 24)])
def test_like_clusters_are_merged_but_unlike_ones_never(kinds, clusters):
    layout = SiteLayout(sample_rate_hz=1000, channels=1, uses_speed=False)
    rng, fine = np.random.default_rng(0), np.arange(240) % 24
    vectors = rng.normal(0, 9, (kinds, layout.channel_width))[fine % kinds]
    vectors += rng.normal(0, 1, vectors.shape)
    examples = Examples(vectors, *[None] * 5, labels=fine % kinds)
    found = merged(fine, examples, layout)
    assert len(set(zip(found, examples.labels, strict=True))) == found.max() + 1 == clusters
