import pickle
import subprocess
import sys
import tracemalloc
from html.parser import HTMLParser

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skdiversity.inspection import DiversityReport, diversity_report
from skdiversity.inspection._ensemble import read_estimator
from skdiversity.inspection._report.subsets import growth_sizes, subset_predictions
from skdiversity.members import combine, diversity, get_members, predict_members
from skdiversity.metrics import MEASURES
from skdiversity.selection import OverproduceAndSelect

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

from_predictions = DiversityReport.from_predictions
X_ALL, _CODES = make_classification(
    500, 8, n_informative=5, n_classes=3, flip_y=0.1, random_state=0
)
Y_ALL = np.array(["b", "c", "a"])[_CODES]
FIT, (X, Y) = (X_ALL[:300], Y_ALL[:300]), (X_ALL[300:], Y_ALL[300:])
MODELS = [
    ("tree", DecisionTreeClassifier(max_depth=4, random_state=0)),
    ("bayes", GaussianNB()),
    ("linear", LogisticRegression()),
]
ENSEMBLES = {
    "forest": RandomForestClassifier(12, random_state=0),
    "shallow forest": RandomForestClassifier(12, max_depth=3, random_state=0),
    "votes": BaggingClassifier(RidgeClassifier(), 6, max_features=3, random_state=0),
    "boosting": AdaBoostClassifier(n_estimators=8, random_state=0),
    "weighted": VotingClassifier(MODELS, voting="soft", weights=[1, 3, 2]),
    "selector": OverproduceAndSelect(
        RandomForestClassifier(9, max_depth=3), 9, search="replacement", random_state=0
    ),
}


@pytest.fixture(scope="module", params=ENSEMBLES)
def fitted(request):
    return ENSEMBLES[request.param].fit(*FIT)


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(12, random_state=0).fit(*FIT)


def noisy(n_rows, accuracies, seed=0):
    """Return two classes, and members that err independently."""
    rng = np.random.RandomState(seed)
    y = rng.randint(2, size=n_rows).astype(np.uint8)
    return y, y[:, None] ^ (rng.rand(n_rows, len(accuracies)) > accuracies)


def assert_same(first, second, columns=None):
    for table in ("accuracy", "measures", "members", "growth", "pairs"):
        a, b = (pd.DataFrame(getattr(r, table)) for r in (first, second))
        kept = [c for c in a if columns is None or c in columns]
        pd.testing.assert_frame_equal(a[kept], b[kept])


def test_the_pattern_of_success_by_hand():
    y_pred = [[0, 0, 0]] + [[0, 1, 1], [1, 0, 1], [1, 1, 0]] * 3
    report = from_predictions([1] * 10, y_pred)
    assert report.accuracy["value"] == pytest.approx([0.9, 0.6, 0.6, 0.9])
    assert (report.good_diversity, report.bad_diversity) == pytest.approx((0.3, 0))
    # Two members win only where both are right, as a tie goes to class 0.
    assert report.members["contribution"] == pytest.approx([0.6] * 3)
    assert report.pairs["label_disagreement"] == pytest.approx([0.6] * 3)
    q = pd.DataFrame(report.measures).set_index("measure").loc["q_statistic"]
    assert (q.value, q.more_diverse) == (pytest.approx(-0.5), "lower")
    assert np.isnan(q.low)


@pytest.mark.parametrize("weights", [None, np.random.RandomState(0).rand(200).round(1)])
def test_numbers_are_those_of_the_estimator_and_of_the_measures(fitted, weights):
    report = diversity_report(fitted, X, Y, sample_weight=weights)
    ensemble, mean, best, oracle = report.accuracy["value"]
    right = predict_members(fitted, X) == Y[:, None]
    each = np.average(right, axis=0, weights=weights)
    assert ensemble == pytest.approx(fitted.score(X, Y, weights))
    assert (mean, best) == pytest.approx((each.mean(), each.max()))
    assert oracle == pytest.approx(np.average(right.any(axis=1), weights=weights))
    assert ensemble == pytest.approx(
        mean + report.good_diversity - report.bad_diversity
    )
    soft = get_members(fitted).has_proba
    table = pd.DataFrame(report.measures).set_index("measure")
    assert list(table.index) == [
        n for n, m in MEASURES.items() if soft or m.output != "proba"
    ]
    for name, value in table.value.items():
        expected = diversity(fitted, X, Y, name, sample_weight=weights)
        assert value == pytest.approx(expected), name
    with_interval = table.dropna()
    assert len(with_interval) == 6
    assert with_interval.eval("low < value < high").all()


def test_subsets_follow_the_real_rule(fitted):
    report, members = diversity_report(fitted, X, Y), get_members(fitted)
    everyone = np.arange(len(members))

    def score(kept):
        return np.mean(members.take(kept).predict(X) == Y)

    lost = [fitted.score(X, Y) - score(np.delete(everyone, i)) for i in everyone]
    assert report.members["contribution"] == pytest.approx(lost)
    first = [score(everyone[:k]) for k in report.growth["n_members"]]
    assert report.growth["accuracy"] == pytest.approx(first)


