import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skdiversity.inspection import estimate_bias_variance_diversity as estimate

X, Y = load_wine(return_X_y=True)
LOSSES = ["zero_one", "squared", "cross_entropy"]


def test_coin_tossers_have_the_terms_of_a_hand_calculation():
    # A one-hot toss lies 1/2 from its mean, in squared distance. The mean of 4 members
    # keeps a quarter of that, and the mean of 40 trials a fortieth.
    tossers = [(str(i), DummyClassifier(strategy="stratified")) for i in range(4)]
    terms = estimate(
        VotingClassifier(tossers),
        np.zeros((400, 1)),
        np.arange(400) % 2,
        loss="squared",
        n_trials=40,
        random_state=0,
    )
    expected = 0.5 + 0.5 / 4, 0.5 + 0.5 / 40, 0.5 * 39 / 40, 0.5 * 3 / 4
    assert terms == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("loss", LOSSES)
def test_twins_vary_with_the_rows_but_not_from_each_other(loss):
    twins = VotingClassifier([("a", GaussianNB()), ("b", GaussianNB())])
    terms = estimate(twins, X[:, :2], Y, loss=loss, n_trials=8, random_state=0)
    assert terms.diversity == pytest.approx(0, abs=1e-12)
    assert abs(terms.variance) > 1e-3


@pytest.mark.parametrize("loss", LOSSES)
def test_seed_alone_decides(loss):
    forest = RandomForestClassifier(4, random_state=1)
    options = {"loss": loss, "n_trials": 3, "random_state": 0}
    frame = pd.DataFrame(X, index=np.arange(len(X))[::-1])
    other = RandomForestClassifier(4, random_state=2)
    assert estimate(forest, X, Y, **options) == estimate(
        other, frame, np.array(["a", "b", "c"])[Y], **options
    )
    assert not hasattr(forest, "estimators_")


def test_a_class_of_one_row_and_weights():
    y = np.r_[Y[:-1], 9]
    priors = VotingClassifier([("a", DummyClassifier()), ("b", DummyClassifier())])
    only_first = (y == 0) + 1e-9
    terms = estimate(priors, X, y, n_trials=3, sample_weight=only_first, random_state=0)
    assert terms.loss < 1e-6 < estimate(priors, X, y, n_trials=3, random_state=0).loss


def test_weighted_members_get_a_warning():
    with pytest.warns(UserWarning, match="combined equally"):
        estimate(AdaBoostClassifier(n_estimators=3), X, Y, n_trials=2, random_state=0)


def test_refusals():
    forest = RandomForestClassifier(2).fit(X, Y)
    for fixed in (FrozenEstimator(forest), [forest, forest]):
        with pytest.raises(ValueError, match="fitted again"):
            estimate(fixed, X, Y)
    with pytest.raises(TypeError, match="not an ensemble"):
        estimate(GaussianNB(), X, Y)
    for name, value in {"n_trials": 1, "loss": "hinge", "test_size": 1}.items():
        with pytest.raises(ValueError, match=name):
            estimate(forest, X, Y, **{name: value})
    stops_early = AdaBoostClassifier(
        DecisionTreeClassifier(max_depth=3), n_estimators=5
    )
    with pytest.raises(ValueError, match="same number in each"):
        estimate(stops_early, X, Y, n_trials=10, random_state=0)
