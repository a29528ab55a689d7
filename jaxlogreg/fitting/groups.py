"""`fit_groups`: one model for each group of a long data frame."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxlogreg.fitting.batches import Ragged
from jaxlogreg.fitting.many import fit_batch, warn_of_fits
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.formulas import from_formula
from jaxlogreg.inputs.frames import Frame
from jaxlogreg.results.fits import Fits
from jaxlogreg.status import Status


def fit_groups(
    formula: Any,
    data: Any,
    by: str | Sequence[str],
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    event: Any = None,
    intercept: bool = True,
    **options: Any,
) -> Fits:
    """Fit the formula to each group, in sorted order. `fits.groups` holds the groups' keys.

    All groups share one coding, so a level that a group lacks is NaN there, and that fit is
    RANK_DEFICIENT. If it lacks the reference level, all that is measured against that is NaN.
    `options` are those of `fit_many`.
    """
    by = (by,) if isinstance(by, str) else tuple(by)
    framed = from_formula(
        formula, data, {"weights": weights, "offset": offset, "cluster": cluster}, intercept, by
    )
    frame = Frame(data)
    grouped = pd.DataFrame({name: frame.keys(name) for name in by}).groupby(list(by), observed=True)
    keys = grouped.size().index.to_frame(index=False)
    codes = (
        grouped.ngroup().to_numpy()[slice(None) if framed.kept is None else framed.kept].astype(int)
    )
    order = np.argsort(codes.astype(np.min_scalar_type(len(keys))), kind="stable")  # by radix
    ends = np.bincount(codes, minlength=len(keys)).cumsum().tolist()
    X = framed.X.T.take(order, axis=1).T
    convert.check_size(len(X), len(framed.about.names))
    y, outcome = convert.labels(
        framed.y, framed.event if event is None else event, framed.about.outcome.name
    )
    extras = {
        name: convert.per_row(name, values, len(X), name != "cluster")
        for name, values in framed.extras.items()
    }
    columns = extras | {"y": y, "cluster": convert.cluster_codes(extras["cluster"])}
    designs = [X[begin:end] for begin, end in zip([0, *ends], ends, strict=False)]
    batch = Ragged.of(
        designs, X.shape[1], **{name: a[order] for name, a in columns.items() if a is not None}
    )
    sums = checksums(framed.X, y, framed.about.intercept)
    fits = fit_batch(batch, framed.about._replace(outcome=outcome, checksums=sums), options)
    # Without a column that another group keeps, a group's coefficients would not be like the rest.
    kept = (fits.estimates.aliased[fits.status != Status.INVALID] == 0).any(0)
    fits.estimates.withhold(kept)
    warn_of_fits(fits, "groups")
    return Fits(fits.estimates, fits.about, keys)
