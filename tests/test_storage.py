"""What users store keeps opening.

``python -m tests.test_storage`` adds the fixture for the installed scikit-learn and the
current format. Existing fixtures are never rewritten. Most open only on the
scikit-learn that made them, so ``.ci/run`` installs each in turn, and allows no skip.
"""

import gzip
import io
import pickle
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

from skdiversity._core import storage
from skdiversity.ensemble import DawidSkeneClassifier
from skdiversity.inspection import compression_curve, diversity_report, pruning_curve
from skdiversity.members import get_members
from skdiversity.metrics import MEASURES, DiversityAccumulator, get_measure
from skdiversity.scoring import make_diversity_scorer, refit_within
from skdiversity.selection import plan_cascade
from tests.estimators import CLASSIFIERS, ESTIMATORS, FOREST, small_data
from tests.tree import models

STORED = Path(__file__).with_name("stored")
X, y, X_test, y_test = small_data()
WORDS = np.array(["ant", "bee", "cat"])
OUTPUTS = WORDS[np.column_stack([y_test, np.roll(y_test, 1), np.sort(y_test)])]
PROBA = np.random.default_rng(0).dirichlet(np.ones(3), size=OUTPUTS.shape)
WEIGHTS = np.linspace(0.1, 1, len(y_test))
RESULTS = {"mean_test_score": [0.9, 0.89, 0.5], "mean_test_entropy": [0.1, 0.2, 0.9]}
ON_LABELS = [
    "q_statistic",
    "entropy",
    "label_kappa",
    "label_mutual_information",
    "label_ratio_of_errors",
    "fleiss_kappa",
]

# How to make each object that is not an estimator, and how to get numbers out of it.
OTHERS = {
    "Members": (
        lambda: get_members(forest()).take([3, 1, 1]),
        lambda members: members.predict_proba(X_test),
    ),
    "DiversityAccumulator": (
        lambda: DiversityAccumulator().update(WORDS[y_test], OUTPUTS),
        lambda total: [
            total.update(WORDS[y_test[:9]], OUTPUTS[:9]).result(measure)
            for measure in ("q_statistic", "label_kappa", "entropy", "vote_entropy")
        ],
    ),
    "DiversityAccumulator, weighted": (
        lambda: DiversityAccumulator(ON_LABELS).update(
            WORDS[y_test], OUTPUTS, sample_weight=WEIGHTS
        ),
        lambda total: [total.result(measure) for measure in ON_LABELS],
    ),
    "DiversityAccumulator, many classes": (
        lambda: DiversityAccumulator(["label_mutual_information"]).update(None, X[:20]),
        lambda total: total.update(None, X[20:30]).result("label_mutual_information"),
    ),
    "DiversityAccumulator, probabilities": (
        lambda: DiversityAccumulator().update(y_test, PROBA),
        lambda total: [
            total.result(measure)
            for measure in ("proba_correlation", "ambiguity", "jensen_shannon")
        ],
    ),
    "CompactModel": (
        lambda: models.case("binary").model,
        lambda model: model.predict_proba(
            [[0, -1, 2, 3, 1, "Word 1"], [0, 1, 0, 0, 0, None]]
        ),
    ),
    "Cascade": (
        lambda: plan_cascade(OUTPUTS, costs=[1, 2, 3], max_disagreement=0.1),
        lambda cascade: [*cascade.replay(OUTPUTS)[1], cascade.expected_cost],
    ),
    "DawidSkeneClassifier": (
        lambda: DawidSkeneClassifier().fit(OUTPUTS, WORDS[y_test]),
        lambda model: model.predict_proba(OUTPUTS),
    ),
    "Measure": (lambda: MEASURES["kappa"], lambda measure: get_measure(measure).range),
    "DiversityScorer": (
        lambda: make_diversity_scorer("double_fault"),
        lambda scorer: scorer(forest(), X_test, WORDS[y_test]),
    ),
    "RefitWithin": (lambda: refit_within("score", 0.02), lambda rule: rule(RESULTS)),
    "PruningCurve": (
        lambda: pruning_curve(FOREST, X, y, cv=2, random_state=0),
        lambda curve: curve.to_table()["mean_score"],
    ),
    "CompressionCurve": (
        lambda: compression_curve(FOREST, X, y, max_bytes=[100], random_state=0),
        lambda curve: curve.to_table()["accuracy"],
    ),
    "DiversityReport": (
        lambda: diversity_report(forest(), X_test, WORDS[y_test]),
        lambda report: [*report.measures["value"], "<img" in report.to_html()],
    ),
}
NAMES = [*ESTIMATORS, *OTHERS]
# These hold none of scikit-learn's objects, so they open on any release of it.
PORTABLE = {
    "FuzzyARTMAPClassifier",
    "GenotypeEnsembleClassifier",
    "SwarmEnsembleClassifier",
    "DawidSkeneClassifier",
    "CompactModel",
    "Cascade",
    "Measure",
    "RefitWithin",
    "PruningCurve",
    "CompressionCurve",
    *(name for name in OTHERS if name.startswith("DiversityAccumulator")),
}


