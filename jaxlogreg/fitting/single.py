"""`fit`: one model, with its verdict."""

import warnings

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxlogreg.core.options import FitOptions
from jaxlogreg.fitting import placement
from jaxlogreg.fitting.defaults import DEFAULT, Request
from jaxlogreg.fitting.options import Derivatives, Given, describe, read_options
from jaxlogreg.hints import Column, Data, Formula
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.output.spelling import option
from jaxlogreg.results import advice
from jaxlogreg.results.fits import Fit, without_misnamed
from jaxlogreg.solver.solve import solve
from jaxlogreg.sources import InMemory, Source, Stacked
from jaxlogreg.status import FitWarning, Status


def fit(
    X: "Data | Formula",
    y: "Data | None" = None,
    weights: Column = None,
    offset: Column = None,
    *,
    data: "Data | None" = None,
    weight_kind: str | None = DEFAULT.weight_kind,
    intercept: bool = DEFAULT.intercept,
    l2: float = DEFAULT.l2,
    firth: bool = DEFAULT.firth,
    loss: Loss = logistic_loss,
    solver: str = DEFAULT.solver,
    derivatives: Derivatives = DEFAULT.derivatives,
    learning_rate: float | None = DEFAULT.learning_rate,
    optimizer: object = DEFAULT.optimizer,
    init: "ArrayLike | None" = None,
    max_iter: int | None = DEFAULT.max_iter,
    tol: float | None = DEFAULT.tol,
    line_search: bool = DEFAULT.line_search,
    history: bool = DEFAULT.history,
    cov: str = DEFAULT.cov,
    cluster: Column = None,
    event: object = None,
    dtype: DTypeLike = DEFAULT.dtype,
    device: placement.Choice = None,
) -> Fit:
    """Fit one logistic regression. Warns unless it converged; raises ValueError on invalid input.

    Args:
        X: an (n, p) array, a data frame, or a formula such as "admit ~ gre + C(rank)".
        y: n labels of any two values, or proportions in [0, 1]. After a formula, the data frame.
        weights: how much each row counts. With a data frame, it may name a column.
        offset: a known part of each row's logit. With a data frame, it may name a column.
        data: the data frame of a formula, if it is not passed second.
        weight_kind: "counts" of repeats, or "sampling" weights, which get sandwich errors. By
            default counts, unless one is not whole and errors are robust or clustered.
        intercept: add one, first in `coef` and `init`. It is never penalised.
        l2: adds ½ l2 Σθ² to the mean loss.
        firth: use Firth's penalty, whose estimates are finite even for separated data.
        loss: any row loss (z, y) -> scalar that JAX can differentiate twice.
        solver: "newton" or "gradient_descent".
        derivatives: "rowwise", "full" (jax.hessian of all of J), "analytic", or your own pair
            (gradient, hessian) of functions (theta, X, y), given X with its ones.
        learning_rate: plain descent on the raw coefficients, for exactly `max_iter` steps
            unless `tol` is given.
        optimizer: any optax optimizer, on the raw coefficients.
        init: the starting coefficients.
        max_iter: the most steps to take.
        tol: the fit has converged when a Newton step moves no logit by more than this.
        line_search: shorten a Newton step if J would rise.
        history: record J and the coefficients at every step.
        cov: "classical", or "robust" for HC0 errors.
        cluster: each row's cluster, for cluster errors. With a data frame, it may name a column.
        event: the value of y whose probability is modelled.
        dtype: "float64" or "float32", whatever the input's.
        device: "cpu", "gpu", a JAX device, or several to split the rows among.
    """
    steps = solver, derivatives, learning_rate, optimizer, max_iter, tol, line_search, history
    asked = Request(firth, *steps, cov, weight_kind, dtype, intercept, l2)  # in its fields' order
    devices = placement.resolve(device, X)
    with placement.together(devices) as agree:  # it does nothing within one process
        y = convert.second(y, data)
        rows = convert.dataset(X, y, weights, offset, cluster, event, intercept)
        given = Given(rows.offset is not None, cluster is not None, *devices[:1])
        options, penalty, init = read_options(rows.about, asked, loss, init, given)
        source, place = placement.one_source(rows, options, devices, chosen=device is not None)
        agree(rows.about, options, penalty, init)
    in_memory = isinstance(source, Stacked) or type(source) is InMemory
    about = describe(rows.about, options, place, rows.weights is not None, in_memory)
    return fit_source(source, options, penalty, init, about, rows.kept)


def fit_source(
    source: Source,
    options: FitOptions,
    l2: np.ndarray,
    init: np.ndarray | None,
    about: ModelInfo,
    kept: np.ndarray | None = None,
) -> Fit:
    """Fit, then raise or warn as the status asks, on behalf of the caller's caller."""
    result = Fit(without_misnamed(solve(source, options, l2, init), about), about)
    lacks_errors = options.cov != "classical" and result.lacks_errors.any()
    if result.status == Status.CONVERGED and not lacks_errors:
        return result
    if result.status == Status.INVALID:
        fault = placement.any_process(source, convert.first_fault(source, about.features, kept))
        raise ValueError(fault or convert.NO_WEIGHT)
    by_newton = None
    if options.iterate is not None and result.status == Status.NOT_CONVERGED:
        ours = read_options(about, DEFAULT, about.family.loss, given=Given(options.has_offset))[0]
        by_newton = Fit(solve(source, ours, l2, None), about._replace(cov="classical"))
    message = advice.trouble(result, by_newton)
    if about.intercept and _has_own_ones(source, result):
        without = option("fit_intercept" if about.call.estimator else "intercept", False)
        message += f" X has a constant column already: remove it, or pass {without}."
    warnings.warn(message, FitWarning, stacklevel=3)
    return result


def _has_own_ones(source: Source, result: Fit) -> np.bool | bool:
    if not (suspects := (result.estimates.aliased[0] & ~result.about.categorical)[1:]).any():
        return False
    return source.fold(lambda rows: (rows.X[0][:, suspects] == 1).all(0), np.logical_and).any()
