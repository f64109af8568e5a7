import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.datasets import make_classification, make_regression
from sklearn.linear_model import Ridge
from sklearn.metrics import check_scoring, make_scorer
from sklearn.tree import DecisionTreeClassifier

from skdiversity.scoring._metric import get_metrics, named_scorers

WORDS = np.array(["ant", "bee", "cat"])
ANY = ["accuracy", "balanced_accuracy", "f1_macro", "neg_log_loss", "roc_auc_ovr"]
BINARY = ["roc_auc", "average_precision", "f1", "neg_brier_score"]
NAMED = [
    make_scorer(metrics.f1_score, pos_label="ant"),
    make_scorer(
        metrics.average_precision_score,
        response_method="predict_proba",
        pos_label="ant",
    ),
]
CALLED = [
    "f1_weighted",
    "matthews_corrcoef",
    make_scorer(metrics.balanced_accuracy_score, adjusted=True),
    make_scorer(metrics.accuracy_score, greater_is_better=False),
    make_scorer(metrics.roc_auc_score),  # of labels, not of probabilities
]


def problem(n_classes, words=False):
    X, y = make_classification(
        300, n_informative=5, n_classes=n_classes, random_state=0
    )
    y = WORDS[y] if words else y
    return (
        DecisionTreeClassifier(max_depth=4, random_state=0).fit(X[:150], y[:150]),
        X,
        y,
    )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("scoring", "n_classes", "words"),
    [(s, 2, False) for s in ANY + BINARY + CALLED]
    + [(s, 3, True) for s in ANY]
    + [(s, 2, True) for s in NAMED],
)
def test_equals_scikit_learn(scoring, n_classes, words, weighted):
    model, X, y = problem(n_classes, words)
    rng = np.random.default_rng(0)
    weights, rows = rng.random(300) if weighted else None, rng.random(300) < 0.7
    (metric,) = get_metrics(scoring, y, model.classes_, sample_weight=weights)
    assert (metric.kind is None) == (scoring in CALLED)
    expected = check_scoring(model, scoring)(
        model, X[rows], y[rows], sample_weight=weights[rows] if weighted else None
    )
    assert_allclose(metric(model.predict_proba(X), rows=rows), expected)


def test_regression():
    X, y = make_regression(50, 3, noise=30, random_state=0)
    model = Ridge().fit(X, y)
    (metric,) = get_metrics(None, y, None)
    assert_allclose(metric(model.predict(X)), model.score(X, y))


def test_absent_and_unknown_classes():
    proba = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.8, 0.1, 0.1]])
    scoring = ["accuracy", "balanced_accuracy", "roc_auc_ovr"]
    found = get_metrics(scoring, ["ant", "bee", "dog"], WORDS)
    assert_allclose([m(proba) for m in found], [2 / 3, 2 / 3, (0.5 + 1) / 2])


def test_standard_error_matches_the_spread_over_fresh_samples():
    rng, gaps, errors = np.random.default_rng(0), [], []
    y = np.arange(400) % 10 == 0
    (metric,) = get_metrics("roc_auc", y, np.array([False, True]))
    for _ in range(200):
        good = y + rng.normal(size=400)
        worse = good + rng.normal(size=400)
        a, b = (metric.estimate(np.column_stack([-s, s])) for s in (good, worse))
        gaps.append((a - b).value)
        errors.append((a - b).standard_error)
    assert np.mean(errors) == pytest.approx(np.std(gaps), rel=0.15)


def test_a_scorer_may_read_the_rows_but_not_change_them():
    model, X, y = problem(2)
    frame, proba = pd.DataFrame(X), model.predict_proba(X)

    def profit(model, X, y):
        return ((model.predict(X.to_numpy()) == y) * X[0]).sum()

    (metric,) = get_metrics(profit, y, model.classes_, X=frame)
    assert_allclose(metric.estimate(proba).value, profit(model, frame, y))
    (metric,) = get_metrics(lambda m, X, y: m.score(X + 1, y), y, model.classes_, X=X)
    with pytest.raises(ValueError, match="other rows"):
        metric(proba)


@pytest.mark.parametrize(
    ("scoring", "classes", "message"),
    [
        ("roc_auc", WORDS, "roc_auc_ovr"),
        ("f1", WORDS, "f1_macro"),
        (
            "average_precision",
            WORDS[:2],
            "pos_label=1, is not among .* class of interest",
        ),
        ("accuracy", None, "this is a regression"),
        (metrics.f1_score, WORDS, "make_scorer"),
        (make_scorer(lambda y, p: 0), WORDS, "takes none"),
    ],
)
def test_refusals_name_the_fix(scoring, classes, message):
    with pytest.raises(ValueError, match=message):
        get_metrics(scoring, WORDS[:2], classes, sample_weight=np.ones(2))


def test_a_bare_metric_is_told_to_become_a_scorer():
    with pytest.raises(ValueError, match="make_scorer"):
        named_scorers({"mine": lambda y_true, y_pred: 0.0})
