"""Turns what users pass into arrays of agreed shapes, and explains what is wrong with the rest.

Values are not scanned here. A sweep turns any bad one into NaN at no extra cost, and `first_fault`
then finds it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding

from jaxlogreg.guards import alignment
from jaxlogreg.guards.limits import check_coefficients
from jaxlogreg.guards.values import bad_value
from jaxlogreg.hints import AnyArray
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, encode_outcome
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources import Rows, Source, Stacked

if TYPE_CHECKING:
    from jaxlogreg.inputs.formulas import Framed

NO_WEIGHT = "weights are all zero, or their sum overflows, so there is nothing to fit"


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
        weights, offset, cluster = (None if a is None else np.asarray(a)[None] for a in self[2:5])
        X, y = np.asarray(self.X)[None], np.asarray(self.y)[None]
        return Rows(X, y, weights, offset, None, cluster)


def dataset(
    X: object,
    y: object,
    weights: object = None,
    offset: object = None,
    cluster: object = None,
    event: object = None,
    intercept: bool = True,
) -> Dataset:
    """From arrays, a data frame and its outcome, or a formula and its data frame."""
    if type(X) is not np.ndarray and (is_formula(X) or is_frame(X)):
        from jaxlogreg.inputs import formulas  # narwhals takes a while to import

        extras = {"weights": weights, "offset": offset, "cluster": cluster}
        read: Any = formulas.from_formula if is_formula(X) else formulas.from_features
        return of_frame(read(X, y, extras, intercept), event)
    alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset, "cluster": cluster})
    matrix = design(X)
    about = ModelInfo.of_arrays(matrix.shape[1], intercept)
    if isinstance(name := getattr(y, "name", None), str):
        about = about._replace(outcome=Outcome(name))
    given = Dataset(matrix, y, weights, offset, cluster, about)
    return validated(given, declared_event(y) if event is None else event)


def of_frame(framed: "Framed", event: object) -> Dataset:
    given = Dataset(framed.X, framed.y, **framed.extras, about=framed.about, kept=framed.kept)
    return validated(given, framed.event if event is None else event)


def validated(given: Dataset, event: object) -> Dataset:
    """Given a design, make the rest arrays of its length, and code the labels and clusters."""
    X, y, weights, offset, cluster, about, kept = given
    n = len(X)
    check_size(n, len(about.names))
    y, outcome = labels(per_row("y", y, n, numeric=False), event, about.outcome.name)
    weights, offset = per_row("weights", weights, n), per_row("offset", offset, n)
    cluster = cluster_codes(per_row("cluster", cluster, n, numeric=False))
    sums = about.checksums or checksums(X, y, about.intercept)
    about = about._replace(outcome=outcome, checksums=sums)
    return Dataset(X, y, weights, offset, cluster, about, kept)


def second(y: object, data: object) -> Any:
    """y, or a formula's data frame, whichever way it was passed."""
    if (y is None) == (data is None):
        raise TypeError("pass X and y, or a formula and its data frame")
    return data if y is None else y


def is_formula(value: object) -> bool:
    """Text, or a pair of the outcome's name and a list of the features' names."""
    pair = isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str)
    return pair or isinstance(value, str)


def is_frame(value: object) -> bool:
    return hasattr(value, "columns")


def is_table(value: object) -> bool:
    """A data frame, or a dict of columns."""
    return is_frame(value) or isinstance(value, Mapping)


def on_host(value: object) -> bool:
    if not isinstance(value, jax.Array):
        return True
    devices: Any = value.devices()
    return [device.platform for device in devices] == ["cpu"]


