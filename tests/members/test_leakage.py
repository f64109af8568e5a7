import lightgbm
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_blobs, make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import (
    GridSearchCV,
    TunedThresholdClassifierCV,
    train_test_split,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skdiversity.ensemble import DiversityBoostingClassifier
from skdiversity.inspection import diversity_report
from skdiversity.members._leakage.seen_rows import why_seen, why_seen_frozen
from skdiversity.selection import BlendClassifier, KappaPruner, OverproduceAndSelect
from tests import pools
from tests.pools import forest, tree

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FOREST = RandomForestClassifier(10, random_state=0)


def beside_bayes(model):
    return VotingClassifier([("bayes", GaussianNB()), ("other", model)])


ENSEMBLES = {
    "forest": make_pipeline(StandardScaler(), FOREST),
    "extra trees": ExtraTreesClassifier(5, random_state=0),
    "bagging": BaggingClassifier(max_features=0.5, random_state=0),
    "stumps": AdaBoostClassifier(n_estimators=30, random_state=0),
    "resampled rows": DiversityBoostingClassifier(
        DecisionTreeClassifier(), n_estimators=10, algorithm="arc-x4", random_state=0
    ),
    "nested forest": beside_bayes(FOREST),
    "neighbours": beside_bayes(KNeighborsClassifier()),
    "svm": beside_bayes(make_pipeline(StandardScaler(), SVC())),
}


def halves(X, y):
    return train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return halves(X[:1200], y[:1200])


def assert_warns(estimator, X, y):
    with pytest.warns(UserWarning, match="look like the members' training rows"):
        report = diversity_report(estimator, X, y)
    assert "WARNING" in str(report)
    assert "training rows" in report.to_html(plots=False)
    assert len(report.advice) == 1


@pytest.mark.parametrize("name", ENSEMBLES)
def test_training_rows_are_found_in_any_order(name, digits):
    X, X_new, y, y_new = digits
    fitted = clone(ENSEMBLES[name]).fit(X, y)
    assert_warns(fitted, X[::-1], y[::-1])
    assert diversity_report(fitted, X_new, y_new).warning is None


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_part_of_the_training_rows_and_a_mixture_are_found(kind, digits):
    X, X_new, y, y_new = digits
    forest = kind(60, random_state=0).fit(X, y)
    assert_warns(forest, X[::2], y[::2])
    assert_warns(forest, np.vstack([X_new[:200], X]), np.r_[y_new[:200], y])


def easy(kind):
    if kind == "repeated rows":
        X = np.random.RandomState(0).randint(0, 3, (800, 3))
        return X, X.max(axis=1)
    spread = {"separate classes": 0.1, "weak members": 4}[kind]
    return make_blobs(750, 40, centers=15, cluster_std=spread, random_state=0)


@pytest.mark.parametrize("kind", ["separate classes", "weak members", "repeated rows"])
@pytest.mark.parametrize("name", ENSEMBLES)
def test_easy_data_raises_no_alarm(name, kind):
    X, X_new, y, y_new = halves(*easy(kind))
    fitted = clone(ENSEMBLES[name]).fit(X, y)
    assert diversity_report(fitted, X_new, y_new).warning is None


def test_a_flawless_ensemble_gets_a_note_only():
    X, X_new, y, y_new = halves(*easy("weak members"))
    forest = RandomForestClassifier(100, random_state=0).fit(X, y)
    right = forest.predict(X_new) == y_new
    report = diversity_report(forest, X_new[right], y_new[right])
    assert report.accuracy["value"][1] < 0.9
    assert "makes no error" in report.notes[0]


def test_many_new_rows_fill_large_leaves_as_the_training_rows_did():
    X, X_new, y, y_new = halves(*make_classification(100_000, 6, random_state=0))
    forest = RandomForestClassifier(2, max_depth=5, random_state=0).fit(X, y)
    assert diversity_report(forest, X_new, y_new).warning is None


def test_a_member_that_cannot_be_looked_into_is_passed_over():
    X, X_new, y, y_new = halves(*make_classification(random_state=0))
    fitted = beside_bayes(TunedThresholdClassifierCV(GaussianNB())).fit(X, y)
    assert diversity_report(fitted, X_new, y_new).warning is None


@pytest.mark.parametrize("seed", range(3))
def test_new_rows_fill_every_leaf_where_there_are_few_distinct_rows(seed):
    rng = np.random.RandomState(seed)
    X = rng.randint(0, 3, (1200, 4))
    X, X_new, y, y_new = halves(X, (X.sum(axis=1) + (rng.rand(1200) < 0.1)) % 2)
    fitted = clone(ENSEMBLES["resampled rows"]).set_params(n_estimators=30).fit(X, y)
    assert diversity_report(fitted, X_new, y_new).warning is None


TREE = DecisionTreeClassifier(random_state=0)
MODELS = {
    "tree": TREE,
    "neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "calibrated folds": CalibratedClassifierCV(TREE),
    "search": GridSearchCV(TREE, {"min_samples_leaf": [2, 3]}, cv=2),
    "booster": HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=5),
    "booster that stops early": HistGradientBoostingClassifier(
        max_iter=2, min_samples_leaf=5, early_stopping=True, random_state=0
    ),
}
NOISY = halves(*make_classification(1000, 6, flip_y=0.3, random_state=0))


