"""Score against bytes, for students of one teacher."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from skdiversity._core.storage import Versioned
from skdiversity.compression import CompressedClassifier, CompressedRegressor
from skdiversity.compression._shared import check_is_estimator
from skdiversity.inspection._pruning_curve import pickled_bytes
from skdiversity.members._shared import regresses
from skdiversity.tree import CompactModel

_LADDER = (1000, 2000, 4000, 8000, 16_000, 32_000)


@dataclass(eq=False, kw_only=True)
class CompressionCurve(Versioned):
    """The result of :func:`compression_curve`.

    Parameters
    ----------
    max_bytes : ndarray of shape (n_sizes,)
        The budgets, ascending.
    models : list of CompactModel
        The student at each budget.
    scores : dict of str to ndarray of shape (n_sizes,)
        For each metric, the students' scores on the validation rows. The last,
        "fidelity", is their accuracy or R² against the teacher's predictions.
    standard_errors : dict of str to ndarray of shape (n_sizes,)
        For each metric, the standard error of each student's gap to the teacher.
    teacher_scores : dict of str to float
        For each metric, the teacher's score on the same rows.
    teacher_bytes : float
        The size of the teacher's pickle, or NaN if it has none.
    teacher_may_have_seen : bool
        Whether the teacher may have been fitted on the validation rows, as when it is
        frozen and no ``X_val`` is given. Every score but "fidelity" is then NaN.
    """

    max_bytes: np.ndarray
    models: list[CompactModel]
    scores: dict[str, np.ndarray]
    standard_errors: dict[str, np.ndarray]
    teacher_scores: dict[str, float]
    teacher_bytes: float
    teacher_may_have_seen: bool

    def _migrate(self, found: int) -> None:
        super()._migrate(found)
        if found < 3:  # older formats had no fidelity, and could hold inflated scores
            unknown = np.full(len(self.models), np.nan)
            names = ["fidelity", *(self.scores if self.teacher_may_have_seen else [])]
            self.scores = self.scores | dict.fromkeys(names, unknown)
            self.standard_errors = self.standard_errors | dict.fromkeys(names, unknown)
            self.teacher_scores = self.teacher_scores | dict.fromkeys(names, np.nan)

    @property
    def n_bytes(self) -> np.ndarray:
        """The size of each student's file, which is at most its budget."""
        return np.array([len(model.to_bytes()) for model in self.models])

    def to_table(self) -> dict[str, list[Any]]:
        """Return the curve in a form that ``pandas.DataFrame`` takes.

        Returns
        -------
        dict of str to list
            The columns "model", "max_bytes", "n_bytes" and one for each metric: a row
            for each student, and a last one for the teacher.
        """
        return {
            "model": ["student"] * len(self.models) + ["teacher"],
            "max_bytes": [*self.max_bytes.tolist(), np.nan],
            "n_bytes": [*self.n_bytes.tolist(), self.teacher_bytes],
        } | {
            name: [*scores.tolist(), self.teacher_scores[name]]
            for name, scores in self.scores.items()
        }


def compression_curve(
    estimator: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    max_bytes: Sequence[int] | None = None,
    scoring: Any = None,
    validation: Any = None,
    n_jobs: int | None = None,
    random_state: Any = None,
    **fit_params: Any,
) -> CompressionCurve:
    """Compress a model to several byte budgets, and compare each with the original.

    One student is grown through all the budgets, so the curve costs little more than
    one fit at the largest. A compressor fitted at one of these budgets usually scores
    slightly higher, because it regrows its trees and also trains on the validation set.

    Parameters
    ----------
    estimator : classifier or regressor
        The teacher, unfitted or frozen. Or a
        :class:`~skdiversity.compression.CompressedClassifier` or
        :class:`~skdiversity.compression.CompressedRegressor` that holds it, whose
        settings are then used for the arguments left at None here.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        Input data, in the form that the teacher accepts.
    y : array-like of shape (n_samples,), default=None
        Labels or targets. A fitted teacher needs none.
    max_bytes : list of int, default=None
        The budgets; by default they double from 1,000 to 32,000.
    scoring : str, callable, list or dict, default=None
        One scorer or several. By default R², or accuracy, AUC and balanced accuracy.
    validation : float or splitter, default=None
        The validation split, as for the compressors; by default a fifth.
    n_jobs : int, default=None
        Number of threads.
    random_state : int, RandomState or None, default=None
        Seeds the split, the synthetic rows, and a teacher that has no seed of its own.
    **fit_params : dict
        What the compressors' ``fit`` takes, such as ``sample_weight``, ``groups`` and
        ``X_unlabeled``. With a frozen teacher, pass held-out data as
        ``X_val`` and ``y_val``, or only the students' fidelity is measured.

    Returns
    -------
    CompressionCurve
        The students and their scores, which :class:`CompressionCurveDisplay` draws.

    References
    ----------
    The curve is our own, after scikit-learn's ``validation_curve``.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity.inspection import compression_curve
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> forest = RandomForestClassifier(20)
    >>> curve = compression_curve(forest, X, y, max_bytes=[100, 300])
    >>> curve.scores["accuracy"].shape
    (2,)
    """
    sizes = _LADDER if max_bytes is None else max_bytes
    if np.ndim(sizes) != 1 or len(sizes) == 0:
        raise ValueError(f"max_bytes must be a list of budgets; got {max_bytes!r}.")
    if not isinstance(estimator, CompressedClassifier | CompressedRegressor):
        check_is_estimator(estimator)
        wrap = CompressedRegressor if regresses(estimator) else CompressedClassifier
        estimator = wrap(estimator)
    given = {
        "scoring": scoring,
        "validation": validation,
        "n_jobs": n_jobs,
        "random_state": random_state,
    }
    compressor = copy.copy(estimator).set_params(
        **{name: value for name, value in given.items() if value is not None}
    )
    path = compressor._fit_path(X, y, sizes, **fit_params)

    scores, errors, teacher_scores = {}, {}, {}
    by_metric = zip(*path.scores, strict=True)
    for name, teacher, students in zip(
        path.metric_names, path.teacher_scores, by_metric, strict=True
    ):
        scores[name] = np.array([student.value for student in students])
        errors[name] = np.array([(s - teacher).standard_error for s in students])
        teacher_scores[name] = teacher.value
    return CompressionCurve(
        max_bytes=np.array(path.max_bytes),
        models=path.models,
        scores=scores,
        standard_errors=errors,
        teacher_scores=teacher_scores,
        teacher_bytes=pickled_bytes(path.teacher),
        teacher_may_have_seen=path.teacher_may_have_seen,
    )
