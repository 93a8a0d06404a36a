import gc
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import steepest

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=["native", "numpy"])
def backend(request):
    """Runs the test on each backend. A missing extension is a failure, not a skip."""
    with steepest.config(backend=request.param):
        yield request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ctrl_c_raises():
    """A job in the background inherits a SIGINT that is ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()  # Hypothesis times each collection, and an interrupt in its callback is lost
    yield
    gc.enable()
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("STEEPEST_REFERENCE_DATA")
    if not folder:
        pytest.skip("STEEPEST_REFERENCE_DATA does not name the folder of public reference data")
    return Path(folder)
