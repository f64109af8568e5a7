"""The model's file: its specification, its stored examples, and damaged copies."""

import datetime
import json
import tracemalloc
import zlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdiversity.tree import CompactModel
from skdiversity.tree._format.bits import BitWriter
from skdiversity.tree._format.file import write_model
from skdiversity.tree._format.thresholds import shortest_between
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import Condition, Tree, step_at, step_index
from tests.tree.fuzz import fuzz, sign
from tests.tree.models import RECIPES, STORED, case, stumps
from tests.tree.reader import Reader

ONE_COLUMN = Columns.from_data([[0]])


@pytest.mark.parametrize("name", RECIPES)
def test_a_reader_that_follows_the_manual_agrees(name):
    model, X, scores = case(name)
    reader, recipe = Reader(model.to_bytes()), RECIPES[name]
    assert_array_equal(reader.scores(X), scores)
    assert_array_equal(reader.labels, recipe.get("classes"))
    assert (reader.cutoff or 0) == recipe.get("cutoff", 0)
    assert reader.bounds == recipe.get("bounds", (-np.inf, np.inf))
    assert reader.log_link == recipe.get("log_link", False)


def test_the_manual_s_reader_finds_names_and_kinds():
    X = pd.DataFrame({"AGE_1": [1], "b": [2], "AGE_É": pd.to_datetime(["2020-01-01"])})
    model = stumps(Columns.from_data(X), [Condition(0, 1.0), Condition(2, 1.0)])
    reader = Reader(model.to_bytes())
    assert (reader.names, reader.kinds) == (["AGE_1", "AGE_É"], {0: 0, 2: 2})
    assert reader.fingerprint == zlib.crc32("AGE_1\0b\0AGE_É".encode())


def test_the_manual_s_example_bit_by_bit():
    bits = (
        "0 1 0  0100 11 0100"  # a regressor of one score, unbounded; bias 1 * 2**1
        " 1 1 0  1 1 1  1 0 1 11 0100 01110"  # one column; x > 2.5, missing goes left
        " 010  1 00111  00 011 111"  # one tree, step 1, width 3; leaves -1 and 3
    )
    bits = bits.replace(" ", "")
    body = int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8, "big")
    tree = Tree([0], [Condition(0, 2.5)], np.array([[-1], [3]]), 1.0)
    assert write_model(ONE_COLUMN, [tree], 2.0) == sign(b"SKD\2" + body)
    assert CompactModel(sign(b"SKD\1" + body)).predict([[2], [3]]).tolist() == [1, 5]


@pytest.mark.parametrize("name", json.loads((STORED / "answers.json").read_text()))
def test_stored_files_still_give_their_answers(name):
    stored = json.loads((STORED / "answers.json").read_text())[name]
    model = CompactModel.from_bytes((STORED / name).read_bytes())
    X = np.array(stored["rows"], object)
    if "names" in stored:
        X = pd.DataFrame(X, columns=stored["names"])
        X["when"] = pd.to_datetime(X["when"])
    if "time of day" in stored:
        X[:, 0] = [text and datetime.time.fromisoformat(text) for text in X[:, 0]]
    if "sparse" in stored:
        cells = np.nonzero(np.not_equal(X, None))
        X = sparse.csr_array((X[cells].astype(float), cells), X.shape)
    if "log link" in stored:  # The last digit of exp differs between processors.
        assert_allclose(model.predict(X), stored["predict"], rtol=1e-14)
    else:
        assert model.predict(X).tolist() == stored["predict"]
    if "predict_proba" in stored:
        assert_allclose(model.predict_proba(X), stored["predict_proba"])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-128, 127], np.int8),
        np.array([2**63 - 1, -(2**63)]),
        np.array([0, 2**64 - 1], np.uint64),
        np.array([-0.1, 1e300]),
        np.array([0.1, 3], np.float32),
        np.array(["", "Žluťoučký 🐎"]),
        np.array(["x" * 99 + "a", "x" * 99 + "b"]),
        np.array(["A\0", "B"], object),
        np.array([1, 2], object),
        np.array([b"a", b"\xff"]),
        np.array(["1969-01-01", "2020-02-02"], "M8[ns]"),
    ],
    ids=repr,
)
def test_labels_come_back_as_they_went_in(labels):
    model = stumps(ONE_COLUMN, [Condition(0, 0.0)], classes=labels)
    assert_array_equal(model.predict([[0], [1]]), labels, strict=True)
    assert list(map(type, model.classes_)) == list(map(type, labels))


