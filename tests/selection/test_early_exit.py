"""Early exit, against the whole pool's own predictions on new rows."""

import copy
import pickle
from functools import cache

import lightgbm
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier, XGBRFClassifier

from skdiversity.ensemble import PoolClassifier
from skdiversity.members import get_members
from skdiversity.selection import EarlyExitClassifier, KappaPruner
from skdiversity.selection._cascade.exchangeable_limits import alike_plan, slack_from
from skdiversity.selection._cascade.plan import follow

pytestmark = [
    pytest.mark.filterwarnings("error:max_disagreement"),
    pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LGBM"),
]
RATE = 0.02  # so that few rows can show it


@cache
def data(n_classes=2):
    """Return rows and labels to learn from, rows to plan on, and new rows."""
    shares = [0.8, 0.2] if n_classes == 2 else [0.5, 0.3, 0.2]
    X, y = make_classification(
        5000, 8, n_informative=5, n_classes=n_classes, weights=shares, random_state=0
    )
    return X[:400], y[:400], X[400:1500], X[1500:]


def early(pool, rows, **options):
    options = {"max_disagreement": RATE, "random_state": 0} | options
    return EarlyExitClassifier(FrozenEstimator(pool), **options).fit(rows)


def assert_within_limits(labels, full, rate=RATE):
    assert np.mean(labels != full) <= rate
    assert max(np.mean(labels[full == c] != c) for c in set(full)) <= 4 * rate


def cut(pool, threshold, **options):
    return FixedThresholdClassifier(pool, threshold=threshold, **options)


FOREST = RandomForestClassifier(40, random_state=0)
NAMED = [
    ("lda", LinearDiscriminantAnalysis()),
    ("bayes", GaussianNB()),
    *((f"d{d}", DecisionTreeClassifier(max_depth=d, random_state=0)) for d in (3, 5)),
]
LGBM = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=8, n_jobs=1, verbose=-1)
ADA = AdaBoostClassifier(NAMED[2][1], n_estimators=20, random_state=0)
CAT = CatBoostClassifier(8, depth=3, verbose=0, allow_writing_files=False)
RAW = {"response_method": "decision_function"}
POOLS = {
    "forest": (3, FOREST),
    "soft leaves": (3, ExtraTreesClassifier(40, max_depth=8, random_state=0)),
    "low threshold": (2, cut(FOREST, 0.1)),
    "first class's threshold": (2, cut(FOREST, 0.25, pos_label=0)),
    "voting bags": (3, BaggingClassifier(RidgeClassifier(), 15, random_state=0)),
    "pruned": (2, KappaPruner(FOREST, 12)),
    "soft vote": (3, VotingClassifier(NAMED, voting="soft", weights=[1, 0, 2, 5])),
    "hard vote": (3, VotingClassifier(NAMED, weights=[0.1, 0.2, 0.3, 0.4])),
    "product": (3, PoolClassifier(NAMED, combiner="product")),
    "stack": (2, cut(StackingClassifier(NAMED, LogisticRegression(), cv=2), 0.3)),
    "stack of decisions": (2, StackingClassifier(NAMED, RidgeClassifier(), cv=2)),
    "calibrated": (2, CalibratedClassifierCV(clone(FOREST), cv=2)),
    "AdaBoost": (3, ADA),
    "AdaBoost's decisions": (2, cut(ADA, -0.3, **RAW)),
    "gradient": (2, cut(GradientBoostingClassifier(loss="exponential"), -0.5, **RAW)),
    "histograms": (3, HistGradientBoostingClassifier(max_iter=8, max_leaf_nodes=6)),
    "LightGBM": (2, TunedThresholdClassifierCV(make_pipeline(StandardScaler(), LGBM))),
    "one against the rest": (3, clone(LGBM).set_params(objective="multiclassova")),
    "XGBoost": (3, XGBClassifier(n_estimators=10, max_depth=3, n_jobs=1)),
    "XGBoost's forest": (2, XGBRFClassifier(n_estimators=6, n_jobs=1)),
    "CatBoost": (2, CAT),
}
POOLS["LightGBM"][1].set_params(cv=0.3, random_state=0)


@pytest.mark.parametrize("name", POOLS)
def test_every_kind_of_pool_keeps_to_the_limits_and_saves(name):
    X, y, rows, new = data(POOLS[name][0])
    pool = clone(POOLS[name][1]).fit(X, y)
    if name == "CatBoost":
        pool.set_probability_threshold(0.3)
    model = pickle.loads(pickle.dumps(early(pool, rows)))
    labels, asked, full = (
        model.predict(new),
        model.n_members_asked(new),
        pool.predict(new),
    )
    assert_within_limits(labels, full)
    assert asked.mean() < 0.8 * model.n_members_
    whole = copy.deepcopy(model)  # with no limit and no certainty, no row stops
    whole._plan["limits"][:] = whole._plan["reach"][:] = np.inf
    assert_array_equal(whole.predict(new), full)
    assert hasattr(model, "predict_proba") == (name != "stack of decisions")
    if hasattr(pool, "predict_proba"):
        probas, own = model.predict_proba(new), pool.predict_proba(new)
        assert_allclose(whole.predict_proba(new), own, atol=1e-6)
        assert np.abs(probas - own).mean() < 0.1
        assert probas.min() >= 0
        if name != "one against the rest":  # whose own do not sum to one
            assert_allclose(probas.sum(axis=1), 1, atol=1e-6)
        if probas.shape[1] > 2:
            assert_array_equal(labels, probas.argmax(axis=1))
        else:  # one cut in the probabilities separates the labels, as the pool's does
            both, says = np.r_[probas[:, 1], own[:, 1]], np.r_[labels, full]
            assert both[says == 0].max() < both[says == 1].min()


