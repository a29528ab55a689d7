"""Plots. Each takes an optional matplotlib axes, draws on it and returns it."""

from jaxlogreg.plots.evaluation import calibration, coefficients, confusion_matrix, roc
from jaxlogreg.plots.fitting import boundary_path, cost_history, decision_boundary

__all__ = [
    "boundary_path",
    "calibration",
    "coefficients",
    "confusion_matrix",
    "cost_history",
    "decision_boundary",
    "roc",
]
