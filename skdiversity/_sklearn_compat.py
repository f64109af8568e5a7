"""Every use of scikit-learn's private state, and every switch on its version."""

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

# Picks rows or columns from any container. It is documented, but not promised to stay.
safe_indexing = _safe_indexing

# These releases send some rows with NaN to another leaf in predict than in fit.
MISROUTES_MISSING_VALUES = sklearn.__version__.startswith(("1.6.", "1.7."))

_Scorer = type(make_scorer(len))


def scorer_parts(scorer: Any) -> tuple[Any, int, dict[str, Any], list[str]] | None:
    """Return what ``make_scorer`` was given: function, sign, options and methods.

    A scorer shows these only in its repr, where a user's function could pass for
    scikit-learn's of the same name. Any other kind of scorer gives None.
    """
    if type(scorer) is not _Scorer:
        return None
    methods = scorer._response_method
    methods = [methods] if isinstance(methods, str) else list(methods)
    return scorer._score_func, scorer._sign, scorer._kwargs, methods


class AcceptsSampleWeight:
    """Mixin for a scorer. With routing off, a search asks this of each in a dict."""

    def _accept_sample_weight(self) -> bool:
        return True


def seed_target_encoder(encoder: Any, seed: int, classifies: bool) -> None:
    """Seed the folds of a TargetEncoder that has no ``random_state`` to set.

    Since 1.9 that parameter is deprecated, and a number of folds shuffles unseeded.
    """
    has_seed = getattr(encoder, "random_state", "deprecated") != "deprecated"
    shuffles = getattr(encoder, "shuffle", True)
    if isinstance(encoder.cv, int | np.integer) and shuffles and not has_seed:
        stratifies = classifies and encoder.target_type != "continuous"
        splitter = StratifiedKFold if stratifies else KFold
        encoder.cv = splitter(encoder.cv, shuffle=True, random_state=seed)


def mark_vote_fitted(voting: Any, members: list[Any], classes: Any) -> None:
    """Put fitted members in a vote of either task, whose ``fit`` would refit them."""
    names = [name for name, _ in voting.estimators]
    voting.estimators_ = members
    voting.named_estimators_ = Bunch(**dict(zip(names, members, strict=True)))
    if classes is not None:
        voting.le_ = LabelEncoder()
        voting.le_.classes_ = voting.classes_ = classes


def cut_drawn_rows(cut: Any, slots: np.ndarray, pool_size: int) -> None:
    """Update the state from which a cut ensemble computes ``estimators_samples_``."""
    if hasattr(cut, "_seeds"):  # After a warm start, they are the last batch's only.
        cut._seeds = np.take(cut._seeds, slots) if len(cut._seeds) >= pool_size else []
    forget_row_weights(cut)


def forget_row_weights(model: Any) -> None:
    """Drop the training weights that a forest or bagging keeps to redraw its bags."""
    is_bagged = hasattr(type(model), "estimators_samples_")
    if is_bagged and getattr(model, "_sample_weight", None) is not None:
        forget_drawn_rows(model)


def forget_drawn_rows(ensemble: Any) -> None:
    """Make a forest's or bagging's ``estimators_samples_`` list no row."""
    if hasattr(ensemble, "_seeds"):
        ensemble._seeds = []
    ensemble._n_samples = ensemble._n_samples_bootstrap = 0
    ensemble._sample_weight = None


def mend_drawn_rows(model: Any) -> None:
    """Do so where it would raise, as for a balanced forest or one that we built."""
    if hasattr(model, "_get_estimators_indices"):
        try:
            next(model._get_estimators_indices(), None)
        except AttributeError:
            forget_drawn_rows(model)


def wrapped_models(wrapper: Any) -> list[Any]:
    """Return the fitted model under a threshold, or each fold's under a calibration."""
    if isinstance(wrapper, CalibratedClassifierCV):
        return [f.estimator for f in getattr(wrapper, "calibrated_classifiers_", [])]
    return [getattr(wrapper, "estimator_", wrapper.estimator)]


def with_model(wrapper: Any, model: Any) -> Any:
    """Return a copy of a fitted wrapper, around another model."""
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
    """Return the class whose score a threshold reads, or None for the second."""
    if hasattr(threshold, "pos_label"):
        return threshold.pos_label
    return threshold._curve_scorer._get_pos_label()


# A fitted tree is a table of nodes, which only pickling shows whole. The last two
# fields come with categorical splits (scikit-learn's pull requests 33354 and 33972).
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
            f"skdiversity does not know (node fields {sorted(fields ^ _NODE_FIELDS)}). "
            "Upgrade skdiversity, or fit the pool with an older scikit-learn."
        )
    if "split_kind" in fields:
        kinds = nodes["split_kind"][nodes["left_child"] >= 0]
        if (kinds != _SPLIT_NUMERIC).any():
            raise TypeError(
                "A tree has categorical splits, or others that are not thresholds, "
                "and skdiversity cannot read them. Encode those columns in a Pipeline "
                "step, and fit the trees without categorical_features."
            )
    return estimator.tree_


def is_untagged_regressor(model: Any) -> bool:
    """Tell whether a model says so as estimators did before they had tags.

    Newer releases of ``is_regressor`` raise for such a model.
    """
    return getattr(model, "_estimator_type", None) == "regressor"


def build_tree(
    blank: Any, fields: dict[str, np.ndarray], values: np.ndarray, depth: int
) -> Any:
    """Return a copy of the fitted tree ``blank`` with other nodes and their values.

    No public call makes a tree from its nodes. The constructor's arguments, which
    differ between releases, are those that ``blank`` gives for pickling.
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
    """The trees of a HistGradientBoosting model, numbered round after round.

    It shows neither them, nor its baseline, nor a regressor's raw score.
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
        """Return left and right children, the leaves' nodes, values and row counts."""
        nodes = self.trees[number].nodes
        leaves = np.flatnonzero(nodes["is_leaf"])
        return nodes["left"], nodes["right"], leaves, nodes["value"], nodes["count"]

    def with_values(self, number: int, values: np.ndarray) -> Any:
        """Return a copy of a tree whose nodes have other values."""
        tree = copy.deepcopy(self.trees[number])
        tree.nodes["value"] = values
        return tree

    def predict_each(self, trees: list[Any], X: Any, dtype: Any) -> np.ndarray:
        """Return the (n_rows, n_trees) values of such copies."""
        X = self.model._preprocess_X(X, reset=False)
        known = self.model._bin_mapper.make_known_categories_bitsets()
        threads = _openmp_effective_n_threads()
        return np.array([t.predict(X, *known, threads).astype(dtype) for t in trees]).T

    def model_of(self, rounds: list[list[Any]], baseline: np.ndarray) -> Any:
        """Return a copy of the model with such copies as its trees, and no history."""
        model = copy.deepcopy(self.model, {id(self.model._predictors): rounds})
        model._baseline_prediction = baseline.reshape(1, -1).copy()
        model.max_iter = len(rounds)
        model.train_score_, model.validation_score_ = np.empty(0), np.empty(0)
        return model
