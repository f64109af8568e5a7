"""Every estimator, scorer and measure, on input as users bring it."""

from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.ensemble import BalancedRandomForestClassifier
from lightgbm import LGBMClassifier
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import cohen_kappa_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter
from xgboost import XGBClassifier

from skdiversity import ensemble
from skdiversity.ensemble import PoolClassifier
from skdiversity.inspection import diversity_report
from skdiversity.members import (
    diversity,
    get_members,
    predict_members,
    predict_members_proba,
)
from skdiversity.metrics import MEASURES, disagreement
from skdiversity.scoring import make_diversity_scorer
from skdiversity.selection import (
    KappaPruner,
    OverproduceAndSelect,
    ParetoKappaErrorSelector,
)
from tests.estimators import CLASSIFIERS, ESTIMATORS, FOREST, TREES, small_data

pytestmark = pytest.mark.filterwarnings("ignore:.*(look alike|training rows)")

X, y, X_test, y_test = small_data()
WORDS = np.array(["ant", "bee", "cat"])


def frame(values):
    index = [f"row{i % 7}" for i in range(len(values))]  # not unique, not in order
    return pd.DataFrame(values, index=index).add_prefix("c")


def read_only(values, _):
    values = values.copy()
    values.flags.writeable = False
    return values


def memory_map(values, folder):
    path = folder / f"{len(list(folder.iterdir()))}.npy"
    np.save(path, values)
    return np.load(path, mmap_mode="r")


TABLES = {
    "list": lambda v, _: v.tolist(),
    "Fortran order": lambda v, _: np.asfortranarray(v),
    "strided": lambda v, _: np.repeat(v, 2, axis=1)[:, ::2],
    "read-only": read_only,
    "memory-mapped": memory_map,
    "float32": lambda v, _: v.astype(np.float32),
    "uint8": lambda v, _: v.astype(np.uint8),
    "pandas": lambda v, _: frame(v),
    "pandas nullable": lambda v, _: frame(v).astype("Int64"),
    "pandas categorical": lambda v, _: frame(v).astype("category"),
    "polars": lambda v, _: pl.DataFrame(v, orient="row"),
}
# Each keeps the order of the classes, so that ties fall as they do for 0, 1, 2.
LABELS = {
    "list": lambda c: WORDS[c].tolist(),
    "from one": lambda c: c + 1,
    "negative": lambda c: (c * 100 - 100).astype(np.int8),
    "huge": lambda c: c + 2**60,
    "float": lambda c: c * 2.0,
    "str": lambda c: WORDS[c],
    "object": lambda c: WORDS.astype(object)[c],
    "pandas, odd index": lambda c: pd.Series(WORDS[c], index=-np.arange(len(c))),
    "pandas string": lambda c: pd.Series(WORDS[c], dtype="string"),
    "pandas nullable": lambda c: pd.Series(c + 5, dtype="Int64"),
    "pandas categorical": lambda c: pd.Series(
        pd.Categorical(WORDS[c], categories=["cat", "unused", "ant", "bee"])
    ),
    "polars": lambda c: pl.Series(WORDS[c]),
    "polars categorical": lambda c: pl.Series(WORDS[c], dtype=pl.Categorical),
}
SPARSE = [sparse.csr_matrix, sparse.csc_array, sparse.coo_array, sparse.lil_matrix]
every_estimator = pytest.mark.parametrize("name", CLASSIFIERS)


def fit(name, *data, **options):
    return clone(ESTIMATORS[name]).fit(*data, **options)


@cache
def clean(name):
    return fit(name, X, y)


@cache
def pool():
    return clone(FOREST).set_params(max_depth=3, random_state=0).fit(X, y)


def assert_same(name, probas, expected, table, atol=0):
    if name.startswith("Compressed") and table.startswith(("pandas", "polars")):
        # A frame's names and categories take some of the bytes.
        assert np.mean(probas.argmax(axis=1) == expected.argmax(axis=1)) > 0.7
    else:
        assert_allclose(probas, expected, atol=atol)


def rare_or_many(case):
    if case == "300 classes":
        labels = np.arange(1200) // 4
        return np.column_stack([labels, labels % 17, labels % 5]).astype(float), labels
    return X, np.where(np.arange(len(y)) == 5, -1, y)


def outputs_for(measure):
    soft = MEASURES[measure].output == "proba"
    return (predict_members_proba if soft else predict_members)(pool(), X_test)


