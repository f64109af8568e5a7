"""Skalak's two methods for pairing nearest neighbours with a diverse classifier."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import StackingClassifier
from sklearn.metrics import pairwise_distances_argmin
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, check_array, check_random_state

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import atomic, fit_rows, for_codes, seeded_clone
from skdiversity._core.memory import BATCH, batches
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.validation import check_count, count_rows, take_rows
from skdiversity.ensemble._base import DOCS, BaseEnsemble, check_member, documented
from skdiversity.members import get_members
from skdiversity.members._shared import EnsembleMixin

Self = TypeVar("Self", bound="_PrototypePair")

_documented = shared_docs(
    **DOCS,
    search="""
        n_candidates : int, default=100
            Number of random prototype sets to try.
        final_estimator : classifier, default=None
            The classifier that combines the two members; by default a decision tree.
        n_jobs : int, default=None
            Number of joblib workers.
        random_state : int, RandomState or None, default=None
            Seeds the prototypes and the final estimator.
    """,
    members="""
        estimators_ : list of two KNeighborsClassifier
            The base classifier and the nearest-prototype classifier.
        final_estimator_ : classifier
            The fitted combiner, which maps the members' probabilities to indices into
            `classes_`.
    """,
)


class _PrototypePair(EnsembleMixin, BaseEnsemble):
    """Nearest neighbours and nearest prototypes, in a scikit-learn stack."""

    def __init__(
        self,
        *,
        n_neighbors: int = 1,
        n_prototypes: int = 1,
        n_candidates: int = 100,
        final_estimator: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_prototypes = n_prototypes
        self.n_candidates = n_candidates
        self.final_estimator = final_estimator
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @documented
    def fit(self: Self, X: Any, y: ArrayLike, **metadata: Any) -> Self:
        """Fit the base classifier, choose the prototypes, and fit the combiner.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The training samples. Distances are Euclidean, so scale the features first.
        y : array-like of shape (n_samples,)
            The class labels.
        $metadata_returns
        """
        k = check_count(self.n_neighbors, "n_neighbors")
        check_count(self.n_prototypes, "n_prototypes")
        check_count(self.n_candidates, "n_candidates")
        final = DecisionTreeClassifier()
        if self.final_estimator is not None:
            final = check_member(self.final_estimator, "final_estimator")
        training = self._check_rows(X, y, None, metadata)
        X, labels = training.X, training.y
        array = check_array(X, "csr", dtype=[np.float64, np.float32], input_name="X")
        classes, codes = np.unique(labels, return_inverse=True)
        if k >= len(codes):
            raise ValueError(
                f"Leave-one-out prediction needs more rows than n_neighbors={k}; got "
                f"{len(codes)} sample(s). Pass more rows, or reduce n_neighbors."
            )
        rng = check_random_state(self.random_state)

        base = KNeighborsClassifier(k, n_jobs=self.n_jobs).fit(X, labels)
        left_out = np.zeros((len(codes), len(classes)))
        near = _search(base, X, k + 1)[1]
        # Drop the row itself or, where its duplicates hide it, one of them.
        itself = (near == np.arange(len(codes))[:, np.newaxis]).argmax(axis=1)
        others = near[np.arange(k + 1) != itself[:, np.newaxis]].reshape(-1, k)
        for neighbours in others.T:
            left_out[np.arange(len(codes)), codes[neighbours]] += 1
        targets = self._targets(base, array, codes, left_out.argmax(axis=1) != codes)
        rows = self._choose_prototypes(array, targets, rng)
        self.prototype_indices_, self.prototype_labels_ = rows, classes[targets[rows]]
        prototypes = take_rows(X, rows), self.prototype_labels_
        partner = KNeighborsClassifier(1).fit(*prototypes)

        # Fitting on the prototypes, which include every class, only initialises the
        # stack. Its final estimator must be fitted on the base's leave-one-out
        # predictions.
        stack = StackingClassifier(
            [("neighbors", base), ("prototypes", partner)],
            DecisionTreeClassifier(random_state=0),
            cv="prefit",
        ).fit(*prototypes)
        first = int(len(classes) == 2)  # binary stacking keeps only the second column
        outputs = [left_out[:, first:] / k, partner.predict_proba(X)[:, first:]]
        final = for_codes(seeded_clone(final, draw_seeds(rng, 1)[0]), classes)
        stack.final_estimator = seeded_clone(final, None)
        fit_rows(final, replace(training, X=np.hstack(outputs), y=codes))
        self.final_estimator_ = stack.final_estimator_ = final
        self._adopt(get_members(stack))
        return self

    def _targets(
        self, base: Any, X: Any, codes: np.ndarray, wrong: np.ndarray
    ) -> np.ndarray:
        """Return the codes that the prototypes should predict; every class has one."""
        return codes

    def _choose_prototypes(
        self, X: Any, targets: np.ndarray, rng: np.random.RandomState
    ) -> np.ndarray:
        """Return the random prototype set with the best accuracy, the first if tied."""
        groups = [np.flatnonzero(targets == code) for code in np.unique(targets)]
        candidates = [
            np.concatenate([rng.permutation(g)[: self.n_prototypes] for g in groups])
            for _ in range(self.n_candidates)
        ]
        count = partial(_count_right, X, targets)
        right = run_jobs(count, candidates, self.n_jobs, prefer="threads")
        return candidates[np.argmax(right)]

    def _children(self) -> dict[str, tuple[Any, str]]:
        return {"final_estimator": (self.final_estimator, "fit")}

    def _inherit_input_tags(self, tags: Tags) -> Tags:
        tags.input_tags.sparse = True
        return tags


def _search(index: Any, X: Any, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return ``index.kneighbors``, in batches so that Ctrl-C stays responsive."""
    cells = index.n_samples_fit_ * index.n_features_in_
    parts = batches(count_rows(X), cells, 4 * BATCH)
    found = [index.kneighbors(take_rows(X, part), k) for part in parts]
    distances, rows = zip(*found, strict=True)
    return np.concatenate(distances), np.concatenate(rows)


