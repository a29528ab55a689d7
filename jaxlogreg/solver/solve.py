"""From a source to finished estimates: a first look for all, and a second for those in doubt."""

from functools import partial

import numpy as np

from jaxlogreg.core.loop import RUNNING
from jaxlogreg.core.options import MOST_STEPS, FitOptions
from jaxlogreg.kernels.estimates import Estimates, Progress, Start
from jaxlogreg.model.routes import Method
from jaxlogreg.runtime.workers import interruptibly
from jaxlogreg.solver.degenerate import second_look
from jaxlogreg.solver.driver import advance
from jaxlogreg.solver.sandwich import sandwich
from jaxlogreg.sources.source import Source
from jaxlogreg.status import Status

_ROUGH_SWEEPS = 8
# From this many columns, one factorisation can outlast a user's patience with Ctrl-C.
_SLOW_TO_FACTORISE = 1000


@np.errstate(all="ignore")  # bad datasets turn into NaN on purpose, and leave with a status
def solve(
    source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None
) -> Estimates:
    """Fit every dataset of the source. `l2` is (1 or B,) and `init` is (1 or B, d)."""
    run = partial(options.iterate or newton, source, options, l2, init)
    slow = source.width >= _SLOW_TO_FACTORISE and source.any_thread and options.iterate is None
    out = interruptibly(run) if slow else run()
    if options.cov != "classical":
        for fits in source.portions(np.arange(source.size)):
            sandwich(source.take(fits), options, part := out.take(fits))
            out.put(fits, part)
    if options.null_fit:
        out.null_loglik[:] = _null_loglik(source.without_features(), options, init)
    return out


def _null_loglik(source: Source, options: FitOptions, init: np.ndarray | None) -> np.ndarray:
    """Of the fit of only the offset and, if the model has one, the intercept."""
    null = FitOptions(
        True,
        Method(options.method.loss),
        np.dtype(float),
        1e-6,
        1e-6,
        MOST_STEPS,
        options.has_offset,
    )
    if not options.intercept:
        return source.newton(null, Start.of(1, 1, null.tol, max_iter=0)).loglik
    if options.logistic:
        return newton(source, null._replace(shortcut=True), np.zeros(1), None).loglik
    # Another loss need not be defined at zero, but the user's own start suits it.
    out = newton(source, null, np.zeros(1), None if init is None else init[:, :1])
    return np.where(np.isfinite(out.cost), out.loglik, np.nan)


def newton(
    source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None
) -> Progress:
    """The first look is Newton on centred columns. It is trusted only where nothing is in doubt."""
    first = options._replace(method=Method(), max_iter=0) if options.method.firth else options
    paths: list | None = [[] for _ in range(source.size)] if options.history else None
    out = advance(source, first, _start(source, first, l2, init), None, paths)
    status = out.statuses()
    if not np.count_nonzero(status):
        return out
    for fits in source.portions(np.flatnonzero(status)):
        part, rows = out.take(fits), source.take(fits)
        _resume(rows, options, part)
        if len(doubtful := np.flatnonzero(part.status == Status.NOT_CONVERGED)):
            second_look(rows.take(doubtful), options, open_fits := part.take(doubtful))
            part.put(doubtful, open_fits)
        part.mask_invalid()
        out.put(fits, part)
    return out


def _start(source: Source, options: FitOptions, l2: np.ndarray, init: np.ndarray | None) -> Start:
    d, steps = options.intercept + source.width, min(options.max_iter, source.steps_before_doubt)
    size = len(l2) if init is None else max(len(l2), len(init))
    rough = _ROUGH_SWEEPS * options.shortcut
    start = Start.of(
        size,
        d,
        options.tol,
        steps,
        rough,
        source.stragglers,
        options.shortcut and options.intercept,
    )
    if init is not None:
        start.coef[:] = init
    if np.count_nonzero(l2):
        start.l2[:] = l2
        np.einsum("bjj->bj", start.penalty)[:, options.intercept :] = l2[:, None]
    return start


def _resume(source: Source, options: FitOptions, out: Progress) -> None:
    """Finish the stragglers, and restart any fit that rough steps left worse than a coin."""
    astray = ~(out.cost <= np.log(2)) & options.shortcut
    again = np.flatnonzero((astray | (out.stop_reason == RUNNING)) & (out.status != Status.INVALID))
    if len(again):
        start = _start(source, options, out.l2, np.where(astray[:, None], 0, out.coef))
        start.from_null[~astray], start.n_iter[:] = 0, np.where(astray, 0, out.n_iter)
        start.rough[:] = start.stragglers[:] = 0
        out.put(again, source.take(again).newton(options, start.take(again)))


def judge(source: Source, options: FitOptions, l2: np.ndarray, last: Estimates) -> Estimates:
    """Give another solver's last iterates their status: does our Newton step from there pass?"""
    ours = FitOptions(
        options.intercept,
        Method(options.method.loss),
        options.dtype,
        options.tol,
        options.tol,
        1,
        options.has_offset,
    )
    coef = last.finite_part
    finite = np.isfinite(coef).all(1)
    out = newton(source, ours, l2, np.where(finite[:, None], coef, 0))
    failed = ~finite | (out.status != Status.CONVERGED)
    out.status[failed] = np.maximum(out.status[failed], Status.NOT_CONVERGED)
    out.coef[:] = out.finite_part[:] = coef
    out.direction[:] = out.aliased[:] = out.promoted[:] = 0
    out.null_space = None
    out.cost[:], out.n_iter[:], out.history = last.cost, last.n_iter, last.history
    out.loglik[:] = (l2 * (coef[:, options.intercept :] ** 2).sum(1) / 2 - last.cost) * out.n_obs
    out.mask_invalid()
    return out
