"""The data, the decision boundary, and how a solver reached it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, colors
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.ticker import MaxNLocator

from jaxlogreg.hints import Column, Data
from jaxlogreg.inputs import convert
from jaxlogreg.plots.canvas import ROUNDING, axes, observed, plain
from jaxlogreg.results import prediction
from jaxlogreg.results.fits import Fit
from jaxlogreg.results.quantities import History

_MOST_POINTS = 20_000  # more are slow to draw, and only hide one another


def decision_boundary(
    fit: Fit, X: Data, y: Column, ax: Axes | None = None, *, labels: Sequence[str] | None = None
) -> Axes:
    """The rows by class, and the line where the logit is zero. The model must have two columns.

    With an offset, the line is that of a row with the mean offset.
    """
    ax, offset = _scatter(fit, X, y, ax, labels)
    at = f" at offset {offset:.3g}" if fit.about.has_offset else ""
    coef, direction = fit.estimates.finite_part[0], fit.estimates.direction[0]
    if fit.estimates.aliased.any():
        ax.set_title("the columns determine one another, so the data give no line")
    elif direction.any():
        _line(ax, fit, direction, 0, color="black", linestyle="--", label="a separating line")
    else:
        _line(ax, fit, coef, offset, color="black", label=f"decision boundary{at}")
    ax.legend(loc="best")
    return ax


def boundary_path(
    fit: Fit,
    X: Data,
    y: Column,
    ax: Axes | None = None,
    *,
    labels: Sequence[str] | None = None,
    lines: int = 25,
) -> Axes:
    """The boundary at evenly spaced steps of a fit made with history=True."""
    path = _history(fit).coef
    ax, offset = _scatter(fit, X, y, ax, labels)
    shades = ScalarMappable(colors.Normalize(0, max(len(path) - 1, 1)), colormaps["viridis_r"])
    for step in np.unique(np.linspace(0, len(path) - 1, lines).round().astype(int)):
        _line(ax, fit, path[step], offset, color=shades.to_rgba(step), linewidth=1)
    _line(ax, fit, path[-1], offset, color="black", linewidth=2, label="last step")
    ax.figure.colorbar(shades, ax=ax, label="step", ticks=MaxNLocator(integer=True))
    ax.legend(loc="best")
    return ax


def cost_history(fits: Fit | Mapping[str, Fit], ax: Axes | None = None) -> Axes:
    """J at each step of a fit made with history=True.

    Several named fits are drawn by their distance from the lowest J, which tells their paths apart.
    """
    ax = axes(ax)
    named = fits if isinstance(fits, Mapping) else {"": fits}
    costs = [_history(fit).cost for fit in named.values()]
    ax.set(xlabel="step", ylabel="cost J")
    if len(costs) > 1:
        lowest = min(map(np.nanmin, costs))
        costs = [np.maximum(cost - lowest, ROUNDING) for cost in costs]
        ax.set(ylabel="J − lowest J", yscale="log")
    curves = [ax.plot(J, marker="o" if len(J) <= 40 else "", markersize=4)[0] for J in costs]
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    if isinstance(fits, Mapping):
        ax.legend(curves, map(plain, named))
    return ax


def _history(fit: Fit) -> History:
    if fit.history is None:
        raise ValueError("this plot needs a fit made with history=True")
    return fit.history


def _scatter(
    fit: Fit, X: Data, y: Column, ax: Axes | None, labels: Sequence[str] | None
) -> tuple[Axes, float]:
    """Also gives the rows' mean offset, which is zero unless the fit knows its column."""
    about, offset = fit.about, 0.0
    if (p := len(about.features)) != 2:
        raise ValueError(f"a boundary is drawn for two columns, but the model has {p}")
    design = prediction.new_design(about, X)[0][0]
    if about.offset_column is not None and convert.is_table(X):
        offset = prediction.known_offset(about, X, None)[0]
    usable = np.isfinite(design).all(1) & np.isfinite(offset)
    rows, shares, weights = observed(fit, X, y, None, None, usable)
    offset = float(np.average(np.broadcast_to(offset, len(rows))[rows], weights=weights))
    points, positive, ax = design[rows], shares >= 0.5, axes(ax)
    if len(points) > _MOST_POINTS:
        shown = np.random.default_rng(0).choice(len(points), _MOST_POINTS, replace=False)
        ax.set_title(f"{_MOST_POINTS:,} of {len(points):,} rows")
        points, positive, weights = points[shown], positive[shown], weights[shown]
    x1, x2 = points.T
    size = (28 if len(points) < 1000 else 4) * np.clip(weights / weights.mean(), 0.1, 10)
    for rows, label, marker in zip((~positive, positive), about.outcome.labels, "o^", strict=True):
        name = plain(f"{about.outcome.name} = {label}").lstrip("_")  # a legend hides "_name"
        ax.scatter(x1[rows], x2[rows], size[rows], marker=marker, alpha=0.8, label=name)
    across, up = map(plain, labels or about.features)
    ax.set(xlabel=across, ylabel=up, xlim=ax.get_xlim(), ylim=ax.get_ylim())
    return ax, offset


def _line(ax: Axes, fit: Fit, coef: np.ndarray, offset: float, **style: Any) -> None:
    level, a, b = coef if fit.about.intercept else (0, *coef)
    level += offset
    across, up = np.array(ax.get_xlim()), np.array(ax.get_ylim())
    if not np.isfinite(coef).all() or a == b == 0:
        return
    if abs(b) * np.ptp(up) > abs(a) * np.ptp(across):
        ax.plot(across, -(level + a * across) / b, **style)
    else:
        ax.plot(-(level + b * up) / a, up, **style)
