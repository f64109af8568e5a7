"""The fast search against the naive one, bit for bit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skdiversity.artmap import FuzzyARTMAPClassifier
from tests.artmap.reference import NaiveARTMAP, code

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)

rules = st.fixed_dictionaries(
    {
        "vigilance": st.sampled_from([0, 0.5, 0.75, 0.9, 1]) | st.floats(0, 1),
        "choice": st.sampled_from([1e-300, 1e-3, 1, 100, 1e300]) | st.floats(1e-3, 100),
        "learning_rate": st.sampled_from([1, 0.5, 0]) | st.floats(0, 1),
        "match_tracking": st.sampled_from([1e-10, -1e-3, 0, -0.25, -1, 1])
        | st.floats(-1, 1),
        "uncommitted_node": st.booleans(),
    }
)


@st.composite
def problems(draw):
    """Rows with random labels. Coarse grids make ties, and jitter makes near ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n = draw(st.sampled_from([160, 70, 10, 1]))
    X = rng.random((n + 20, draw(st.sampled_from([3, 1, 2, 9, 17]))))
    if steps := draw(st.sampled_from([4, 1, 10, 0])):
        X = np.round(X * steps) / steps
        X += draw(st.sampled_from([0, 1e-15, 1e-7])) * rng.normal(size=X.shape)
    X = X.clip(0, 1)
    return X[:n], rng.integers(draw(st.sampled_from([3, 2, 100])), size=n), X[n:]


def in_order(**rule):
    return FuzzyARTMAPClassifier(shuffle=False, bounds=(0, 1), **rule)


def assert_same(model, naive, X):
    assert_array_equal(model.weights_, naive.weights)
    assert_array_equal(model.category_labels_, naive.labels)
    expected = naive.predict(X, model.choice)
    assert_array_equal(model.predict(X), expected)
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], expected)


@seeded
@given(problems(), rules)
def test_fit_equals_the_reference(problem, rule):
    X, y, X_test = problem
    naive = NaiveARTMAP().learn(X, y, **rule)
    assert_same(in_order(**rule).fit(X, y), naive, np.vstack([X_test, X[:10]]))


@settings(seeded, max_examples=40)
@given(problems(), st.lists(rules, min_size=2, max_size=3))
def test_hyperparameters_may_change_between_batches(problem, schedule):
    X, y, X_test = problem
    model, naive = in_order(), NaiveARTMAP()
    for rule in schedule:
        X, y = X[:70][::-1], y[:70]
        model.set_params(**rule).partial_fit(X, y)
        naive.learn(X, y, **rule)
    assert_same(model, naive, X_test)


@seeded
@given(problems(), rules, st.sampled_from([7, 32, 65]))
def test_partial_fit_equals_fit(problem, rule, step):
    X, y, X_test = problem
    whole, parts = in_order(**rule).fit(X, y), in_order(**rule)
    for start in range(0, len(X), step):
        parts.partial_fit(X[start : start + step], y[start : start + step])
    assert_array_equal(parts.weights_, whole.weights_)
    assert_array_equal(parts.category_labels_, whole.category_labels_)
    assert_array_equal(parts.predict(X_test), whole.predict(X_test))


@pytest.mark.parametrize("match_tracking", [-1, -0.3, -0.1, -1e-3, 1e-10])
@pytest.mark.parametrize("vigilance", [0, 0.8])
def test_long_searches(vigilance, match_tracking):
    # With 150 classes and MT-, a row can be reset by hundreds of categories.
    rng = np.random.default_rng(0)
    X, y = rng.integers(9, size=(400, 3)) / 8, rng.integers(150, size=400)
    rule = {"vigilance": vigilance, "match_tracking": match_tracking}
    rule |= {"choice": 0.1, "learning_rate": 0.75}
    assert_same(in_order(**rule).fit(X, y), NaiveARTMAP().learn(X, y, **rule), X[:50])


def test_a_category_passed_over_is_not_tried_again():
    # For the row 0.5, the box [0.25, 0.75] and the point 0.25 tie at choice 0.5. The
    # box comes first and fails vigilance; MT- at the point does not bring it back.
    model = in_order(vigilance=0, choice=0.5, match_tracking=-1)
    model.fit([[0.25], [0.75], [0.25]], [0, 0, 1])
    model.set_params(vigilance=0.6).partial_fit([[0.5]], [0])
    assert_array_equal(model.weights_, [[0.25, 0.25], [0.25, 0.75], [0.5, 0.5]])


def test_over_a_thousand_categories():
    rng = np.random.default_rng(0)
    X, y = rng.integers(60, size=(1400, 1)) / 59, rng.integers(300, size=1400)
    rule = {"vigilance": 0.9, "match_tracking": -1e-3, "choice": 1, "learning_rate": 1}
    model = in_order(**rule).fit(X, y)
    assert model.n_categories_ > 1100
    assert_same(model, NaiveARTMAP().learn(X, y, **rule), X[:50])


@pytest.mark.parametrize("n_features", [257, 5_000, 21_845, 22_000, 70_000])
def test_wide_rows_do_not_overflow_the_bounds(n_features):
    # Every row is its own category, and no other category matches it as well.
    X = np.random.default_rng(0).random((40, n_features))
    model = in_order(vigilance=0.99).fit(np.vstack([X, X]), np.arange(80) % 40)
    assert model.n_categories_ == 40
    assert_array_equal(model.weights_[-1], code(X[-1]))
    assert_array_equal(model.predict(X), np.arange(40))


def test_searches_that_outlast_one_kernel_call():
    # All choices tie, so each row is reset by every category before its own.
    X, y = np.zeros((1500, 1)), np.arange(1500) % 1200
    model = in_order(match_tracking=-1).fit(X, y)
    assert_array_equal(model.category_labels_, np.arange(1200))
