"""The options of `fit` and its siblings: their defaults, and their checks against each other."""

import math
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxlogreg.core.loop import Rules
from jaxlogreg.core.options import Algorithm, FitOptions
from jaxlogreg.core.sums import ROUTES, Method
from jaxlogreg.core.thresholds import LARGEST_TOL, MOST_STEPS, thresholds
from jaxlogreg.guards import alignment
from jaxlogreg.inputs.convert import per_fit
from jaxlogreg.inputs.model_info import Call, ModelInfo
from jaxlogreg.model.families import Family, family_of
from jaxlogreg.model.penalties import FIRTH, Penalty
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.runtime.scope import host
from jaxlogreg.solver.callbacks import OwnDerivatives

if TYPE_CHECKING:
    import optax

Derivatives = str | tuple[Callable, Callable]

_FEWEST_STEPS_FOR_A_WARM_START = 25  # a smaller max_iter is taken as a wish to see true steps
_MOST_OWN_STEPS = 100  # a user's formula that needs more is wrong
_MOST_DESCENT_STEPS = 10_000
_TOL_OF_OTHERS = 1e-6  # for algorithms that converge only linearly, or may be in float32
_PLAIN = {str, int, float, bool, type(None)}


class Request(NamedTuple):
    """The options as they were asked for. `fit` explains them."""

    intercept: bool = True
    l2: float = 0.0
    firth: bool = False
    loss: Loss = logistic_loss
    solver: str = "newton"
    derivatives: Any = "rowwise"
    learning_rate: float | None = None
    optimizer: "optax.GradientTransformation | None" = None
    max_iter: int | None = None
    tol: float | None = None
    line_search: bool = True
    history: bool = False
    cov: str = "classical"
    weight_kind: str | None = None
    dtype: DTypeLike = "float64"


DEFAULT = Request()


class Given(NamedTuple):
    """What the arrays of a call say about its options."""

    penalised: bool
    started: bool
    clustered: bool
    has_offset: bool
    device: jax.Device | None


def read_options(
    about: ModelInfo,
    size: int | None,
    l2: ArrayLike,
    init: "ArrayLike | None",
    clustered: bool = False,
    has_offset: bool = False,
    device: jax.Device | None = None,
    loss: Loss = DEFAULT.loss,
    **asked: object,
) -> tuple[FitOptions, np.ndarray, np.ndarray | None]:
    """The checked options, and `l2` and `init` with a leading axis. One fit has no `size`."""
    l2 = per_fit("l2", l2, size, ())
    if init is not None:
        init = alignment.in_order("init", init, about.names, about.named)
        init = per_fit("init", init, size, (len(about.names),))
    given = Given(bool(np.count_nonzero(l2)), init is not None, clustered, has_offset, device)
    # Plain options are remembered, since a small fit would feel the checks.
    check = _remembered if _PLAIN.issuperset(map(type, asked.values())) else _checked
    return check(family_of(loss), given, intercept=about.intercept, **asked), l2, init


def _checked(family: Family, given: Given, **options: Any) -> FitOptions:
    if unknown := [name for name in options if name not in Request._fields]:
        raise TypeError(f"{unknown[0]!r} is not an option of fit")
    asked = Request(**options)
    _check_each(asked)
    own, descent = not isinstance(asked.derivatives, str), asked.solver == "gradient_descent"
    _check_together(asked, family, given, own, descent)

    dtype, rowwise = np.dtype(asked.dtype), asked.derivatives == "rowwise"
    algorithm, max_iter, tol = Algorithm.NEWTON, MOST_STEPS, thresholds(dtype).tol
    iterate: Any = None
    if own:
        algorithm, max_iter = Algorithm.OWN_DERIVATIVES, _MOST_OWN_STEPS
        iterate = OwnDerivatives(*asked.derivatives)
    elif descent:
        from jaxlogreg.solver.descent import GradientDescent  # optax takes a while to import

        rate, algorithm = asked.learning_rate, Algorithm.DESCENT
        max_iter = _MOST_DESCENT_STEPS if rate is None else MOST_STEPS
        stops_early = rate is None or asked.tol is not None
        iterate = GradientDescent(rate, asked.optimizer, stops_early, given.device or host())
    if iterate:
        tol = max(tol, _TOL_OF_OTHERS)
    if asked.max_iter is not None:
        max_iter = min(int(asked.max_iter), np.iinfo(np.int32).max)
    true_steps = asked.history or given.started or not rowwise or not asked.line_search
    true_steps |= max_iter < _FEWEST_STEPS_FOR_A_WARM_START
    cov = "robust" if asked.weight_kind == "sampling" else asked.cov
    return FitOptions(
        intercept=bool(asked.intercept),
        method=Method(
            family,
            "rowwise" if own else asked.derivatives,
            FIRTH if asked.firth else Penalty(),
            Rules(bool(asked.line_search)),
        ),
        dtype=dtype,
        tol=min(asked.tol or tol, LARGEST_TOL),
        careful_tol=min(asked.tol or thresholds(np.dtype(float)).tol, LARGEST_TOL),
        max_iter=max_iter,
        has_offset=given.has_offset,
        history=bool(asked.history),
        warm_start=family.link is not None and not (true_steps or asked.firth or descent),
        algorithm=algorithm,
        iterate=iterate,
        cov="cluster" if given.clustered else cov,
        weight_kind=asked.weight_kind,
        null_fit=given.has_offset or family.link is None or not asked.intercept,
    )


