"""What all plots share."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg import inputs
from jaxlogreg.outcome import merge_outcomes
from jaxlogreg.results import Fit
from jaxlogreg.text import printable


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(layout="constrained")[1]
    return ax


def plain(text: object) -> str:
    """Users' text, kept from being read as mathematics."""
    return printable(text).replace("$", r"\$")


def events(fit: Fit, y: Any, n: int) -> np.ndarray:
    """y as the share of events in each row, coded as the fit coded it."""
    event = (
        None
        if fit.about.outcome.labels in ((0, 1), (None, 1)) and np.asarray(y).dtype.kind in "biuf"
        else fit.event
    )
    shares, outcome = inputs.labels(np.asarray(inputs.per_row("y", y, n, numeric=False)), event)
    merge_outcomes(fit.about.outcome, outcome)
    return shares.astype(float)
