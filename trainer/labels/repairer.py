"""Label repair after Zhang et al.: auto-encoders choose whom to trust, and a forest relabels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import entropy
from sklearn.ensemble import IsolationForest, RandomForestClassifier
from sklearn.preprocessing import minmax_scale
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data
from torch import Tensor, nn

from trainer.estimator import SupervisedEstimator
from trainer.loop import fit

Numbers = NDArray[np.int64]
Chances = NDArray[np.float64]

_FOLDS = 5
_FEWEST_TO_DISTRUST = 10
# Another label must be this many times as likely as the given one to replace it.
_CLEAR_MARGIN = 3.0
_FEWEST_GROUPS_TO_CHECK = 3
# A round that changes fewer labels than this share is the last.
_SETTLED_SHARE = 0.002

CODE_WIDTH = 10

_FIRST_SHARE = 0.8
_SHARE_RANGE = (0.5, 1.0)
_SHARE_STEP = 0.01
_TREES = 6
_SCORE_MEMORY = 0.9
_VARIANCE_JUMP = 2.0


class LabelRepairer(SupervisedEstimator):
    """After `fit`: `labels_`, each sample's `probabilities_` over `classes_`, and more.

    Samples of one group, such as the windows of a recording, never vouch for one another.
    """

    def __init__(
        self,
        *,
        entropy_bits: float = 1.0,
        epochs: int = 200,
        rounds: int = 30,
        trees: int = 60,
        n_jobs: int | None = None,
        random_state: int | None = None,
    ) -> None:
        self.entropy_bits = entropy_bits
        self.epochs = epochs
        self.rounds = rounds
        self.trees = trees
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "LabelRepairer":
        X, y = validate_data(self, X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, given = np.unique(y, return_inverse=True)
        groups = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        scaled = minmax_scale(X).astype(np.float32)
        with Parallel(self.n_jobs) as parallel:
            codes, self.trusted_ = self._trust(scaled, given, rng, parallel)
            # The codes alone lose detail that the forest can use, so it gets the features too.
            rows = np.hstack([codes, scaled])
            relabelled = self._relabel(rows, given, groups, rng, parallel)
        labels, self.probabilities_, self.checked_ = relabelled
        self.labels_ = self.classes_[labels]
        self.noise_rates_ = np.bincount(given, labels != given) / np.bincount(given)
        return self

    def _trust(
        self,
        rows: NDArray[np.float32],
        given: Numbers,
        rng: np.random.Generator,
        parallel: Parallel,
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        owners = [given == label for label in range(len(self.classes_))]
        learned = parallel(
            delayed(learn_trust)(rows, own, self.epochs, int(rng.integers(2**31))) for own in owners
        )
        trusted = np.ones(len(rows), bool)
        for own, trust in zip(owners, learned, strict=True):
            trusted[own] = trust.trusted | (own.sum() < _FEWEST_TO_DISTRUST)
        return np.hstack([trust.codes for trust in learned]), trusted

    def _relabel(
        self,
        rows: NDArray[np.float32],
        given: Numbers,
        groups: Numbers,
        rng: np.random.Generator,
        parallel: Parallel,
    ) -> tuple[Numbers, Chances, NDArray[np.bool_]]:
        labels, teaching, everyone = given, self.trusted_, np.arange(len(given))
        # Of two groups with a label that look unlike, neither can be said to be the wrong one.
        carriers = np.bincount(np.unique([given, groups], axis=1)[0])
        common = carriers[given] >= _FEWEST_GROUPS_TO_CHECK
        for number in range(1 + self.rounds):
            chances, taught = self._cross_validate(rows, labels, groups, teaching, rng, parallel)
            likeliest = chances.argmax(axis=1)
            # A label that the forest had no example of is rare, which is not the same as wrong.
            checkable = common & taught[everyone, given]
            typical = entropy(chances + 1e-12, base=2, axis=1) < self.entropy_bits
            clear = chances.max(axis=1) > _CLEAR_MARGIN * chances[everyone, given]
            # Round one gives the distrusted the forest's vote; later rounds can give a label back.
            voted = ~self.trusted_ if number == 0 else clear | (likeliest == given)
            revised = np.where(checkable & (typical | voted), likeliest, given)
            settled = number > 0 and np.mean(revised != labels) < _SETTLED_SHARE
            labels, teaching = revised, np.ones(len(given), bool)
            if settled:
                break
        return labels, chances, checkable

    def _cross_validate(
        self,
        rows: NDArray[np.float32],
        labels: Numbers,
        groups: Numbers,
        teaching: NDArray[np.bool_],
        rng: np.random.Generator,
        parallel: Parallel,
    ) -> tuple[Chances, NDArray[np.bool_]]:
        """Each sample's probabilities, and the known classes, in a forest blind to its group."""
        # Dealing out the groups class by class leaves each class in as many folds as possible.
        first_rows = np.unique(groups, return_index=True)[1]
        dealt = np.lexsort((rng.random(len(first_rows)), labels[first_rows]))
        folds = (np.argsort(dealt) % _FOLDS)[groups]
        splits = [(teaching & (folds != n), folds == n) for n in np.unique(folds)]
        splits = [(known, held) for known, held in splits if known.any()]
        results = parallel(
            delayed(_forest)(
                rows[known], labels[known], rows[held], self.trees, int(rng.integers(2**31))
            )
            for known, held in splits
        )
        chances = np.zeros((len(rows), len(self.classes_)))
        taught = np.zeros(chances.shape, bool)
        for (_, held), (classes, own) in zip(splits, results, strict=True):
            chances[np.ix_(held, classes)], taught[np.ix_(held, classes)] = own, True
        return chances, taught


