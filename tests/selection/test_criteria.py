import numpy as np
import pytest
from sklearn import config_context, metrics
from sklearn.dummy import DummyClassifier

from skdiversity._predictions import Predictions
from skdiversity.members import combine
from skdiversity.metrics import MEASURES, make_measure, q_statistic
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import select_members
from skdiversity.selection._criteria import get_criterion
from skdiversity.selection._criteria.base import after
from skdiversity.selection._criteria.space import SearchSpace
from tests.selection import reference as ref
from tests.selection.reference import CLASSES, SETTINGS, make_pool, select, space_of

losses = pytest.mark.parametrize("name", ["accuracy", "brier", "log_loss"])


def check_moves(pool, name, loss, subsets):
    """Compare the loss of each subset, and of every move from it, with ``loss``."""
    criterion = get_criterion(name)[0](space_of(pool))
    for members in subsets:
        assert criterion.loss(members) == pytest.approx(loss(members), abs=1e-11)
        for moved, sign in (ref.others(pool, members), 1), (members, -1):
            expected = [loss(after(members, m, sign)) for m in moved]
            found = criterion.losses(members, np.array(moved), sign)
            np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)


@losses
@pytest.mark.parametrize("setting", SETTINGS)
def test_losses_of_every_move(name, setting):
    pool = make_pool(3, n=300, **SETTINGS[setting])
    subsets = [[2, 5], [0, 1, 2, 3, 4, 6], [1, 1, 4], [6, 0, 3]]
    check_moves(pool, name, getattr(pool, name), subsets)


@losses
@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("rule", ["product", "min", "max", "median"])
def test_rules_that_are_not_sums(name, rule, masked):
    options = {"rule": rule, "members": rule == "product", "masked": masked}
    pool = make_pool(0, soft=True, rows=True, stranger=True, **options)
    check_moves(pool, name, getattr(pool, name), [[2, 5], [0, 1, 3], [0, 1, 3, 4, 6]])


@losses
@pytest.mark.parametrize("setting", ["weighted vote", "mean, everything"])
def test_a_member_of_weight_zero_has_no_say(name, setting):
    pool = make_pool(0, **SETTINGS[setting])
    pool.member_weights[[0, 1]] = 0
    check_moves(pool, name, getattr(pool, name), [[0, 1], [0, 3], [1, 2, 4]])
    assert select(pool, 1, criterion=name)[0] > 1


@pytest.mark.parametrize(
    "setting", ["votes", "weighted vote", "mean", "row weights"], ids=str
)
def test_losses_match_scikit_learn_on_what_combine_gives(setting):
    pool, members = make_pool(1, **SETTINGS[setting]), [0, 2, 3, 5]
    weights = None if pool.member_weights is None else pool.member_weights[members]
    p = combine(pool.probas[:, members], pool.rule, weights=weights)
    squares = metrics.mean_squared_error(np.eye(3)[pool.y], p, sample_weight=pool.w)
    said = p.round(12).argmax(axis=1)
    expected = {
        "accuracy": metrics.zero_one_loss(pool.y, said, sample_weight=pool.w),
        "brier": 3 * squares,
        "log_loss": metrics.log_loss(pool.y, p.clip(1e-12), sample_weight=pool.w),
    }
    for name, value in expected.items():
        found = get_criterion(name)[0](space_of(pool)).loss(members)
        assert found == pytest.approx(value)


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("rows", [False, True])
def test_every_measure(name, rows):
    pool = make_pool(0, soft=True, rule="mean", rows=rows, stranger=rows)
    measure = MEASURES[name]
    outputs = pool.probas if measure.output == "proba" else pool.codes

    def loss(members):
        value = measure.function(
            pool.y, outputs[:, members], sample_weight=pool.w, labels=[0, 1, 2]
        )
        return -value if measure.ascending else value

    check_moves(pool, name, loss, [[0, 2, 5], [1, 2, 3, 4, 6]])
    expected = ref.forward(pool, loss, 4, [ref.most_accurate(pool)])
    assert select(pool, 4, criterion=name) == expected