def clean_value(measure):
    return pytest.approx(MEASURES[measure].function(y_test, outputs_for(measure)))


@every_estimator
@pytest.mark.parametrize("table", TABLES)
def test_estimators_on_tables(name, table, tmp_path):
    model = fit(name, TABLES[table](X, tmp_path), y)
    probas = model.predict_proba(TABLES[table](X_test, tmp_path))
    assert_same(name, probas, clean(name).predict_proba(X_test), table, atol=1e-6)


@every_estimator
@pytest.mark.parametrize("kind", LABELS)
def test_estimators_on_labels(name, kind):
    model = fit(name, X, LABELS[kind](y))
    expected = LABELS[kind](clean(name).predict(X_test))
    assert model.predict(X_test).tolist() == list(expected)
    if hasattr(model, "diversity"):
        value = model.diversity(X_test, LABELS[kind](y_test), "double_fault")
        assert value == clean(name).diversity(X_test, y_test, "double_fault")


@every_estimator
def test_boolean_labels(name):
    predicted = fit(name, X, y == 1).predict(X_test)
    assert predicted.dtype == bool
    assert_array_equal(predicted, fit(name, X, (y == 1) * 1).predict(X_test))


@every_estimator
@pytest.mark.parametrize("container", SPARSE)
def test_sparse_input(name, container):
    if name.startswith(("FuzzyARTMAP", "Genotype", "Swarm")):  # all hold ARTMAPs
        with pytest.raises((TypeError, ValueError), match=r"[Ss]parse"):
            fit(name, container(X), y)
        return
    # Trees grow a little differently on sparse rows, so only the formats must agree.
    expected = fit(name, sparse.csr_array(X), y).predict_proba(X_test)
    assert_allclose(
        fit(name, container(X), y).predict_proba(container(X_test)), expected
    )


@every_estimator
def test_missing_values(name):
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    nullable = frame(holes).astype("Float64")
    if not get_tags(ESTIMATORS[name]).input_tags.allow_nan:
        for rows in (holes, nullable):
            with pytest.raises(ValueError, match="NaN"):
                fit(name, rows, y)
        return
    model = fit(name, holes, y)
    assert model.score(holes, y) > 0.8
    probas = fit(name, nullable, y).predict_proba(nullable)
    assert_same(name, probas, model.predict_proba(holes), "pandas")


@every_estimator
def test_a_string_column_is_refused_or_encoded_by_a_pipeline(name):
    rows = frame(X).assign(c0=WORDS[X[:, 0].astype(int) % 3])
    with pytest.raises(ValueError, match="string"):
        fit(name, rows, y)
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["c0"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, clone(ESTIMATORS[name])).fit(rows, y)
    plain = np.column_stack([X[:, 0] % 3, X[:, 1:]])
    assert_allclose(model.predict_proba(rows), fit(name, plain, y).predict_proba(plain))


@every_estimator
@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (y + 0.5, "continuous"),
        (np.where(y == 0, np.nan, y), "NaN"),
        (pd.Series(WORDS[y], dtype="string").mask(y == 0), "missing"),
        ([1, "a"] * 60, "mixes"),
        (pd.cut(pd.Series(y), [-1, 0, 1, 2]), r"Interval.*astype\(str\)"),
        (WORDS.astype("S")[y], r"astype\(str\)"),
        (y * 1e20, r"astype\(str\)"),
        (y[1:], "inconsistent|rows"),
        (np.column_stack([y, y]), "1d"),
    ],
)
def test_bad_labels(name, labels, cause):
    with pytest.raises(ValueError, match=cause):
        fit(name, X, labels)


@every_estimator
@pytest.mark.parametrize("case", ["one row of a class", "300 classes"])
@pytest.mark.filterwarnings("ignore:The (least populated|number of unique)")
def test_very_rare_and_very_many_classes(name, case):
    rows, labels = rare_or_many(case)
    model = fit(name, rows, labels)
    probas = model.predict_proba(rows)
    assert_array_equal(model.classes_, np.unique(labels))
    assert_allclose(probas.sum(axis=1), 1)
    assert_array_equal(model.classes_[probas.argmax(axis=1)], model.predict(rows))


