"""The pictures behind the `plot` methods of the bootstrap, permutation, validation and scan."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxlogreg.plots.canvas import axes, plain


def histogram(values: np.ndarray, marks: Mapping[str, Any], name: str, ax: Axes | None) -> Axes:
    ax, finite = axes(ax), np.isfinite(values)
    ax.hist(values[finite], 40, color="lightsteelblue")
    _mark(ax, marks)
    ax.set(xlabel=plain(name), ylabel="replicates")
    if not finite.all():
        ax.set_title(
            f"not shown: {np.isinf(values).sum():,} infinite and {np.isnan(values).sum():,} unknown"
        )
    return ax


def penalty_path(
    l2: np.ndarray,
    mean: np.ndarray,
    stderr: np.ndarray,
    marks: Mapping[str, float],
    ax: Axes | None,
) -> Axes:
    ax, order = axes(ax), np.argsort(l2)
    shown = order[np.isfinite(mean[order])]
    ax.errorbar(l2[shown], mean[shown], stderr[shown], marker="o", capsize=2)
    if l2.all():
        ax.set_xscale("log")
    else:
        ax.set_xscale("symlog", linthresh=l2[l2 > 0].min(initial=1))
    _mark(ax, {label: [value] for label, value in marks.items()})
    ax.set(xlabel="l2", ylabel="held-out log-loss ± standard error")
    return ax


def significance(p_values: np.ndarray, ax: Axes | None) -> Axes:
    ax = axes(ax)
    ax.plot(-np.log10(np.maximum(p_values, 1e-320)), ".", markersize=4)
    ax.axhline(np.log10(len(p_values) / 0.05), color="C3", linestyle="--", label="0.05, Bonferroni")
    ax.set(xlabel="candidate", ylabel="−log₁₀ p")
    ax.legend()
    return ax


def _mark(ax: Axes, marks: Mapping[str, Any]) -> None:
    styles: Any = ("-", "--")
    for (label, places), style in zip(marks.items(), styles, strict=False):
        finite = [place for place in places if np.isfinite(place)]
        ax.vlines(
            finite,
            0,
            1,
            colors="C3",
            linestyles=style,
            label=label,
            transform=ax.get_xaxis_transform(),
        )
    ax.legend()
