"""The records of `core.records` on the host: one row a fit, with each field as a writable view."""

from operator import methodcaller
from typing import Any, ClassVar, Self

import jax
import numpy as np

from jaxlogreg.kernels import records
from jaxlogreg.runtime.scope import scope
from jaxlogreg.status import Status


class Table:
    """Records that lie on a device stay there until a field is read."""

    fields: ClassVar[records.Fields]

    def __init__(self, data: Any, d: int, history: list[Any] | None = None) -> None:
        self.data, self.d = data, d
        self.history = history
        """For each fit, [J, *θ] at the start and after each step."""
        self.null_space: np.ndarray | None = None
        """(B, d, d) if any fit dropped a column, whose place then holds what `span` tests."""

    def __init_subclass__(cls) -> None:
        for name, _ in cls.fields:
            setattr(cls, name, property(methodcaller("_field", name)))

    def _field(self, name: str) -> np.ndarray:
        if type(self.data) is not np.ndarray:
            self.data = np.array(self.data)
        place, shape = records.layout(self.fields, self.d)[0][name]
        if len(shape) == 2:
            return self.data[:, place].reshape(-1, *shape)
        return self.data[:, place if shape else place.start]

    @classmethod
    def filled(cls, size: int, d: int, value: float) -> Self:
        return cls(np.full((size, records.layout(cls.fields, d)[1]), value), d)

    def take(self, index: Any) -> Self:
        """Some fits, on the host."""
        paths = self.history and [self.history[i] for i in np.arange(len(self.data))[index]]
        if isinstance(self.data, jax.Array):
            with scope():
                taken = self.data[padded(np.asarray(index))]
            return type(self)(np.array(taken)[: len(index)], self.d)
        part = type(self)(self.data[index], self.d, paths)
        part.null_space = None if self.null_space is None else self.null_space[index]
        return part

    def put(self, index: Any, other: "Table") -> None:
        """Copy another table's fits into these places, as far as this one has fields for them."""
        values = np.asarray(other.data)[:, : self.data.shape[1]]
        if isinstance(self.data, jax.Array):
            with scope():
                self.data = self.data.at[padded(index)].set(values[padded(np.arange(len(index)))])
        else:
            self.data[index] = values
        if self.null_space is None and other.null_space is not None:
            self.null_space = np.zeros((len(self.data), self.d, self.d))
        if self.null_space is not None:
            self.null_space[index] = 0 if other.null_space is None else other.null_space
        if self.history is not None and other.history is not None:
            for place, path in zip(np.arange(len(self.data))[index], other.history, strict=True):
                self.history[place] = path


def padded(index: np.ndarray) -> np.ndarray:
    """Repeated to a power of two in length, so that indexing on a device rarely recompiles."""
    return np.resize(index, 1 << (len(index) - 1).bit_length())


class Start(Table):
    """Where each loop begins, and how long it may go on."""

    fields = records.START
    tol: np.ndarray
    rough: np.ndarray
    stragglers: np.ndarray
    from_null: np.ndarray
    max_iter: np.ndarray
    n_iter: np.ndarray
    tiles: np.ndarray
    blocks: np.ndarray
    n_obs: np.ndarray
    l2: np.ndarray
    coef: np.ndarray
    centre: np.ndarray
    terms: np.ndarray
    penalty: np.ndarray

    @classmethod
    def of(
        cls,
        size: int,
        d: int,
        tol: float,
        max_iter: int,
        rough: int = 0,
        stragglers: float = 0,
        from_null: bool = False,
    ) -> "Start":
        data = np.zeros((size, records.layout(cls.fields, d)[1]))
        data[:, :5] = tol, rough, stragglers, from_null, max_iter
        return cls(data, d)


class Estimates(Table):
    """What is known of each fit."""

    fields = records.ESTIMATES
    status: np.ndarray
    n_iter: np.ndarray
    cost: np.ndarray
    loglik: np.ndarray
    l2: np.ndarray
    n_obs: np.ndarray
    null_loglik: np.ndarray
    saturated_loglik: np.ndarray
    n_rows: np.ndarray
    uneven_weights: np.ndarray
    """How many weights are not whole numbers."""
    n_clusters: np.ndarray
    """NaN without clusters."""
    promoted: np.ndarray
    """Whether the fit was finished in float64, whatever it began in."""
    finite_part: np.ndarray
    """Coefficients that give the right logit on every row that is not separated."""
    finite_cov: np.ndarray
    direction: np.ndarray
    """Zero, or a direction that takes every separated row to its label."""
    coef: np.ndarray
    """The finite part where the data determine it, and NaN or ±inf elsewhere."""
    aliased: np.ndarray

    @classmethod
    def blank(cls, size: int, d: int, history: bool = False) -> Self:
        """Every fit starts out INVALID."""
        out = cls.filled(size, d, np.nan)
        out.status[:], out.n_iter[:], out.direction[:], out.aliased[:] = Status.INVALID, 0, 0, 0
        out.history = [[] for _ in range(size)] if history else None
        return out

    def statuses(self) -> np.ndarray:
        """The statuses alone, leaving the rest where it lies."""
        if isinstance(self.data, np.ndarray):
            return self.data[:, 0]
        with scope():
            return np.asarray(self.data[:, 0])

    def entangled(self, dropped: np.ndarray) -> np.ndarray:
        """The coefficients that the rows cannot tell apart from these dropped ones, (B or 1, d)."""
        if self.null_space is None:
            return np.zeros((len(self.data), self.d), bool)
        return np.asarray(self.null_space.any(2, where=np.atleast_2d(dropped)[:, None]))

    def withhold(self, dropped: np.ndarray) -> None:
        """Blank the estimates that would take on another meaning without these columns."""
        self.coef[self.entangled(dropped) & (self.status < Status.NOT_CONVERGED)[:, None]] = np.nan

    def mask_invalid(self) -> None:
        """Blank whatever a fit's status does not back."""
        self.finite_cov[self.status == Status.NOT_CONVERGED] = np.nan
        invalid = np.flatnonzero(self.status == Status.INVALID)
        self.put(invalid, type(self).blank(len(invalid), self.d, self.history is not None))


class Progress(Estimates):
    """Estimates, with what is needed to carry on from them."""

    fields = records.PROGRESS
    stop_reason: np.ndarray
    step: np.ndarray
    hessian: np.ndarray
