"""Contests of `fit` and `fit_many` against the fastest way to do the same job without them."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

import jaxlogreg as jlr
from benchmarks import peers
from benchmarks.data import groups, reference, simulate, with_ones
from benchmarks.measure import OURS, Contest

_CHECKED = 50  # fits of a batch that are held against the reference
_STATSMODELS_TRAILS_FROM = 10**6  # values in X, from which it is far behind the other two peers


class Settings(NamedTuple):
    dtype: str = "float64"
    device: str = "cpu"

    def place(self, *arrays: np.ndarray) -> Any:
        """On a GPU, the data start out on the device."""
        arrays = tuple(a.astype(self.dtype, copy=False) for a in arrays)
        with jax.enable_x64(True):
            return (
                arrays
                if self.device == "cpu"
                else jax.device_put(arrays, jax.devices(self.device)[0])
            )

    def ours(self, function: Callable[..., Any], X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
        def call(*data: Any) -> np.ndarray:
            result = function(
                *data, dtype=self.dtype, device=None if self == Settings() else self.device
            )
            assert result.stderr.shape == result.coef.shape
            return result.coef

        entrants = {OURS: partial(call, *self.place(X, y))}
        return (
            entrants
            if self.device == "cpu"
            else entrants | {f"{OURS} with transfers": partial(call, X, y)}
        )


def one_fit(
    settings: Settings, n: int, p: int, target: float | None = None, kind: str = "plain"
) -> Contest:
    """n rows and p columns, plus the intercept."""
    X, y = simulate((n, p), kind)
    X = X.astype(settings.dtype, copy=False)
    entrants = settings.ours(jlr.fit, X, y)
    if settings.device == "cpu":
        entrants |= {
            "scikit-learn": partial(peers.scikit_learn, X, y),
            "glum": partial(peers.glum, X, y),
        }
        if X.size < _STATSMODELS_TRAILS_FROM:
            entrants["statsmodels"] = partial(peers.statsmodels, with_ones(X), y)
    else:
        A = with_ones(X)
        entrants |= {
            "textbook": peers.textbook(*settings.place(A, y)),
            "PyTorch": peers.pytorch(A, y),
        }
    name = f"one fit, {n:,} × {p}" + ("" if kind == "plain" else f", {kind}")
    return Contest(name, entrants, reference(X, y), target)


def batch(
    settings: Settings, fits: int, n: int, d: int, target: float | None = None, shared: bool = False
) -> Contest:
    """fits × rows × coefficients, the intercept among them."""
    X, y = simulate((n, d - 1), outcomes=fits) if shared else simulate((fits, n, d - 1))
    entrants = settings.ours(jlr.fit_many, X, y) | {
        "textbook": peers.textbook(*settings.place(with_ones(X), y))
    }
    expected = np.array(
        [reference(X if shared else X[i], y[i]) for i in range(min(fits, _CHECKED))]
    )
    return Contest(
        f"{'shared design, ' * shared}{fits:,} × {n:,} × {d}", entrants, expected, target
    )


def ragged(settings: Settings, count: int = 2000) -> Contest:
    datasets = groups(count, 6, 600, 3, separated=0.1)
    X, y = map(list, zip(*datasets, strict=True))
    entrants = {
        OURS: lambda: jlr.fit_many(X, y, dtype=settings.dtype).coef,
        "statsmodels loop": peers.statsmodels_loop(datasets),
    }
    expected = np.array([reference(*data) for data in datasets[:_CHECKED]])
    return Contest(
        f"{count:,} ragged groups of 6–600 rows, a tenth separated", entrants, expected, 30
    )


def loop(settings: Settings, count: int = 3000) -> Contest:
    """Its target is for the first call, which includes all compilation."""
    datasets = groups(count, 100, 3100, 5)
    entrants = {
        OURS: lambda: np.array([jlr.fit(X, y, dtype=settings.dtype).coef for X, y in datasets]),
        "statsmodels loop": peers.statsmodels_loop(datasets),
    }
    expected = np.array([reference(*data) for data in datasets[:_CHECKED]])
    return Contest(
        f"fit in a loop over {count:,} datasets of 100–3,100 rows", entrants, expected, 1
    )


def python(*arguments: str) -> Callable[[], Any]:
    """An entrant that is a whole new process."""

    def call() -> None:
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        if "ModuleNotFoundError" in done.stderr:
            raise ModuleNotFoundError(name=done.stderr.split("'")[-2])
        done.check_returncode()

    return call


def new_process() -> Contest:
    data = (
        "import numpy as np; r = np.random.default_rng(0); X = r.normal(size=(80, 2)); y = 1.0 *"
        " (r.logistic(size=80) < X[:, 0])"
    )
    entrants = {
        OURS: python("-c", f"{data}; import jaxlogreg; jaxlogreg.fit(X, y).stderr"),
        "statsmodels": python(
            "-c", f"{data}; import statsmodels.api as sm; sm.Logit(y, sm.add_constant(X)).fit().bse"
        ),
    }
    return Contest("a new process: import, then the 80 × 2 fit", entrants, None, 1)


def cpu(settings: Settings) -> Iterator[Contest]:
    for row in [
        (80, 2, 3),
        (10_000, 20, 4),
        (1_000_000, 20, 6),
        (200_000, 100, 4),
        (20_000, 500, 2),
    ]:
        yield one_fit(settings, *row)
    for shape in [(20_000, 80, 3, 4), (10_000, 200, 8, 4), (2_000, 1_000, 16, 3)]:
        yield batch(settings, *shape)
    yield batch(settings, 1_000, 1_000, 10, 8, shared=True)
    yield ragged(settings)
    yield loop(settings)
    yield new_process()


def awkward(settings: Settings) -> Iterator[Contest]:
    """Data that defeat a careless subsample."""
    for n in (10_000, 1_000_000):
        for kind in ("sorted", "rare"):
            yield one_fit(settings, n, 20, 1, kind)


def gpu(settings: Settings) -> Iterator[Contest]:
    settings = settings._replace(device="gpu")
    for shape in [(1_000_000, 80, 3, 20), (200_000, 200, 8, 8), (20_000, 1_000, 16, 3)]:
        yield batch(settings, *shape)
    yield batch(settings, 10_000, 10_000, 20, 8, shared=True)
    yield one_fit(settings, 20_000_000, 32, 2)
    yield one_fit(settings, 2_000_000, 256, 2)


def quick(settings: Settings) -> Iterator[Contest]:
    for shape in [(80, 2), (10_000, 20), (200_000, 20)]:
        yield one_fit(settings, *shape)
    yield batch(settings, 5_000, 80, 3)
    yield batch(settings, 500, 1_000, 10, shared=True)