@pytest.mark.parametrize("name", MODELS)
def test_any_fitted_model_is_looked_into(name):
    X, X_new, y, y_new = NOISY
    model = clone(MODELS[name]).fit(X, y)
    other = clone(TREE).fit(X + 0.3, y)
    for holder in (model, FrozenEstimator(model), [other, model]):
        assert why_seen(holder, X, y)
        assert why_seen(holder, X_new, y_new) is None


def test_a_blend_refuses_a_frozen_model_inside_another_on_its_training_rows():
    X, X_new, y, y_new = NOISY
    scaler = StandardScaler().fit(X)
    old = FrozenEstimator(clone(TREE).fit(scaler.transform(X), y))
    inner = make_pipeline(FrozenEstimator(scaler), CalibratedClassifierCV(old, cv=2))
    blend = BlendClassifier([("old", inner), ("bayes", GaussianNB())], cv=2)
    with pytest.raises(ValueError, match=r"training rows.*'old' holds a frozen"):
        blend.fit(X, y)
    assert blend.fit(X_new, y_new).weights_[1] > 0


@pytest.mark.parametrize("columns", [slice(2, None), lambda X: list(X)[2:]])
def test_a_selector_that_is_a_middle_step_is_looked_into(columns):
    X, y, X_test, y_test = pools.digits()
    selector = KappaPruner(forest(6), 3, random_state=0).fit(X.iloc[:, 2:], y)
    part = make_column_transformer((FrozenEstimator(selector), columns))
    model = make_pipeline(part, tree(1))
    assert why_seen_frozen(model, X, y)
    assert why_seen_frozen(model, X_test, y_test) is None
    model = make_pipeline(FrozenEstimator(selector), tree(1)).fit(X.iloc[:, 2:], y)
    assert why_seen(model, X.iloc[:, 2:], y)
    assert why_seen(model, X_test.iloc[:, 2:], y_test) is None


@pytest.mark.parametrize("wrap", [list, lambda models: FrozenEstimator(list(models))])
def test_a_list_of_unlike_models_is_refused_on_its_training_rows(wrap, digits):
    X, X_new, y, y_new = digits
    deep = RandomForestClassifier(10, min_samples_leaf=3, random_state=0)
    selector = OverproduceAndSelect(wrap(m.fit(X, y) for m in (GaussianNB(), deep)), 1)
    with pytest.raises(ValueError, match=r"training rows.*overfits most"):
        selector.fit(X, y)
    assert len(selector.fit(X_new, y_new).estimators_) == 1


def test_a_frozen_native_booster_is_looked_into(digits):
    X, X_new, y, _ = digits
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
    frozen = FrozenEstimator(lightgbm.train(settings, lightgbm.Dataset(X, y % 2), 5))
    assert why_seen_frozen(frozen, X, y % 2)
    assert not why_seen_frozen(frozen, X_new, digits[3] % 2)
