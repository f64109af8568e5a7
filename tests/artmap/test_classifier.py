"""The estimator as a user meets it."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine, make_classification
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiversity.artmap import FuzzyARTMAPClassifier
from tests.artmap.reference import NaiveARTMAP

X_WINE, Y_WINE = load_wine(return_X_y=True)  # raw units, sorted by class
TEXTBOOK = {"vigilance": 0, "choice": 1e-3, "learning_rate": 1, "match_tracking": 1e-10}


def artmap(**params):
    return FuzzyARTMAPClassifier(**{"random_state": 0, **params})


def circle_in_square(n, seed):
    X = np.random.default_rng(seed).random((n, 2))
    return X, ((X - 0.5) ** 2).sum(axis=1) < 0.5 / np.pi


@parametrize_with_checks(
    [FuzzyARTMAPClassifier(), FuzzyARTMAPClassifier(max_epochs=3, learning_rate=0.5)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


# Known answers


def test_by_hand():
    # 0.5 falls in a's box, [0.25, 0.75], and starts its own. 0.625 is reset by a's
    # box at match 0.5; b's point matches 0.875 and moves half way to cover it.
    model = artmap(**TEXTBOOK, shuffle=False, bounds=(0, 1))
    model.fit([[0.25], [0.75], [0.5]], ["a", "a", "b"])
    model.set_params(learning_rate=0.5).partial_fit([[0.625]], ["b"])
    assert_array_equal(model.weights_, [[0.25, 0.25], [0.5, 0.4375]])
    assert_array_equal(model.boxes_[:, :, 0], [[0.25, 0.75], [0.5, 0.5625]])
    assert model.predict([[0.3], [0.53], [0.7]]).tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("n", "max_epochs", "published"),
    [
        (1_000, 1, 0.925),
        (10_000, 1, 0.967),
        (100_000, 1, 0.980),
        (1_000, 100, 0.950),
        (10_000, 100, 0.983),
    ],
)
def test_circle_in_the_square(n, max_epochs, published):
    # At 10,000 rows, one epoch's accuracy runs from 94% to 97% with the order alone.
    model = artmap(**TEXTBOOK, bounds=(0, 1), max_epochs=max_epochs)
    test = circle_in_square(10_000, seed=100)
    scores = [model.fit(*circle_in_square(n, seed)).score(*test) for seed in range(20)]
    assert min(scores) < published < max(scores)
    assert np.mean(scores) == pytest.approx(published, abs=(1 - published) * 0.4)


def test_uncommitted_node_competes():
    # The point 0 offers the row 0.1 a choice of 0.9 / 101, against 1 / 102.
    X, y = [[0.0], [0.1]], [0, 0]
    model = artmap(vigilance=0, choice=100, bounds=(0, 1))
    assert model.fit(X, y).n_categories_ == 1
    assert model.set_params(uncommitted_node=True).fit(X, y).n_categories_ == 2


def test_defaults_on_raw_data_sorted_by_class():
    order = np.argsort(Y_WINE[::2], kind="stable")
    model = artmap().fit(X_WINE[::2][order], Y_WINE[::2][order])
    assert model.score(X_WINE[1::2], Y_WINE[1::2]) > 0.9


# Epochs


def test_training_until_learnt():
    X, y = circle_in_square(1000, 0)
    model = artmap(**TEXTBOOK, max_epochs=100).fit(X, y)
    assert model.score(X, y) == 1
    model.set_params(max_epochs=model.n_epochs_ - 1)
    assert model.fit(X, y).score(X, y) < 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("patience", [1, 3])
def test_validation_rows_choose_the_epoch(seed, patience):
    (X, y), (X_val, y_val) = circle_in_square(150, seed), circle_in_square(200, 9)
    rule = TEXTBOOK | {"learning_rate": 0.5}
    model = artmap(**rule, bounds=(0, 1), n_iter_no_change=patience)
    model.fit(X, y, X_val=X_val, y_val=y_val)

    naive, rng, hits, weights = NaiveARTMAP(), np.random.RandomState(0), [], []
    while not hits or len(hits) - 1 - np.argmax(hits) < patience:
        order = rng.permutation(len(X))
        naive.learn(X[order], y[order], **rule)
        hits.append(np.sum(naive.predict(X_val, rule["choice"]) == y_val))
        weights.append(np.array(naive.weights))
    assert model.n_epochs_ == np.argmax(hits) + 1
    assert_array_equal(model.weights_, weights[np.argmax(hits)])


def test_hold_out_is_not_learnt_and_spares_rare_classes():
    X, y = np.arange(100.0)[:, None], np.r_[np.zeros(90), np.arange(1, 11)]
    model = artmap(vigilance=1, validation_fraction=0.7).fit(X, y)
    assert model.n_categories_ == 30
    assert set(model.category_labels_) == set(y)


def test_hold_out_takes_its_share_of_each_class():
    X, y = np.arange(200.0)[:, None], np.arange(200) % 10
    model = artmap(vigilance=1, validation_fraction=0.25).fit(X, y)
    assert np.bincount(model.category_labels_).tolist() == [15] * 10


def test_validation_rows_of_an_unseen_class_change_nothing():
    (X, y), (X_val, y_val) = circle_in_square(300, 0), circle_in_square(100, 1)
    plain = artmap().fit(X, y + 1, X_val=X_val, y_val=y_val + 1)
    more = artmap().fit(
        X, y + 1, X_val=np.vstack([X[:5], X_val]), y_val=np.r_[[0] * 5, y_val + 1]
    )
    assert_array_equal(more.predict_proba(X), plain.predict_proba(X))


# partial_fit


def test_new_class_that_sorts_first():
    model = artmap().partial_fit([[0], [10]], ["m", "z"]).partial_fit([[5]], ["aaa"])
    assert model.classes_.tolist() == ["aaa", "m", "z"]
    assert model.predict([[0], [5], [10]]).tolist() == ["m", "aaa", "z"]
    assert model.predict_proba([[0], [5], [10]]).argmax(axis=1).tolist() == [1, 0, 2]


def test_declared_class_has_no_probability_until_seen():
    model = artmap().partial_fit([[0], [1]], [5, 7], classes=[7, 5, 3])
    proba = model.predict_proba([[0.2]])
    assert model.classes_.tolist() == [3, 5, 7]
    assert proba[0, 0] == 0 < proba[0, 2] < proba[0, 1]


def test_a_wider_range_leaves_the_boxes_in_place():
    X = np.c_[X_WINE, np.full(len(X_WINE), 3.0)]
    model = artmap(vigilance=0.6).fit(X, Y_WINE)
    before, far = model.boxes_, [X.min(axis=0) - 50, X.max(axis=0) * 9]
    model.partial_fit(far, [8, 9])
    assert_array_equal(model.bounds_, far)
    assert_allclose(model.boxes_[: len(before)], before)
    assert model.predict(far).tolist() == [8, 9]


def test_a_stream_of_single_rows_sorted_by_class():
    model = artmap()
    for row, label in zip(X_WINE[::2], Y_WINE[::2], strict=True):
        model.partial_fit([row], [label])
    assert model.score(X_WINE[1::2], Y_WINE[1::2]) > 0.85


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.arange(99.0)[:, None], np.arange(99), "max_categories=32"),
        ([[np.nan], [5]], [0, 7], "NaN"),
        ([[np.inf], [5]], [0, 7], "infinity"),
        ([[-1e308], [1e308]], [0, 7], "overflows"),
        ([[3], [5]], [0.5, 7], "continuous"),
        ([[3], [5]], ["a", None], "missing"),
        ([[3], [5]], [0, 1, 2], "inconsistent"),
    ],
)
def test_failure_leaves_the_model_as_it_was(method, X, y, message):
    model = artmap(max_categories=32).fit([[0], [1]], [1, 2])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X, y)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("limit", [1, 31, 32, 33, 64])
def test_max_categories_may_be_reached(limit):
    X = np.tile(np.arange(limit + 1.0), 2)[:, None]
    model = artmap(vigilance=1, max_categories=limit)
    assert model.fit(X[X < limit][:, None], [0] * 2 * limit).n_categories_ == limit
    with pytest.raises(ValueError, match="max_categories"):
        model.fit(X, [0] * len(X))


def test_labels_of_another_type_are_refused():
    with pytest.raises(ValueError, match="mixes numbers and strings"):
        artmap().fit([[0], [1]], [1, 2]).partial_fit([[0]], ["1"])


def test_interrupt_leaves_the_model_as_it_was(interrupted_after):
    model = artmap(vigilance=1, max_categories=10**6).fit([[0] * 8, [1] * 8], [0, 1])
    before = pickle.dumps(model)
    X = np.random.default_rng(0).random((500_000, 8))  # over a minute's work
    with interrupted_after(0.3):
        model.partial_fit(X, X[:, 0] > 0.5)
    assert pickle.dumps(model) == before


# Probabilities


@pytest.mark.parametrize("y", [[0, 1, 2], [2, 0, 1], [1, 2, 0]])
def test_a_tie_goes_to_the_oldest_category(y):
    model = artmap(shuffle=False).fit([[1.0]] * 3, y)
    proba = model.predict_proba([[1.0]])
    assert model.predict([[1.0]])[0] == proba.argmax() == y[0]
    assert_allclose(proba, 1 / 3)


@pytest.mark.parametrize("how", ["fit", "batches", "validation"])
@pytest.mark.parametrize("noisy", [False, True])
def test_probabilities_are_neither_too_sharp_nor_too_flat(noisy, how):
    X, y = load_digits(return_X_y=True)
    if noisy:
        X, y = make_classification(3000, 6, flip_y=0.3, random_state=0)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
    model = artmap(validation_fraction=0.2 if how == "validation" else None)
    if how == "batches":
        for start in range(0, len(X), 50):
            model.partial_fit(X[start : start + 50], y[start : start + 50])
    else:
        model.fit(X, y)
    proba = model.predict_proba(X_test)
    sharper, flatter, loss = (
        log_loss(y_test, proba**k / (proba**k).sum(axis=1, keepdims=True))
        for k in (2.5, 0.4, 1)
    )
    assert loss < min(sharper, flatter)


def test_a_row_does_not_depend_on_its_batch_or_thread():
    model = artmap(vigilance=0.97).fit(*circle_in_square(2000, 0))
    X = circle_in_square(10_000, 1)[0] * 1.2 - 0.1
    for method in (model.predict, model.predict_proba):
        expected = method(X)
        assert_array_equal(method(X[::-3]), expected[::-3])
        assert_array_equal([method([row])[0] for row in X[:20]], expected[:20])
        model.set_params(n_jobs=2)
        with ThreadPoolExecutor(3) as pool:
            assert_array_equal(list(pool.map(method, [X] * 3)), [expected] * 3)
        model.set_params(n_jobs=None)


# Input


def test_boxes_are_in_the_users_units():
    model = artmap(vigilance=0).fit([[-5, 100, 7], [5, 300, 7], [0, 900, 7]], [0, 0, 1])
    boxes = model.boxes_[np.argsort(model.category_labels_)]
    assert_allclose(boxes, [[[-5, 100, 7], [5, 300, 7]], [[0, 900, 7]] * 2])
    with pytest.raises(NotFittedError):
        _ = artmap().boxes_


def test_values_outside_the_range_are_clipped():
    X = np.c_[X_WINE, np.ones(len(X_WINE))]
    model, wild = artmap().fit(X, Y_WINE), X * 3 - X.mean(axis=0)
    wild[0], wild[1] = 1e300, -1e300
    expected = model.predict_proba(wild.clip(X.min(axis=0), X.max(axis=0)))
    assert_array_equal(model.predict_proba(wild), expected)


def test_bounds_in_the_wrong_units_warn():
    with pytest.warns(UserWarning, match="outside bounds") as caught:
        artmap(bounds=(0, 1)).fit(X_WINE, Y_WINE)
    assert caught[0].filename == __file__


def test_contradictory_duplicates_make_one_category_each():
    X, y = np.repeat([[0.0], [1.0]], 300, axis=0), np.arange(600) % 3
    assert artmap(max_epochs=100).fit(X, y).n_categories_ == 6


def read_only_map(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X, _: X.tolist(),
        lambda X, _: np.asfortranarray(X),
        lambda X, _: X.astype(np.float32),
        lambda X, _: X.astype(np.uint16),
        lambda X, _: pd.DataFrame(X, index=-np.arange(len(X))).astype("Int64"),
        lambda X, _: pl.DataFrame(X),
        read_only_map,
    ],
)
def test_containers(convert, tmp_path):
    clean = np.round(X_WINE * 10)
    X = convert(clean, tmp_path)
    expected = artmap().fit(clean, Y_WINE).predict_proba(clean)
    assert_array_equal(artmap().fit(X, Y_WINE).predict_proba(X), expected)


@pytest.mark.parametrize(
    "y",
    [
        np.array(["a", "bb", "c"])[Y_WINE],
        pd.Series(Y_WINE).astype("string"),
        pd.Series(Y_WINE * 7 - 9).astype("category"),
        pd.Series(Y_WINE).astype("Int64"),
        pl.Series(Y_WINE.astype(str)),
        Y_WINE.astype(np.float32),
        Y_WINE.astype("datetime64[D]"),
    ],
)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_labels_come_back_as_they_went_in(y, method):
    codes = artmap().fit(X_WINE, Y_WINE).predict(X_WINE)
    predicted = getattr(artmap(), method)(X_WINE, y).predict(X_WINE)
    assert_array_equal(predicted, np.unique(np.asarray(y))[codes])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vigilance", 1.1),
        ("choice", 0),
        ("learning_rate", -0.1),
        ("match_tracking", "MT-"),
        ("uncommitted_node", "no"),
        ("max_epochs", 0),
        ("max_epochs", "many"),
        ("validation_fraction", 1),
        ("n_iter_no_change", 0),
        ("shuffle", None),
        ("max_categories", 1.5),
        ("bounds", (1, 0)),
        ("bounds", (0, np.inf)),
        ("bounds", ([0, 0], [1, 1])),
        ("bounds", "auto"),
        ("bounds", 1),
    ],
)
def test_bad_parameters(name, value):
    with pytest.raises(ValueError, match=name):
        artmap(**{name: value}).fit(X_WINE, Y_WINE)


@pytest.mark.parametrize(
    ("validation", "message"),
    [
        ({"X_val": X_WINE}, "go together"),
        ({"y_val": Y_WINE}, "go together"),
        ({"X_val": X_WINE[:, :3], "y_val": Y_WINE}, "3 features"),
        ({"X_val": X_WINE, "y_val": Y_WINE.astype(str)}, "mixes"),
        ({"X_val": X_WINE, "y_val": Y_WINE + 10}, "no label in common"),
    ],
)
def test_bad_validation_rows(validation, message):
    with pytest.raises(ValueError, match=message):
        artmap().fit(X_WINE, Y_WINE, **validation)


def test_sparse_rows_and_reordered_columns_are_refused():
    with pytest.raises(TypeError, match="dense data is required"):
        artmap().fit(csr_array(X_WINE), Y_WINE)
    X, y = load_wine(return_X_y=True, as_frame=True)
    with pytest.raises(ValueError, match="same order"):
        artmap().fit(X, y).predict(X.iloc[:, ::-1])


# With the rest of scikit-learn


def test_pickle_predicts_and_learns_on():
    model = artmap().fit(X_WINE[::2], Y_WINE[::2])
    stored = pickle.dumps(model)
    assert b"artmap._" not in stored
    loaded = pickle.loads(stored)
    for each in (model, loaded):
        each.partial_fit(X_WINE[1::2], Y_WINE[1::2])
    assert_array_equal(loaded.predict_proba(X_WINE), model.predict_proba(X_WINE))


def test_set_params_alone_changes_no_prediction():
    model = artmap().fit(X_WINE, Y_WINE)
    expected = model.predict_proba(X_WINE)
    model.set_params(choice=50, bounds=(0, 1))
    assert_array_equal(model.predict_proba(X_WINE), expected)


def test_inside_bagging_and_a_search():
    X, y = circle_in_square(600, 0)
    single, test = artmap(**TEXTBOOK), circle_in_square(2000, 1)
    bagging = BaggingClassifier(single, n_estimators=15, random_state=0).fit(X, y)
    assert bagging.score(*test) > clone(single).fit(X, y).score(*test)
    search = GridSearchCV(single, {"vigilance": [0, 0.95]}, scoring="neg_log_loss")
    assert search.fit(X, y).best_score_ > -0.3


@pytest.mark.parametrize("n", [2, 63, 64, 65, 200])
@pytest.mark.parametrize("order", ["C", "F"])
def test_learnt_bounds_see_every_row(n, order):
    for row in (0, n // 2, n - 1):
        X = np.zeros((n, 3), order=order)
        X[row] = [-1, 0, 2]
        model = artmap().fit(X, np.arange(n) % 2)
        assert model.bounds_.tolist() == [[-1, 0, 0], [0, 0, 2]]


def test_bounds_named_in_another_order_are_refused():
    X = pd.DataFrame({"a": [0.0, 4.0], "b": [1.0, 3.0]})
    model = artmap(bounds=(X.min(), X.max())).fit(X, [0, 1])
    assert model.bounds_.tolist() == [[0, 1], [4, 3]]
    with pytest.raises(ValueError, match="another order"):
        model.fit(X[["b", "a"]], [0, 1])


@pytest.mark.parametrize("count", [15, 16, 17, 48, 49])
def test_blocks_about_half_full(count):
    X, y = np.random.default_rng(count).random((count, 3)), np.arange(count)
    model = artmap(**TEXTBOOK, bounds=(0, 1), shuffle=False).fit(X, y)
    naive, rows = NaiveARTMAP().learn(X, y, **TEXTBOOK), np.vstack([X, 1 - X])
    expected = naive.predict(rows, TEXTBOOK["choice"])
    assert model.n_categories_ == count
    assert model.predict(rows).tolist() == expected
    assert model.predict_proba(rows).argmax(axis=1).tolist() == expected


def test_copies_of_rows_do_not_make_it_sure_of_a_coin():
    rng = np.random.default_rng(0)
    rows, coins = rng.random((900, 8)), rng.integers(2, size=900)
    model = FuzzyARTMAPClassifier(random_state=0)
    model.fit(rows[:400].repeat(3, axis=0), coins[:400].repeat(3))
    given = model.predict_proba(rows[400:])[np.arange(500), coins[400:]]
    assert -np.log(given).mean() < np.log(2) + 0.05
