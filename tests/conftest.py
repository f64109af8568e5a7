import _thread
import os
import signal
from contextlib import contextmanager
from threading import Timer

import pytest

# One thread each: the tests run side by side, and XGBoost and BLAS would compete.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def interrupted_after():
    """Return a context manager that presses Ctrl-C, and expects its block to stop."""

    @contextmanager
    def interrupted(seconds):
        ctrl_c = Timer(seconds, _thread.interrupt_main)
        ctrl_c.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            ctrl_c.cancel()

    # A run started in the background inherits a SIGINT that is ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield interrupted
    signal.signal(signal.SIGINT, inherited)
