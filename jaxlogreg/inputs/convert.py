"""Turns what users pass into arrays of agreed shapes, and explains what is wrong with the rest.

Values are not scanned here. A sweep turns any bad one into NaN at no extra cost, and `first_fault`
then finds it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding

from jaxlogreg.guards import alignment
from jaxlogreg.guards.limits import check_coefficients
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, encode_outcome
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.source import Source
from jaxlogreg.sources.stacked import Stacked


class Dataset(NamedTuple):
    """One dataset. The arrays are NumPy's, or JAX's if they lie on other devices than the host."""

    X: Any
    y: Any
    weights: Any
    offset: Any
    cluster: Any
    about: ModelInfo
    kept: np.ndarray | None = None
    """Which rows of a data frame these are, if some were dropped."""

    def rows(self) -> Rows:
        X, y, weights, offset, cluster = (
            None if a is None else np.asarray(a)[None] for a in self[:5]
        )
        return Rows(X, y, weights, offset, None, cluster)  # type: ignore[arg-type]


def dataset(
    X: Any,
    y: Any,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    event: Any = None,
    intercept: bool = True,
) -> Dataset:
    """From arrays, a data frame and its outcome, or a formula and its data frame."""
    about, kept, name = None, None, getattr(y, "name", None)
    if type(X) is not np.ndarray and (is_formula(X) or is_frame(X)):
        from jaxlogreg.inputs import formulas  # narwhals takes a while to import

        given = {"weights": weights, "offset": offset, "cluster": cluster}
        read = formulas.from_formula if is_formula(X) else formulas.from_features
        X, y, extras, about, kept, declared = read(X, y, given, intercept)
        (weights, offset, cluster), name = extras.values(), about.outcome.name
    else:
        alignment.check_rows(
            {"X": X, "y": y, "weights": weights, "offset": offset, "cluster": cluster}
        )
        declared = declared_event(y)
    X, event = design(X), declared if event is None else event
    n, p = X.shape
    about = about or ModelInfo.of_arrays(p, intercept)
    check_size(n, len(about.names))
    y, outcome = labels(
        per_row("y", y, n, numeric=False), event, name if isinstance(name, str) else "y"
    )
    weights, offset = per_row("weights", weights, n), per_row("offset", offset, n)
    cluster = cluster_codes(per_row("cluster", cluster, n, numeric=False))
    about = about._replace(outcome=outcome, checksums=checksums(X, y, about.intercept))
    return Dataset(X, y, weights, offset, cluster, about, kept)


def second(y: Any, data: Any) -> Any:
    """y, or a formula's data frame, whichever way it was passed."""
    if (y is None) == (data is None):
        raise TypeError("pass X and y, or a formula and its data frame")
    return data if y is None else y


def is_formula(value: Any) -> bool:
    """Text, or a pair of the outcome's name and a list of the features' names."""
    return isinstance(value, str) or (
        isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    )


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def is_table(value: Any) -> bool:
    """A data frame, or a dict of columns."""
    return is_frame(value) or isinstance(value, Mapping)


def on_host(value: Any) -> bool:
    if not isinstance(value, jax.Array):
        return True
    devices: Any = value.devices()
    return [device.platform for device in devices] == ["cpu"]


def array(name: str, value: Any, numeric: bool = True) -> Any:
    """The value as an array, not copied if it is one."""
    if type(value) is not np.ndarray:
        if isinstance(value, jax.core.Tracer):
            raise TypeError(
                f"{name} is being traced by jit, vmap or grad. Use jaxlogreg.core.fit there."
            )
        if not on_host(value):
            return _on_an_automatic_mesh(value)
        if hasattr(value, "toarray"):
            raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
        if np.ma.is_masked(value):
            value = value.astype(float).filled(np.nan)
        try:
            value = value if isinstance(value, np.memmap) else np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} is not a rectangular array: {error}") from None
    if value.dtype.kind in "biuf" or (not numeric and value.dtype.kind != "c"):
        return value
    if value.dtype.kind not in "OV":
        raise ValueError(f"{name} must hold real numbers, not {value.dtype}")
    try:
        return value.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def _on_an_automatic_mesh(value: jax.Array) -> jax.Array:
    """The same shards. `jax.make_mesh` makes sharding part of the type, which forbids slicing."""
    sharding = value.sharding
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return value
    mesh = sharding.mesh.update(axis_types=(AxisType.Auto,) * len(sharding.mesh.axis_names))
    with scope():
        return jax.device_put(value, NamedSharding(mesh, sharding.spec))


