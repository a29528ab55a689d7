"""The careful path, for fits that are ill conditioned, rank deficient, separated or just slow.

It runs the same loop in rounds, on orthogonalised columns. Between rounds it looks for proof of
separation, sets the separated rows aside, and orthogonalises again by the latest Hessian.
"""

import numpy as np

from jaxlogreg.core import inverse
from jaxlogreg.core.loop import SETTLED
from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels.estimates import Progress, Start
from jaxlogreg.model.routes import Method
from jaxlogreg.solver import geometry, span
from jaxlogreg.solver.driver import advance
from jaxlogreg.solver.rowwise import gradient_terms
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.source import Source
from jaxlogreg.status import Status

_STEPS_PER_ROUND = 10
_MOST_ROUNDS = 100
# After this many rounds without a step, a fit gets the solver for singular Hessians, then gives up.
_STALLED, _STUCK = 2, 4
_FAR = 1e5  # times its column's typical size, from which a value is a far outlier
# A fit that is still open by then gets its rounding error measured, and its pure levels counted.
_EASY_ROUNDS = 2
# Rounds that J need not fall in. A far outlier earns more: Newton moves its logit by one a step.
_IDLE = 4
_FELT = 1e-9  # the relative error in a coefficient that is worth another pass to remove


def second_look(source: Source, options: FitOptions, out: Progress) -> None:
    """Carry on from the iterates in `out`, and write the verdicts there."""
    survey = geometry.survey(source, options.intercept)
    out.status[:] = np.where(survey.finite, Status.NOT_CONVERGED, Status.INVALID)
    options = options._replace(dtype=np.dtype(float), tol=options.careful_tol)
    fits = np.flatnonzero(survey.finite)
    if not len(fits):
        return
    out.promoted[:] = 1
    look = _Look(source, options, out, survey, fits)
    if out.aliased.any():
        out.null_space = span.null_space(source, options.intercept, look.null, survey.scale)
    if options.has_offset and look.can_separate:
        # Separation does not depend on an offset, and a wide one can hide it from the loop.
        bare = Progress.blank(source.size, out.d)
        bare.l2[:], bare.n_obs[:] = out.l2, out.n_obs
        _Look(source, options._replace(has_offset=False), bare, survey, fits).run(fits)
        out.direction[:] = bare.direction
        if len(separated := np.flatnonzero(bare.direction.any(1))):
            look.coef[separated] = look.step[separated] = 0
            look.drop_dependent_columns(separated)
    look.run(fits)
    _share_out_redundant_columns(source, options.intercept, out, survey)


def _share_out_redundant_columns(
    source: Source, intercept: bool, out: Progress, survey: geometry.Survey
) -> None:
    """Under L2, only the penalty divides an effect among columns that determine one another.

    In large units, the loop's rounding errors outweigh it. So move along the null space, which
    changes no logit, to where the penalty is least.
    """
    noise = np.finfo(float).eps * (survey.scale.max(1) * survey.outlier) ** 2
    drowned = (out.l2 > 0) & (noise > _FELT * out.l2)
    if not len(fits := np.flatnonzero(drowned & (out.status == Status.CONVERGED))):
        return
    _, null = geometry.analyse(source.take(fits), intercept, np.zeros((len(fits), out.d), bool))
    for fit, vectors in zip(fits, null, strict=True):
        if (vectors := vectors[:, vectors.any(0)]).size:
            vectors /= abs(vectors[intercept:]).max(0)
            shift = np.linalg.lstsq(vectors[intercept:], out.coef[fit, intercept:])[0]
            out.coef[fit] = out.finite_part[fit] = out.coef[fit] - vectors @ shift


