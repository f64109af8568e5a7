"""The same results on a real two-worker Dask cluster as in one process."""

import doctest
import threading
from pathlib import Path

import joblib
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV

from skdiversity.inspection import pruning_curve
from skdiversity.members import predict_members
from skdiversity.scoring import make_diversity_scorer
from skdiversity.tree import _packed
from tests.estimators import ESTIMATORS, FOREST, small_data

X, y, X_test, y_test = small_data()


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def fitting(name):
    def job(n_jobs):
        model = clone(ESTIMATORS[name]).set_params(n_jobs=n_jobs).fit(X, y)
        return model.set_params(n_jobs=None).predict_members_proba(X_test)

    return job


def predicting(n_jobs):
    pool = clone(ESTIMATORS["PoolClassifier"]).fit(X, y)
    return predict_members(pool, X_test, n_jobs=n_jobs)


def searching(n_jobs):
    search = GridSearchCV(
        ESTIMATORS["OverproduceAndSelect"],
        {"search": ["forward", "tabu"]},
        scoring=make_diversity_scorer("q_statistic"),
        cv=2,
        n_jobs=n_jobs,
        error_score="raise",
    )
    return search.fit(X, y).cv_results_["mean_test_score"]


def curve(n_jobs):
    return pruning_curve(FOREST, X, y, cv=2, n_jobs=n_jobs, random_state=0).scores[
        "kappa"
    ]


def blending(n_jobs):
    model = clone(ESTIMATORS["BlendRegressor"]).set_params(n_jobs=n_jobs)
    return model.fit(X, y).predict(X_test)


def selecting_for_each_row(n_jobs):
    pool = clone(ESTIMATORS["PoolClassifier"]).set_params(n_jobs=n_jobs)
    model = clone(ESTIMATORS["DynamicSelector"])
    model.set_params(estimator=pool, method="meta_des", validation=2, n_jobs=n_jobs)
    return model.fit(X, y).predict_proba(X_test)


JOBS = {
    "dynamic selection": selecting_for_each_row,
    "blend of classifiers": fitting("BlendClassifier"),
    "blend of regressors": blending,
    "pool": fitting("PoolClassifier"),
    "bagging": fitting("DiversityBaggingClassifier"),
    "genotypes": fitting("GenotypeEnsembleClassifier"),
    "swarm": fitting("SwarmEnsembleClassifier"),
    "member predictions": predicting,
    "grid search": searching,
    "pruning curve": curve,
}


@pytest.mark.parametrize("job", JOBS)
def test_joblib_backend(client, job):
    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        result = JOBS[job](n_jobs=-1)
    assert len(stream.data) > 0  # the workers did take part
    assert_array_equal(result, JOBS[job](n_jobs=None))


def test_kernels_stay_in_local_threads_under_the_backend(client, monkeypatch):
    pool = FrozenEstimator(clone(FOREST).fit(X, y))  # or the workers would fit it
    model = clone(ESTIMATORS["ForestCompressor"]).set_params(estimator=pool, n_jobs=2)
    rows = X_test.repeat(100, axis=0)
    descend, calls = _packed._descend, []

    def spy(splits, thresholds, roots, block, *rest):
        calls.append((threading.get_ident(), len(block)))
        descend(splits, thresholds, roots, block, *rest)

    with get_task_stream(client) as stream, joblib.parallel_config(backend="dask"):
        model.fit(X_test, y_test)
        monkeypatch.setattr(_packed, "_descend", spy)
        result = model.predict_proba(rows)
    threads, sizes = zip(*calls, strict=True)
    assert len(stream.data) == 0
    assert sum(sizes) == len(rows)  # every row was seen in this process
    assert len(set(threads)) <= 2 <= len(sizes)  # in pieces, for n_jobs threads
    assert_array_equal(result, model.fit(X_test, y_test).predict_proba(rows))


def test_the_manuals_recipe_for_a_dask_array(client):
    # The page compares its result with the measure on the whole array.
    page = Path(__file__).parents[1] / "doc" / "scaling.rst"
    with get_task_stream(client) as stream:
        outcome = doctest.testfile(str(page), module_relative=False)
    assert outcome.failed == 0
    assert any("summarise" in str(task["key"]) for task in stream.data)
