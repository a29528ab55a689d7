"""From a source to finished estimates: one quick run for all fits, and more for those in doubt."""

from functools import partial

import numpy as np

from jaxlogreg.core.loop import StopReason
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Estimates, Paths, Progress, Start
from jaxlogreg.core.sums import Method
from jaxlogreg.core.thresholds import MOST_STEPS
from jaxlogreg.model.penalties import Ridge, ridge_hessian, ridge_strengths
from jaxlogreg.runtime.workers import interruptibly
from jaxlogreg.solver.degenerate import solve_degenerate
from jaxlogreg.solver.driver import run_loop, run_recorded
from jaxlogreg.solver.sandwich import sandwich
from jaxlogreg.sources import Source
from jaxlogreg.status import Status, verdict

_ROUGH_SWEEPS = 8  # at most; an ordinary fit needs three or four
_NULL_TOL = 1e-6  # the null fit's log-likelihood is off by only the square of this
# From this many columns, one factorisation can outlast a user's patience with Ctrl-C.
_SLOW_TO_FACTORISE = 1000


@np.errstate(all="ignore")  # bad datasets turn into NaN on purpose, and leave with a status
def solve(
    source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None
) -> Estimates:
    """Fit every dataset of the source. `l2` is (1 or B,) and `init` is (1 or B, d)."""
    out: Estimates
    if options.iterate is not None:
        out = _judge(source, options, l2, options.iterate(source, options, l2, init))
    elif source.width >= _SLOW_TO_FACTORISE and source.any_thread:
        out = interruptibly(partial(_find_optima, source, options, l2, init))
    else:
        out = _find_optima(source, options, l2, init)
    if options.cov != "classical":
        for fits in source.portions(np.arange(source.size)):
            sandwich(source.take(fits), options, part := out.take(fits))
            out.put(fits, part)
    if options.null_fit:
        out.null_loglik[:] = _null_loglik(source.without_features(), options, init)
    return out


def _find_optima(
    source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None
) -> Progress:
    """Newton on centred columns. Its result stands only where the test passed."""
    first = options
    if options.method.penalty.needs_all_rows:
        # Such a penalty needs independent columns, so this run only checks the values.
        first = options._replace(method=Method(), max_iter=0)
    paths: Paths | None = [[] for _ in range(source.size)] if options.history else None
    out = run_recorded(source, first, _start(source, first, l2, init), None, paths)
    if not np.count_nonzero(out.status):
        return out
    for fits in source.portions(np.flatnonzero(out.status)):
        part, rows = out.take(fits), source.take(fits)
        _resume(rows, options, part)
        if len(doubtful := np.flatnonzero(part.status == Status.NOT_CONVERGED)):
            solve_degenerate(rows.take(doubtful), options, open_fits := part.take(doubtful))
            part.put(doubtful, open_fits)
        part.mask_invalid()
        out.put(fits, part)
    return out


def _start(source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None) -> Start:
    start = Start(
        options.tol,
        max_iter=min(options.max_iter, source.steps_before_doubt),
        rough_sweeps=_ROUGH_SWEEPS * options.warm_start,
        stragglers=source.stragglers,
        from_null=options.warm_start and options.intercept,
        coef=0 if init is None else init,
    )
    if not np.count_nonzero(l2):
        return start
    strengths = ridge_strengths(l2, options.intercept + source.width, options.intercept)
    return start._replace(l2=l2, ridge=ridge_hessian(strengths))


def _resume(source: Source, options: FitOptions, out: Progress) -> None:
    """Finish the stragglers. Restart a fit whose warm start left J above log 2, a coin toss."""
    astray = ~(out.cost <= np.log(2)) & options.warm_start
    running = out.stop_reason == StopReason.RUNNING
    if len(again := np.flatnonzero((astray | running) & (out.status != Status.INVALID))):
        start = _start(source, options, out.l2, np.where(astray[:, None], 0, out.coef))
        start = start._replace(rough_sweeps=0, stragglers=0, n_iter=np.where(astray, 0, out.n_iter))
        start = start._replace(from_null=astray & options.intercept)
        out.put(again, run_loop(source.take(again), options, start.take(again)))


def _plain_newton(options: FitOptions, tol: float, max_iter: int) -> FitOptions:
    """Our default steps on the same family, whatever else was asked for."""
    intercept, method, dtype = options.intercept, Method(options.method.family), options.dtype
    return FitOptions(intercept, method, dtype, tol, tol, max_iter, options.has_offset)


def _null_loglik(source: Source, options: FitOptions, init: np.ndarray | None) -> np.ndarray:
    """Of the fit of only the offset and, if the model has one, the intercept."""
    null = _plain_newton(options, _NULL_TOL, MOST_STEPS)
    null = null._replace(intercept=True, dtype=np.dtype(float))
    if not options.intercept:
        return run_loop(source, null, Start(null.tol, max_iter=0)).loglik
    if options.method.family.link:
        return _find_optima(source, null._replace(warm_start=True), np.zeros(1), None).loglik
    # A user's loss need not be defined at zero, but the user's own start suits it.
    out = _find_optima(source, null, np.zeros(1), None if init is None else init[:, :1])
    return np.where(np.isfinite(out.cost), out.loglik, np.nan)


def _judge(source: Source, options: FitOptions, l2: np.ndarray, last: Estimates) -> Estimates:
    """Give another algorithm's last iterates their status: does our step from there pass?"""
    coef = last.finite_part
    finite = np.isfinite(coef).all(1)
    ours = _plain_newton(options, options.tol, max_iter=1)
    out = _find_optima(source, ours, l2, np.where(finite[:, None], coef, 0))
    out.status[:] = verdict(out.status != Status.INVALID, finite & (out.status == Status.CONVERGED))
    out.coef[:] = out.finite_part[:] = coef
    out.direction[:] = out.aliased[:] = out.promoted[:] = 0
    out.null_space = None
    out.cost[:], out.n_iter[:], out.history = last.cost, last.n_iter, last.history
    ridge = Ridge(ridge_hessian(ridge_strengths(l2, out.d, options.intercept)).T)
    out.loglik[:] = (ridge.value(coef.T) - last.cost) * out.n_obs
    out.mask_invalid()
    return out
