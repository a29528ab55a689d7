"""Records as one flat array of float64 each, which is how they cross into compiled code and back.

Every argument and result adds microseconds to a call, and that is most of a small fit's time.
Inside compiled code, the batch is each field's last axis.
"""

from functools import cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxlogreg.core.records import Progress, Start, layouts

Fields = dict[str, Array]
"""The fields of `Progress`, inside compiled code."""


class _Place(NamedTuple):
    entries: slice | int
    shape: tuple[int, ...]
    dtype: type


@cache
def _places(record: type, d: int) -> tuple[list[_Place], int]:
    places, length = [], 0
    for axes, dtype, _ in layouts(record).values():
        entries = slice(length, length + d**axes) if axes else length
        places.append(_Place(entries, (d,) * axes, dtype))
        length += d**axes
    return places, length


def length(record: type, d: int) -> int:
    return _places(record, d)[1]


def pack_start(start: Start, d: int, out: np.ndarray | None = None) -> np.ndarray:
    """(fits, record). Without `out` to write into, there is one row if all fits start alike."""
    if out is None:
        fits = max((len(a) for a in start if isinstance(a, np.ndarray)), default=1)
        out = np.empty((fits, length(Start, d)))
    out.fill(0)
    for place, value in zip(_places(Start, d)[0], start, strict=True):
        if isinstance(value, np.ndarray):
            out[:, place.entries] = value.reshape(len(value), -1) if value.ndim == 3 else value
        elif value:
            out[:, place.entries] = value
    return out


def unpack_start(packed: Float[Array, "fits record"], d: int) -> Start:
    places = _places(Start, d)[0]
    return Start(*(packed.T[at].reshape(*shape, -1).astype(dtype) for at, shape, dtype in places))


def pack_progress(fields: Fields) -> Float[Array, "fits record"]:
    parts = [fields[name].reshape(-1, fields[name].shape[-1]) for name in layouts(Progress)]
    return jnp.concatenate(parts, dtype=jnp.float64).T


def unpack_progress(packed: np.ndarray, d: int) -> Progress:
    """Its floating-point fields are views of `packed`."""
    arrays = []
    for entries, shape, dtype in _places(Progress, d)[0]:
        values = packed[:, entries] if dtype is float else packed[:, entries].astype(dtype)
        arrays.append(values.reshape(-1, d, d) if len(shape) == 2 else values)
    return Progress(*arrays)
