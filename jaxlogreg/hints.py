"""Names for the kinds of value that calls take, for annotations. It imports nothing heavy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol, TypeAlias

if TYPE_CHECKING:
    import jax
    import matplotlib.axes
    import numpy as np
    import pandas as pd
    from numpy.typing import ArrayLike

AnyArray: TypeAlias = "np.ndarray | jax.Array"
Axes: TypeAlias = "matplotlib.axes.Axes"
PandasFrame: TypeAlias = "pd.DataFrame"


class DataFrame(Protocol):
    """A table of pandas, polars, pyarrow or another library that narwhals reads."""

    @property
    def columns(self) -> object: ...


Data: TypeAlias = "ArrayLike | DataFrame | Mapping[str, ArrayLike]"
"""Columns of values: an array, a data frame or a dict of columns."""

Formula: TypeAlias = "str | tuple[str, list[str]]"
"""Text such as "y ~ a + b", or the outcome's name and a list of the features' names."""

Column: TypeAlias = "ArrayLike | str | None"
"""One value for each row, or the name of the data frame's column that holds them."""
