"""The pictures behind the `plot` methods of the bootstrap, permutation, validation and scan."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxlogreg.plots.canvas import axes, plain

Marks = Mapping[str, ArrayLike]
"""Where to draw vertical lines: one or more places for each label."""
_SMALLEST_P = 1e-320  # stands in for a p-value that has underflowed to zero


def histogram(values: np.ndarray, marks: Marks, name: str, ax: Axes | None) -> Axes:
    ax, finite = axes(ax), np.isfinite(values)
    ax.hist(values[finite], 40, color="lightsteelblue")
    _mark(ax, marks)
    ax.set(xlabel=plain(name), ylabel="replicates")
    if not finite.all():
        infinite, unknown = np.isinf(values).sum(), np.isnan(values).sum()
        ax.set_title(f"not shown: {infinite:,} infinite and {unknown:,} unknown")
    return ax


def penalty_path(
    l2: np.ndarray, mean: np.ndarray, stderr: np.ndarray, marks: Marks, ax: Axes | None
) -> Axes:
    ax, order = axes(ax), np.argsort(l2)
    shown = order[np.isfinite(mean[order])]
    ax.errorbar(l2[shown], mean[shown], stderr[shown], marker="o", capsize=2)
    if l2.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=l2[l2 > 0].min(initial=1))
    _mark(ax, marks)
    ax.set(xlabel="l2", ylabel="held-out log-loss ± standard error")
    return ax


def significance(p_values: np.ndarray, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.plot(-np.log10(np.maximum(p_values, _SMALLEST_P)), ".", markersize=4)
    ax.axhline(np.log10(len(p_values) / 0.05), color="C3", linestyle="--", label="0.05, Bonferroni")
    ax.set(xlabel="candidate", ylabel="−log₁₀ p")
    ax.legend()
    return ax


def _mark(ax: Axes, marks: Marks) -> None:
    full_height = ax.get_xaxis_transform()
    for (label, places), dashed in zip(marks.items(), (False, True), strict=False):
        finite = np.extract(np.isfinite(places), places)
        lines = ax.vlines(finite, 0, 1, colors="C3", label=label, transform=full_height)
        lines.set_linestyle("--" if dashed else "-")
    ax.legend()
