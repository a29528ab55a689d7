"""`jaxlogreg fit --plot`."""

import warnings
from pathlib import Path
from typing import Any

import narwhals as nw
from matplotlib.figure import Figure

from jaxlogreg import plots
from jaxlogreg.cli.selection import Selection
from jaxlogreg.inputs.formulas import from_formula
from jaxlogreg.output.files import write_atomically
from jaxlogreg.results.fits import Fit, Fits


def save_plot(
    fit: Fit | Fits,
    selection: Selection,
    data: Any,
    kind: str | None,
    level: float,
    path: Path,
) -> None:
    about = fit.about
    flat = about.encoding and about.encoding.plain and len(about.features) == 2
    flat = flat and not about.has_offset
    if kind == "boundary" and not flat:
        raise ValueError("the boundary can be drawn only for two numeric features and no offset")
    figure = Figure(layout="constrained")
    ax = figure.subplots()
    if data is None or isinstance(fit, Fits) or kind == "coefficients" or not (kind or flat):
        plots.coefficients(fit, ax, level=level)
    else:
        used = from_formula(selection.model, data, selection.extras, about.intercept)
        rows = (
            data if used.kept is None else nw.from_native(data)[used.kept.nonzero()[0]].to_native()
        )
        if kind == "roc":
            extras = {role: used.extras.get(role) for role in ("weights", "offset")}
            plots.roc(fit, rows, used.y, ax, **extras)
        else:
            plots.decision_boundary(fit, rows, used.y, ax)
    with write_atomically(path) as temporary, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(temporary, dpi=150)