@pytest.mark.parametrize("name", ["forest", "low threshold", "hard vote", "AdaBoost"])
def test_a_limit_of_zero_changes_no_answer_even_at_ties(name):
    X, y, _, new = data(POOLS[name][0])
    model = EarlyExitClassifier(POOLS[name][1], max_disagreement=0).fit(X, y)
    assert_array_equal(
        model.predict(new), clone(model.estimator).fit(X, y).predict(new)
    )
    assert model.n_members_asked(new).mean() < model.n_members_


def walk(chances, n_members, threshold, rate, slack):
    """Return the early and the final classes of rows whose members vote at random."""
    rng, n_classes = np.random.default_rng(0), chances.shape[1]
    plan, _ = alike_plan(n_members, n_classes, threshold, rate, slack)
    votes = [rng.multinomial(int(size), chances) for size in plan.reach]

    def ask(stage, rows, out):
        out[rows] += votes[stage][rows]

    outcome = follow(plan, ask, len(chances))
    return [(s + plan.bias).argmax(axis=1) for s in (outcome.scores, sum(votes))]


@pytest.mark.parametrize(
    ("n_members", "threshold", "chances"),
    [
        (200, 0.5, [0.5, 0.5]),
        (15, 0.5, [0.5, 0.5]),
        (200, 0.1, [0.9, 0.1]),
        (100, 1e-6, [0.99, 0.01]),
        (200, 0.5, [0.25] * 4),
    ],
)
def test_even_coin_tossing_trees_keep_to_the_limits(n_members, threshold, chances):
    chances, slack = np.tile(chances, (10_000, 1)), np.ones(len(chances))
    labels, full = walk(chances, n_members, threshold, RATE, slack)
    assert_within_limits(labels, full)
    assert (labels != full).any()


@pytest.mark.parametrize("shape", [(200, 200), (8, 8), (1, 1), (6, 14)])
def test_the_slack_that_far_rows_give_is_never_overdrawn(shape):
    chances = np.random.default_rng(1).dirichlet(shape, 20_000)
    slack = slack_from(chances[:2000], 200, 0.5)
    assert_within_limits(*walk(chances, 200, 0.5, RATE, slack))
    assert (slack.max() > 1) == (shape in [(1, 1), (6, 14)])


def test_a_forest_learns_all_rows_and_its_training_rows_do_not_fool_it():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6300, 20)), rng.integers(0, 2, 300)
    pool = ExtraTreesClassifier(60, random_state=0)
    fresh = EarlyExitClassifier(pool, random_state=0).fit(X[:300], y)
    full = pool.fit(X[:300], y).predict(X[300:])
    assert_array_equal(fresh.estimator_.predict(X[300:]), full)
    assert_within_limits(fresh.predict(X[300:]), full, 0.005)
    frozen = early(pool, X[:300], max_disagreement=0.005)
    assert_array_equal(frozen.n_members_asked(X), fresh.n_members_asked(X))


def test_a_warm_started_forest_is_not_judged_by_its_first_batch():
    X, y, rows, new = data()
    pool = RandomForestClassifier(15, warm_start=True, random_state=0).fit(X, 1 - y)
    pool.set_params(n_estimators=60).fit(X, y)
    assert_within_limits(early(pool, rows).predict(new), pool.predict(new))


class Counting(LogisticRegression):
    def predict_proba(self, X):
        self.n_asked += len(X)
        return super().predict_proba(X)


def test_members_get_only_undecided_rows_and_cheap_ones_come_first():
    X, y, rows, new = data()
    models = {f"m{i}": Counting().fit(X[i::4], y[i::4]) for i in range(4)}
    for member in models.values():
        member.n_asked = 0
    costs = {"m3": 50, "m2": 1, "m1": 9, "m0": 200}
    model = EarlyExitClassifier(list(models.items()), costs=costs).fit(rows)
    for member in models.values():
        member.n_asked = 0
    asked = model.n_members_asked(new)
    counts = [models[name].n_asked for name in sorted(costs, key=costs.get)]
    assert counts == [np.sum(asked > step) for step in range(4)]
    assert counts[-1] < 0.2 * len(new)


