"""Degenerate fits: those that are ill conditioned, rank deficient, separated or just slow.

The same loop runs in rounds, on orthogonalised columns. Between rounds we look for proof of
separation, set the separated rows aside, and orthogonalise again by the latest Hessian.
"""

import numpy as np

from jaxlogreg.core.directions import AbsoluteEigenvalues
from jaxlogreg.core.loop import StopReason
from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Progress, Start
from jaxlogreg.core.sums import Method, slope_error_scale, weighted
from jaxlogreg.core.thresholds import MOST_STEPS, STEPS_PER_ROUND
from jaxlogreg.model.families import Family, row_derivatives
from jaxlogreg.model.penalties import ridge_strengths
from jaxlogreg.solver import rank, separation
from jaxlogreg.solver.driver import run_loop, run_recorded
from jaxlogreg.sources import Rows, Source
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.status import Status, verdict

_MOST_ROUNDS = MOST_STEPS // STEPS_PER_ROUND
# After this many rounds without a step, a fit gets the solver for singular Hessians, then gives up.
_STALLED, _STUCK = 2, 4
_FAR = 1e5  # times its column's typical size, from which a value is a far outlier
# A fit that is still open by then gets its rounding error measured, and its pure levels counted.
_EASY_ROUNDS = 2
# Rounds that J need not fall in. A far outlier earns more: Newton moves its logit by one a step.
_IDLE = 4
_UNCHANGED = 1e-12  # a relative change in J that is only its rounding error
_FELT = 1e-9  # the relative error in a coefficient that is worth another pass to remove


def solve_degenerate(source: Source, options: FitOptions, out: Progress) -> None:
    """Carry on from the iterates in `out`, and write the verdicts there."""
    survey = rank.survey(source, options.intercept)
    out.status[:] = verdict(valid=survey.finite, reached=np.False_)
    options = options._replace(dtype=np.dtype(float), tol=options.careful_tol)
    fits = np.flatnonzero(survey.finite)
    if not len(fits):
        return
    out.promoted[:] = 1
    solver = DegenerateFitSolver(source, options, out, survey, fits)
    if out.aliased.any():
        out.null_space = rank.span_limits(source, options.intercept, solver.null, survey.scale)
    if options.has_offset and solver.can_separate:
        # Separation does not depend on an offset, and a wide one can hide it from the loop.
        plain, no_offset = Progress.blank(source.size, out.d), options._replace(has_offset=False)
        plain.l2[:], plain.n_obs[:] = out.l2, out.n_obs
        DegenerateFitSolver(source, no_offset, plain, survey, fits).run(fits)
        out.direction[:] = plain.direction
        if len(separated := np.flatnonzero(plain.direction.any(1))):
            solver.coef[separated] = solver.step[separated] = 0
            solver.drop_dependent_columns(separated)
    solver.run(fits)
    _share_out_redundant_columns(source, options.intercept, out, survey)


def _share_out_redundant_columns(
    source: Source, intercept: bool, out: Progress, survey: rank.Survey
) -> None:
    """Under L2, only the penalty divides an effect among columns that determine one another.

    In large units, the loop's rounding errors outweigh it. So move along the null space, which
    changes no logit, to where the penalty is least.
    """
    noise = np.finfo(float).eps * (survey.scale.max(1) * survey.outlier) ** 2
    drowned = (out.l2 > 0) & (noise > _FELT * out.l2)
    if not len(fits := np.flatnonzero(drowned & (out.status == Status.CONVERGED))):
        return
    _, null = rank.analyse(source.take(fits), intercept, np.zeros((len(fits), out.d), bool))
    for fit, vectors in zip(fits, null, strict=True):
        if (vectors := vectors[:, vectors.any(0)]).size:
            vectors /= abs(vectors[intercept:]).max(0)
            shift = np.linalg.lstsq(vectors[intercept:], out.coef[fit, intercept:])[0]
            out.coef[fit] = out.finite_part[fit] = out.coef[fit] - vectors @ shift


