import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
    TunedThresholdClassifierCV,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity.ensemble import PoolClassifier
from skdiversity.members import (
    diversity,
    get_members,
    out_of_bag_mask,
    predict_members,
    predict_members_proba,
)
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
    kappa_error_front,
    kappa_pruning,
    select_members,
)
from tests.pools import FAMILIES, digits, fitted, forest, tree

X, y, X_test, y_test = digits()
SELECTORS = [KappaPruner, ParetoKappaErrorSelector, OverproduceAndSelect]


def frozen(family):
    return FrozenEstimator(fitted(family))


def naive_forward_brier(probas, truth, size, weights=None):
    chosen = []
    for _ in range(size):
        losses = [
            np.inf
            if j in chosen
            else np.average(
                ((probas[:, [*chosen, j]].mean(axis=1) - truth) ** 2).sum(axis=1),
                weights=weights,
            )
            for j in range(probas.shape[1])
        ]
        chosen.append(int(np.argmin(losses)))
    return chosen


class CountingForest(RandomForestClassifier):
    fits = 0

    def fit(self, X, y, sample_weight=None):
        CountingForest.fits += 1
        self.n_rows_ = len(y)
        return super().fit(X, y, sample_weight)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("selector", SELECTORS)
def test_keeping_all_members_reproduces_the_parent(selector, family):
    parent = fitted(family)
    kept = selector(frozen(family), 1.0).fit(X_test, y_test)
    assert sorted(kept.selected_) == list(range(kept.pool_size_))
    assert_array_equal(kept.predict(X_test), parent.predict(X_test))
    if hasattr(parent, "predict_proba"):
        assert_allclose(kept.predict_proba(X_test), parent.predict_proba(X_test))
    outputs = predict_members(parent, X_test)[:, kept.selected_]
    assert_array_equal(kept.predict_members(X_test), outputs)


def test_indices_on_string_labels_and_weights_against_a_naive_search():
    pool = fitted("shallow forest")
    probas = np.stack(
        [t.predict_proba(X_test.values) for t in pool.estimators_], axis=1
    )
    weights = np.where(y_test == "two", 9.0, 1.0)
    truth = y_test[:, None] == pool.classes_
    for w in (None, weights):
        selector = OverproduceAndSelect(FrozenEstimator(pool), 4).fit(X_test, y_test, w)
        assert selector.selected_.tolist() == naive_forward_brier(probas, truth, 4, w)
        assert selector.estimators_ == [pool.estimators_[i] for i in selector.selected_]


def test_selectors_pick_what_their_functions_pick():
    outputs = predict_members(fitted("forest"), X_test)
    pruner = KappaPruner(frozen("forest"), 5).fit(X_test, y_test)
    assert set(pruner.selected_) == set(kappa_pruning(outputs, 5))
    for frontier in ("pareto", "hull"):
        front = ParetoKappaErrorSelector(frozen("forest"), frontier=frontier)
        expected = kappa_error_front(y_test, outputs, frontier=frontier)
        assert_array_equal(front.fit(X_test, y_test).selected_, expected)


def test_each_way_to_say_which_rows_select():
    def picks(pool, X, y, **options):
        return select_members(y, predict_members(pool, X), 4, **options)

    selector = OverproduceAndSelect(forest(), 4)
    whole = fitted("forest")
    assert_array_equal(selector.fit(X, y).selected_, picks(whole, X, y))
    selector.fit(X, y, X_val=X_test, y_val=y_test)
    assert_array_equal(selector.selected_, picks(whole, X_test, y_test))
    selector.set_params(validation="oob").fit(X, y)
    mask = out_of_bag_mask(whole, X, y)
    assert_array_equal(selector.selected_, picks(whole, X, y, mask=mask))
    selector.set_params(validation=PredefinedSplit([-1] * 300 + [0] * 200)).fit(X, y)
    part = forest().fit(X[:300], y[:300])
    assert_array_equal(selector.selected_, picks(part, X[300:], y[300:]))


@pytest.mark.parametrize(
    ("bootstrap", "validation", "n_rows"),
    [(True, "auto", 500), (False, "auto", 375), (True, 0.4, 300)],
)
def test_rows_that_the_pool_learns_from(bootstrap, validation, n_rows):
    pool = CountingForest(6, bootstrap=bootstrap)
    pruner = KappaPruner(pool, 2, validation=validation).fit(X, y)
    assert pruner.to_sklearn().n_rows_ == n_rows
    assert not hasattr(pool, "estimators_")


