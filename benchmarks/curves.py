"""Suites that trace a curve: solvers over time, routes over columns, and growth with size."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import optax

import jaxlogreg as jlr
from benchmarks.data import reference, simulate
from benchmarks.fits import Settings
from benchmarks.measure import OURS, Contest


def _coef(
    settings: Settings, function: Callable[..., Any], *data: np.ndarray, **options: Any
) -> Callable[[], np.ndarray]:
    call = partial(
        function, *settings.place(*data), dtype=settings.dtype, device=settings.device, **options
    )
    return lambda: call().coef


def solvers(settings: Settings) -> Iterator[Contest]:
    """Each solver stopped after so many steps. Every time includes the verdict."""
    X, y = simulate((20_000, 20))
    choices: dict[str, dict[str, Any]] = {
        "Newton": {"init": np.zeros(21)},
        "gradient descent": {"solver": "gradient_descent"},
        "L-BFGS": {"solver": "gradient_descent", "optimizer": optax.lbfgs()},
    }
    for steps in (1, 2, 3, 4, 6, 12, 25, 50, 100, 200, 400):
        entrants = {
            name: _coef(settings, jlr.fit, X, y, max_iter=steps, **options)
            for name, options in choices.items()
        }
        yield Contest(f"20,000 × 20, at most {steps} steps", entrants, reference(X, y), x=steps)


def routes(settings: Settings) -> Iterator[Contest]:
    """All from zero, so that each route takes the same Newton steps."""
    for p in (4, 16, 64, 256):
        X, y = simulate((20_000, p))
        entrants = {
            route: _coef(settings, jlr.fit, X, y, derivatives=route, init=np.zeros(p + 1))
            for route in ("rowwise", "full", "analytic")
        }
        yield Contest(f"20,000 × {p}", entrants, reference(X, y), x=p)


def growth(settings: Settings) -> Iterator[Contest]:
    for n in (50_000, 500_000, 5_000_000):
        yield Contest(
            f"one fit, {n:,} × 20",
            {f"{OURS} fit": _coef(settings, jlr.fit, *simulate((n, 20)))},
            x=n,
        )
    for fits in (5_000, 50_000, 500_000):
        entrants = {f"{OURS} fit_many": _coef(settings, jlr.fit_many, *simulate((fits, 80, 2)))}
        yield Contest(f"{fits:,} × 80 × 3", entrants, x=fits * 80)
