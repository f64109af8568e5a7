"""Selecting among regressors."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics
from sklearn.base import is_classifier, is_regressor
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skdiversity._predictions import Predictions
from skdiversity.members import out_of_bag_mask, predict_members
from skdiversity.scoring._metric import get_metrics
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
    kappa_error_front,
    select_members,
)
from skdiversity.selection._criteria import regression
from skdiversity.selection._criteria.base import after
from skdiversity.selection._criteria.space import SearchSpace

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, y = make_friedman1(2300, 5, noise=1, random_state=0)
X, X_new, y, y_new = X[:300], X[300:], y[:300].round(), y[300:].round()


def forest(n=24):
    return ensemble.RandomForestRegressor(n, random_state=0)


POOL = forest().fit(X, y)
VALUES, TRUTH = predict_members(POOL, X_new[:200]), y_new[:200]
MODELS = [
    ("ridge", Ridge()),
    ("knn", KNeighborsRegressor()),
    ("tree", DecisionTreeRegressor(max_depth=4, random_state=0)),
]
SCORES = {
    "r2": metrics.r2_score,
    "neg_mean_squared_error": metrics.mean_squared_error,
    "neg_root_mean_squared_error": metrics.root_mean_squared_error,
    "neg_mean_absolute_error": metrics.mean_absolute_error,
    "neg_mean_absolute_percentage_error": metrics.mean_absolute_percentage_error,
}


@pytest.fixture(params=["whole", "lazy"])
def gram(request, monkeypatch):
    if request.param == "lazy":
        monkeypatch.setattr(regression, "_SMALL_POOL", 0)
        monkeypatch.setattr(regression, "_ROWS_A_PASS", 3)


def naive_forward(loss, size, repeats=False):
    chosen = []
    for _ in range(size):
        rest = [j for j in range(VALUES.shape[1]) if repeats or j not in chosen]
        chosen.append(min(rest, key=lambda j: loss([*chosen, j])))
    return chosen


def select(size, values=VALUES, truth=TRUTH, **options):
    return select_members(truth, values, size, regression=True, **options).tolist()


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_score_is_scikit_learns_and_so_are_the_picks(name, outputs, gram):
    rng = np.random.default_rng(0)
    values, truth, w = VALUES, TRUTH, rng.random(200)
    if outputs == 2:  # on very different scales
        values = np.dstack([values, 50 * values[::-1, ::-1]])
        truth = np.c_[truth, 50 * truth[::-1]]
    votes, sign = rng.random(24) + 0.5, -1 if name == "r2" else 1

    def loss(members):
        mean = np.average(values[:, members], 1, votes[members])
        return sign * SCORES[name](truth, mean, sample_weight=w)

    [metric] = get_metrics(name, truth, None, sample_weight=w)
    assert_allclose(metric(values[:, 0]), -loss([0]))
    options = {"scoring": name, "sample_weight": w, "member_weights": votes}
    assert select(3, values, truth, **options) == naive_forward(loss, 3)


def squared(members):
    return np.mean((VALUES[:, members].mean(axis=1) - TRUTH) ** 2)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_picks_do_not_depend_on_the_units(unit, gram):
    data = VALUES * unit, TRUTH * unit
    assert select(30, *data, search="replacement") == naive_forward(squared, 30, True)
    for options in [
        {"scoring": "neg_mean_absolute_error"},
        {"criterion": "neg_mean_squared_error", "search": "tabu"},
        {"criterion": "error_covariance"},
        {"criterion": "regression_ambiguity"},
        {"search": "clustering"},
        {"search": "best"},
    ]:
        assert select(4, *data, **options) == select(4, **options) != [0, 1, 2, 3]
    front = kappa_error_front(*data[::-1], regression=True)
    assert_array_equal(front, kappa_error_front(TRUTH, VALUES, regression=True))


def test_backward_search_and_criteria_of_ones_own(gram):
    kept = list(range(24))
    while len(kept) > 5:
        kept.remove(min(kept, key=lambda j: squared(after(kept, j, -1))))
    assert sorted(select(5, search="backward")) == kept

    def own(subset):
        assert_allclose(subset.predict(), subset.predict_members().mean(axis=1))
        return -np.mean((subset.predict() - subset.y_true) ** 2)

    assert select(4, criterion=own) == naive_forward(squared, 4)


def test_a_median():
    def loss(members):
        return np.mean((np.median(VALUES[:, members], axis=1) - TRUTH) ** 2)

    assert select(4, rule="median") == naive_forward(loss, 4)


@pytest.mark.parametrize("sign", [1, -1])
def test_out_of_bag_losses(sign, gram):
    mask, w = out_of_bag_mask(POOL, X, y), np.random.default_rng(0).random(300)
    values = np.where(mask, predict_members(POOL, X), np.nan)
    space = SearchSpace(Predictions(values, None, y, w, mask), "mean")
    errors = np.ma.masked_invalid(values - y[:, None])

    def absolute(members):
        return np.ma.average(abs(errors[:, members].mean(axis=1)), weights=w)

    def pairwise(members):
        pairs = [errors[:, i] * errors[:, j] for i in members for j in members]
        return np.mean([np.ma.average(product, weights=w) for product in pairs])

    members, moved = [1, 2, 3, 3], np.array([2, 3])
    for name, loss in {"r2": pairwise, "neg_mean_absolute_error": absolute}.items():
        [metric] = get_metrics(name, y, None, sample_weight=w)
        found = regression.by_regression_metric(space, metric).losses(
            members, moved, sign
        )
        assert_allclose(found, [loss(after(members, m, sign)) for m in moved])


def test_the_front_is_of_error_correlation_and_squared_error():
    errors = VALUES - TRUTH[:, None]
    points = {
        pair: np.array(
            [np.corrcoef(errors.T[[*pair]])[0, 1], np.mean(errors[:, pair] ** 2)]
        )
        for pair in combinations(range(24), 2)
    }
    cloud = np.array(list(points.values()))
    front = [pair for pair, p in points.items() if not (cloud < p).all(axis=1).any()]
    selector = ParetoKappaErrorSelector(FrozenEstimator(POOL)).fit(X_new[:200], TRUTH)
    assert set(selector.selected_) == set(np.ravel(front))


POOLS = {
    "forest": forest(6),
    "extra trees": ensemble.ExtraTreesRegressor(6, random_state=0),
    "bagging": ensemble.BaggingRegressor(n_estimators=6, max_features=0.8),
    "adaboost": ensemble.AdaBoostRegressor(n_estimators=6),
    "vote": ensemble.VotingRegressor(MODELS, weights=[1, 2, 3]),
    "stack": ensemble.StackingRegressor(MODELS, cv=2),
    "wrapped": TransformedTargetRegressor(
        make_pipeline(StandardScaler(), forest(6)),
        func=np.arcsinh,
        inverse_func=np.sinh,
    ),
    "search": GridSearchCV(forest(6), {"max_depth": [8]}, cv=2),
    "list": [Ridge().fit(X_new, y_new), *POOL.estimators_[:2]],
}


@pytest.mark.parametrize("name", POOLS)
@pytest.mark.parametrize("kind", [OverproduceAndSelect, ParetoKappaErrorSelector])
def test_a_selector_over_regressors_is_a_regressor(kind, name):
    selector = kind(POOLS[name], 2, tolerance=0.5, random_state=0)
    assert is_regressor(selector)
    assert not is_classifier(selector)
    assert not hasattr(selector, "predict_proba")
    said = selector.fit(X_new[:300], y_new[:300]).predict(X)
    assert not hasattr(selector, "classes_")
    assert selector.score(X, y) == metrics.r2_score(y, said) > 0.4
    assert_allclose(selector.to_sklearn().predict(X), said)
    assert_array_equal(selector.transform(X), selector.predict_members(X))


def test_model_selection_treats_it_as_a_regressor():
    whole = OverproduceAndSelect(forest(4), 1.0)
    expected = cross_val_score(forest(4), X, y, cv=KFold(2))
    assert_allclose(cross_val_score(whole, X, y, cv=2), expected)
    search = GridSearchCV(whole, {"n_members": [1, 4]}, cv=2).fit(X, y)
    assert is_regressor(search)
    assert_allclose(search.best_score_, expected.mean())


def test_several_outputs():
    Y = np.c_[y, 100 * X[:, 0]]
    selector = OverproduceAndSelect(forest(8), 3, validation=0.3, random_state=0)
    selector.fit(X, Y, groups=np.arange(300) // 10)
    assert_allclose(selector.to_sklearn().predict(X), selector.predict(X))
    assert selector.transform(X).shape == (300, len(selector.get_feature_names_out()))
    assert selector.transform(X).shape == (300, 6)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_auto_size_keeps_r2_or_a_share_of_the_error(scoring):
    name, tolerance = ("r2", 0.04) if scoring is None else (scoring, 0.15)
    selector = OverproduceAndSelect(FrozenEstimator(POOL), "auto", scoring=scoring)
    selector.set_params(tolerance=tolerance, random_state=0).fit(X_new, y_new)
    found, size = selector.size_search_, len(selector.estimators_)
    allowed = tolerance * (1 if scoring is None else -found[f"pool_{name}"])
    shown = found[f"pool_{name}"] - found[name] + 1.28 * found[f"se_{name}"] <= allowed
    assert 1 < size < 10
    assert shown[size - 1 :].all()
    assert not shown[size - 2]
    assert "accuracy" not in found


def test_a_fixed_size_that_loses_much_warns():
    with pytest.warns(UserWarning, match="in r2 .* the pool of 24"):
        OverproduceAndSelect(FrozenEstimator(POOL), 1, scoring="r2").fit(X_new, y_new)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "brier"}, "for classifiers"),
        ({"criterion": "q_statistic"}, "for classifiers"),
        ({"scoring": "roc_auc"}, "scores classifiers"),
        ({"search": "drep"}, "regressors"),
        ({"combiner": "plurality"}, "for regressors"),
        ({"output": "proba"}, "for regressors"),
    ],
)
def test_what_needs_classes_is_refused_before_the_fit(options, message):
    with pytest.raises(ValueError, match=message):
        OverproduceAndSelect(forest("cannot be fitted"), **options).fit(X, y)


def test_other_refusals():
    with pytest.raises(ValueError, match="Use OverproduceAndSelect"):
        KappaPruner(forest()).fit(X, y)
    with pytest.raises(ValueError, match="for regressors"):
        OverproduceAndSelect(criterion="error_correlation").fit(X, y > 10)
    with pytest.raises(ValueError, match="regression=True"):
        select_members(TRUTH + 0.5, VALUES, 3)
