from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from skdiversity.selection import select_members
from skdiversity.selection._search import SEARCHES, Method
from tests.selection import reference as ref
from tests.selection.reference import SETTINGS, make_pool, select, space_of

searches = pytest.mark.parametrize("search", SEARCHES)
_rng = np.random.default_rng(0)
EXTRAS = {
    "kinds": list("aabbbcc"),
    "genotypes": _rng.random((7, 2)),
    "distributions": _rng.random((7, 20)),
}


@searches
@pytest.mark.parametrize("setting", ["votes", "mean, everything"])
def test_walking_the_sizes_gives_what_each_size_gives_alone(search, setting):
    pool, sizes = make_pool(0, **SETTINGS[setting]), [1, 2, 4, 7]
    info = EXTRAS.get(SEARCHES[search].needs)
    walk = Method(search).select(space_of(pool), sizes, info)
    subsets = [members.tolist() for members in walk]
    assert subsets == [select(pool, size, search=search, **EXTRAS) for size in sizes]
    assert [len(members) for members in subsets] == sizes
    if search not in ("backfitting", "tabu", "clustering"):
        assert subsets == [subsets[-1][:size] for size in sizes]
    if search != "replacement":
        assert sorted(subsets[-1]) == list(range(7))


def test_a_nested_search_is_lazy_and_carries_on():
    tried = []

    def score(subset):
        tried.append(len(subset.indices))
        return 0

    walk = Method("forward", score).select(space_of(make_pool(0)), [1, 2, 5])
    next(walk), next(walk)
    assert tried == [1] * 7 + [2] * 6


@pytest.mark.parametrize(
    ("rule", "criterion", "n_calls"),
    [("mean", "accuracy", 1), ("mean", "kappa", 0), ("plurality", "brier", 0)],
)
def test_probabilities_are_fetched_once_if_at_all(rule, criterion, n_calls):
    pool, calls = make_pool(0, soft=True, rule=rule), []
    space = space_of(pool)
    space.predictions.read_proba = lambda rows: calls.append(1) or pool.probas[rows]
    list(Method("forward", criterion).select(space, [2, 4]))
    assert len(calls) == n_calls


@searches
@pytest.mark.parametrize("setting", ["votes", "out of bag", "mean"])
def test_weights_act_as_repeated_rows_in_any_order(search, setting):
    pool, rng = make_pool(1, n=60, **SETTINGS[setting]), np.random.default_rng(0)
    counts = rng.integers(0, 4, pool.n)
    rows = rng.permutation(np.repeat(np.arange(pool.n), counts))
    mask = None if pool.mask is None else pool.mask[rows]
    repeated = replace(pool, y=pool.y[rows], probas=pool.probas[rows], mask=mask)
    found = select(pool, 4, search=search, sample_weight=counts / 7, **EXTRAS)
    assert found == select(repeated, 4, search=search, **EXTRAS)


@searches
@pytest.mark.parametrize("setting", ["out of bag", "mean, everything"])
def test_outputs_in_the_bag_are_never_used(search, setting):
    pool = make_pool(0, **SETTINGS[setting])
    noise = make_pool(1).probas
    spoilt = replace(pool, probas=np.where(pool.mask[:, :, None], pool.probas, noise))
    found = select(pool, 4, search=search, **EXTRAS)
    assert found == select(spoilt, 4, search=search, **EXTRAS)


@searches
@pytest.mark.parametrize("n_classes", [1, 2])
@pytest.mark.filterwarnings("error")
def test_perfect_members_tie_and_go_by_index(search, n_classes):
    y = np.arange(10) % n_classes
    found = select_members(y, np.tile(y[:, None], 7), 1, search=search, **EXTRAS)
    assert found.tolist() == [6 if search == "backward" else 0]


@pytest.mark.parametrize("criterion", ["accuracy", "brier", "log_loss"])
def test_forms_of_input(criterion):
    pool = make_pool(0, size=70, n=130)
    y, outputs = pool.data
    frozen = np.asfortranarray(pool.codes)
    frozen.flags.writeable = False
    expected = ref.forward(pool, getattr(pool, criterion), 2)
    for data in [
        (y.tolist(), outputs.tolist()),
        (pd.Series(y, index=range(130, 0, -1)), pd.DataFrame(outputs)),
        (pool.y, frozen),
        (pool.y * 10.0 - 5, pool.codes * 10.0 - 5),
        (y, np.eye(3)[pool.codes]),
        (y, np.eye(3, dtype=bool)[pool.codes]),
    ]:
        assert select_members(*data, 2, criterion=criterion).tolist() == expected