def _forest(
    rows: Any, labels: Numbers, held: Any, trees: int, seed: int
) -> tuple[Numbers, Chances]:
    forest = RandomForestClassifier(
        trees, min_samples_leaf=2, max_samples=min(len(rows), 4000), random_state=seed
    )
    return forest.fit(rows, labels).classes_, forest.predict_proba(held)


@dataclass(frozen=True)
class Trust:
    codes: NDArray[np.float32]
    """Of all samples, (samples, CODE_WIDTH)."""
    trusted: NDArray[np.bool_]
    """Of this label's samples."""


def learn_trust(rows: NDArray[np.float32], own: NDArray[np.bool_], epochs: int, seed: int) -> Trust:
    """`rows` are all samples, scaled to 0..1; `own` marks those that carry the label."""
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    rng, width = np.random.default_rng(seed), rows.shape[1]
    encoder = nn.Sequential(
        nn.Linear(width, 64), nn.Tanh(), nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, CODE_WIDTH)
    )
    decoder = nn.Sequential(
        nn.Linear(CODE_WIDTH, 32), nn.Tanh(), nn.Linear(32, 64), nn.Tanh(), nn.Linear(64, width)
    )
    centred = torch.from_numpy(rows - np.median(rows[own], axis=0))
    samples, normality = centred[torch.from_numpy(own)], np.zeros(own.sum())
    share, trusted = _FIRST_SHARE, np.ones(len(samples), bool)

    def choose() -> NDArray[np.int64]:
        nonlocal share
        codes = encoder(samples).detach().numpy()
        forest = IsolationForest(n_estimators=_TREES, random_state=int(rng.integers(2**31)))
        # A small forest each epoch, with a memory, ranks as steadily as a large one.
        normality[:] = _SCORE_MEMORY * normality + forest.fit(codes).score_samples(codes)
        ranked = np.argsort(-normality)
        share = _next_share(samples.numpy()[ranked], share)
        trusted[:] = np.isin(np.arange(len(ranked)), ranked[: int(np.ceil(share * len(ranked)))])
        return np.flatnonzero(trusted)

    def loss_of(batch: Tensor, _done: float) -> Tensor:
        return nn.functional.mse_loss(decoder(encoder(samples[batch])), samples[batch])

    fit(
        nn.ModuleList([encoder, decoder]),
        loss_of,
        (choose() for _ in range(epochs)),
        epochs,
        None,
        5e-3,
    )
    return Trust(encoder(centred).detach().numpy(), trusted)


def _next_share(ranked: NDArray[np.float32], share: float) -> float:
    """Our reading: trust more until the next samples would make the trusted variance jump."""
    count = int(np.ceil(share * len(ranked)))
    distances = ((ranked - ranked[:count].mean(axis=0)) ** 2).mean(axis=1)
    border = distances[max(0, count - 1 - len(ranked) // 40) : count + len(ranked) // 40]
    jumps = border.mean() > _VARIANCE_JUMP * np.median(distances[:count])
    return float(np.clip(share + (-_SHARE_STEP if jumps else _SHARE_STEP), *_SHARE_RANGE))
