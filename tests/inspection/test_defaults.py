"""What the report and the displays do when nobody tells them otherwise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity import inspection
from skdiversity.inspection import DiversityReport, diversity_report
from skdiversity.members import predict_members
from skdiversity.metrics import DiversityAccumulator, disagreement
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import BlendClassifier, OverproduceAndSelect

X, Y = make_classification(600, 8, flip_y=0.2, random_state=0)
TASKS = {
    "classes": (X, Y, RandomForestClassifier, LogisticRegression),
    "values": (*make_friedman1(600, random_state=0), RandomForestRegressor, Ridge),
}


def judges(n_rows, n_members=3):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=n_rows)
    right = rng.random((n_rows, n_members)) < np.linspace(0.95, 0.55, n_members)
    votes = np.where(right, y[:, None], 1 - y[:, None])
    return y, pd.DataFrame(votes, columns=list("abcdefghijkl")[:n_members])


@pytest.mark.parametrize("task", TASKS)
def test_an_ensemble_in_the_middle_of_a_pipeline(task):
    X, y, forest, last = TASKS[task]
    selector = OverproduceAndSelect(forest(8, random_state=0), 3, random_state=0)
    model = make_pipeline(StandardScaler(), selector, last()).fit(X[:300], y[:300])
    X, y = X[300:], y[300:]
    outputs = selector.predict_members(model[0].transform(X))
    assert_allclose(predict_members(model, X), outputs)
    if task == "classes":
        scorer = make_diversity_scorer("disagreement")
        assert scorer(model, X, y) == pytest.approx(disagreement(y, outputs))
    report = diversity_report(model, X, y)
    assert report.name == f"OverproduceAndSelect, then {last.__name__}"
    own = report.scores[report.scoring]["summary"]["value"][0]
    assert own == pytest.approx(model.score(X, y))


@pytest.mark.parametrize("task", TASKS)
def test_no_score_on_training_rows(task):
    X, y, forest, _ = TASKS[task]
    with pytest.warns(UserWarning, match="training rows"):
        report = diversity_report(forest(10, random_state=0).fit(X, y), X, y)
    for tables in report.scores.values():
        assert np.isnan(tables["summary"]["value"] + tables["members"]["score"]).all()
    assert np.isfinite(report.measures["value"]).all()
    assert "nan" not in str(report)


@pytest.mark.parametrize("soft", [False, True])
def test_advice_ignores_the_order_of_named_members(soft):
    y, votes = judges(400, 12)
    votes = votes.assign(b=votes["a"], k=0, l=0)
    table = 0.2 + 0.6 * votes if soft else votes
    first, second = (
        DiversityReport.from_predictions(y, table[names]).advice
        for names in (table.columns, table.columns[::-1])
    )
    assert first == second


def test_a_blend_of_one_model_is_not_blamed_on_boosting():
    models = [("line", LogisticRegression()), ("tree", DecisionTreeClassifier())]
    blend = BlendClassifier(models, max_members=1, random_state=0).fit(X, Y)
    with pytest.raises(ValueError, match=r"at least two\. Examine the models"):
        diversity_report(blend, X, Y)


@pytest.mark.parametrize(
    "name",
    [
        "KappaError",
        "DiversityMatrix",
        "ProjectionSpace",
        "PruningCurve",
        "AccuracyDiversity",
    ],
)
def test_every_display_takes_a_mask(name):
    plt = pytest.importorskip("matplotlib.pyplot")
    y, votes = judges(200)
    mask = np.random.default_rng(1).random(votes.shape) < 0.7
    wrap = (lambda part: [part]) if name == "AccuracyDiversity" else (lambda part: part)
    draw = getattr(inspection, f"{name}Display").from_predictions

    def numbers(display):
        kept = vars(getattr(display, "curve", display))
        kept = kept.get("scores", kept)
        arrays = [
            v for k, v in kept.items() if isinstance(v, np.ndarray) and k[-1] != "_"
        ]
        return np.concatenate([array.ravel() for array in arrays])

    gaps = numbers(draw(y, wrap(votes.where(mask)), mask="notna"))
    hidden = numbers(draw(y, wrap(votes.where(mask, 1 - votes)), mask=wrap(mask)))
    assert_allclose(gaps, hidden)
    assert not np.allclose(gaps, numbers(draw(y, wrap(votes))))
    plt.close("all")


@pytest.mark.parametrize(
    "make",
    [
        DiversityReport.from_predictions,
        lambda y, votes: DiversityReport.from_predictions(y, 0.2 + 0.6 * votes),
        lambda y, votes: DiversityAccumulator().update(y, votes),
    ],
)
def test_pickles_hold_no_rows(make):
    small, large = (len(pickle.dumps(make(*judges(n)))) for n in (300, 6000))
    assert large < small + 500  # one bit a row would add 712 bytes
