"""Blending a table: the searches against naive ones and scipy, and the reader."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog, minimize
from scipy.special import expit, logit, softmax
from sklearn import metrics
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

from skdiversity.selection import blend_gain, blend_weights

N, L = 240, 6
NAMES = list("abcdef")
rng = np.random.default_rng(0)
SIGNAL, ROW_WEIGHTS = rng.normal(size=N), rng.integers(4, size=N)
NOISE = rng.normal(size=(N, L)) * np.linspace(0.6, 1.6, L) + rng.normal(size=(N, 1)) / 3
TARGET, VALUES = SIGNAL, SIGNAL[:, None] + NOISE
BINARY, POSITIVE = (SIGNAL > 0.5).astype(int), expit(2 * VALUES - 1)
THREE = rng.integers(3, size=N)
PROBA = softmax(2 * np.eye(3)[THREE, None] + 1.5 * rng.normal(size=(N, L, 3)), axis=2)


def negated(function):
    return lambda *args, **options: -function(*args, **options)


def brier(y, proba, sample_weight=None):
    return np.average(((proba - np.eye(3)[y]) ** 2).sum(axis=1), weights=sample_weight)


def on_labels(function, **settings):
    def score(y, proba, **options):
        labels = proba.argmax(axis=1) if proba.ndim == 2 else (proba > 0.5).astype(int)
        return function(y, labels, **settings, **options)

    return score


CASES = {
    "r2": (TARGET, VALUES, metrics.r2_score),
    "neg_root_mean_squared_error": (
        TARGET,
        VALUES,
        negated(metrics.root_mean_squared_error),
    ),
    "neg_mean_absolute_error": (TARGET, VALUES, negated(metrics.mean_absolute_error)),
    "explained_variance": (TARGET, VALUES, metrics.explained_variance_score),
    "neg_log_loss": (THREE, PROBA, negated(metrics.log_loss)),
    "neg_brier_score": (THREE, PROBA, negated(brier)),
    "accuracy": (THREE, PROBA, on_labels(metrics.accuracy_score)),
    "roc_auc": (BINARY, POSITIVE, metrics.roc_auc_score),
    "average_precision": (BINARY, POSITIVE, metrics.average_precision_score),
    "f1": (BINARY, POSITIVE, on_labels(metrics.f1_score)),
    "matthews_corrcoef": (BINARY, POSITIVE, on_labels(metrics.matthews_corrcoef)),
}


def mix(table, weights):
    return np.tensordot(table, weights, (1, 0))


def naive(scoring, n_steps, start=1, among=range(L), sample_weight=None):
    y, table, function = CASES[scoring]

    def score(chosen):
        mean = table[:, chosen].mean(axis=1)
        return round(function(y, mean, sample_weight=sample_weight), 11)

    order = sorted(among, key=lambda m: -score([m]))
    starts = [order[: n + 1] for n in range(len(order))]
    path = [max(starts, key=score) if start == "auto" else order[:start]]
    while len(chosen := path[-1]) < n_steps:
        best = max(among, key=lambda m: (score([*chosen, m]), m in chosen))
        path.append([*chosen, best])
    best = max(path, key=score)
    return np.bincount(best, minlength=L) / len(best)


@pytest.mark.parametrize("scoring", CASES)
@pytest.mark.parametrize("rows", [None, ROW_WEIGHTS], ids=["equal", "weighted"])
def test_greedy_equals_a_naive_search(scoring, rows):
    y, table, _ = CASES[scoring]
    found = blend_weights(y, table, scoring=scoring, n_steps=7, sample_weight=rows)
    assert_allclose(found, naive(scoring, 7, sample_weight=rows))
    assert np.count_nonzero(found) > 1


@pytest.mark.parametrize("start", [5, "auto"])
def test_sorted_start(start):
    found = blend_weights(TARGET, VALUES, n_steps=6, n_start=start)
    assert_allclose(found, naive("r2", 6, start))
    assert not np.allclose(
        blend_weights(TARGET, VALUES, n_steps=1, n_start=start), naive("r2", 1)
    )


def test_bags_are_averaged():
    draw = np.random.RandomState(3)
    bags = [sorted(draw.permutation(L)[:3]) for _ in range(4)]
    found = blend_weights(TARGET, VALUES, n_steps=5, n_bags=4, random_state=3)
    assert_allclose(found, np.mean([naive("r2", 5, among=b) for b in bags], axis=0))


@pytest.mark.parametrize("scoring", ["r2", "neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("rows", [None, ROW_WEIGHTS], ids=["equal", "weighted"])
def test_exact_weights_reach_scipy_s_optimum(scoring, rows):
    y, table, function = CASES[scoring]
    # With a copy, a mean of two others, and a model that is not worth any weight.
    useless = table[::-1, 0] if table.ndim == 3 else y + 3 * NOISE[:, 0]
    extra = [table[:, 0], table[:, 1:3].mean(axis=1), useless]
    table = np.concatenate([table, np.stack(extra, axis=1)], axis=1)

    def loss(weights):
        return -function(y, mix(table, weights / weights.sum()), sample_weight=rows)

    best = minimize(
        loss,
        np.full(9, 1 / 9),
        method="SLSQP",
        bounds=[(0, 1)] * 9,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    )
    found = blend_weights(y, table, scoring=scoring, method="exact", sample_weight=rows)
    assert loss(found) == pytest.approx(best.fun, abs=1e-8)
    assert found.min() == found[-1] == 0
    assert found.sum() == pytest.approx(1)


def test_exact_absolute_error_equals_the_primal_program():
    errors, eye = VALUES - TARGET[:, None], np.eye(N)
    best = linprog(
        np.r_[np.zeros(L), ROW_WEIGHTS / ROW_WEIGHTS.sum()],
        np.block([[errors, -eye], [-errors, -eye]]),
        np.zeros(2 * N),
        [np.r_[np.ones(L), np.zeros(N)]],
        [1],
    )
    options = {"scoring": "neg_mean_absolute_error", "sample_weight": ROW_WEIGHTS}
    found = blend_weights(TARGET, VALUES, method="exact", **options)
    assert_allclose(found, best.x[:L], atol=1e-7)


def test_signed_weights_are_a_ridge_regression_on_differences():
    # Members that share an error: twice the first less the second cancels it.
    table = TARGET[:, None] + np.c_[NOISE[:, 0], 2 * NOISE[:, 0], NOISE[:, 5]]
    errors = table - TARGET[:, None]
    rows = np.vstack([errors, np.diag(np.sqrt(np.mean(errors**2, axis=0)))])
    rest = np.linalg.lstsq(rows[:, 1:] - rows[:, :1], -rows[:, 0], rcond=None)[0]
    found = blend_weights(TARGET, table, method="signed")
    assert_allclose(found, [1 - rest.sum(), *rest])
    assert_allclose(found, [2, -1, 0], atol=0.1)
    near_copies = VALUES[:, :1] + 1e-6 * NOISE
    assert_allclose(blend_weights(TARGET, near_copies, method="signed"), 1 / L, 0.01)


@pytest.mark.filterwarnings("ignore:In the columns")
def test_exact_log_loss_of_models_that_are_sure_and_wrong():
    # Only the first is right on 999 rows, and only the second on one.
    right = np.array([[1, 0, 0]] * 999 + [[0, 1, 0]])
    y = np.arange(1000) % 2
    table = np.where(y[:, None], right, 1 - right)
    proba = np.stack([1 - table, table], axis=2)
    assert_allclose(
        blend_weights(y, proba, method="exact", labels=[0, 1]),
        [0.999, 0.001, 0],
        atol=1e-9,
    )


@pytest.mark.parametrize("method", ["greedy", "exact"])
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_units_and_wild_models_change_nothing(method, scoring):
    options = {"method": method, "scoring": scoring, "n_steps": 20}
    expected = blend_weights(TARGET, VALUES, **options)
    for unit, shift in (1e-12, 0), (1e12, 0), (1, 1e7):
        found = blend_weights(unit * TARGET + shift, unit * VALUES + shift, **options)
        assert_allclose(found, expected, atol=1e-6)
    wild = VALUES[:, 0] + 1e12 * (np.arange(N) == 0) * np.sign(NOISE[0] @ expected)
    found = blend_weights(TARGET, np.column_stack([VALUES, wild]), **options)
    assert_allclose(found, [*expected, 0], atol=1e-6)


@pytest.mark.parametrize("method", ["greedy", "exact"])
@pytest.mark.parametrize("n_bags", [1, 8])
def test_a_cap_on_members(method, n_bags):
    options = {"method": method, "n_bags": n_bags, "random_state": 0}
    blends = [
        blend_weights(TARGET, VALUES, max_members=k, **options) for k in (1, 2, 3)
    ]
    assert [np.count_nonzero(weights) for weights in blends] == [1, 2, 3]
    assert_array_equal(blends[0], naive("r2", 1))
    scores = [metrics.r2_score(TARGET, VALUES @ weights) for weights in blends]
    assert scores == sorted(scores)


def test_a_copy_gets_no_weight():
    found = blend_weights(BINARY, np.tile(POSITIVE, 2))
    assert_array_equal(found, np.r_[blend_weights(BINARY, POSITIVE), np.zeros(L)])


def test_ranks_ignore_each_model_s_scale():
    scores = pd.DataFrame(logit(POSITIVE).round(1) * 10.0 ** np.arange(L))
    by_hand = blend_weights(BINARY, scores.rank(pct=True), scoring="roc_auc")
    assert_array_equal(blend_weights(BINARY, scores, rank=True), by_hand)


def test_names_are_kept_and_rows_go_by_position():
    expected = dict(zip(NAMES, blend_weights(BINARY, POSITIVE), strict=True))
    frame = pd.DataFrame(POSITIVE, N + np.arange(N)[::-1], NAMES)
    for table in frame, frame.astype("Float64"):
        assert blend_weights(pd.Series(BINARY), table).to_dict() == expected
    columns = dict(zip(NAMES, POSITIVE.T, strict=True))
    assert blend_weights(pl.Series(BINARY), pl.DataFrame(columns)) == expected
    assert (
        blend_weights(BINARY, {n: p[:, None] for n, p in columns.items()}) == expected
    )
    both = {name: np.column_stack([1 - p, p]) for name, p in columns.items()}
    assert blend_weights(BINARY == 1, both) == expected


def test_classes_in_any_order():
    words, expected = np.array(["good", "bad"])[BINARY], blend_weights(BINARY, POSITIVE)
    assert_allclose(blend_weights(words, POSITIVE, pos_label="bad"), expected)
    with pytest.raises(ValueError, match="pos_label='bad'"):
        blend_weights(words, POSITIVE)
    options = {"scoring": "roc_auc_ovo", "n_steps": 2}
    found = blend_weights(THREE, PROBA[:, :, [2, 0, 1]], labels=[2, 0, 1], **options)
    assert_array_equal(found, blend_weights(THREE, PROBA, **options))


def test_the_task_follows_the_scoring_and_the_targets():
    # The squared error of probabilities, not of the labels that they would give.
    squared = blend_weights(BINARY, POSITIVE, scoring="neg_mean_squared_error")
    assert_allclose(squared, blend_weights(BINARY, POSITIVE, scoring="neg_brier_score"))
    counts = np.rint(3 * TARGET).astype(int)
    expected = blend_weights(counts, 3 * VALUES, scoring="r2")
    assert_array_equal(blend_weights(counts, 3 * VALUES), expected)


@pytest.mark.parametrize(("y", "table"), [(TARGET, VALUES), (BINARY, POSITIVE)])
def test_the_target_among_the_columns_is_refused(y, table):
    with pytest.raises(ValueError, match=r"equals y_true in the columns .'y'"):
        blend_weights(y, pd.DataFrame(table).assign(y=y))


@pytest.mark.filterwarnings("error")
def test_a_model_may_be_perfect_in_good_faith():
    easy = {"sure": 1.0 * BINARY, "shy": 0.2 + 0.6 * BINARY}
    assert blend_weights(BINARY, easy) == {"sure": 1, "shy": 0}
    hard = np.c_[BINARY, POSITIVE]
    assert blend_weights(BINARY, hard, pos_label=1)[0] == 1
    assert blend_weights(TARGET[:6], np.c_[TARGET, VALUES][:6])[0] == 1


FRAME = pd.DataFrame(POSITIVE, columns=NAMES)


@pytest.mark.parametrize(
    ("y", "table", "options", "message"),
    [
        (BINARY, POSITIVE.T, {}, "transposed"),
        (BINARY, POSITIVE[:, 0], {}, "at least two models"),
        (BINARY, np.c_[1 - FRAME["a"], FRAME["a"]], {}, "one model's predict_proba"),
        (BINARY, FRAME.assign(id=range(N)), {}, "column 'id' .* like an id"),
        (BINARY, FRAME.assign(id="row"), {}, "no model's"),
        (BINARY, FRAME.assign(c=FRAME["c"].shift()), {}, "NaN .*'c'"),
        (BINARY, FRAME.shift().astype("Float64"), {}, "NaN"),
        (BINARY, {"a": POSITIVE[:, 0], "b": PROBA[:, 0]}, {}, "shapes"),
        (BINARY, POSITIVE > 0.5, {}, "holds class labels"),
        (THREE, PROBA.argmax(axis=2), {}, "holds class labels"),
        (THREE, PROBA.reshape(N, -1), {}, "y_true has 3"),
        (THREE, 2 * PROBA, {}, "sum to 1"),
        (THREE, PROBA, {"labels": [0, 1, 5]}, "not in labels"),
        (THREE, PROBA, {"rank": True}, "one class's"),
        (0 * BINARY, POSITIVE, {}, "y_true has 1"),
        (BINARY, POSITIVE, {"pos_label": "yes"}, "not among"),
        (BINARY, POSITIVE, {"labels": [0, 1]}, "pos_label="),
        (BINARY, POSITIVE, {"rank": True, "scoring": "f1"}, "not probabilities"),
        (BINARY, POSITIVE, {"method": "exact", "scoring": "roc_auc"}, "'greedy'"),
        (TARGET, VALUES, {"scoring": "roc_auc"}, "regression"),
        (BINARY, POSITIVE, {"method": "signed"}, "squared error"),
        (TARGET, VALUES, {"rank": True}, "regression"),
        (TARGET * np.nan, VALUES, {}, "NaN"),
        (TARGET, VALUES, {"max_members": 0}, "max_members"),
        (TARGET, VALUES, {"n_start": "all"}, "n_start"),
        (TARGET, VALUES, {"bag_fraction": 2}, "bag_fraction"),
    ],
)
def test_mistakes_are_named(y, table, options, message):
    with pytest.raises(ValueError, match=message):
        blend_weights(y, table, **options)


@pytest.mark.parametrize("cv", [3, TimeSeriesSplit(3)])
def test_the_gain_equals_a_loop_over_folds(cv):
    groups = np.arange(N) % 7 if cv == 3 else None
    gains, rows = [], ROW_WEIGHTS + 1
    for seen, held in (GroupKFold(3) if cv == 3 else cv).split(VALUES, groups=groups):
        weights = blend_weights(TARGET[seen], VALUES[seen], sample_weight=rows[seen])
        best = (rows[seen] @ NOISE[seen] ** 2).argmin()
        blend, single = (
            metrics.r2_score(TARGET[held], answers, sample_weight=rows[held])
            for answers in (VALUES[held] @ weights, VALUES[held, best])
        )
        gains.append(blend - single)
    result = blend_gain(TARGET, VALUES, cv=cv, groups=groups, sample_weight=rows)
    assert_allclose(result.blend_scores - result.single_scores, gains)
    assert result.gain == pytest.approx(np.mean(gains))
    assert result.standard_error == pytest.approx(pd.Series(gains).sem())


def test_guesses_gain_on_their_own_table_but_not_on_new_rows():
    guesses = np.random.default_rng(1).random((N, 60))
    options = {"scoring": "roc_auc", "n_steps": 20}
    weights = blend_weights(BINARY, guesses, **options)
    assert metrics.roc_auc_score(BINARY, guesses @ weights) > 0.65
    result = blend_gain(BINARY, guesses, **options)
    assert result.blend_scores.mean() == pytest.approx(0.5, abs=0.09)
    assert abs(result.gain) < 3 * result.standard_error


def test_folds_without_a_score_are_refused():
    order = np.argsort(BINARY)
    with pytest.raises(ValueError, match="class"):
        blend_gain(
            BINARY[order], POSITIVE[order], cv=TimeSeriesSplit(2), scoring="roc_auc"
        )


@pytest.mark.parametrize("offset", [3, 1e3, 1e9])
def test_an_offset_in_the_target_changes_no_weight(offset):
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    table = y[:, None] + rng.normal(size=(200, 5))
    assert_array_equal(
        blend_weights(y + offset, table + offset), blend_weights(y, table)
    )


@pytest.mark.filterwarnings("error")
def test_one_reversed_model_is_named():
    table = FRAME.assign(b=1 - FRAME["b"], guess=np.random.default_rng(1).random(N))
    both = {name: np.column_stack([1 - p, p]) for name, p in table.items()}
    for y, given, options, label in [
        (BINARY, table, {}, 1),
        (1 - BINARY, table, {"pos_label": 0}, 0),
        (BINARY, both, {}, 1),
    ]:
        # Once the class is named, a reversed model is merely a bad one.
        expected = pytest.warns if options else pytest.raises
        with expected(
            UserWarning if options else ValueError,
            match=rf"columns \['b'\], .* of {label} is",
        ):
            blend_weights(y, given, **options)
    blend_weights(BINARY, table.assign(b=0.3))
