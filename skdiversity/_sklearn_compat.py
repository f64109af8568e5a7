"""All access to scikit-learn's private API, and all code specific to its version."""

import copy
from typing import Any

import numpy as np
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.preprocessing import LabelEncoder
from sklearn.utils import Bunch, _safe_indexing
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

# Selects rows or columns from any container. It is documented, but its stability is not
# guaranteed.
safe_indexing = _safe_indexing

# These releases route some rows with NaN to a different leaf in predict than in fit.
MISROUTES_MISSING_VALUES = sklearn.__version__.startswith(("1.6.", "1.7."))

_Scorer = type(make_scorer(len))


def scorer_parts(scorer: Any) -> tuple[Any, int, dict[str, Any], list[str]] | None:
    """Return a ``make_scorer`` scorer's function, sign, options and response methods.

    A scorer exposes these only in its repr, where a user's function cannot be told from
    scikit-learn's function of the same name. Return None for any other kind of scorer.
    """
    if type(scorer) is not _Scorer:
        return None
    methods = scorer._response_method
    methods = [methods] if isinstance(methods, str) else list(methods)
    return scorer._score_func, scorer._sign, scorer._kwargs, methods


class AcceptsSampleWeight:
    """Mixin that declares that a scorer accepts ``sample_weight``.

    With metadata routing disabled, a parameter search calls this method on each scorer
    in a dict.
    """

    def _accept_sample_weight(self) -> bool:
        return True


def seed_target_encoder(encoder: Any, seed: int, classifies: bool) -> None:
    """Seed the folds of a TargetEncoder that has no ``random_state`` to set.

    That parameter is deprecated since 1.9, and an integer ``cv`` then shuffles without
    a seed.
    """
    has_seed = getattr(encoder, "random_state", "deprecated") != "deprecated"
    shuffles = getattr(encoder, "shuffle", True)
    if isinstance(encoder.cv, int | np.integer) and shuffles and not has_seed:
        stratifies = classifies and encoder.target_type != "continuous"
        splitter = StratifiedKFold if stratifies else KFold
        encoder.cv = splitter(encoder.cv, shuffle=True, random_state=seed)


def mark_vote_fitted(voting: Any, members: list[Any], classes: Any) -> None:
    """Set the fitted members of a voting ensemble, whose ``fit`` would refit them."""
    names = [name for name, _ in voting.estimators]
    voting.estimators_ = members
    voting.named_estimators_ = Bunch(**dict(zip(names, members, strict=True)))
    if classes is not None:
        voting.le_ = LabelEncoder()
        voting.le_.classes_ = voting.classes_ = classes


def cut_drawn_rows(cut: Any, slots: np.ndarray, pool_size: int) -> None:
    """Update the state from which a pruned ensemble derives ``estimators_samples_``."""
    if hasattr(cut, "_seeds"):  # After a warm start, only the last batch's are kept.
        cut._seeds = np.take(cut._seeds, slots) if len(cut._seeds) >= pool_size else []
    forget_row_weights(cut)


def forget_row_weights(model: Any) -> None:
    """Drop the sample weights that a bagged ensemble keeps to redraw its samples."""
    is_bagged = hasattr(type(model), "estimators_samples_")
    if is_bagged and getattr(model, "_sample_weight", None) is not None:
        forget_drawn_rows(model)


def forget_drawn_rows(ensemble: Any) -> None:
    """Make the ``estimators_samples_`` of a forest or bagging ensemble list no rows."""
    if hasattr(ensemble, "_seeds"):
        ensemble._seeds = []
    ensemble._n_samples = ensemble._n_samples_bootstrap = 0
    ensemble._sample_weight = None


def mend_drawn_rows(model: Any) -> None:
    """Call ``forget_drawn_rows`` if reading ``estimators_samples_`` would raise.

    That happens for a balanced forest, or for one that skdiversity assembled.
    """
    if hasattr(model, "_get_estimators_indices"):
        try:
            next(model._get_estimators_indices(), None)
        except AttributeError:
            forget_drawn_rows(model)


def wrapped_models(wrapper: Any) -> list[Any]:
    """Return the model in a threshold wrapper, or each fold's in a calibrated one."""
    if isinstance(wrapper, CalibratedClassifierCV):
        return [f.estimator for f in getattr(wrapper, "calibrated_classifiers_", [])]
    return [getattr(wrapper, "estimator_", wrapper.estimator)]


def with_model(wrapper: Any, model: Any) -> Any:
    """Return a copy of a fitted wrapper with its inner model replaced."""
    wrapper = copy.copy(wrapper)
    if isinstance(wrapper, TransformedTargetRegressor):
        wrapper.regressor = wrapper.regressor_ = model
        return wrapper
    wrapper.estimator = model
    if isinstance(wrapper, CalibratedClassifierCV):
        (fold,) = map(copy.copy, wrapper.calibrated_classifiers_)
        fold.estimator, wrapper.calibrated_classifiers_ = model, [fold]
    else:
        wrapper.estimator_ = model
    return wrapper


def positive_label(threshold: Any) -> Any:
    """Return a threshold classifier's positive label, or None for the second class."""
    if hasattr(threshold, "pos_label"):
        return threshold.pos_label
    return threshold._curve_scorer._get_pos_label()