@pytest.mark.parametrize("name", MEASURES)
def test_every_measure_where_it_is_undefined(name):
    # Three perfect members, and two that are wrong on different rows.
    y = np.arange(12) % 3
    codes = (y[:, None] + (np.arange(12)[:, None] == [-1, -1, -1, 0, 1])) % 3
    weights = np.linspace(0.1, 1, 12)
    pool = ref.Pool(y, np.eye(3)[codes], False, "plurality", None, weights)
    measure = MEASURES[name]
    outputs = pool.probas if measure.output == "proba" else codes

    def loss(members):
        value = measure.function(y, outputs[:, members], sample_weight=weights)
        return -value if measure.ascending else value

    check_moves(pool, name, loss, [[0, 1, 2], [0, 1, 3], [0, 3, 4]])


def test_a_measure_as_name_function_or_scorer():
    pool = make_pool(0, masked=True)
    expected = select(pool, 4, criterion="q_statistic")
    for criterion in q_statistic, make_diversity_scorer("q_statistic"):
        assert select(pool, 4, criterion=criterion) == expected


@pytest.mark.parametrize("ascending", [True, False])
def test_a_measure_of_ones_own_sees_the_users_labels(ascending):
    pool = make_pool(0)

    def bees(y_true, y_pred):
        return np.mean((y_pred == "bee").any(axis=1) & (y_true != "bee"))

    def loss(members):
        value = np.mean((pool.codes[:, members] == 1).any(axis=1) & (pool.y != 1))
        return -value if ascending else value

    criterion = bees if ascending else make_measure(bees, ascending=False)
    expected = ref.forward(pool, loss, 4, [ref.most_accurate(pool)])
    assert select(pool, 4, criterion=criterion) == expected
    assert select(pool, 4, criterion=make_diversity_scorer(criterion)) == expected


def test_a_stock_scorer_of_diversity():
    scorer = metrics.make_scorer(
        q_statistic, response_method=["predict_members"], greater_is_better=False
    )
    pool = make_pool(0, rows=True)
    assert select(pool, 4, criterion=scorer) == select(pool, 4, criterion=q_statistic)


def test_a_scorer_can_read_the_members():
    pool = make_pool(0)

    def score(estimator, X, y=None):
        outputs = estimator.predict_members(X)
        assert estimator.predict_members_proba(X).shape == (*outputs.shape, 3)
        return -q_statistic(y, outputs) if outputs.shape[1] > 1 else 0

    found = select(pool, 4, criterion=score, search="backward")
    expected = select(pool, 4, criterion="q_statistic", search="backward")
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_scorer_of_accuracy_picks_as_accuracy_does(setting):
    pool = make_pool(2, **SETTINGS[setting])
    scorer = metrics.make_scorer(metrics.zero_one_loss, greater_is_better=False)
    assert select(pool, 4, criterion=scorer) == ref.forward(pool, pool.accuracy, 4)


@pytest.mark.parametrize(
    "scorer",
    [
        metrics.check_scoring(DummyClassifier()),
        lambda model, X, y=None, sample_weight=None: model.score(X, y, sample_weight),
        lambda yours, X, y, sample_weight=None: yours.score(X, y, sample_weight),
    ],
)
def test_scorers_of_other_signatures(scorer):
    pool = make_pool(2, rows=True)
    assert select(pool, 4, criterion=scorer) == ref.forward(pool, pool.accuracy, 4)


def test_scorers_see_the_users_labels():
    pool = make_pool(0, rows=True)
    scorer = metrics.make_scorer(
        metrics.recall_score, labels=["bee"], average="macro", pos_label=None
    )

    def loss(members):
        found = pool.vote(members)[1] == 1
        return -np.average(found, weights=pool.w * (pool.y == 1))

    assert select(pool, 3, criterion=scorer) == ref.forward(pool, loss, 3)


def test_scorers_see_probabilities_under_their_own_classes():
    pool = make_pool(0, soft=True, rule="mean", rows=True)
    expected = ref.forward(pool, pool.log_loss, 3)
    assert select(pool, 3, criterion="neg_log_loss") == expected
    found = select_members(
        CLASSES[pool.y],
        pool.probas[:, :, [2, 0, 1]],
        3,
        criterion="neg_log_loss",
        labels=CLASSES[[2, 0, 1]],
        sample_weight=pool.w,
    )
    assert found.tolist() == expected


def test_roc_auc():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=50)
    p = (0.2 * y[:, None] + rng.random((50, 6))) / 1.2
    pool = ref.Pool(y, np.stack([1 - p, p], axis=2), True, "mean")

    def loss(members):
        return -metrics.roc_auc_score(y, p[:, members].mean(axis=1))

    assert select(pool, 3, criterion="roc_auc") == ref.forward(pool, loss, 3)


