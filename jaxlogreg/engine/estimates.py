"""What the engine knows about B fits, filled in as each reaches its verdict."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxlogreg.status import Status


@dataclass
class Estimates:
    """Arrays with the batch first. Every fit starts out INVALID."""

    status: np.ndarray
    n_iter: np.ndarray
    cost: np.ndarray
    loglik: np.ndarray
    finite_part: np.ndarray
    """Coefficients that give the right logit on every row that is not separated."""
    finite_cov: np.ndarray
    direction: np.ndarray
    """Zero, or a direction that takes every separated row to its label."""
    coef: np.ndarray
    """The finite part where the data determine it, and NaN or ±inf elsewhere."""
    aliased: np.ndarray
    l2: np.ndarray
    n_obs: np.ndarray
    null_loglik: np.ndarray
    saturated_loglik: np.ndarray
    history: list[Any] | None = None
    """For each fit, [J, *θ] at the start and after each step."""

    @classmethod
    def blank(cls, size: int, d: int, history: bool = False) -> "Estimates":
        cost, loglik, l2, n_obs, null_loglik, saturated_loglik = np.full((6, size), np.nan)
        coef = np.full((size, d), np.nan)
        return cls(
            status=np.full(size, Status.INVALID.value, np.int8),
            n_iter=np.zeros(size, int),
            cost=cost,
            loglik=loglik,
            finite_part=coef.copy(),
            finite_cov=np.full((size, d, d), np.nan),
            direction=np.zeros((size, d)),
            coef=coef,
            aliased=np.zeros((size, d), bool),
            l2=l2,
            n_obs=n_obs,
            null_loglik=null_loglik,
            saturated_loglik=saturated_loglik,
            history=[[] for _ in range(size)] if history else None,
        )

    def put(self, index: Any, other: "Estimates") -> None:
        """Copy another batch's fits into these places."""
        for name, values in vars(other).items():
            if name != "history":
                getattr(self, name)[index] = values
        if self.history is not None and other.history is not None:
            for place, path in zip(np.arange(len(self.status))[index], other.history, strict=True):
                self.history[place] = path

    def take(self, index: Any) -> "Estimates":
        arrays = {name: values[index] for name, values in vars(self).items() if name != "history"}
        paths = self.history and [self.history[i] for i in np.arange(len(self.status))[index]]
        return Estimates(**arrays, history=paths)

    def withdraw(self) -> None:
        """Blank whatever a fit's status does not back."""
        invalid = self.status == Status.INVALID
        self.finite_cov[invalid | (self.status == Status.NOT_CONVERGED)] = np.nan
        for values in (self.coef, self.finite_part, self.cost, self.loglik, self.n_obs):
            values[invalid] = np.nan
        self.n_iter[invalid] = 0
