"""The rounds of gradient boosting as members, in wrappers, measures and selectors."""

import pickle

import catboost
import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags

from skdiversity.members import (
    diversity,
    get_members,
    predict_members,
    predict_members_proba,
    to_native,
    to_sklearn,
)
from skdiversity.members._adapters import selects_on_training_rows
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import DynamicSelector, KappaPruner, OverproduceAndSelect
from tests.boosters import (
    CASES,
    FRAME,
    PAIRS,
    TEXT,
    THREE,
    TWO,
    VALUES,
    WORDS,
    C,
    R,
    X,
    cat,
    fitted,
    gb,
    hist,
    lgbm,
    lgbm_native,
    own_prediction,
    own_raw,
    reloaded,
    xgb,
    xgb_native,
)

pytestmark = pytest.mark.filterwarnings("ignore:The . kept members score")
CLOSE = {"rtol": 2e-5, "atol": 2e-5}
NATIVE = [name for name in CASES if "native" in name]


def after(model, rows, n_rounds):
    """Return the library's own raw score after its first rounds."""
    if isinstance(model, lightgbm.LGBMModel):
        return model.predict(rows, raw_score=True, num_iteration=n_rounds)
    if isinstance(model, xgboost.XGBModel):
        return model.predict(rows, output_margin=True, iteration_range=(0, n_rounds))
    if isinstance(model, catboost.CatBoost):
        return model.predict(rows, prediction_type="RawFormulaVal", ntree_end=n_rounds)
    staged = getattr(model, "staged_decision_function", model.staged_predict)
    return list(staged(rows))[n_rounds - 1].squeeze()


