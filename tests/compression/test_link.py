"""The log link: when it is chosen, and what it keeps."""

import numpy as np
import pytest
from sklearn import linear_model, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor
from sklearn.linear_model import GammaRegressor, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PowerTransformer, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skdiversity.compression import CompressedRegressor
from skdiversity.compression._link import choose_power
from tests.compression.teachers import catboost, lightgbm, student, xgboost

rng = np.random.default_rng(0)
X, X_test = rng.normal(size=(600, 2)), rng.normal(size=(3000, 2))
wide, wide_test = (
    np.exp(Z @ [1.5, 1] + rng.normal(0, 0.3, len(Z))) for Z in (X, X_test)
)
mild = wide**0.3


def tree(**settings):
    return DecisionTreeRegressor(min_samples_leaf=5, random_state=0, **settings)


def on_target(func=None, inverse_func=None, **settings):
    return TransformedTargetRegressor(
        tree(), func=func, inverse_func=inverse_func, **settings
    )


def power(teacher, y=mild, scoring=None, link="auto"):
    return choose_power(link, teacher.fit(X, y), scoring, teacher.predict(X), y)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (tree, None),
        (lambda: tree(criterion="poisson"), 1),
        (lambda: HistGradientBoostingRegressor(loss="gamma", max_iter=5), 2),
        (lambda: HistGradientBoostingRegressor(loss="poisson", max_iter=5), 1),
        (lightgbm, None),
        (lambda: lightgbm(objective="gamma"), 2),
        (lambda: lightgbm(objective="tweedie", tweedie_variance_power=1.25), 1.25),
        (lambda: xgboost(objective="count:poisson"), 1),
        (lambda: xgboost(objective="reg:tweedie", tweedie_variance_power=1.75), 1.75),
        (lambda: catboost(loss_function="Tweedie:variance_power=1.25"), 1.25),
        (lambda: make_pipeline(StandardScaler(), linear_model.GammaRegressor()), 2),
        (linear_model.PoissonRegressor, 1),
        (lambda: linear_model.TweedieRegressor(power=1.25), 1.25),
        (linear_model.TweedieRegressor, None),
        (lambda: on_target(np.log, np.exp), 2),
        (lambda: on_target(np.log1p, np.expm1), 2),
        (lambda: on_target(transformer=PowerTransformer("box-cox")), 2),
        (lambda: on_target(transformer=StandardScaler()), None),
    ],
)
def test_the_teacher_s_objective_or_target_transform_names_the_power(make, expected):
    assert power(make()) == expected


def test_the_scoring_the_answers_and_the_user_choose_too():
    assert power(tree(), scoring=["r2", "neg_mean_absolute_percentage_error"]) == 2
    assert power(tree(), scoring="neg_mean_poisson_deviance") == 1
    assert (
        power(tree(), scoring=metrics.make_scorer(metrics.d2_tweedie_score, power=1.2))
        == 1.2
    )
    assert power(tree(), wide) == power(tree(), link="log") == 1.5
    assert power(on_target(np.log1p, np.expm1), np.floor(wide)) == 1.5  # It has zeros.
    assert power(tree(), wide, scoring="r2") is None
    assert power(tree(), wide, link="identity") is None
    assert power(tree(), X[:, 0], "neg_mean_absolute_percentage_error") is None
    assert power(tree(criterion="poisson"), 1e6 + mild) is None
    with pytest.raises(ValueError, match=r"positive predictions.*link='identity'"):
        power(tree(), X[:, 0], link="log")
    with pytest.raises(ValueError, match="Unknown link 'logit'"):
        CompressedRegressor(tree(), link="logit").fit(X, mild)


@pytest.mark.parametrize("frozen", [True, False])
def test_auto_keeps_the_deviance(frozen):
    teacher = lightgbm(objective="gamma", num_leaves=8).fit(X, wide)
    small = CompressedRegressor(teacher, random_state=0)
    small.fit(X, None if frozen else wide)
    theirs, ours = (
        metrics.mean_gamma_deviance(wide_test, m.predict(X_test))
        for m in (teacher, small)
    )
    assert small.link_ == "log"
    assert ours < 1.05 * theirs


@pytest.mark.parametrize("scale", [1e-9, 1e12])
def test_wide_answers_keep_their_relative_error_in_any_unit(scale):
    teacher = TransformedTargetRegressor(tree(), transformer=StandardScaler())
    teacher.fit(X, scale * wide)
    logged, plain = (student(teacher, X, link=link) for link in ("auto", "identity"))
    theirs, ours, without = (
        np.mean(np.abs(model.predict(X_test) / (scale * wide_test) - 1))
        for model in (teacher, logged, plain)
    )
    assert ours < 1.1 * theirs < without


def test_counts_that_are_mostly_zero_keep_their_total():
    counts = np.random.default_rng(1).poisson(wide / 20)
    teacher = on_target(np.log1p, np.expm1).fit(X, counts)
    small = student(teacher, X, counts)
    assert small.link_ == "log"
    assert small.predict(X).sum() == pytest.approx(teacher.predict(X).sum(), rel=0.05)


def test_a_vote_of_gamma_models_has_a_log_link():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    vote = VotingRegressor([(name, GammaRegressor()) for name in "ab"])
    assert student(vote.fit(rows, np.exp(rows[:, 0] / 2)), rows).link_ == "log"


def test_a_log_link_follows_a_target_that_barely_varies():
    rows = np.random.default_rng(0).normal(size=(300, 2))
    teacher = LinearRegression().fit(rows, 1e4 + rows @ [1, 1])
    assert student(teacher, rows, max_bytes=400, link="log").fidelity_ > 0.95
