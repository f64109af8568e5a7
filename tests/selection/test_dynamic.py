"""DynamicSelector beside a naive reference, and on the pools and tables of users."""

import pickle
import tracemalloc
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.ensemble import BalancedRandomForestClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_circles, make_classification
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    BaggingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from skdiversity.ensemble import PoolClassifier
from skdiversity.members import predict_members
from skdiversity.selection import DynamicSelector
from skdiversity.selection._dynamic.features import fit_scaling, scale
from skdiversity.selection._dynamic.methods import METHODS
from tests.pools import FAMILIES, digits, fitted
from tests.selection.dynamic_reference import Reference, nearest

pytestmark = pytest.mark.filterwarnings("ignore:(On the validation|.*look alike)")

X, y = make_classification(
    330, 5, n_informative=4, n_redundant=0, n_classes=3, flip_y=0.1, random_state=0
)
X *= [1, 10, 100, 0.1, 1]
TRAIN, VAL, TEST = slice(200), slice(200, 300), slice(300, None)
SCALED = StandardScaler().fit(X[VAL]).transform(X)
POOLS = {
    "votes": RandomForestClassifier(10),
    "probabilities": BaggingClassifier(GaussianNB(), 10, max_samples=30),
    "no probabilities": BaggingClassifier(RidgeClassifier(), 10, max_samples=30),
}


@cache
def pool(kind="votes"):
    return clone(POOLS[kind]).set_params(random_state=0).fit(X[TRAIN], y[TRAIN])


def selector(*args, kind="votes", weights=None, **options):
    model = DynamicSelector(FrozenEstimator(pool(kind)), *args, **options)
    return model.fit(X[VAL], y[VAL], weights)


@cache
def outputs(kind="votes"):
    """Return the members' probabilities and votes on all rows, asked one by one."""
    members = pool(kind).estimators_
    votes = np.column_stack([m.predict(X) for m in members]).astype(int)
    if kind == "no probabilities":
        return np.eye(3)[votes], votes
    return np.stack([m.predict_proba(X) for m in members], axis=1), votes


def expected_weights(method, kind="votes", features=SCALED, weights=None, k=7):
    tables = features, *outputs(kind)
    reference = Reference(*(t[VAL] for t in tables), y[VAL], weights, k)
    rows = zip(*(t[TEST] for t in tables), strict=True)
    return np.array([reference.choose(method, *row) for row in rows])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("kind", "weighted"), [*((kind, False) for kind in POOLS), ("probabilities", True)]
)
def test_methods_match_the_reference(method, kind, weighted):
    weights = 1 + np.arange(100) % 3 if weighted else None
    model = selector(method, kind=kind, weights=weights)
    expected = expected_weights(method, kind, weights=weights)
    assert_allclose(model.member_weights(X[TEST]), expected, atol=1e-12)
    shares = np.einsum("nl,nlc->nc", expected, outputs(kind)[0][TEST])
    assert_allclose(model.predict_proba(X[TEST]), shares, atol=1e-9)
    assert_array_equal(model.predict(X[TEST]), shares.round(9).argmax(axis=1))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


class Said:
    """A model that answers row [i] with the i-th of its labels."""

    classes_ = np.array(["a", "b"])

    def __init__(self, labels):
        self.labels = np.array(list(labels))

    def predict(self, X):
        return self.labels[np.asarray(X)[:, 0].astype(int)]


@pytest.mark.parametrize(
    ("method", "competence", "weights", "label"),
    [
        ("ola", [2 / 3, 1 / 3, 2 / 3], [1, 0, 0], "b"),
        ("lca", [1, 1 / 2, 1], [1, 0, 0], "b"),
        ("knora_e", [0, 1 / 3, 2 / 3], [0, 0, 1], "a"),
        ("knora_u", [2 / 3, 1 / 3, 2 / 3], [0.4, 0.2, 0.4], "a"),
        ("des_p", [2 / 3, 1 / 3, 2 / 3], [0.5, 0, 0.5], "a"),
        ("a_priori", [5 / 11, 6 / 11, 9 / 11], [0, 0, 1], "a"),
        (("features", "streak", "weighted"), [0, 1 / 3, 2 / 3], [0, 1 / 3, 2 / 3], "a"),
    ],
)
def test_by_hand(method, competence, weights, label):
    # Row 0 is asked for. Its neighbours 1, 2, 3 are of the classes a, a, b.
    members = [Said("bbabb"), Said("aabab"), Said("aaaab")]
    model = DynamicSelector(members, method, n_neighbors=3)
    model.fit([[1], [2], [3], [4]], list("aabb"))
    assert_allclose(model.competence([[0]]), [competence])
    assert_allclose(model.member_weights([[0]]), [weights])
    assert model.predict([[0]]).tolist() == [label]


