"""The verdict that every fit carries."""

from enum import IntEnum
from typing import Any

import numpy as np

from jaxlogreg.hints import AnyArray


class Status(IntEnum):
    """How a fit ended. Prints by name."""

    CONVERGED = 0
    """The optimum exists and was reached."""
    RANK_DEFICIENT = 1
    """Converged after dropping columns that earlier ones determine; theirs are NaN."""
    SEPARATED = 2
    """No finite optimum. Coefficients without a finite limit are ±inf or NaN."""
    NOT_CONVERGED = 3
    """Stopped early. The coefficients are the last iterate, and their errors are NaN."""
    INVALID = 4
    """In a batch: this dataset has a non-finite value, a label outside [0, 1], or no rows."""

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Status.{self.name}"


def verdict(
    valid: "AnyArray | np.bool",
    reached: "AnyArray | np.bool",
    separated: "AnyArray | np.bool | bool" = False,
    rank_deficient: "AnyArray | np.bool | bool" = False,
) -> Any:
    """Each fit's `Status` value, from what is known of it. No other code chooses one."""
    where = reached.__array_namespace__().where
    status = where(rank_deficient, Status.RANK_DEFICIENT.value, Status.CONVERGED.value)
    status = where(reached, status, Status.NOT_CONVERGED.value)
    status = where(separated, Status.SEPARATED.value, status)  # a proof, reached or not
    return where(valid, status, Status.INVALID.value)


class FitWarning(UserWarning):
    """A fit did not simply converge, or the data cannot give an error or a prediction."""
