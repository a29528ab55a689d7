"""`compare`: one dataset through every derivative route, solver, precision and device."""

import time
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import jax
import numpy as np

from jaxlogreg.core.sums import ROUTES
from jaxlogreg.hints import Axes, Data, Formula, PandasFrame
from jaxlogreg.inference import refits
from jaxlogreg.output.text import table
from jaxlogreg.results.advice import trouble
from jaxlogreg.results.fits import Fit
from jaxlogreg.runtime.scope import host
from jaxlogreg.status import Status

_TIMED_CALLS = 4  # the first compiles, and the quickest of the rest counts
_EXACT = 1e-17  # the plot's log scale shows an error of zero at this level
_LONG_PATH = 60  # beside more steps than this, Newton's few need a log scale to be seen


class Run(NamedTuple):
    solver: str
    derivatives: str
    dtype: str
    """The precision that finished the fit: a doubtful float32 fit is finished in float64."""
    device: str
    status: str
    error: float
    """The largest distance from the float64 optimum, relative to a coefficient or its error."""
    steps: int
    compile_s: float
    """How much longer the first call took. Near zero if this process had compiled it before."""
    run_s: float


@dataclass(frozen=True, repr=False)
class Comparison:
    runs: list[Run]
    paths: list[np.ndarray] = field(default_factory=list)
    """Each run's error at the start and after each step."""

    def to_frame(self) -> PandasFrame:
        import pandas as pd

        return pd.DataFrame(self.runs)

    def plot(self, ax: "Axes | None" = None) -> Axes:
        """Error against steps. The three Newton routes should lie on one another."""
        from jaxlogreg.plots.canvas import axes

        ax = axes(ax)
        for index, (run, path) in enumerate(zip(self.runs, self.paths, strict=True)):
            name = f"Newton, {run.derivatives}" if run.solver == "newton" else "gradient descent"
            kind = index % (len(ROUTES) + 1)
            line = ("o", "x", "+", "")[kind] + ("-" if run.dtype == "float64" else "--")
            label = f"{name}, {run.dtype}, {run.device}"
            ax.plot(np.maximum(path, _EXACT), line, color=f"C{kind}", fillstyle="none", label=label)
        if max(map(len, self.paths)) > _LONG_PATH:
            ax.set_xscale("symlog", linthresh=10)
        ax.set(xlabel="step", ylabel="relative error", yscale="log", xlim=(0, None))
        ax.legend(fontsize="small", loc="lower right")
        return ax

    def __repr__(self) -> str:
        specs = {"error": ".1e", "compile_s": ".2f", "run_s": ".2g"}
        formats = [specs.get(name, "") for name in Run._fields]
        return table(Run._fields, (list(map(format, run, formats)) for run in self.runs))


def compare(X: "Data | Formula", y: Data, **options: object) -> Comparison:
    """Fit from zero by each of Newton's routes and by gradient descent, and time each.

    Takes (X, y) or (formula, data), with `weights`, `offset`, `l2`, `intercept` and `event`.
    """
    varied = ("solver", "derivatives", "dtype", "device", "init", "firth", "loss", "cluster")
    data = refits.read(X, y, options, refused=varied)
    solvers = [("newton", route) for route in ROUTES] + [("gradient_descent", "rowwise")]
    devices, zero = dict.fromkeys([host(), jax.local_devices()[0]]), np.zeros(len(data.about.names))
    runs, paths, optimum = [], [], None
    for device, dtype, (solver, route) in product(devices, ("float64", "float32"), solvers):
        chosen = dict(options, solver=solver, derivatives=route, dtype=dtype, device=device)
        seconds = []
        for _ in range(_TIMED_CALLS):
            began = time.perf_counter()
            fit = refits.fit_once(data, chosen | {"init": zero})
            seconds.append(time.perf_counter() - began)
        optimum = optimum or fit
        if optimum.status != Status.CONVERGED:
            raise ValueError(f"there is no optimum to compare against. {trouble(optimum)}")
        fit, quickest = refits.fit_once(data, chosen | {"history": True}), min(seconds[1:])
        setting = solver, route, fit.about.dtype, device.device_kind
        ending = fit.status.name, float(_error(fit.coef, optimum)), fit.n_iter
        runs.append(Run(*setting, *ending, max(seconds[0] - quickest, 0), quickest))
        if fit.history:
            paths.append(_error(fit.history.coef, optimum))
    return Comparison(runs, paths)


def _error(coef: np.ndarray, optimum: Fit) -> np.ndarray:
    return (abs(coef - optimum.coef) / np.maximum(abs(optimum.coef), optimum.stderr)).max(-1)
