"""Each advice rule: a case in which it fires, and one in which it is silent."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestRegressor,
)

from skdiversity.inspection import DiversityReport, diversity_report
from skdiversity.selection import OverproduceAndSelect

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

X, VALUES = make_friedman1(600, 5, noise=5, random_state=0)


def advice(y, y_pred, **options):
    return " ".join(DiversityReport.from_predictions(y, y_pred, **options).advice)


def advice_on(model, X=X, y=VALUES):
    return " ".join(
        diversity_report(model.fit(X[::2], y[::2]), X[1::2], y[1::2]).advice
    )


def voters(accuracies, n_rows=3000):
    """Return two balanced classes, and members that make independent errors."""
    rng = np.random.RandomState(0)
    y = rng.randint(2, size=n_rows)
    return y, y[:, None] ^ (rng.rand(n_rows, len(accuracies)) > accuracies)


def regressors(noise):
    rng = np.random.RandomState(0)
    y = rng.normal(size=500)
    return y, y[:, None] + rng.normal(size=(500, len(noise))) * noise


def booster(rate, size=50):
    return GradientBoostingRegressor(
        n_estimators=size, learning_rate=rate, random_state=0
    )


class TestNoBetterThanConstant:
    def test_fires(self):
        y, y_pred = regressors([3, 3])
        assert "no better than a constant prediction in R²" in advice(y, y_pred)

    def test_suggests_calibration_for_overconfident_probabilities(self):
        y, votes = voters([0.7])
        proba = np.abs(votes - [0.001, 0.002])
        assert "need calibrating" in advice(y, proba, scoring="neg_log_loss")

    def test_silent(self):
        assert "constant prediction" not in advice(*regressors([0.5, 0.5]))
        assert "constant prediction" not in advice([1] * 4, [[1, 1, 0], [0, 1, 1]] * 2)


class TestEnsembleAgainstBestMember:
    @pytest.mark.parametrize(
        ("accuracies", "start"),
        [
            ([0.8] * 5, "Combining pays"),
            ([0.97, 0.6, 0.6], "The ensemble is worse"),
            ([0.9, 0.999, 0.999], "The ensemble does not differ"),
        ],
    )
    def test_fires(self, accuracies, start):
        assert advice(*voters(accuracies)).startswith(start)

    def test_scores_that_disagree_are_both_named(self):
        y, votes = voters([0.9, 0.9, 0.9])
        proba = np.abs(votes - [0.1, 0.45, 0.45])
        proba[:, 0] = np.abs(votes[:, 0] - np.where(votes[:, 0] == y, 0.01, 0.49))
        said = advice(y, proba, blend=False, scoring=["accuracy", "neg_log_loss"])
        assert "beats its best member in accuracy" in said
        assert "but is worse in log-loss" in said

    def test_the_luckiest_of_many_equal_members_is_not_recommended(self):
        y, y_pred = voters([0.7] * 300, 200)
        said = advice(y, y_pred, y_ensemble=y ^ (np.arange(200) < 34))
        assert said.startswith("Combining pays")
        assert "for a member chosen out-of-fold" in said

    def test_silent(self):
        assert "best member" not in advice_on(booster(0.1))
        assert "best member" not in advice(*regressors([1, 1]), blend=True)


class TestBlendAgainstBestMember:
    def test_fires(self):
        y, y_pred = regressors([0.5, 0.5])
        table = {"a": y_pred[:, 0], "b": y_pred[:, 1], "bad": 2 * y_pred.mean(1) - y}
        said = advice(y, table)
        assert said.startswith("A weighted blend pays")
        assert "does not need these members: bad." in said

    def test_one_dominant_model(self):
        assert "one model may be enough" in advice(*regressors([0.01, 1, 1]))

    def test_silent(self):
        assert "blend" not in advice(*regressors([0.5, 0.5]), blend=False).lower()


class TestCorrelatedVotes:
    def test_fires(self):
        y, votes = voters([0.75] * 3)
        assert "errors are correlated" in advice(y, np.tile(votes, 3))

    def test_silent(self):
        assert "correlated" not in advice(*voters([0.75] * 9))


class TestLowMinorityRecall:
    y = 1 * (np.arange(1000) < 100)

    def finding(self, count):
        return np.tile(np.arange(1000)[:, None] < count, 3) * 1

    def test_fires(self):
        votes = self.finding(30)
        said = advice(self.y, 0.1 + 0.7 * votes)
        assert "class 1 (30% of 100 rows). To raise it, tune the decision" in said
        assert "To raise it, use class weights" in advice(self.y, votes)

    def test_silent(self):
        assert "Recall" not in advice(self.y, self.finding(60))
        assert "Recall" not in advice(np.arange(1000) < 500, self.finding(30) > 0)


class TestOverfittingRounds:
    def test_fires(self):
        said = advice_on(booster(0.7))
        assert "The later rounds overfit" in said
        assert "redundant" not in said

    def test_silent(self):
        assert "overfit" not in advice_on(booster(0.01))

    def test_silent_if_a_calibration_follows(self):
        data = make_classification(800, 8, flip_y=0.2, random_state=0)
        model = GradientBoostingClassifier(learning_rate=0.7, random_state=0)
        assert "overfit" in advice_on(model, *data)
        calibrated = CalibratedClassifierCV(model, cv=2, ensemble=False)
        assert "overfit" not in advice_on(calibrated, *data)


class TestRedundantMembers:
    def test_fires(self):
        assert "It looks redundant: the first 20 " in advice(*voters([0.8] * 101))

    def test_silent(self):
        assert "redundant" not in advice(*voters([0.55] * 41))

    def test_silent_if_the_order_or_the_rule_is_not_the_ensemble_s(self):
        y, votes = voters([0.8] * 101)
        assert "redundant" not in advice(y, pd.DataFrame(votes).add_prefix("m"))
        assert "redundant" not in advice(y, votes, y_ensemble=votes[:, 0])

    @pytest.mark.parametrize("scoring", [None, "accuracy"])
    def test_silent_if_the_later_members_find_a_rare_class(self, scoring):
        y = np.arange(2000) < 18
        y_pred = np.column_stack([np.zeros(2000, bool)] * 5 + [y] * 7)
        assert "redundant" not in advice(y, y_pred, scoring=scoring)

    def test_silent_if_a_larger_size_falls_short(self):
        y = np.arange(400) % 2
        wrong = np.zeros((400, 15), dtype=bool)
        wrong[:40, 5:] = True  # all 15 fail here, and the first five do not
        wrong[40:160, 4:10] = True  # only the first ten fail here
        assert "redundant" not in advice(y, y[:, None] ^ wrong)


class TestUnprunedBooster:
    def test_fires(self):
        assert "prune it with OverproduceAndSelect" in advice_on(booster(0.1))

    def test_a_pruned_booster_is_not_cut_again(self):
        said = advice_on(OverproduceAndSelect(booster(0.7), 20, random_state=0))
        assert "pruned already" in said
        assert not any(word in said for word in ("prune it", "overfit", "redundant"))

    def test_silent(self):
        assert "prune" not in advice_on(RandomForestRegressor(5, random_state=0))


class TestHarmfulMembers:
    def test_fires(self):
        said = advice(*voters([0.8, 0.8, 0.8, 0.1, 0.8]))
        assert "improves the accuracy: 3 (by 0.0" in said

    def test_silent(self):
        assert "Dropping" not in advice(*voters([0.8] * 5))
        y, votes = voters([0.8, 0.8, 0.8, 0.1, 0.8])
        assert "Dropping" not in advice(y, votes, y_ensemble=votes[:, 0])


class TestDuplicateOrConstantMembers:
    def test_fires(self):
        y, votes = voters([0.8] * 4)
        table = pd.DataFrame(votes, columns=list("abcd")).assign(
            twin=votes[:, 0],
            echo=votes[:, 1] ^ (np.arange(3000) < 5),
            stuck=0,
            sleepy=1 * (np.arange(3000) < 5),
        )
        assert (
            "Duplicate members, with the same labels: (a, twin). Near-duplicates: "
            "(b, echo). Constant members: stuck. Nearly constant in label: sleepy."
        ) in advice(y, table)

    def test_silent(self):
        assert "Such members" not in advice(*voters([0.8] * 4))

    def test_silent_for_rounds_that_repeat(self):
        stumps = booster(0.1).set_params(max_depth=1).fit(X[::2], VALUES[::2])
        report = diversity_report(stumps, X[1::2], VALUES[1::2])
        assert report.duplicates
        assert "Such members" not in " ".join(report.advice)


class TestOutlyingMembers:
    def test_fires(self):
        assert "unusually much: 4." in advice(None, voters([0.9] * 4 + [0.5])[1])

    def test_silent(self):
        assert "unusually" not in advice(None, voters([0.9] * 5)[1])


class TestNoLabels:
    def test_fires(self):
        assert "Label about 100 rows" in advice(None, voters([0.8] * 3)[1])

    def test_silent(self):
        assert "Label about" not in advice(*voters([0.8] * 3))
