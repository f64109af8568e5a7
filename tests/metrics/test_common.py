"""What holds for every measure in the registry."""

import dataclasses
import inspect
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import make_scorer
from sklearn.tree import DecisionTreeClassifier

from skdiversity import metrics
from skdiversity.metrics import MEASURES, get_measure, pairwise_diversity
from tests.metrics import reference
from tests.metrics.reference import make_input


def each(condition=lambda measure: True):
    chosen = [measure for measure in MEASURES.values() if condition(measure)]
    return pytest.mark.parametrize("measure", chosen, ids=lambda measure: measure.name)


def close(value):
    return pytest.approx(value, rel=1e-9, abs=1e-11)


def make_weights(kind, n):
    rng = np.random.default_rng(1)
    return {
        "none": None,
        "bootstrap": rng.poisson(1, n),
        "large": rng.integers(1000, size=n),
        "real": rng.random(n) * (rng.random(n) > 0.1),
    }[kind]


WEIGHTS = pytest.mark.parametrize("weights", ["none", "bootstrap", "large", "real"])


@each()
def test_registry_entry(measure):
    assert getattr(metrics, measure.name) is measure.function
    assert get_measure(measure.name) is get_measure(measure.function) is measure
    assert get_measure(pickle.loads(pickle.dumps(measure))) is measure
    parameters = dict(inspect.signature(measure.function).parameters)
    if measure.name == "krippendorff_alpha":
        del parameters["level"]
    assert [*parameters.values()] == [
        *inspect.signature(metrics.kappa).parameters.values()
    ]
    assert "\nParameters\n" in measure.function.__doc__


