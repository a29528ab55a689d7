"""The tests run as users do, with x64 off. Four CPU devices stand in for several GPUs."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("hard_cases", "oracles")

os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")
os.environ["MPLBACKEND"] = "Agg"

# Compiling is most of the tests' time, so workers and subprocesses share a cache for one run.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"


@pytest.fixture
def course_data():
    if "JAXLOGREG_COURSE_DATA" not in os.environ:
        pytest.skip("set JAXLOGREG_COURSE_DATA to the folder of ex4x.dat and ex4y.dat")
    return Path(os.environ["JAXLOGREG_COURSE_DATA"])


@pytest.fixture
def frame():
    """Two numbers, two categories that cross fully, and an outcome."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(360, 2)), columns=["a", "b"])
    data["site"] = np.repeat(["north", "south", "west"], 120)
    data["dose"] = np.tile(["d0", "d1", "d2"], 120)
    data["y"] = (random.logistic(size=360) < data.a - 2 * data.b).astype(int)
    return data


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def compilations():
    """A list that grows by one for each XLA compilation, or load from the persistent cache."""
    import jax
    import jax.monitoring

    seen = []

    def listener(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details)

    jax.monitoring.register_event_duration_secs_listener(listener)
    try:
        jax.jit(lambda x: x + 1)(0)  # a new function, so JAX has no program for it
        assert seen, "the listener does not hear of compilations"
        seen.clear()
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listener)
