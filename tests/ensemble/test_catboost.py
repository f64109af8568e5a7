"""CatBoost predicts a column of labels, and lists only the parameters that are set."""

import pandas as pd
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skdiversity import ensemble
from skdiversity._core.fitting import seeded_clone

X, codes = load_iris(return_X_y=True)
y = load_iris().target_names[codes]


def cat(**settings):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(iterations=3, **quiet, **settings)


ENSEMBLES = {
    "arc-x4": ensemble.DiversityBoostingClassifier(
        cat(), n_estimators=3, algorithm="arc-x4"
    ),
    "bagging": ensemble.DiversityBaggingClassifier(cat(), 3),
    "subspaces": ensemble.RandomSubspaceClassifier(cat(), 3),
    "pool": ensemble.PoolClassifier([(name, cat()) for name in "abc"]),
    "genotypes": ensemble.GenotypeEnsembleClassifier(
        cat(), {"depth": (1, 4, "int")}, layout="spread", n_estimators=3
    ),
}


@pytest.mark.parametrize("name", ENSEMBLES)
def test_members_get_seeds_of_their_own_and_predict_labels(name):
    def seeds(random_state):
        members = model.set_params(random_state=random_state).fit(X, y).estimators_
        return [getattr(m, "estimators_", [m])[0].random_seed_ for m in members]

    model = ENSEMBLES[name]
    assert len({*seeds(0), *seeds(1)}) == 6
    assert seeds(0) == seeds(0)
    assert model.predict_members(X).shape == (150, 3)
    assert model.score(X, y) > 0.85


def test_samme_boosts_two_classes_and_refuses_more():
    model = ensemble.DiversityBoostingClassifier(cat(depth=1), n_estimators=3)
    members = model.set_params(random_state=0).fit(X[50:], y[50:]).estimators_
    assert len({member.random_seed_ for member in members}) == 3
    with pytest.raises(ValueError, match="arc-x4"):
        model.fit(X, y)


def test_arc_x4_takes_categories_by_name():
    frame = pd.DataFrame({"noise": X[::-1, 1], "kind": y})
    member = cat(cat_features=["kind"], one_hot_max_size=3, learning_rate=1)
    model = ensemble.DiversityBoostingClassifier(
        member, n_estimators=2, algorithm="arc-x4", random_state=0
    )
    assert model.fit(frame, codes == 1).score(frame, codes == 1) == 1
    assert member.get_params()["cat_features"] == ["kind"]
    with pytest.raises(ValueError, match=r"cat_features.*arc-x4"):
        model.set_params(algorithm="SAMME").fit(frame, codes == 1)


def test_subspaces_take_a_list_of_class_weights():
    model = ensemble.RandomSubspaceClassifier(cat(class_weights=[1, 1, 2]), 3)
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.85


def test_arc_x4_counts_mistakes_row_by_row():
    model = ENSEMBLES["arc-x4"].set_params(random_state=0).fit(X, y)
    wrong = model.predict_members(X)[:, 0] != y
    assert model.estimator_errors_[0] == pytest.approx(wrong.mean())
    second = model.sample_distributions_[1]
    assert 0 < wrong.sum() < 75
    assert second[wrong].min() > second[~wrong].max()


def test_a_vote_with_other_members():
    members = [("cat", cat()), ("nb", GaussianNB())]
    pool = ensemble.PoolClassifier(members, combiner="plurality").fit(X, y)
    expected = cat().fit(X, y)
    assert_array_equal(pool.predict_members(X)[:, 0], expected.predict(X)[:, 0])
    assert_allclose(pool.predict_members_proba(X)[:, 0], expected.predict_proba(X))


@pytest.mark.parametrize("spelling", ["random_seed", "random_state"])
def test_a_seed_of_the_users_stays_unless_members_must_differ(spelling):
    model = make_pipeline(cat(**{spelling: 7}))
    assert seeded_clone(model, 3).fit(X, y)[0].random_seed_ == 7
    assert seeded_clone(model, 3, override=True).fit(X, y)[0].random_seed_ == 3
