"""Logits, probabilities and labels for new rows. A row that has none stops no other."""

import warnings
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.records import Estimates
from jaxlogreg.guards import alignment
from jaxlogreg.hints import Column, Data
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.model.families import row_derivatives
from jaxlogreg.output.spelling import option
from jaxlogreg.output.text import counted
from jaxlogreg.solver.rank import outside_span
from jaxlogreg.sources import Rows
from jaxlogreg.sources.coordinates import limit_logits
from jaxlogreg.sources.shapes import BUFFER
from jaxlogreg.status import FitWarning

_SUM_ERROR = 1e-6  # rounding leaves P(0) + P(1) far closer to one than this


class Prediction(NamedTuple):
    values: np.ndarray
    """Shaped (fits, rows)."""
    doubts: list[str]
    """Why some rows have none, besides a missing value."""
    unreadable: bool = False
    """Whether the model could not read any row, which suggests the wrong data."""

    def announced(self) -> np.ndarray:
        """The values, with one warning on behalf of the caller's caller."""
        if self.unreadable:
            raise ValueError(" ".join(self.doubts))
        if self.doubts:
            values = self.values
            blank = values == np.array(None) if values.dtype == object else values != values
            sentences, rows = list(self.doubts), np.flatnonzero(blank.any(0))
            if len(rows):
                count = counted(len(rows), "row")
                sentences.append(f"Unpredicted: {count}, of which row {rows[0]} is the first.")
            warnings.warn(" ".join(sentences), FitWarning, stacklevel=3)
        return self.values


def logits(estimates: Estimates, about: ModelInfo, X: Data, offset: Column) -> Prediction:
    X = _as_table(about, X)
    known, stray = known_offset(about, X, offset)
    matrix, doubts = new_design(about, X, len(estimates.status))
    unreadable = bool(doubts) and bool(np.isnan(matrix).any(2).all())
    doubts += stray
    z = _linear_part(estimates, about.intercept, matrix)
    if estimates.null_space is not None:
        doubts += _blank_outside_span(z, estimates.null_space, matrix, about.intercept)
    elif estimates.aliased.any():
        doubts.append(
            "This rank-deficient model comes from a version 1 file, which cannot tell whether a row"
            " is like those that were fitted. Dropped columns count as zero. Fit it again to get"
            " NaN for rows that the data say nothing about."
        )
    if known is not None:
        known = np.asarray(convert.array("offset", known))
        if known.shape not in ((), z.shape[1:], z.shape):
            raise ValueError(f"offset has shape {known.shape}, but X has {z.shape[1]} rows")
        z += np.where(np.isfinite(known), known, np.nan)
    return Prediction(z, doubts, unreadable)


def known_offset(about: ModelInfo, X: Data, offset: Column) -> tuple[Any, list[str]]:
    """The offset given, or else the column that the fit used, and why some of it is NaN."""
    if offset is None and about.has_offset:
        if about.offset_column is None or not convert.is_table(X):
            raise ValueError(
                f"the model was fitted with an offset, so prediction needs {option('offset')} too"
                " (0 for none)"
            )
        offset = about.offset_column
    if isinstance(offset, str):
        from jaxlogreg.inputs.frames import Frame

        frame = Frame(X)
        words = frame.parse_numbers(offset)[:1]
        return frame[offset], [f"Rows have no prediction where the offset is {w!r}." for w in words]
    alignment.check_batch([X], {"offset": offset}, {})
    return offset, []


