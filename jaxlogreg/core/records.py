"""What goes into a run of the loop, and what comes out. Each field's first axis is the batch."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Annotated, Any, NamedTuple, Self, get_type_hints

import numpy as np

from jaxlogreg.status import Status, verdict

Index = slice | list[Any] | np.ndarray
Paths = list[Any]
"""For each fit, [J, *θ] at the start and after each step."""


class Layout(NamedTuple):
    axes: int
    """How many axes of length d follow the batch's."""
    dtype: type = float
    blank: float = np.nan


Number = Annotated[np.ndarray, Layout(0)]
Count = Annotated[np.ndarray, Layout(0, np.int32, 0)]
Flag = Annotated[np.ndarray, Layout(0, bool, False)]
Vector = Annotated[np.ndarray, Layout(1)]
Matrix = Annotated[np.ndarray, Layout(2)]


def _layouts(record: type) -> dict[str, Layout]:
    hints = get_type_hints(record, include_extras=True)
    return {name: h.__metadata__[0] for name, h in hints.items() if hasattr(h, "__metadata__")}


layouts: Callable[[type], dict[str, Layout]] = cache(_layouts)
"""The array fields of a class below, in order."""


class Start(NamedTuple):
    """Where each loop begins, and how long it may go on. A scalar or one row serves all."""

    tol: Annotated[Any, Layout(0)]
    max_iter: Annotated[Any, Layout(0, np.int32)]
    rough_sweeps: Annotated[Any, Layout(0, np.int32)] = 0
    """Above zero, a warm start is allowed: see `loop.Pace`."""
    stragglers: Annotated[Any, Layout(0)] = 0
    """The share of a batch that may be left running."""
    from_null: Annotated[Any, Layout(0, bool)] = False
    """Whether to begin at the fit of the intercept alone."""
    n_iter: Annotated[Any, Layout(0, np.int32)] = 0
    n_obs: Annotated[Any, Layout(0)] = 0
    """What J is divided by. Zero means the rows' total weight."""
    l2: Annotated[Any, Layout(0)] = 0
    """Only handed on to the estimates. The loop reads `ridge`."""
    coef: Annotated[Any, Layout(1)] = 0
    centre: Annotated[Any, Layout(1)] = 0
    """What the source subtracts from each column. It is zero for the intercept's."""
    gradient_error_scale: Annotated[Any, Layout(1)] = 0
    ridge: Annotated[Any, Layout(2)] = 0
    """The Hessian of the L2 penalty, in the loop's coordinates."""

    def take(self, index: Index) -> "Start":
        return Start(*(a[index] if isinstance(a, np.ndarray) and len(a) > 1 else a for a in self))


@dataclass(eq=False, repr=False)
class Estimates:
    """What is known of each fit."""

    status: Annotated[np.ndarray, Layout(0, np.int8, 0)]
    n_iter: Count
    cost: Number
    loglik: Number
    l2: Number
    n_obs: Number
    null_loglik: Number
    saturated_loglik: Number
    n_rows: Number
    uneven_weights: Number
    """How many weights are not whole numbers."""
    n_clusters: Number
    """NaN without clusters."""
    promoted: Flag
    """Whether the fit was finished in float64, whatever it began in."""
    coef: Vector
    """The finite part where the data determine it, and NaN or ±inf elsewhere."""
    finite_part: Vector
    """Coefficients that give the right logit on every row that is not separated."""
    direction: Annotated[np.ndarray, Layout(1, blank=0)]
    """Zero, or a direction that takes every separated row to its label."""
    aliased: Annotated[np.ndarray, Layout(1, bool, False)]
    """The columns that were dropped, because earlier ones determine them."""
    finite_cov: Matrix
    _: KW_ONLY
    history: Paths | None = None
    null_space: np.ndarray | None = None
    """(B, d, d) if any fit dropped a column, whose place then holds its `rank.span_limits`."""

    @classmethod
    def blank(cls, size: int, d: int, history: bool = False) -> Self:
        """Fits that are INVALID, until something is put in their place."""
        arrays: dict[str, Any] = {
            name: np.full((size, *(d,) * each.axes), each.blank, each.dtype)
            for name, each in layouts(cls).items()
        }
        arrays["status"][:] = verdict(valid=np.False_, reached=np.False_)
        return cls(**arrays, history=[[] for _ in range(size)] if history else None)

    @property
    def size(self) -> int:
        return len(self.status)

    @property
    def d(self) -> int:
        return self.coef.shape[1]

    def take(self, index: Index) -> Self:
        arrays = [getattr(self, name)[index] for name in layouts(type(self))]
        paths = self.history and [self.history[i] for i in np.arange(self.size)[index]]
        null_space = None if self.null_space is None else self.null_space[index]
        return type(self)(*arrays, history=paths, null_space=null_space)

    def put(self, index: Index, other: "Estimates") -> None:
        """Copy other fits into these places, as far as this class has fields for them."""
        self._put_arrays(index, other)
        if self.null_space is None and other.null_space is not None:
            self.null_space = np.zeros((self.size, other.d, other.d))
        if self.null_space is not None:
            self.null_space[index] = 0 if other.null_space is None else other.null_space
        if self.history is not None and other.history is not None:
            for place, path in zip(np.arange(self.size)[index], other.history, strict=True):
                self.history[place] = path

    def _put_arrays(self, index: Index, other: "Estimates") -> None:
        for name in layouts(type(self)):
            getattr(self, name)[index] = getattr(other, name)

    def entangled(self, dropped: np.ndarray) -> np.ndarray:
        """The coefficients that the rows cannot tell apart from these dropped ones, (B or 1, d)."""
        if self.null_space is None:
            return np.zeros(self.coef.shape, bool)
        return np.asarray(self.null_space.any(2, where=np.atleast_2d(dropped)[:, None]))

    def withhold(self, dropped: np.ndarray) -> None:
        """Blank the estimates that would take on another meaning without these columns."""
        self.coef[self.entangled(dropped) & (self.status < Status.NOT_CONVERGED)[:, None]] = np.nan

    def mask_invalid(self) -> None:
        """Blank whatever a fit's status does not back."""
        self.finite_cov[self.status == Status.NOT_CONVERGED] = np.nan
        if len(invalid := np.flatnonzero(self.status == Status.INVALID)):
            self.put(invalid, type(self).blank(len(invalid), self.d, self.history is not None))


@dataclass(eq=False, repr=False)
class Progress(Estimates):
    """Estimates, with what is needed to carry on from them."""

    stop_reason: Count
    step: Vector
    hessian: Matrix
