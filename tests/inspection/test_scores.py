"""The report under the user's own metric, and on imbalanced data."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import (
    average_precision_score,
    balanced_accuracy_score,
    get_scorer,
    log_loss,
    make_scorer,
    recall_score,
    roc_auc_score,
)
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skdiversity.inspection import DiversityReport, diversity_report
from skdiversity.inspection._column_scorer import get_scorers
from skdiversity.inspection._from_predictions import read_predictions
from skdiversity.inspection._report import scores
from skdiversity.members import combine, predict_members_proba

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

from_predictions = DiversityReport.from_predictions
_X, _Y = make_classification(1600, 8, n_informative=5, weights=[0.9], random_state=0)
FIT, (X, Y) = (_X[:1000], _Y[:1000]), (_X[1000:], _Y[1000:])
MODELS = [
    ("tree", DecisionTreeClassifier(max_depth=4, random_state=0)),
    ("bayes", GaussianNB()),
    ("linear", LogisticRegression()),
]


def cost_by_first_column(model, X, y):
    return -np.mean(np.abs(X[:, 0]) * np.abs(model.predict_proba(X)[:, 1] - y))


def rankers(n_rows, n_members, noise=1.0, seed=0):
    """Return a class of 5%, and members that rank it but never predict it."""
    rng = np.random.RandomState(seed)
    logit = rng.normal(-3.6, 1.2, n_rows)
    y = (rng.rand(n_rows) < expit(logit)).astype(int)
    p = expit(logit[:, None] + rng.normal(0, noise, (n_rows, n_members))).clip(0, 0.49)
    return y, np.stack([1 - p, p], axis=2)


@pytest.mark.parametrize(
    "scoring",
    [
        "roc_auc",
        "average_precision",
        "neg_log_loss",
        "balanced_accuracy",
        "f1",
        "matthews_corrcoef",
        cost_by_first_column,
    ],
)
def test_scores_are_those_of_refitted_votes(scoring):
    scorer, weights = get_scorer(scoring), np.array([1, 3, 2])

    def vote(kept):
        models = [MODELS[k] for k in kept]
        return VotingClassifier(models, voting="soft", weights=weights[kept]).fit(*FIT)

    def score(*kept):
        return scorer(vote(list(kept)), X, Y)

    report, whole = (
        diversity_report(vote([0, 1, 2]), X, Y, scoring=scoring),
        score(0, 1, 2),
    )
    each = [score(0), score(1), score(2)]
    guess = scorer(DummyClassifier().fit(X, Y), X, Y)
    summary = report.scores[report.scoring]["summary"]
    assert summary["value"] == pytest.approx([whole, np.mean(each), max(each), guess])
    assert summary["low"][0] < whole < summary["high"][0]
    assert report.members["score"] == pytest.approx(each)
    lost = whole - np.array([score(1, 2), score(0, 2), score(0, 1)])
    assert report.members["contribution"] == pytest.approx(lost)
    assert report.growth["score"] == pytest.approx([score(0), score(0, 1), whole])
    assert report.accuracy["value"][0] == pytest.approx(vote([0, 1, 2]).score(X, Y))
    assert f"scoring {report.scoring!r}" in str(report)


@pytest.mark.parametrize(
    "rule", ["plurality", "mean", "product", "min", "max", "median"]
)
def test_members_are_taken_out_of_every_rule_s_probabilities(rule):
    rng = np.random.RandomState(0)
    y, w = rng.randint(3, size=90), rng.rand(90)
    proba = rng.dirichlet([1, 1, 1], (90, 6))
    report = from_predictions(
        y, proba, rule=rule, scoring="roc_auc_ovr", sample_weight=w
    )

    def score(some):
        shares = combine(some, rule).round(10)
        return roc_auc_score(y, shares, multi_class="ovr", sample_weight=w)

    lost = [score(proba) - score(np.delete(proba, k, axis=1)) for k in range(6)]
    assert report.members["contribution"] == pytest.approx(lost)


def test_several_scores_and_a_rare_class_named_in_words():
    y, proba = rankers(2000, 4)
    words = np.array(["good", "bad"])[y]
    scoring = {
        "precision of bad": make_scorer(
            average_precision_score, response_method="predict_proba", pos_label="bad"
        ),
        "neg_log_loss": "neg_log_loss",
    }
    report = from_predictions(words, proba[:, :, ::-1], scoring=scoring)
    assert list(report.scores) == [*scoring, "accuracy"]
    value = report.scores[report.scoring]["summary"]["value"][0]
    assert value == pytest.approx(
        average_precision_score(y, proba[:, :, 1].mean(axis=1))
    )
    with pytest.raises(ValueError, match="pos_label"):
        from_predictions(words, proba[:, :, ::-1], scoring="f1")


def test_a_blend_that_cuts_log_loss_is_not_called_one_model():
    y, proba = rankers(6000, 5)
    report = from_predictions(y, proba, blend=False)
    blend, best = (
        log_loss(y, proba.mean(axis=1)),
        min(log_loss(y, proba[:, k]) for k in range(5)),
    )
    advice = " ".join(report.advice)
    assert report.scoring == "roc_auc"
    assert "Combining pays" in advice
    assert f"log-loss ({blend:.3f} against {best:.3f}" in advice
    assert "one model" not in advice
    assert "tune the decision threshold" in advice
    # With no scoring, these columns stay in accuracy, which sees nothing here.
    assert report.members["contribution"] == [0] * 5


def test_balanced_labels_do_not_hide_a_gain_in_probabilities():
    rng = np.random.RandomState(0)
    y = np.arange(1000) % 2
    said = y ^ (rng.rand(1000) < 0.1)
    p = np.abs(said[:, None] - rng.uniform(0, 0.49, (1000, 4)) ** 2)
    report = from_predictions(y, np.stack([1 - p, p], axis=2))
    assert report.scoring == "accuracy"
    assert "A weighted blend pays. Cross-validated log-loss" in report.advice[0]
    mean = from_predictions(y, np.stack([1 - p, p], axis=2), blend=False)
    assert "beats its best member in log-loss" in mean.advice[0]


def test_copies_of_one_model_are_one_model():
    y, proba = rankers(3000, 1)
    report = from_predictions(y, proba.repeat(3, axis=1))
    assert "one model may be enough" in " ".join(report.advice)
    assert report.duplicates == [["0", "1", "2"]]


def test_a_lead_that_chance_could_give_is_not_dismissed():
    y = np.arange(100) % 2
    wrong = np.arange(100)[:, None] // 3 == np.arange(3)
    advice = from_predictions(y, y[:, None] ^ wrong).advice[0]
    assert "does not differ significantly" in advice
    assert "on more data" in advice


def test_constant_members_are_named_and_are_no_duplicates():
    y, proba = rankers(1000, 6)
    proba[:, 3:5] = [0.95, 0.05]
    proba[:, 5] = np.eye(2)[y]
    report = from_predictions(y, proba, names=list("abcdef"), blend=False)
    assert (report.constant, report.duplicates) == (list("abcde"), [])
    assert "Constant members: d, e." in " ".join(report.advice)
    first, second, _, correlation = (column[0] for column in report.pairs.values())
    r = pd.DataFrame(proba[:, :3, 1], columns=list("abc")).corr()
    assert correlation == pytest.approx(r[first][second]) == r[r < 1].max().max()
    votes = from_predictions(y, proba.argmax(axis=2)[:, [0, 1, 5, 5]])
    assert (votes.constant, votes.duplicates) == (["0", "1"], [["2", "3"]])
    assert (votes.pairs["first"], votes.pairs["second"]) == (["2"], ["3"])


def test_gaps_between_equal_members_are_seldom_beyond_chance():
    def is_clear(seed):
        y, proba = rankers(1500, 2, seed=seed)
        ensemble = read_predictions(y, proba)
        (scorer,) = get_scorers(ensemble, "roc_auc")
        first, second = (ensemble.predictions.take(members=[k]) for k in (0, 1))
        return scorer.compare(first, second)[1][0] < 0.2

    assert 0.12 < np.mean([is_clear(seed) for seed in range(150)]) < 0.28


def test_recall_by_class_and_balanced_accuracy_of_many_classes():
    rng = np.random.RandomState(0)
    y, w = rng.choice(list("abc"), 400, p=[0.8, 0.15, 0.05]), rng.rand(400)
    y_pred = np.where(rng.rand(400, 5) < 0.45, y[:, None], "a")
    report, said = from_predictions(y, y_pred, sample_weight=w), combine(y_pred)
    assert report.scoring == "balanced_accuracy"
    value = report.scores["balanced_accuracy"]["summary"]["value"][0]
    assert value == pytest.approx(balanced_accuracy_score(y, said, sample_weight=w))
    assert report.classes["class"] == list("abc")
    recall = [
        recall_score(y, p, average=None, sample_weight=w) for p in (said, *y_pred.T)
    ]
    assert report.classes["recall"] == pytest.approx(recall[0])
    assert report.classes["member_recall"] == pytest.approx(np.mean(recall[1:], axis=0))


def test_many_rows_are_thinned_but_for_the_rare_ones(monkeypatch):
    y, proba = rankers(20_000, 3)
    monkeypatch.setattr(scores, "BATCH", 8 * 6 * 4000)
    report = from_predictions(y, proba)
    assert "4,000 rows is used for ROC AUC and log-loss" in " ".join(report.notes)
    value = report.scores["neg_log_loss"]["summary"]["value"][0]
    assert -value == pytest.approx(log_loss(y, proba.mean(axis=1)), rel=0.02)


def test_boosting_is_scored_on_its_own_probabilities():
    boosting = AdaBoostClassifier(n_estimators=6, random_state=0).fit(*FIT)
    report = diversity_report(boosting, X, Y, scoring="neg_log_loss")
    value = report.scores["neg_log_loss"]["summary"]["value"][0]
    assert -value == pytest.approx(log_loss(Y, boosting.predict_proba(X)))
    assert "shares of the vote" in " ".join(report.notes)


@pytest.mark.parametrize("pos_label", [0, 1])
def test_subsets_decide_at_the_pool_s_threshold(pos_label):
    forest = RandomForestClassifier(6, max_depth=3, random_state=0)
    threshold = 0.15 if pos_label else 0.85
    pool = FixedThresholdClassifier(
        forest, threshold=threshold, pos_label=pos_label
    ).fit(*FIT)
    report = diversity_report(pool, X, Y)
    p = predict_members_proba(pool.estimator_, X)[:, :, 1]

    def score(some):
        return balanced_accuracy_score(Y, some.mean(axis=1) >= 0.15)

    tables = report.scores[report.scoring]
    assert tables["summary"]["value"][0] == pytest.approx(
        balanced_accuracy_score(Y, pool.predict(X))
    )
    assert tables["members"]["score"] == pytest.approx(
        [score(p[:, [k]]) for k in range(6)]
    )
    lost = [score(p) - score(np.delete(p, k, axis=1)) for k in range(6)]
    assert tables["members"]["contribution"] == pytest.approx(lost)


def test_a_calibrated_pool_is_scored_as_deployed():
    forest = RandomForestClassifier(5, max_depth=3, random_state=0)
    pool = CalibratedClassifierCV(forest, cv=2).fit(*FIT)
    report = diversity_report(pool, X, Y)
    value = report.scores["neg_log_loss"]["summary"]["value"][0]
    assert -value == pytest.approx(log_loss(Y, pool.predict_proba(X)))
    assert report.accuracy["value"][0] == pytest.approx(pool.score(X, Y))


def test_an_ensemble_s_own_probabilities_can_be_given():
    y, proba = rankers(500, 3)
    own = proba[:, 0] ** 2 / (proba[:, 0] ** 2).sum(axis=1, keepdims=True)
    w = np.arange(500) % 3
    report = from_predictions(
        y, proba, y_ensemble=own, scoring="neg_log_loss", sample_weight=w
    )
    value = report.scores["neg_log_loss"]["summary"]["value"][0]
    assert -value == pytest.approx(log_loss(y, own, sample_weight=w))


def test_the_text_reads_a_few_measures_and_the_page_holds_all():
    y = np.arange(400) % 2
    wrong = np.arange(400)[:, None] < [40, 80]
    report = from_predictions(y, y[:, None] ^ wrong)
    text = " ".join(str(report).split())
    assert "different labels on 10.0% of the rows" in text
    assert "both wrong on 10.0% of the rows; independent errors would give 2.0%" in text
    assert "Kohavi" not in text
    assert "Kohavi" in report.to_html(plots=False)


def test_a_score_that_the_rows_leave_undefined():
    _, proba = rankers(50, 12)
    report = from_predictions([0] * 50, proba, labels=[0, 1], scoring="roc_auc")
    assert "ROC AUC is undefined" in report.advice[0]
    assert "<img" in report.to_html()


def test_a_score_of_probabilities_compares_members_by_them():
    y, proba = rankers(1000, 3)
    proba[0] = [0.4, 0.6]  # all flag this row alone
    report = from_predictions(y, proba[:, [0, 1, 2, 1]])
    assert (report.constant, report.duplicates) == ([], [["1", "3"]])
    assert "Double fault" not in str(report)