class DegenerateFitSolver:
    """The working state of B fits. Each method takes the indices of those still open."""

    def __init__(
        self,
        source: Source,
        options: FitOptions,
        out: Progress,
        survey: rank.Survey,
        fits: np.ndarray,
    ) -> None:
        self.source, self.options, self.out, self.survey = source, options, out, survey
        self.l2 = ridge_strengths(out.l2, out.d, options.intercept)
        self.coef, self.step = out.finite_part, out.step
        for values in (self.coef, self.step):
            values[~np.isfinite(values).all(1)] = 0
        size, d = self.l2.shape
        self.basis, self.null = np.zeros((2, size, d, d))
        self.steps = out.n_iter.copy()
        self.stalls, self.idle = np.zeros((2, size), int)
        self.done, self.rounds = np.zeros(size, bool), 0
        method = options.method
        self.can_separate = method.family.separable and not method.penalty.keeps_finite
        self.drop_dependent_columns(fits)
        out.aliased[fits] = self.null[fits].any(1)

    def run(self, fits: np.ndarray) -> None:
        for _ in range(_MOST_ROUNDS):
            if self.can_separate and self.rounds >= _EASY_ROUNDS:
                fits = self.set_aside_pure_levels(fits)
            if self.can_separate and len(fits):
                fits = self.set_aside_separated_rows(fits)
            if not len(fits) or not len(fits := self.iterate(fits)):
                break
        self.conclude()

    def set_aside_pure_levels(self, fits: np.ndarray) -> np.ndarray:
        """Rows near certainty can hide a separation from the loop, but not from counting.

        Returns the fits that still have rows to fit.
        """
        source, direction = self.source.take(fits), self.out.direction[fits]
        candidates = separation.pure_columns(source, self.options.intercept, direction)
        candidates[:, 0] /= self.survey.scale[fits]
        usable = self.basis[fits].any(1) & (self.l2[fits] == 0)
        found, complete = self._separate(fits, candidates * usable[:, None])
        self._nothing_left(fits[complete])
        if len(fresh := fits[found & ~complete]):
            self.coef[fresh] = self.step[fresh] = self.stalls[fresh] = self.idle[fresh] = 0
            self.drop_dependent_columns(fresh)
        return fits[~complete]

    def drop_dependent_columns(self, fits: np.ndarray) -> None:
        """Choose a basis for the rows that remain, and move the coefficients into it."""
        basis, null = self._dependence(fits, ~self.out.aliased[fits])
        # A rotation would spread a far outlier over every column. Only the Hessian can weigh it.
        unrotated = (basis.any(1) / self.survey.scale[fits])[:, None] * np.eye(self.out.d)
        far = self.survey.outlier[fits, None, None] > _FAR
        self.basis[fits] = np.where(far, unrotated, rank.whitened(self._centre(fits), basis).basis)
        self.null[fits] = null
        for values in (self.coef, self.step):
            values[fits] -= np.matvec(null, values[fits])

    def set_aside_separated_rows(self, fits: np.ndarray) -> np.ndarray:
        """Look for a direction that separates. Returns the fits that still have rows to fit."""
        free = self.l2[fits] == 0
        found, complete = self._separate(fits, (self.coef[fits] * free)[:, None])
        rest = fits[~complete & self.step[fits].any(1)]
        changed = fits[found & ~complete]
        if len(changed):
            self.drop_dependent_columns(changed)
        emptied = fits[complete]
        if len(rest):
            # A separating direction must lie in the null space of the rows that stay put.
            null = self._dependence(rest, self.basis[rest].any(1), self.step[rest])[1]
            guesses = np.stack([self.step[rest], self.coef[rest]], axis=1) @ null.mT
            hopeful = guesses.any((1, 2))
            if len(rest := rest[hopeful]):
                found, complete = self._separate(rest, guesses[hopeful])
                emptied = np.union1d(emptied, rest[complete])
                if len(changed := rest[found & ~complete]):
                    self.drop_dependent_columns(changed)
        self._nothing_left(emptied)
        return fits[~self.done[fits]]

    def iterate(self, fits: np.ndarray) -> np.ndarray:
        """One round of the loop. Returns the fits that need another."""
        out, source, options = self.out, self.source.take(fits), self._options(fits)
        direction, with_offset = out.direction[fits], options.has_offset
        coordinates = Coordinates(self._centre(fits), self.basis[fits], direction, with_offset)
        start = self._start(fits, source, coordinates)
        # The history, like the count of steps, ends where separation is named.
        whole = ~direction.any(1)
        paths = out.history and [out.history[f] if whole[k] else [] for k, f in enumerate(fits)]
        state = run_recorded(source, options, start, coordinates, paths)
        if options.method.penalty.needs_all_rows:
            _restate_firth(source, options, start, coordinates, state)
        settled = state.stop_reason == StopReason.PASSED
        if not options.method.rules.solver.needs_conditioning and settled.any():
            settled[settled] = np.linalg.eigvalsh(state.hessian[settled])[:, 0] > 0  # not a saddle

        flat = abs(state.cost / out.cost[fits] - 1) < _UNCHANGED
        self.idle[fits] = np.where(flat, self.idle[fits] + 1, 0)
        self.stalls[fits] = np.where(state.n_iter > start.n_iter, 0, self.stalls[fits] + 1)
        self.done[fits], self.steps[fits] = settled, state.n_iter
        # Far out, a change of basis can lose the iterate to rounding. Then the one before stands.
        lost = whole & ~settled & (state.cost - out.cost[fits] > abs(out.cost[fits]))
        lost &= bool(self.rounds) and options.method.rules.line_search
        for fit in fits[lost] if out.history else ():
            out.history[fit][out.n_iter[fit] :] = [np.r_[out.cost[fit], self.coef[fit]]]  # type: ignore[index]
        self.rounds, moved = self.rounds + 1, fits[~lost]
        self.coef[moved] = coordinates.to_user(state.coef)[~lost]
        self.step[fits] = np.nan_to_num(coordinates.to_user(state.step), posinf=0, neginf=0)
        out.cost[moved], out.loglik[moved] = state.cost[~lost], state.loglik[~lost]
        out.finite_cov[fits] = coordinates.covariance(state.finite_cov)
        out.n_iter[fits[whole & ~lost]] = state.n_iter[whole & ~lost]

        going = ~settled & ~lost & (state.n_iter < options.max_iter)
        going &= self.stalls[fits] < (_STUCK if options.method.rules.line_search else _STALLED)
        going &= self.idle[fits] < _IDLE + np.log(self.survey.outlier[fits]) / 5
        if len(fits := fits[going]):
            self.basis[fits] = rank.rewhiten(self.basis[fits], state.hessian[going])
        return fits

    def _options(self, fits: np.ndarray) -> FitOptions:
        """With the slower direction solver wherever the Hessian may be singular or indefinite."""
        options, method = self.options, self.options.method
        convex = method.family.convex and (method.penalty.convex or not self.rounds)
        if convex and (self.stalls[fits] < _STALLED).all():
            return options
        rules = method.rules._replace(solver=AbsoluteEigenvalues())
        return options._replace(method=method._replace(rules=rules))

    def _start(self, fits: np.ndarray, source: Source, coordinates: Coordinates) -> Start:
        steps, n_obs = self.steps[fits], self.out.n_obs[fits]
        start = Start(
            self.options.tol,
            max_iter=np.minimum(steps + STEPS_PER_ROUND, self.options.max_iter),
            n_iter=steps,
            n_obs=n_obs,
            coef=coordinates.from_user(self.coef[fits]),
            ridge=coordinates.ridge(self.l2[fits]),
        )
        if self.rounds < _EASY_ROUNDS:
            return start
        scale = _gradient_error_scale(source, coordinates, start.coef, self.options.method.family)
        return start._replace(gradient_error_scale=scale / n_obs[:, None])

    def conclude(self) -> None:
        out, done = self.out, self.done
        separated = out.direction.any(1)
        out.status[:] = verdict(self.survey.finite, done, separated, out.aliased.any(1))
        unbounded = self.null.any(2) & (separated & done)[:, None]
        # With one free direction, every way of separating is a multiple of the one that was found.
        proven = unbounded & (self.null.any(1).sum(1) == 1)[:, None]
        out.coef[:] = np.where(unbounded | (out.aliased & done[:, None]), np.nan, self.coef)
        out.coef[proven] = np.sign(out.direction[proven]) * np.inf
        # A proof of separation stands even if the other rows' fit did not finish. Then there are no
        # estimates, and no supremum either if that fit ran out of steps while J still fell.
        unfinished = separated & ~done
        out.coef[unfinished] = out.finite_cov[unfinished] = np.nan
        cut_short = unfinished & (self.steps >= self.options.max_iter) & (self.idle == 0)
        out.cost[cut_short] = out.loglik[cut_short] = np.nan

    def _nothing_left(self, fits: np.ndarray) -> None:
        """Every row is separated: J's infimum is zero, and only a penalty determines anything."""
        out, l2 = self.out, self.l2[fits]
        identity = np.eye(l2.shape[1])
        self.null[fits] = (~out.aliased[fits] & (l2 == 0))[:, None] * identity
        variances = np.where(l2 > 0, 1 / (l2 * out.n_obs[fits, None]), 0)
        out.finite_cov[fits] = variances[:, None] * identity
        self.coef[fits], out.cost[fits], out.loglik[fits], self.done[fits] = 0, 0, 0, True

    def _separate(self, fits: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Of like size, so that one direction is not lost in the rounding of another.
        size = abs(candidates * self.survey.scale[fits, None]).max(2, keepdims=True)
        candidates = candidates / np.where(size > 0, size, 1)
        found, self.out.direction[fits], complete = separation.separate(
            self.source.take(fits), self.options.intercept, self.out.direction[fits], candidates
        )
        return found, complete

    def _dependence(
        self, fits: np.ndarray, usable: np.ndarray, step: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        scale, direction = self.survey.scale[fits], self.out.direction[fits]
        source, penalised = self.source.take(fits), self.l2[fits] > 0
        R = rank.design_r_factor(source, self.options.intercept, scale, penalised, direction, step)
        return rank.dependence(R, scale, usable)

    def _centre(self, fits: np.ndarray) -> np.ndarray | None:
        return None if self.survey.centre is None else self.survey.centre[fits]


def _gradient_error_scale(
    source: Source, coordinates: Coordinates, theta: np.ndarray, family: Family
) -> np.ndarray:
    """The summed magnitudes of all that is rounded on the way to each entry of the gradient."""
    basis = coordinates.basis
    assert basis is not None

    def magnitudes(rows: Rows) -> np.ndarray:
        columns, weights = coordinates.centred(rows)
        rows = coordinates.rotate(rows)
        rotated, offset = rows.X.mT, 0 if rows.offset is None else rows.offset
        _, slope, curvature = row_derivatives(family, np.vecmat(theta, rotated) + offset, rows.y)
        if not family.accurate_everywhere:
            slope = np.maximum(abs(slope), 1)  # a subtraction may leave nothing of a small one
        by_row = weighted(weights, slope_error_scale(theta, rotated, offset, slope, curvature))
        return np.matvec(abs(basis.mT) @ abs(columns), by_row)

    return source.fold(magnitudes, np.add)


def _restate_firth(
    source: Source, options: FitOptions, start: Start, coordinates: Coordinates, state: Progress
) -> None:
    """Take the likelihood and covariance without the penalty, and J in the user's coordinates."""
    assert coordinates.basis is not None
    at_rest = start._replace(coef=state.coef, max_iter=start.n_iter)
    plain = run_loop(source, options._replace(method=Method()), at_rest, coordinates)
    state.loglik[:], state.finite_cov[:] = plain.loglik, plain.finite_cov
    # A change of basis scales the determinant of XᵀWX.
    scales = abs(coordinates.basis.diagonal(0, 1, 2))
    shifts = np.log(np.where(scales > 0, scales, 1)).sum(1) / start.n_obs
    state.cost[:] += shifts
    for path, first, shift in zip(state.history or [], start.n_iter, shifts, strict=False):
        for point in path[first:]:
            point[0] += shift