def test_a_hold_out_keeps_groups_together_and_rare_classes_in():
    groups = np.arange(len(y)) // 125
    pruner = KappaPruner(CountingForest(6), 2, validation=0.3, random_state=0)
    assert pruner.fit(X, y, groups=groups).to_sklearn().n_rows_ == 250
    rare = np.where(np.arange(len(y)) == 7, "rare", y)
    assert "rare" in pruner.set_params(validation=0.9).fit(X, rare).classes_


def test_perfect_members_on_training_rows_are_refused():
    with pytest.raises(ValueError, match=r"look alike.*validation='auto'"):
        KappaPruner(FAMILIES["extra trees"], 3, validation="train").fit(X, y)


def test_a_vote_with_a_member_that_memorises_is_refused_on_training_rows():
    pool = PoolClassifier([("forest", forest(3)), ("stump", tree(1))])
    with pytest.raises(ValueError, match=r"overfits most.*validation='auto'"):
        OverproduceAndSelect(pool, 1, validation="train").fit(X, y)


def test_perfect_members_on_fresh_rows_are_not_refused():
    rows, labels = np.c_[[0, 1] * 20], [0, 1] * 20
    with pytest.warns(UserWarning, match="look alike.*more rows"):
        KappaPruner([tree(1).fit(rows, labels)] * 3, 2).fit(rows[:6], labels[:6])


@pytest.mark.parametrize("family", ["forest", "adaboost", "bagging", "balanced forest"])
def test_a_frozen_pool_is_unchanged(family):
    before = joblib.hash(fitted(family))
    selector = OverproduceAndSelect(frozen(family), 2).fit(X_test, y_test)
    selector.to_sklearn().fit(X_test, y_test)
    assert joblib.hash(fitted(family)) == before
    assert len(fitted(family).estimators_) > 2


@pytest.mark.parametrize("family", ["forest", "balanced forest", "our bagging"])
def test_dropped_members_are_not_stored(family):
    pool = clone(FAMILIES[family]).set_params(n_estimators=40)
    small = KappaPruner(pool, 4, validation="train").fit(X, y)
    small.predict(X)
    assert len(pickle.dumps(small)) < 0.2 * len(pickle.dumps(pool.fit(X, y)))


def test_weights_and_combiners():
    boosting = fitted("adaboost")
    pruner = KappaPruner(frozen("adaboost"), 5, refine=None).fit(X_test, y_test)
    assert_array_equal(pruner.weights_, boosting.estimator_weights_[pruner.selected_])
    pruner.set_params(combiner="max").fit(X_test, y_test)
    support = predict_members_proba(boosting, X)[:, pruner.selected_].max(axis=1)
    assert_allclose(pruner.predict_proba(X), support / support.sum(axis=1)[:, None])


def test_a_member_chosen_twice_weighs_double():
    pool = frozen("shallow forest")
    probas = predict_members_proba(pool, X_test)
    picks = select_members(y_test, probas, 10, search="replacement")
    selector = OverproduceAndSelect(pool, 10, search="replacement").fit(X_test, y_test)
    assert selector.weights_.max() > 1
    assert_array_equal(selector.weights_, np.bincount(picks)[selector.selected_])
    assert_allclose(selector.predict_proba(X_test), probas[:, picks].mean(axis=1))


def test_a_pruned_stack_refits_its_final_estimator():
    selector = OverproduceAndSelect(frozen("stacking"), 2).fit(X_test, y_test)
    kept = [fitted("stacking").estimators_[i] for i in sorted(selector.selected_)]
    features = np.hstack([member.predict_proba(X_test) for member in kept])
    expected = LogisticRegression().fit(features, y_test).predict_proba(features)
    assert_allclose(selector.predict_proba(X_test), expected, atol=1e-9)
    assert fitted("stacking").final_estimator_.n_features_in_ == 4 * 5


def test_kl_pruning_reads_the_boosting_distributions():
    boosting = fitted("our boosting")
    selector = OverproduceAndSelect(FAMILIES["our boosting"], 4, search="kl").fit(X, y)
    expected = select_members(
        y,
        boosting.predict_members(X),
        4,
        search="kl",
        distributions=boosting.sample_distributions_,
    )
    assert_array_equal(selector.selected_, expected)