def indexed(value: Any, index: Any) -> Any:
    """`value[index]`, unaffected by the caller's JAX settings if it lies on a device."""
    if isinstance(value, np.ndarray):
        return value[index]
    with scope():
        return value[index]


def design(X: Any) -> Any:
    X = array("X", X)
    if X.ndim not in (1, 2):
        hint = " For a stack of datasets, use fit_many." if X.ndim == 3 else ""
        raise ValueError(f"X must have shape (rows, columns), not {X.shape}.{hint}")
    return indexed(X, np.s_[:, None]) if X.ndim == 1 else X


def check_size(rows: int, coefficients: int) -> None:
    if not rows:
        raise ValueError("X is empty: it has no rows")
    if not coefficients:
        raise ValueError("X is empty: it has no columns, and there is no intercept")
    check_coefficients(coefficients)


def per_row(name: str, value: Any, n: int, numeric: bool = True) -> Any:
    """One value for each of n rows."""
    if value is None and name != "y":
        return None
    value = array(name, value, numeric)
    if value.shape == (n, 1):
        return indexed(value, np.s_[:, 0])
    if value.shape != (n,):
        raise ValueError(
            f"{name} has shape {value.shape}, but X has {n} rows, so it must be ({n},)"
        )
    return value


def labels(y: Any, event: Any, name: str = "y") -> tuple[Any, Outcome]:
    if not isinstance(y, np.ndarray) and event is None:
        return y, Outcome(name)
    return encode_outcome(np.asarray(y), event, name)


def cluster_codes(ids: Any) -> np.ndarray | None:
    if ids is None:
        return None
    import pandas as pd

    ids = np.asarray(ids)
    codes = pd.factorize(ids.ravel())[0].reshape(ids.shape)
    if codes.min() < 0:
        raise ValueError(f"cluster is missing in row {np.argwhere(codes < 0)[0][-1]}")
    if codes.max() < 1:
        raise ValueError("cluster must name at least two clusters")
    return codes


def per_fit(name: str, value: Any, size: int | None, shape: tuple[int, ...]) -> np.ndarray:
    """`l2` or `init`, shared or for each fit, as (1 or size, *shape). One fit has no size."""
    if type(value) is float and not shape and 0 <= value < math.inf:
        return np.array([value])
    value = np.asarray(array(name, value), float)
    if value.shape != shape and (size is None or value.shape != (size, *shape)):
        wanted = f"of shape {shape}, the intercept first if there is one" if shape else "one number"
        each = "" if size is None else f", or of shape {(size, *shape)}"
        raise ValueError(f"{name} must be {wanted}{each}; it has shape {value.shape}")
    if not (np.isfinite(value) & (value >= 0 if name == "l2" else True)).all():
        raise ValueError(f"{name} must be finite" + (" and not negative" if name == "l2" else ""))
    return value[None] if value.shape == shape else value


def refuse_faults(data: Dataset) -> None:
    """For callers that cannot wait for a sweep to show a bad value."""
    if fault := first_fault(Stacked(data.rows(), 1), data.about.features, data.kept):
        raise ValueError(fault)
    if data.weights is not None and not np.asarray(data.weights).any():
        raise ValueError("weights are all zero, so there is nothing to fit")


def first_fault(source: Source, names: Sequence[str], kept: np.ndarray | None) -> str | None:
    """What makes this process's rows of a single dataset invalid, if anything."""
    seen = 0
    for rows in source.chunks():
        checks: list[tuple[str, Any, Any, str]] = [
            ("X", rows.X, np.isfinite, "every value must be finite"),
            ("y", rows.y, lambda y: (y >= 0) & (y <= 1), "labels must lie in [0, 1]"),
            (
                "weights",
                rows.weights,
                lambda w: np.isfinite(w) & (w >= 0),
                "weights must be finite and not negative",
            ),
            ("offset", rows.offset, np.isfinite, "every value must be finite"),
        ]
        for name, values, valid, rule in checks:
            if values is not None and not (good := valid(values[0])).all():
                place = np.unravel_index(good.argmin(), good.shape)
                column = f", column {place[1]} ({names[place[1]]!r})" if name == "X" else ""
                value = "NaN" if np.isnan(values[0][place]) else values[0][place]
                row = seen + place[0] if kept is None else np.flatnonzero(kept)[seen + place[0]]
                return f"{name} is {value} in row {row}{column}: {rule}"
        seen += rows.y.shape[1]
    return None
