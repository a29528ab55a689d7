"""Pictures of a derivative check."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from jaxlogreg.checks.report import DerivativeReport
from jaxlogreg.output.text import printable

MOST_LABELS = 25


def error_map(report: DerivativeReport, ax: Axes | None) -> Axes:
    ax = _axes(ax)
    names = [_label(name) for name in report.names]
    blocks, labels, captions = [], [], []
    for title, check in report.derivatives.items():
        if check.errors is not None:
            blocks.append(np.atleast_2d(check.errors))
            labels += ["gradient"] if check.errors.ndim == 1 else names
            captions.append(f'{title} at "{check.shown_at}"')
    if not blocks:
        return _nothing(ax)

    errors = np.clip(np.nan_to_num(np.vstack(blocks), nan=1), 1e-16, 1)
    image = ax.imshow(
        errors, norm=LogNorm(1e-16, 1), cmap="magma_r", aspect="auto", interpolation="nearest"
    )
    ax.figure.colorbar(image, ax=ax, label="relative error")
    if len(blocks) == 2:
        ax.axhline(0.5, color="tab:blue", linewidth=2)
    every = -(-len(names) // MOST_LABELS)
    columns, rows = range(0, len(names), every), range(0, len(labels), every)
    ax.set_xticks(columns, names[::every], rotation=45, ha="right", parse_math=False)
    ax.set_yticks(rows, labels[::every], parse_math=False)
    if len(names) <= 6:
        for (row, column), error in np.ndenumerate(np.vstack(blocks)):
            colour = "white" if errors[row, column] > 1e-9 else "black"
            ax.text(
                column,
                row,
                f"{error:.0e}" if error else "0",
                ha="center",
                va="center",
                color=colour,
            )
    ax.set_title("\n".join(captions), fontsize="medium")
    return ax


def taylor_slopes(report: DerivativeReport, ax: Axes | None) -> Axes:
    ax = _axes(ax)
    checks = report.derivatives | ({} if report.cost.ok else {"Autodiff": report.cost})
    for title, check in checks.items():
        if check.third_opinion is None:
            continue
        taylor = check.third_opinion.taylor
        visible = np.isfinite(taylor.remainders) & (taylor.remainders > 0)
        steps, remainders = taylor.steps[visible], taylor.remainders[visible]
        if not visible.any():
            continue
        slope = "no slope" if taylor.slope is None else f"slope {taylor.slope:.1f}"
        label = f"{title}: {slope} (dashed: {taylor.expected})"
        (line,) = ax.loglog(steps, remainders, "o-", markersize=4, label=label)
        ideal = remainders[0] * (steps / steps[0]) ** taylor.expected
        above = ideal >= remainders.min() / 100
        ax.loglog(steps[above], ideal[above], "--", color=line.get_color(), linewidth=1)
    if not ax.lines:
        return _nothing(ax)
    ax.set(xlabel="step (largest change in a logit)", ylabel="Taylor remainder of the cost")
    ax.legend()
    return ax


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _label(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 24 else name[:23] + "…"


def _nothing(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "No values to plot", ha="center", va="center", transform=ax.transAxes)
    return ax
