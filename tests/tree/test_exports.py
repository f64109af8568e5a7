"""The C source, compiled and run, and the ONNX graph, run in ONNX Runtime."""

import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from skdiversity.compression import CompressedRegressor
from skdiversity.tree import CompactModel
from skdiversity.tree._format.file import write_model
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import Condition, Tree
from tests.tree.models import RECIPES, case, expected, random_case, stumps

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
COMPILERS = {"C": ["cc", "-std=c99"], "C++": ["c++", "-std=c++11", "-xc++"]}
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Werror"]
HOSTILE = [
    "*/ int x = ; /*",
    "a\\\n#error",
    "??/",
    '"\0%s${name}',
    "\u202eé\ud800",
    "/",
]


def compile_c(source, path, *options, language="C"):
    path.with_suffix(".c").write_text(source, "ascii")
    command = [
        *COMPILERS[language],
        *STRICT,
        path.with_suffix(".c"),
        "-o",
        path,
        *options,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return str(path)


def call(library, name, rows, n_outputs):
    dtype = np.float64 if name.endswith("_precise") else np.float32
    out = np.full((len(rows), n_outputs + 1), 7, dtype)
    results = [
        getattr(library, name)(row.ctypes, own.ctypes)
        for row, own in zip(rows, out, strict=True)
    ]
    assert (out[:, -1] == 7).all()
    return out[:, :-1], results


def run_onnx(model, X):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    graph = model.to_onnx()
    onnx.checker.check_model(graph, full_check=True)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    session = runtime.InferenceSession(graph.SerializeToString(), options)
    return session.run(None, {"X": model.encode(X)})


@pytest.fixture(scope="module", params=["C", "C++"])
def library(request, tmp_path_factory):
    """All the cases in one file, which also shows that their symbols do not clash."""
    if request.param == "C++" and not shutil.which("c++"):
        pytest.skip("needs a C++ compiler")
    source = "".join(case(n).model.to_c(n.replace(" ", "") + "_") for n in RECIPES)
    path = tmp_path_factory.mktemp("c") / "models.so"
    return ctypes.CDLL(
        compile_c(source, path, "-shared", "-fPIC", "-lm", language=request.param)
    )


@needs_compiler
@pytest.mark.parametrize("name", RECIPES)
def test_c_gives_the_naive_answer(name, library):
    (model, X, _), (answers, table) = case(name), expected(name)
    prefix = name.replace(" ", "") + "_"
    suffix = {"double": "_double", "offset": "_precise"}.get(name, "")
    assert hasattr(library, f"{prefix}_predict") == (not suffix)
    rows = model.encode(X)
    out, _ = call(library, f"{prefix}_predict{suffix}", rows, table.shape[1])
    assert_allclose(out, table, rtol=1e-15 if name == "offset" else 2e-7)
    if hasattr(model, "classes_"):
        _, indices = call(library, f"{prefix}_classify", rows, 0)
        assert_array_equal(model.classes_[indices], answers)


@pytest.mark.parametrize("name", RECIPES)
def test_onnx_gives_the_naive_answer(name):
    (model, X, _), (answers, table) = case(name), expected(name)
    *labels, values = run_onnx(model, X)
    assert_allclose(values, table, rtol=1e-14 if name == "offset" else 1e-5)
    if hasattr(model, "classes_"):
        assert_array_equal(labels[0], answers)


@pytest.mark.parametrize(
    ("labels", "returned"),
    [
        (np.array([3, 2**63], np.uint64), [3, 2**63]),
        (np.array([b"a", b"\xe9"]), ["a", "é"]),
        (np.array(["2020-01-01", "2021-05-06"], "M8[D]"), ["2020-01-01", "2021-05-06"]),
    ],
)
def test_onnx_returns_unusual_labels(labels, returned):
    X = np.array([[0.0], [1.0]])
    model = stumps(Columns.from_data(X), [Condition(0, 0.0)], classes=labels)
    assert run_onnx(model, X)[0].tolist() == returned


@pytest.fixture(scope="module")
def hostile():
    X = pd.DataFrame(np.array([HOSTILE] * 6).T, pd.RangeIndex(6), dtype=object)
    X.columns = pd.Index(HOSTILE, dtype=object)
    conditions = [Condition(j, categories=tuple(range(6))) for j in range(6)]
    tree = Tree([0] * 6, conditions, np.arange(42).reshape(7, 6), 1.0)
    data = write_model(Columns.from_data(X), [tree], np.zeros(6), np.array(HOSTILE))
    return CompactModel(data), X


@needs_compiler
def test_names_and_labels_stay_text_in_c(hostile, tmp_path):
    source = hostile[0].to_c()
    compile_c(source, tmp_path / "model.o", "-O2", "-c")
    comment = source[: source.index("*/")]
    for pattern, texts in [
        (r"row\[\d\] (.*): category", HOSTILE),
        (r"\n \* +\d = (.*)", sorted(HOSTILE) * 6),
        (r"out\[\d\]: (.*)", HOSTILE),
    ]:
        assert [json.loads(text) for text in re.findall(pattern, comment)] == texts


def test_onnx_says_how_columns_are_coded(hostile):
    model, X = hostile
    assert_allclose(run_onnx(model, X)[1], model.predict_proba(X), rtol=1e-5)
    notes = {p.key: json.loads(p.value) for p in model.to_onnx().metadata_props}
    assert notes["classes"] == HOSTILE
    assert notes["columns"][2] == {
        "position": 2,
        "name": HOSTILE[2],
        "coding": "category",
        "categories": sorted(HOSTILE),
    }


@pytest.mark.parametrize("name", ["", "2x", "a b", "a\n", "é", "x;y", "int", None])
def test_a_name_that_is_no_identifier_is_refused(name):
    with pytest.raises(ValueError, match="C identifier"):
        case("binary").model.to_c(name)


@pytest.mark.parametrize("bias", [1e39, 1e-60])
def test_scores_that_float32_cannot_hold_are_refused(bias):
    model = CompactModel(write_model(Columns.from_data([[0]]), [], bias))
    assert model.predict([[0]]) == bias
    with pytest.raises(ValueError, match="Rescale the target"):
        model.to_c()


@pytest.mark.parametrize("n_leaves", [4, 40])
def test_the_c_table_is_at_most_half_as_large_again_as_the_file(n_leaves):
    model = random_case(n_trees=60, n_leaves=n_leaves, n_thresholds=500, n_rows=1).model
    table = re.search(r"_data\[\] = \{(.*?)\}", model.to_c(), re.DOTALL)[1]
    assert 0.8 < len(table.split(",")) / len(model.to_bytes()) < 1.5


@needs_compiler
@pytest.mark.skipif(not shutil.which("nm"), reason="needs nm")
def test_the_object_has_no_heap_and_nothing_writable(tmp_path):
    path = compile_c(case("binary").model.to_c(), tmp_path / "model.o", "-Os", "-c")
    listing = subprocess.run(["nm", path], capture_output=True, text=True).stdout
    assert " T " in listing
    assert not re.search(r"alloc| [bBdDcC] ", listing)


@pytest.mark.parametrize("offset", [0, 1e6])
def test_only_an_offset_that_would_blur_float32_gets_float64_outputs(offset):
    X = np.arange(40.0)[:, None]
    small = CompressedRegressor(DecisionTreeRegressor(), 200, random_state=0)
    model = small.fit(X, offset + X[:, 0] / 10).model_
    assert ("model_predict(" in model.to_c()) == (not offset)
    (values,) = run_onnx(model, X)
    assert values.dtype == (np.float64 if offset else np.float32)
    assert_allclose(values[:, 0], model.predict(X), rtol=0, atol=1e-5)


def test_a_classifier_that_compares_in_float64_has_no_function_of_floats():
    model = stumps(Columns.from_data([[0]]), [Condition(0, 0.1)], classes=np.arange(2))
    public = set(re.findall(r"(?m)^(?:void|int) (\w+)\(", model.to_c()))
    assert public == {"model_predict_double", "model_classify_double"}
