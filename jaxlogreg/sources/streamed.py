"""One large dataset, read once a step while the host drives the loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import chain
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.sums import Block, BlockSums, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.kernels.windows import merge
from jaxlogreg.model.totals import Totals
from jaxlogreg.runtime.scope import fetch, scope
from jaxlogreg.runtime.workers import parallel
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER, FEWEST_THINNED, MOST_THINNED
from jaxlogreg.sources.source import Result, Source
from jaxlogreg.sources.windows import LARGE, SMALL, Sweep

_block_sums = jax.jit(block_sums, static_argnums=0)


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

    def sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> Any:
        """`BlockSums` if the `hessian` is wanted, or else only the gradient, in θ's dtype."""
        return reduce(merge, self.gather(self.local_sums(coordinates, theta, method, hessian)))

    def local_sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> Any:
        window = self.window if coordinates.basis is None else SMALL
        sweep = Sweep(coordinates, theta, method, hessian, window)
        return reduce(merge, chain.from_iterable(map(sweep.over, self.pieces())))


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
        stride = min(n // rows, MOST_THINNED)
        if stride < FEWEST_THINNED:
            return None
        rows = n // stride
        # One row at random from each stretch: fair to sorted and to periodic data alike.
        picks = np.arange(rows) * stride + np.random.default_rng(0).integers(stride, size=rows)
        # `take` is much the quicker, but would first copy an array that is not contiguous.
        sample = jax.tree.map(
            lambda a: a.take(picks, 1) if a.flags.c_contiguous else a[:, picks], self.rows
        )
        return InMemory(sample, self.window)


class Whole(InMemory):
    """Rows in the loop's coordinates, swept as one block for a penalty that needs them all."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows)
        offset = np.zeros(rows.y.shape) if rows.offset is None else rows.offset
        X, *rest = (np.asarray(a, float) for a in (rows.X.mT, rows.y, rows.weights, offset))
        with scope():
            self.block = jax.device_put(Block(Dense(X), *rest))  # type: ignore[arg-type]

    def sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> BlockSums:
        with scope():
            return jax.tree.map(fetch, _block_sums(method, self.block, theta[:, None]))
