"""Users' functions as they are now.

JAX looks up compiled code by a function's identity, so one that reads a variable would keep that
variable's first value. A snapshot is looked up by what the function computes as well.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun
from numpy.typing import DTypeLike

from jaxlogreg.objective import Loss


@dataclass(unsafe_hash=True)
class Snapshot:
    """Equal to another of the same object while that traces to the same operations and values."""

    original: Any = field(compare=False)
    key: tuple[object, ...] = field(repr=False)

    def __init__(self, original: object, traced: ClosedJaxpr) -> None:
        self.original = original
        self.key = id(original), str(traced), *map(_contents, traced.consts)


def _contents(constant: jax.Array) -> object:
    if isinstance(constant, jax.core.Tracer):
        return object()  # it has no value yet, so it equals nothing
    if jnp.issubdtype(constant.dtype, jax.dtypes.prng_key):
        constant = jax.random.key_data(constant)
    return np.asarray(constant).tobytes()


class _LossSnapshot(Snapshot):
    """Replays the trace, so a fit still predicts with its own loss after the variables change."""

    def __init__(self, loss: Loss, dtype: DTypeLike) -> None:
        self.dtype, scalar = np.dtype(dtype), jax.ShapeDtypeStruct((), dtype)
        traced = jax.make_jaxpr(lambda z, y: loss(z, y))(scalar, scalar)  # new, so never cached
        if [result.shape for result in traced.out_avals] != [()]:
            raise ValueError("loss must return one number for one row's (z, y)")
        self._replay = jaxpr_as_fun(traced)
        # With its slope, since a custom derivative rule may read variables of its own.
        super().__init__(loss, jax.make_jaxpr(jax.value_and_grad(self.__call__))(scalar, scalar))

    def __call__(self, z: jax.Array, y: jax.Array) -> jax.Array:
        return self._replay(z.astype(self.dtype), y.astype(self.dtype))[0].astype(z.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return snapshot_loss, (self.original, self.dtype)


def snapshot_loss(loss: Loss, dtype: DTypeLike) -> Loss:
    """The loss as it computes now, in this dtype."""
    if isinstance(loss, _LossSnapshot):
        return loss
    if not callable(loss):
        raise ValueError("loss must be a function (z, y) -> scalar")
    if np.dtype(dtype) != np.float64:
        return _LossSnapshot(loss, dtype)
    with jax.enable_x64(True):
        return _LossSnapshot(loss, dtype)
