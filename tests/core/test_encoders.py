import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder

from skdiversity._core.fitting import fit_rows, seeded_clone
from skdiversity._core.splitting import Rows

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
X = RNG.integers(10, size=(200, 2))
TARGETS = {
    "binary": RNG.choice(["no", "yes"], 200),
    "multiclass": RNG.integers(3, size=200),
    "continuous": RNG.normal(size=200),
}


def encoded_in_fit(kind, seed, groups=None, **options):
    seen = []
    model = make_pipeline(
        make_column_transformer((TargetEncoder(), [0, 1])),
        FunctionTransformer(lambda X: seen.append(X) or X),
        KNeighborsRegressor() if kind == "continuous" else KNeighborsClassifier(),
    )
    fit_rows(seeded_clone(model, seed, **options), Rows(X, TARGETS[kind], None, groups))
    return seen[0]


@pytest.mark.parametrize("override", [False, True])
@pytest.mark.parametrize("kind", TARGETS)
def test_the_seed_reaches_the_folds(kind, override):
    first, again, other = (
        encoded_in_fit(kind, s, override=override) for s in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert (first != other).any()


@pytest.mark.parametrize("kind", TARGETS)
def test_a_group_is_encoded_by_the_other_groups(kind):
    groups, y = np.arange(200) // 40, TARGETS[kind]
    found = encoded_in_fit(kind, 0, groups)
    for group in range(5):
        own = groups == group
        assert_allclose(
            found[own], TargetEncoder().fit(X[~own], y[~own]).transform(X[own])
        )


def test_the_fitted_model_holds_only_plain_encoders():
    columns = make_column_transformer((TargetEncoder(), [0, 1]))
    vote = VotingClassifier([("near", make_pipeline(columns, KNeighborsClassifier()))])
    fit_rows(vote, Rows(X, TARGETS["binary"], groups=np.arange(200) // 40))
    assert b"skdiversity" not in pickle.dumps(vote)
    assert b"_groups" not in pickle.dumps(vote)


def test_a_frozen_encoder_is_left_as_it_is():
    encoder = TargetEncoder().fit(X, TARGETS["binary"])
    before = pickle.dumps(encoder)
    seeded_clone(make_pipeline(FrozenEstimator(encoder), KNeighborsClassifier()), 0)
    assert pickle.dumps(encoder) == before
