"""What goes into a compiled fit and what comes out, each as one flat record of float64.

Every argument and result adds to the cost of a call, which is most of a small fit's time.
"""

from functools import cache
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

Fields = tuple[tuple[str, int], ...]
"""Names, each with its number of axes of length d."""

START: Fields = (
    ("tol", 0),
    ("rough", 0),  # at most this many rough sweeps supply the start: full steps, with no verdict
    ("stragglers", 0),  # the share of a tile that may be left running, so as not to hold the rest
    ("from_null", 0),  # whether to begin at the fit of the intercept alone
    ("max_iter", 0),
    ("n_iter", 0),
    ("tiles", 0),
    ("blocks", 0),
    ("n_obs", 0),  # what J is divided by; zero means the rows' total weight
    ("l2", 0),  # handed through to the estimates
    ("coef", 1),
    ("centre", 1),  # what was subtracted from the columns after the intercept's
    ("terms", 1),  # see loop.Sums
    ("penalty", 2),  # J gains ½ θᵀ penalty θ; a matrix, so that it survives a rotation
)

ESTIMATES: Fields = (
    ("status", 0),
    ("n_iter", 0),
    ("cost", 0),
    ("loglik", 0),
    ("l2", 0),
    ("n_obs", 0),
    ("null_loglik", 0),
    ("saturated_loglik", 0),
    ("n_rows", 0),
    ("uneven_weights", 0),
    ("n_clusters", 0),
    ("promoted", 0),
    ("coef", 1),
    ("finite_part", 1),
    ("direction", 1),
    ("aliased", 1),
    ("finite_cov", 2),
)

PROGRESS: Fields = (*ESTIMATES, ("stop_reason", 0), ("step", 1), ("hessian", 2))


@cache
def layout(fields: Fields, d: int) -> tuple[dict[str, tuple[slice, tuple[int, ...]]], int]:
    """Each field's place and shape, and the record's length."""
    places, length = {}, 0
    for name, axes in fields:
        places[name] = slice(length, length + d**axes), (d,) * axes
        length += d**axes
    return places, length


def unpack(fields: Fields, d: int, records: Float[Array, "record fits"]) -> dict[str, Array]:
    return {
        name: records[place].reshape(*shape, records.shape[1])
        for name, (place, shape) in layout(fields, d)[0].items()
    }


def pack(fields: Fields, **values: Any) -> Float[Array, "fits record"]:
    parts = [values[name].reshape(-1, values[name].shape[-1]) for name, _ in fields]
    return jnp.concatenate(parts, dtype=jnp.float64).T