@cache
def forest():
    return clone(FOREST).set_params(random_state=0).fit(X, WORDS[y])


def make(name):
    return (
        OTHERS[name][0]()
        if name in OTHERS
        else clone(ESTIMATORS[name]).fit(X, WORDS[y] if name in CLASSIFIERS else y)
    )


def numbers(name, item):
    if name in OTHERS:
        return np.asarray(OTHERS[name][1](item), dtype=float)
    if name not in CLASSIFIERS:
        return item.predict(X_test)
    is_ant = item.predict(X_test) == "ant"
    return np.column_stack([item.predict_proba(X_test), is_ant])


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not (module.startswith("skdiversity") and "._" in module), (module, name)
        return super().find_class(module, name)


@pytest.mark.parametrize("name", NAMES)
def test_round_trips_use_public_paths_only(name, tmp_path):
    item = make(name)
    joblib.dump(item, tmp_path / "item")
    copies = [
        PublicOnly(io.BytesIO(pickle.dumps(item))).load(),
        joblib.load(tmp_path / "item"),
        joblib.load(tmp_path / "item", mmap_mode="r"),
    ]
    expected = numbers(name, item)
    for copy in copies:
        assert_array_equal(numbers(name, copy), expected)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "Measure"])
def test_a_newer_format_is_refused(name):
    item = make(name)
    state = item.__getstate__() | {"_skdiversity_format": storage.FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match="Upgrade skdiversity"):
        object.__new__(type(item)).__setstate__(state)


def stored_cases():
    for path in sorted(STORED.glob("*.pkl.gz")):
        same_release = path.name.endswith(f"sklearn-{sklearn.__version__}.pkl.gz")
        for name, case in pickle.loads(gzip.decompress(path.read_bytes())).items():
            skip = pytest.mark.skipif(
                not (same_release or name in PORTABLE), reason="another scikit-learn"
            )
            yield pytest.param(name, *case, id=f"{path.name}-{name}", marks=skip)


def layout(item):
    """Return the attributes of each of our objects within ``item``."""
    found = set()

    class Lister(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, storage.Versioned):
                found.update((type(value), key) for key in value.__getstate__())
            return NotImplemented

    Lister(io.BytesIO()).dump(item)
    return found


@pytest.mark.parametrize(("name", "stored", "expected"), list(stored_cases()))
def test_stored_objects_still_open(name, stored, expected):
    item = pickle.loads(stored)
    assert layout(item) == layout(make(name)), "a changed state needs a migration"
    assert_allclose(numbers(name, item), expected, atol=1e-9)
    if name not in ESTIMATORS:
        return
    fresh = clone(ESTIMATORS[name])
    if getattr(item, "n_remembered", "auto") != "auto":
        fresh.set_params(n_remembered=20)  # the default when it was stored
    assert repr(clone(item)) == repr(fresh)
    if hasattr(item, "transform"):
        assert_array_equal(item.to_sklearn().predict(X_test), item.predict(X_test))
        assert item.transform(X_test).shape[1] == len(item.get_feature_names_out())
    if hasattr(item, "partial_fit"):
        item.partial_fit(X_test, np.where(y_test == 0, "dog", WORDS[y_test]))
        assert item.classes_.tolist() == [*WORDS, "dog"]


def test_the_current_format_has_fixtures_for_the_oldest_scikit_learn():
    assert (STORED / f"format-{storage.FORMAT_VERSION}-sklearn-1.6.0.pkl.gz").exists()


if __name__ == "__main__":
    cases = {}
    for name in NAMES:
        item = make(name)
        cases[name] = pickle.dumps(item, 4), numbers(name, item).tolist()
    file = f"format-{storage.FORMAT_VERSION}-sklearn-{sklearn.__version__}.pkl.gz"
    with open(STORED / file, "xb") as fixture:
        fixture.write(gzip.compress(pickle.dumps(cases, 4), mtime=0))
