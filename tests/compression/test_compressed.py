"""CompressedClassifier and CompressedRegressor, as a user calls them."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris, make_classification, make_friedman1
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import r2_score, recall_score, roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity.compression import CompressedClassifier, CompressedRegressor
from skdiversity.selection import ForestCompressor
from skdiversity.tree import CompactModel

X, y = make_friedman1(1200, 5, noise=0.5, random_state=0)
X, X_test, y, y_test = X[:600], X[600:], y[:600], y[600:]
Z, z = make_classification(1000, 4, n_informative=3, n_redundant=0, random_state=1)
Z, Z_test, z, z_test = Z[:400], Z[400:], z[:400], z[400:]


@cache
def booster():
    return FrozenEstimator(HistGradientBoostingRegressor(max_iter=40).fit(X, y))


def regressor(teacher, max_bytes=400, **settings):
    return CompressedRegressor(teacher, max_bytes, random_state=0, **settings)


def classifier(teacher, max_bytes=400, **settings):
    return CompressedClassifier(teacher, max_bytes, random_state=0, **settings)


def customers(n, seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "town": rng.choice(["Oslo", "Köln", "Lyon", "Graz", None], n),
            "plan": pd.Categorical(rng.choice(["free", "solo", "team"], n)),
            "visits": rng.poisson(4, n),
            "age": np.where(rng.random(n) < 0.2, np.nan, rng.uniform(18, 80, n)),
        },
        index=rng.permutation(n),
    )
    leaves = rows["town"].isin(["Köln", "Graz"]) & (rows["visits"] < 5)
    leaves |= rows["age"].isna() & (rows["plan"] == "free")
    return rows, np.where(leaves, "leaves", "stays")


def encoded(model):
    coder = OneHotEncoder(sparse_output=False), ["town", "plan"]
    return make_pipeline(make_column_transformer(coder, remainder="passthrough"), model)


@pytest.mark.filterwarnings("ignore:.*falls short")
def test_more_bytes_are_used_and_buy_a_better_score():
    scores = []
    for budget in (60, 200, 1000):
        small = regressor(booster(), budget).fit(X, y)
        data = small.model_.to_bytes()
        assert 0.85 * budget < len(data) == small.n_bytes_ <= budget
        scores.append(r2_score(y_test, CompactModel.from_bytes(data).predict(X_test)))
    assert scores == sorted(scores)
    assert scores[-1] > booster().score(X_test, y_test) - 0.01


@pytest.mark.filterwarnings("ignore:.*falls short")
def test_the_least_budget_named_is_enough_and_none_above_it_is_exceeded():
    rows, labels = customers(60, 0)
    teacher = FrozenEstimator(encoded(DecisionTreeClassifier()).fit(rows, labels))
    with pytest.raises(ValueError, match="too small") as refusal:
        classifier(teacher, 5).fit(rows, labels)
    least = int(str(refusal.value).split("at least ")[1].split(",")[0])
    with pytest.raises(ValueError, match="too small"):
        classifier(teacher, least - 1).fit(rows, labels)
    for budget in range(least, least + 60, 12):
        assert classifier(teacher, budget).fit(rows, labels).n_bytes_ <= budget


@pytest.mark.parametrize("frozen", [False, True])
def test_text_categories_and_missing_values_through_a_pipeline(frozen):
    (rows, labels), (new, truth) = customers(500, 0), customers(500, 1)
    teacher, before = encoded(DecisionTreeClassifier()), rows.copy()
    if frozen:
        teacher = FrozenEstimator(teacher.fit(rows, labels))
    small = classifier(teacher).fit(rows, labels)
    assert small.score(new, truth) > 0.99
    assert small.predict(new.assign(town="Turku")).shape == truth.shape
    pd.testing.assert_frame_equal(rows, before)


def test_the_teacher_sees_only_values_and_types_that_occur_or_one_blank_cell():
    rows, labels = customers(100, 0)
    asked = []
    spy = FunctionTransformer(lambda table: asked.append(table) or table)
    classifier(make_pipeline(spy, encoded(DecisionTreeClassifier()))).fit(rows, labels)
    assert sum(map(len, asked)) > 20 * len(rows)
    n_blank = 0
    for table in asked:
        cells = table.astype(object)
        is_new = sum(~cells[name].isin(rows[name].astype(object)) for name in rows)
        if is_new.any():  # The teacher is asked about a missing value or a category.
            assert is_new.max() == 1
            n_blank += len(table)
        else:
            assert table.dtypes.tolist() == rows.dtypes.tolist()
    assert 0 < n_blank < 0.1 * sum(map(len, asked))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost", "catboost"])
def test_boosters_of_other_libraries(library):
    module = pytest.importorskip(library)
    if library == "lightgbm":
        teacher = module.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1)
    elif library == "xgboost":
        teacher = module.XGBClassifier(
            n_estimators=20, n_jobs=1, enable_categorical=True
        )
    else:
        settings = {"verbose": False, "thread_count": 1, "allow_writing_files": False}
        teacher = module.CatBoostClassifier(20, 0.5, cat_features=["plan"], **settings)
    rows = customers(300, 0)[0].drop(columns="town")
    labels = np.where(rows["visits"] > 4, "keen", rows["plan"].astype(str))
    assert classifier(teacher).fit(rows, labels).score(rows, labels) == 1
    if library == "catboost":  # with that list, scikit-learn cannot clone it
        piped = classifier(make_pipeline(FunctionTransformer(), teacher), refit=False)
        assert piped.fit(rows, labels).score(rows, labels) == 1
        assert not teacher.is_fitted()


def test_a_column_with_more_levels_than_a_byte_holds():
    rng = np.random.default_rng(0)
    effects, shops = rng.integers(2, size=400), np.arange(2400) % 400
    rows = pd.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    teacher = make_pipeline(OneHotEncoder(), LinearRegression())
    assert regressor(teacher, 1500).fit(rows, effects[shops]).score(
        rows, effects[shops]
    ) == pytest.approx(1, abs=0.01)


def test_wide_sparse_rows():
    rows = sparse.random(500, 3000, 0.002, format="lil", random_state=0)
    labels = np.arange(500) % 3
    rows[np.arange(500), 2990 + labels] = 1
    small = classifier(LogisticRegression()).fit(rows.tocsr(), labels)
    assert small.score(rows.tocsc(), labels) == 1


def test_a_rare_class_is_kept():
    rows = np.random.default_rng(0).normal(size=(2000, 3))
    labels = (rows[:, 0] > 0).astype(int)
    rows[:4, 1], labels[:4] = [6, 6.5, 7, 7.5], 2
    small = classifier(DecisionTreeClassifier(), 200).fit(rows, labels)
    assert small.predict([[-1, 7, 0], [1, 7, 0], [1, 0, 0]]).tolist() == [2, 2, 1]


@pytest.mark.filterwarnings("ignore:.*falls short")
def test_bytes_go_where_the_weights_are():
    near, teacher = X_test[:, 3] < 0.3, booster()
    errors = [
        np.abs(
            regressor(teacher, 150).fit(X, y, weights).predict(X_test[near])
            - teacher.predict(X_test[near])
        ).mean()
        for weights in (None, np.where(X[:, 3] < 0.3, 100, 1))
    ]
    assert errors[1] < 0.9 * errors[0]


def test_unlabelled_rows_teach_what_the_labelled_do_not_cover():
    rows = np.linspace(0, 10, 200)[:, None]
    teacher = FrozenEstimator(LinearRegression().fit(rows, rows[:, 0]))
    small = regressor(teacher).fit(rows[:50], rows[:50, 0], X_unlabeled=rows[50:])
    assert_allclose(small.predict([[1], [9]]), [1, 9], atol=0.15)


def test_scores_are_those_of_the_validation_rows():
    teacher = LogisticRegression().fit(Z, z)
    small = classifier(FrozenEstimator(teacher), scoring="roc_auc")
    small.fit(Z, z, X_val=Z_test, y_val=z_test)
    for model, score in (teacher, small.teacher_score_), (small, small.student_score_):
        assert score == pytest.approx(
            roc_auc_score(z_test, model.predict_proba(Z_test)[:, 1])
        )
    assert not small.teacher_may_have_seen_
    assert small.fidelity_ == pytest.approx(
        small.score(Z_test, teacher.predict(Z_test))
    )


@pytest.mark.filterwarnings("error:.*falls short")
def test_a_fresh_teacher_is_scored_on_rows_that_it_did_not_learn():
    noise = np.random.default_rng(0).integers(2, size=len(Z))
    copies = [form(Z[:300]) for form in (np.array, pd.DataFrame, sparse.csr_array)]
    for held in {}, *({"X_val": rows, "y_val": noise[:300]} for rows in copies):
        small = classifier(DecisionTreeClassifier()).fit(Z, noise, **held)
        assert max(small.teacher_score_, small.student_score_) < 0.7


def test_a_frozen_teacher_s_own_rows_give_fidelity_and_no_scores():
    small = regressor(booster(), validation=TimeSeriesSplit(2), refit=False).fit(X, y)
    assert np.isnan([small.teacher_score_, small.student_score_]).all()
    by_hand = r2_score(booster().predict(X[400:]), small.predict(X[400:]))
    assert small.fidelity_ == pytest.approx(by_hand)


@pytest.mark.filterwarnings("ignore:.*falls short")
@pytest.mark.parametrize("how", ["wrapped", "last step", "X_val", "X_val, one tree"])
def test_other_ways_to_score_on_learnt_rows_give_nan(how):
    model = DecisionTreeClassifier() if "tree" in how else RandomForestClassifier(10)
    noisy = np.where(np.arange(len(z)) % 4, z, 1 - z)
    teacher = FrozenEstimator(model.set_params(random_state=0).fit(Z, noisy))
    held = {"X_val": Z, "y_val": noisy} if "X_val" in how else {}
    if how == "wrapped":
        teacher = FixedThresholdClassifier(teacher, threshold=0.4)
    elif how == "last step":
        teacher = make_pipeline(FunctionTransformer(), teacher)
    small = classifier(teacher, 100).fit(Z_test, z_test, **held)
    assert small.teacher_may_have_seen_
    assert np.isnan([small.teacher_score_, small.student_score_]).all()


def test_fidelity_chooses_the_size_whatever_the_labels():
    small, blind = (
        regressor(booster(), "auto", tolerance=0.03, validation=TimeSeriesSplit(4)).fit(
            X, target
        )
        for target in (y, y[::-1])
    )
    assert blind.n_bytes_ == small.n_bytes_
    assert np.isnan(small.size_search_["score"]).all()
    assert small.score(X_test, booster().predict(X_test)) > 0.96


def test_a_splitter_chooses_the_validation_rows():
    small = regressor(LinearRegression(), validation=TimeSeriesSplit(2), refit=False)
    small.fit(X, y)
    teacher = LinearRegression().fit(X[:400], y[:400])
    assert small.teacher_score_ == pytest.approx(teacher.score(X[400:], y[400:]))
    assert small.student_score_ == pytest.approx(small.score(X[400:], y[400:]))


@pytest.mark.filterwarnings("error:.*falls short")
def test_auto_gives_up_no_more_than_the_tolerance():
    sizes = []
    for tolerance in (0.1, 0.01):
        small = regressor(booster(), "auto", tolerance=tolerance)
        small.fit(X, y, X_val=X_test[:300], y_val=y_test[:300])
        fresh = X_test[300:], y_test[300:]
        assert booster().score(*fresh) - small.score(*fresh) < tolerance + 0.01
        assert small.n_bytes_ <= small.size_search_["max_bytes"].max()
        sizes.append(small.n_bytes_)
    assert 2 * sizes[0] < sizes[1] < 3000


@pytest.mark.filterwarnings("error:.*falls short")
def test_auto_does_not_chase_a_teacher_that_remembers_its_rows():
    forest = RandomForestClassifier(20, random_state=0).fit(Z, z)
    small = classifier(FrozenEstimator(forest), "auto").fit(Z, z)
    assert small.teacher_may_have_seen_
    assert small.n_bytes_ < 5000
    assert small.score(Z_test, z_test) > forest.score(Z_test, z_test) - 0.02


@pytest.mark.filterwarnings("error:.*falls short")
def test_auto_does_not_learn_noisy_labels_by_heart_through_its_teacher():
    X, y = make_friedman1(1300, 5, noise=4, random_state=0)
    forest = ExtraTreesRegressor(30, random_state=0).fit(X[:300], y[:300])
    small = regressor(FrozenEstimator(forest), "auto", tolerance=0.01)
    assert small.fit(X[:300], y[:300]).n_bytes_ < 10_000
    assert small.score(X[300:], y[300:]) > forest.score(X[300:], y[300:]) - 0.01


def test_a_large_loss_is_told():
    with pytest.warns(UserWarning, match=r"falls short.*r2.*Increase max_bytes"):
        regressor(booster(), 40).fit(X, y)


def test_a_class_that_the_rows_lack_is_told():
    rows, labels = load_iris(return_X_y=True)
    teacher = FrozenEstimator(DecisionTreeClassifier().fit(rows, labels))
    with pytest.warns(UserWarning, match=r"no samples of the teacher's classes \[2\]"):
        small = classifier(teacher).fit(rows[:100], labels[:100])
    assert small.classes_.tolist() == [0, 1, 2]


def test_the_teachers_threshold_is_passed_on():
    teacher = FixedThresholdClassifier(LogisticRegression(), threshold=0.1).fit(Z, z)
    small = classifier(FrozenEstimator(teacher)).fit(Z, z)
    assert recall_score(teacher.predict(Z_test), small.predict(Z_test)) > 0.97
    gaps = small.predict_proba(Z_test) - teacher.predict_proba(Z_test)
    assert np.abs(gaps).mean() < 0.03


def test_a_teacher_without_probabilities():
    teacher = RidgeClassifier().fit(Z, z)
    small = classifier(FrozenEstimator(teacher)).fit(Z, z)
    assert not hasattr(small, "predict_proba")
    assert small.score(Z_test, teacher.predict(Z_test)) > 0.96


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e15, 0), (1, 1e9)])
def test_the_targets_units_do_not_matter(scale, shift):
    target = X[:, 0] * scale + shift
    small = regressor(LinearRegression(), 200).fit(X[:, :2], target)
    assert small.score(X_test[:, :2], X_test[:, 0] * scale + shift) > 0.99


def test_a_positive_teacher_has_a_positive_student():
    counts = np.maximum(y - 15, 0)
    small = regressor(DecisionTreeRegressor(max_depth=4)).fit(X, counts)
    assert small.predict(X_test).min() >= 0


def test_threads_do_not_change_the_model_and_no_teacher_is_kept(capsys):
    forest = RandomForestClassifier(10)
    one = classifier(forest).fit(Z, z)
    assert not capsys.readouterr().out
    two = classifier(forest, n_jobs=2, verbose=1).fit(Z, z)
    progress = capsys.readouterr().out
    assert f"{two.n_bytes_} bytes" in progress
    assert progress.count("pass 1 of 2") == progress.count("pass 2 of 2") == 2
    assert one.model_.to_bytes() == two.model_.to_bytes()
    assert len(pickle.dumps(one)) < len(pickle.dumps(forest)) + 1500


def test_a_path_meets_each_budget():
    path = regressor(booster())._fit_path(X, y, [300, 80])
    assert path.max_bytes == [80, 300]
    for budget, model in zip(path.max_bytes, path.models, strict=True):
        assert 0.85 * budget < len(model.to_bytes()) <= budget
    assert path.scores[0][-1].value < path.scores[1][-1].value


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({"max_bytes": "16kB"}, {}, "max_bytes"),
        ({"max_bytes": 0.5}, {}, "max_bytes"),
        ({"tolerance": -1}, {}, "tolerance"),
        ({"validation": 1.5}, {}, "validation"),
        ({"scoring": "rr2"}, {}, "scoring"),
        ({"estimator": LogisticRegression()}, {}, "Use CompressedClassifier"),
        ({"estimator": LinearRegression}, {}, "must be an instance"),
        ({"estimator": FrozenEstimator(object())}, {}, "Wrap any other model"),
        ({}, {"X_val": X}, "go together"),
        ({}, {"X_unlabeled": X[:, :2]}, "X_unlabeled must have the same columns"),
        ({}, {"y": np.column_stack([y, y])}, "for each target"),
    ],
)
def test_bad_input(settings, arguments, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        regressor(booster()).set_params(**settings).fit(**{"X": X, "y": y} | arguments)


def test_the_forest_compressor_sends_a_booster_here():
    with pytest.raises(TypeError, match="CompressedRegressor"):
        ForestCompressor(booster()).fit(X, y)


def test_an_unfitted_teacher_in_place_of_the_frozen_one_leaves_a_small_pickle():
    forest = RandomForestClassifier(20, random_state=0).fit(Z, z)
    small = classifier(FrozenEstimator(forest), 100).fit(Z, z)
    expected = small.predict_proba(Z_test)
    stored = pickle.dumps(small.set_params(estimator=clone(forest)))
    assert len(stored) < 3000 < len(pickle.dumps(forest))
    assert_allclose(pickle.loads(stored).predict_proba(Z_test), expected)


def test_a_teacher_that_fails_on_synthetic_rows_is_explained():
    def check(rows):
        if (rows[:, 0] != rows[:, 1]).any():
            raise KeyError("no such pair")
        return rows

    teacher = make_pipeline(FunctionTransformer(check), LinearRegression())
    with pytest.raises(ValueError, match=r"fails on synthetic ones.*no such pair"):
        regressor(teacher).fit(X[:, [0, 0, 1]], y)


def test_a_teacher_that_fails_on_held_out_rows_is_explained():
    rows = np.array([["a"], ["b"]] * 19 + [["a"], ["rare"]])
    teacher = make_pipeline(OneHotEncoder(), LinearRegression())
    with pytest.raises(ValueError, match=r"without the validation set.*'rare'"):
        regressor(teacher, validation=TimeSeriesSplit(2)).fit(rows, y[:40])


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_documents_are_sent_to_a_vectoriser(container):
    with pytest.raises(ValueError, match="vectoriser before the compressor"):
        classifier(LogisticRegression()).fit(container(["so so", "bad"]), [0, 1])


def test_a_column_of_lists_is_named():
    rows = pd.DataFrame({"x": X[:, 0], "tags": [["new"]] * len(X)})
    with pytest.raises(TypeError, match="column 'tags' must hold"):
        regressor(LinearRegression()).fit(rows, y)


@pytest.mark.filterwarnings("ignore:.*falls short")
@pytest.mark.parametrize(("max_bytes", "least"), [(200, 0.52), ("auto", 0.95)])
def test_more_categories_than_the_budget_can_name(max_bytes, least):
    # x and the shop each explain about half of the variance: x alone scores 0.46.
    rng = np.random.default_rng(0)
    shops, x = rng.integers(300, size=4500), rng.normal(size=4500)
    target = rng.normal(size=300)[shops] + x
    rows = pd.DataFrame({"shop": [f"{shop * 7919:07}" for shop in shops], "x": x})
    encoder = make_column_transformer(
        (OneHotEncoder(), ["shop"]), remainder="passthrough"
    )
    teacher = make_pipeline(encoder, LinearRegression()).fit(rows, target)
    small = regressor(FrozenEstimator(teacher), max_bytes, tolerance=0.03)
    assert small.fit(rows[:3500], target[:3500]).n_bytes_ <= 4000
    assert small.score(rows[3500:], target[3500:]) > least


@pytest.mark.filterwarnings("ignore:.*feature names")
def test_a_sparse_validation_set_goes_with_a_frame_of_mixed_types():
    frame = pd.DataFrame({"size": X[:, 0], "flag": X[:, 1] > np.median(X[:, 1])})
    small = regressor(DecisionTreeRegressor(max_depth=3, random_state=0))
    held = {"X_val": sparse.csr_array(frame[300:].to_numpy(float)), "y_val": y[300:]}
    small.fit(frame[:300], y[:300], **held)
    by_hand = r2_score(y[300:], small.predict(frame[300:]))
    assert small.student_score_ == pytest.approx(by_hand)
