"""A teacher for a few dozen examples: wavelet packets, IM-ANPE, then a PNN."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from trainer.examples.windows import Examples, TrainingJob
from trainer.loop import balanced_batches
from trainer.progress import progress
from trainer.teachers.imanpe import IMANPE

SEPARATIONS = (0.3, 1.0, 10.0)

_WIDTHS = (0.1, 0.2, 0.4)
_MOST_EXAMPLES = 600
_LEAST_PROBABILITY = 1e-4


def fit_classifier(
    reducer: BaseEstimator | str, choices: dict[str, Any], rows: NDArray[Any], labels: NDArray[Any]
) -> GridSearchCV:
    """A reducer and a PNN, with the reducer's `choices` and the PNN's width cross-validated."""
    steps = [
        ("scale", StandardScaler()),
        ("reduce", reducer),
        ("pnn", ProbabilisticNeuralNetwork()),
    ]
    grid = {f"reduce__{name}": values for name, values in choices.items()} | {"pnn__width": _WIDTHS}
    folds = StratifiedKFold(min(3, int(np.unique(labels, return_counts=True)[1].min())))
    with threadpool_limits(1):
        return GridSearchCV(Pipeline(steps), grid, scoring="neg_log_loss", cv=folds).fit(
            rows, labels
        )


class ManifoldTeacher:
    def __init__(self, classifier: GridSearchCV, device: torch.device) -> None:
        self._classifier = classifier
        self._device = device

    def logits(self, examples: Examples) -> torch.Tensor:
        chances = self._classifier.predict_proba(_rows(examples)) + _LEAST_PROBABILITY
        return torch.tensor(np.log(chances), dtype=torch.float32, device=self._device)


def train_manifold_teacher(job: TrainingJob) -> ManifoldTeacher:
    examples, _, settings, device, title = job
    # The method's cost grows with the square of the examples, and it needs few.
    drawn = next(
        balanced_batches(examples.labels, _MOST_EXAMPLES, np.random.default_rng(settings.seed))
    )
    (chosen,) = progress([np.unique(drawn)], title)
    rows, labels = _rows(examples)[chosen], examples.labels[chosen]
    return ManifoldTeacher(
        fit_classifier(IMANPE(), {"separation": SEPARATIONS}, rows, labels), device
    )


def _rows(examples: Examples) -> NDArray[np.float32]:
    """Band shares span decades, and the small ones tell as much as the large."""
    return np.asarray(np.log(examples.packets + np.float32(1e-6)))


class ProbabilisticNeuralNetwork(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`width` is a share of the data's spread, so it means the same in any units."""

    def __init__(self, *, width: float = 0.2) -> None:
        self.width = width

    def fit(self, X: Any, y: Any) -> "ProbabilisticNeuralNetwork":
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        self.patterns_ = [X[y == label] for label in self.classes_]
        self.variance_ = self.width**2 * (X.var(axis=0).sum() or 1.0)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        log_densities = [
            logsumexp(
                -euclidean_distances(X, own, squared=True) / (2 * self.variance_), 1, 1 / len(own)
            )
            for own in self.patterns_
        ]
        return np.asarray(softmax(np.transpose(log_densities), axis=1))

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])
