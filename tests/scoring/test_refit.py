import numpy as np
import pytest
from scipy.stats import randint
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    RandomizedSearchCV,
)

from skdiversity.scoring import diversity_scorers, refit_within


def results(sizes=(50, 20, 10, 5, 2)):
    return {
        "mean_test_accuracy": [0.93, 0.92, 0.925, 0.7, np.nan],
        "mean_test_neg_q_statistic": [-0.9, -0.5, -0.7, 0.0, 0.5],
        "mean_test_f1": [0.1, 0.3, 0.3, 0.9, 0.9],
        "param_prune__n_members": np.ma.array(sizes),
        "params": [{"prune__n_members": size} for size in sizes],
    }


@pytest.mark.parametrize(
    ("tolerance", "prefer", "index"),
    [
        (0, "diverse", 0),
        (0.005, "diverse", 2),
        (0.01, "diverse", 1),
        (1, "diverse", 3),
        (0.01, "smallest", 2),
        (0.01, "param_prune__n_members", 2),
        (0.01, "f1", 2),  # a tie, which the better accuracy breaks
    ],
)
def test_choice(tolerance, prefer, index):
    assert refit_within("accuracy", tolerance, prefer)(results()) == index


def test_ambiguity_is_refused():
    with pytest.raises(ValueError, match="expected one diversity score"):
        refit_within("accuracy", 0.1)({**results(), "mean_test_entropy": [0] * 5})
    with pytest.raises(ValueError, match="all counts, or all fractions"):
        refit_within("accuracy", 0.1, "smallest")(results([50, 0.5, 10, 5, 2]))
    with pytest.raises(ValueError, match="no score 'auc'"):
        refit_within("auc", 0.1)(results())
    with pytest.raises(ValueError, match="Unknown prefer"):
        refit_within("accuracy", 0.1, "fastest")(results())
    with pytest.raises(ValueError, match="tolerance"):
        refit_within("accuracy", -0.1)


FOREST = RandomForestClassifier(random_state=0)
GRID = {"n_estimators": [2, 3]}
ONE = {"accuracy": "accuracy", **diversity_scorers("kappa")}


@pytest.mark.parametrize(
    ("metric", "prefer", "scoring", "grid", "message"),
    [
        ("accuracy", "diverse", ONE | diversity_scorers("entropy"), GRID, "one diver"),
        ("score", "diverse", None, GRID, "found none"),
        ("accuracy", "smallest", "accuracy", GRID, "no score 'accuracy'"),
        ("accuracy", "fastest", ["accuracy"], GRID, "Unknown prefer"),
        ("score", "smallest", ONE["neg_kappa"], {"max_depth": [1]}, "found none"),
        ("score", "param_max_depth", None, {"max_depth": [1, None]}, "Cannot tell"),
    ],
)
def test_check_raises_before_any_fit(metric, prefer, scoring, grid, message):
    rule = refit_within(metric, 0.1, prefer)
    with pytest.raises(ValueError, match=message):
        rule.check(GridSearchCV(FOREST, grid, scoring=scoring, refit=rule))


def test_check_passes_searches_that_work():
    rule = refit_within("accuracy", 1, "smallest")
    search = GridSearchCV(FOREST, GRID, scoring=ONE, refit=rule, cv=2)
    assert rule.check(search).fit(*load_iris(return_X_y=True)).best_index_ == 0
    drawn = RandomizedSearchCV(FOREST, {"n_estimators": randint(2, 9)}, scoring=ONE)
    assert rule.check(drawn) is drawn
    unknown_keys = GridSearchCV(FOREST, GRID, scoring=lambda model, X, y: {})
    assert refit_within("accuracy", 1).check(unknown_keys) is unknown_keys


def test_halving_searches_never_call_the_rule():
    rule = refit_within("no such score", 0.1)
    search = HalvingGridSearchCV(FOREST, GRID, refit=rule, cv=2, random_state=0)
    assert search.fit(*load_iris(return_X_y=True)).best_index_ in (0, 1)
    with pytest.raises(ValueError, match="never calls refit_within"):
        rule.check(search)
