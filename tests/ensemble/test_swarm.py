import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import SGDClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

from skdiversity.artmap import FuzzyARTMAPClassifier
from skdiversity.ensemble import SwarmEnsembleClassifier
from skdiversity.ensemble._genotype.particles import Swarm
from skdiversity.ensemble._genotype.space import spread
from skdiversity.members import member_genotypes

X, codes = load_iris(return_X_y=True)
y = np.array(["setosa", "versicolor", "virginica"])[codes]
ALPHA = {"alpha": (0.001, 1, "log")}


def quick(*args, **params):
    params = {"n_particles": 6, "max_iter": 2, "random_state": 0, **params}
    return SwarmEnsembleClassifier(*args, **params)


def scored(points, scores, n_subswarms):
    swarm = Swarm(np.array(points, float), n_subswarms, np.random.RandomState(0))
    swarm.tell(np.array(scores, float))
    return swarm


@pytest.mark.parametrize("seed", range(3))
def test_subswarms_hold_separate_peaks(seed):
    peaks = np.array([[0.2, 0.2], [0.8, 0.3], [0.5, 0.9]])
    rng = np.random.RandomState(seed)
    swarm = Swarm(spread(2, 30, rng), 3, rng)
    for _ in range(60):
        gaps = np.linalg.norm(swarm.positions[:, np.newaxis] - peaks, axis=2)
        swarm.tell(([0.02, 0.01, 0] - gaps).max(axis=1))
        swarm.move()
        assert 0 <= swarm.positions.min() <= swarm.positions.max() <= 1
    assert_allclose(swarm.bests[swarm.leaders()], peaks, atol=0.002)


def test_leaders_followers_and_restarts():
    points = [[0.1], [0.15], [0.9], [0.8], [0.5], [0.3], [0.6], [0.45]]
    swarm = scored(points, [8, 7, 6, 5, 4, 3, 2, 1], 2)
    assert swarm.leaders() == [0, 2]  # 1 is in the niche of 0
    assert swarm.guides().tolist() == [0, 0, 2, 2, -1, 0, 2, -1]
    swarm.tell(np.zeros(8))
    swarm.tell(np.zeros(8))
    swarm.move()
    assert np.flatnonzero(swarm.stalls == 0).tolist() == [4, 7]
    assert_array_equal(swarm.bests, points)


def test_the_ensemble_is_accurate_then_diverse():
    points = np.array([0.5, 0.52, 0.7, 0.1, 0.6, 0, 1, 0.9, 0.95, 0.05])[:, np.newaxis]
    swarm = scored(points, range(10, 0, -1), 2)
    # From 0.5 and 0.7, adding 0.1 takes the mean distance from 0.2 to 0.4; 0.6 would
    # then lower it. The points at 0 and 1 are in the worse half.
    assert swarm.ensemble(points, None) == [0, 2, 3]
    assert swarm.ensemble(points, 4) == [0, 2, 3, 4]
    assert swarm.ensemble(points, 6) == [0, 2, 5, 3, 4, 1]


@pytest.mark.parametrize(
    ("indicator", "added", "auto"),
    [
        # From the local bests at 0.5 and 0.8, with 0.45, 0.2 and 0.86 on offer.
        ("centroid", [3, 4], [3, 4]),  # 0.15, then 0.2, 0.24; 0.45 would give 0.214
        ("nearest", [3, 4], []),  # 0.3, the same with 0.2, then 0.18 against 0.1625
        ("diameter", [3, 4], [3, 4]),
        ("local", [3, 4], [3, 4]),  # a partner for each optimum
    ],
)
def test_each_indicator_chooses_members(indicator, added, auto):
    points = np.array([0.5, 0.8, 0.45, 0.2, 0.86, 0, 1, 0.9, 0.95, 0.05])[:, np.newaxis]
    swarm = scored(points, range(10, 0, -1), 2)
    assert swarm.ensemble(points, 4, indicator) == [0, 1, *added]
    assert swarm.ensemble(points, None, indicator) == [0, 1, *auto]