def test_registry_is_read_only():
    with pytest.raises(TypeError):
        MEASURES["mine"] = MEASURES["kappa"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        MEASURES["kappa"].ascending = True


@pytest.mark.parametrize("unknown", ["Q", len, None])
def test_unknown_measure_lists_the_known(unknown):
    with pytest.raises(
        ValueError, match=r"Unknown measure.*'q_statistic'.*'ambiguity'"
    ):
        get_measure(unknown)


@each()
@WEIGHTS
def test_equals_reference(measure, weights):
    y, outputs = make_input(measure, n_members=4)
    w = make_weights(weights, len(y))
    found = measure.function(y, outputs, sample_weight=w)
    assert type(found) is float
    assert found == close(reference.value(measure, y, outputs, w))


@each()
@pytest.mark.parametrize("n_classes", [14, 300])
def test_many_classes(measure, n_classes):
    y, outputs = make_input(measure, 2 * n_classes, 2, n_classes)
    if n_classes > 256 and measure.name == "label_mutual_information":
        y, outputs = y[:60], outputs[:60]  # the reference is slow
    assert measure.function(y, outputs) == close(reference.value(measure, y, outputs))


@each()
@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(data=st.data())
def test_tiny_and_degenerate_input(measure, data):
    n, L = data.draw(st.integers(1, 5)), data.draw(st.integers(2, 3))

    def draw(values, size):
        return np.array(data.draw(st.lists(values, min_size=size, max_size=size)))

    y, outputs = (
        draw(st.integers(0, 2), n),
        draw(st.integers(0, 2), n * L).reshape(n, L),
    )
    w = draw(st.sampled_from([0, 0.1, 0.7, 1, 3]), n)
    w[0] = w[0] or 1
    if measure.output == "proba":
        outputs = np.eye(3)[outputs] * 0.7 + 0.1
    found = measure.function(y, outputs, sample_weight=w, labels=[0, 1, 2])
    assert found == close(reference.value(measure, y, outputs, w))
    assert measure.range[0] <= found <= measure.range[1]


@each()
def test_order_of_rows_members_and_classes(measure):
    y, outputs = make_input(measure)
    rng, names = np.random.default_rng(0), np.array(["z", "a", "m"])
    rows, members = rng.permutation(len(y)), rng.permutation(5)
    renamed = outputs[..., ::-1] if measure.output == "proba" else names[outputs]
    found = measure.function(names[y][rows], renamed[rows][:, members])
    assert found == close(measure.function(y, outputs))


@each()
@pytest.mark.parametrize("weights", ["bootstrap", "large"])
def test_whole_weights_repeat_rows(measure, weights):
    y, outputs = make_input(measure, n_samples=80)  # "large" spans several chunks
    w = make_weights(weights, len(y))
    repeated = measure.function(y.repeat(w), outputs.repeat(w, axis=0))
    assert measure.function(y, outputs, sample_weight=w) == close(repeated)


@each(lambda measure: measure.name != "krippendorff_alpha")  # it counts the rows
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_scale_of_weights(measure, scale):
    y, outputs = make_input(measure)
    found = measure.function(y, outputs, sample_weight=np.full(len(y), scale))
    assert found == close(measure.function(y, outputs))


@each()
def test_direction(measure):
    y, outputs = make_input(measure)
    clones = measure.function(y, outputs[:, [0] * 5])
    varied = measure.function(y, outputs)
    assert varied > clones if measure.ascending else varied < clones


@each(lambda measure: measure.output == "oracle")
def test_symmetry(measure):
    y, outputs = make_input(measure, n_classes=2)
    same = measure.function(1 - y, outputs) == close(measure.function(y, outputs))
    assert same == measure.symmetric


@each()
def test_y_true_none(measure):
    y, outputs = make_input(measure)
    if measure.needs_y_true:
        with pytest.raises(ValueError, match="needs y_true"):
            measure.function(None, outputs)
    else:
        assert measure.function(None, outputs) == measure.function(y, outputs)


@each()
def test_array_layouts(measure, tmp_path):
    y, outputs = make_input(measure)
    expected = measure.function(y, outputs)
    np.save(tmp_path / "outputs.npy", outputs)
    for variant in (
        outputs.tolist(),
        np.asfortranarray(outputs),
        outputs.repeat(2, axis=1)[:, ::2],
        np.load(tmp_path / "outputs.npy", mmap_mode="r"),
    ):
        assert measure.function(y.tolist(), variant) == close(expected)


@each(lambda measure: measure.output != "proba")
def test_data_frames(measure):
    y, outputs = make_input(measure)
    expected, names = measure.function(y, outputs), np.array(["x", "yy", "zzz"])
    backwards = -np.arange(len(y))
    for truth, frame in (
        (pd.Series(y, backwards, "Int64"), pd.DataFrame(outputs).astype("Int64")),
        (pd.Categorical(names[y]), pd.DataFrame(names[outputs]).astype("category")),
        (names[y], pd.DataFrame(names[outputs]).astype("string")),
        (pl.Series(names[y]), pl.DataFrame(names[outputs])),
        (y * 10.0 - 10, pl.DataFrame(outputs * 10 - 10)),
    ):
        assert measure.function(truth, frame) == close(expected)


@each()
def test_bad_input(measure):
    y, outputs = make_input(measure)
    holed = outputs.astype(float)
    holed[-1, -1] = np.nan
    for message, arguments, options in [
        ("transposed", (y, outputs.swapaxes(0, 1)), {}),
        ("149 rows", (y[1:], outputs), {}),
        ("ragged", (y[:2], [outputs[0].tolist(), outputs[1, 1:].tolist()]), {}),
        ("at least two members", (y, outputs[:, :1]), {}),
        ("no rows", (y[:0], outputs[:0]), {}),
        ("NaN", (y, holed), {}),
        ("NaN", ([None, *y[1:]], outputs), {}),
        ("continuous", (y + 0.5, outputs), {}),
        ("shape", (y, outputs[..., None]), {}),
        ("negative", (y, outputs), {"sample_weight": y - 1}),
        ("zero everywhere", (y, outputs), {"sample_weight": 0 * y}),
        ("labels", (y, outputs), {"labels": [0, 1]}),
        ("'nan'", (y, outputs), {"undefined": "raise"}),
    ]:
        with pytest.raises(ValueError, match=message):
            measure.function(*arguments, **options)


@each(lambda measure: measure.output != "proba")
@pytest.mark.parametrize(
    "names", [["a", "b", "c"], [10, 20, 30], [1, 2, 3], [-1, 0, 1]]
)
def test_codes_against_labels(measure, names):
    y, outputs = make_input(measure)
    with pytest.raises(ValueError, match="cannot be those of y_true"):
        measure.function(np.array(names)[y], outputs)


@each(lambda measure: measure.output == "proba")
def test_bad_probabilities(measure):
    y, proba = make_input(measure)
    with pytest.raises(ValueError, match="does not sum to 1"):
        measure.function(y, proba.swapaxes(1, 2))
    with pytest.raises(ValueError, match="predict_members_proba"):
        measure.function(y, proba.argmax(axis=2))


@each()
def test_plain_make_scorer_names_the_cure(measure):
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(ValueError, match=r"make_diversity_scorer.*predict_members"):
        make_scorer(measure.function)(DecisionTreeClassifier().fit(X, y), X, y)


@each(lambda measure: measure.pairwise)
@pytest.mark.parametrize("weights", ["none", "bootstrap", "real"])
@pytest.mark.parametrize("masked", [False, True])
def test_matrix_equals_reference(measure, weights, masked):
    y, outputs = make_input(measure, n_members=4)
    outputs[:, 2] = outputs[0, 2]  # a constant member
    w = make_weights(weights, len(y))
    mask = np.random.default_rng(2).random((len(y), 4)) < 0.5 if masked else None
    found = pairwise_diversity(y, outputs, measure.name, sample_weight=w, mask=mask)
    assert_allclose(
        found, reference.matrix(measure.name, y, outputs, w, mask), atol=1e-11
    )
    assert_array_equal(found, found.T)


@each(lambda measure: measure.pairwise)
def test_constant_only_under_the_mask(measure):
    y, outputs = make_input(measure, n_members=3)
    mask = np.ones((len(y), 3), bool)
    mask[:50, 0] = False
    y[50:], outputs[50:, :2] = 1, outputs[-1, 1]
    found = pairwise_diversity(y, outputs, measure, mask=mask)
    assert_allclose(
        found, reference.matrix(measure.name, y, outputs, mask=mask), atol=1e-11
    )


@each(lambda measure: measure.pairwise)
def test_pair_without_common_rows(measure):
    y, outputs = make_input(measure)
    mask = np.ones((len(y), 5), bool)
    mask[:75, 1] = mask[76:, 3] = False
    weights = np.arange(len(y)) != 75
    with pytest.raises(ValueError, match="Members 1 and 3 have no row in common"):
        pairwise_diversity(y, outputs, measure, mask=mask, sample_weight=weights)
    with pytest.raises(ValueError, match="mask must be boolean of shape"):
        pairwise_diversity(y, outputs, measure, mask=mask.T)


@each(lambda measure: not measure.pairwise)
def test_no_matrix_for_whole_ensemble_measures(measure):
    with pytest.raises(ValueError, match=r"not a pairwise measure.*'label_kappa'"):
        pairwise_diversity(*make_input(measure), measure.name)


@each(lambda measure: measure.pairwise)
@pytest.mark.parametrize("masked", [False, True])
def test_many_members_span_strips_and_tiles(measure, masked):
    y, outputs = make_input(measure, 130, 300)
    mask = np.random.default_rng(0).random((130, 300)) < 0.7 if masked else None
    found = pairwise_diversity(y, outputs, measure, mask=mask)
    some = [0, 33, 256, 299]
    mask = mask[:, some] if masked else None
    expected = reference.matrix(measure.name, y, outputs[:, some], mask=mask)
    assert_allclose(found[np.ix_(some, some)], expected, atol=1e-11)
    if not masked:
        assert measure.function(y, outputs) == close(
            found[np.triu_indices(300, 1)].mean()
        )


@pytest.fixture(scope="module")
def long_inputs():
    kinds = (MEASURES["kappa"], MEASURES["ambiguity"])
    return {m.output == "proba": make_input(m, 17_000, 40) for m in kinds}


@each()
def test_threads_change_no_bit(measure, long_inputs):
    y, outputs = long_inputs[measure.output == "proba"]
    w = make_weights("real", len(y))
    one, two = (measure.function(y, outputs, sample_weight=w, n_jobs=n) for n in (1, 2))
    assert one == two


@each()
def test_memory_does_not_grow_with_rows(measure):
    y, outputs = make_input(measure, n_samples=2**15, n_members=3)
    peaks = []
    for copies in (1, 1, 8):  # the first call may compile
        arguments = np.concatenate([y] * copies), np.concatenate([outputs] * copies)
        tracemalloc.start() if peaks else None
        measure.function(*arguments)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.2 * peaks[1]


@each(lambda measure: measure.pairwise)
def test_matrix_too_large_is_refused(measure):
    shape = (4, 10**6, 2) if measure.output == "proba" else (4, 10**6)
    outputs = np.broadcast_to(0.5 if measure.output == "proba" else 1, shape)
    with pytest.raises(MemoryError, match="subset of the members"):
        pairwise_diversity([1] * 4, outputs, measure)


def test_mean_too_large_is_refused_unless_it_forms_no_pairs():
    outputs = np.tile(np.uint8([0, 1]), (2, 500_000))
    with pytest.raises(MemoryError, match="not need a table"):
        metrics.q_statistic([0, 1], outputs)
    assert metrics.disagreement([0, 1], outputs) == close(500_000 / 999_999)


def test_ten_thousand_members():
    y, outputs = make_input(MEASURES["kappa"], n_members=2)
    q = reference.value(MEASURES["q_statistic"], y, outputs)
    # Of all pairs among 5,000 copies of each, 5,000 in 9,999 are not two copies of one.
    found = metrics.q_statistic(y, np.tile(outputs, 5000))
    assert found == close((5000 * q + 4999) / 9999)
