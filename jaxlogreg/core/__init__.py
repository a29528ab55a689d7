"""Pure JAX: no config, no I/O and no data-dependent exceptions. Results follow the input's dtype.

`fit` and `newton` compose with the caller's jit, vmap, grad and jacfwd.
"""

from jaxlogreg.core.differentiable import fit
from jaxlogreg.core.minimise import Solution, newton

__all__ = ["Solution", "fit", "newton"]
