import pickle
import pickletools

import numpy as np
import pytest

from skdiversity.metrics import MEASURES, DiversityAccumulator, kappa
from tests.metrics.reference import make_input


@pytest.mark.parametrize("kind", ["kappa", "ambiguity"])
@pytest.mark.parametrize("n_classes", [3, 20])
@pytest.mark.parametrize("weighted", [False, True])
def test_chunks_merged_equal_one_call(kind, n_classes, weighted):
    y, outputs = make_input(MEASURES[kind], 300, 4, n_classes)
    if kind == "kappa":  # later chunks bring new labels, which sort first
        y[:120], outputs[:120] = y[:120].clip(min=1), outputs[:120].clip(min=1)
        y, outputs = (np.char.add("c", part.astype(str)) for part in (y, outputs))
    w = np.ones(300)
    if weighted:
        w[50:200], w[:7] = np.linspace(0, 2, 150), 0
    soft = kind == "ambiguity"
    names = [name for name, m in MEASURES.items() if (m.output == "proba") == soft]
    parts = [DiversityAccumulator(names) for _ in range(3)]
    for k, rows in enumerate(np.split(np.arange(300), [7, 7, 8, 120, 200])):
        assert (
            parts[k % 2].update(y[rows], outputs[rows], sample_weight=w[rows])
            is parts[k % 2]
        )
    total = DiversityAccumulator()
    for part in parts:
        assert total.merge(pickle.loads(pickle.dumps(part))) is total
    for name in names:
        expected = MEASURES[name].function(y, outputs, sample_weight=w)
        assert total.result(name) == pytest.approx(expected, rel=1e-9, abs=1e-12), name
    assert total.n_samples_seen_ == 300 - 7 * weighted


@pytest.mark.parametrize("kind", ["kappa", "ambiguity"])
def test_the_default_keeps_no_rows_of_a_large_pool_with_many_classes(kind):
    y, outputs = make_input(MEASURES[kind], 500, 60, 26)
    accumulator = DiversityAccumulator()
    sizes = [len(pickle.dumps(accumulator.update(y, outputs))) for _ in range(6)]
    assert sizes[-1] - sizes[1] < len(y)  # under a byte for each row of one chunk


def test_label_information_is_the_one_measure_left_out_by_default():
    accumulator = DiversityAccumulator().update(*make_input(MEASURES["kappa"]))
    for name, measure in MEASURES.items():
        if name == "label_mutual_information":
            with pytest.raises(ValueError, match=f"'{name}' in measures="):
                accumulator.result(name)
        elif measure.output != "proba":
            accumulator.result(name)


def test_label_information_levels_off_with_many_classes():
    y, outputs = make_input(MEASURES["kappa"], 1000, 3, 20)
    accumulator, sizes = DiversityAccumulator("label_mutual_information"), []
    for _ in range(12):
        sizes.append(len(pickle.dumps(accumulator.update(y, outputs))))
    assert sizes[-1] < 1.01 * sizes[5]
    measure = MEASURES["label_mutual_information"]
    assert accumulator.result(measure) == pytest.approx(measure.function(y, outputs))


def test_only_named_measures_are_kept():
    y, outputs = make_input(MEASURES["kappa"], 50, 300)
    light = DiversityAccumulator(["entropy", "disagreement"]).update(y, outputs)
    assert len(pickle.dumps(light)) < 8 * 300**2 / 20
    with pytest.raises(ValueError, match="kappa was not accumulated"):
        light.result(kappa)


@pytest.mark.parametrize("kind", ["kappa", "ambiguity"])
def test_pickle_names_nothing_private(kind):
    soft = MEASURES[kind].output == "proba"
    names = [name for name, m in MEASURES.items() if (m.output == "proba") == soft]
    accumulator = DiversityAccumulator(names).update(*make_input(MEASURES[kind]))
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(accumulator))]
    assert [w for w in words if str(w).startswith("skdiversity")] == [
        "skdiversity",
        "skdiversity.metrics:DiversityAccumulator",
    ]


def test_failed_calls_change_nothing():
    y, outputs = make_input(MEASURES["kappa"])
    y, outputs = y + 1, outputs + 1
    accumulator = DiversityAccumulator().update(y, outputs)
    before = pickle.dumps(accumulator)
    late_hole = np.tile(outputs, (200, 1)).astype(float)
    late_hole[-1, -1] = np.nan
    for message, arguments in [
        ("NaN", (np.tile(y, 200), late_hole)),
        ("same members", (y, outputs[:, 1:])),
        ("cannot be those", (y, outputs - 1)),
        ("mixes", (y.astype(str), outputs.astype(str))),
        ("needs y_true", (None, outputs)),
        ("no rows|has 150 rows", (y, outputs[:0])),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.update(*arguments)
    for message, other in [
        ("same measures", DiversityAccumulator("kappa").update(y, outputs)),
        ("same members", DiversityAccumulator().update(y, outputs[:, 1:])),
    ]:
        with pytest.raises(ValueError, match=message):
            accumulator.merge(other)
    assert pickle.dumps(accumulator) == before


def test_codes_are_caught_one_row_at_a_time():
    y, outputs = make_input(MEASURES["kappa"])
    accumulator = DiversityAccumulator("kappa")
    with pytest.raises(ValueError, match="cannot be those"):
        [accumulator.update(y[[row]] + 1, outputs[[row]]) for row in range(150)]


def test_nothing_is_shared_with_the_input_or_a_merged_accumulator():
    y, outputs = make_input(MEASURES["kappa"], n_classes=20)
    outputs, w = outputs.astype(np.uint8), np.linspace(1, 2, 150)
    names = ["kappa", "label_kappa", "label_mutual_information"]
    first = DiversityAccumulator(names).update(y, outputs, sample_weight=w)
    before = pickle.dumps(first)
    outputs[:, 0], w[:9] = y, 5
    DiversityAccumulator(names).merge(first).update(y, outputs).merge(first)
    assert pickle.dumps(first) == before


def test_misuse():
    with pytest.raises(ValueError, match="no rows yet"):
        DiversityAccumulator().result("kappa")
    with pytest.raises(ValueError, match="one accumulator for each kind"):
        DiversityAccumulator(["kappa", "ambiguity"])
    with pytest.raises(ValueError, match="not among the known labels"):
        DiversityAccumulator(labels=[0, 1]).update([0], [[0, 2]])
    with pytest.raises(ValueError, match="differ in labels"):
        DiversityAccumulator(labels=[0, 1]).merge(
            DiversityAccumulator().update([0], [[0, 2]])
        )
    with pytest.raises(TypeError, match="Expected a DiversityAccumulator"):
        DiversityAccumulator().merge(None)