@pytest.mark.parametrize(
    "rule", ["plurality", "mean", "product", "min", "max", "median"]
)
@pytest.mark.parametrize("kept", [[0, 1], [0, 1, 2, 3, 4], [3, 3, 0, 1, 1, 1, 2]])
def test_every_rule_row_by_row(rule, kept):
    pool = RandomForestClassifier(5, min_samples_leaf=4, random_state=0).fit(*FIT)
    members = get_members(pool).with_rule(rule).take(kept)
    ensemble = read_estimator(members, X, Y, None, None)
    first, without = (t.codes for t in subset_predictions(ensemble, False))
    everyone, sizes = np.arange(len(members)), growth_sizes(ensemble.weights)

    def said(some):
        return members.take(some).predict_proba(X).round(10).argmax(axis=1)

    assert without.T.tolist() == [
        said(np.delete(everyone, i)).tolist() for i in everyone
    ]
    assert first.T.tolist() == [said(everyone[:k]).tolist() for k in sizes]


def test_a_stack_says_what_stands_in_for_it():
    stack = StackingClassifier(MODELS, DecisionTreeClassifier(max_depth=1)).fit(*FIT)
    report = diversity_report(stack, X, Y)
    assert report.accuracy["value"][0] == stack.score(X, Y)
    mean = VotingClassifier(MODELS, voting="soft").fit(*FIT)
    assert report.growth["accuracy"][-1] == mean.score(X, Y) != stack.score(X, Y)
    assert "with the rule 'mean' instead" in report.notes[0]


def test_predictions_give_the_estimator_s_report(forest):
    proba = get_members(forest).predict_members_proba(X)
    assert_same(diversity_report(forest, X, Y), from_predictions(Y, proba))


def test_predictions_with_weights_or_their_own_combiner():
    y, y_pred = noisy(300, [0.9, 0.6, 0.7, 0.6])
    weights = [0, 1, 1, 3]
    report = from_predictions(y, y_pred, weights=weights)
    said = combine(y_pred, "weighted_vote", weights=weights)
    assert report.accuracy["value"][0] == np.mean(said == y)
    assert report.members["contribution"][0] == 0
    assert report.growth["n_members"] == [2, 3, 4]
    own = from_predictions(y, y_pred, y_ensemble=y_pred[:, 0])
    assert own.accuracy["value"][0] == np.mean(y_pred[:, 0] == y)


def test_whole_weights_are_repeated_rows(forest):
    repeats = np.random.RandomState(0).randint(0, 4, len(Y))
    assert_same(
        diversity_report(forest, X, Y, sample_weight=repeats),
        diversity_report(forest, X.repeat(repeats, axis=0), Y.repeat(repeats)),
        columns=("value", "accuracy", "contribution", "shortfall"),
    )


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, np.ndarray.tolist, csr_array]
)
def test_containers_and_jobs_change_nothing(frame):
    def report(convert, **options):
        model = RandomForestClassifier(5, max_depth=4, random_state=0)
        model.fit(convert(FIT[0]), FIT[1])
        weights = np.arange(len(Y)) % 3
        return diversity_report(model, convert(X), Y, sample_weight=weights, **options)

    assert_same(report(np.asarray), report(frame, n_jobs=2))


def test_duplicates_and_redundant_pairs():
    y, base = noisy(400, [0.7] * 3)
    near = base[:, 2] ^ (np.arange(400) < 4)
    y_pred = np.column_stack([base, base[:, 0], near, base[:, 0]])
    report = from_predictions(y, pd.DataFrame(y_pred, columns=list("abcdef")))
    assert report.duplicates == [["a", "d", "f"]]
    closest = list(zip(*report.pairs.values(), strict=True))[:3]
    assert closest == [("a", "d", 0), ("a", "f", 0), ("c", "e", 0.01)]
    assert "on every row: (a, d, f)" in " ".join(str(report).split())


def test_a_guesser_that_only_breaks_ties_comes_with_a_note():
    y, y_pred = noisy(1000, [0.9, 0.9, 0.5])
    rare = (y == 1) | (np.arange(1000) < 100)
    report = from_predictions(y[rare], y_pred[rare])
    assert report.members["beyond_chance"][2]
    assert report.members["contribution"][2] > 0
    assert "by breaking ties" in " ".join(report.notes)


def test_class_imbalance_and_a_small_sample_are_noted():
    y = np.arange(2000) < 18
    y_pred = np.column_stack([np.zeros(2000, bool), y, y])
    assert "majority class has an accuracy of 0.991" in " ".join(
        from_predictions(y, y_pred).notes
    )
    balanced = from_predictions(y, y_pred, sample_weight=np.where(y, 1982, 18))
    assert "imbalanced" not in str(balanced)
    assert "sample size" not in " ".join(balanced.notes)
    assert "sample size is only 36" in from_predictions(y[:36], y_pred[:36]).notes[-1]


