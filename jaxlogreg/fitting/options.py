"""Checks the options of `fit` and `fit_many` against each other, and fills in the defaults."""

import math
from functools import lru_cache
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.loop import TOLERANCE, Rules
from jaxlogreg.core.options import MOST_STEPS, FitOptions
from jaxlogreg.guards import alignment
from jaxlogreg.inputs.convert import per_fit
from jaxlogreg.inputs.model_info import Call, ModelInfo
from jaxlogreg.model.routes import ROUTES, Method
from jaxlogreg.model.snapshots import current_loss
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.runtime.scope import host, scope
from jaxlogreg.solver.callbacks import OwnDerivatives

_FEWEST_STEPS_FOR_A_SHORTCUT = 25
_PLAIN = {str, int, float, bool, type(None), type(logistic_loss)}


def read_options(
    about: ModelInfo, size: int | None, l2: Any, init: Any, **options: Any
) -> tuple[FitOptions, np.ndarray, np.ndarray | None]:
    """The plan, and `l2` and `init` with a leading axis. `size` is None for a single fit."""
    l2 = per_fit("l2", l2, size, ())
    if init is not None:
        init = alignment.in_order("init", init, about.names, about.named)
        init = per_fit("init", init, size, (len(about.names),))
    given = {"penalised": bool(np.count_nonzero(l2)), "started": init is not None}
    return make_plan(intercept=about.intercept, **given, **options), l2, init


def make_plan(**options: Any) -> FitOptions:
    """The plan for these options. Plain ones are remembered, as a small fit feels the checks."""
    if options.get("loss", logistic_loss) is not logistic_loss:
        with scope():
            options["loss"] = current_loss(options["loss"], float)
    plain = _PLAIN.issuperset(map(type, options.values()))
    return (_remembered if plain else _checked)(**options)


def _checked(
    *,
    intercept: bool = True,
    penalised: bool = False,
    firth: bool = False,
    loss: Loss = logistic_loss,
    solver: str = "newton",
    derivatives: Any = "rowwise",
    learning_rate: float | None = None,
    optimizer: Any = None,
    started: bool = False,
    max_iter: int | None = None,
    tol: float | None = None,
    line_search: bool = True,
    history: bool = False,
    cov: str = "classical",
    weight_kind: str | None = None,
    clustered: bool = False,
    has_offset: bool = False,
    dtype: Any = "float64",
    device: jax.Device | None = None,
    **unknown: Any,
) -> FitOptions:
    """`penalised`, `started`, `clustered` and `has_offset` say which arrays were given."""
    if unknown:
        raise TypeError(f"{next(iter(unknown))!r} is not an option of fit")
    dtype = np.dtype(dtype)
    _require(dtype.name in TOLERANCE, 'dtype must be "float64" or "float32"')
    _require(
        solver in ("newton", "gradient_descent"),
        f'solver must be "newton" or "gradient_descent", not {solver!r}',
    )
    _require(cov in ("classical", "robust"), f'cov must be "classical" or "robust", not {cov!r}')
    _require(
        weight_kind in (None, "counts", "sampling"),
        f'weight_kind must be "counts" or "sampling", not {weight_kind!r}',
    )
    for name, flag in (("firth", firth), ("line_search", line_search), ("history", history)):
        _require(flag in (True, False), f"{name} must be True or False, not {flag!r}")
    own = (
        isinstance(derivatives, tuple | list)
        and len(derivatives) == 2
        and all(map(callable, derivatives))
    )
    _require(
        own or derivatives in ROUTES,
        f"derivatives must be one of {ROUTES} or a pair of functions (gradient, hessian)",
    )
    _require(
        max_iter is None or (isinstance(max_iter, Integral) and max_iter >= 0),
        "max_iter must be a whole number, at least 0",
    )
    for name, value in (("tol", tol), ("learning_rate", learning_rate)):
        _require(
            value is None or (isinstance(value, Real) and 0 < value < math.inf),
            f"{name} must be a positive number",
        )

    descent, custom, rowwise = (
        solver == "gradient_descent",
        loss is not logistic_loss,
        derivatives == "rowwise",
    )
    stepped = learning_rate is not None or optimizer is not None
    _require(descent or not stepped, 'learning_rate and optimizer need solver="gradient_descent"')
    _require(
        learning_rate is None or optimizer is None, "give learning_rate or optimizer, not both"
    )
    _require(
        optimizer is None or hasattr(optimizer, "update"),
        "optimizer must be an optax optimizer, such as optax.adam(0.1)",
    )
    _require(
        not descent or (rowwise and line_search),
        'derivatives and line_search belong to solver="newton"',
    )
    _require(
        not custom or rowwise or own,
        f"derivatives={derivatives!r} is for the logistic loss, so it cannot be used with loss",
    )
    if firth:
        _require(not penalised, "firth cannot be combined with l2: each is a penalty of its own")
        _require(
            not custom, "firth cannot be combined with loss: its penalty is the logistic model's"
        )
        _require(not descent and rowwise, "firth needs the default solver and derivatives")
        _require(cov == "classical" and not clustered, "firth has no robust or cluster errors")
        _require(
            weight_kind != "sampling", "firth has no robust errors, which sampling weights need"
        )

    iterate: Any = OwnDerivatives(*derivatives) if own else None
    if descent:
        from jaxlogreg.solver.descent import GradientDescent  # optax takes a while to import

        stops_early = learning_rate is None or tol is not None
        iterate = GradientDescent(learning_rate, optimizer, stops_early, device or host())
    if max_iter is None:
        max_iter = 100 if own else 10_000 if descent and learning_rate is None else MOST_STEPS
    default_tol = TOLERANCE[dtype.name]
    if iterate:
        default_tol = max(default_tol, 1e-6)
    plain = rowwise and line_search and not (history or started or custom or firth or descent)
    return FitOptions(
        intercept=bool(intercept),
        method=Method(
            loss, "rowwise" if own else derivatives, bool(firth), 0, Rules(bool(line_search))
        ),
        dtype=dtype,
        # Only a step that moves every logit by less than one proves that an optimum exists.
        tol=min(tol or default_tol, 0.5),
        careful_tol=min(tol or TOLERANCE["float64"], 0.5),
        max_iter=int(max_iter),
        has_offset=has_offset,
        history=bool(history),
        shortcut=plain and max_iter >= _FEWEST_STEPS_FOR_A_SHORTCUT,
        solver="gradient descent" if descent else "your own derivatives" if own else "newton",
        iterate=iterate,
        cov="cluster" if clustered else "robust" if weight_kind == "sampling" else cov,
        weight_kind=weight_kind,
        null_fit=has_offset or custom or not intercept,
    )


_remembered = lru_cache(256, typed=True)(_checked)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def describe(
    about: ModelInfo, plan: FitOptions, device: str, has_weights: bool, in_memory: bool = True
) -> ModelInfo:
    """`about`, with what the options say of the model."""
    method = plan.method
    plain = plan.logistic and plan.iterate is None and method.route == "rowwise"
    allows_firth = plain and in_memory and plan.cov == "classical" and device == "cpu"
    return about._replace(
        has_offset=plan.has_offset,
        has_weights=has_weights,
        weight_kind=plan.weight_kind,
        loss=method.loss,
        firth=method.firth,
        cov=plan.cov,
        dtype=plan.dtype.type.__name__,
        result_dtype=plan.dtype.type.__name__,
        device=device,
        call=Call(plan.solver, plan.max_iter, method.rules.line_search, allows_firth),
    )
