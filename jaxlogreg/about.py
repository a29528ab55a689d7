"""What a result knows about its model besides the numbers."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from jaxlogreg.objective import Loss, logistic_loss
from jaxlogreg.outcome import Outcome

if TYPE_CHECKING:
    from jaxlogreg.frames.encoding import Encoding


class About(NamedTuple):
    names: tuple[str, ...]
    intercept: bool
    outcome: Outcome = Outcome()
    encoding: "Encoding | None" = None
    """How a data frame becomes the design, if the fit began with one."""
    rows_dropped: int = 0
    has_offset: bool = False
    offset_column: str | None = None
    loss: Loss = logistic_loss
    firth: bool = False
    cov: str = "classical"
    dtype: str = "float64"
    device: str = "cpu"

    @classmethod
    @lru_cache
    def of_arrays(cls, columns: int, intercept: bool) -> "About":
        return cls.of_columns([f"x{j}" for j in range(1, columns + 1)], intercept)

    @classmethod
    def of_columns(cls, names: list[str], intercept: bool) -> "About":
        if intercept not in (True, False):
            raise ValueError(f"intercept must be True or False, not {intercept!r}")
        return cls(("intercept", *names) if intercept else tuple(names), bool(intercept))

    @property
    def features(self) -> tuple[str, ...]:
        return self.names[self.intercept :]