def _linear_part(estimates: Estimates, intercept: bool, X: np.ndarray) -> np.ndarray:
    """A row with a missing or infinite value gets NaN."""
    if estimates.direction.any():
        parts = Rows(X, X[..., :1].sum(2)).parts(max(BUFFER // (X.shape[0] * (X.shape[2] + 1)), 1))
        limits = partial(limit_logits, estimates.finite_part, estimates.direction)
        with np.errstate(invalid="ignore"):
            found = [limits(part.columns(intercept)) for part in parts]
        z = np.concatenate([np.empty((len(estimates.status), 0)), *found], axis=1)
        z[np.broadcast_to(~np.isfinite(X).all(2), z.shape)] = np.nan
        return z
    slopes = estimates.finite_part[:, intercept:]
    with np.errstate(invalid="ignore", over="ignore"):
        z = slopes @ X[0].T if len(X) == 1 else np.matvec(X, slopes)
    z[np.isinf(z)] = np.nan
    if intercept:
        z += estimates.finite_part[:, :1]
    return z


def _blank_outside_span(
    z: np.ndarray, null_space: np.ndarray, X: np.ndarray, intercept: bool
) -> list[str]:
    blanked = False
    for fit in np.flatnonzero(null_space.any((1, 2))):
        outside = outside_span(null_space[fit], X[fit if len(X) > 1 else 0], intercept)
        blanked = blanked or not np.isnan(z[fit, outside]).all()
        z[fit, outside] = np.nan
    if not blanked:
        return []
    return [
        f"Some rows have no prediction{' in some fits' * (len(z) > 1)}, since the data say nothing"
        " about them: they lie outside the span of the fitted rows, as a row in an empty cell does."
    ]


def probabilities(estimates: Estimates, about: ModelInfo, X: Data, offset: Column) -> Prediction:
    found = logits(estimates, about, X, offset)
    if inverse_link := about.family.inverse_link:
        return found._replace(values=inverse_link(found.values))
    one, zero = (np.exp(-row_derivatives(about.family, found.values, y)[0]) for y in (1.0, 0.0))
    if (abs(one + zero - 1) > _SUM_ERROR).any():
        raise ValueError(
            "this loss is not −log P(y), so it gives no probabilities. Use predict_logit."
        )
    return found._replace(values=one)


def classify(found: Prediction, about: ModelInfo, threshold: float) -> Prediction:
    """A row with no probability gets NaN if the labels are numbers, and otherwise None."""
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must lie in [0, 1], not {threshold}")
    both, unknown = about.outcome.labels, np.isnan(found.values)
    labels = np.array(both, None if type(both[0]) is type(both[1]) else object)
    chosen = labels[(found.values >= threshold).astype(np.intp)]
    if not unknown.any():
        return found._replace(values=chosen)
    exact_as_floats = chosen.dtype.kind in "iuf" and max(map(abs, both)) < 2**53
    chosen = chosen.astype(float if exact_as_floats else object)
    chosen[unknown] = None
    doubts = found.doubts or ["A row has no label if it misses a value, or the fit is INVALID."]
    return Prediction(chosen, doubts, found.unreadable)


def _as_table(about: ModelInfo, X: Any) -> Any:
    """A Series is one row if its index names the model's columns, and otherwise one column."""
    if isinstance(X, list | tuple) and X and getattr(X[0], "ndim", 0) == 1 and about.named:
        if alignment.column_labels(X[0]):
            import pandas as pd

            return pd.DataFrame(list(X))
        return X
    if alignment.row_labels(X) is None or convert.is_table(X) or not about.named:
        return X
    columns = about.encoding.columns if about.encoding else about.features
    labels = alignment.column_labels(X)
    if labels and (len(columns) > 1 or columns[0] in labels):
        return dict(X.items())
    return X.to_frame() if isinstance(X.name, str) else X


def new_design(about: ModelInfo, X: object, size: int = 1) -> tuple[np.ndarray, list[str]]:
    """New rows as (1, n, p), or (fits, n, p) if each fit has its own, and what made some NaN."""
    if isinstance(X, list | tuple) and X and convert.is_frame(X[0]):
        each = [new_design(about, frame) for frame in X]
        if len(each) != size or len({matrix.shape for matrix, _ in each}) > 1:
            raise ValueError("a list must hold one frame for each fit, all with as many rows")
        return np.concatenate([matrix for matrix, _ in each]), [d for _, ds in each for d in ds][:3]
    if about.encoding is not None and convert.is_table(X):
        matrix, doubts = about.encoding.matrix(X)
        return matrix[None], doubts
    if about.encoding is not None and not about.encoding.plain:
        raise ValueError("this model has a formula or categories, so prediction needs a data frame")
    ordered, p = alignment.in_order("X", X, about.features, about.named), len(about.features)
    rows = np.asarray(convert.array("X", ordered))
    if rows.ndim == 1:
        rows = rows[:, None] if p == 1 else rows[None]
    if rows.ndim not in (2, 3) or rows.shape[-1] != p or (rows.ndim == 3 and len(rows) != size):
        raise ValueError(
            f"X has shape {rows.shape}, but the model has {p} columns besides any intercept"
        )
    return rows if rows.ndim == 3 else rows[None], []