def _count_right(X: Any, targets: np.ndarray, rows: np.ndarray) -> int:
    nearest = rows[pairwise_distances_argmin(X, X[rows])]
    return int(np.count_nonzero(targets[nearest] == targets))


@_documented
class CoarseReclassificationClassifier(_PrototypePair):
    """Nearest neighbours, stacked with a classifier that has very few prototypes.

    This is our reading of Skalak's coarse reclassification. It draws many random sets
    of prototypes, and keeps the one with the best training accuracy. A decision tree is
    then fitted on the predictions of the nearest-prototype classifier and the
    leave-one-out predictions of the base classifier. Read more in the
    :ref:`user guide <skalak>`.

    Parameters
    ----------
    n_neighbors : int, default=1
        Number of neighbours used by the base classifier.
    n_prototypes : int, default=1
        Number of prototypes per class. A class with fewer samples contributes all of
        them.
    $search

    Attributes
    ----------
    $members
    prototype_indices_ : ndarray of int
        The indices of the prototypes in the training set.
    prototype_labels_ : ndarray
        The labels of the prototypes.
    $fitted

    References
    ----------
    Our reading of Skalak (1996), from its summary in the survey:

    $kuncheva

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skdiversity.ensemble import CoarseReclassificationClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> pair = CoarseReclassificationClassifier(random_state=0).fit(X, y)
    >>> [member.n_samples_fit_ for member in pair.estimators_]
    [150, 3]
    """


@_documented
class DeliberateMisclassificationClassifier(_PrototypePair):
    """Nearest neighbours, stacked with prototypes that target its errors.

    This is our reading of Skalak's deliberate misclassification. The samples around
    each leave-one-out error of the base classifier are relabelled with that error's
    true class. Prototypes are then chosen as in
    :class:`CoarseReclassificationClassifier`, but on the altered labels. The final
    decision tree is fitted on the true labels. Read more in the
    :ref:`user guide <skalak>`.

    Parameters
    ----------
    n_neighbors : int, default=1
        Number of neighbours used by the base classifier.
    n_relabeled : int, default=5
        Number of nearest neighbours of each misclassified sample that are relabelled
        with its class. A sample near several errors takes the class of the nearest, or
        of the first if tied. The misclassified samples keep their own labels, and so
        does a class that would lose all of its samples.
    n_prototypes : int, default=1
        Number of prototypes per class, after relabelling.
    $search

    Attributes
    ----------
    $members
    altered_labels_ : ndarray of shape (n_samples,)
        The training labels after relabelling.
    prototype_indices_ : ndarray of int
        The indices of the prototypes in the training set.
    prototype_labels_ : ndarray
        The altered labels of the prototypes.
    $fitted

    References
    ----------
    Our reading of Skalak (1996), from its summary in the survey:

    $kuncheva

    Examples
    --------
    >>> from skdiversity.ensemble import DeliberateMisclassificationClassifier
    >>> X, y = [[0], [1], [3], [6], [20], [21]], ["a", "a", "a", "b", "b", "b"]
    >>> pair = DeliberateMisclassificationClassifier(n_relabeled=1).fit(X, y)
    >>> pair.altered_labels_.tolist()
    ['a', 'a', 'b', 'b', 'b', 'b']
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 1,
        n_relabeled: int = 5,
        n_prototypes: int = 1,
        n_candidates: int = 100,
        final_estimator: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_neighbors=n_neighbors,
            n_prototypes=n_prototypes,
            n_candidates=n_candidates,
            final_estimator=final_estimator,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.n_relabeled = n_relabeled

    def _targets(
        self, base: Any, X: Any, codes: np.ndarray, wrong: np.ndarray
    ) -> np.ndarray:
        reach = min(check_count(self.n_relabeled, "n_relabeled") + 1, len(codes))
        altered, errors = codes.copy(), np.flatnonzero(wrong)
        if len(errors):
            index = NearestNeighbors(n_jobs=self.n_jobs).fit(X)
            # Includes the row itself.
            distances, near = _search(index, X[errors], reach)
            order = np.argsort(distances, axis=None, kind="stable")
            rows, nearest = np.unique(near.ravel()[order], return_index=True)
            altered[rows] = codes[errors[order[nearest] // reach]]
            altered[errors] = codes[errors]
        while (lost := ~np.isin(codes, altered)).any():
            altered[lost] = codes[lost]
        self.altered_labels_ = base.classes_[altered]
        return altered