@pytest.mark.parametrize("n_rare", [3, 40])
def test_a_rare_class_that_the_cheap_member_cannot_see_is_kept(n_rare):
    def draw(n_common, n_rare):
        y = np.repeat([0, 1], [n_common, n_rare])
        return rng.normal(size=(len(y), 2)) + np.outer(y, [0.5, 8]), y

    rng = np.random.default_rng(0)
    X, y = draw(300, 10)
    blind = make_pipeline(
        FrozenEstimator(StandardScaler().fit(X * [1, 1e6])), Counting()
    )
    blind[-1].fit(blind[0].transform(X), y).n_asked = 0
    pool = [blind, GaussianNB().fit(X, y), LinearDiscriminantAnalysis().fit(X, y)]
    model = EarlyExitClassifier(pool, max_disagreement=RATE, costs=[1, 20, 20])
    new = draw(0, 500)[0]
    assert_within_limits(
        model.fit(draw(3000, n_rare)[0]).predict(new), get_members(pool).predict(new)
    )


def test_a_booster_without_fresh_rows_asks_every_round():
    X, y, rows, new = data()
    pool = clone(LGBM).set_params(num_leaves=16).fit(X, y)
    with pytest.warns(UserWarning, match="first tree as its training rows did"):
        seen = early(pool, X)
    with pytest.warns(UserWarning, match="needs 114 rows.*only 113"):
        few = early(pool, rows[:113])
    with pytest.warns(UserWarning, match="a quarter of 400 rows is too few"):
        fresh = EarlyExitClassifier(pool, max_disagreement=RATE).fit(X, y)
    for model in (seen, few, fresh):
        assert set(model.n_members_asked(new)) == {30}
        assert_array_equal(model.predict_proba(new), pool.predict_proba(new))


def test_a_fresh_booster_plans_on_held_out_rows_of_a_frame_with_text_and_gaps():
    X, y = make_classification(4000, 5, random_state=0)
    frame = pd.DataFrame(X).add_prefix("x").mask(X > 2)
    frame["x0"] = pd.cut(frame["x0"], 5, labels=list("abcde"))
    labels = np.array(["no", "yes"])[y]
    model = EarlyExitClassifier(LGBM, max_disagreement=RATE, random_state=0)
    model.fit(frame[:1200], labels[:1200])
    assert get_members(model.estimator_).booster.trees[0].cover.sum() == 900
    new = frame[1200:]
    assert_within_limits(model.predict(new), model.estimator_.predict(new))
    assert model.n_members_asked(new).mean() < 10
    alone = [model.predict_proba(new[i : i + 1])[0] for i in range(5)]
    assert_allclose(alone, model.predict_proba(new)[:5])


def test_a_native_booster_survives_cloning():
    X, y, rows, new = data()
    native = clone(LGBM).fit(X, y).booster_
    model = clone(EarlyExitClassifier(native, max_disagreement=RATE)).fit(rows)
    assert_within_limits(model.predict(new), (native.predict(new) > 0.5) * 1)
    assert model.n_members_asked(new).mean() < 15


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"estimator": RandomForestRegressor()}, ValueError, "holds regressors"),
        ({"estimator": GaussianNB()}, TypeError, "not an ensemble"),
        ({"max_disagreement": 5}, ValueError, "max_disagreement must"),
        ({"estimator": VotingClassifier(NAMED), "costs": [1]}, ValueError, "the 4 mem"),
    ],
)
def test_bad_arguments_are_refused(options, error, cause):
    with pytest.raises(error, match=cause):
        EarlyExitClassifier(**options).fit(*data()[:2])


@pytest.mark.parametrize("n_rare", [0, 2])
def test_a_booster_keeps_a_class_that_no_row_to_plan_on_comes_near(n_rare):
    def draw(*counts):
        y = np.repeat([0, 1, 2], counts)
        return rng.normal(size=(len(y), 2)) + np.array([[0, 0], [4, 0], [0, 20]])[y], y

    rng = np.random.default_rng(0)
    pool = GradientBoostingClassifier(n_estimators=30, random_state=0).fit(
        *draw(300, 300, 4)
    )
    with pytest.warns(UserWarning, match=r"validation rows are predicted as \[2\]"):
        model = early(pool, draw(500, 500, n_rare)[0])
    new = draw(0, 0, 200)[0]
    assert_array_equal(model.predict(new), pool.predict(new))


def test_some_training_rows_of_a_vote_are_recognised_without_their_labels():
    X, y = make_classification(2000, flip_y=0.3, random_state=0)
    deep = [
        DecisionTreeClassifier(random_state=0),
        ExtraTreesClassifier(10, random_state=0),
    ]
    named = [*zip(["tree", "forest"], deep, strict=True), *NAMED[:3]]
    pool = VotingClassifier(named).fit(X[:1000], y[:1000])
    with pytest.warns(UserWarning, match="one-row leaves"):
        model = early(pool, X[:300])
    assert_array_equal(model.predict(X[1000:]), pool.predict(X[1000:]))
    early(pool, X[1000:])  # New rows give no warning.


def test_a_threshold_around_a_frozen_pool_needs_no_labels():
    X, y, rows, new = data()
    pool = cut(FrozenEstimator(clone(FOREST).fit(X, y)), 0.3)
    model = EarlyExitClassifier(pool, max_disagreement=RATE).fit(rows)
    assert_within_limits(model.predict(new), pool.fit(X, y).predict(new))