@pytest.mark.parametrize("criterion", ["accuracy", "brier", "log_loss"])
def test_single_precision_and_strided_probabilities(criterion):
    rng = np.random.default_rng(0)
    probas = rng.dirichlet([1, 1, 1], (7, 50)).transpose(1, 0, 2)
    pool = ref.Pool(rng.integers(3, size=50), probas, True, "mean")
    expected = ref.forward(pool, getattr(pool, criterion), 4)
    found = select_members(pool.y, probas.astype(np.float32), 4, criterion=criterion)
    assert found.tolist() == expected


@pytest.mark.parametrize("n_classes", [254, 255, 256])
def test_as_many_classes_as_a_byte_holds(n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(300) % n_classes
    codes = (y[:, None] - (rng.random((300, 5)) < 0.4)) % n_classes
    mask = rng.random((300, 5)) < 0.7
    pool = ref.Pool(y, np.eye(n_classes)[codes], False, "plurality", mask=mask)
    found = select_members(y, codes, 3, criterion="accuracy", mask=mask)
    assert found.tolist() == ref.forward(pool, pool.accuracy, 3)


def test_a_fraction_of_the_pool():
    assert len(select(make_pool(0, size=10), 0.3)) == 3


@searches
def test_progress(search, capsys):
    select(make_pool(0), 3, search=search, **EXTRAS)
    assert capsys.readouterr().out == ""
    select(make_pool(0), 3, search=search, verbose=1, **EXTRAS)
    assert capsys.readouterr().out.startswith(f"[{search}] ")


def test_progress_at_every_step(capsys):
    members = select(make_pool(0), 3, verbose=2)
    lines = capsys.readouterr().out.splitlines()
    for size, (member, line) in enumerate(zip(members, lines, strict=True), 1):
        assert f"member {member}, size {size} of 3" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("sideways", "auto"), "Unknown search.*'forward'"),
        (("drep", "accuracy"), "takes no criterion"),
        (("best", "q_statistic"), "measures diversity"),
        (("replacement", "entropy"), "measures diversity"),
        (("clustering", "double_fault"), "measures diversity"),
        (("tabu", "auto", {"tenur": 3}), "tenure"),
        (("tabu", "auto", {"n_steps": 0}), "n_steps"),
        (("drep", "auto", {"ratio": 0}), "ratio"),
        (("backward", "auto", {"p": 0.1}), "has no parameters"),
        (("tabu", "auto", ["tenure"]), "Pass a dict"),
    ],
)
def test_refused_before_any_data(arguments, message):
    with pytest.raises(ValueError, match=message):
        Method(*arguments)


@pytest.mark.parametrize(
    ("n_members", "options", "message"),
    [
        (8, {}, "out of range"),
        (0, {"search": "replacement"}, "at least 1"),
        (True, {}, "out of range"),
        (1, {"criterion": "kappa"}, "from 2 to 7"),
        (None, {"criterion": "kappa"}, "no stopping rule"),
        (None, {"search": "early_stopping"}, "no stopping rule"),
        (3, {"search": "kl"}, "boosting"),
        (3, {"search": "best_in_class"}, "kinds="),
        (3, {"search": "genotype"}, "numeric hyperparameters"),
        (3, {"search": "genotype", "genotypes": np.ones((7, 2))}, "differ in"),
        (3, {"genotypes": np.full((7, 2), 5)}, "Scale each column"),
        (3, {"genotypes": np.ones((2, 7))}, "7 rows"),
        (3, {"distributions": np.zeros((7, 4))}, "not all zero"),
        (3, {"kinds": ["a"]}, "each of the 7"),
        (3, {"rule": "median"}, "needs probabilities"),
        (3, {"rule": "weighted_vote"}, "needs weights"),
        (3, {"member_weights": np.ones(7)}, "takes no weights"),
        (3, {"sample_weight": np.ones(3)}, "one weight per row"),
        (3, {"mask": np.ones((40, 7))}, "boolean"),
        (
            3,
            {"mask": np.eye(40, 7, dtype=bool), "out_of_bag": True},
            "share no out-of-bag row",
        ),
    ],
)
def test_refused_arguments(n_members, options, message):
    with pytest.raises(ValueError, match=message):
        select(make_pool(0), n_members, **options)


def test_refused_outputs():
    pool = make_pool(0)
    y, outputs = pool.data
    for bad, message in [
        (outputs.T, "transposed"),
        (outputs[:, :1], "at least two"),
        (pool.codes, "cannot be those of y_true"),
        (pool.probas * 2, "Pass probabilities"),
        (pool.probas * np.nan, "Pass probabilities"),
        (pool.probas * 4 - 1, "Pass probabilities"),
        (pool.probas.swapaxes(1, 2), "classes on the last"),
        (pool.probas.swapaxes(0, 1), "transposed"),
    ]:
        with pytest.raises(ValueError, match=message):
            select_members(y, bad, 1)
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        select_members(y, pool.probas, 1, labels=[0, 1, 2])
    with pytest.raises(ValueError, match="takes no weights"):
        select_members(y, pool.probas, 3, search="replacement", rule="max")
