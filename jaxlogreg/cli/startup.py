"""What makes a run start sooner."""

import os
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
    import_module("numpy")  # both threads need it, and only one may run its circular imports
    with ThreadPoolExecutor(1) as pool:
        imported = pool.submit(import_module, "jax")
        yield
    imported.result()
