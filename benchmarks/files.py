"""Whole processes that start from a file."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.data import simulate
from benchmarks.fits import Settings, python
from benchmarks.measure import OURS, Contest

_SCRIPT = """
import sys, pandas as pd, statsmodels.api as sm
data = pd.read_csv(sys.argv[1])
print(sm.Logit(data.pop("y"), sm.add_constant(data)).fit().summary())
"""

_MAPPED = """
import sys, time, numpy as np, jaxlogreg
X, y = (np.load(path, mmap_mode="r") for path in sys.argv[1:])
began = time.perf_counter()
fit = jaxlogreg.fit(X, y)
peak = open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]
print(fit.status, time.perf_counter() - began, 1024 * int(peak))
"""


def files(_: Settings) -> Iterator[Contest]:
    """The first call also fills the command line's compilation cache."""
    with TemporaryDirectory() as folder:
        for n, p, target in [(80, 2, 1), (1_000_000, 10, 2)]:
            X, y = simulate((n, p))
            path = str(Path(folder, f"{n}.csv"))
            pd.DataFrame(X.round(6)).add_prefix("x").assign(y=y.astype(int)).to_csv(
                path, index=False
            )
            entrants = {
                OURS: python("-m", "jaxlogreg", "fit", path, "--target", "y"),
                "pandas + statsmodels": python("-c", _SCRIPT, path),
            }
            yield Contest(f"command line, a CSV of {n:,} × {p}", entrants, None, target)


def larger_than_memory(pieces: int = 50, rows: int = 200_000, p: int = 50) -> dict[str, Any]:
    """The peak memory of a new process that fits a 4 GB file. It needs Linux."""
    with TemporaryDirectory() as folder:
        paths = [str(Path(folder, name)) for name in ("X.npy", "y.npy")]
        mapped = np.lib.format.open_memmap(paths[0], "w+", float, (pieces * rows, p))
        random, labels = np.random.default_rng(0), []
        for piece in np.split(mapped, pieces):
            piece[:] = random.standard_normal(piece.shape)
            labels.append(random.logistic(size=rows) < piece.sum(1) / p**0.5)
        mapped.flush()
        np.save(paths[1], np.concatenate(labels))
        status, seconds, peak = subprocess.check_output(
            [sys.executable, "-c", _MAPPED, *paths], text=True
        ).split()
    return {
        "file_bytes": mapped.nbytes,
        "peak_bytes": int(peak),
        "seconds": float(seconds),
        "status": status,
    }
