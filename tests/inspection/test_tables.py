"""The report and the displays on a blender's table."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import (
    accuracy_score,
    log_loss,
    make_scorer,
    mean_squared_error,
    r2_score,
    roc_auc_score,
)

from skdiversity.inspection import (
    DiversityMatrixDisplay,
    DiversityReport,
    KappaErrorDisplay,
    ProjectionSpaceDisplay,
    PruningCurveDisplay,
)
from skdiversity.metrics import krippendorff_alpha

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

from_predictions = DiversityReport.from_predictions
_RNG = np.random.RandomState(0)
_A, _B, _C = _RNG.normal(size=(3, 1500))
Y = (_RNG.rand(1500) < expit(2 * _A + 2 * _B - 3)).astype(int)
TABLE = {
    "a": expit(2 * _A - 2.4),
    "b": expit(2 * _B - 2.4),
    "a again": expit(2 * _A - 2.4 + _C / 100),
    "noise": expit(_C),
}
P = np.column_stack(list(TABLE.values()))


def least_log_loss(columns):
    size = columns.shape[1]
    return minimize(
        lambda w: -np.log(np.abs(1 - Y - columns @ w)).mean(),
        np.full(size, 1 / size),
        bounds=[(0, 1)] * size,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-12,
    ).fun


def test_a_blender_s_questions():
    report = from_predictions(Y, pd.DataFrame(TABLE))
    table = pd.DataFrame(report.blend["members"]).set_index("member")
    assert log_loss(Y, P @ table.weight) == pytest.approx(least_log_loss(P))
    lost = [least_log_loss(np.delete(P, k, 1)) - least_log_loss(P) for k in range(4)]
    assert_allclose(table.contribution, lost, atol=1e-6)
    assert table.contribution["a"] < 1e-3 < 0.02 < table.contribution["b"]
    assert_allclose(table.score, [-log_loss(Y, p) for p in P.T])
    assert report.blend["near_copies"] == [["a", "a again"]]
    assert table.closest["a"] == "a again"
    assert table.correlation["a"] == pytest.approx(np.corrcoef(P.T)[0, 2])
    advice = " ".join(report.advice)
    assert "A weighted blend pays" in advice
    assert "noise" in advice.split("does not need these members:")[1].split(".")[0]
    assert "one model" not in advice
    assert report.to_html().count("<img") == 4


def test_weights_that_fit_only_noise_are_not_said_to_pay():
    rng = np.random.RandomState(0)
    y = rng.normal(size=60)
    shared = y + rng.normal(size=60)
    table = shared[:, None] + rng.normal(0, 0.01, (60, 30))
    assert "blend pays" not in " ".join(from_predictions(y, table).advice)
    table[:, 0] = y + rng.normal(0, 0.01, 60)
    assert "blend pays" not in " ".join(from_predictions(y, table).advice)


def test_values_are_blended_by_hand():
    y = np.arange(40)
    table = pl.DataFrame({"high": y + 1, "low": y - 3, "higher": y + 2})
    report = from_predictions(y, table, scoring="neg_mean_squared_error")
    members = report.blend["members"]
    assert np.dot(members["weight"], [1, -3, 2]) == pytest.approx(0, abs=1e-6)
    assert members["contribution"] == pytest.approx([0, 1, 0], abs=1e-6)
    assert report.blend["single_score"] == pytest.approx(-1)


@pytest.mark.parametrize(
    ("y", "table", "options"),
    [
        (Y, TABLE, {}),
        (Y, pl.DataFrame(TABLE), {}),
        (pd.Series(Y == 1), pd.DataFrame(TABLE).astype("Float64"), {}),
        (Y, {k: np.column_stack([1 - p, p]) for k, p in TABLE.items()}, {}),
        (np.array(["good", "bad"])[Y], TABLE, {"pos_label": "bad"}),
    ],
)
def test_any_form_of_table_gives_the_same(y, table, options):
    report = from_predictions(y, table, scoring="roc_auc", blend=False, **options)
    assert report.members["member"] == list(TABLE)
    assert_allclose(report.members["score"], [roc_auc_score(Y, p) for p in P.T])
    own = from_predictions(y, table, scoring="roc_auc", y_ensemble=P[:, 1], **options)
    assert own.scores["roc_auc"]["summary"]["value"][0] == report.members["score"][1]


def test_displays_read_a_table_of_one_class_s_probabilities():
    options = {"measure": "proba_correlation"}
    matrix = DiversityMatrixDisplay.from_predictions(None, TABLE, **options)
    assert_allclose(matrix.matrix, np.corrcoef(P.T))
    assert matrix.names == list(TABLE)
    cloud = KappaErrorDisplay.from_predictions(Y, P, scoring="roc_auc", **options)
    assert_allclose(cloud.error, [1 - roc_auc_score(Y, p) for p in P.T])
    space = ProjectionSpaceDisplay.from_predictions(Y, P, scoring="neg_log_loss")
    assert space.distances[-1, 0] ** 2 == pytest.approx(mean_squared_error(Y, P[:, 0]))
    curve = PruningCurveDisplay.from_predictions(Y, P, scoring="roc_auc", cv=2).curve
    assert curve.scores["forward"][0].mean() > roc_auc_score(Y, P[:, 0]) + 0.05
    plt.close("all")


def test_a_slow_blend_waits_to_be_asked_for():
    scoring = make_scorer(lambda y, said: -np.abs(y - said).max())
    y, table = _A[:30], np.column_stack([_A + 1, _A - 1])[:30]
    report = from_predictions(y, table, scoring=scoring)
    assert not report.blend
    assert "blend=True" in report.notes[-1]
    asked = from_predictions(y, table, scoring=scoring, blend=True)
    assert asked.blend["members"]["weight"] == [0.5, 0.5]
    assert not from_predictions(Y, P, weights=[1, 1, 0, 0]).blend


@pytest.mark.parametrize(
    ("y", "table", "options", "message"),
    [
        (Y, P > 0.5, {"blend": True}, "probabilities or values"),
        (Y, P > 0.5, {"rule": "mean"}, "holds labels"),
        (Y, P, {"blend": "yes"}, "blend"),
        (Y, 8 * P - 4, {}, r"outside \[0, 1\]"),
        (Y + (_A > 1), P, {}, "two classes"),
        (Y, np.column_stack([1 - P[:, 0], P[:, 0]]), {}, "one model's predict_proba"),
        (Y, np.where(_A[:, None] > 2, np.nan, P), {}, "NaN"),
        (_A, P, {"y_ensemble": P}, "one value for each"),
        (Y, P, {"mask": P < P.max(), "rule": "median"}, "does not support a mask"),
        (Y, P, {"mask": P < P.max(), "blend": True}, "on every row"),
        (_A, P, {"rule": "plurality"}, "rule for regression"),
    ],
)
def test_mixups_are_named(y, table, options, message):
    with pytest.raises(ValueError, match=message):
        from_predictions(y, table, **options)


@pytest.mark.parametrize("kind", ["labels", "probabilities", "values"])
def test_members_that_abstain(kind):
    weights, answered = (
        np.array([1, 2, 4, 8]),
        np.random.RandomState(1).rand(1500, 4) < 0.5,
    )
    y, table, scoring, metric = {
        "labels": (Y, 1.0 * (P > 0.3), None, lambda y, p: accuracy_score(y, p > 0.5)),
        "probabilities": (Y, P, "neg_log_loss", lambda y, p: -log_loss(y, p)),
        "values": (_A, P, "r2", r2_score),
    }[kind]
    gappy = pd.DataFrame(np.where(answered, table, np.nan))
    report = from_predictions(y, gappy, mask="notna", weights=weights, scoring=scoring)

    def score(kept, rows=slice(None)):
        said = np.ma.average(
            np.ma.array(table, mask=~answered)[:, kept], 1, weights[kept]
        )
        return metric(y[rows], said.filled(y.mean())[rows])

    tables, everyone = (
        report.scores[report.scoring if scoring else "accuracy"],
        np.arange(4),
    )
    assert tables["summary"]["value"][0] == pytest.approx(score(everyone))
    alone = [score([k], answered[:, k]) for k in everyone]
    assert_allclose(tables["members"]["score"], alone)
    assert_allclose(
        tables["growth"]["score"], [score(everyone[: k + 1]) for k in everyone]
    )
    lost = [score(everyone) - score(np.delete(everyone, k)) for k in everyone]
    assert_allclose(tables["members"]["contribution"], lost, atol=1e-10)
    assert_allclose(report.members["coverage"], answered.mean(axis=0))
    assert "nan" not in str(report)


def test_rules_that_name_one_class_and_never_meet():
    y = ["spam", "spam", "ham", "ham", "ham", "spam"]
    votes = {
        "link": ["spam", "spam", None, None, "spam", None],
        "friend": [None, None, "ham", "ham", None, None],
        "rater": ["spam", "ham", "ham", "ham", "ham", None],
    }
    report = from_predictions(y, votes, mask="notna")
    assert report.constant == []
    assert report.members["error_if_answered"] == pytest.approx([1 / 3, 0, 1 / 5])
    assert report.accuracy["value"][3] == pytest.approx(5 / 6)
    assert report.pairs["label_disagreement"] == pytest.approx([0, 2 / 3])
    alpha = krippendorff_alpha(None, pd.DataFrame(votes), mask="notna")
    assert f"alpha {alpha:.3f}" in str(report)
    assert report.to_html().count("<img") == 2
    display = DiversityMatrixDisplay.from_predictions(
        None, pl.DataFrame(votes), mask="notna", measure="label_disagreement"
    )
    assert_allclose(display.matrix[0], [0, np.nan, 2 / 3])
    plt.close("all")


def test_a_nearly_silent_judge_is_not_the_best_member():
    rng = np.random.RandomState(0)
    y = 1.0 * (rng.rand(600) < 0.05)
    votes = np.where(rng.rand(600, 4) < 0.8, y[:, None], 1 - y[:, None])
    votes[5:, 3] = np.nan
    report = from_predictions(y, votes, mask="notna", scoring="accuracy")
    right = (votes[:, :3] == y[:, None]).mean(axis=0)
    assert_allclose(report.accuracy["value"][1:3], [right.mean(), right.max()])
    assert_allclose(report.members["accuracy"], [*right, np.nan])
    assert f"for member {right.argmax()}" in " ".join(report.advice)
    assert "nan" not in str(report)
    assert report.to_html().count("<img") == 2


def test_silence_earns_no_credit_under_class_imbalance():
    rng = np.random.RandomState(0)
    y = 1.0 * (rng.rand(4000) < 0.05)
    votes = np.where(rng.rand(4000, 3) < [0.85, 0.83, 0.8], y[:, None], 1 - y[:, None])
    votes[2200:, 2] = np.nan  # the commonest class in its gaps would give it 0.87
    report = from_predictions(y, votes, mask="notna", scoring="accuracy")
    right = np.ma.masked_array(votes == y[:, None], np.isnan(votes))
    assert_allclose(report.members["accuracy"], right.mean(axis=0))
    assert report.accuracy["value"][1] == pytest.approx(right.mean())
    assert report.classes["member_recall"][1] == pytest.approx(right[y == 1].mean())
    assert "for member 0)" in " ".join(report.advice)