@pytest.mark.parametrize(
    "name",
    [n for n in CLASSIFIERS if has_fit_parameter(ESTIMATORS[n], "sample_weight")],
)
@pytest.mark.filterwarnings("ignore:divide by zero")
def test_the_labels_of_rows_of_weight_zero_do_not_matter(name):
    weights = np.arange(len(y)) % 3
    spoilt = np.where(weights == 0, (y + 1) % 3, y)
    assert_allclose(
        fit(name, X, spoilt, sample_weight=weights).predict_proba(X_test),
        fit(name, X, y, sample_weight=weights).predict_proba(X_test),
    )


@pytest.mark.parametrize("measure", MEASURES)
def test_measures_and_scorers_on_tables(measure, tmp_path):
    function, outputs = MEASURES[measure].function, outputs_for(measure)
    sign = 1 if MEASURES[measure].ascending else -1
    for kind, convert in TABLES.items():
        if outputs.ndim == 2 or not kind.startswith(("pandas", "polars", "uint")):
            assert function(y_test, convert(outputs, tmp_path)) == clean_value(measure)
        model = clone(pool()).fit(convert(X, tmp_path), y)
        score = make_diversity_scorer(measure)(model, convert(X_test, tmp_path), y_test)
        assert sign * score == clean_value(measure), kind


@pytest.mark.parametrize("kind", LABELS)
def test_measures_and_scorers_on_labels(kind):
    convert = LABELS[kind]
    model = clone(pool()).fit(X, convert(y))
    columns = {str(j): convert(c) for j, c in enumerate(outputs_for("kappa").T)}
    table = (pl if kind.startswith("polars") else pd).DataFrame(columns)
    for name, measure in MEASURES.items():
        outputs = outputs_for(name) if measure.output == "proba" else table
        assert measure.function(convert(y_test), outputs) == clean_value(name), name
        score = make_diversity_scorer(name)(model, X_test, convert(y_test))
        assert (score if measure.ascending else -score) == clean_value(name), name


def assert_scores_are_those_of_the_trees(model, rows, labels):
    """Compare each scorer with its measure of outputs that are read tree by tree."""
    probas = np.stack([tree.predict_proba(rows) for tree in model.estimators_], axis=1)
    votes = model.classes_[probas.argmax(axis=2)]
    for name, measure in MEASURES.items():
        outputs = probas if measure.output == "proba" else votes
        expected = measure.function(labels, outputs, labels=model.classes_)
        score = make_diversity_scorer(name)(model, rows, labels)
        assert not np.isnan(score), name
        assert (score if measure.ascending else -score) == pytest.approx(expected), name


@pytest.mark.parametrize("container", SPARSE)
def test_scorers_on_sparse_input(container):
    assert_scores_are_those_of_the_trees(pool(), container(X_test), y_test)


def test_scorers_on_missing_values():
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    assert_scores_are_those_of_the_trees(clone(pool()).fit(holes, y), holes, y)
    boosted = clean("DiversityBoostingClassifier")
    with pytest.raises(ValueError, match="NaN"):
        make_diversity_scorer("kappa")(boosted, holes, y)


@pytest.mark.parametrize("case", ["one row of a class", "300 classes"])
def test_measures_and_scorers_on_very_rare_and_very_many_classes(case):
    rows, labels = rare_or_many(case)
    model = clone(pool()).set_params(max_depth=7).fit(rows, labels)
    assert_scores_are_those_of_the_trees(model, rows, labels)
    # Without the first rows, a class that the members know is absent.
    assert_scores_are_those_of_the_trees(model, rows[8:], labels[8:])
    votes = predict_members(model, rows)
    pairs = list(combinations(votes.T, 2))
    for name, of_pair in {
        "disagreement": lambda a, b: np.mean((a == labels) != (b == labels)),
        "double_fault": lambda a, b: np.mean((a != labels) & (b != labels)),
        "label_disagreement": lambda a, b: np.mean(a != b),
        "label_kappa": cohen_kappa_score,
    }.items():
        expected = np.mean([of_pair(*pair) for pair in pairs])
        assert MEASURES[name].function(labels, votes) == pytest.approx(expected), name