_remembered = lru_cache(256, typed=True)(_checked)


def _check_each(asked: Request) -> None:
    _require(
        np.dtype(asked.dtype) in (np.float64, np.float32), 'dtype must be "float64" or "float32"'
    )
    for name, first, second in (
        ("solver", "newton", "gradient_descent"),
        ("cov", "classical", "robust"),
        ("weight_kind", "counts", "sampling"),
    ):
        value = getattr(asked, name)
        _require(
            value in (first, second, getattr(DEFAULT, name)),
            f'{name} must be "{first}" or "{second}", not {value!r}',
        )
    for name in ("firth", "line_search", "history"):
        flag = getattr(asked, name)
        _require(flag in (True, False), f"{name} must be True or False, not {flag!r}")
    for name in ("tol", "learning_rate"):
        value = getattr(asked, name)
        positive = value is None or (isinstance(value, Real) and 0 < float(value) < math.inf)
        _require(positive, f"{name} must be a positive number")
    pair = isinstance(asked.derivatives, tuple | list) and len(asked.derivatives) == 2
    _require(
        all(map(callable, asked.derivatives)) if pair else asked.derivatives in ROUTES,
        f"derivatives must be one of {ROUTES} or a pair of functions (gradient, hessian)",
    )
    _require(
        asked.max_iter is None or (isinstance(asked.max_iter, Integral) and asked.max_iter >= 0),
        "max_iter must be a whole number, at least 0",
    )
    _require(
        asked.optimizer is None or hasattr(asked.optimizer, "update"),
        "optimizer must be an optax optimizer, such as optax.adam(0.1)",
    )


def _check_together(asked: Request, family: Family, given: Given, own: bool, descent: bool) -> None:
    rowwise = asked.derivatives == "rowwise"
    rules = (asked.learning_rate is not None) + (asked.optimizer is not None)
    _require(descent or not rules, 'learning_rate and optimizer need solver="gradient_descent"')
    _require(rules < 2, "give learning_rate or optimizer, not both")
    _require(
        not descent or (rowwise and asked.line_search),
        'derivatives and line_search belong to solver="newton"',
    )
    _require(
        family.log_odds or rowwise or own,
        f"derivatives={asked.derivatives!r} is for the logistic loss, so it cannot be used with"
        " loss",
    )
    if not asked.firth:
        return
    _require(not given.penalised, "firth cannot be combined with l2: each is a penalty of its own")
    _require(
        family.log_odds, "firth cannot be combined with loss: its penalty is the logistic model's"
    )
    _require(not descent and rowwise, "firth needs the default solver and derivatives")
    _require(
        asked.cov == "classical" and not given.clustered, "firth has no robust or cluster errors"
    )
    _require(
        asked.weight_kind != "sampling", "firth has no robust errors, which sampling weights need"
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def describe(
    about: ModelInfo, options: FitOptions, device: str, has_weights: bool, in_memory: bool = True
) -> ModelInfo:
    """`about`, with what the options say of the model."""
    method = options.method
    plain = method.family.log_odds and options.iterate is None and method.route == "rowwise"
    allows_firth = plain and in_memory and options.cov == "classical" and device == "cpu"
    return about._replace(
        has_offset=options.has_offset,
        has_weights=has_weights,
        weight_kind=options.weight_kind,
        family=method.family,
        firth=method.penalty == FIRTH,
        cov=options.cov,
        dtype=options.dtype.type.__name__,
        result_dtype=options.dtype.type.__name__,
        device=device,
        call=Call(
            options.algorithm.value, options.max_iter, method.rules.line_search, allows_firth
        ),
    )
