import pickle
from itertools import combinations

import krippendorff
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context

from skdiversity.members import combine
from skdiversity.metrics import (
    MEASURES,
    REGRESSION_MEASURES,
    DiversityAccumulator,
    disagreement,
    fleiss_kappa,
    good_bad_diversity,
    krippendorff_alpha,
    make_measure,
    pairwise_diversity,
    regression_ambiguity,
)
from tests.metrics import reference

pytestmark = pytest.mark.filterwarnings("error")
ALL = {**MEASURES, **REGRESSION_MEASURES}
each = pytest.mark.parametrize("measure", ALL.values(), ids=list(ALL))
rng = np.random.default_rng(0)
MASK = rng.random((90, 5)) < 0.6
MASK[:45, 0] = MASK[45:, 4] = MASK[:3] = False  # members 0 and 4 never meet
W = rng.random(90) * (rng.random(90) > 0.1)


def make_input(measure):
    """Return the truth, the outputs, and the same with NaN in the gaps."""
    y, outputs = reference.make_input(measure, 90)
    if measure.output == "regression":
        outputs = outputs + np.random.default_rng(1).normal(size=outputs.shape)
    holed = outputs.astype(float)
    holed[~MASK] = np.nan
    return y, outputs, holed


def by_rows(measure, y, outputs, w):
    """A whole-ensemble measure, from each row's answers alone."""
    rows, truth = np.flatnonzero(MASK.sum(axis=1) > 1), y
    said, y, name = [outputs[r, MASK[r]] for r in rows], y[rows], measure.name

    def mean(values, counted=1):
        return np.average(values, axis=0, weights=w[rows] * counted)

    def of_each(measure):
        pairs = zip(y, said, strict=True)
        return [reference.value(measure, t[None], row[None]) for t, row in pairs]

    if name == "effective_members":
        wrong = np.ma.array(outputs != truth[:, None], float, mask=~MASK)
        rates = np.ma.average(wrong, axis=0, weights=w)
        z = ((wrong - rates) / np.sqrt(rates * (1 - rates))).filled(0)
        return w @ MASK.sum(axis=1) ** 2 / (w @ z.sum(axis=1) ** 2)
    if name == "regression_ambiguity":
        return mean([row.var() for row in said])
    if name == "fleiss_kappa":
        shares = mean([np.bincount(row, minlength=3) / len(row) for row in said])
        return 1 - mean(of_each(MEASURES["label_disagreement"])) / (1 - shares @ shares)
    if measure.output != "oracle" or name in ("entropy", "kohavi_wolpert"):
        return mean(of_each(measure))
    right = np.array([(row == t).mean() for t, row in zip(y, said, strict=True)])
    p, differ = mean(right), mean(of_each(MEASURES["disagreement"]))
    return {
        "interrater_agreement": 1 - differ / (2 * p * (1 - p)),
        "difficulty": mean((right - p) ** 2),
        "generalized_diversity": 1 - mean(of_each(MEASURES["double_fault"])) / (1 - p),
        "coincident_failure": mean(of_each(MEASURES["coincident_failure"]), right < 1),
    }[name]


@pytest.mark.parametrize("name", [n for n in ALL if n != "krippendorff_alpha"])
@pytest.mark.parametrize("w", [W, np.rint(2 * W)], ids=["real", "whole"])
def test_equals_reference(name, w):
    y, outputs, holed = make_input(measure := ALL[name])
    if measure.pairwise:
        values = [
            measure(y[both], outputs[both][:, [i, j]], sample_weight=w[both])
            for i, j in combinations(range(5), 2)
            if (both := MASK[:, i] & MASK[:, j]).any()
        ]
        expected = np.mean(values)
        table = pairwise_diversity(y, holed, name, mask=MASK, undefined="nan")
        assert np.isnan(table[[0, 4], [4, 0]]).all()
    else:
        expected = by_rows(measure, y, outputs, w)
    assert_allclose(measure.function(y, holed, sample_weight=w, mask=MASK), expected)
    with config_context(working_memory=1e-4):  # chunks of a few rows, some empty
        assert_allclose(measure(y, holed, sample_weight=w, mask="notna"), expected)


@each
def test_a_full_mask_changes_nothing(measure):
    y, outputs, _ = make_input(measure)
    assert measure(y, outputs, mask="notna") == measure(y, outputs)
    # A member that never answers takes the masked path, and changes nothing either.
    wider, mask = outputs[:, [0, 1, 2, 3, 4, 0]], np.tile(np.arange(6) < 5, (90, 1))
    assert_allclose(measure(y, wider, mask=mask), measure(y, outputs))


@each
def test_accumulated(measure):
    y, _, holed = make_input(measure)
    total = DiversityAccumulator(measure)
    for rows in np.split(np.arange(90), [3, 4, 40]):
        part = DiversityAccumulator(measure).update(y[rows], holed[rows], mask="notna")
        total.merge(pickle.loads(pickle.dumps(part)))
    assert_allclose(total.result(measure), measure(y, holed, mask=MASK))
    with pytest.raises(ValueError, match="with every chunk"):
        total.update(*make_input(measure)[:2])


@each
def test_nothing_to_compare(measure):
    y, outputs, holed = make_input(measure)
    with pytest.raises(ValueError, match="No row has answers from two"):
        measure(y, outputs, mask=np.eye(90, 5, dtype=bool))
    with pytest.raises(ValueError, match="No member answered"):
        measure(y, outputs, mask=np.zeros((90, 5), bool))
    with pytest.raises(ValueError, match="NaN"):
        measure(y, holed, mask=~MASK)