class _Look:
    """The working state of B fits. Each method takes the indices of those still open."""

    def __init__(
        self,
        source: Source,
        options: FitOptions,
        out: Progress,
        survey: geometry.Survey,
        fits: np.ndarray,
    ) -> None:
        self.source, self.options, self.out, self.survey = source, options, out, survey
        self.l2 = out.l2[:, None] * (np.arange(out.d) >= options.intercept)
        self.coef, self.step = out.finite_part, out.step
        for values in (self.coef, self.step):
            values[~np.isfinite(values).all(1)] = 0
        size, d = self.l2.shape
        self.basis, self.null = np.zeros((2, size, d, d))
        self.steps = out.n_iter.copy()
        self.stalls, self.idle = np.zeros((2, size), int)
        self.done, self.rounds = np.zeros(size, bool), 0
        self.can_separate = options.logistic and not options.method.firth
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
        candidates = geometry.pure_columns(source, self.options.intercept, direction)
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
        basis, null = self._dependence(fits, self.out.aliased[fits] == 0)
        # A rotation would spread a far outlier over every column. Only the Hessian can weigh it.
        unrotated = (basis.any(1) / self.survey.scale[fits])[:, None] * np.eye(self.out.d)
        far = self.survey.outlier[fits, None, None] > _FAR
        self.basis[fits] = np.where(
            far, unrotated, geometry.whitened(self._centre(fits), basis).basis
        )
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
        out, source, options = self.out, self.source.take(fits), self._plan(fits)
        coordinates = Coordinates(
            self._centre(fits), self.basis[fits], out.direction[fits], options.has_offset
        )
        start = self._start(fits, source, coordinates)
        # The history, like the count of steps, ends where separation is named.
        whole = ~out.direction[fits].any(1)
        paths = out.history and [
            out.history[f] if w else [] for f, w in zip(fits, whole, strict=True)
        ]
        state = advance(source, options, start, coordinates, paths)
        if options.method.firth:
            _restate_firth(source, options, start, coordinates, state)
        settled = state.stop_reason == SETTLED
        if options.method.rules.invert is inverse.absolute and settled.any():
            settled[settled] = np.linalg.eigvalsh(state.hessian[settled])[:, 0] > 0  # not a saddle

        flat = abs(state.cost / out.cost[fits] - 1) < 1e-12
        self.idle[fits] = np.where(flat, self.idle[fits] + 1, 0)
        self.stalls[fits] = np.where(state.n_iter > start.n_iter, 0, self.stalls[fits] + 1)
        self.rounds += 1
        self.done[fits], self.steps[fits] = settled, state.n_iter
        self.coef[fits] = coordinates.to_user(state.coef)
        self.step[fits] = np.nan_to_num(coordinates.to_user(state.step), posinf=0, neginf=0)
        out.cost[fits], out.loglik[fits] = state.cost, state.loglik
        out.finite_cov[fits] = coordinates.covariance(state.finite_cov)
        out.n_iter[fits[whole]] = state.n_iter[whole]

        going = ~settled & (state.n_iter < options.max_iter)
        going &= self.stalls[fits] < (_STUCK if options.method.rules.line_search else _STALLED)
        going &= self.idle[fits] < _IDLE + np.log(self.survey.outlier[fits]) / 5
        if len(fits := fits[going]):
            self.basis[fits] = geometry.rewhiten(self.basis[fits], state.hessian[going])
        return fits

    def _plan(self, fits: np.ndarray) -> FitOptions:
        """With the slower inverse wherever the Hessian may be singular or indefinite."""
        options, method = self.options, self.options.method
        convex = options.logistic and not (method.firth and self.rounds)
        if convex and (self.stalls[fits] < _STALLED).all():
            return options
        rules = method.rules._replace(invert=inverse.absolute)
        return options._replace(method=method._replace(rules=rules))

    def _start(self, fits: np.ndarray, source: Source, coordinates: Coordinates) -> Start:
        start = Start.of(len(fits), self.out.d, self.options.tol, 0)
        start.coef[:] = coordinates.from_user(self.coef[fits])
        start.penalty[:] = coordinates.penalty(self.l2[fits])
        start.n_obs[:], start.n_iter[:] = self.out.n_obs[fits], self.steps[fits]
        start.max_iter[:] = np.minimum(start.n_iter + _STEPS_PER_ROUND, self.options.max_iter)
        if self.rounds >= _EASY_ROUNDS:
            terms = gradient_terms(source, coordinates, start.coef, self.options.method.loss)
            start.terms[:] = terms / start.n_obs[:, None]
        return start

    def conclude(self) -> None:
        out, done = self.out, self.done
        separated = out.direction.any(1)
        out.status[done | separated] = np.select(
            [separated, out.aliased.any(1)],
            [Status.SEPARATED, Status.RANK_DEFICIENT],
            Status.CONVERGED,
        )[done | separated]
        unbounded = self.null.any(2) & (separated & done)[:, None]
        # With one free direction, every way of separating is a multiple of the one that was found.
        proven = unbounded & (self.null.any(1).sum(1) == 1)[:, None]
        out.coef[:] = np.where(unbounded | ((out.aliased > 0) & done[:, None]), np.nan, self.coef)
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
        self.null[fits] = ((out.aliased[fits] == 0) & (l2 == 0))[:, None] * identity
        out.finite_cov[fits] = (
            np.where(l2 > 0, 1 / (l2 * out.n_obs[fits, None]), 0)[:, None] * identity
        )
        self.coef[fits], out.cost[fits], out.loglik[fits], self.done[fits] = 0, 0, 0, True

    def _separate(self, fits: np.ndarray, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Of like size, so that one direction is not lost in the rounding of another.
        size = abs(candidates * self.survey.scale[fits, None]).max(2, keepdims=True)
        candidates = candidates / np.where(size > 0, size, 1)
        found, self.out.direction[fits], complete = geometry.separate(
            self.source.take(fits), self.options.intercept, self.out.direction[fits], candidates
        )
        return found, complete

    def _dependence(
        self, fits: np.ndarray, usable: np.ndarray, step: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        scale, direction = self.survey.scale[fits], self.out.direction[fits]
        R = geometry.triangle(
            self.source.take(fits),
            self.options.intercept,
            scale,
            self.l2[fits] > 0,
            direction,
            step,
        )
        return geometry.dependence(R, scale, usable)

    def _centre(self, fits: np.ndarray) -> np.ndarray | None:
        return None if self.survey.centre is None else self.survey.centre[fits]


def _restate_firth(
    source: Source, options: FitOptions, start: Start, coordinates: Coordinates, state: Progress
) -> None:
    """Take the likelihood and covariance without the penalty, and J in the user's coordinates."""
    assert coordinates.basis is not None
    at_rest = start.take(np.arange(source.size))
    at_rest.coef[:], at_rest.max_iter[:] = state.coef, start.n_iter
    plain = source.newton(options._replace(method=Method()), at_rest, coordinates)
    state.loglik[:], state.finite_cov[:] = plain.loglik, plain.finite_cov
    # A change of basis scales the determinant of XᵀWX.
    scales = abs(coordinates.basis.diagonal(0, 1, 2))
    shifts = np.log(np.where(scales > 0, scales, 1)).sum(1) / start.n_obs
    state.cost[:] += shifts
    for path, first, shift in zip(state.history or [], start.n_iter, shifts, strict=False):
        for point in path[int(first) :]:
            point[0] += shift