@pytest.mark.parametrize("name", CASES)
def test_the_ensemble_predicts_as_its_library_does(name):
    (model, rows), y = fitted(name), CASES[name].y
    members = pickle.loads(pickle.dumps(get_members(FrozenEstimator(model))))
    assert members.boosting == "gradient"
    assert members.has_proba != members.is_regression
    raw = own_raw(model, rows)
    assert_allclose(members.decision_function(rows), raw.squeeze(), 0, 1e-14)
    if members.is_regression:
        assert y.dtype.kind == "f"
        assert_array_equal(members.predict(rows), own_prediction(model, rows))
        return
    assert_array_equal(members.classes, np.unique(y))
    codes = raw.argmax(axis=1) if raw.shape[1] > 1 else (raw[:, 0] > 0) * 1
    assert_array_equal(members.predict(rows), np.unique(y)[codes])
    assert members.combines_proba == ("custom" not in name)
    if members.combines_proba:
        expected = own_prediction(model, rows).reshape(len(y), -1)
        found = members.predict_proba(rows)
        assert found.shape == (len(y), len(members.classes))
        assert_array_equal(found[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize("name", CASES)
def test_taken_rounds_are_as_they_were(name):
    model, rows = fitted(name)
    members = get_members(model)
    outputs = members.predict_members(rows)
    kept = pickle.loads(pickle.dumps(members.take([3, 1, 2, 3])))
    for some, columns in (kept, [3, 1, 2]), (kept.take([2, 0]), [2, 3]):
        assert some.names == [*map(str, columns)]
        if members.is_regression:
            assert_allclose(some.predict_members(rows), outputs[:, columns], atol=1e-6)
            added = np.einsum("rj...,j->r...", outputs[:, columns], some.counts)
            expected = members.booster.offset + added.reshape(len(added), -1)
            assert_allclose(own_raw(to_sklearn(some), rows), expected, **CLOSE)
        else:
            assert_array_equal(some.predict_members(rows), outputs[:, columns])
    assert len(pickle.dumps(members.take([1]))) < len(pickle.dumps(members))


@pytest.mark.parametrize("make", [lgbm, xgb, cat, gb, hist])
def test_a_regressors_round_gives_its_step_and_the_initial_score_stays(make):
    model = make(R).fit(X, VALUES)
    step = after(model, X, 5) - after(model, X, 4)
    assert_allclose(predict_members(model, X)[:, 4], step, **CLOSE)
    alone = get_members(model).take([4])
    assert_allclose(alone.predict(X), VALUES.mean() + step, **CLOSE)


@pytest.mark.parametrize("y", [TWO, WORDS], ids=["two", "three"])
@pytest.mark.parametrize("make", [lgbm, cat, gb, hist])  # XGBoost's cover is no count
def test_a_round_votes_for_the_class_whose_centred_score_it_raises_most(make, y):
    model = make(C).fit(X, y)
    step = after(model, X, 5) - after(model, X, 4)
    step -= step.mean(axis=0)
    expected = np.unique(y)[step.argmax(axis=1) if step.ndim > 1 else (step > 0) * 1]
    assert_array_equal(predict_members(model, X)[:, 4], expected)
    assert_array_equal(predict_members(model, X[:1])[:, 4], expected[:1])
    logits = step if step.ndim > 1 else np.column_stack([0 * step, step])
    found = predict_members_proba(model, X)[:, 4]
    assert_allclose(found, softmax(logits, axis=1), atol=1e-3)


@pytest.mark.filterwarnings("ignore:The argument .eval_set")
def test_early_stopping_is_honoured_and_leaves_no_trace():
    model = fitted("xgb-stopped")[0]
    n_used = model.best_iteration + 1
    assert len(get_members(model)) == n_used < model.get_booster().num_boosted_rounds()
    assert_array_equal(own_prediction(to_native(model), X), model.predict(X))
    small = to_sklearn(get_members(model).take([0, 2]))
    assert small.n_estimators == small.get_booster().num_boosted_rounds() == 2
    assert not hasattr(small, "best_iteration")
    assert not hasattr(small, "evals_result_")

    model = fitted("lgbm-native-stopped")[0]
    assert len(get_members(model)) == model.best_iteration < model.current_iteration()
    assert_array_equal(to_sklearn(model).predict(X), model.predict(X))
    model = lgbm(R, early_stopping_round=2, num_iterations=30)
    model.fit(X, VALUES, eval_set=[(X[:99], VALUES[:99])])
    small = to_sklearn(get_members(model).take([0, 2]))
    assert small.n_estimators == small.n_iter_ == small.num_iterations == 2
    assert (small.evals_result_, small.best_score_, small.best_iteration_) == (
        {},
        {},
        0,
    )
    assert (model.num_iterations, len(model.evals_result_)) == (30, 1)

    small = to_sklearn(get_members(fitted("cat-stopped")[0]).take([0, 2]))
    assert small.get_params()["n_estimators"] == small.tree_count_ == 2
    assert (small.best_iteration_, small.evals_result_) == (None, {})


def test_scikit_learns_boosters_forget_their_history_and_can_train_on():
    model, rows = fitted("gb-words")
    small = to_sklearn(get_members(model).take([0, 2]))
    assert not hasattr(small, "oob_scores_")
    assert np.isnan(small.train_score_).tolist() == [True, True]
    small.set_params(n_estimators=4, warm_start=True).fit(rows, WORDS)
    assert small.n_estimators_ == 4
    model, rows = fitted("hist-two")
    small = to_sklearn(get_members(model).take([0, 2]))
    assert small.max_iter == small.n_iter_ == 2
    assert len(small.validation_score_) == 0 < len(model.validation_score_)


@pytest.mark.parametrize("name", NATIVE)
def test_a_native_booster_is_a_fitted_pool(name, tmp_path):
    (model, rows), y = fitted(name), CASES[name].y
    regression = y.dtype.kind == "f"
    for pool in model, FrozenEstimator(reloaded(model, tmp_path)):
        selector = clone((OverproduceAndSelect if regression else KappaPruner)(pool, 3))
        assert is_regressor(selector) == regression != is_classifier(selector)
        tags = get_tags(selector).input_tags
        assert tags.allow_nan
        assert tags.sparse
        native = selector.fit(rows, y).to_native()
        assert selector.pool_size_ == len(get_members(model))
        assert type(native) is type(model)
        assert len(get_members(native)) == 3
        own = selector.predict(rows) if regression else selector.predict_proba(rows)
        expected = own_prediction(native, rows).reshape(len(y), -1)
        assert_allclose(own.reshape(len(y), -1)[:, -expected.shape[1] :], expected)


@pytest.mark.parametrize("make", [lgbm, xgb, cat, gb, hist])
def test_a_selector_fits_a_booster_and_exports_its_class(make):
    assert selects_on_training_rows(make(C))
    pruner = KappaPruner(make(C), 4).fit(X, THREE)
    small = pruner.to_sklearn()
    assert type(small) is type(make(C))
    assert len(get_members(small)) == len(pruner.estimators_) == 4
    assert_array_equal(small.predict_proba(X), pruner.predict_proba(X))


def test_native_boosters_predict_in_the_units_of_y():
    model = xgb_native(objective="multi:softmax", num_class=3)(X, THREE)
    assert_array_equal(get_members(model).predict(X), own_prediction(model, X))
    assert_allclose(
        get_members(model).predict_proba(X), softmax(own_raw(model, X), 1), **CLOSE
    )
    settings = cat(R, loss_function="Poisson", learning_rate=0.01).get_params()
    model = catboost.CatBoost(settings).fit(X, VALUES / 50)
    assert_allclose(get_members(model).predict(X), np.exp(model.predict(X)))


def test_constraints_that_a_file_lost_can_be_stated_again(tmp_path):
    loaded = reloaded(fitted("xgb-native-mono")[0], tmp_path)
    loaded.set_param("monotone_constraints", "(1,0,0,0)")
    assert get_members(loaded).take([1, 2]).booster.is_monotone


def test_wrappers_stay_around_the_booster():
    calibrated = CalibratedClassifierCV(lgbm(C), cv=2, ensemble=False)
    search = GridSearchCV(calibrated, {"method": ["sigmoid"]}, cv=2)
    model = make_pipeline(
        StandardScaler(), FixedThresholdClassifier(search, threshold=0.2)
    )
    members = get_members(model.fit(X, TWO))
    assert_array_equal(members.predict(X), model.predict(X))
    assert_allclose(members.predict_proba(X), model.predict_proba(X))
    kept = members.take([1, 5]).refit(X, TWO)
    small = to_sklearn(kept)
    assert small[-1].estimator.estimator.n_estimators == 2
    assert_array_equal(small.predict(X), kept.predict(X))
    with pytest.raises(ValueError, match=r"StandardScaler, Fixed.*to_sklearn"):
        to_native(kept)
    assert to_native(kept.parent).num_trees() == 2


def test_a_target_transform_applies_to_the_sum_alone():
    model = TransformedTargetRegressor(xgb(R), func=np.log, inverse_func=np.exp)
    members = get_members(model.fit(X, VALUES))
    assert_allclose(members.predict(X), model.predict(X), rtol=1e-6)
    assert_array_equal(members.predict_members(X), predict_members(model.regressor_, X))


def test_another_model_can_stand_in_for_the_members():
    pool = make_pipeline(StandardScaler(), AdaBoostClassifier(n_estimators=9))
    members = get_members(pool.fit(X, WORDS))
    assert members.booster is None
    scaled = pool[0].transform(X)
    model = gb(C, n_estimators=3).fit(scaled, WORDS)
    new = members.with_model(model, [7, 2, 4], ["a", "b", "c"])
    assert (new.names, new.positions.tolist()) == (["a", "b", "c"], [7, 2, 4])
    expected = predict_members(model, scaled)[:, [2, 0, 1]]
    assert_array_equal(new.predict_members(X), expected)
    assert_array_equal(new.take([0]).predict_members(X), expected[:, :1])
    assert_array_equal(to_sklearn(new).predict_proba(X), model.predict_proba(scaled))
    with pytest.raises(ValueError, match="3 members"):
        members.with_model(model, [7, 2, 2])


def test_measures_of_rounds():
    model = fitted("gb-two")[0]
    votes = predict_members(model, X)
    first, second = np.triu_indices(votes.shape[1], 1)
    differ = (votes[:, first] != votes[:, second]).mean()
    assert diversity(model, X, TWO) == pytest.approx(differ)

    model = gb(R).fit(X, VALUES)
    steps = [tree.predict(X) for tree in model.estimators_[:, 0]]
    correlation = np.corrcoef(steps)[first, second].mean()
    assert diversity(model, X) == pytest.approx(correlation)
    scorer = make_diversity_scorer("value_correlation")
    assert scorer(model, X, VALUES) == pytest.approx(-correlation)
    with pytest.raises(ValueError, match=r"no error of its own.*'value_correlation'"):
        diversity(model, X, VALUES, "error_correlation")


@pytest.mark.parametrize("name", ["lgbm-words", "xgb-three", "hist-words"])
def test_categories_and_columns_are_matched_by_name(name):
    members = get_members(fitted(name)[0]).take([0, 3])
    kinds = FRAME["kind"].cat
    recoded = FRAME.assign(kind=kinds.reorder_categories(kinds.categories[::-1]))
    assert_array_equal(members.predict_members(recoded), members.predict_members(FRAME))
    assert_array_equal(members.predict_proba(recoded), members.predict_proba(FRAME))
    if name != "hist-words":  # which finds them
        for ask in members.predict, members.predict_members:
            with pytest.raises(ValueError, match=r"feature.names"):
                ask(FRAME[["b", "a", *FRAME.columns[2:]]])


def test_catboost_drops_the_statistics_that_no_kept_tree_reads():
    rows = TEXT.assign(side=np.arange(240) // 2)
    model = cat(R, cat_features=["kind", "side"], max_ctr_complexity=2, n_estimators=30)
    members = get_members(model.fit(rows, VALUES + rows["side"] % 3))
    for number in range(1, 30, 7):
        kept = members.take([number])
        step = after(model, rows, number + 1) - after(model, rows, number)
        assert_allclose(kept.predict(rows), model.get_scale_and_bias()[1] + step)
        assert len(pickle.dumps(kept)) < 0.7 * len(pickle.dumps(model))


WORDY = TEXT.assign(side=[f"it is {word} here" for word in WORDS])
GROUPS = {"qid": np.arange(240) // 40}
REFUSED = {
    "linear leaves": lambda: lgbm(R, linear_tree=True).fit(X, VALUES),
    "gblinear": lambda: xgb(R, booster="gblinear", max_depth=None).fit(X, VALUES),
    "Ranker is a ranker": lambda: xgb("Ranker").fit(X, THREE, **GROUPS),
    "Booster is a ranker": lambda: xgb("Ranker").fit(X, THREE, **GROUPS).get_booster(),
    "random forest": lambda: lgbm_native(boosting="rf", feature_fraction=0.5)(
        X, VALUES
    ),
    "non-constant init": lambda: gb(R, init=Ridge()).fit(X, VALUES),
    "multilabel": lambda: xgb(C).fit(X, X[:, :2] > 0),
    "text_features": lambda: cat(C, n_estimators=1).fit(
        WORDY, TWO, cat_features=["kind"], text_features=["side"]
    ),
    "several target statistics": lambda: cat(R, loss_function="MultiRMSE").fit(
        TEXT[["kind"]], PAIRS, cat_features=["kind"]
    ),
    "ensemble=False": lambda: CalibratedClassifierCV(gb(C), cv=2).fit(X, TWO),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_is_refused_by_name(cause):
    model = REFUSED[cause]()
    with pytest.raises(TypeError, match=cause):
        get_members(model).take([0])


def test_what_rounds_cannot_do():
    for unfitted in lgbm(C), xgb(C), cat(C), gb(C), hist(C), catboost.CatBoost():
        with pytest.raises(NotFittedError):
            get_members(unfitted)
    with pytest.raises(ValueError, match="are summed"):
        KappaPruner(gb(C), 3, combiner="plurality").fit(X, TWO)
    with pytest.raises(TypeError, match="gradient boosting"):
        DynamicSelector(gb(C)).fit(X, TWO)
    with pytest.raises(ValueError, match="Only gradient boosting"):
        to_native(RandomForestClassifier(2).fit(X, TWO))


@pytest.mark.parametrize("sign", [1, -1])
def test_monotone_constraints_are_inferred_from_an_xgboost_file(sign):
    def loaded(**settings):
        model = xgboost.XGBRegressor(n_estimators=40, max_depth=4, n_jobs=1, **settings)
        saved = model.fit(X, sign * VALUES).get_booster().save_raw("json")
        return xgboost.Booster(model_file=saved)

    assert not get_members(loaded()).booster.is_monotone
    booster = loaded(monotone_constraints=(sign, 0, 0, 0))
    pruned = OverproduceAndSelect(booster, 8, tolerance=1, random_state=0)
    pruned.fit(X + 0.01, sign * VALUES)
    rows = np.repeat(X[:30], 40, axis=0)
    rows[:, 0] = np.tile(np.linspace(-3, 3, 40), 30)
    assert (sign * np.diff(pruned.predict(rows).reshape(30, 40)) >= 0).all()
    assert get_members(booster).booster.is_monotone
    booster.set_param("monotone_constraints", "(0,0,0,0)")
    assert not get_members(booster).booster.is_monotone