BOOSTERS = {
    "xgboost": XGBClassifier(n_estimators=2, max_depth=2, min_child_weight=0, n_jobs=1),
    "lightgbm": LGBMClassifier(n_estimators=8, n_jobs=1, verbose=-1),
}
RATES = {"learning_rate": (0.1, 0.5)}
SEARCH = {"n_estimators": 3, "n_particles": 4, "max_iter": 1}
HOSTS = {
    "bagging": lambda m: ensemble.DiversityBaggingClassifier(m, 3),
    "SAMME": lambda m: ensemble.DiversityBoostingClassifier(m, n_estimators=3),
    "arc-x4": lambda m: ensemble.DiversityBoostingClassifier(
        m, n_estimators=3, algorithm="arc-x4"
    ),
    "subspaces": lambda m: ensemble.RandomSubspaceClassifier(m, 3, max_features=5),
    "genotypes": lambda m: ensemble.GenotypeEnsembleClassifier(m, RATES, **SEARCH),
    "swarm": lambda m: ensemble.SwarmEnsembleClassifier(m, RATES, **SEARCH),
    "coarse": lambda m: ensemble.CoarseReclassificationClassifier(
        n_candidates=3, final_estimator=m
    ),
    "deliberate": lambda m: ensemble.DeliberateMisclassificationClassifier(
        n_candidates=3, final_estimator=m
    ),
    "kappa": lambda m: KappaPruner(BaggingClassifier(m, 4), 2),
    "search": lambda m: OverproduceAndSelect(BaggingClassifier(m, 4), 2),
    "front": lambda m: ParetoKappaErrorSelector(BaggingClassifier(m, 4)),
}


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LGBM")
def test_gradient_boosters_in_every_ensemble(host, library):
    model = HOSTS[host](BOOSTERS[library]).set_params(random_state=0)
    coded = clone(model).fit(X, y)
    model.fit(frame(X), WORDS[y])
    rows, labels = frame(X_test), WORDS[y_test]
    assert model.score(frame(X), WORDS[y]) > 0.7
    assert_array_equal(model.predict(rows), WORDS[coded.predict(X_test)])
    assert_array_equal(model.to_sklearn().predict(rows), model.predict(rows))
    wrong = WORDS[coded.predict_members(X_test)] != labels[:, None]
    faults = np.mean([a & b for a, b in combinations(wrong.T, 2)])
    score = make_diversity_scorer("double_fault")(model, rows, labels)
    assert -score == pytest.approx(faults)


@pytest.mark.parametrize("kind", ["str", "from one", "polars"])
def test_members_from_other_libraries(kind):
    members = [
        ("xgboost", XGBClassifier(n_estimators=3, n_jobs=1)),
        ("lightgbm", LGBMClassifier(n_estimators=3, n_jobs=1, verbose=-1)),
        ("imblearn", BalancedRandomForestClassifier(3, random_state=0)),
    ]
    convert = LABELS[kind]
    mixed = PoolClassifier(members).fit(frame(X), convert(y))
    for j, (_, member) in enumerate(members):
        expected = convert(member.fit(frame(X), y).predict(frame(X_test)))
        assert mixed.predict_members(frame(X_test))[:, j].tolist() == list(expected)
    pruner = KappaPruner(FrozenEstimator(mixed), 2).fit(frame(X_test), convert(y_test))
    assert_array_equal(pruner.to_sklearn().predict(frame(X)), pruner.predict(frame(X)))
    assert "lightgbm" in str(diversity_report(mixed, frame(X_test), convert(y_test)))


def test_a_pool_of_pipelines_gets_the_users_own_frame():
    rows = frame(X).assign(c0=WORDS[X[:, 0].astype(int) % 3])
    encoder = make_column_transformer(
        (OrdinalEncoder(), ["c0"]), remainder="passthrough"
    )
    members = [(name, make_pipeline(encoder, tree)) for name, tree in TREES]
    tables = [rows, pl.DataFrame({c: rows[c].to_numpy().tolist() for c in rows})]
    try:
        clone(encoder).fit(tables[1])
    except AttributeError:  # old scikit-learn cannot name a new polars frame's columns
        tables.pop()
    for table in tables:
        selector = OverproduceAndSelect(PoolClassifier(members), 1, random_state=0)
        assert selector.fit(table, y).score(table, y) > 0.8


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tree: PoolClassifier([("a", tree), ("b", tree)]),
        lambda tree: ensemble.RandomSubspaceClassifier(tree, 3),
        lambda tree: ensemble.DiversityBaggingClassifier(tree, 3),
        lambda tree: ensemble.DiversityBoostingClassifier(
            tree, n_estimators=3, algorithm="arc-x4"
        ),
        lambda tree: ensemble.GenotypeEnsembleClassifier(
            tree, {"min_impurity_decrease": (0.9, 1.0)}, layout="spread", n_estimators=3
        ),
    ],
)
def test_class_weights_of_members_are_keyed_by_the_users_labels(wrap):
    # A tree of one leaf predicts its heaviest class.
    tree = DecisionTreeClassifier(min_samples_split=999, class_weight={1: 1e9})
    assert set(wrap(tree).fit(X, y + 1).predict(X)) == {1}
    with pytest.raises(ValueError, match="names a class that y lacks"):
        wrap(tree).fit(X, WORDS[y])
    # A fold may lack a rare class.
    tree.set_params(class_weight={1: 1, 2: 1, 3: 1e9, 9: 1e12})
    assert set(wrap(tree).fit(X, y + 1).predict(X)) == {3}