def test_selection_by_genotype_on_a_plain_pool():
    pool = PoolClassifier([(f"d{depth}", tree(depth)) for depth in (5, 6, 7, 12)])
    selector = OverproduceAndSelect(pool, 2, search="genotype", random_state=0)
    selector.set_params(search_params={"quantile": 0.0}).fit(X, y)
    depths = [member.max_depth for member in selector.estimators_]
    assert depths[1] == (5 if depths[0] == 12 else 12)  # the farthest from the first


def test_auto_size_scores_on_rows_that_the_pool_has_not_seen():
    selector = KappaPruner(CountingForest(20), "auto", random_state=0).fit(X, y)
    assert selector.to_sklearn().n_rows_ == 400
    assert selector.size_search_["pool_accuracy"] < 0.99


@pytest.mark.parametrize("family", ["extra trees", "soft voting", "stacking"])
@pytest.mark.parametrize("size", ["auto", 2])
def test_training_rows_that_would_mislead_are_refused_in_any_order(family, size):
    with pytest.raises(ValueError, match=r"members' training rows.*X_val"):
        KappaPruner(frozen(family), size).fit(X[::-1], y[::-1])
    with pytest.raises(ValueError, match="members' training rows"):
        KappaPruner(frozen(family), size).fit(X_test, y_test, X_val=X, y_val=y)
    KappaPruner(frozen(family), size).fit(X, y, X_val=X_test, y_val=y_test)
    KappaPruner(frozen(family), size).fit(X_test, y_test)


@pytest.mark.parametrize("family", ["forest", "pipeline"])
def test_a_stand_in_chooses_the_size_of_a_frozen_forest_on_its_training_rows(family):
    pool = frozen(family)
    if family == "pipeline":
        pool = make_pipeline(*(FrozenEstimator(fitted(family)[i]) for i in (0, 2)))
    pruner = KappaPruner(pool, "auto", tolerance=0.1, random_state=0).fit(X, y)
    assert pruner.size_search_["pool_accuracy"] < 0.97 < pool.score(X, y)
    assert 1 < len(pruner.estimators_) < 12
    assert set(pruner.estimators_) < set(get_members(pool).estimators)


@pytest.mark.parametrize("validation", ["auto", 0.3])
def test_memory_fits_the_pool_once_a_fold(tmp_path, validation):
    selector = OverproduceAndSelect(
        CountingForest(8), validation=validation, memory=str(tmp_path), random_state=0
    )
    grid = {"n_members": [2, 4], "criterion": ["accuracy", "brier"]}
    CountingForest.fits = 0
    GridSearchCV(selector, grid, cv=2, refit=False, error_score="raise").fit(X, y)
    assert CountingForest.fits == 2


@pytest.mark.parametrize("selector", SELECTORS)
def test_as_a_middle_step(selector):
    model = make_pipeline(selector(forest(), 2), LogisticRegression())
    model.set_output(transform="pandas").fit(X, y)
    features = model[0].transform(X_test)
    member = model[0].selected_[1]
    column = f"{selector.__name__.lower()}_{member}_two"
    expected = predict_members_proba(fitted("forest"), X_test)[:, member, 3]
    assert_array_equal(features[column], expected)
    assert features.shape == (len(X_test), 10)
    assert model.score(X_test, y_test) > 0.6


def test_transform_of_labels_and_of_two_classes():
    pruner = KappaPruner(FAMILIES["bagging of votes"], 3).fit(X, y)
    codes = pruner.transform(X).astype(int)
    assert_array_equal(pruner.classes_[codes], pruner.predict_members(X))
    pruner = KappaPruner(forest(), 3).fit(X, y == "two")
    assert_array_equal(pruner.transform(X), pruner.predict_members_proba(X)[:, :, 1])
    assert len(pruner.get_feature_names_out()) == 3


