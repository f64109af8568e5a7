"""A selection that cannot fit is refused before it fills the memory."""

import tracemalloc

import numpy as np
import pytest

from skdiversity._core import memory
from skdiversity.selection import (
    _front,
    kappa_error_front,
    kappa_pruning,
    select_members,
)

SIZE = 1000
TABLE = 8 * SIZE**2
rng = np.random.default_rng(0)
y, outputs = rng.integers(0, 2, 64), rng.integers(0, 2, (64, SIZE), np.uint8)


def searching(search, criterion="auto", share=0.01):
    return lambda size: select_members(
        y, outputs[:, :size], share, search=search, criterion=criterion
    )


PAIRED = {
    "clustering": searching("clustering"),
    "margin_distance": searching("margin_distance"),
    "orientation": searching("orientation"),
    "pairwise criterion": searching("forward", "q_statistic"),
    "front": lambda size: kappa_error_front(y, outputs[:, :size]),
    "tied front": lambda size: kappa_error_front(y, outputs[:, [0] * size]),
    "kappa": lambda size: kappa_pruning(outputs[:, :size], 5),
}
LARGE_SUBSETS = {
    "backward": searching("backward"),
    "backward by accuracy": searching("backward", "accuracy"),
    "backward by entropy": searching("backward", "entropy"),
    "forward": searching("forward", share=0.9),
    "ties of accuracy": searching("forward", "accuracy", 0.9),
    "drep": searching("drep", share=0.9),
    "backfitting": searching("backfitting", share=0.9),
    "tabu": searching("tabu", share=0.9),
}


@pytest.fixture
def cap(monkeypatch):
    """Return a function that starts to count allocations against a limit."""

    def start(limit):
        monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
        monkeypatch.setattr(_front, "IN_CACHE", 80_000)
        monkeypatch.setattr(
            memory, "_free_bytes", lambda: limit - tracemalloc.get_traced_memory()[0]
        )
        tracemalloc.stop()
        tracemalloc.start()

    yield start
    tracemalloc.stop()


@pytest.mark.parametrize("name", PAIRED)
def test_tables_over_pairs_are_refused_just_where_they_cannot_fit(name, cap):
    PAIRED[name](20)  # compiles
    cap(100 * TABLE)
    assert len(PAIRED[name](SIZE)) > 1
    needed = tracemalloc.get_traced_memory()[1]
    cap(3 * needed)
    assert len(PAIRED[name](SIZE)) > 1
    cap(0.75 * needed)  # the rest may be buffers that do not grow with the pool
    with pytest.raises(MemoryError, match="is available"):
        PAIRED[name](SIZE)
    assert tracemalloc.get_traced_memory()[1] < needed / 10


@pytest.mark.parametrize("name", LARGE_SUBSETS)
def test_large_subsets_are_refused_at_once(name, cap):
    LARGE_SUBSETS[name](8)
    cap(TABLE / 2)
    with pytest.raises(MemoryError, match="smaller pool"):
        LARGE_SUBSETS[name](SIZE)
    assert tracemalloc.get_traced_memory()[1] < TABLE / 10


def test_a_small_subset_of_a_large_pool_is_not_refused(cap):
    searching("forward")(8)
    cap(TABLE / 4)
    assert len(searching("forward")(SIZE)) == 10