def test_many_members_span_several_words_of_votes():
    forest = RandomForestClassifier(70, random_state=0).fit(X[TRAIN], y[TRAIN])
    model = DynamicSelector(FrozenEstimator(forest), "knop").fit(X[VAL], y[VAL])
    votes = predict_members(forest, X)
    profiles = np.eye(3)[votes].reshape(len(X), -1)
    right = votes[VAL] == y[VAL, None]
    regions = [nearest(profiles[VAL], row, 7)[1] for row in profiles[TEST]]
    assert_allclose(model.competence(X[TEST]), right[regions].mean(axis=1))


@pytest.mark.parametrize("method", ["knora_e", "a_priori"])
def test_of_equally_near_rows_the_earlier_is_taken_in_any_batch(method):
    def coarse(rows):  # a few dozen points, most of them several times
        return rows[:, [0, 4]].round() / 3

    model = selector(method, preprocessor=FunctionTransformer(coarse))
    expected = expected_weights(method, features=coarse(X))
    assert_allclose(model.member_weights(X[TEST]), expected)
    with config_context(working_memory=1e-6):  # a row at a time
        assert_allclose(model.member_weights(X[TEST]), expected)


def test_the_features_and_the_search_can_be_swapped():
    def check(features, **options):
        model = selector(n_neighbors=4, **options)
        expected = expected_weights("knora_u", features=features, k=4)
        assert_allclose(model.member_weights(X[TEST]), expected)

    check(X, preprocessor="passthrough")
    check(PCA(2).fit(X[VAL]).transform(X), preprocessor=PCA(2))
    # Cosines rank as distances on the unit sphere do.
    on_sphere = SCALED / np.linalg.norm(SCALED, axis=1, keepdims=True)
    check(on_sphere, neighbors=NearestNeighbors(metric="cosine"))


def test_the_chosen_members_may_vote_or_average():
    model = selector(kind="probabilities", combiner="plurality")
    votes = np.eye(3)[outputs("probabilities")[1][TEST]]
    shares = np.einsum(
        "nl,nlc->nc", expected_weights("knora_u", "probabilities"), votes
    )
    assert_allclose(model.predict_proba(X[TEST]), shares)
    with pytest.raises(ValueError, match="needs predict_proba"):
        selector(kind="no probabilities", combiner="mean")


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_frozen(family):
    rows, labels = digits()[2:]
    model = DynamicSelector(FrozenEstimator(fitted(family)), "knop", n_neighbors=199)
    model.fit(rows[:200], labels[:200])
    # The region is all rows but one, so a competence is the member's accuracy.
    accuracy = np.mean(predict_members(fitted(family), rows[:200]).T == labels[:200], 1)
    assert_allclose(model.competence(rows[200:201])[0], accuracy, atol=0.0051)
    scores = model.validation_scores_
    expected = fitted(family).score(rows[:200], labels[:200])
    assert scores["pool_accuracy"] == pytest.approx(expected)


def test_a_fresh_pool_is_judged_on_rows_that_it_did_not_learn():
    fresh = DynamicSelector(POOLS["votes"], random_state=0).fit(X, y)
    assert fresh.estimator_.estimators_[0].tree_.weighted_n_node_samples[0] == 248
    assert fresh.validation_scores_["pool_accuracy"] < 0.9
    given = DynamicSelector(pool()).fit(X[TRAIN], y[TRAIN], X_val=X[VAL], y_val=y[VAL])
    assert_array_equal(given.predict_proba(X), selector().predict_proba(X))


