"""What a fit says, and how well it predicts."""

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.hints import Column, Data
from jaxlogreg.plots.canvas import axes, observed, plain
from jaxlogreg.results.fits import Fit, Fits
from jaxlogreg.status import Status

_MOST_LABELS = 60  # more would overlap


def confusion_matrix(
    fit: Fit,
    X: Data,
    y: Column,
    ax: Axes | None = None,
    *,
    threshold: float = 0.5,
    weights: Column = None,
    offset: Column = None,
) -> Axes:
    """Counts of true against predicted labels."""
    probability, ones, zeros = _scored(fit, X, y, weights, offset)
    counts = np.array([np.bincount(probability >= threshold, truth, 2) for truth in (zeros, ones)])
    ax = axes(ax)
    ax.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if count > counts.max() / 2 else "black"
        text = f"{count:,.10g}"
        ax.text(column, row, text, ha="center", va="center", color=colour, size="x-large")
    labels = list(map(plain, fit.about.outcome.labels))
    ax.set_xticks([0, 1], labels)
    ax.set_yticks([0, 1], labels)
    ax.set(xlabel="predicted", ylabel="true", title=f"accuracy {counts.trace() / counts.sum():.1%}")
    return ax


def roc(
    fit: Fit,
    X: Data,
    y: Column,
    ax: Axes | None = None,
    *,
    weights: Column = None,
    offset: Column = None,
) -> Axes:
    """The ROC curve, with the area under it."""
    probability, ones, zeros = _scored(fit, X, y, weights, offset)
    if not (ones.any() and zeros.any()):
        raise ValueError("a ROC curve needs both outcomes")
    ranks = np.unique(-probability, return_inverse=True)[1]
    false, true = (np.r_[0, np.bincount(ranks, a).cumsum() / a.sum()] for a in (zeros, ones))
    ax = axes(ax)
    ax.plot(false, true, label=f"AUC {np.trapezoid(true, false):.3f}")
    ax.plot([0, 1], [0, 1], color="grey", linestyle=":")
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect=1)
    ax.legend(loc="lower right")
    return ax


def calibration(
    fit: Fit,
    X: Data,
    y: Column,
    ax: Axes | None = None,
    *,
    bins: int = 10,
    weights: Column = None,
    offset: Column = None,
) -> Axes:
    """The observed rate against the mean prediction, in bins of about equal weight."""
    probability, ones, zeros = _scored(fit, X, y, weights, offset)
    weight, shares = ones + zeros, np.arange(1, bins) / bins
    edges = np.quantile(probability, shares, weights=weight, method="inverted_cdf")
    place = np.searchsorted(edges, probability)
    sums = np.array([np.bincount(place, values) for values in (weight, weight * probability, ones)])
    sums = sums[:, sums[0] > 0]
    size, (predicted, rate) = sums[0], sums[1:] / sums[0]
    if fit.weight_kind == "sampling":  # Kish's effective size, since such weights count nothing
        squares = np.bincount(place, weight**2)
        size = size**2 / squares[squares > 0]
    ax = axes(ax)
    ax.errorbar(predicted, rate, np.sqrt(rate * (1 - rate) / size), marker="o", capsize=2)
    ax.axline((predicted[0],) * 2, slope=1, color="grey", linestyle=":")
    ax.set(xlabel="predicted probability", ylabel="observed rate ± standard error")
    return ax


def coefficients(
    fit: Fit | Fits, ax: Axes | None = None, *, level: float = 0.95, term: str | None = None
) -> Axes:
    """A forest plot: one fit's slopes, or one `term` (by default the last) across a batch.

    An entry with no finite estimate is named with its status, and gets no point.
    """
    if isinstance(fit, Fit):
        chosen = slice(fit.about.intercept if fit.about.features else 0, None)
        names, coef, ends = fit.names[chosen], fit.coef[chosen], fit.conf_int(level)[chosen]
        status, title = np.full(len(names), fit.status), "coefficient"
    else:
        j = -1 if term is None else fit.names.index(term)
        keys = np.arange(len(fit))[:, None] if fit.groups is None else fit.groups.to_numpy(object)
        names = [", ".join(map(str, key)) for key in keys]
        coef, ends = fit.coef[:, j], fit.conf_int(level)[:, j]
        status, title = fit.status, fit.names[j]
    known, rows, ax = np.isfinite(ends).all(1), np.arange(len(names)), axes(ax)
    ax.hlines(rows[known], *ends[known].T)
    ax.plot(coef[known], rows[known], "o", markersize=5 if len(rows) <= _MOST_LABELS else 2)
    ax.axvline(0, color="grey", linestyle=":")
    if len(rows) <= _MOST_LABELS:
        why = (Status(kind).name if kind else "no error" for kind in status)
        notes = ("" if ok else f" ({text})" for ok, text in zip(known, why, strict=True))
        ax.set_yticks(rows, [plain(name) + note for name, note in zip(names, notes, strict=True)])
    elif not known.all():
        ax.set_title(f"{(~known).sum():,} of {len(rows):,} have no finite estimate")
    ax.set(xlabel=f"{plain(title)}, with {level:.0%} interval", ylim=(len(rows) - 0.5, -0.5))
    return ax


def _scored(
    fit: Fit, X: Data, y: Column, weights: Column, offset: Column
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each complete row's prediction, and its numbers of events and non-events."""
    probability = fit.predict_proba(X, offset)
    rows, share, weight = observed(fit, X, y, weights, offset, ~np.isnan(probability))
    return probability[rows], weight * share, weight * (1 - share)
