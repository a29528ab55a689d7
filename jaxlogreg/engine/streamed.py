"""One large dataset, read once a step while the host drives the loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import jax
import numpy as np

from jaxlogreg.core import loop, records
from jaxlogreg.core.loop import RUNNING, State
from jaxlogreg.core.problem import Problem
from jaxlogreg.core.routes import Method, Partial
from jaxlogreg.core.tiles import CPU_OPTIONS
from jaxlogreg.core.totals import Totals
from jaxlogreg.core.windows import merge, window_sums
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.plan import Plan
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.scope import scope
from jaxlogreg.engine.shortcut import quick_start
from jaxlogreg.engine.source import Result, Source
from jaxlogreg.engine.stacked import BUFFER
from jaxlogreg.engine.tables import Progress, Start
from jaxlogreg.engine.workers import ALIGNMENT, CORES, parallel, scratch


class Streamed(Source):
    """A dataset whose sweeps are sums over windows of host memory."""

    size = 1
    steps_before_doubt = 10
    cheap_passes = True
    """Whether it pays to trade one exact sweep for several that take only the gradient."""

    @abstractmethod
    def pieces(self) -> Iterator[Rows]:
        """One pass over this process's rows. A piece is done with before the next is asked for."""

    @abstractmethod
    def bare(self) -> "Streamed": ...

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
            yield from piece.parts(_window_shape(self.width)[0] * _window_shape(self.width)[1])

    def sums(self, coordinates: Coordinates, theta: np.ndarray, method: Method, exact: bool) -> Any:
        """One sweep: a Partial, or only the gradient if not `exact`. θ's dtype is the sweep's."""
        return reduce(merge, self.gather(self.local_sums(coordinates, theta, method, exact)))

    def local_sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, exact: bool
    ) -> Any:
        blocks, rows = _window_shape(self.width)

        def sweep(piece: Rows, span: slice) -> Any:
            with np.errstate(all="ignore"):
                return _window(piece, span, coordinates, theta, method, exact)

        def spans(n: int) -> list[slice]:
            """As few windows as will keep every core equally busy."""
            count = CORES * -(-n // (CORES * blocks * rows))
            size = rows * max(-(-n // (count * rows)), -(-blocks // 8))
            return [slice(first, first + size) for first in range(0, n, size)]

        each = (parallel(partial(sweep, piece), spans(piece.y.shape[1])) for piece in self.pieces())
        return reduce(merge, chain.from_iterable(each))

    def newton(self, plan: Plan, start: Start, rotation: Coordinates | None = None) -> Progress:
        """The host driver: sweep and step until the fit stops."""
        start = start.take([0])
        coordinates = rotation or Coordinates(None)
        if rotation is None and plan.intercept:
            start.centre[:, 1:] = self.centre()
            coordinates = Coordinates(start.centre[:, 1:])
        if start.from_null[0]:
            start.coef[:, 0], start.from_null[:] = self.outcomes.null_intercept(), 0
        if start.rough[0]:
            start.coef[:] = coordinates.to_user(quick_start(self, coordinates, start, plan))
        problem, state = (start.data.T, self.outcomes), None
        theta = Coordinates(coordinates.centre if rotation is None else None).from_user(start.coef)[
            0
        ]
        while True:
            sums = self.sums(coordinates, theta.astype(plan.dtype), plan.method, exact=True)
            with scope():
                state, trial, report = _step(
                    problem, state or _blank(start.d, plan.dtype), sums, plan.method
                )
                if np.asarray(state.signal) != RUNNING:
                    return Progress(np.array(report), start.d)
                theta = np.asarray(trial)


def _blank(d: int, dtype: Any) -> State:
    """A stand-in for the state before the first step, so that all steps share one compilation."""
    shapes = jax.eval_shape(loop.begin, jax.ShapeDtypeStruct((d, 1), dtype))
    blank = State(*(np.zeros(field.shape, field.dtype) for field in shapes))  # type: ignore[arg-type]
    return blank._replace(signal=blank.signal - 1)


@partial(jax.jit, static_argnames="method", compiler_options=CPU_OPTIONS)
def _step(
    inputs: tuple[jax.Array, Totals], state: State, sums: Partial, method: Method
) -> tuple[State, jax.Array, jax.Array]:
    start = records.unpack(records.START, len(state.theta), inputs[0])
    problem = Problem(start, inputs[1], method, state.theta.dtype)
    state = problem.step(jax.lax.cond(state.signal[0] < 0, problem.begin, lambda: state), sums)
    return state, loop.trial(state)[:, 0], problem.report(state)


def _window_shape(width: int) -> tuple[int, int]:
    """Blocks in a window, and rows in a block."""
    rows = 2048 if width < 8 else 1024 if width < 16 else 512
    return max(BUFFER // (rows * (width + 2)), 1), rows


def _window(
    piece: Rows,
    span: slice,
    coordinates: Coordinates,
    theta: np.ndarray,
    method: Method,
    exact: bool,
) -> Any:
    """The sums of one window's rows."""
    blocks, rows = _window_shape(piece.width)
    part, first = piece.part(span), span.start
    centre = None if coordinates.centre is None else coordinates.centre[0]
    if coordinates.basis is not None:
        piece = part = coordinates.rotate(part)
        first, centre = 0, None
    count = part.y.shape[1]
    values, skip = _lay_out(piece.X[0], first, count, blocks, rows)
    plain = part.weights is None and part.offset is None
    outcomes = scratch("outcomes", (1 if plain else 3, blocks, rows), theta.dtype)
    for row, given, default in zip(
        outcomes.reshape(len(outcomes), -1), part[1:], (0, 1, 0), strict=False
    ):
        row[:count] = default if given is None else given[0]
        row[count : count + -count % rows] = 0
    with scope():
        sums = window_sums(
            values, outcomes, np.array((skip, count), np.int32), theta, centre, method, exact
        )
        return jax.tree.map(np.asarray, sums)


def _lay_out(
    X: np.ndarray, first: int, count: int, blocks: int, rows: int
) -> tuple[np.ndarray, int]:
    """Rows of X as `window_sums` reads them: in place if possible, or else in a reused buffer."""
    p, part = X.shape[1], X[first : first + count]
    dtype = X.dtype if X.dtype in (np.float32, np.float64) else np.dtype(float)
    if abs(X.strides[0]) < abs(X.strides[1]):
        values = scratch("own", (blocks, p, rows), dtype)
        full, left = divmod(count, rows)
        values[:full] = part[: full * rows].reshape(full, rows, p).mT
        if left:
            values[full, :, :left], values[full, :, left:] = part[full * rows :].T, 0
        return values, 0
    size = blocks * rows * p + ALIGNMENT
    if X.flags.c_contiguous and X.flags.aligned and X.dtype == dtype:
        skip = part.ctypes.data % ALIGNMENT // X.itemsize
        if 0 <= (begin := first * p - skip) <= X.size - size:
            return np.asarray(X).reshape(-1)[begin : begin + size], skip
    values = scratch("own", (size,), dtype)
    values[: count * p].reshape(count, p)[:] = part
    values[count * p : (count + -count % rows) * p] = 0
    return values, 0


class InMemory(Streamed):
    """Arrays in host memory. They are read where they lie."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.width = rows, rows.width

    def pieces(self) -> Iterator[Rows]:
        yield self.rows

    def centre(self) -> np.ndarray:
        return self.rows.middle_row()

    def bare(self) -> "InMemory":
        return InMemory(self.rows.bare())

    def fold(
        self, function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        quiet = np.errstate(all="ignore")(function)
        return reduce(merge, self.gather(reduce(merge, parallel(quiet, self.chunks()))))

    def thinned(self, rows: int) -> "InMemory | None":
        n = self.rows.y.shape[1]
        stride = min(n // rows, 24)
        if stride < 6:
            return None
        rows = n // stride
        # One row at random from each stretch: fair to sorted and to periodic data alike.
        picks = np.arange(rows) * stride + np.random.default_rng(0).integers(stride, size=rows)
        return InMemory(self.rows.part(picks))
