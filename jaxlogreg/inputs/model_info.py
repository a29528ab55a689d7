"""What a result knows about its model besides the numbers."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxlogreg.inputs.checksums import Checksums
from jaxlogreg.inputs.outcomes import Outcome
from jaxlogreg.model.families import BINOMIAL, Family

if TYPE_CHECKING:
    from jaxlogreg.inputs.encoding import Encoding


class Call(NamedTuple):
    """How a fit was asked for, as far as that decides which remedies are open to it."""

    solver: str = "newton"
    max_iter: int = 0
    line_search: bool = True
    allows_firth: bool = True
    estimator: bool = False
    """Whether it came through the scikit-learn estimator, whose options have other names."""


class ModelInfo(NamedTuple):
    names: tuple[str, ...]
    intercept: bool
    outcome: Outcome = Outcome()
    encoding: "Encoding | None" = None
    """How a data frame becomes the design, if the fit began with one."""
    rows_dropped: int = 0
    has_offset: bool = False
    offset_column: str | None = None
    has_weights: bool = False
    weights_column: str | None = None
    weight_kind: str | None = None
    """As the user gave it. `Results.weight_kind` says what was used."""
    family: Family = BINOMIAL
    firth: bool = False
    cov: str = "classical"
    dtype: str = "float64"
    """The precision that finished the fit. A batch says float32 if that finished any."""
    result_dtype: str = "float64"
    """The one that was asked for, in which arrays are returned."""
    device: str = "cpu"
    call: Call = Call()
    checksums: Checksums | None = None

    @classmethod
    @lru_cache
    def of_arrays(cls, columns: int, intercept: bool) -> "ModelInfo":
        return cls.of_columns([f"x{j}" for j in range(1, columns + 1)], intercept)

    @classmethod
    def of_columns(cls, names: list[str], intercept: bool) -> "ModelInfo":
        if intercept not in (True, False):
            raise ValueError(f"intercept must be True or False, not {intercept!r}")
        return cls(("intercept", *names) if intercept else tuple(names), bool(intercept))

    @property
    def features(self) -> tuple[str, ...]:
        return self.names[self.intercept :]

    @property
    def named(self) -> bool:
        """Whether the columns have names of their own, rather than x1, x2 and so on."""
        stand_ins = ModelInfo.of_arrays(len(self.features), self.intercept)
        return self.encoding is not None or self.names != stand_ins.names

    @property
    def categorical(self) -> np.ndarray:
        """Which coefficients belong to a term with a category, and so compare its levels."""
        found = np.zeros(len(self.names), bool)
        if (encoding := self.encoding) and encoding.levels and encoding.term_of_column:
            terms = [any(f.text in encoding.levels for f in term) for term in encoding.terms]
            columns = np.take(terms, encoding.term_of_column)
            found[self.intercept :][: len(columns)] = columns
        return found
