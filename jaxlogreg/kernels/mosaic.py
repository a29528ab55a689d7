"""A Pallas (Mosaic GPU) sweep for batches of small fits: one GPU thread sums one dataset.

The kernel differentiates the same row loss as every other sweep. It needs JAX 0.11 or newer.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal
from jaxtyping import Array, Float

from jaxlogreg.core.sums import Block, BlockSums, Method, row_scale
from jaxlogreg.designs.dense import Dense
from jaxlogreg.objective import Loss
from jaxlogreg.runtime.linalg import triangle_places

LANES = 128
"""The threads of one warpgroup."""

# A thread keeps d(d + 1)/2 + 2d + 1 sums in registers.
_MOST_COEFFICIENTS = 12


def supports(device: Any, method: Method, d: int) -> bool:
    """Hopper or newer, and only the logistic loss: another may use what Mosaic cannot lower."""
    hopper = float(getattr(device, "compute_capability", 0)) >= 9
    recent = hopper and jax.__version_info__ >= (0, 11)
    return recent and d <= _MOST_COEFFICIENTS and method._replace(rules=Method().rules) == Method()


def sweeper(
    method: Method, block: Block, interpret: Any = None
) -> Callable[[Array, Any], BlockSums]:
    """Lay the block out with the datasets last, once, and return its `sweep(theta, exact)`."""
    assert isinstance(block.design, Dense)
    fits, d, _ = block.design.columns.shape
    padding = ((0, 0), (0, 0), (0, -fits % LANES))
    data = jnp.concatenate([block.design.columns, jnp.stack(block[1:], axis=1)], axis=1)
    data = jnp.pad(data.transpose(2, 1, 0), padding)
    places = triangle_places(d)

    def run(theta: Array, exact: bool) -> BlockSums:
        sums = _launch(method.family.loss, data, jnp.pad(theta, padding[1:]), exact, interpret)[
            :, :fits
        ].T
        gradient, triangle, judged = jnp.split(sums, [d, d + places.max() + 1], axis=1)
        judged = judged if exact else jnp.zeros((fits, 1 + d), sums.dtype)
        derivatives = jnp.concatenate([triangle[:, places], gradient[:, None]], axis=1)
        return BlockSums(judged[:, 0], derivatives, judged[:, 1:])

    both = partial(run, exact=True), partial(run, exact=False)
    return lambda theta, exact: lax.cond(exact, *both, theta)


def add_row(loss: Loss, sums: list[Array], row: list[Array], theta: list[Array]) -> list[Array]:
    """The sums after one more row: the gradient, the Hessian's triangle, any loss and bounds."""
    *x, y, weight, offset = row
    z = sum((a * b for a, b in zip(x, theta, strict=True)), offset)
    value, slope, curvature = (weight * a for a in _lowerable(partial(_derivatives, loss), z, y))
    terms = [slope * a for a in x]
    terms += [curvature * x[i] * x[j] for i, j in zip(*np.tril_indices(len(x)), strict=True)]
    if len(sums) == len(terms):
        return [a + b for a, b in zip(sums, terms, strict=True)]
    scale = row_scale(weight, z)
    column_bounds = [
        jnp.maximum(old, abs(a) * scale) for old, a in zip(sums[-len(x) :], x, strict=True)
    ]
    return [a + b for a, b in zip(sums, [*terms, value], strict=False)] + column_bounds


def _launch(
    loss: Loss, data: Float[Array, "rows d+3 fits"], theta: Array, exact: bool, interpret: Any
) -> Float[Array, "sums fits"]:
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import mosaic_gpu as plgpu

    (rows, width, fits), d = data.shape, len(theta)
    count = d + d * (d + 1) // 2 + exact * (1 + d)
    layout = plgpu.Layout.WG_STRIDED((LANES,), vec_size=1)
    read: Any = partial(plgpu.load, layout=layout, optimized=False)

    def kernel(data_ref: Any, theta_ref: Any, sums_ref: Any) -> None:
        mine = pl.ds(lax.axis_index("group") * LANES, LANES)
        coefficients = [read(theta_ref.at[j, mine]) for j in range(d)]

        def body(index: Array, sums: list[Array]) -> list[Array]:
            row = [read(data_ref.at[index, k, mine]) for k in range(width)]
            return add_row(loss, sums, row, coefficients)

        zero = plgpu.layout_cast(jnp.zeros(LANES, data.dtype), layout)
        sums = lax.fori_loop(jnp.int32(0), jnp.int32(rows), body, [zero] * count)
        for place, total in enumerate(sums):
            sums_ref[place, mine] = total

    options = {} if interpret is None else {"interpret": interpret}
    out = jax.ShapeDtypeStruct((count, fits), data.dtype)
    grid: Any = {"grid": (fits // LANES,), "grid_names": ("group",)}
    return plgpu.kernel(kernel, out_type=out, **grid, **options)(data, theta)


def _derivatives(loss: Loss, z: Array, y: Array) -> tuple[Array, Array, Array]:
    """ℓ, ℓ′ and ℓ″ in forward mode, which stays elementwise."""
    unit = (jnp.ones_like(z),)
    (value, slope), (_, curvature) = jax.jvp(
        lambda z: jax.jvp(lambda z: loss(z, y), (z,), unit), (z,), unit
    )
    return value, slope, curvature


def _log1p(x: Array, **_: Any) -> Array:
    """Accurate for tiny x too: the quotient undoes the rounding of 1 + x."""
    rounded = 1 + x
    return jnp.where(rounded == 1, x, jnp.log(rounded) * x / (rounded - 1))


_SUBSTITUTES: dict[str, Callable[..., Any]] = {
    "add_any": lax.add,
    "integer_pow": lambda x, y: math.prod([x] * y) if y > 0 else 1 / math.prod([x] * -y),
    "log1p": _log1p,
}


def _lowerable(function: Callable[..., Any], *args: Array) -> list[Array]:
    """`function(*args)`, with substitutes for the primitives that Mosaic GPU cannot lower."""
    traced = jax.make_jaxpr(function)(*args).jaxpr
    known = dict(zip(traced.invars, args, strict=True))

    def look_up(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else known[atom]

    for equation in traced.eqns:
        apply = _SUBSTITUTES.get(equation.primitive.name, equation.primitive.bind)
        results = apply(*map(look_up, equation.invars), **equation.params)
        known.update(zip(equation.outvars, jax.tree.leaves(results), strict=True))
    return list(map(look_up, traced.outvars))
