import threading
import time

import pytest

from skdiversity._core.parallel import run_threads


def test_threads_work_side_by_side_and_results_keep_their_order():
    both = threading.Barrier(2, timeout=60)

    def square(number):
        both.wait()
        return number**2

    assert run_threads(square, range(6), 2) == [0, 1, 4, 9, 16, 25]


@pytest.mark.parametrize("in_caller", [True, False])
@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_an_error_in_any_thread_is_raised_and_ends_the_work(in_caller, error):
    caller, done = threading.current_thread(), []

    def step(number):
        if (threading.current_thread() is caller) == in_caller:
            raise error
        time.sleep(0.01)
        done.append(number)

    with pytest.raises(error):
        run_threads(step, range(2000), 2)
    assert len(done) < 1999
