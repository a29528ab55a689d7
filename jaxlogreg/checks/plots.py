"""Pictures of a derivative check."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from jaxlogreg.checks.differences import Taylor
from jaxlogreg.output.text import printable
from jaxlogreg.plots.canvas import ROUNDING, axes

_MOST_LABELS = 25  # more would overlap
_MOST_WRITTEN = 6  # the cells of more columns are too small to write their errors in
_DARK = 1e-9  # from about here on, a cell's colour needs white text


def error_map(
    by_caption: Mapping[str, np.ndarray | None], names: Sequence[str], ax: Axes | None
) -> Axes:
    ax, names = axes(ax), [_shortened(printable(name)) for name in names]
    blocks = {caption: block for caption, block in by_caption.items() if block is not None}
    if not blocks:
        return _nothing(ax)
    labels = [name for b in blocks.values() for name in (["gradient"] if b.ndim == 1 else names)]
    errors = np.vstack(list(blocks.values()))
    shades, scale = np.clip(np.nan_to_num(errors, nan=1), ROUNDING, 1), LogNorm(ROUNDING, 1)
    image = ax.imshow(shades, norm=scale, cmap="magma_r", aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="relative error")
    if len(blocks) == 2:
        ax.axhline(0.5, color="tab:blue", linewidth=2)
    every = -(-len(names) // _MOST_LABELS)
    columns, rows = range(0, len(names), every), range(0, len(labels), every)
    ax.set_xticks(columns, names[::every], rotation=45, ha="right", parse_math=False)
    ax.set_yticks(rows, labels[::every], parse_math=False)
    if len(names) <= _MOST_WRITTEN:
        for (row, column), error in np.ndenumerate(errors):
            text = f"{error:.0e}" if error else "0"
            colour = "white" if shades[row, column] > _DARK else "black"
            ax.text(column, row, text, ha="center", va="center", color=colour)
    ax.set_title("\n".join(blocks), fontsize="medium")
    return ax


def taylor_slopes(taylors: Mapping[str, Taylor], ax: Axes | None) -> Axes:
    ax = axes(ax)
    for title, taylor in taylors.items():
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


def _shortened(name: str) -> str:
    return name if len(name) <= 24 else name[:23] + "…"


def _nothing(ax: Axes) -> Axes:
    ax.text(0.5, 0.5, "No values to plot", ha="center", va="center", transform=ax.transAxes)
    return ax
