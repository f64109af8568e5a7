"""A few dirty rows change neither the size that "auto" chooses nor the quality."""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer

from skdiversity.compression import CompressedClassifier, CompressedRegressor
from skdiversity.compression._outliers import usual_range

X, y = make_friedman1(1600, 5, noise=0.5, random_state=0)
X, X_val, X_test = np.split(X, [600, 900])
y, y_val, y_test = np.split(y, [600, 900])


def test_outliers_stand_apart_and_a_long_tail_does_not():
    values = np.append(np.arange(-50.0, 51), [-1000, 1e6])
    assert usual_range(values, 2) == (-100, 100)
    assert usual_range(values, 1) == (-2000, 2000)
    assert np.isinf(usual_range(np.exp(np.arange(100) / 5), 5)).all()


@pytest.mark.parametrize("dirt", ["target", "target_val", "row", "row_val"])
def test_an_outlier(dirt):
    robust = HistGradientBoostingRegressor(loss="absolute_error", max_iter=20)
    teacher = FrozenEstimator((robust if "target" in dirt else Ridge()).fit(X, y))
    data = {"row": X, "target": y, "row_val": X_val, "target_val": y_val}

    def fit(row, target, row_val, target_val):
        small = CompressedRegressor(teacher, tolerance=0.01, random_state=0)
        return small.fit(row, target, X_val=row_val, y_val=target_val)

    clean = fit(**data)
    data[dirt] = data[dirt].copy()
    data[dirt][0] = 1e5
    dirty = fit(**data)
    assert 0.45 < dirty.n_bytes_ / clean.n_bytes_ < 2.1
    assert dirty.score(X_test, y_test) > teacher.score(X_test, y_test) - 0.025
    # What is reported is still the score on all the rows.
    held = data["row_val"], data["target_val"]
    assert dirty.teacher_score_ == pytest.approx(teacher.score(*held))


def test_a_few_rows_that_stand_apart_together_are_learnt():
    flag = np.arange(len(X)) % 200 == 0
    rows, target = np.column_stack([X[:, 0], flag]), X[:, 0] + 100 * flag
    teacher = FrozenEstimator(Ridge(1e-6).fit(rows, target))
    small = CompressedRegressor(teacher, random_state=0).fit(rows, target)
    assert small.predict(rows[flag]) == pytest.approx(target[flag], rel=0.05)
    assert small.score(rows[~flag], target[~flag]) > 0.98


def test_a_stray_label():
    labels, forest = (y > 15) * 1, RandomForestClassifier(10, random_state=0)
    small = CompressedClassifier(forest, tolerance=0.01, random_state=0)
    usual = small.fit(X, labels).n_bytes_
    labels[0] = 2
    assert small.fit(X, labels).n_bytes_ < 4.5 * usual


@pytest.mark.filterwarnings("error:.*falls short")
def test_a_rare_class_does_not_make_auto_chase_noise():
    rows, labels = make_classification(6000, 6, weights=[0.95], random_state=0)
    forest = RandomForestClassifier(20, random_state=0).fit(rows[:2000], labels[:2000])
    small = CompressedClassifier(FrozenEstimator(forest), random_state=0)
    small.fit(rows[:2000], labels[:2000])
    assert small.size_search_["max_bytes"].max() < 5000
    auc = partial(get_scorer("roc_auc"), X=rows[2000:], y_true=labels[2000:])
    assert auc(small) > auc(forest) - 0.01
