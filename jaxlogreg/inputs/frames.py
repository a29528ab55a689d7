"""The columns of any data frame, as numbers or as categories."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import narwhals as nw
import numpy as np

from jaxlogreg.guards import alignment
from jaxlogreg.inputs.levels import EXACT_FLOATS, level
from jaxlogreg.output.text import listed
from jaxlogreg.runtime.workers import parallel

if TYPE_CHECKING:
    import pandas as pd

Values: TypeAlias = "np.ndarray | pd.Categorical"
"""A column: float64 with NaN where a value is missing, or categories."""
_PARALLEL_ABOVE = 2**18
"""Fewer values than this are copied sooner than threads would start."""


class Frame:
    """A pandas, polars or pyarrow table, or a dict of columns. pandas loads only for text."""

    def __init__(self, data: object) -> None:
        if isinstance(data, Mapping):
            import pandas as pd

            alignment.check_rows({f"data[{name!r}]": values for name, values in data.items()})
            plain: Any = {name: getattr(values, "array", values) for name, values in data.items()}
            data = pd.DataFrame({name: a if np.ndim(a) else [a] for name, a in plain.items()})
        try:
            self._frame: nw.DataFrame[Any] = nw.from_native(cast(Any, data), eager_only=True)
        except TypeError:
            raise TypeError(f"expected a data frame, not {type(data).__name__}") from None
        self._keys = {str(key): key for key in self._frame.columns}
        self._series: dict[str, nw.Series[Any]] = {}
        self._read: dict[str, Values] = {}
        self._joined: tuple[list[str] | None, Any] = None, None
        self.names = list(self._keys)

    def __len__(self) -> int:
        return len(self._frame)

    def series(self, name: str) -> nw.Series[Any]:
        if name not in self._keys:
            raise ValueError(
                f"there is no column {name!r}; the columns are {listed(self.names, 20)}"
            )
        if name not in self._series:
            self._series[name] = self._frame.get_column(self._keys[name])
        return self._series[name]

    def __getitem__(self, name: str) -> Values:
        if name not in self._read:
            self._read[name] = _column(name, self.series(name))
        return self._read[name]

    def exactly(self, name: str) -> Values:
        """For use as levels: as categories, if float64 would merge its whole numbers."""
        column = self[name]
        if not isinstance(column, np.ndarray) or self.series(name).dtype.is_float():
            return column
        if not (abs(column) >= EXACT_FLOATS).any():
            return column
        return categories(np.array(self.series(name).to_list(), object))

    def keys(self, name: str) -> Any:
        """The values as groups or clusters are named by: of any type, and none merged."""
        series = self.series(name)
        exact = self.exactly(name) if series.dtype.is_integer() and series.null_count() else None
        return exact if hasattr(exact, "categories") else series.to_pandas().array

    def parse_numbers(self, name: str) -> list[str]:
        """From now on, read a column of text as numbers. Returns the text that is no number."""
        if isinstance(column := self[name], np.ndarray):
            return []
        import pandas as pd

        column = column.remove_unused_categories()
        numbers = np.asarray(pd.to_numeric(column.categories, errors="coerce"), float)
        self._read[name] = np.append(numbers, np.nan)[column.codes]
        return column.categories[np.isnan(numbers)].tolist()

    def declares_levels(self, name: str) -> bool:
        return self.series(name).dtype in (nw.Categorical, nw.Enum)

    def side_by_side(self, names: list[str]) -> np.ndarray | None:
        """These columns as one (n, p) array, copied once. None unless all are numbers."""
        if names != self._joined[0]:
            if not all(self.series(name).dtype.is_numeric() for name in names):
                return None
            block = np.empty((len(names), len(self)))

            def fill(j: int) -> None:
                block[j] = _column(names[j], self.series(names[j]))

            list((parallel if block.size > _PARALLEL_ABOVE else map)(fill, range(len(names))))
            self._read |= zip(names, block, strict=True)
            self._joined = names, block.T
        return self._joined[1]


def _column(name: str, series: nw.Series[Any]) -> Values:
    dtype = series.dtype
    if dtype.is_numeric() or dtype.is_boolean():
        floats = series if dtype.is_float() else series.cast(nw.Float64)
        if series.implementation.is_pyarrow() and len(floats) and not floats.null_count():
            # Arrow's `to_numpy` would import pandas.
            parts = [np.from_dlpack(chunk) for chunk in floats.to_native().chunks]
            return np.asarray(np.concatenate(parts) if len(parts) > 1 else parts[0], float)
        return np.asarray(floats.to_numpy(), float)
    import pandas as pd

    # narwhals would turn an Arrow dictionary into its values, and lose the list of levels.
    values = (series.to_native() if series.implementation.is_pyarrow() else series).to_pandas()
    kind = pd.api.types.infer_dtype(values)
    numeric = kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    if numeric or values.isna().all():
        return np.array(values.astype(object).where(values.notna(), np.nan), float)
    if series.dtype.is_temporal() or kind in ("date", "datetime", "time", "timedelta"):
        raise ValueError(
            f"column {name!r} holds dates or times: turn it into a number, such as days elapsed, or"
            " into text"
        )
    # The order of a polars Categorical is an accident of the data; an Enum's or pandas' is chosen.
    accidental = series.implementation.is_polars() and dtype == nw.Categorical
    chosen_order = kind == "categorical" and not accidental
    return categories(values.array if chosen_order else values.astype(object))


def categories(values: Any) -> "pd.Categorical":
    """Categories whose levels are plain numbers or text, sorted unless already in order."""
    import pandas as pd

    ordered = isinstance(values, pd.Categorical)
    codes, found = (values.codes, values.categories) if ordered else pd.factorize(values)
    levels = [level(value) for value in found.tolist()]
    if len({isinstance(each, str) for each in levels}) > 1:
        levels = list(map(str, levels))
    distinct = list(dict.fromkeys(levels)) if ordered else sorted(set(levels))
    places = np.append(pd.Index(distinct).get_indexer(levels), -1)
    return pd.Categorical.from_codes(places[codes], distinct)


def missing(column: Values) -> np.ndarray:
    return np.isnan(column) if isinstance(column, np.ndarray) else column.codes < 0
