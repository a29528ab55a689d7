"""The options that the fitting calls and the command share. It imports nothing heavy."""

from typing import Any, NamedTuple


class Request(NamedTuple):
    """The options as they were asked for, before any check. `fit` explains them."""

    firth: bool = False
    solver: Any = "newton"
    derivatives: Any = "rowwise"
    learning_rate: float | None = None
    optimizer: Any = None
    max_iter: int | None = None
    tol: float | None = None
    line_search: bool = True
    history: bool = False
    cov: Any = "classical"
    weight_kind: Any = None
    dtype: Any = "float64"
    intercept: bool = True
    l2: Any = 0.0


DEFAULT = Request()
