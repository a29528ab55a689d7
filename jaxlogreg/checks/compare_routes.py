"""`compare`: one dataset through every derivative route, solver, precision and device."""

import time
from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.sums import ROUTES
from jaxlogreg.inference import common
from jaxlogreg.output.text import table
from jaxlogreg.results.advice import trouble
from jaxlogreg.results.fits import Fit
from jaxlogreg.runtime.scope import host
from jaxlogreg.status import Status

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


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

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.runs)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Error against steps. The three Newton routes should lie on one another."""
        from jaxlogreg.plots.canvas import axes

        ax = axes(ax)
        for index, (run, path) in enumerate(zip(self.runs, self.paths, strict=True)):
            name = f"Newton, {run.derivatives}" if run.solver == "newton" else "gradient descent"
            kind = index % (len(ROUTES) + 1)
            style: Any = {
                "color": f"C{kind}",
                "marker": ("o", "x", "+", "")[kind],
                "fillstyle": "none",
            }
            ax.plot(
                np.maximum(path, 1e-17),
                "-" if run.dtype == "float64" else "--",
                label=f"{name}, {run.dtype}, {run.device}",
                **style,
            )
        if max(map(len, self.paths)) > 60:
            ax.set_xscale("symlog", linthresh=10)
        ax.set(xlabel="step", ylabel="relative error", yscale="log", xlim=(0, None))
        ax.legend(fontsize="small", loc="lower right")
        return ax

    def __repr__(self) -> str:
        rows = (
            [
                *run[:5],
                f"{run.error:.1e}",
                str(run.steps),
                f"{run.compile_s:.2f}",
                f"{run.run_s:.2g}",
            ]
            for run in self.runs
        )
        return table(Run._fields, rows)


def compare(X: Any, y: Any, **options: Any) -> Comparison:
    """Fit from zero by each of Newton's routes and by gradient descent, and time each.

    Takes (X, y) or (formula, data), with `weights`, `offset`, `l2`, `intercept` and `event`.
    """
    varied = ("solver", "derivatives", "dtype", "device", "init", "firth", "loss", "cluster")
    data = common.read(X, y, options, refused=varied)
    solvers = [("newton", route) for route in ROUTES] + [("gradient_descent", "rowwise")]
    settings, timings = [], []
    fits: list[Fit] = []
    for device, dtype, (solver, route) in product(
        dict.fromkeys([host(), jax.local_devices()[0]]), ("float64", "float32"), solvers
    ):
        chosen = options | {
            "solver": solver,
            "derivatives": route,
            "dtype": dtype,
            "device": device,
        }
        seconds = []
        for _ in range(4):
            began = time.perf_counter()
            fit = common.fit_once(data, chosen | {"init": np.zeros(len(data.about.names))})
            seconds.append(time.perf_counter() - began)
        if not fits:
            optimum = fit
            if fit.status != Status.CONVERGED:
                raise ValueError(f"there is no optimum to compare against. {trouble(fit)}")
        timings.append((max(seconds[0] - min(seconds[1:]), 0), min(seconds[1:])))
        fits.append(common.fit_once(data, chosen | {"history": True}))
        settings.append((solver, route, fits[-1].about.dtype, device.device_kind))

    def error(coef: np.ndarray) -> np.ndarray:
        return (abs(coef - optimum.coef) / np.maximum(abs(optimum.coef), optimum.stderr)).max(-1)

    runs = [
        Run(*setting, fit.status.name, float(error(fit.coef)), fit.n_iter, *timing)
        for setting, timing, fit in zip(settings, timings, fits, strict=True)
    ]
    return Comparison(runs, [error(fit.history.coef) for fit in fits if fit.history])
