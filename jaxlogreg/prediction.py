"""Logits, probabilities and labels for new rows."""

from typing import Any

import numpy as np

from jaxlogreg import inputs
from jaxlogreg.about import About
from jaxlogreg.engine.coordinates import limit_logits
from jaxlogreg.engine.rows import Rows
from jaxlogreg.engine.rowwise import row_derivatives
from jaxlogreg.engine.tables import Estimates
from jaxlogreg.engine.tiling import BUFFER
from jaxlogreg.objective import logistic_loss


def logits(estimates: Estimates, about: About, X: Any, offset: Any) -> np.ndarray:
    """Shaped (fits, rows). A row with a missing or infinite value gets NaN."""
    if offset is None and about.has_offset:
        if about.offset_column is None or not (inputs.is_frame(X) or isinstance(X, dict)):
            raise ValueError(
                "the model was fitted with an offset, so prediction needs offset= too (0 for none)"
            )
        offset = about.offset_column
    if isinstance(offset, str):
        from jaxlogreg.frames.columns import Frame

        offset = Frame(X)[offset]
    X = _design(about, X, len(estimates.status))
    if estimates.direction.any():
        parts = Rows(X, X[..., :1].sum(2)).parts(max(BUFFER // (X.shape[0] * (X.shape[2] + 1)), 1))
        with np.errstate(invalid="ignore"):
            found = [
                limit_logits(
                    estimates.finite_part, estimates.direction, part.columns(about.intercept)
                )
                for part in parts
            ]
        z = np.concatenate([np.empty((len(estimates.status), 0)), *found], axis=1)
        z[np.broadcast_to(~np.isfinite(X).all(2), z.shape)] = np.nan
    else:
        slopes = estimates.finite_part[:, about.intercept :]
        with np.errstate(invalid="ignore"):
            z = slopes @ X[0].T if len(X) == 1 else np.matvec(X, slopes)
        z[np.isinf(z)] = np.nan
        if about.intercept:
            z += estimates.finite_part[:, :1]
    if offset is not None:
        offset = np.asarray(inputs.array("offset", offset))
        if offset.shape not in ((), z.shape[1:], z.shape):
            raise ValueError(f"offset has shape {offset.shape}, but X has {z.shape[1]} rows")
        z += offset
    return z


def probabilities(estimates: Estimates, about: About, X: Any, offset: Any) -> np.ndarray:
    z = logits(estimates, about, X, offset)
    if about.loss is logistic_loss:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-z))
    one, zero = (np.exp(-row_derivatives(about.loss, z, label)[0]) for label in (1.0, 0.0))
    if (abs(one + zero - 1) > 1e-6).any():
        raise ValueError(
            "this loss is not −log P(y), so it gives no probabilities. Use predict_logit."
        )
    return one


def labels(probabilities: np.ndarray, about: About, threshold: float) -> np.ndarray:
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must lie in [0, 1], not {threshold}")
    if np.isnan(probabilities).any():
        row = np.argwhere(np.isnan(probabilities))[0][-1]
        raise ValueError(
            f"row {row} has no label, since X is missing a value there or the fit is INVALID."
            " predict_proba gives NaN for it."
        )
    both = about.outcome.labels
    return np.array(both, None if type(both[0]) is type(both[1]) else object)[
        (probabilities >= threshold).astype(np.intp)
    ]


def _design(about: About, X: Any, size: int) -> np.ndarray:
    """New rows as (1, n, p), or (fits, n, p) if each fit has its own."""
    if about.encoding is not None and (inputs.is_frame(X) or isinstance(X, dict)):
        return about.encoding.matrix(X)[None]
    if about.encoding is not None and not about.encoding.plain:
        raise ValueError("this model has a formula or categories, so prediction needs a data frame")
    X, p = np.asarray(inputs.array("X", X)), len(about.features)
    if X.ndim == 1:
        X = X[:, None] if p == 1 else X[None]
    if X.ndim not in (2, 3) or X.shape[-1] != p or (X.ndim == 3 and len(X) != size):
        raise ValueError(
            f"X has shape {X.shape}, but the model has {p} columns besides any intercept"
        )
    return X if X.ndim == 3 else X[None]
