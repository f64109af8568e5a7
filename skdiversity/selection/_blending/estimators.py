"""Blend named models, with weights fitted on their out-of-fold predictions."""

from __future__ import annotations

import zlib
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.utils import Bunch

from skdiversity._core.docs import shared_docs
from skdiversity._core.fitting import (
    atomic,
    fit_rows,
    for_codes,
    is_frozen,
    needs_labels,
    seeded_clone,
)
from skdiversity._core.parallel import draw_seeds, run_jobs
from skdiversity._core.splitting import Rows
from skdiversity._core.validation import take_rows
from skdiversity._predictions import Predictions
from skdiversity.ensemble._shared import DOCS as ENSEMBLE_DOCS
from skdiversity.ensemble._shared import BasePool
from skdiversity.members import Members
from skdiversity.members._shared import (
    EnsembleMixin,
    RegressorEnsembleMixin,
    refuse_seen,
    why_seen_frozen,
)
from skdiversity.selection._blending.search import Blender, score
from skdiversity.selection._blending.weights import DOCS
from skdiversity.selection._fit_pool import check_fit_rows
from skdiversity.selection._folds import Fold, out_of_fold

Blend = TypeVar("Blend", bound="BaseBlend")

documented = shared_docs(
    **DOCS,
    **ENSEMBLE_DOCS,
    folds="""
        cv : int, splitter or iterable of splits, default=5
            The cross-validation strategy. Any splitter is accepted, including
            ``TimeSeriesSplit``. With an integer, the folds are stratified for
            classifiers, keep ``groups`` and duplicate rows together, and leave out rows
            of weight zero. They are not shuffled, so ``fit`` raises ``ValueError`` if
            the order of the rows would bias them.
    """,
    running="""
        memory : str or joblib.Memory, default=None
            Used to cache each model's predictions on each fold. A later fit on the same
            folds then cross-validates only the models that are new or changed.
        n_jobs : int, default=None
            Number of joblib workers, for fitting and predicting.
        random_state : int, RandomState or None, default=None
            Controls the sampling of the bags, and seeds the models whose own
            ``random_state`` is None.
    """,
    blended="""
        weights_ : ndarray of shape (len(estimators),)
            A weight for each entry of `estimators`. They sum to 1.
        estimators_ : list of estimators
            The models with non-zero weight, refitted on all the data.
        named_estimators_ : Bunch
            The same models, by name.
        oof_predictions_ : dict of str to ndarray
            Each model's out-of-fold probabilities or values, in the form that
            :func:`blend_weights` and :func:`blend_gain` take.
        oof_rows_ : ndarray of int
            Indices of the rows of X that `oof_predictions_` refer to, in ascending
            order. A row appears once for each split of `cv` that holds it out.
        oof_scores_ : dict of str to float
            Each model's out-of-fold score.
    """,
)