def test_rows_that_the_members_learnt_are_refused():
    rows, labels = X[TRAIN], y[TRAIN]
    with pytest.raises(ValueError, match="look like the members' training rows"):
        DynamicSelector(FrozenEstimator(pool())).fit(rows, labels)
    with pytest.raises(ValueError, match="look like the members' training rows"):
        DynamicSelector(pool()).fit(rows, labels, X_val=rows, y_val=labels)
    partly = PoolClassifier([("old", FrozenEstimator(pool())), ("new", GaussianNB())])
    with pytest.raises(ValueError, match="look like the members' training rows"):
        DynamicSelector(partly).fit(rows, labels)
    with pytest.raises(ValueError, match="on their training set"):
        DynamicSelector(POOLS["probabilities"], validation="train").fit(rows, labels)


@pytest.mark.parametrize("method", ["knora_u", "meta_des"])
def test_named_models_are_judged_out_of_fold(method):
    models = [(f"t{s}", DecisionTreeClassifier(random_state=s)) for s in range(3)]
    folds, vote = StratifiedKFold(3), VotingClassifier(models, voting="soft")
    model = DynamicSelector(vote, method, validation=folds).fit(X[:150], y[:150])
    votes = np.column_stack(
        [cross_val_predict(m, X[:150], y[:150], cv=folds) for _, m in models]
    )
    features = StandardScaler().fit(X[:150]).transform(X)
    reference = Reference(features[:150], np.eye(3)[votes], votes, y[:150])
    said = np.column_stack(
        [m.fit(X[:150], y[:150]).predict(X[TEST]) for _, m in models]
    )
    rows = zip(features[TEST], np.eye(3)[said], said, strict=True)
    expected = [reference.choose(method, *row) for row in rows]
    assert_allclose(model.member_weights(X[TEST]), expected)


@pytest.mark.parametrize("method", ["ola", "knora_u", "meta_des"])
def test_validation_scores_are_cross_validated(method):
    probas, votes = (table[VAL] for table in outputs())
    groups, hits = np.arange(100) % 5, []
    for group in range(5):
        others = groups != group
        features = StandardScaler().fit(X[VAL][others]).transform(X[VAL])
        tables = features, probas, votes, y[VAL], groups
        *rest, kinds = (table[others] for table in tables)
        reference = Reference(*rest, groups=kinds)
        for i in np.flatnonzero(~others):
            weights = reference.choose(method, features[i], probas[i], votes[i])
            hits.append(np.bincount(votes[i], weights).round(9).argmax() == y[VAL][i])
    model = DynamicSelector(FrozenEstimator(pool()), method, scoring="accuracy")
    assert model.fit(X[VAL], y[VAL], groups=groups).validation_scores_ == pytest.approx(
        {"accuracy": np.mean(hits), "pool_accuracy": pool().score(X[VAL], y[VAL])}
    )


@pytest.mark.parametrize("groups", [np.zeros(100), np.arange(100) < 3])
def test_too_few_groups_give_no_score(groups):
    model = DynamicSelector(FrozenEstimator(pool()), "meta_des")
    scores = model.fit(X[VAL], y[VAL], groups=groups).validation_scores_
    assert np.isnan(scores["accuracy"])
    assert scores["pool_accuracy"] == pytest.approx(pool().score(X[VAL], y[VAL]))


def test_meta_des_learns_from_neighbours_in_other_groups():
    tables, groups = (SCALED, *outputs()), np.arange(100) % 5
    reference = Reference(*(t[VAL] for t in tables), y[VAL], groups=groups)
    rows = zip(*(t[TEST] for t in tables), strict=True)
    expected = [reference.choose("meta_des", *row) for row in rows]
    model = DynamicSelector(FrozenEstimator(pool()), "meta_des")
    model.fit(X[VAL], y[VAL], groups=groups)
    assert_allclose(model.member_weights(X[TEST]), expected)


def test_lines_learn_a_circle_and_a_forest_loses():
    rows, labels = make_circles(1500, noise=0.2, factor=0.4, random_state=0)
    lines = BaggingClassifier(RidgeClassifier(), 30, max_samples=10)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = DynamicSelector(lines, "ola", random_state=0).fit(
            rows[500:], labels[500:]
        )
    test = rows[:500], labels[:500]
    assert model.score(*test) > model.estimator_.score(*test) + 0.1
    rows, labels = make_classification(2000, 30, n_informative=20, random_state=0)
    with pytest.warns(UserWarning, match="below its whole pool.* in accuracy"):
        DynamicSelector(RandomForestClassifier(20), "ola", random_state=0).fit(
            rows, labels
        )