@pytest.mark.parametrize("repeats", [None, np.rint(2 * W), np.rint(20 * W)])
@pytest.mark.parametrize("gaps", [False, True])
def test_alpha_equals_the_krippendorff_package(gaps, repeats):
    votes = make_input(MEASURES["kappa"])[2 if gaps else 1]
    rows = votes if repeats is None else votes.repeat(repeats.astype(int), axis=0)
    expected = krippendorff.alpha(rows.T, level_of_measurement="nominal")
    found = krippendorff_alpha(None, votes, mask="notna", sample_weight=repeats)
    assert found == pytest.approx(expected, abs=1e-12)


def test_alpha_takes_weights_below_one_as_relative():
    votes = make_input(MEASURES["kappa"])[1]
    found = krippendorff_alpha(None, votes, sample_weight=np.full(90, 1 / 90))
    assert found == pytest.approx(krippendorff_alpha(None, votes))


def test_gaps_as_users_hold_them():
    y, codes, holed = make_input(MEASURES["kappa"])
    names = np.array(["x", "yy", "zzz"])
    text = np.where(MASK, names[codes], None)
    voted = combine(codes, mask=MASK, unanswered=0)
    for truth, table, mask in [
        (y, np.where(MASK, codes, -1), MASK),
        (y, np.ma.masked_array(codes, ~MASK), "notna"),
        (y, pd.DataFrame(holed).astype("Int64"), "notna"),
        (y, pl.DataFrame(holed, nan_to_null=True).cast(pl.Int64), "notna"),
        (names[y], np.where(MASK, text, np.nan).tolist(), "notna"),
        (names[y], np.where(MASK, text, "ABSTAIN"), pd.DataFrame(MASK)),
        (names[y], pd.DataFrame(text).astype("category"), "notna"),
        (names[y], pd.DataFrame(text).astype("string"), "notna"),
        (names[y], pl.DataFrame(text.tolist(), orient="row"), "notna"),
    ]:
        assert disagreement(truth, table, mask=mask) == disagreement(
            y, codes, mask=MASK
        )
        classes = np.unique(truth)
        assert_array_equal(
            combine(table, mask=mask, unanswered=classes[0]), classes[voted]
        )


def test_gaps_are_never_guessed():
    y, _, holed = make_input(MEASURES["kappa"])
    for call in (lambda: fleiss_kappa(None, holed), lambda: combine(holed, "mean")):
        with pytest.raises(ValueError, match='mask="notna"'):
            call()
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        disagreement(y + 1, holed, mask="notna")


def test_combine_by_hand():
    votes = [["b", None, "a"], [None, None, None], ["b", None, None]]
    with pytest.raises(
        ValueError, match="No member answered 1 of the rows, first row 1"
    ):
        combine(votes, mask="notna")
    options = {"mask": "notna", "unanswered": None}
    assert combine(votes, **options).tolist() == ["a", None, "b"]
    assert combine(votes[1:2], **options).tolist() == [None]
    found = combine(votes, "weighted_vote", weights=[0, 1, 1], **options)
    assert found.tolist() == ["a", None, None]
    assert combine([[1, 1], [None] * 2], mask="notna", unanswered="?").tolist() == [
        1,
        "?",
    ]
    nan, options = np.nan, {"mask": "notna", "unanswered": np.nan}
    values = [[1, nan, 5], [nan] * 3]
    assert_allclose(combine(values, "mean", weights=[3, 9, 1], **options), [2, nan])
    probas = [[[0.2, 0.8], [nan, nan], [0.6, 0.4]], [[nan, nan]] * 3]
    assert_allclose(combine(probas, "mean", **options), [[0.4, 0.6], [nan, nan]])


def test_good_and_bad_split_the_error_of_those_who_answered():
    y, codes, holed = make_input(MEASURES["kappa"])
    rows = MASK.any(axis=1)
    error = np.mean(combine(codes[rows], mask=MASK[rows]) != y[rows])
    own = np.ma.masked_array(codes != y[:, None], ~MASK).mean(axis=1).mean()
    good, bad = good_bad_diversity(y, holed, mask="notna")
    assert error == pytest.approx(own - good + bad)


def test_ambiguity_weighs_those_who_answered():
    values = [[1, np.nan, 5], [np.nan, 7, np.nan]]
    assert regression_ambiguity(None, values, mask="notna", weights=[3, 9, 1]) == 3


def test_own_measures():
    y, _, holed = make_input(MEASURES["kappa"])

    def differ(y_true, y_pred):
        return np.mean(y_pred[:, 0] != y_pred[:, 1])

    found = make_measure(differ, pairwise=True)(y, holed, mask=MASK)
    assert found == pytest.approx(MEASURES["label_disagreement"](y, holed, mask=MASK))
    with pytest.raises(ValueError, match="takes no mask"):
        make_measure(differ)(y, holed, mask=MASK)
    coverage = make_measure(lambda y_true, y_pred, mask=None: mask.mean())
    assert coverage(y, holed, mask="notna") == MASK.mean()


def test_a_dict_holds_each_member_s_answers():
    votes = {"a": [0, 1, None, 1], "b": [0, 0, 2, None], "c": [None, 0, 2, None]}
    coders = np.array(list(votes.values()), float)
    assert krippendorff_alpha(None, votes, mask="notna") == pytest.approx(
        krippendorff.alpha(coders, level_of_measurement="nominal")
    )
    assert combine(votes, mask="notna").tolist() == [0, 0, 2, 1]
    assert disagreement([0, 1], {"a": [0, 1], "b": [0, 0]}) == 0.5
