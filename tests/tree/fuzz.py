"""Fuzz the reader: ``python -m tests.tree.fuzz [rounds] [seed]``.

Files are damaged and their checksum repaired, which is all that a forger need do. Each
must give a ValueError, or a model that predicts what the manual's reader does. The
command also turns on numba's checks of indices.
"""

import os
import sys
import tempfile
import zlib
from collections import Counter

import numpy as np
from numpy.testing import assert_array_equal

from skdiversity.tree import CompactModel
from tests.tree.models import RECIPES, STORED, random_case
from tests.tree.reader import Reader


def sign(body):
    return bytes(body) + zlib.crc32(body).to_bytes(4, "little")


def mutate(data, rng):
    bits = np.unpackbits(np.frombuffer(data[4:-4], np.uint8))
    for _ in range(rng.geometric(0.7)):
        at, n = int(rng.random() ** 2 * len(bits)), rng.geometric(0.1)
        bits = np.concatenate(
            [
                [bits[:at], 1 - bits[at : at + 1], bits[at + 1 :]],
                [bits[:at], rng.integers(2, size=n), bits[at + n :]],
                [bits[:at], bits[at + n :]],
                [bits[:at], np.zeros(n, int), bits[at:]],  # makes a count huge
            ][rng.choice(4, p=[0.55, 0.15, 0.15, 0.15])]
        )
    version = data[3] if rng.random() < 0.9 else 3 - data[3]
    return sign(data[:3] + bytes([version]) + np.packbits(bits).tobytes())


def check(data, rng):
    """Return the reason for which a file is refused, or 'read' if it works."""
    try:
        model = CompactModel.from_bytes(data)
    except ValueError as error:
        if "not a valid compact model" not in str(error):
            raise
        return str(error)
    contents = model._cached_contents
    if model.n_features_in_ > 1000 or any(
        c.kind > 1 for c in contents.columns.read.values()
    ):
        # Too wide for rows, or it has times: give the kernel its own columns.
        add_trees, _, tables = model._cached_kernels
        n_read = len(contents.columns.read)
        scores = np.empty((20, len(contents.bias)))
        add_trees(rng.normal(0, 9, (20, n_read)), np.arange(n_read), scores, tables)
        assert np.isfinite(scores).all()
        return "read"
    X = rng.choice([np.nan, np.inf, *rng.normal(0, 3, 9)], (14, model.n_features_in_))
    X = X.astype(object)
    for j, column in contents.columns.read.items():
        if column.kind:
            altered = [f" {text.swapcase()}" for text in column.categories]
            texts = np.array([*column.categories, *altered, "?", None], object)
            X[:, j] = rng.choice(texts, 14)
    scores, reader = model._scores(X, None), Reader(data)
    assert_array_equal(scores, reader.scores(X))
    assert contents.columns.absent_is_missing == reader.absent_is_missing
    if reader.labels is None:
        assert_array_equal(model.predict(X).reshape(14, -1), reader.predict(X))
    assert_array_equal(model._scores(X[:2], None), scores[:2])
    assert len(model.predict(X)) == len(X)
    return "read"


def fuzz(rounds, seed):
    rng = np.random.default_rng(seed)
    small = {"n_trees": 2, "n_leaves": 6, "n_rows": 1}
    files = [random_case(**small | r).model.to_bytes() for r in RECIPES.values()]
    files += [path.read_bytes() for path in sorted(STORED.glob("*.skd"))]
    files = [data for data in files if len(data) < 1000]
    outcomes = Counter()
    for _ in range(rounds):
        data = mutate(files[rng.integers(len(files))], rng)
        try:
            outcomes[check(data, rng)] += 1
        except Exception as error:
            raise AssertionError(f"on the file {data.hex()}") from error
    return outcomes


if __name__ == "__main__":
    rounds, seed = [*map(int, sys.argv[1:]), *(1_000_000, 1)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as cache:  # cached kernels have no checks
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache)
        for outcome, count in fuzz(rounds, seed).most_common():
            print(f"{count:9,} {outcome}")
