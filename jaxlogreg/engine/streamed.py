"""One large dataset, read once a step while the host drives the loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxlogreg.core import loop, routes
from jaxlogreg.core.loop import RUNNING, State
from jaxlogreg.core.routes import Method, Partial
from jaxlogreg.core.tiles import Schedule, pack_state, unpack
from jaxlogreg.core.windows import merge, window_sums
from jaxlogreg.engine.coordinates import Coordinates
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.shortcut import quick_start
from jaxlogreg.engine.source import Result, Source, Start
from jaxlogreg.engine.stacked import BUFFER, host
from jaxlogreg.engine.workers import ALIGNMENT, parallel, scratch


class Streamed(Source):
    """A dataset whose sweeps are sums over windows of host memory."""

    size = 1
    steps_before_doubt = 20
    cheap_passes = True
    """Whether it pays to trade one exact sweep for several that take only the gradient."""

    @abstractmethod
    def pieces(self) -> Iterator[Rows]:
        """One pass over this process's rows. A piece is done with before the next is asked for."""

    @abstractmethod
    def bare(self) -> "Streamed": ...

    def thinned(self, rows: int) -> "Streamed | None":
        """A fair sample of about so many rows, if one is to be had and is much the smaller."""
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

        def sweep(piece: Rows, first: int) -> Any:
            with np.errstate(all="ignore"):
                return _window(piece, first, coordinates, theta, method, exact)

        windows = (
            sums
            for piece in self.pieces()
            for sums in parallel(partial(sweep, piece), range(0, piece.y.shape[1], blocks * rows))
        )
        return reduce(merge, windows)

    def newton(
        self, coordinates: Coordinates, start: Start, schedule: Schedule, method: Method, dtype: Any
    ) -> np.ndarray:
        if schedule.rough:
            start = start._replace(
                theta=quick_start(self, coordinates, start, schedule.tol, method, dtype)
            )
        return drive(
            lambda theta: self.sums(coordinates, theta, method, exact=True),
            start.packed(coordinates).T.astype(dtype),
            schedule.tol,
            method,
        )


def drive(
    sweep: Callable[[np.ndarray], Partial], start: np.ndarray, tol: float, method: Method
) -> np.ndarray:
    """The host driver, for one fit: step until it stops."""
    state, theta = None, unpack(start)[0]  # type: ignore[arg-type]
    while True:
        sums = sweep(np.asarray(theta)[:, 0])
        with jax.enable_x64(True), jax.default_device(host()):
            state, theta, results = _step(state or _begin(start), sums, start, tol, method)
            if np.asarray(state.signal) != RUNNING:
                return np.array(results, float).T


@jax.jit
def _begin(start: jax.Array) -> State:
    theta, _, _, n_iter, _ = unpack(start)
    return loop.begin(theta, n_iter)


@partial(jax.jit, static_argnames="method")
def _step(
    state: State, sums: Partial, start: jax.Array, tol: float, method: Method
) -> tuple[State, jax.Array, jax.Array]:
    _, penalty, total, _, max_iter = unpack(start)
    whole = routes.complete(sums, loop.trial(state), total, penalty)
    state = loop.step(state, whole, jnp.asarray(tol, start.dtype), max_iter, method.rules)
    return state, loop.trial(state), pack_state(loop.finish(state))


def _window_shape(width: int) -> tuple[int, int]:
    """Blocks in a window, and rows in a block."""
    rows = 2048 if width < 16 else 1024 if width < 48 else 512
    return max(BUFFER // (rows * (width + 2)), 1), rows


def _window(
    piece: Rows,
    first: int,
    coordinates: Coordinates,
    theta: np.ndarray,
    method: Method,
    exact: bool,
) -> Any:
    """The sums of one window's rows."""
    blocks, rows = _window_shape(piece.width)
    part = piece.part(slice(first, first + blocks * rows))
    centre = None if coordinates.centre is None else coordinates.centre[0].astype(theta.dtype)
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
    with jax.enable_x64(True), jax.default_device(host()):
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
        stride = self.rows.y.shape[1] // rows
        if stride < 6:
            return None
        # One row at random from each stretch: fair to sorted and to periodic data alike.
        picks = np.arange(rows) * stride + np.random.default_rng(0).integers(stride, size=rows)
        return InMemory(self.rows.part(picks))
