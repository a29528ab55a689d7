"""What the solver needs from data, wherever they lie."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.core.records import Progress, Start
from jaxlogreg.model.totals import Totals, totals
from jaxlogreg.runtime.workers import checkpoint
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows

Result = TypeVar("Result")


def fieldwise(*merges: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """A merge for `Source.fold` of tuples, each field by its own function."""
    return lambda a, b: tuple(f(x, y) for f, x, y in zip(merges, a, b, strict=True))


class Source(ABC):
    """B datasets of p columns, which can be read in passes."""

    size: int
    width: int
    steps_before_doubt = 12
    """A fit that needs more steps than this is treated as degenerate."""
    stragglers = 0.0
    """The share of fits that the first run may leave for a second."""
    any_thread = True
    """Whether it may be read from another thread than the caller's."""

    @abstractmethod
    def chunks(self) -> Iterator[Rows]:
        """One pass over this process's rows, in pieces of bounded size."""

    @abstractmethod
    def without_features(self) -> "Source":
        """The same outcomes with no columns, for the null model."""

    def take(self, datasets: np.ndarray) -> "Source":
        """Some of the datasets. A source of one dataset can only return itself."""
        return self

    def portions(self, datasets: np.ndarray) -> list[np.ndarray]:
        """These datasets in groups small enough to be copied."""
        return [datasets] if len(datasets) else []

    def gather(self, value: Result) -> list[Result]:
        """Every process's value, in the same order on each."""
        return [value]

    def fold(
        self, function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """One pass: `function` of each chunk, merged over chunks and processes."""

        def summarise(rows: Rows) -> Result:
            checkpoint()
            return function(rows)

        return reduce(merge, self.gather(reduce(merge, map(summarise, self.chunks()))))

    def totals(self) -> Totals:
        return self.fold(lambda rows: totals(rows.y, rows.weights, rows.offset), Totals.merge)


class Resident(Source):
    """Datasets that are held whole, so that the compiled driver can take all their steps."""

    @abstractmethod
    def fit(self, options: FitOptions, start: Start, rotation: Coordinates | None) -> Progress:
        """With a rotation, the start and the results are in its coordinates."""