def test_a_loss_on_a_rare_class_is_told():
    rows, labels = make_classification(
        4000, 6, weights=[0.93], class_sep=0.5, flip_y=0, random_state=0
    )
    balanced = BalancedRandomForestClassifier(20, max_depth=4)
    model = DynamicSelector(balanced, "knora_e", validation=0.5, random_state=0)
    with pytest.warns(UserWarning, match="in balanced_accuracy"):
        scores = model.fit(rows, labels).validation_scores_
    assert scores["accuracy"] > scores["pool_accuracy"]


def mixed_frame():
    frame = pd.DataFrame(
        X[:, :3].copy(), columns=list("uvw"), index=np.zeros(len(X), int)
    )
    frame["town"] = np.array(["Oslo", "Lima", "Pune"])[
        (X[:, 3] > 0) + 1 * (X[:, 4] > 0)
    ]
    frame.iloc[::9, 0] = frame.iloc[::11, 3] = np.nan
    return frame


def test_text_times_and_gaps_become_features():
    days = np.array(["2020-01-01", "2020-01-03", "NaT", "2020-01-02"], "M8[ms]")
    columns = {
        "size": [1.0, 3.0, None, np.inf],
        "town": ["b", "a", "a", None],
        "day": days,
        "empty": [np.nan] * 4,
    }
    expected = np.array(
        [  # size, day, empty; then a, a gap, b
            [-1, -(1.5**0.5), 0, 0, 0, 1],
            [1, 1.5**0.5, 0, 1, 0, 0],
            [0, 0, 0, 1, 0, 0],
            [0, 0, 0, 0, 1, 0],
        ]
    )
    for make in (pd.DataFrame, pl.DataFrame):
        # A category counts if five rows hold it.
        often = {name: [*values] * 5 for name, values in columns.items()}
        scaling = fit_scaling(make(often | {"day": np.tile(days, 5)}), np.arange(4))
        assert_allclose(scale(scaling, make(columns)), expected, atol=1e-9)
        unseen = scale(scaling, make(columns | {"town": list("wxyz")}))
        assert not unseen[:, 3:].any()


def test_no_category_of_fewer_than_five_rows_is_named():
    frame = pd.DataFrame({"town": ["common"] * 5 + ["scarce"] * 4 + [None] * 5})
    scaling = fit_scaling(frame, np.arange(1))
    assert b"scarce" not in pickle.dumps(scaling)
    assert scale(scaling, frame).tolist() == [[0, 1]] * 5 + [[0, 0]] * 4 + [[1, 0]] * 5


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sparse.csr_array])
@pytest.mark.parametrize("trees", [False, True])
def test_a_column_that_no_member_reads_plays_no_part(trees, form):
    wide = np.column_stack([np.arange(len(X)) * (np.arange(len(X)) >= 200), X])
    if trees:  # the column is constant in their training rows
        members = clone(pool()).fit(wide[TRAIN], y[TRAIN])
    else:
        dropper = make_column_transformer(("drop", [0]), remainder="passthrough")
        models = [LogisticRegression(C=c, solver="newton-cg") for c in (1e-3, 1)]
        named = [(str(m.C), make_pipeline(dropper, m)) for m in models]
        members = VotingClassifier(named).fit(wide[TRAIN], y[TRAIN])
    model = DynamicSelector(FrozenEstimator(members)).fit(form(wide[VAL]), y[VAL])
    right = predict_members(members, wide[VAL]) == y[VAL, None]
    regions = [nearest(SCALED[VAL], row, 7)[1] for row in SCALED[TEST]]
    assert_allclose(model.competence(form(wide[TEST])), right[regions].mean(axis=1))


def test_members_that_read_no_column():
    members = [DummyClassifier(strategy="constant", constant=c) for c in range(3)]
    model = DynamicSelector([m.fit(X, y) for m in members], "ola").fit(X[VAL], y[VAL])
    assert (model.predict(X) == np.bincount(y[VAL][:7]).argmax()).all()


