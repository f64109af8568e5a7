import pytest
from sklearn import config_context

from skdiversity._core.memory import batches, check_fits


def test_batches_follow_working_memory():
    assert batches(0, 8) == []
    assert batches(5, 2**19) == [slice(0, 5)]
    with config_context(working_memory=1):
        assert batches(5, 2**19) == [slice(0, 2), slice(2, 4), slice(4, 5)]
        assert len(batches(5, 2**30)) == 5


def test_a_job_too_large_is_refused_with_its_size_and_the_fix():
    with pytest.raises(MemoryError, match=r"A table .* 8000000\.0 GB.* Use fewer\."):
        check_fits((10**9, 10**6), 8, "A table", "Use fewer.")
