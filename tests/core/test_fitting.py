import numpy as np
import pytest
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity._core.fitting import fit_rows
from skdiversity._core.splitting import Rows
from skdiversity.ensemble import PoolClassifier, SwarmEnsembleClassifier

X, y = np.arange(40.0).reshape(-1, 1), np.arange(40) % 2
ROWS = Rows(X, y, weights=1.0 + 2 * y, groups=np.arange(40) // 10)
WEIGHTED, UNWEIGHTED = [0.25, 0.75], [0.5, 0.5]  # the classes' shares


def shares(model):
    return fit_rows(model, ROWS).predict_proba(X)[0].tolist()


def search(model):
    return GridSearchCV(model, {}, cv=GroupKFold(2), error_score="raise")


def scaled(model):
    return make_pipeline(StandardScaler(), model)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("outer", [search, scaled])
def test_weights_and_groups_reach_a_nested_search(routing, outer):
    inner = scaled if outer is search else search
    with config_context(enable_metadata_routing=routing):
        assert shares(outer(inner(DummyClassifier()))) == WEIGHTED


@pytest.mark.parametrize(
    ("wanted", "expected"), [(True, WEIGHTED), (False, UNWEIGHTED)]
)
def test_each_step_of_a_searched_pipeline_gets_what_it_requests(wanted, expected):
    with config_context(enable_metadata_routing=True):
        last = DummyClassifier().set_fit_request(sample_weight=wanted)
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=False)
        model = search(scaled(last)).set_params(scoring=scorer)
        model.estimator[0].set_fit_request(sample_weight=not wanted)
        assert shares(model) == expected
    mean = np.average(X[:, 0], weights=None if wanted else ROWS.weights)
    assert model.best_estimator_[0].mean_ == pytest.approx(mean)


def test_a_step_that_declines_does_not_speak_for_the_last():
    with config_context(enable_metadata_routing=True):
        model = scaled(DummyClassifier())
        model[0].set_fit_request(sample_weight=False)
        assert shares(model) == WEIGHTED


def test_adaboost_gets_weights_although_it_refuses_routing():
    with config_context(enable_metadata_routing=True):
        model = fit_rows(
            scaled(AdaBoostClassifier(DummyClassifier(), n_estimators=1)), ROWS
        )
    assert model[-1].estimator_errors_ == pytest.approx([0.25])


def test_a_pool_treats_each_member_by_its_own_request():
    with config_context(enable_metadata_routing=True):
        members = [
            (str(wanted), DummyClassifier().set_fit_request(sample_weight=wanted))
            for wanted in (True, False, None)
        ]
        pool = fit_rows(make_pipeline(PoolClassifier(members)), ROWS)[0]
    assert pool.predict_members_proba(X)[0].tolist() == [WEIGHTED, UNWEIGHTED, WEIGHTED]


def test_a_swarm_routes_to_its_scorer_and_to_partial_fit():
    space = {"var_smoothing": (1e-9, 1e-8)}
    swarm = SwarmEnsembleClassifier(GaussianNB(), space, n_particles=2, max_iter=1)
    with config_context(enable_metadata_routing=True):
        swarm.estimator.set_partial_fit_request(sample_weight="w")
        swarm.partial_fit(X, y, w=ROWS.weights)
        assert swarm.estimators_[0].class_prior_.tolist() == WEIGHTED
        count = make_scorer(accuracy_score, normalize=False)
        swarm.set_params(scoring=count.set_score_request(sample_weight="w"))
        # Each of the ten held-out rows is predicted right, and weighs 3.
        swarm.fit(X + 1000 * y[:, None], y, w=np.full(40, 3.0))
    assert swarm.fitness_.tolist() == [30, 30]


def test_only_metadata_with_an_entry_a_row_is_sliced():
    metadata = {"rows": list(range(40)), "columns": [0], "text": "x" * 40, "number": 3}
    taken = Rows(X, y, metadata=metadata).take(np.array([4, 2])).metadata
    assert taken == metadata | {"rows": [4, 2]}
