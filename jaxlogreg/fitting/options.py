"""The options of `fit` and its siblings: checked against each other."""

import math
from collections.abc import Callable
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.core.loop import Rules
from jaxlogreg.core.options import Algorithm, FitOptions
from jaxlogreg.core.sums import ROUTES, Method
from jaxlogreg.core.thresholds import LARGEST_TOL, MOST_STEPS, thresholds
from jaxlogreg.fitting.defaults import DEFAULT, Request
from jaxlogreg.guards import alignment
from jaxlogreg.inputs.convert import per_fit
from jaxlogreg.inputs.model_info import Call, ModelInfo
from jaxlogreg.model.families import Family, family_of
from jaxlogreg.model.penalties import FIRTH, Penalty
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.runtime.scope import host
from jaxlogreg.solver.callbacks import OwnDerivatives

Derivatives = str | tuple[Callable, Callable]

_FEWEST_STEPS_FOR_A_WARM_START = 25  # a smaller max_iter is taken as a wish to see true steps
_MOST_OWN_STEPS = 100  # a user's formula that needs more is wrong
_MOST_DESCENT_STEPS = 10_000
_TOL_OF_OTHERS = 1e-6  # for algorithms that converge only linearly, or may be in float32
_CHOICES = {
    "solver": ("newton", "gradient_descent"),
    "cov": ("classical", "robust"),
    "weight_kind": ("counts", "sampling"),
}
_PLAIN = {str, int, float, bool, type(None)}


class Given(NamedTuple):
    """What the arrays of a call say about its options."""

    has_offset: bool = False
    clustered: bool = False
    device: jax.Device | None = None


def request(options: dict[str, Any]) -> tuple[Request, Loss]:
    """From the keywords of a call that passes `fit`'s options on."""
    if unknown := [name for name in options if name not in (*Request._fields, "loss")]:
        raise TypeError(f"{unknown[0]!r} is not an option of fit")
    loss = options.pop("loss", logistic_loss)
    return Request(**options), loss


def read_options(
    about: ModelInfo,
    asked: Request,
    loss: Loss = logistic_loss,
    init: ArrayLike | None = None,
    given: Given = Given(),  # noqa: B008
    size: int | None = None,
) -> tuple[FitOptions, np.ndarray, np.ndarray | None]:
    """The checked options, and `l2` and `init` with a leading axis. Only a batch has a `size`."""
    l2 = per_fit("l2", asked.l2, size, ())
    if init is not None:
        init = alignment.in_order("init", init, about.names, about.named)
        init = per_fit("init", init, size, (len(about.names),))
    values = asked._replace(intercept=about.intercept, l2=bool(np.count_nonzero(l2)))
    # Plain options are remembered, since a small fit would feel the checks.
    check = _remembered if _PLAIN.issuperset(map(type, values)) else _checked
    return check(family_of(loss), given, init is not None, *values), l2, init


def _checked(family: Family, given: Given, started: bool, *values: Any) -> FitOptions:
    """`values` are those of a `Request`, whose `l2` only says whether there is any."""
    asked = Request(*values)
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
    true_steps = asked.history or started or not rowwise or not asked.line_search
    true_steps |= max_iter < _FEWEST_STEPS_FOR_A_WARM_START
    route, penalty = "rowwise" if own else asked.derivatives, FIRTH if asked.firth else Penalty()
    cov = "robust" if asked.weight_kind == "sampling" else asked.cov
    return FitOptions(
        intercept=bool(asked.intercept),
        method=Method(family, route, penalty, Rules(bool(asked.line_search))),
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
    if np.dtype(asked.dtype) not in (np.float64, np.float32):
        raise ValueError('dtype must be "float64" or "float32"')
    for name, (first, second) in _CHOICES.items():
        if (value := getattr(asked, name)) not in (first, second, getattr(DEFAULT, name)):
            raise ValueError(f'{name} must be "{first}" or "{second}", not {value!r}')
    for name in ("firth", "line_search", "history"):
        if (flag := getattr(asked, name)) not in (True, False):
            raise ValueError(f"{name} must be True or False, not {flag!r}")
    for name in ("tol", "learning_rate"):
        value = getattr(asked, name)
        if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
            raise ValueError(f"{name} must be a positive number")
    pair = isinstance(asked.derivatives, tuple | list) and len(asked.derivatives) == 2
    if not (all(map(callable, asked.derivatives)) if pair else asked.derivatives in ROUTES):
        wanted = "a pair of functions (gradient, hessian)"
        raise ValueError(f"derivatives must be one of {ROUTES} or {wanted}")
    if (steps := asked.max_iter) is not None and not (isinstance(steps, Integral) and steps >= 0):
        raise ValueError("max_iter must be a whole number, at least 0")
    if asked.optimizer is not None and not hasattr(asked.optimizer, "update"):
        raise ValueError("optimizer must be an optax optimizer, such as optax.adam(0.1)")


def _check_together(asked: Request, family: Family, given: Given, own: bool, descent: bool) -> None:
    rowwise, custom = asked.derivatives == "rowwise", not family.log_odds
    newtons = not (rowwise and asked.line_search)
    rules = (asked.learning_rate is not None) + (asked.optimizer is not None)
    route = f"derivatives={asked.derivatives!r} is for the logistic loss"
    conflicts = {
        'learning_rate and optimizer need solver="gradient_descent"': rules and not descent,
        "give learning_rate or optimizer, not both": rules == 2,
        'derivatives and line_search belong to solver="newton"': descent and newtons,
        f"{route}, so it cannot be used with loss": custom and not (rowwise or own),
    }
    if asked.firth:
        sampled = asked.weight_kind == "sampling"
        conflicts |= {
            "firth cannot be combined with l2: each is a penalty of its own": asked.l2,
            "firth cannot be combined with loss: its penalty is the logistic model's": custom,
            "firth needs the default solver and derivatives": descent or not rowwise,
            "firth has no robust or cluster errors": asked.cov != "classical" or given.clustered,
            "firth has no robust errors, which sampling weights need": sampled,
        }
    for message in filter(conflicts.get, conflicts):
        raise ValueError(message)


def describe(
    about: ModelInfo, options: FitOptions, device: str, has_weights: bool, in_memory: bool = True
) -> ModelInfo:
    """`about`, with what the options say of the model."""
    method = options.method
    plain = method.family.log_odds and options.iterate is None and method.route == "rowwise"
    allows_firth = plain and in_memory and options.cov == "classical" and device == "cpu"
    call = Call(options.algorithm.value, options.max_iter, method.rules.line_search, allows_firth)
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
        call=call,
    )
