"""The report on a panel's votes, with no true labels, a few, or all."""

import pickle
from itertools import combinations

import krippendorff
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binom

from skdiversity.inspection import DiversityReport

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
from_predictions = DiversityReport.from_predictions

_RNG = np.random.default_rng(0)
_Y = _RNG.integers(2, size=600)
_VOTES = np.where(_RNG.random((600, 6)) < 0.85, _Y[:, None], 1 - _Y[:, None])
WORDS = np.array(["ham", "spam"])
Y = pd.Series(WORDS[_Y])
FEW = Y.where(np.arange(600) % 6 == 0)
VOTES = pd.DataFrame(WORDS[_VOTES], columns=list("abcdef")).assign(
    twin=lambda t: t.a,
    echo=lambda t: t.b.where(t.index > 5, t.c),
    coin=_RNG.choice(WORDS, 600),
    stuck="ham",
    sleepy=["spam", None, *["ham"] * 598],
)


@pytest.mark.parametrize("y", [None, Y.where(Y == ""), FEW, Y])
def test_who_copies_who_is_constant_and_who_strays(y):
    report = from_predictions(y, VOTES, mask="notna")
    assert report.n_samples == 600
    assert report.n_labelled == (0 if y is None else y.count())
    assert (report.duplicates, report.constant) == ([["a", "twin"]], ["stuck"])
    assert report.panel["near_copies"] == [["b", "echo"]]
    assert report.panel["nearly_constant"] == ["sleepy"]
    assert set(report.panel["strays"]) == {"coin", "stuck", "sleepy"}
    coders = (VOTES == "spam").astype(float).where(VOTES.notna()).T.to_numpy()
    assert report.panel["alpha"] == pytest.approx(krippendorff.alpha(coders))
    assert ("Label about 100 rows" in str(report)) == (not report.n_labelled)
    assert "nan" not in str(report)
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_honest_members_are_not_accused():
    panel = from_predictions(None, _VOTES).panel
    assert panel["strays"] == panel["near_copies"] == panel["nearly_constant"] == []
    differ = (_VOTES[:, :, None] != _VOTES[:, None]).mean(axis=0)
    assert_allclose(panel["members"]["dissent"], differ.sum(axis=1) / 5)
    assert panel["members"]["among_others"][0] == pytest.approx(
        np.mean([differ[pair] for pair in combinations(range(1, 6), 2)])
    )


def test_scores_are_those_of_the_labelled_rows():
    known, weights = FEW.notna().to_numpy(), 1 + np.arange(600) % 4
    table = pl.DataFrame(WORDS[_VOTES])
    report = from_predictions(FEW, table, sample_weight=weights)
    alone = from_predictions(
        Y[known], table.filter(known), sample_weight=weights[known]
    )
    assert_allclose(report.accuracy["value"], alone.accuracy["value"])
    pd.testing.assert_frame_equal(*(pd.DataFrame(r.members) for r in (report, alone)))
    rows = dict(zip(*map(report.measures.get, ["measure", "n_samples"]), strict=True))
    assert (rows["double_fault"], rows["label_kappa"]) == (100, 600)
    assert "~" not in report.to_html(plots=False)
    assert report.to_html().count("<img") == 2


@pytest.mark.parametrize("copies", [1, 3])
def test_the_panel_against_independent_voters(copies):
    rng = np.random.default_rng(1)
    y = rng.integers(2, size=3000)
    right = np.tile(rng.random((3000, 3)) < 0.75, copies)
    report = from_predictions(y, np.where(right, y[:, None], 1 - y[:, None]))
    worth = pd.DataFrame(report.panel["worth"]).set_index("of")
    three, all_ = (binom.sf(size // 2, size, 0.75) for size in (3, 3 * copies))
    expected = [three, three - 0.75, all_, 3]
    assert ((worth.low < expected) & (expected < worth.high)).all()
    assert (worth.high - worth.low < [0.04, 0.04, 0.05, 0.4]).all()
    lead = np.mean(right.mean(axis=1) > 0.5) - right.mean(axis=0).max()
    assert worth.value["lead over the best member"] == pytest.approx(lead)
    assert ("errors are correlated" in " ".join(report.advice)) == (copies > 1)


def test_a_crowd_with_few_labels_gets_no_figure_that_it_cannot_support():
    rng = np.random.default_rng(2)
    votes = np.where(rng.random((600, 60)) < 0.8, _Y[:, None], 1.0 - _Y[:, None])
    votes[rng.random(votes.shape).argsort(axis=1) > 2] = np.nan
    report = from_predictions(np.where(FEW.notna(), _Y, np.nan), votes, mask="notna")
    assert np.isnan(report.panel["worth"]["value"][2:]).all()
    assert "not compared with independent voters" in " ".join(report.notes)
    assert "nan" not in str(report)


@pytest.mark.parametrize("n_labelled", [0, 50, 300])
def test_ratings(n_labelled):
    rng = np.random.default_rng(3)
    y = rng.normal(50, 20, 300)
    ratings = y[:, None] + rng.normal(size=(300, 5)) * [5, 5, 5, 5, 30]
    ratings[rng.random(ratings.shape) < 0.2] = np.nan
    y[n_labelled:] = np.nan
    report = from_predictions(y, ratings, mask="notna")
    assert report.panel["strays"] == ["4"]
    rounded = from_predictions(y, ratings // 10, mask="notna", scoring="r2")
    assert rounded.panel["alpha"] == pytest.approx(krippendorff.alpha(ratings.T // 10))
    first, second = (int(report.pairs[key][0]) for key in ("first", "second"))
    apart = np.sqrt(np.nanmean((ratings[:, first] - ratings[:, second]) ** 2))
    assert report.pairs["rms_difference"][0] == pytest.approx(apart)
    assert "nan" not in str(report)


@pytest.mark.parametrize("y", [None, FEW])
def test_probabilities(y):
    proba = 0.2 + 0.5 * _VOTES + np.random.default_rng(4).random(_VOTES.shape) / 10
    report = from_predictions(y, proba)
    assert_allclose(
        report.panel["members"]["dissent"],
        (_VOTES[:, :, None] != _VOTES[:, None]).mean(axis=0).sum(axis=1) / 5,
    )
    assert bool(report.blend) == (y is not None)
    assert "<img" in report.to_html()


@pytest.mark.parametrize("y", [None, [0, None], [0, 1]])
@pytest.mark.parametrize("votes", [[[0, 0], [0, 0]], [[0, 1], [None, 1]]])
def test_the_smallest_tables(y, votes):
    report = from_predictions(y, votes, mask="notna")
    assert report.panel["strays"] == []
    assert "Disagreement by member" in str(report)


@pytest.mark.parametrize(
    ("y", "table", "options", "message"),
    [
        (None, VOTES, {"mask": None}, 'mask="notna"'),
        (None, VOTES, {"blend": True}, "no true labels"),
        (FEW[:50], VOTES, {}, "reindex"),
        (FEW[::-1], VOTES, {}, "different orders"),
        (FEW.rename("truth"), VOTES.assign(truth=Y), {}, "y_true itself"),
        (FEW.str.upper(), VOTES, {}, "Spell them alike"),
    ],
)
def test_mixups_are_named(y, table, options, message):
    with pytest.raises(ValueError, match=message):
        from_predictions(y, table, **{"mask": "notna", **options})