def test_tiny_probabilities_reach_the_criterion_unharmed():
    p = np.array([[0.3, 1e-30, 3e-30], [0.7, 2e-40, 4e-40]])
    seen = {}

    def score(subset):
        seen[tuple(subset.indices)] = subset.predict_proba()[:, 1]
        return 0

    probas = np.stack([1 - p, p], axis=2)
    select_members([0, 1], probas, 1, search="backward", criterion=score)
    np.testing.assert_allclose(seen[1, 2], [2e-30, 3e-40])


def test_a_callable_sees_the_subset():
    pool, cost = make_pool(0, rows=True, masked=True), np.linspace(0.2, 0, 7)

    def score(subset):
        right = subset.predict() == subset.y_true
        accuracy = np.average(right, weights=subset.sample_weight)
        return accuracy - cost[subset.indices].sum()

    expected = ref.forward(pool, lambda s: pool.accuracy(s) + cost[s].sum(), 4)
    assert select(pool, 4, criterion=score) == expected


@pytest.mark.parametrize(
    ("criterion", "setting", "message"),
    [
        (metrics.accuracy_score, "votes", "make_scorer"),
        (lambda a, b, c, d: 0, "votes", "is neither"),
        (lambda subset: np.nan, "votes", "not NaN"),
        (metrics.check_scoring(None, ["accuracy", "f1_macro"]), "votes", "one number"),
        (lambda subset: None, "votes", "one number"),
        (lambda subset: subset.indices, "votes", "one number"),
        (lambda estimator, X, y: X[:, 0].mean(), "votes", "not read"),
        (lambda estimator, X, y: 0, "row weights", "sample_weight parameter"),
        (lambda subset: subset.predict_members().size, "out of bag", "mask hides"),
        ("entropy", "out of bag", "pairwise measure"),
        ("acuracy", "votes", "Unknown criterion.*q_statistic"),
        (None, "votes", "Unknown criterion"),
    ],
)
def test_refused_criteria(criterion, setting, message):
    with pytest.raises(ValueError, match=message):
        select(make_pool(0, **SETTINGS[setting]), 3, criterion=criterion)


@pytest.mark.parametrize("name", ["accuracy", "brier"])
@pytest.mark.parametrize("everything", [False, True])
def test_probabilities_that_are_mostly_zero(name, everything):
    # Each member spreads four quarters over 16 classes, so that ties abound.
    rng = np.random.default_rng(0)
    y = rng.integers(0, 16, 150)
    quarters = (y[:, None] + rng.choice([0, 0, 1, 2, 15], (4, 150, 7))) % 16
    pool = ref.Pool(y, np.eye(16)[quarters].mean(axis=0), True, "mean")
    if everything:
        extras = rng.integers(1, 4, 7) / 3, rng.random(150), rng.random((150, 7)) < 0.6
        pool = ref.Pool(y, pool.probas, True, "mean", *extras)
    given = Predictions(pool.probas, np.arange(16), y, pool.sample_weight, pool.mask)
    space = SearchSpace(given, "mean", pool.member_weights)
    assert space.residuals is not None
    criterion, loss = get_criterion(name)[0](space), getattr(pool, name)
    for members in [], [3], [2, 5], [1, 1, 4], [0, 1, 2, 3, 4, 6]:
        with config_context(working_memory=0.01 if everything else 1024):
            found = criterion.losses(members, np.arange(7), 1)
        expected = [loss([*members, m]) for m in range(7)]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11)
    criterion = get_criterion(name)[0](space)  # as a backward search starts
    found = criterion.losses(members, np.array(members), -1)
    np.testing.assert_allclose(found, [loss(after(members, m, -1)) for m in members])


@pytest.mark.parametrize("n_rows", [300, 6000])
def test_auc_of_every_move_on_many_rows(n_rows):
    rng = np.random.default_rng(0)
    y, p = rng.integers(0, 2, n_rows), rng.random((n_rows, 3)) ** 2
    p[:, 2] = p[:, 2].round(1)
    given = Predictions(np.stack([1 - p, p], axis=2), np.arange(2), y)
    criterion = get_criterion("roc_auc")[0](SearchSpace(given, "mean"))
    areas = [metrics.roc_auc_score(y, p[:, 2] + column) for column in p.T]
    found = criterion.losses([2], np.arange(3), 1)
    np.testing.assert_allclose(1 - found, areas, rtol=0, atol=1e-9)