seeded = settings(derandomize=True, deadline=None, database=None, max_examples=8)


@pytest.mark.parametrize("measure", MEASURES)
@seeded
@given(seed=st.integers(0, 2**16))
def test_measures_are_invariant(measure, seed):
    rng = np.random.default_rng(seed)
    function, outputs = MEASURES[measure].function, outputs_for(measure)
    rows, members = (rng.permutation(n) for n in outputs.shape[:2])
    assert function(y_test[rows], outputs[rows][:, members]) == clean_value(measure)
    order = rng.permutation(3)
    renamed = (
        outputs[..., order.argsort()] if outputs.ndim == 3 else WORDS[order][outputs]
    )
    assert function(WORDS[order][y_test], renamed) == clean_value(measure)
    weights = rng.integers(0, 4, len(y_test))
    repeated = function(y_test.repeat(weights), outputs.repeat(weights, axis=0))
    assert function(y_test, outputs, sample_weight=weights) == pytest.approx(repeated)


@pytest.mark.parametrize(
    "selector", [KappaPruner, OverproduceAndSelect, ParetoKappaErrorSelector]
)
@seeded
@given(seed=st.integers(0, 2**16))
def test_selectors_are_invariant(selector, seed):
    rng = np.random.default_rng(seed)
    trees = get_members(pool()).estimators

    def chosen(models, *data):
        kept = selector(models, 4).fit(*data).estimators_
        return {id(model) for model in kept}

    weights = rng.integers(0, 4, len(y_test))
    expected = chosen(trees, X_test, y_test, weights)
    rows = rng.permutation(np.arange(len(y_test)).repeat(weights))
    assert chosen(trees, X_test[rows], y_test[rows]) == expected
    # Reordering members may change which of two tied ones is kept, so avoid ties.
    weights = rng.random(len(y_test))
    shuffled = [trees[i] for i in rng.permutation(len(trees))]
    assert chosen(shuffled, X_test, y_test, weights) == chosen(
        trees, X_test, y_test, weights
    )


class Renamed:
    """A fitted tree that gives its classes other names, which sort otherwise."""

    def __init__(self, tree, names):
        self.tree, self.names, self.classes_ = tree, names, np.sort(names)

    def predict(self, X):
        return self.names[self.tree.predict(X).astype(int)]

    def predict_proba(self, X):
        return self.tree.predict_proba(X)[:, self.names.argsort()]


@pytest.mark.parametrize(
    "selector", [KappaPruner, OverproduceAndSelect, ParetoKappaErrorSelector]
)
@seeded
@given(order=st.permutations(range(3)), seed=st.integers(0, 2**16))
def test_selectors_do_not_mind_the_names_of_classes(selector, order, seed):
    trees, names = pool().estimators_, WORDS[order]
    weights = np.random.default_rng(seed).random(len(y_test))
    plain = selector(trees, 4).fit(X_test, y_test, weights)
    renamed = selector([Renamed(tree, names) for tree in trees], 4)
    renamed.fit(X_test, names[y_test], weights)
    assert_array_equal(renamed.selected_, plain.selected_)
    assert_allclose(
        renamed.predict_proba(X), plain.predict_proba(X)[:, names.argsort()]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda pool: OverproduceAndSelect(type(pool)).fit(X, y), "is a class"),
        (lambda pool: OverproduceAndSelect(pool, "3").fit(X, y), "number or 'auto'"),
        (lambda pool: diversity(pool, X, "disagreement"), "order of the arguments"),
        (lambda pool: disagreement(pool, X), "y_true is an estimator"),
    ],
)
def test_a_newcomers_slips_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(RandomForestClassifier(5, random_state=0).fit(X, y))
