"""Holds hand-written derivatives against autodiff, and says what is wrong with them."""

from jaxlogreg.checks.report import DerivativeReport
from jaxlogreg.checks.run import assert_derivatives, check_derivatives

__all__ = ["DerivativeReport", "assert_derivatives", "check_derivatives"]
