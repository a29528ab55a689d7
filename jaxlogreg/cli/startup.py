"""What makes a run start sooner."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def importing_jax() -> Iterator[None]:
    """Imports JAX while the block reads a file, which Arrow does without holding the GIL."""
    _start_arrow_without_pandas()  # and NumPy, whose circular imports only one thread may run
    with ThreadPoolExecutor(1) as pool:
        imported = pool.submit(import_module, "jaxlogreg.fitting.single")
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
