import io
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection, PolyCollection
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_digits
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import cohen_kappa_score, log_loss
from sklearn.model_selection import GridSearchCV, KFold

from skdiversity.inspection import (
    AccuracyDiversityDisplay,
    DiversityMatrixDisplay,
    KappaErrorDisplay,
    ProjectionSpaceDisplay,
    PruningCurveDisplay,
)
from skdiversity.members import (
    combine,
    diversity,
    predict_members,
    predict_members_proba,
)
from skdiversity.metrics import MEASURES, q_statistic
from skdiversity.scoring import diversity_scorers
from skdiversity.selection import KappaPruner

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

_X, _Y = load_digits(n_class=4, return_X_y=True)
_Y = np.array(list("dbca"))[_Y]
FIT, (X, Y) = (_X[:200], _Y[:200]), (_X[200:500], _Y[200:500])
OF_MEMBERS = [KappaErrorDisplay, DiversityMatrixDisplay, ProjectionSpaceDisplay]
NAMES = ["_first", r"$\nosuch$", "a<b & c"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def forest():
    return RandomForestClassifier(8, max_depth=3, random_state=0).fit(*FIT)


@pytest.fixture(scope="module")
def y_pred(forest):
    return predict_members(forest, X)


def shown(display):
    """Return the text of the figure as it is rendered."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg := io.StringIO(), format="svg")
    return " ".join(ElementTree.fromstring(svg.getvalue()).itertext())


def labelled(ax, label):
    (artist,) = (a for a in ax.get_children() if a.get_label() == label)
    return artist


@pytest.mark.parametrize("kind", [*OF_MEMBERS, AccuracyDiversityDisplay])
def test_displays_draw_on_given_axes_and_again_elsewhere(kind, forest):
    _, ax = plt.subplots()
    display = kind.from_estimator(forest, X, Y, ax=ax)
    assert (display.ax_, display.figure_) == (ax, ax.figure)
    assert ax.get_xlabel()
    assert ax.get_ylabel()
    assert display.plot() is display
    assert display.ax_ is not ax


@pytest.mark.parametrize("kind", OF_MEMBERS)
def test_member_names_show_as_typed(kind, y_pred):
    text = shown(kind.from_predictions(Y, pd.DataFrame(y_pred[:, :3], columns=NAMES)))
    assert all(name in text for name in NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_legends_show_names_as_typed(name, forest):
    assert name in shown(KappaErrorDisplay.from_estimator(forest, X, Y, name=name))
    assert name in shown(AccuracyDiversityDisplay([0], [0], name=name).plot())
    options = {"selectors": {name: KappaPruner()}, "cv": 2, "n_members": [2, 4]}
    display = PruningCurveDisplay.from_estimator(
        FrozenEstimator(forest), X, Y, **options
    )
    assert name in shown(display)


@pytest.mark.parametrize("kind", OF_MEMBERS)
@pytest.mark.parametrize("size", [2, 150])
def test_identical_perfect_members_can_be_drawn(kind, size):
    assert shown(kind.from_predictions(Y, np.tile(Y[:, None], size)))


def test_kappa_error_points_and_fronts(forest, y_pred):
    weights = np.random.RandomState(0).rand(len(Y))
    display = KappaErrorDisplay.from_estimator(forest, X, Y, sample_weight=weights)
    error = np.average(y_pred != Y[:, None], axis=0, weights=weights)
    points = {
        (i, j): (
            cohen_kappa_score(y_pred[:, i], y_pred[:, j], sample_weight=weights),
            (error[i] + error[j]) / 2,
        )
        for i, j in combinations(range(8), 2)
    }
    np.testing.assert_allclose(display.cloud_.get_offsets(), list(points.values()))
    undominated = {
        pair
        for pair, (x, y) in points.items()
        if not any(a < x and b < y for a, b in points.values())
    }
    assert set(map(tuple, display.pareto_.tolist())) == undominated


def test_a_pareto_pair_can_lie_off_the_hull():
    kappa = squareform([0, 0.3, 0.5])
    display = KappaErrorDisplay(kappa, [0.65, 0.15, 0.05]).plot()
    assert display.pareto_.tolist() == [[0, 1], [0, 2], [1, 2]]
    assert display.hull_.tolist() == [[0, 1], [1, 2]]
    x, y = labelled(display.ax_, "Kuncheva's bound").get_data()
    np.testing.assert_allclose(x, 1 - 1 / (1 - y))


def test_a_selector_is_marked_in_its_pool_or_drawn_alone(forest):
    pruner = KappaPruner(FrozenEstimator(forest), 3, tolerance=0.5).fit(X, Y)
    marked = KappaErrorDisplay.from_estimator(forest, X, Y, selected=pruner)
    alone = KappaErrorDisplay.from_estimator(pruner, X, Y)
    crosses = labelled(marked.ax_, "Selected pairs").get_offsets()
    np.testing.assert_allclose(
        sorted(crosses.tolist()), sorted(alone.cloud_.get_offsets().tolist())
    )
    assert alone.names == [str(i) for i in pruner.selected_]
    with pytest.raises(ValueError, match="pool of 8"):
        KappaErrorDisplay.from_estimator(pruner, X, Y, selected=pruner)


@pytest.mark.parametrize("selected", [[8], [-1], [True] * 8, KappaPruner()])
def test_bad_selections(selected, y_pred):
    with pytest.raises(ValueError, match="integers from 0 to 7"):
        KappaErrorDisplay.from_predictions(Y, y_pred, selected=selected)


def test_overlaid_clouds_differ_and_share_one_key(y_pred):
    first = KappaErrorDisplay.from_predictions(Y, y_pred, name="one")
    many = np.random.RandomState(0).choice(list("abcd"), (len(Y), 150))
    second = KappaErrorDisplay.from_predictions(Y, many, name="two", ax=first.ax_)
    assert isinstance(first.cloud_, PathCollection)
    assert isinstance(second.cloud_, PolyCollection)
    assert second.cloud_.get_array().sum() == 150 * 149 / 2
    legend = sorted(text.get_text() for text in first.ax_.get_legend().get_texts())
    assert legend == ["Convex hull", "Kuncheva's bound", "Pareto front", "one", "two"]
    colours = [labelled(first.ax_, name).get_facecolor() for name in ("one", "two")]
    assert not np.allclose(*colours)
    errors = labelled(first.ax_, "Kuncheva's bound").get_ydata()
    assert errors.min() < np.sort(first.error)[:2].mean() < 0.7 < errors.max()


@pytest.mark.parametrize("measure", [n for n, m in MEASURES.items() if m.pairwise])
def test_the_matrix_takes_any_pairwise_measure(measure, forest):
    display = DiversityMatrixDisplay.from_estimator(forest, X, Y, measure=measure)
    mean = squareform(display.matrix, checks=False).mean()
    assert mean == pytest.approx(diversity(forest, X, Y, measure))
    i, j = display.order_[:2]
    if np.isfinite(mean):
        assert display.image_.get_array()[0, 1] == display.matrix[i, j]


@pytest.mark.parametrize("measure", ["q_statistic", "disagreement"])
def test_the_matrix_gathers_groups_and_shows_diverse_as_bright(measure):
    rng = np.random.RandomState(0)
    group = np.array([0, 1, 2] * 3)
    y_pred = (rng.rand(400, 3) < 0.3)[:, group] ^ (rng.rand(400, 9) < 0.03)
    display = DiversityMatrixDisplay.from_predictions(
        [False] * 400, y_pred, measure=measure
    )
    assert np.count_nonzero(np.diff(group[display.order_])) == 2
    ticks = [int(tick.get_text()) for tick in display.ax_.get_yticklabels()]
    assert ticks == display.order_.tolist()
    alike, apart = display.image_.to_rgba(display.matrix[0, [3, 1]]).sum(axis=1)
    assert alike < apart


def test_displays_take_a_measure_of_one_s_own(forest, y_pred):
    def missed_a(y_true, y_pred):
        return 100 * (y_pred[y_true == "a"] != "a").any(axis=1).mean()

    missed = y_pred[Y == "a"] != "a"
    expected = 100 * (missed[:, :, None] | missed[:, None]).mean(axis=0)
    matrix = DiversityMatrixDisplay.from_estimator(forest, X, Y, measure=missed_a)
    cloud = KappaErrorDisplay.from_predictions(Y, y_pred, measure=missed_a)
    point = AccuracyDiversityDisplay.from_estimator(forest, X, Y, measure=missed_a)
    np.testing.assert_allclose([matrix.matrix, cloud.kappa], [expected] * 2)
    assert (
        cloud.kappa[tuple(cloud.pareto_[0])] == squareform(expected, checks=False).max()
    )
    assert point.diversity == pytest.approx([100 * missed.any(axis=1).mean()])
    for display in (matrix, cloud, point):
        assert "(higher is more diverse)" in shown(display)


def test_long_names_leave_the_matrix_room(y_pred):
    names = [f"Pipeline({'StandardScaler(), ' * 5}SVC(C={c}))" for c in (1, 2, 3)]
    display = DiversityMatrixDisplay.from_predictions(Y, y_pred[:, :3], names=names)
    assert "SVC(C=2))" in shown(display)
    assert display.ax_.get_position().width > 0.3
    assert display.names == names


def test_the_projection_holds_the_ensemble_and_the_truth():
    boosting = AdaBoostClassifier(n_estimators=6, random_state=0).fit(*FIT)
    display = ProjectionSpaceDisplay.from_estimator(boosting, X, Y)
    points = np.vstack([predict_members(boosting, X).T, boosting.predict(X), Y])
    expected = (points[:, None] != points).mean(axis=2)
    np.testing.assert_allclose(display.distances, expected)
    assert display.embedding_[-1].tolist() == [0, 0]
    assert f"Ensemble's error {1 - boosting.score(X, Y):.3f}" in shown(display)
    assert np.corrcoef(pdist(display.embedding_), squareform(expected))[0, 1] > 0.9


def test_the_pruning_curve_is_drawn_with_its_baselines(forest):
    pool = FrozenEstimator(forest)
    display = PruningCurveDisplay.from_estimator(pool, X, Y, cv=2, n_members=[2, 4])
    curve = display.curve
    assert display.lines_["full pool"].get_ydata()[0] == pytest.approx(
        forest.score(X, Y)
    )
    for name in ("first-k", "forward", "kappa"):
        expected = [[2, 4], curve.scores[name].mean(axis=1)]
        np.testing.assert_allclose(display.lines_[name].get_data(), expected)
    in_bytes = display.plot(x="n_bytes").lines_["kappa"].get_xdata()
    np.testing.assert_allclose(in_bytes, curve.n_bytes["kappa"].mean(axis=1))


def test_a_curve_from_predictions_scores_rows_that_did_not_select():
    y = np.tile([0, 1], 20)
    early = np.arange(40) < 20
    y_pred = np.column_stack([y ^ early, y ^ ~early, y ^ (np.arange(40) % 5 == 0)])
    display = PruningCurveDisplay.from_predictions(
        y, y_pred, searches=["best"], n_members=[1], cv=KFold(2)
    )
    assert display.curve.scores["best"].tolist() == [[0, 0]]
    assert display.curve.scores["first-k"].tolist() == [[0, 1]]
    assert display.curve.pool_scores.tolist() == [0.8, 0.8]
    with pytest.raises(ValueError, match="no sizes in bytes"):
        display.plot(x="n_bytes")


def test_gain_over_each_kind_of_single_classifier(forest, y_pred):
    each = (y_pred == Y[:, None]).mean(axis=0)
    for baseline, single in {"mean": each.mean(), "best": each.max(), 0.5: 0.5}.items():
        display = AccuracyDiversityDisplay.from_estimator(
            {"a": forest, "b": forest}, X, Y, baseline=baseline
        )
        assert display.gain == pytest.approx([forest.score(X, Y) - single] * 2)
        assert display.diversity == pytest.approx([q_statistic(Y, y_pred)] * 2)
    voted = AccuracyDiversityDisplay.from_predictions(Y, [y_pred])
    assert voted.gain == pytest.approx([np.mean(combine(y_pred) == Y) - each.mean()])


def test_a_search_gives_what_its_refitted_candidates_give():
    rows = np.arange(500)
    scorers = diversity_scorers(["q_statistic", "disagreement", "double_fault"])
    search = GridSearchCV(
        RandomForestClassifier(5, random_state=0),
        {"max_depth": [1, 4]},
        scoring={"accuracy": "accuracy", **scorers},
        cv=[(rows[:200], rows[200:])],
        refit=False,
    ).fit(_X[:500], _Y[:500])
    draw = AccuracyDiversityDisplay.from_cv_results
    found = draw(pd.DataFrame(search.cv_results_))
    forests = [RandomForestClassifier(5, max_depth=d, random_state=0) for d in (1, 4)]
    expected = AccuracyDiversityDisplay.from_estimator(
        [f.fit(*FIT) for f in forests], X, Y
    )
    np.testing.assert_allclose(
        found.scatter_.get_offsets(), expected.scatter_.get_offsets()
    )
    assert found.names == ["max_depth=1", "max_depth=4"]
    scores = [forest.score(X, Y) for forest in forests]
    assert draw(search.cv_results_, baseline=None).gain == pytest.approx(scores)
    with pytest.raises(ValueError, match="no mean_test_entropy"):
        draw(search.cv_results_, measure="entropy")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda p: KappaErrorDisplay.from_predictions(Y, p, measure="entropy"),
            "kind of",
        ),
        (lambda p: KappaErrorDisplay(np.eye(3), [0.1, 0.2]), "expected"),
        (lambda p: DiversityMatrixDisplay([[0, 1], [2, 0]]), "symmetric"),
        (lambda p: DiversityMatrixDisplay.from_predictions(None, p), "needs y_true"),
        (
            lambda p: DiversityMatrixDisplay.from_predictions(Y, p, measure="entropy"),
            "not a pairwise",
        ),
        (
            lambda p: DiversityMatrixDisplay.from_predictions(
                Y, p, measure="proba_correlation"
            ),
            "probabilities",
        ),
        (lambda p: ProjectionSpaceDisplay(np.ones((4, 4))), "diagonal"),
        (lambda p: AccuracyDiversityDisplay([1, 2], [1]), "one of each"),
        (lambda p: AccuracyDiversityDisplay.from_predictions(Y, p), "in a list"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, message, y_pred):
    with pytest.raises(ValueError, match=message):
        call(y_pred)
    assert not plt.get_fignums()


def overlap(boxes):
    return any(a.overlaps(b) for a, b in combinations(boxes, 2))


@pytest.mark.parametrize("given_axes", [False, True])
@pytest.mark.parametrize("kind", OF_MEMBERS)
def test_forty_members_are_named_and_no_label_is_clipped(kind, given_axes):
    rng = np.random.RandomState(0)
    y_pred = np.where(rng.rand(len(Y), 40) < rng.uniform(0.6, 0.9, 40), Y[:, None], "a")
    names = [f"lightgbm_depth{k}" for k in range(40)]
    ax = plt.subplots()[1] if given_axes else None
    display = kind.from_predictions(Y, y_pred, names=names, ax=ax)
    figure, ax, text = display.figure_, display.ax_, shown(display)
    figure.draw_without_rendering()
    named = display.pareto_[0] if kind is KappaErrorDisplay else range(40)
    assert all(names[k] in text for k in named)
    for axes in figure.axes:
        box = axes.get_tightbbox()
        assert all(figure.bbox.padded(1).contains(*c) for c in box.get_points())
    labels = ax.get_yticklabels() if kind is DiversityMatrixDisplay else ax.texts
    # An annotation's own extent would include its line.
    assert not overlap([mpl.text.Text.get_window_extent(t).padded(-1) for t in labels])


def test_the_bound_does_not_squeeze_the_cloud():
    kappa = squareform([0.80, 0.82, 0.84])
    display = KappaErrorDisplay(kappa, [0.19, 0.2, 0.21]).plot()
    low, high = display.ax_.get_xlim()
    assert 0.79 < low < high < 0.85
    assert f"bound at {1 - 1 / (1 - 0.185):.2f}" in shown(display)
    near = KappaErrorDisplay(squareform([-0.2, 0.1, 0.4]), [0.19, 0.2, 0.21]).plot()
    assert near.ax_.get_xlim()[0] < 1 - 1 / (1 - 0.2)
    assert "bound at" not in shown(near)


def test_displays_read_the_user_s_score(forest):
    losses = [log_loss(Y, tree.predict_proba(X)) for tree in forest]
    options = {"scoring": "neg_log_loss"}
    for kind in (KappaErrorDisplay, ProjectionSpaceDisplay):
        display = kind.from_estimator(forest, X, Y, **options)
        assert display.error == pytest.approx(losses)
        assert "log-loss" in shown(display)
        assert "bound" not in shown(display)
        with pytest.raises(ValueError, match="one score"):
            kind.from_estimator(forest, X, Y, scoring=["accuracy", "f1_macro"])
    gain = np.mean(losses) - log_loss(Y, forest.predict_proba(X))
    proba = predict_members_proba(forest, X)
    for display in (
        AccuracyDiversityDisplay.from_estimator(forest, X, Y, **options),
        AccuracyDiversityDisplay.from_predictions(Y, [proba], **options),
    ):
        assert display.gain == pytest.approx([gain])
    curve = PruningCurveDisplay.from_predictions(
        Y, proba, n_members=[2], cv=KFold(2), **options
    ).curve
    first = [-log_loss(Y[r], proba[r, :2].mean(axis=1)) for _, r in KFold(2).split(Y)]
    assert curve.scores["first-k"][0] == pytest.approx(first)
    assert curve.score_name == "neg_log_loss"


def test_shortened_names_stay_apart(y_pred):
    names = [
        f"lightgbm_objective_binary_leaves{k}_colsample_bytree_0.5" for k in (4, 8)
    ]
    names += [f"{'a' * 20}{k}{'z' * 20}" for k in (1, 2)]
    display = DiversityMatrixDisplay.from_predictions(
        Y, y_pred[:, :4], names=names, cluster=False
    )
    ticks = [tick.get_text() for tick in display.ax_.get_yticklabels()]
    assert ticks[:2] == [f"lightgbm…leaves{k}…bytree_0.5" for k in (4, 8)]
    assert len(set(ticks)) == 4


def test_one_bad_member_does_not_squeeze_the_others():
    rng = np.random.RandomState(0)
    y = np.arange(400) % 2
    y_pred = y[:, None] ^ (rng.rand(400, 12) < [0.05] * 11 + [0.9])
    cloud = KappaErrorDisplay.from_predictions(y, y_pred)
    assert cloud.ax_.get_ylim()[1] < 0.1
    assert "11 pairs" in shown(cloud)
    space = ProjectionSpaceDisplay.from_predictions(y, y_pred)
    assert np.ptp(space.ax_.get_xlim()) < 0.5
    assert "Out of view: 11" in shown(space)


def test_members_that_never_name_a_rare_class_are_compared_by_probabilities():
    rng = np.random.RandomState(0)
    y, p, w = rng.rand(200) < 0.1, rng.rand(200, 3) / 3, rng.rand(200)
    proba = np.stack([1 - p, p], axis=2)
    with pytest.warns(UserWarning, match="measure='proba_correlation'"):
        DiversityMatrixDisplay.from_predictions(y, proba)
    display = ProjectionSpaceDisplay.from_predictions(
        y, proba, scoring="roc_auc", sample_weight=w
    )
    points = np.column_stack([p, p.mean(axis=1), y]).T
    np.testing.assert_allclose(
        squareform(display.distances), pdist(points, w=w / w.sum())
    )
