"""Labelled objects that meet in one call: their rows must agree, and columns match by name.

Every public function checks its input here. Only pandas labels rows, and it need not be imported.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jaxlogreg.output.text import listed

if TYPE_CHECKING:
    import pandas as pd


def row_labels(value: object) -> "pd.Index | None":
    """The index of a pandas object or of a dict of them, or else None."""
    if type(value) is dict:
        return next((i for i in map(row_labels, value.values()) if i is not None), None)
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def check_rows(given: Mapping[str, object]) -> None:
    """Refuse objects that label their rows differently. The keys are their names."""
    check_labels({name: row_labels(value) for name, value in given.items()})


def check_labels(labels: Mapping[str, "pd.Index | None"]) -> None:
    """A difference in length is left for the check of shapes, whose message says more."""
    present = [(name, index) for name, index in labels.items() if index is not None]
    for name, index in present[1:]:
        first, expected = present[0]
        if len(index) == len(expected) and not index.equals(expected):
            raise ValueError(
                f"{name} and {first} have different indexes. Align them, or pass"
                f" {name}.to_numpy() to match rows by position."
            )


def check_batch(
    designs: Sequence[Any], per_row: Mapping[str, Any], per_fit: Mapping[str, Any]
) -> None:
    """`check_rows` for each dataset. In a frame of `per_row` values, each row is one fit's."""
    frames = {name: value for name, value in per_row.items() if _is_pandas_frame(value)}
    check_rows(frames | dict(per_fit))
    labels = {"X": list(map(row_labels, designs))}
    for name, value in per_row.items():
        first = next(iter(value), None) if row_labels(value) is not None else None
        listed_by_fit = isinstance(value, list | tuple) or row_labels(first) is not None
        if name in frames:
            labels[name] = [value.columns]
        else:
            labels[name] = list(map(row_labels, value if listed_by_fit else [value]))
    labels = {name: each for name, each in labels.items() if any(i is not None for i in each)}
    for fit in range(max(map(len, labels.values())) if len(labels) > 1 else 0):
        own = {f"{name}[{fit}]" if len(each) > 1 else name: each for name, each in labels.items()}
        check_labels({name: each[min(fit, len(each) - 1)] for name, each in own.items()})


def _is_pandas_frame(value: object) -> bool:
    return row_labels(value) is not None and hasattr(value, "columns")


def column_labels(value: object) -> list[str] | None:
    """A frame's column names, or the index of a Series of coefficients. None if just numbers."""
    labels = getattr(value, "column_names", None) if hasattr(value, "schema") else None
    labels = labels or getattr(value, "columns", row_labels(value))
    if labels is None or not any(isinstance(label, str) for label in labels):
        return None
    return list(map(str, labels))


def _places(what: str, labels: Sequence[str], names: Sequence[str], strict: bool) -> list[int]:
    """Where each of `names` is among as many `labels`.

    One may differ, since libraries spell the intercept differently. Unless `strict`, the names are
    only stand-ins such as x1, and labels that are not those are taken in order.
    """
    place = {label: at for at, label in enumerate(labels)}
    unknown = [name for name in names if name not in place]
    spare = sorted(set(range(len(labels))) - {place.get(name) for name in names})
    intercepts = {"intercept", "const", "(intercept)", "bias"}
    unmatched = {name.casefold() for name in (*unknown, *(labels[at] for at in spare))}
    if len(unknown) == len(spare) <= 1 and unmatched <= intercepts:
        return [place[name] if name in place else spare[0] for name in names]
    if strict and list(labels) != list(names):
        raise ValueError(
            f"{what} has the names {listed(labels)}, but they must be {listed(names)}. Rename"
            f" them, or pass {what}.to_numpy() to match them by position."
        )
    return list(range(len(names)))


def in_order(what: str, value: Any, names: Sequence[str] | None, strict: bool = True) -> Any:
    """A frame's columns, or a Series of coefficients, in the order of `names`. Else the value."""
    labels = None if names is None else column_labels(value)
    if labels is None or names is None or len(labels) != len(names):
        return value
    order = _places(what, labels, names, strict)
    if order == sorted(order):
        return value
    if row_labels(value) is None:
        return value.select([labels[at] for at in order])  # polars or pyarrow
    return value.take(order, axis=value.ndim - 1)


def same_columns(what: str, X: object, names: Sequence[str] | None) -> Any:
    """One of several designs. If it is a frame, it must have these columns and no others."""
    labels = column_labels(X) if hasattr(X, "columns") else None
    if labels is None or names is None:
        return X
    if sorted(labels) != sorted(names):
        raise ValueError(f"{what} has the columns {listed(labels)}, but before it {listed(names)}")
    return in_order(what, X, names)


def mask_in_order(mask: Any, size: int, groups: "pd.DataFrame | None") -> Any:
    """A Series of booleans, labelled by the groups' keys or the fits' positions, in order."""
    labels = row_labels(mask)
    if labels is None or mask.dtype.kind != "b" or len(labels) != size:
        return mask
    import pandas as pd

    known = [pd.RangeIndex(size)]
    if groups is not None:
        known.append(groups.set_index(list(groups)).index)
    for index in known:
        if set(index) == set(labels):
            return mask.loc[index].to_numpy()
    return mask