def array(name: str, given: object, numeric: bool = True) -> Any:
    """The value as an array, not copied if it is one."""
    value = given if type(given) is np.ndarray else _as_array(name, given)
    usable = value.dtype.kind in "biuf" or (not numeric and value.dtype.kind != "c")
    if usable or not isinstance(value, np.ndarray):
        return value
    if value.dtype.kind not in "OV":
        raise ValueError(f"{name} must hold real numbers, not {value.dtype}")
    try:
        return value.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def _as_array(name: str, value: object) -> AnyArray:
    """A NumPy array, unless the value lies on another device than the host."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} is being traced by jit, vmap or grad. Use jaxlogreg.core.fit there."
        )
    if isinstance(value, jax.Array) and not on_host(value):
        return _on_an_automatic_mesh(value)
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        return value if isinstance(value, np.memmap) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def _on_an_automatic_mesh(value: jax.Array) -> jax.Array:
    """The same shards. `jax.make_mesh` makes sharding part of the type, which forbids slicing."""
    sharding = value.sharding
    if not isinstance(sharding, NamedSharding) or not sharding.mesh.explicit_axes:
        return value
    mesh = sharding.mesh.update(axis_types=(AxisType.Auto,) * len(sharding.mesh.axis_names))
    with scope():
        return jax.device_put(value, NamedSharding(mesh, sharding.spec))


def indexed(value: AnyArray, index: tuple[slice, int | None] | None) -> Any:
    """`value[index]`, unaffected by the caller's JAX settings if it lies on a device."""
    if isinstance(value, np.ndarray):
        return value[index]
    with scope():
        return value[index]


def design(given: object) -> Any:
    X = array("X", given)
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


def per_row(name: str, given: object, n: int, numeric: bool = True) -> Any:
    """One value for each of n rows."""
    if given is None and name != "y":
        return None
    value = array(name, given, numeric)
    if value.shape == (n, 1):
        return indexed(value, np.s_[:, 0])
    if value.shape != (n,):
        raise ValueError(
            f"{name} has shape {value.shape}, but X has {n} rows, so it must be ({n},)"
        )
    return value


def labels(y: AnyArray, event: object, name: str = "y") -> tuple[Any, Outcome]:
    if not isinstance(y, np.ndarray) and event is None:
        return y, Outcome(name)
    return encode_outcome(np.asarray(y), event, name)


def cluster_codes(ids: "AnyArray | None") -> np.ndarray | None:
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


def per_fit(name: str, given: object, size: int | None, shape: tuple[int, ...]) -> np.ndarray:
    """`l2` or `init`, shared or for each fit, as (1 or size, *shape). One fit has no size."""
    if type(given) is float and not shape and 0 <= given < math.inf:
        return np.array([given])
    value = np.asarray(array(name, given), float)
    if value.shape != shape and (size is None or value.shape != (size, *shape)):
        wanted = f"of shape {shape}, the intercept first if there is one" if shape else "one number"
        each = "" if size is None else f", or of shape {(size, *shape)}"
        raise ValueError(f"{name} must be {wanted}{each}; it has shape {value.shape}")
    if not (np.isfinite(value) & (value >= 0 if name == "l2" else True)).all():
        raise ValueError(f"{name} must be finite" + (" and not negative" if name == "l2" else ""))
    return value[None] if value.shape == shape else value


@np.errstate(over="ignore")
def refuse_faults(data: Dataset) -> None:
    """For callers that cannot wait for a sweep to show a bad value."""
    rows = data.rows()
    if fault := first_fault(Stacked(rows, 1), data.about.features, data.kept):
        raise ValueError(fault)
    if rows.weights is not None and not 0 < rows.weights.sum(dtype=float) < math.inf:
        raise ValueError(NO_WEIGHT)


def first_fault(source: Source, names: Sequence[str], kept: np.ndarray | None) -> str | None:
    """What makes this process's rows of a single dataset invalid, if anything."""
    seen = 0

    def row_number(place: int) -> int:
        return seen + place if kept is None else np.flatnonzero(kept)[seen + place]

    for rows in source.chunks():
        for name in ("X", "y", "weights", "offset"):
            values = getattr(rows, name)
            if values is not None and (fault := bad_value(name, values[0], row_number, names)):
                return fault
        seen += rows.y.shape[1]
    return None
