"""What all plots share: the axes, safe labels, and the rows to show."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.guards import alignment
from jaxlogreg.guards.values import bad_value
from jaxlogreg.hints import Column, Data
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.formulas import per_row
from jaxlogreg.inputs.frames import Frame
from jaxlogreg.inputs.outcomes import merge_outcomes
from jaxlogreg.output.text import printable
from jaxlogreg.results.fits import Fit

ROUNDING = 1e-16  # a log scale shows smaller errors, and zero, at this level


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def plain(text: object) -> str:
    """Users' text, kept from being read as mathematics."""
    return printable(text).replace("$", r"\$")


class Observed(NamedTuple):
    rows: np.ndarray
    """Those that a plot shows: they miss no value, and have weight."""
    events: np.ndarray
    weights: np.ndarray


def observed(
    fit: Fit, X: Data, y: Column, weights: Column, offset: Column, usable: np.ndarray
) -> Observed:
    """y and the weights may name columns. The fit's own weights column is used if X has it."""
    import pandas as pd

    alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
    if convert.is_table(X):
        frame = Frame(X)
        if weights is None and fit.about.weights_column in frame.names:
            weights = fit.about.weights_column
        y, weights = per_row(frame, "y", y), per_row(frame, "weights", weights)
    n = len(usable)
    labels = np.asarray(convert.per_row("y", y, n, numeric=False))
    w = np.ones(n) if weights is None else np.asarray(convert.per_row("weights", weights, n), float)
    if fault := bad_value("weights", np.where(np.isnan(w), 0, w)):  # a missing one is no fault
        raise ValueError(fault)
    rows = usable & (w > 0) & ~pd.isna(labels)
    if not rows.any():
        raise ValueError("no row has a label, a weight and all the values that the model uses")
    return Observed(rows, _events(fit, labels[rows]), w[rows])


def _events(fit: Fit, y: np.ndarray) -> np.ndarray:
    """y as the share of events in each row, coded as the fit coded it."""
    as_given = fit.about.outcome.labels in ((0, 1), (None, 1)) and y.dtype.kind in "biuf"
    shares, outcome = convert.labels(y, None if as_given else fit.event)
    merge_outcomes(fit.about.outcome, outcome)  # refuses labels that the fit did not have
    return shares.astype(float)