def test_a_pipeline_around_the_pool_feeds_the_search_too():
    frame = mixed_frame()
    encoder = make_column_transformer(
        (OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    pipeline = make_pipeline(encoder, clone(pool())).fit(frame[TRAIN], y[TRAIN])
    model = DynamicSelector(FrozenEstimator(pipeline)).fit(frame[VAL], y[VAL])
    table = pipeline[0].transform(frame)
    plain = DynamicSelector(FrozenEstimator(pipeline[1])).fit(table[VAL], y[VAL])
    expected = plain.predict_proba(table)
    pipeline.fit(frame[:20].assign(town="Bern"), y[:20])  # it must not reach the model
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(frame), expected)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("validation", ["auto", 2])
def test_boosters_on_a_frame_with_categories(validation):
    frame, words = mixed_frame().astype({"town": "category"}), np.array(list("abc"))
    boosters = [
        ("xgboost", XGBClassifier(n_estimators=5, enable_categorical=True, n_jobs=1)),
        ("lightgbm", LGBMClassifier(n_estimators=10, n_jobs=1, verbose=-1)),
        ("sklearn", HistGradientBoostingClassifier(max_iter=10)),
    ]
    model = DynamicSelector(
        PoolClassifier(boosters), validation=validation, random_state=0
    )
    model.fit(frame[:300], words[y[:300]])
    assert model.member_names_ == ["xgboost", "lightgbm", "sklearn"]
    each = model.estimator_.predict_members_proba(frame[TEST])
    expected = np.einsum("nl,nlc->nc", model.member_weights(frame[TEST]), each)
    assert_allclose(model.predict_proba(frame[TEST]), expected, atol=1e-6)
    assert model.score(frame[TEST], words[y[TEST]]) > 0.45


def test_documents_need_a_preprocessor_or_the_members_outputs():
    texts = [f"w{c} x{i % 5} y{i % 7}" for i, c in enumerate(y)]
    models = [MultinomialNB(), LogisticRegression()]
    members = [
        make_pipeline(CountVectorizer(), m).fit(texts[TRAIN], y[TRAIN]) for m in models
    ]
    with pytest.raises(ValueError, match=r"preprocessor=.*knop"):
        DynamicSelector(members).fit(texts[VAL], y[VAL])
    for options in ({"method": "knop"}, {"preprocessor": CountVectorizer()}):
        model = DynamicSelector(members, **options).fit(texts[VAL], y[VAL])
        assert model.score(texts[TEST], y[TEST]) == 1


def test_sparse_and_dense_rows_mix():
    model = DynamicSelector(FrozenEstimator(pool())).fit(
        sparse.csr_array(X[VAL]), y[VAL]
    )
    expected = expected_weights("knora_u")
    assert_allclose(model.member_weights(X[TEST]), expected)
    assert_allclose(selector().member_weights(sparse.csr_array(X[TEST])), expected)


@pytest.mark.parametrize("method", METHODS)
def test_a_class_that_the_validation_rows_lack(method):
    rows = 200 + np.flatnonzero(y[VAL] != 1)
    model = DynamicSelector(FrozenEstimator(pool()), method).fit(X[rows], y[rows])
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert set(model.predict(X)) == {0, 1, 2}


def test_a_class_that_only_the_validation_rows_have():
    labels = np.where(np.arange(len(y)) > 320, 3, y)
    model = DynamicSelector(POOLS["probabilities"], "a_priori", random_state=0)
    model.set_params(validation=TimeSeriesSplit(3)).fit(X, labels)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.score(X, labels) > 0.5


def test_wrappers_belong_outside():
    threshold = FixedThresholdClassifier(POOLS["votes"], threshold=0.2)
    for wrapped in (
        CalibratedClassifierCV(POOLS["votes"], cv=2),
        FrozenEstimator(CalibratedClassifierCV(POOLS["votes"], cv=2).fit(X, y == 1)),
        make_pipeline(StandardScaler(), threshold),
    ):
        with pytest.raises(ValueError, match=r"selector: \w+\(DynamicSelector"):
            DynamicSelector(wrapped).fit(X, y == 1)
    inner = DynamicSelector(POOLS["votes"], random_state=0)
    outer = FixedThresholdClassifier(inner, threshold=0.2).fit(X, y == 1)
    assert_array_equal(
        outer.predict(X), inner.fit(X, y == 1).predict_proba(X)[:, 1] >= 0.2
    )


@pytest.mark.parametrize("frozen", [False, True])
def test_regressors_are_refused_by_name(frozen):
    forest = make_pipeline(StandardScaler(), RandomForestRegressor(3))
    forest = FrozenEstimator(forest.fit(X, X[:, 0])) if frozen else forest
    with pytest.raises(ValueError, match=r"RandomForestRegressor.*BlendRegressor"):
        DynamicSelector(forest).fit(X, X[:, 0])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "KNORA-U"}, "Unknown method.*'knora_u'"),
        ({"method": ("features", "accuracy", "all")}, "Unknown rule"),
        ({"n_neighbors": 0}, "n_neighbors must"),
        ({"neighbors": 5}, "with n_neighbors"),
        ({"preprocessor": None}, "Unknown preprocessor"),
        ({"preprocessor": "passthrough"}, "NaN.*preprocessor='scale'"),
        ({"combiner": "median"}, "Unknown combiner"),
        ({"validation": "oob"}, "Hold rows out"),
        ({"validation": 3}, "exactly one split"),
        ({"scoring": "acuracy"}, "scoring"),
    ],
)
def test_bad_settings(options, cause):
    with pytest.raises(ValueError, match=cause):
        DynamicSelector(POOLS["votes"], **options).fit(np.where(X > 1, np.nan, X), y)