def test_x_val_and_weights_through_a_pipeline_with_routing():
    weights = np.arange(len(y)) % 3 + 1.0
    scaler = StandardScaler().fit(X)
    selector = OverproduceAndSelect(FAMILIES["adaboost"], 4)
    expected = clone(selector).fit(
        scaler.transform(X), y, weights, X_val=scaler.transform(X_test), y_val=y_test
    )
    with config_context(enable_metadata_routing=True):
        selector.set_fit_request(X_val=True, y_val=True, sample_weight=True)
        steps = [
            ("scale", scaler.set_fit_request(sample_weight=False)),
            ("cut", selector),
        ]
        model = Pipeline(steps, transform_input=["X_val"])
        model.fit(X, y, X_val=X_test, y_val=y_test, sample_weight=weights)
    assert_array_equal(selector.weights_, expected.weights_)


def test_weights_reach_a_pipeline_pool():
    weights = np.where(y == "two", 0.0, 1.0)
    pruner = KappaPruner(FAMILIES["pipeline"], 3).fit(X, y, weights)
    assert "two" not in pruner.predict(X)


def test_columns_are_checked_even_if_the_frozen_pool_has_no_names():
    pool = FrozenEstimator(forest().fit(X.values, y))
    with pytest.warns(UserWarning, match="feature names"):
        pruner = KappaPruner(pool, 3).fit(X_test, y_test)
    with pytest.raises(ValueError, match="same order"):
        pruner.predict(X[X.columns[::-1]])
    with pytest.raises(ValueError, match="same order"):
        diversity(pruner, X[X.columns[::-1]], y)


def test_one_member_that_memorised_the_selecting_rows_is_refused():
    models = [tree(depth).fit(X, y) for depth in (2, 3, 3, 4, None)]
    with pytest.raises(ValueError, match="member that overfits most"):
        OverproduceAndSelect(models, 2).fit(X, y)
    mixed = PoolClassifier([("old", FrozenEstimator(models[-1])), ("new", tree())])
    with pytest.raises(ValueError, match="member that overfits most"):
        OverproduceAndSelect(mixed, 1).fit(X, y)


def test_kl_pruning_never_replays_boosting_on_other_rows():
    with pytest.raises(ValueError, match="training rows"):
        OverproduceAndSelect(frozen("adaboost"), 4, search="kl").fit(X_test, y_test)
    selector = OverproduceAndSelect(frozen("our boosting"), 4, search="kl")
    on_training_rows = selector.fit(X, y).selected_
    assert_array_equal(selector.fit(X_test, y_test).selected_, on_training_rows)


def test_auto_size_keeps_the_combiner_with_the_whole_pool():
    pair = [tree(depth).fit(X, y) for depth in (2, 3)]
    pruner = KappaPruner(pair, "auto", combiner="min").fit(X_test, y_test)
    assert (get_members(pruner).rule, len(pruner.estimators_)) == ("min", 2)


def test_a_tuned_threshold_is_a_member_and_not_a_search():
    options = {"cv": "prefit", "refit": False}
    models = [tree(depth).fit(X, y == "two") for depth in (2, 3)]
    models[1] = TunedThresholdClassifierCV(models[1], **options).fit(X, y == "two")
    assert len(KappaPruner(models, 2).fit(X_test, y_test == "two").estimators_) == 2


def test_refitting_a_frozen_pipeline_later_leaves_the_selector_alone():
    pipeline = clone(FAMILIES["pipeline"]).fit(X, y)
    pruner = KappaPruner(FrozenEstimator(pipeline), 3).fit(X_test, y_test)
    before = pruner.predict(X_test)
    pipeline.fit(X * 9 + 50, y)
    assert_array_equal(pruner.predict(X_test), before)


def test_groups_reach_a_search_and_a_hold_out_loses_no_class():
    groups = np.arange(len(y)) % 4
    rare = np.where(np.isin(np.arange(len(y)), [0, 4]), "rare", y)
    for seed in range(6):
        pruner = KappaPruner(forest(4), 2, validation=0.5, random_state=seed)
        assert "rare" in pruner.fit(X, rare, groups=groups).classes_
    search = GridSearchCV(forest(4), {}, cv=GroupKFold(2))
    assert KappaPruner(search, 2).fit(X, y, groups=groups).pool_size_ == 4


def test_a_pool_of_frozen_models_selects_on_all_the_rows():
    models = [
        (str(depth), FrozenEstimator(tree(depth).fit(X, y))) for depth in range(2, 9)
    ]
    expected = OverproduceAndSelect(models, 4).fit(X_test, y_test).selected_
    for seed in range(3):
        selector = OverproduceAndSelect(PoolClassifier(models), 4, random_state=seed)
        assert_array_equal(selector.fit(X_test, y_test).selected_, expected)


