"""One large dataset, read once a step while the host drives the loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import jax
import numpy as np

from jaxlogreg.core import loop
from jaxlogreg.core.loop import RUNNING, State
from jaxlogreg.core.options import FitOptions
from jaxlogreg.kernels import records
from jaxlogreg.kernels.estimates import Progress, Start
from jaxlogreg.kernels.problem import Problem
from jaxlogreg.kernels.windows import merge
from jaxlogreg.model.routes import BlockSums, Method
from jaxlogreg.model.totals import Totals
from jaxlogreg.runtime.compiling import jit_for_cpu
from jaxlogreg.runtime.scope import scope
from jaxlogreg.runtime.workers import parallel
from jaxlogreg.solver.warm_start import quick_start
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER
from jaxlogreg.sources.source import Result, Source
from jaxlogreg.sources.windowing import LARGE, SMALL, Sweep


class Streamed(Source):
    """A dataset whose sweeps are sums over windows of host memory."""

    size = 1
    steps_before_doubt = 10
    window = SMALL
    cheap_passes = True
    """Whether it pays to trade one exact sweep for several that take only the gradient."""

    @abstractmethod
    def pieces(self) -> Iterator[Rows]:
        """One pass over this process's rows. A piece is done with before the next is asked for."""

    @abstractmethod
    def without_features(self) -> "Streamed": ...

    @abstractmethod
    def centre(self) -> np.ndarray:
        """A typical row, shaped (1, p)."""

    @cached_property
    def outcomes(self) -> Totals:
        return self.totals()

    def thinned(self, rows: int) -> "Streamed | None":
        """A fair sample of at least so many rows, if one is to be had and is much the smaller."""
        return None

    def chunks(self) -> Iterator[Rows]:
        for piece in self.pieces():
            yield from piece.parts(max(BUFFER // (self.width + 2), 1024))

    def sums(self, coordinates: Coordinates, theta: np.ndarray, method: Method, exact: bool) -> Any:
        """One sweep: a BlockSums, or only the gradient if not `exact`. θ's dtype is the sweep's."""
        return reduce(merge, self.gather(self.local_sums(coordinates, theta, method, exact)))

    def local_sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, exact: bool
    ) -> Any:
        sweep = Sweep(
            coordinates, theta, method, exact, self.window if coordinates.basis is None else SMALL
        )
        return reduce(merge, chain.from_iterable(map(sweep.over, self.pieces())))

    def newton(
        self, options: FitOptions, start: Start, rotation: Coordinates | None = None
    ) -> Progress:
        """The host driver: sweep and step until the fit stops."""
        start = start.take([0])
        coordinates = rotation or Coordinates(None)
        if rotation is None and options.intercept:
            start.centre[:, 1:] = self.centre()
            coordinates = Coordinates(start.centre[:, 1:])
        if start.from_null[0]:
            start.coef[:, 0], start.from_null[:] = self.outcomes.null_intercept(), 0
        if start.rough[0]:
            start.coef[:] = coordinates.to_user(quick_start(self, coordinates, start, options))
        problem, state = (start.data.T, self.outcomes), None
        theta = (coordinates.from_user(start.coef) if rotation is None else start.coef)[0]
        while True:
            sums = self.sums(coordinates, theta.astype(options.dtype), options.method, exact=True)
            with scope():
                state, trial, report = _step(
                    problem, state or _blank(start.d, options.dtype), sums, options.method
                )
                if np.asarray(state.stop_reason) != RUNNING:
                    return Progress(np.array(report), start.d)
                theta = np.asarray(trial)


def _blank(d: int, dtype: Any) -> State:
    """A stand-in for the state before the first step, so that all steps share one compilation."""
    shapes = jax.eval_shape(loop.begin, jax.ShapeDtypeStruct((d, 1), dtype))
    blank = State(*(np.zeros(field.shape, field.dtype) for field in shapes))  # type: ignore[arg-type]
    return blank._replace(stop_reason=blank.stop_reason - 1)


@partial(jit_for_cpu, static=("method",))
def _step(
    inputs: tuple[jax.Array, Totals], state: State, sums: BlockSums, method: Method
) -> tuple[State, jax.Array, jax.Array]:
    start = records.unpack(records.START, len(state.theta), inputs[0])
    problem = Problem(start, inputs[1], method, state.theta.dtype)
    state = problem.step(jax.lax.cond(state.stop_reason[0] < 0, problem.begin, lambda: state), sums)
    return state, loop.trial(state)[:, 0], problem.report(state)


class InMemory(Streamed):
    """Arrays in host memory. They are read where they lie."""

    def __init__(self, rows: Rows, window: int | None = None) -> None:
        self.rows, self.width = rows, rows.width
        self.window = window or (LARGE if rows.X.size >= LARGE else SMALL)

    def pieces(self) -> Iterator[Rows]:
        yield self.rows

    def centre(self) -> np.ndarray:
        return self.rows.middle_row()

    def without_features(self) -> "InMemory":
        return InMemory(self.rows.without_features())

    def fold(
        self, function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(merge, self.gather(reduce(merge, parallel(function, self.chunks()))))

    def thinned(self, rows: int) -> "InMemory | None":
        n = self.rows.y.shape[1]
        stride = min(n // rows, 24)
        if stride < 6:
            return None
        rows = n // stride
        # One row at random from each stretch: fair to sorted and to periodic data alike.
        picks = np.arange(rows) * stride + np.random.default_rng(0).integers(stride, size=rows)
        # `take` is much the quicker, but would first copy an array that is not contiguous.
        sample = jax.tree.map(
            lambda a: a.take(picks, 1) if a.flags.c_contiguous else a[:, picks], self.rows
        )
        return InMemory(sample, self.window)