def test_too_few_validation_rows():
    model = DynamicSelector(FrozenEstimator(pool()), "meta_des")
    with pytest.warns(UserWarning, match="cut to 3"):
        assert model.fit(X[200:204], y[200:204]).n_neighbors_ == 3
    with pytest.raises(ValueError, match="1 sample"):
        model.fit(X[200:201], y[200:201])


def test_memory_grows_only_by_the_answer():
    model = selector("des_knn")

    def peak(n_rows):
        rows = np.resize(X, (n_rows, X.shape[1]))
        tracemalloc.start()
        model.predict(rows)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(25_000) - peak(5000) < 20_000 * 24


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("method", ["knora_e", "knop", "meta_des"])
def test_copies_do_not_flatter_a_guess(method, named):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(150), 8)
    rows, coins = rng.normal(size=(150, 5))[groups], rng.integers(3, size=150)[groups]
    if named:  # near copies, which only their group gives away
        rows += rng.normal(size=rows.shape) / 1000
    model = DynamicSelector(FrozenEstimator(pool()), method)
    model.fit(rows, coins, groups=groups if named else None)
    assert model.validation_scores_["accuracy"] == pytest.approx(1 / 3, abs=0.1)


def test_a_supervised_preprocessor_does_not_flatter_a_guess():
    rng = np.random.default_rng(0)
    rows, coins = rng.normal(size=(200, 100)), rng.integers(2, size=200)
    sides = [DummyClassifier(strategy="constant", constant=c) for c in (0, 1)]
    members = [member.fit(rows, coins) for member in sides]
    model = DynamicSelector(members, "ola", preprocessor=LinearDiscriminantAnalysis())
    assert model.fit(rows, coins).validation_scores_["accuracy"] < 0.6


def test_members_that_learnt_a_row_in_another_fold_do_not_flatter_a_guess():
    rng = np.random.default_rng(0)
    rows, coins = rng.normal(size=(1500, 3)), rng.integers(3, size=1500)
    models = [("nearest", KNeighborsClassifier(1)), ("bayes", GaussianNB())]
    models += [("tree", DecisionTreeClassifier(random_state=0))]
    model = DynamicSelector(VotingClassifier(models), "a_posteriori", validation=5)
    assert model.fit(rows, coins).validation_scores_["accuracy"] < 1 / 3 + 0.04
    supervised = make_pipeline(LinearDiscriminantAnalysis(), VotingClassifier(models))
    model.set_params(estimator=supervised).fit(rows, coins)
    assert np.isnan(model.validation_scores_["accuracy"])