class BaseBlend(BasePool):
    """Base class of the two blends, which differ only in their mixins."""

    _adopt: Any

    def __init__(
        self,
        estimators: list[tuple[str, Any]],
        *,
        cv: Any = 5,
        scoring: Any = None,
        method: str = "greedy",
        max_members: int | None = None,
        n_steps: int = 100,
        n_start: int | str = 1,
        n_bags: int = 1,
        bag_fraction: float = 0.5,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimators = estimators
        self.cv = cv
        self.scoring = scoring
        self.method = method
        self.max_members = max_members
        self.n_steps = n_steps
        self.n_start = n_start
        self.n_bags = n_bags
        self.bag_fraction = bag_fraction
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state

    @atomic
    @documented
    def fit(
        self: Blend,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **metadata: Any,
    ) -> Blend:
        """Cross-validate the models, fit their weights, and refit the models in use.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Training data, passed to each model unchanged.
        y : array-like of shape (n_samples,)
            Class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Sample weights, used both for scoring and to fit the models. Each model must
            accept them, or decline them through metadata routing.
        groups : array-like of shape (n_samples,), default=None
            Group labels, passed to `cv`.
        $metadata_returns
        """
        models = _seeded(self._check_models(), self.random_state)
        blender = Blender(**{f.name: getattr(self, f.name) for f in fields(Blender)})
        rows = check_fit_rows(self, X, y, sample_weight, groups, metadata)
        classes = np.unique(rows.y) if is_classifier(self) else None
        # A scoring that cannot work is refused before any fit.
        blender.metric(Predictions(rows.y[:, None], classes, rows.y, rows.weights))
        for name, model in models.items():
            refuse_seen(
                why_seen_frozen(model, rows.X, rows.y),
                f"The model {name!r} holds a frozen estimator that cannot be refitted "
                "on each fold, so its out-of-fold predictions would leak the labels. "
                "Pass it unfrozen, or fit the blend on held-out data.",
            )
        fits = [partial(_fit_alone, *named) for named in models.items()]
        splits, running = rows.folds(self.cv), (self.n_jobs, self.memory)
        held, values, _ = out_of_fold(
            fits, len(fits), rows, classes, splits, *running, with_votes=False
        )
        table = Predictions(
            values, classes, rows.y[held], take_rows(rows.weights, held)
        )

        X_held = take_rows(rows.X, held)
        weights = dict(zip(models, blender.weights(table, X_held), strict=True))
        kept = [name for name in models if weights[name] > 0]
        fit = partial(_fit_member, rows, classes)
        results = run_jobs(fit, map(models.get, kept), self.n_jobs)
        fitted, encoded = map(list, zip(*results, strict=True))
        shares = [weights[name] for name in kept]
        self._adopt(
            Members(
                fitted,
                classes,
                encoded=encoded,
                rule="mean",
                weights=shares,
                names=kept,
            )
        )
        self.named_estimators_ = Bunch(**dict(zip(kept, fitted, strict=True)))
        self.weights_ = np.array([weights.get(name, 0.0) for name in self._named()])
        self.oof_rows_, metric = held, blender.metric(table, X_held)
        self.oof_predictions_ = dict(
            zip(models, table.values.swapaxes(0, 1), strict=True)
        )
        self.oof_scores_ = {
            name: score(metric, own) for name, own in self.oof_predictions_.items()
        }
        return self

    def _check_models(self) -> dict[str, Any]:
        if self.method == "signed":
            raise ValueError(
                "method='signed' is not supported here, because a voting ensemble "
                "cannot have negative weights. Call blend_weights with method='signed' "
                "on oof_predictions_, or use scikit-learn's stacking."
            )
        models = self._check_estimators()
        for name, model in models.items():
            if is_frozen(model):
                raise ValueError(
                    f"The model {name!r} is frozen, so it cannot be cross-validated. "
                    "Pass it unfrozen. To blend fitted models, call blend_weights with "
                    "their predictions on held-out data."
                )
            if is_classifier(self) and not hasattr(model, "predict_proba"):
                raise ValueError(
                    f"The model {name!r} has no predict_proba, and a blend is a mean "
                    "of probabilities. Wrap it in CalibratedClassifierCV."
                )
        return models

    def _children(self) -> dict[str, tuple[Any, str]]:
        splitter = {"cv": (self.cv, "split")} if hasattr(self.cv, "split") else {}
        return super()._children() | splitter


def _seeded(models: dict[str, Any], random_state: Any) -> dict[str, Any]:
    """Return clones seeded by name, so that no model's seed depends on the others."""
    if random_state is None:
        return {name: seeded_clone(model, None) for name, model in models.items()}
    (seed,) = draw_seeds(random_state, 1)
    return {
        name: seeded_clone(model, zlib.crc32(name.encode(), seed))
        for name, model in models.items()
    }


def _fit_member(rows: Rows, classes: np.ndarray | None, model: Any) -> tuple[Any, bool]:
    """Return a fitted clone, and whether it was fitted on indices into ``classes``."""
    model = seeded_clone(model, None)
    if classes is None or needs_labels(model):
        return fit_rows(model, rows), False
    codes = np.searchsorted(classes, rows.y)
    return fit_rows(for_codes(model, classes), replace(rows, y=codes)), True


def _fit_alone(name: str, model: Any, rows: Rows) -> Fold:
    # XGBoost needs consecutive codes, so each fold encodes the classes that it has.
    classes = None if rows.regression else np.unique(rows.y)
    model, coded = _fit_member(rows, classes, model)
    return Fold(Members([model], classes, encoded=coded, rule="mean", names=[name]))


@documented
class BlendClassifier(EnsembleMixin, BaseBlend):
    """A weighted mean of classifiers' probabilities, with cross-validated weights.

    Only the models with non-zero weight are refitted and kept. :meth:`to_sklearn`
    returns a ``VotingClassifier``. Read more in :doc:`/blending`.

    Parameters
    ----------
    estimators : list of (str, classifier)
        The models to blend, each with ``predict_proba``. Set a model to "drop" to leave
        it out. In ``set_params``, a model is addressed as ``name`` and its parameters
        as ``name__parameter``.
    $folds
    $search
    $running

    Attributes
    ----------
    $blended
    $fitted

    References
    ----------
    $caruana

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from skdiversity.selection import BlendClassifier
    >>> models = [("guess", DummyClassifier()), ("bayes", GaussianNB())]
    >>> blend = BlendClassifier(models, scoring="accuracy")
    >>> blend.fit(*load_wine(return_X_y=True)).weights_
    array([0., 1.])
    """


@documented
class BlendRegressor(RegressorEnsembleMixin, BaseBlend):
    """A weighted mean of regressors' predictions, with cross-validated weights.

    Only the models with non-zero weight are refitted and kept. :meth:`to_sklearn`
    returns a ``VotingRegressor``. Read more in :doc:`/blending`.

    Parameters
    ----------
    estimators : list of (str, regressor)
        The models to blend. Set a model to "drop" to leave it out. In ``set_params``, a
        model is addressed as ``name`` and its parameters as ``name__parameter``.
    $folds
    $search
    $running

    Attributes
    ----------
    $blended
    n_features_in_ : int
        Number of features seen during ``fit``.
    feature_names_in_ : ndarray of str
        Names of the features seen during ``fit``. Only defined if X has them.

    References
    ----------
    $caruana

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> from skdiversity.selection import BlendRegressor
    >>> models = [("line", LinearRegression()), ("near", KNeighborsRegressor())]
    >>> BlendRegressor(models).fit(*load_diabetes(return_X_y=True)).weights_.round(1)
    array([0.8, 0.2])
    """