def test_the_indicator_is_reported_and_raised():
    models = {
        name: quick(n_particles=16, n_subswarms=2, n_estimators=3, indicator=name)
        for name in ("pairwise", "nearest", "local")
    }
    first, nearest, local = (model.fit(X, y) for model in models.values())
    assert_array_equal(local.optima_, first.genotypes_[:2])
    home = cdist(local.genotypes_[2:], local.optima_)[0]
    assert_allclose(local.local_diversity_, home * (home == home.min()))
    assert local.genotype_diversity_ == pytest.approx(home.min() / 2)
    assert local.genotype_diversity_ >= first.local_diversity_.mean()
    gaps = np.sort(cdist(nearest.genotypes_, nearest.genotypes_))[:, 1]
    assert nearest.genotype_diversity_ == pytest.approx(gaps.mean())
    with pytest.raises(ValueError, match=r"Unknown indicator 'far'.*'local'"):
        quick(indicator="far").fit(X, y)


def test_fitted_attributes_describe_the_members(capsys):
    model = quick(n_estimators=4, verbose=1)
    model.fit(X[::2], y[::2], X_val=X[1::2], y_val=y[1::2])
    right = model.predict_members(X[1::2]) == y[1::2, np.newaxis]
    assert_allclose(model.fitness_, right.mean(axis=0))
    assert model.fitness_[0] == model.fitness_.max() > 0.9
    assert_allclose(model.genotypes_[:, 3], [m.vigilance for m in model.estimators_])
    assert member_genotypes(model).shape == (4, 4)
    assert f"2/2: best fitness {model.fitness_[0]:.4f}" in capsys.readouterr().out


def test_failed_settings_warn_and_stay_out():
    model = quick(space={"vigilance": (0.5, 1.5)}, max_iter=1)
    with pytest.warns(FitFailedWarning, match="3 of 6 settings.*vigilance must be"):
        model.fit(X, y)
    assert all(member.vigilance <= 1 for member in model.estimators_)
    assert model.partial_fit(X, y).score(X, y) > 0.9
    with pytest.warns(FitFailedWarning), pytest.raises(ValueError, match="Only 3"):
        model.set_params(n_estimators=4).fit(X, y)
    with pytest.raises(ValueError, match="vigilance must be"):
        quick(space={"vigilance": (2, 3)}).fit(X, y)
    with pytest.raises(ValueError, match="is nan"):
        quick(scoring=lambda *_: np.nan).fit(X, y)


@pytest.mark.parametrize("container", ["array", "list", "pandas", "polars"])
@pytest.mark.filterwarnings("error")
def test_new_classes_may_come_in_any_order(container):
    def wrap(rows):
        if container in ("pandas", "polars"):
            columns = dict(zip("abcd", rows.T, strict=True))
            return pytest.importorskip(container).DataFrame(columns)
        return rows.tolist() if container == "list" else rows

    model = quick()
    for code in (2, 1, 0):
        model.partial_fit(wrap(X[codes == code]), y[codes == code])
    assert model.classes_.tolist() == ["setosa", "versicolor", "virginica"]
    assert model.score(wrap(X), y) > 0.9
    assert model.predict_members_proba(wrap(X)).shape[2] == 3


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_members_learn_each_row_once(container):
    model = quick(MultinomialNB(), ALPHA).fit(container(X[::2]), y[::2])
    model.partial_fit(container(X[1:-1:2]), y[1:-1:2])
    model.partial_fit(container(X[-1:]), y[-1:])
    for member, params in zip(model.estimators_, model.member_params_, strict=True):
        whole = MultinomialNB(**params).fit(X, y)
        assert_allclose(member.feature_log_prob_, whole.feature_log_prob_)
        assert member.class_count_.tolist() == [50, 50, 50]


@pytest.mark.parametrize("n_remembered", [0, 3])
def test_old_classes_count_in_the_fitness(n_remembered):
    seen = []

    def scoring(member, X, y):
        seen.append(pd.Series(y).value_counts().to_dict())
        return member.score(X, y)

    model = quick(scoring=scoring, n_remembered=n_remembered, validation_fraction=0.2)
    model.fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    old = {"setosa": 3, "versicolor": 3} if n_remembered else {}
    assert seen[-1].pop("virginica") in (10, 11)  # two of them are copies
    assert seen[-1] == old


