"""What all plots share."""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.guards import alignment
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.formulas import per_row
from jaxlogreg.inputs.frames import Frame
from jaxlogreg.inputs.outcomes import merge_outcomes
from jaxlogreg.output.text import printable
from jaxlogreg.results.fits import Fit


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


def observed(fit: Fit, X: Any, y: Any, weights: Any, offset: Any, usable: np.ndarray) -> Observed:
    """y and the weights may name columns. The fit's own weights column is used if X has it."""
    import pandas as pd

    alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
    if convert.is_table(X):
        frame = Frame(X)
        if weights is None and fit.about.weights_column in frame.names:
            weights = fit.about.weights_column
        y, weights = per_row(frame, "y", y), per_row(frame, "weights", weights)
    n = len(usable)
    y = np.asarray(convert.per_row("y", y, n, numeric=False))
    weights = np.ones(n) if weights is None else np.asarray(convert.per_row("weights", weights, n))
    if (bad := (weights < 0) | np.isinf(weights)).any():
        raise ValueError(f"weights must be finite and not negative, unlike row {bad.argmax()}")
    rows = usable & (weights > 0) & ~pd.isna(y)
    if not rows.any():
        raise ValueError("no row has a label, a weight and all the values that the model uses")
    return Observed(rows, _events(fit, y[rows]), weights[rows].astype(float))


def _events(fit: Fit, y: np.ndarray) -> np.ndarray:
    """y as the share of events in each row, coded as the fit coded it."""
    event = (
        None
        if fit.about.outcome.labels in ((0, 1), (None, 1)) and y.dtype.kind in "biuf"
        else fit.event
    )
    shares, outcome = convert.labels(y, event)
    merge_outcomes(fit.about.outcome, outcome)
    return shares.astype(float)
