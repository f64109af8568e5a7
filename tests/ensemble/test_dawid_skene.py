import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import config_context

from skdiversity.ensemble import DawidSkeneClassifier
from skdiversity.members import combine

pytestmark = pytest.mark.filterwarnings("error")
WORDS = np.array(["ant", "bee", "cat"])


def panel(n_rows, seed=0):
    """Return labels, the votes of unlike members with gaps, and their matrices."""
    rng = np.random.default_rng(seed)
    y = rng.choice(3, n_rows, p=[0.6, 0.3, 0.1])
    skill = np.array([0.9, 0.8, 0.7, 0.3, 0.1, 0])[:, None, None]
    matrices = skill * np.eye(3) + (1 - skill) * rng.dirichlet([1, 1, 1], (6, 1))
    below = matrices.cumsum(axis=2)[:, y].swapaxes(0, 1) < rng.random((n_rows, 6, 1))
    return y, np.where(rng.random((n_rows, 6)) < 0.8, below.sum(2), np.nan), matrices


def naive(votes, y, n_steps):
    """EM, one vote at a time."""
    cells = [(i, j, int(v)) for (i, j), v in np.ndenumerate(votes) if v == v]
    posterior = np.zeros((len(votes), 3))
    for i, _, v in cells:
        posterior[i, v] += 1
    for _ in range(n_steps):
        posterior /= posterior.sum(axis=1, keepdims=True)
        posterior[y == y] = np.eye(3)[y[y == y].astype(int)]
        counts = np.zeros((votes.shape[1], 3, 3))
        for i, j, v in cells:
            counts[j, :, v] += posterior[i]
        pooled = counts.sum(axis=0) + 1 / 3
        counts += pooled / pooled.sum(axis=1, keepdims=True)
        matrices = counts / counts.sum(axis=2, keepdims=True)
        posterior = np.tile(posterior.sum(axis=0) + 1 / 3, (len(votes), 1))
        for i, j, v in cells:
            posterior[i] *= matrices[j, :, v]
    return matrices, posterior.argmax(axis=1)


@pytest.mark.parametrize("n_labels", [0, 30, 100])
def test_equals_a_naive_em(n_labels):
    y, votes, _ = panel(100)
    y = np.where(np.arange(100) < n_labels, y, np.nan)
    model = DawidSkeneClassifier(max_iter=5, tol=0).fit(votes, y)
    matrices, labels = naive(votes, y, model.n_iter_)
    assert_allclose(model.confusion_matrices_, matrices)
    assert_array_equal(model.predict(votes), labels)


def test_finds_the_members_matrices_without_labels():
    y, votes, matrices = panel(10_000)
    model = DawidSkeneClassifier().fit(votes)
    assert_allclose(model.confusion_matrices_, matrices, atol=0.06)
    assert_allclose(model.class_prior_, [0.6, 0.3, 0.1], atol=0.02)
    voted = combine(votes, mask="notna", unanswered=0)
    assert model.score(votes, y) > np.mean(voted == y) + 0.03


def test_probabilities_need_labels_and_are_calibrated_by_them():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=3000)
    shared = y - 0.5 + 0.8 * rng.normal(size=3000)
    votes = 1.0 * (shared[:, None] + 0.5 * rng.normal(size=(3000, 15)) > 0)
    for few in (None, np.where(np.arange(3000) < 19, y, np.nan)):
        assert not hasattr(DawidSkeneClassifier().fit(votes, few), "predict_proba")
    gaps = []
    for part in range(10):
        few = np.where(np.arange(3000) // 100 == part, y, np.nan)
        model = DawidSkeneClassifier().fit(votes, few)
        proba = model.predict_proba(votes)
        assert_array_equal(model.predict(votes), proba.argmax(axis=1))
        gaps.append(proba.max(axis=1).mean() - model.score(votes, y))
    assert np.abs(gaps).mean() < 0.04
    assert_allclose(model.predict_proba([[np.nan] * 15])[0], model.class_prior_)
    assert model.score(votes, few) == model.score(votes[900:1000], y[900:1000])


def test_tables_as_users_hold_them():
    y, votes, _ = panel(300)
    votes[:20] = np.nan
    known = np.arange(300) % 5 == 0
    expected = DawidSkeneClassifier().fit(votes, np.where(known, y, np.nan))
    text = np.where(np.isnan(votes), None, WORDS[np.nan_to_num(votes).astype(int)])
    frame = pd.DataFrame(text, columns=list("abcdef"))
    truth = np.where(known, WORDS[y], None)
    for table, labels in [
        (text.tolist(), truth.tolist()),
        (frame.astype("category"), pd.Series(truth, dtype="string")),
        (pl.DataFrame(text.tolist(), orient="row"), pl.Series(truth.tolist())),
        (dict(zip("abcdef", text.T, strict=True)), truth),
    ]:
        with config_context(working_memory=7e-4):  # the first batch has no vote
            model = DawidSkeneClassifier().fit(table, labels)
        assert_allclose(model.predict_proba(table), expected.predict_proba(votes))
    votes[:, 1:4] = np.nan
    assert_array_equal(
        model.predict(frame[list("fae")]), WORDS[expected.predict(votes).astype(int)]
    )
    with pytest.raises(ValueError, match=r"\['z'\], which fit did not see"):
        model.predict(frame.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match="'dog'"):
        model.predict(frame.replace("cat", "dog"))


def test_memory_follows_the_votes():
    rng = np.random.default_rng(0)
    table = np.full((20_000, 1000), np.nan, np.float32)
    table[np.arange(20_000)[:, None], rng.integers(1000, size=(20_000, 3))] = (
        rng.integers(2, size=(20_000, 3))
    )
    tracemalloc.start()
    DawidSkeneClassifier(max_iter=2).fit(table).predict(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < table.size / 2  # half of what a mask of the table would take


_Y, _VOTES, _ = panel(200)
_RATINGS = np.arange(200)[:, None] + np.random.default_rng(0).integers(9, size=(200, 3))
_LONG = pd.DataFrame(_VOTES).rename_axis("item").melt(ignore_index=False).reset_index()


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.full((5, 3), np.nan), None, "no vote"),
        (_VOTES, _Y[:50], "reindex"),
        (_VOTES, WORDS[_Y], "cannot be those of y_true"),
        (_VOTES + 0.5, None, "continuous"),
        (_RATINGS, None, "average them"),
        (csr_array(np.eye(3)), None, "abstentions or votes"),
        (_LONG.dropna(), None, "a row for each vote"),
        ([["yes", "Yes"], ["no", "no"]], None, "Spell them alike"),
        (
            pd.DataFrame(_VOTES).assign(truth=_Y),
            pd.Series(_Y, name="truth").where(_Y > 0),
            "y_true itself",
        ),
    ],
)
def test_mixups_are_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        DawidSkeneClassifier().fit(X, y)


def test_minus_one_is_not_taken_for_a_class_and_one_item_needs_lists():
    votes, y = [[0, 0], [1, 1], [0, 1]], [0, 1, -1]
    with pytest.raises(ValueError, match="use NaN or None"):
        DawidSkeneClassifier().fit(votes, y)
    model = DawidSkeneClassifier(labels=[-1, 0, 1]).fit(votes, y)
    with pytest.raises(ValueError, match="lists of one"):
        model.predict({"a": 0, "b": 1})
