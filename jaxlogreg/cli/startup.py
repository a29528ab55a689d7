"""What makes a run start sooner."""

import os
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

import platformdirs


def cache_compilations() -> None:
    """Through the environment, which JAX reads on import and in which the user's choice stands."""
    folder = platformdirs.user_cache_path("jaxlogreg", appauthor=False) / "compiled"
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A cache that cannot be used costs only time.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


@contextmanager
def importing_jax() -> Iterator[None]:
    """Imports JAX while the block reads a file, which Arrow does without holding the GIL."""
    _start_arrow_without_pandas()  # and NumPy, whose circular imports only one thread may run
    with ThreadPoolExecutor(1) as pool:
        imported = pool.submit(import_module, "jaxlogreg.single")
        yield
    imported.result()


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _start_arrow_without_pandas() -> None:
    """Arrow imports pandas on its first conversion of anything, which costs a third of a second.

    If it does not find pandas then, it looks again only when it is asked for a data frame.
    """
    import numpy
    import pyarrow

    finder = _NoPandas()
    sys.meta_path.insert(0, finder)
    try:
        pyarrow.array(numpy.zeros(1)).to_numpy()
        pyarrow.array([0])
    finally:
        sys.meta_path.remove(finder)
