"""Logistic regression by automatic differentiation: one fit or a million, each with a verdict.

The public names are listed in ``__init__.pyi`` and load on first use, so that importing the
package, or asking the command line for help, does not import JAX.
"""

import lazy_loader

from jaxlogreg.guards import forks

__version__ = "0.1.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
forks.watch()
