"""CompactModel's speed beside LightGBM and tl2cgen, and the size of its C object.

LightGBM grows the trees. The compact model is given the same splits, and the same
leaves rounded to 8 bits, so all three do the same work. Needs tl2cgen and gcc.
"""

import ctypes
import hashlib
import subprocess
import tempfile
import time
from pathlib import Path

import lightgbm
import numpy as np
import tl2cgen
import treelite
from harness import best_time, load, options, show

from skdiversity.tree import CompactModel
from skdiversity.tree._format.file import write_model
from skdiversity.tree._format.thresholds import shortest_between
from skdiversity.tree._model.columns import Columns
from skdiversity.tree._model.trees import Condition, Tree, step_at, step_index

MODELS = [
    ("california", 30, 14),
    ("california", 80, 40),
    ("california", 500, 31),
    ("cpu_act", 200, 31),
]
N_ROWS = 100_000
LOOP = """
void all_rows(const float *rows, long n_rows, long n_columns, float *out)
{
    for (long i = 0; i < n_rows; i++) model_predict(rows + i * n_columns, out + i);
}
"""


def convert(booster, X):
    """Return the booster's trees as a CompactModel that parts X's rows alike."""
    columns, trees, bias = np.sort(X, axis=0).T, [], 0.0
    for info in booster.dump_model()["tree_info"]:
        leaves, parents, conditions = [info["tree_structure"]], [], []
        for leaf, _ in enumerate(leaves):
            while "split_feature" in (node := leaves[leaf]):
                j = node["split_feature"]
                at = np.searchsorted(columns[j], node["threshold"], "right")
                cut = shortest_between(columns[j][at - 1], columns[j][at])
                conditions.append(Condition(j, float(cut)))
                parents.append(leaf)
                leaves[leaf] = node["left_child"]
                leaves.append(node["right_child"])
        values = np.array([[node["leaf_value"]] for node in leaves])
        middle, step = (
            values.min() + np.ptp(values) / 2,
            step_at(step_index(np.ptp(values) / 254)),
        )
        bias += middle
        trees.append(
            Tree(
                parents, conditions, np.rint((values - middle) / step).astype(int), step
            )
        )
    return CompactModel(write_model(Columns.from_data(X), trees, bias))


def compile_booster(booster, folder):
    """Return tl2cgen's predictor, compiling it unless ``folder`` has it."""
    digest = hashlib.sha256(booster.model_to_string().encode()).hexdigest()
    path = folder / f"{digest[:16]}.so"
    if not path.exists():
        model = treelite.frontend.from_lightgbm(booster)
        tl2cgen.export_lib(
            model, "gcc", path, {"quantize": 1, "parallel_comp": 8}, nthread=1
        )
    return tl2cgen.Predictor(path, nthread=1)


def compile_c(model, folder):
    """Return the bytes of data and of code in the C object, and a loop over rows."""
    source, built = folder / "model.c", folder / "model.o"
    source.write_text(model.to_c())
    subprocess.run(["gcc", "-Os", "-c", source, "-o", built], check=True)
    listing = subprocess.check_output(["size", "-A", built], text=True)
    sections = [line.split() for line in listing.splitlines() if line[:1] == "."]
    data, code = (
        sum(int(size) for name, size, _ in sections if name.startswith(kinds))
        for kinds in ((".rodata", ".data", ".bss"), ".text")
    )
    source.write_text(model.to_c() + LOOP)
    built = folder / f"model-{len(model.to_bytes())}.so"
    subprocess.run(
        ["gcc", "-O2", "-shared", "-fPIC", source, "-o", built, "-lm"], check=True
    )
    return data, code, ctypes.CDLL(built).all_rows


def two_threads(model, rows):
    """Return how many times quicker two threads are than one."""
    times = {1: [], 2: []}
    for n_jobs in [1, 2] * 15:
        start = time.perf_counter()
        model.predict(rows, n_jobs=n_jobs)
        times[n_jobs].append(time.perf_counter() - start)
    return min(times[1]) / min(times[2])


def measure(name, n_trees, n_leaves, data, folder):
    """Return a row for the table of speeds, and one for the table of C."""
    X, y = load(name, data)
    settings = {"num_leaves": n_leaves, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, y), n_trees)
    model, compiled = convert(booster, X), compile_booster(booster, folder)
    rows = X[np.random.default_rng(1000).integers(len(X), size=N_ROWS)]

    ours, answers = best_time(lambda: model.predict(rows))
    theirs, exact = best_time(lambda: booster.predict(rows, num_threads=1), 2)
    native, _ = best_time(lambda: compiled.predict(tl2cgen.DMatrix(rows)), 3)
    np.testing.assert_allclose(answers, exact, atol=0.03 * y.std())
    singles = rows[:500, None]
    our_row, _ = best_time(lambda: [model.predict(row) for row in singles])
    their_row, _ = best_time(lambda: [booster.predict(row) for row in singles])

    n_data, n_code, all_rows = compile_c(model, folder)
    coded, out = model.encode(rows[:2000]), np.empty(2000, np.float32)
    shape = [ctypes.c_long(n) for n in coded.shape]
    in_c, _ = best_time(lambda: all_rows(coded.ctypes, *shape, out.ctypes))
    np.testing.assert_allclose(out, answers[:2000], rtol=1e-6)

    label = {"data, trees x leaves": f"{name}, {n_trees} x {n_leaves}"}
    return label | {
        "ns a row": round(ours / N_ROWS * 1e9),
        "/ LightGBM": f"{ours / theirs:.3f}",
        "/ tl2cgen": f"{ours / native:.2f}",
        "one row, µs": f"{our_row / len(singles) * 1e6:.1f}",
        "one row / LightGBM": f"{our_row / their_row:.2f}",
        "gain of two threads": f"{two_threads(model, rows):.2f}",
    }, label | {
        "file": len(model.to_bytes()),
        "C data": n_data,
        "C code": n_code,
        "µs a row": f"{in_c / len(out) * 1e6:.1f}",
    }


if __name__ == "__main__":
    parser = options(__doc__)
    parser.add_argument("--cache", type=Path, help="folder that keeps what is compiled")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.cache or Path(scratch)
        results = [measure(*model, arguments.data, folder) for model in MODELS]
    speeds, sizes = zip(*results, strict=True)
    show("compact_speed", speeds, arguments.save)
    show("compact_c", sizes, arguments.save)
