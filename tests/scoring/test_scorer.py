import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import clone, config_context
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, LeaveOneOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity.metrics import MEASURES, disagreement, double_fault, jensen_shannon
from skdiversity.scoring import diversity_scorers, make_diversity_scorer, refit_within
from tests.pools import FAMILIES, digits, fitted, forest

X, y, X_test, y_test = digits()
SPLIT = [(np.arange(300), np.arange(300, 500))]
WEIGHTS = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)


def naive_double_fault(pool, X, y, weights=None):
    wrong = [pool.classes_[t.predict(X).astype(int)] != y for t in pool.estimators_]
    pairs = [a & b for i, a in enumerate(wrong) for b in wrong[:i]]
    return np.average(np.mean(pairs, axis=0), weights=weights)


def test_descending_measures_are_negated():
    scorer = pickle.loads(pickle.dumps(make_diversity_scorer(double_fault)))
    expected = naive_double_fault(fitted("forest"), X_test.values, y_test)
    assert scorer(fitted("forest"), X_test, y_test) == pytest.approx(-expected)
    assert list(diversity_scorers(["kappa", disagreement])) == [
        "neg_kappa",
        "disagreement",
    ]


@pytest.mark.parametrize("measure", MEASURES)
def test_greater_is_more_diverse(measure):
    scorer = make_diversity_scorer(measure)
    pool = fitted("forest")
    twins = forest(bootstrap=False, max_features=None, max_depth=2).fit(X, y)
    assert scorer(pool, X_test, y_test) > scorer(twins, X_test, y_test)


def test_grid_search_over_a_pipeline_in_parallel():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), forest()),
        {"randomforestclassifier__max_features": [12, 1]},
        scoring={"accuracy": "accuracy", **diversity_scorers("q_statistic")},
        refit=refit_within("accuracy", 1.0),
        cv=2,
        n_jobs=2,
        error_score="raise",
    ).fit(X, y)
    assert search.best_params_ == {"randomforestclassifier__max_features": 1}
    assert pickle.loads(pickle.dumps(search)).refit(search.cv_results_) == 1


@pytest.mark.parametrize("multimetric", [False, True])
def test_routed_weights(multimetric):
    with config_context(enable_metadata_routing=True):
        scorer = make_diversity_scorer("double_fault")
        pool = forest().set_fit_request(sample_weight=False)
        scoring = {"score": scorer} if multimetric else scorer
        options = {"scoring": scoring, "cv": SPLIT, "return_estimator": True}
        with pytest.raises(UnsetMetadataPassedError):
            cross_validate(pool, X, y, params={"sample_weight": WEIGHTS}, **options)
        scorer.set_score_request(sample_weight="w")
        result = cross_validate(pool, X.values, y, params={"w": WEIGHTS}, **options)
    model = result["estimator"][0]
    expected = naive_double_fault(model, X.values[300:], y[300:], WEIGHTS[300:])
    assert_allclose(result["test_score"], -expected)


@pytest.mark.filterwarnings("error")
def test_weights_without_routing_are_treated_as_for_a_plain_scorer():
    plain = make_scorer(disagreement, response_method=["predict_members"])
    scoring = {"plain": plain, "ours": make_diversity_scorer("disagreement")}
    search = GridSearchCV(
        FAMILIES["our bagging"], {}, scoring=scoring, refit=False, cv=2
    )
    results = search.fit(X, y, sample_weight=WEIGHTS).cv_results_
    assert_allclose(results["mean_test_ours"], results["mean_test_plain"])


def test_stock_make_scorer():
    pool = fitted("our pool")
    scorer = make_scorer(jensen_shannon, response_method=["predict_members_proba"])
    assert scorer(pool, X_test, y_test) == pool.diversity(
        X_test, None, "jensen_shannon"
    )
    with pytest.raises(ValueError, match="make_diversity_scorer"):
        make_scorer(disagreement)(pool, X_test, y_test)


def test_folds_of_one_row():
    labels = np.unique(y, return_inverse=True)[1][:15] + 1
    scorer = make_diversity_scorer("double_fault")
    result = cross_validate(
        clone(forest(3)), X[:15], labels, cv=LeaveOneOut(), scoring=scorer
    )
    assert set(np.round(-3 * result["test_score"], 9)) <= {0, 1, 3}


def test_bad_input():
    with pytest.raises(ValueError, match="q_statistic"):
        make_diversity_scorer("yule")
    with pytest.raises(RuntimeError, match="enable_metadata_routing"):
        make_diversity_scorer("kappa").set_score_request(sample_weight=True)
