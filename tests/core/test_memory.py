import pytest
from sklearn import config_context

from skdiversity._core.memory import _container_limits, batches, check_fits


def test_batches_follow_working_memory():
    assert batches(0, 8) == []
    assert batches(5, 2**19) == [slice(0, 5)]
    with config_context(working_memory=1):
        assert batches(5, 2**19) == [slice(0, 2), slice(2, 4), slice(4, 5)]
        assert len(batches(5, 2**30)) == 5


def test_a_job_too_large_is_refused_with_its_size_and_the_fix():
    with pytest.raises(MemoryError, match=r"A table .* 8000000\.0 GB.* Use fewer\."):
        check_fits((10**9, 10**6), 8, "A table", "Use fewer.")


@pytest.mark.parametrize(
    ("listing", "pattern"),
    [
        ("0::/a/b", "{}/memory.max"),
        ("4:memory:/a/b", "memory/{}/memory.limit_in_bytes"),
    ],
)
def test_a_limit_on_an_outer_control_group_counts(tmp_path, listing, pattern):
    files = {
        "proc/self/cgroup": listing,
        "sys/fs/cgroup/" + pattern.format("a"): "1000",
        "sys/fs/cgroup/" + pattern.format("a/b"): "max",
        "sys/fs/cgroup/" + pattern.format("other"): "5",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(_container_limits(tmp_path)) == [1000]