def test_only_partial_fit_stores_rows_by_default():
    rows = X + np.random.RandomState(0).rand(*X.shape)
    for method, expected in [("fit", 0), ("partial_fit", 3 * 20)]:
        model = quick(MultinomialNB(), ALPHA, validation_fraction=0.5)
        stored = pickle.dumps(getattr(model, method)(rows, y))
        assert sum(row.tobytes() in stored for row in rows) == expected


def test_a_failed_block_changes_nothing():
    model = quick(SGDClassifier(), ALPHA).fit(X[:100], y[:100])
    before = pickle.dumps(model)
    for rows, labels, message in [
        (X[100:], y[100:], "classes"),  # SGD cannot take a new class
        (X[:100] * np.nan, y[:100], "NaN"),
        (X[:100, :2], y[:100], "features"),
        (X[:100], codes[:100], "mixes"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, labels)
        assert pickle.dumps(model) == before


def test_classes_can_be_declared_and_earlier_members_are_not_touched():
    model = quick(MultinomialNB(), ALPHA)
    model.partial_fit(X[:100], y[:100], classes=np.unique(y))
    earlier = model.estimators_[0]
    model.partial_fit(X[100:], y[100:])
    assert earlier.class_count_.tolist() == [50, 50, 0]
    assert model.estimators_[0].class_count_.tolist() == [50, 50, 50]


def test_changed_parameters_are_applied_or_refused():
    model = quick(FuzzyARTMAPClassifier()).fit(X, y)
    model.set_params(estimator__max_categories=999).partial_fit(X, y)
    assert model.estimators_[0].max_categories == 999
    with pytest.raises(ValueError, match="cannot continue"):
        model.set_params(space={"vigilance": (0, 1)}).partial_fit(X, y)
    nested = quick(OneVsRestClassifier(MultinomialNB()), {"estimator__alpha": (1, 2)})
    with pytest.raises(ValueError, match="cannot vary"):
        nested.fit(X, y).partial_fit(X, y)


def test_members_that_cannot_adapt():
    model = quick(SVC(), {"C": (0.1, 10, "log")}).fit(X, y)
    assert not hasattr(model, "partial_fit")
    assert_array_equal(model.to_sklearn().predict(X), model.predict(X))


def learn_two_blocks(model):
    model = pickle.loads(pickle.dumps(model.fit(X[50:], y[50:])))
    return model.partial_fit(X[:50], y[:50]).predict_proba(X)


def test_same_result_on_loky_and_after_pickling():
    serial = quick().fit(X[50:], y[50:]).partial_fit(X[:50], y[:50])
    assert b"skdiversity.ensemble._" not in pickle.dumps(serial)
    parallel = clone(serial).set_params(n_jobs=2)
    assert_array_equal(learn_two_blocks(parallel), serial.predict_proba(X))


def test_same_result_on_dask():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster), joblib.parallel_config("dask"):
        result = learn_two_blocks(quick(n_jobs=2))
    assert_array_equal(result, learn_two_blocks(quick()))


@pytest.mark.parametrize(
    "params",
    [
        {"n_estimators": 7},
        {"n_estimators": "all"},
        {"n_particles": 1},
        {"n_subswarms": 0},
        {"max_iter": 0},
        {"n_remembered": -1},
    ],
)
def test_bad_parameters(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        quick(**params).fit(X, y)


def test_the_stored_space_is_plain_tuples():
    space = {"choice": (0.01, 1.0, "log")}
    swarm = SwarmEnsembleClassifier(space=space, n_particles=2, max_iter=1)
    swarm.fit(np.arange(8.0)[:, None], np.arange(8) // 4)
    genes = [("choice", 0.01, 1.0, True, False)]
    assert swarm.__getstate__()["_state"]["setup"][1] == genes