# A fitted tree is a table of nodes, which is exposed in full only by its pickled state.
# The last two fields were added with categorical splits (scikit-learn's pull requests
# 33354 and 33972).
_NODE_FIELDS = {
    "left_child",
    "right_child",
    "feature",
    "threshold",
    "impurity",
    "n_node_samples",
    "weighted_n_node_samples",
    "missing_go_to_left",
}
_CATEGORICAL_FIELDS = {"left_cat_bitset", "split_kind"}
_SPLIT_LEAF, _SPLIT_NUMERIC = -1, 0


def tree_structure(estimator: Any) -> Any:
    """Return a fitted tree's ``tree_``, if each split is ``x <= threshold``."""
    nodes = estimator.tree_.__getstate__()["nodes"]
    fields = set(nodes.dtype.names)
    if fields not in (_NODE_FIELDS, _NODE_FIELDS | _CATEGORICAL_FIELDS):
        raise TypeError(
            f"The trees of scikit-learn {sklearn.__version__} have a layout that "
            "skdiversity does not support (node fields "
            f"{sorted(fields ^ _NODE_FIELDS)}). Upgrade skdiversity, or fit the pool "
            "with an older scikit-learn."
        )
    if "split_kind" in fields:
        kinds = nodes["split_kind"][nodes["left_child"] >= 0]
        if (kinds != _SPLIT_NUMERIC).any():
            raise TypeError(
                "A tree has categorical splits, or other splits that are not "
                "thresholds, which skdiversity does not support. Encode the "
                "categorical features in a Pipeline step, and fit the trees without "
                "categorical_features."
            )
    return estimator.tree_


def is_untagged_regressor(model: Any) -> bool:
    """Return whether a model is a regressor by the legacy ``_estimator_type``.

    In newer releases, ``is_regressor`` raises for such a model, as it has no tags.
    """
    return getattr(model, "_estimator_type", None) == "regressor"


def build_tree(
    blank: Any, fields: dict[str, np.ndarray], values: np.ndarray, depth: int
) -> Any:
    """Return a copy of the fitted tree ``blank`` with new nodes and values.

    There is no public way to build a tree from its nodes. The constructor's arguments
    differ between releases, so they are taken from ``blank``'s pickled form.
    """
    tree_type, arguments, state = tree_structure(blank).__reduce__()
    nodes = np.zeros(len(values), state["nodes"].dtype)
    for name in _NODE_FIELDS:
        nodes[name] = fields[name]
    if "split_kind" in state["nodes"].dtype.fields:
        is_leaf = nodes["left_child"] < 0
        nodes["split_kind"] = np.where(is_leaf, _SPLIT_LEAF, _SPLIT_NUMERIC)
    own = {"max_depth": depth, "node_count": len(nodes), "nodes": nodes}
    tree = copy.copy(blank)
    tree.tree_ = tree_type(*arguments)
    values = np.ascontiguousarray(values).reshape(-1, *state["values"].shape[1:])
    tree.tree_.__setstate__(state | own | {"values": values})
    return tree


def with_node_values(estimator: Any, values: np.ndarray) -> Any:
    """Return a copy of a fitted regression tree whose nodes have other values."""
    tree_type, arguments, state = tree_structure(estimator).__reduce__()
    tree = copy.copy(estimator)
    tree.tree_ = tree_type(*arguments)
    values = np.ascontiguousarray(values).reshape(state["values"].shape)
    tree.tree_.__setstate__(state | {"values": values})
    return tree


def initial_score(boosting: Any) -> np.ndarray:
    """Return the raw score that a gradient booster's constant ``init_`` gives."""
    return boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_)))[0]


class HistTrees:
    """The trees of a HistGradientBoosting model, numbered in order of boosting round.

    The model's public API exposes neither its trees, nor its baseline, nor a
    regressor's raw score.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.link_name = model, type(model._loss.link).__name__
        self.trees = [tree for own in model._predictors for tree in own]

    def baseline(self) -> np.ndarray:
        """Return the raw score before the first round."""
        return np.array(self.model._baseline_prediction, np.float64).ravel()

    def raw(self, X: Any) -> np.ndarray:
        """Return the (n_rows, n_scores) raw score."""
        return self.model._raw_predict(X)

    def nodes(self, number: int) -> tuple[np.ndarray, ...]:
        """Return left and right children, leaf indices, node values and row counts."""
        nodes = self.trees[number].nodes
        leaves = np.flatnonzero(nodes["is_leaf"])
        return nodes["left"], nodes["right"], leaves, nodes["value"], nodes["count"]

    def with_values(self, number: int, values: np.ndarray) -> Any:
        """Return a copy of a tree whose nodes have other values."""
        tree = copy.deepcopy(self.trees[number])
        tree.nodes["value"] = values
        return tree

    def predict_each(self, trees: list[Any], X: Any, dtype: Any) -> np.ndarray:
        """Return the (n_rows, n_trees) predictions of trees from ``with_values``."""
        X = self.model._preprocess_X(X, reset=False)
        known = self.model._bin_mapper.make_known_categories_bitsets()
        threads = _openmp_effective_n_threads()
        return np.array([t.predict(X, *known, threads).astype(dtype) for t in trees]).T

    def model_of(self, rounds: list[list[Any]], baseline: np.ndarray) -> Any:
        """Return a copy of the model with the given trees and no training history."""
        model = copy.deepcopy(self.model, {id(self.model._predictors): rounds})
        model._baseline_prediction = baseline.reshape(1, -1).copy()
        model.max_iter = len(rounds)
        model.train_score_, model.validation_score_ = np.empty(0), np.empty(0)
        return model