@pytest.mark.parametrize("selector", SELECTORS)
def test_a_path_is_what_each_size_gives_alone(selector):
    model = selector(CountingForest(8), "auto", random_state=0).fit(X, y)
    before, CountingForest.fits = joblib.hash(model), 0
    path = model.fit_path(X, y, [5, 0.25, 9], X_val=X_test, y_val=y_test)
    assert (list(path), CountingForest.fits) == ([2, 5], 1)
    assert joblib.hash(model) == before
    for size, kept in path.items():
        alone = clone(model).set_params(n_members=size)
        alone.fit(X, y, X_val=X_test, y_val=y_test)
        assert vars(kept).keys() == vars(alone).keys()
        assert kept.n_members == size
        assert_array_equal(kept.predict_proba(X), alone.predict_proba(X))


@pytest.mark.parametrize("sizes", [3, [0], [1.5], ["auto"]])
def test_a_bad_path_is_refused_before_the_pool_is_fitted(sizes):
    CountingForest.fits = 0
    with pytest.raises(ValueError, match=r"size|out of range"):
        KappaPruner(CountingForest(8)).fit_path(X, y, sizes)
    assert CountingForest.fits == 0


def test_routing_withholds_weights_and_takes_groups_to_a_nested_search():
    weights, groups = np.where(y == "two", 0.0, 1.0), np.arange(len(y)) % 4
    with config_context(enable_metadata_routing=True):
        pool = forest(4).set_fit_request(sample_weight=False)
        assert "two" in KappaPruner(pool, 4).fit(X, y, weights).predict(X)
        search = make_pipeline(GridSearchCV(forest(4), {}, cv=GroupKFold(2)))
        pruner = KappaPruner(search, 2, validation=0.25)
        outer = GridSearchCV(pruner, {}, cv=GroupKFold(4), error_score="raise")
        assert outer.fit(X, y, groups=groups).best_estimator_.pool_size_ == 4


def test_verbose(capsys):
    OverproduceAndSelect(forest(), 3, verbose=1).fit(X, y)
    assert "Kept 3 of 12" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"n_members": 13}, ValueError, "pool of 12"),
        ({"n_members": 1}, ValueError, "from 2 to 12"),
        ({"n_members": 1.5}, ValueError, "fraction"),
        ({"n_members": None}, ValueError, "n_members=None"),
        ({"n_members": "best"}, ValueError, "'auto'"),
        ({"validation": "test"}, ValueError, "'oob'"),
        ({"validation": 5.0}, ValueError, "fraction of rows"),
        ({"validation": KFold(3)}, ValueError, "exactly one split"),
        ({"combiner": "sum"}, ValueError, "'mean'"),
        ({"estimator": tree()}, TypeError, "not an ensemble"),
        ({"estimator": forest(1)}, ValueError, "at least two"),
        ({"estimator": FrozenEstimator(forest())}, NotFittedError, "not fitted"),
        ({"estimator": [tree(), tree()]}, NotFittedError, "FrozenEstimator"),
        (
            {"estimator": FAMILIES["extra trees"], "validation": "oob"},
            ValueError,
            "out-of-bag",
        ),
        (
            {"estimator": FrozenEstimator(forest().fit(X, np.arange(500) % 5))},
            ValueError,
            "labels that the pool was fitted on",
        ),
    ],
)
def test_bad_settings_leave_the_last_fit_alone(options, error, message):
    pruner = KappaPruner(forest(), 3).fit(X, y)
    before = pruner.predict_proba(X_test)
    with pytest.raises(error, match=message):
        pruner.set_params(**options).fit(
            X.iloc[:, ::-1] if "n_members" in options else X, y
        )
    assert_array_equal(pruner.predict_proba(X_test), before)


def test_bad_validation_rows():
    with pytest.raises(ValueError, match="go together"):
        KappaPruner().fit(X, y, X_val=X_test)
    with pytest.raises(ValueError, match="both specify"):
        KappaPruner(validation=0.2).fit(X, y, X_val=X_test, y_val=y_test)
    with pytest.raises(ValueError, match="y_val holds"):
        KappaPruner(forest()).fit(X, y, X_val=X_test, y_val=np.arange(len(y_test)) % 5)
