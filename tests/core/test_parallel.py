import threading
import time

import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn import clone, config_context

from skdiversity._core.parallel import run_threads
from tests.estimators import ESTIMATORS, small_data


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


@pytest.mark.parametrize(
    "name", ["CompressedClassifier", "BlendRegressor", "PoolClassifier"]
)
def test_the_multiprocessing_backend_gives_the_same_model(name):
    # Unlike loky and Dask, it cannot pickle a closure. Little memory makes many jobs.
    X, y, X_test, _ = small_data()
    with config_context(working_memory=0.5):
        expected = clone(ESTIMATORS[name]).fit(X, y).predict(X_test)
        with parallel_config(backend="multiprocessing"):
            model = clone(ESTIMATORS[name]).set_params(n_jobs=2).fit(X, y)
            assert_array_equal(model.predict(X_test), expected)