def test_kappa_comes_first_among_the_measures(forest):
    report = diversity_report(forest, X, Y)
    assert "differ\n----------------------\n* Label kappa" in str(report)
    table = report.to_html(plots=False).split("<details>")[1]
    assert table.split("<td")[1].endswith(">Label kappa</td>")


def test_labels_that_no_member_knows_are_noted(forest):
    report = diversity_report(forest, X, np.where(np.arange(200) < 7, "z", Y))
    assert "label of 7 of the rows" in report.notes[0]


@pytest.mark.parametrize(
    ("y", "y_pred"),
    [
        ([1], [[1, 1]]),
        ([0, 1], [[1, 1], [0, 0]]),
        noisy(50, [0.7] * 2),
        noisy(60, [0.7] * 3),
    ],
)
def test_tiny_and_degenerate_ensembles_render(y, y_pred):
    report = from_predictions(y, y_pred)
    assert "nan" not in str(report)
    assert report.to_html().count("data:image/png") == 4


def test_ten_thousand_members_stay_short_and_small():
    y, y_pred = noisy(100, [0.7] * 10_000)
    y_pred[:, -1] = y_pred[:, 17]
    tracemalloc.start()
    report = from_predictions(y, y_pred)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6  # one matrix of all pairs would take 800 MB
    assert report.duplicates == [["17", "9999"]]
    table = pd.DataFrame(report.measures).set_index("measure")
    assert table.n_members[["q_statistic", "disagreement"]].tolist() == [1000, 10_000]
    lines = str(report).splitlines()
    assert len(lines) < 115
    assert max(map(len, lines)) < 80
    assert "~" in str(report)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.text, self.tags, self.links = "", set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_shows_names_as_typed(tmp_path):
    names = ["<i>a</i>", "R&amp;D", r"$\nosuch$", "_é"]
    report = from_predictions(*noisy(200, [0.9, 0.8, 0.7, 0.6]), names=names)
    state = plt.get_fignums(), dict(mpl.rcParams)
    report.save(tmp_path / "report.html")
    assert state == (plt.get_fignums(), dict(mpl.rcParams))
    page = Page((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert all(name in page.text and name in str(report) for name in names)
    assert not page.tags & {"i", "script", "link"}
    assert [link[:14] for link in page.links] == ["data:image/png"] * 4
    assert report._repr_html_() in report.to_html()

    stored = pickle.dumps(report)
    assert b"inspection._" not in stored
    assert b"base64" not in stored
    assert pickle.loads(stored).to_html() == report.to_html()


def test_without_matplotlib():
    code = """
import sys
from skdiversity import inspection
assert "matplotlib" not in sys.modules
sys.modules["matplotlib"] = None
data = [0, 1, 1], [[0, 1], [1, 1], [1, 0]]
page = inspection.DiversityReport.from_predictions(*data).to_html()
assert "<table>" in page and "skdiversity[plot]" in page and "<img" not in page
for name in inspection.__all__:
    if name.endswith("Display"):
        try:
            if name == "CompressionCurveDisplay":
                inspection.CompressionCurveDisplay.from_estimator(None, *data)
            getattr(inspection, name).from_predictions(*data)
        except ImportError as error:
            print(error)
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.count("skdiversity[plot]") == 6, run.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y_pred": np.zeros((3, 4), int)}, "transposed"),
        ({"y_pred": np.zeros((4, 1), int)}, "at least two"),
        ({"y_true": list("abab")}, "cannot be those of y_true"),
        ({"y_true": [0.5, 1, 0, 1]}, "continuous"),
        ({"y_true": [0, None]}, "one label for each row"),
        ({"y_pred": np.ones((4, 3, 2))}, "sum to 1"),
        ({"y_pred": np.full((4, 3, 4), 0.25)}, "labels="),
        ({"names": "abc"}, "list of 3 names"),
        ({"scoring": {"accuracy": "f1"}}, "reserves the name"),
        ({"scoring": "auc"}, "scoring"),
        ({"scoring": "roc_auc", "y_ensemble": [0, 1, 0, 1]}, "only labels"),
        ({"rule": "mean"}, "needs probabilities"),
        ({"weights": [1, 2]}, "one weight per member"),
        ({"y_ensemble": [0, 1]}, "y_ensemble has 2 rows"),
        ({"sample_weight": [1, -1, 1, 1]}, "negative"),
    ],
)
def test_bad_predictions(change, message):
    good = {"y_true": [0, 1, 0, 1], "y_pred": [[0, 1, 0], [1, 1, 0]] * 2}
    with pytest.raises(ValueError, match=message):
        from_predictions(**good | change)


def test_bad_estimators_and_rows(forest):
    with pytest.raises(NotFittedError):
        diversity_report(RandomForestClassifier(), X, Y)
    with pytest.raises(ValueError, match="one member"):
        diversity_report(RandomForestClassifier(1).fit(*FIT), X, Y)
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        diversity_report(forest, X, _CODES[300:])
    with pytest.raises(ValueError, match="inconsistent numbers"):
        diversity_report(forest, X, Y[1:])
