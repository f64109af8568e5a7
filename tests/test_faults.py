"""Threads, processes, interruptions, and machines short of disk or memory."""

import inspect
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import clone
from sklearn.exceptions import NotFittedError

import skdiversity
from tests.estimators import ESTIMATORS, small_data

X, y, X_test, y_test = small_data()
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


def answer(model):
    return getattr(model, "predict_proba", model.predict)


def run_python(code, **options):
    run = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, **options
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def test_importing_is_light():
    loaded = run_python(
        "import sys, skdiversity\n"
        "print('numba' in sys.modules)\n"
        "import skdiversity.inspection\n"
        "print('matplotlib' in sys.modules)"
    )
    assert loaded == ["False", "False"]


@every_estimator
def test_concurrent_predictions(name):
    batches = [X_test[i:] for i in range(16)]
    serial = clone(ESTIMATORS[name]).fit(X, y)
    fresh = clone(ESTIMATORS[name]).fit(X, y)  # its caches fill in the race
    with ThreadPoolExecutor(8) as threads:
        results = list(threads.map(answer(fresh), batches))
    for batch, result in zip(batches, results, strict=True):
        assert_array_equal(result, answer(serial)(batch))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_worker_processes(method):
    models = [clone(estimator).fit(X, y) for estimator in ESTIMATORS.values()]
    expected = [answer(model)(X_test) for model in models]
    with multiprocessing.get_context(method).Pool(1) as workers:
        for model, probas in zip(models, expected, strict=True):
            refitted = workers.apply_async(clone(model).fit, (X, y)).get(600)
            result = workers.apply_async(answer(refitted), (X_test,)).get(600)
            assert_array_equal(result, probas)


@pytest.mark.parametrize(
    "name", [n for n, e in ESTIMATORS.items() if hasattr(e, "n_jobs")]
)
def test_same_result_at_any_n_jobs(name):
    one, two = (clone(ESTIMATORS[name]).set_params(n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(answer(one)(X_test), answer(two)(X_test))


@every_estimator
def test_a_failed_fit_changes_nothing(name):
    model = clone(ESTIMATORS[name])
    broken = np.full((len(y), 2), np.inf)
    with pytest.raises(ValueError, match="infinity"):
        model.fit(broken, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = joblib.hash([model.fit(X, y), X, y])
    with pytest.raises(ValueError, match="infinity"):
        model.fit(broken, y + 1)
    assert joblib.hash([model, X, y]) == before


@every_estimator
def test_a_subclass_keeps_its_own_fitted_attributes(name):
    class Subclass(type(ESTIMATORS[name])):
        def fit(self, X, y):
            self.before_ = len(y)
            super().fit(X, y)
            self.fits_ = getattr(self, "fits_", 0) + 1
            return self

    model = Subclass(**ESTIMATORS[name].get_params(deep=False))
    assert model.fit(X, y).before_ == 120
    assert model.fit(X_test, y_test).before_ == 60
    assert model.fits_ == 2


def test_a_refit_drops_what_the_last_fit_left():
    model = clone(ESTIMATORS["DiversityBaggingClassifier"])
    assert model.set_params(oob_diversity=True).fit(X, y).oob_diversity_ > 0
    model = pickle.loads(pickle.dumps(model))
    assert not hasattr(
        model.set_params(oob_diversity=False).fit(X, y), "oob_diversity_"
    )


def count_calls(function, interrupt_at=None):
    """Count the calls of our functions, and press Ctrl-C as the given one starts."""
    package, count = skdiversity.__path__[0], 0

    def on_event(frame, event, _):
        nonlocal count
        code = frame.f_code
        # Python discards an error in a generator that is being closed.
        plain = not code.co_flags & inspect.CO_GENERATOR
        if event == "call" and plain and code.co_filename.startswith(package):
            count += 1
            if count == interrupt_at:
                raise KeyboardInterrupt

    # Not setprofile: on Python 3.10 it crashes on the frames that numba makes for it.
    previous = sys.gettrace()
    sys.settrace(on_event)
    try:
        function()
    finally:
        sys.settrace(previous)
    return count


@every_estimator
def test_an_interrupted_fit_changes_nothing(name):
    def refit(model):
        return lambda: model.fit(X[:, :4], y + 1)

    twin = clone(ESTIMATORS[name])
    refit(twin)()  # compiles the kernels
    n_calls = count_calls(refit(twin))
    model = clone(ESTIMATORS[name]).fit(X, y)
    expected, before = answer(model)(X_test), joblib.hash(model)
    for call in (n_calls // 2, n_calls):
        with pytest.raises(KeyboardInterrupt):
            count_calls(refit(model), interrupt_at=call)
        assert joblib.hash(model) == before
    assert_array_equal(answer(model)(X_test), expected)


def test_an_install_where_no_cache_can_be_written(tmp_path):
    # A file where each cache folder would go stops even a superuser.
    package = tmp_path / "skdiversity"
    source = Path(skdiversity.__file__).parent
    shutil.copytree(source, package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in package.glob("**/__init__.py"):
        (folder.parent / "__pycache__").touch()
    blocked = str(package / "__pycache__")
    environment = os.environ | dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked
    )
    printed = run_python(
        "import skdiversity.selection, skdiversity.artmap\n"
        "print(skdiversity.__file__)\n"
        "print(skdiversity.metrics.q_statistic([1] * 3, [[1, 0], [0, 1], [1, 1]]))",
        cwd=tmp_path,
        env=environment,
    )
    assert printed == [str(package / "__init__.py"), "-1.0"]
    assert not list(tmp_path.glob("**/*.nbi"))


UNDER_A_CAP = """
import resource
import numpy as np, psutil
from sklearn.ensemble import RandomForestClassifier
from skdiversity import inspection, members, metrics, selection

rng = np.random.default_rng(0)
y, wide = rng.integers(0, 2, 64), rng.integers(0, 2, (64, 40_000))
forest = RandomForestClassifier(100).fit(rng.random((400, 1)), np.arange(400) // 4)
metrics.q_statistic(y, wide[:, :3])
cap = psutil.Process().memory_info().vms + 10**9
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))

print(abs(metrics.q_statistic(y, wide[:, :10_000])) < 0.01)
for request in (
    lambda: metrics.pairwise_diversity(y, wide, measure="q_statistic"),
    lambda: metrics.pair_counts(y, wide),
    lambda: selection.kappa_pruning(wide, 5),
    lambda: selection.kappa_error_front(y, wide),
    lambda: selection.select_members(y, wide, 5, search="clustering"),
    lambda: inspection.DiversityMatrixDisplay.from_predictions(y, wide),
    lambda: members.predict_members_proba(forest, np.zeros((100_000, 1))),
):
    try:
        request()
    except MemoryError as error:
        print("GB is available" in str(error))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The cap is Linux's RLIMIT_AS.")
def test_requests_that_cannot_fit_are_refused_under_a_memory_cap():
    assert run_python(UNDER_A_CAP) == ["True"] * 8