@pytest.mark.parametrize("labels", [[1, "a"], [None, 1], [1j, 2j], [0, np.inf]])
def test_labels_that_would_change_are_refused(labels):
    with pytest.raises(ValueError, match="cannot store labels"):
        write_model(ONE_COLUMN, [], 0, np.array(labels, object))


def test_a_leaf_and_its_split_cost_their_information():
    def size(n_trees):
        conditions = [Condition(0, float(i)) for i in range(32)]
        tree = Tree(range(32), conditions, np.arange(33)[:, None] % 16 - 8, 1.0)
        return len(write_model(ONE_COLUMN, [tree] * n_trees, 0))

    # Eight trees take as many bytes as one takes bits.
    assert size(23) - size(15) == 2 + 32 * (2 + 5) + 33 * 4


def test_steps_round_up_to_four_an_octave():
    steps = [step_at(step_index(x)) for x in (1, 1.01, 1.5, 1.76, 0.3, 100)]
    assert steps == [1, 1.25, 1.5, 2, 0.3125, 112]


def test_short_thresholds():
    low, high = np.transpose(
        [(3, 4), (0.3, 0.6), (-1, 5), (-2.6, -2.1), (97, 130), (2**24, 2**24 + 1)]
    )
    assert shortest_between(low, high).tolist() == [3, 0.5, 0, -2.5, 128, 2**24 + 0.5]


def test_short_thresholds_part_their_ends_in_the_precision_that_they_ask_for():
    rng = np.random.default_rng(0)
    low = rng.normal(size=5000) * 10.0 ** rng.integers(-30, 30, 5000)
    high = low + np.abs(low) * 10.0 ** rng.uniform(-12, 1, 5000)
    found = shortest_between(low, high)
    assert ((low <= found) & (found < high)).all()
    single = found.astype(np.float32) == found
    assert (high.astype(np.float32) > found)[single].all()
    assert single[high - low > 1e-6 * np.abs(low)].all()


def test_every_truncation_and_every_flipped_bit_is_refused():
    data = case("binary").model.to_bytes()
    copies = [data[:n] for n in range(len(data))] + [data + b"\0", data * 2]
    for bit in range(8 * len(data)):
        copies.append(bytearray(data))
        copies[-1][bit // 8] ^= 1 << bit % 8
    for copy in copies:
        with pytest.raises(ValueError, match=r"truncated or altered|not a compact"):
            CompactModel.from_bytes(copy)


def test_other_files_are_refused_with_their_cause():
    data, logged = (case(name).model.to_bytes() for name in ("binary", "log link"))
    for other, cause in [
        (sign(b"SKD\3" + data[4:-4]), "format version 3.*Upgrade"),
        (b"SKD\3" + data[4:], "upgrade skdiversity"),
        (sign(data[:-4] + b"\0"), "data after its last tree"),
        (sign(b"SKD\1" + logged[4:-4]), "data after its last tree"),
        (write_model(ONE_COLUMN, [], 0, np.arange(2), log_link=True), "has a log link"),
        (sign(data[:-9]), "ends too soon"),
        (b"\x80\x04K\x01.", "not a compact model"),
        (data + bytes(2**24), "at most 16,777,216 bytes"),
    ]:
        with pytest.raises(ValueError, match=cause):
            CompactModel.from_bytes(other)
    with pytest.raises(TypeError, match="read_bytes"):
        CompactModel.from_bytes("model.skd")
    assert CompactModel.from_bytes(memoryview(data)).to_bytes() == data


def test_a_tiny_file_cannot_ask_for_much_memory():
    # A huge count is put at every place of a file, so each field gets its turn.
    data = case("sparse classes").model.to_bytes()
    bits = "".join(f"{byte:08b}" for byte in data[4:-4])
    tracemalloc.start()
    for at in range(400):
        out = BitWriter()
        out.parts = [bits[:at], "0" * 29 + "1" * 30, bits[at + 1 :]]
        with suppress(ValueError):
            CompactModel(sign(data[:4] + out.to_bytes()[:-1]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


def test_forged_files_are_refused_or_work():
    outcomes = fuzz(1500, seed=0)
    assert outcomes["read"] > 100
    assert len(outcomes) > 12  # reasons for refusal
