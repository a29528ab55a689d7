"""`fit_groups`: one model for each group of a long data frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.fitting.many import fit_batch, warn_of_fits
from jaxlogreg.hints import Column, Data, Formula
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.batches import Ragged
from jaxlogreg.inputs.formulas import from_formula
from jaxlogreg.inputs.frames import Frame
from jaxlogreg.results.fits import Fits
from jaxlogreg.status import Status


def fit_groups(
    formula: Formula,
    data: Data,
    by: str | Sequence[str],
    *,
    weights: Column = None,
    offset: Column = None,
    cluster: Column = None,
    event: object = None,
    intercept: bool = DEFAULT.intercept,
    **options: object,
) -> Fits:
    """Fit the formula to each group, in sorted order. `fits.groups` holds the groups' keys.

    All groups share one coding, so a level that a group lacks is NaN there, and that fit is
    RANK_DEFICIENT. If it lacks the reference level, all that is measured against that is NaN.
    `options` are those of `fit_many`.
    """
    by = (by,) if isinstance(by, str) else tuple(by)
    extras = {"weights": weights, "offset": offset, "cluster": cluster}
    given = convert.of_frame(from_formula(formula, data, extras, intercept, by), event)
    frame = Frame(data)
    grouped = pd.DataFrame({name: frame.keys(name) for name in by}).groupby(list(by), observed=True)
    keys, codes = grouped.size().index.to_frame(index=False), grouped.ngroup().to_numpy()
    codes = (codes if given.kept is None else codes[given.kept]).astype(int)
    order = np.argsort(codes.astype(np.min_scalar_type(len(keys))), kind="stable")  # by radix
    ends = np.bincount(codes, minlength=len(keys)).cumsum().tolist()
    X = given.X.T.take(order, axis=1).T
    designs = [X[begin:end] for begin, end in zip([0, *ends], ends, strict=False)]
    columns = {name: getattr(given, name) for name in ("y", *extras)}
    in_order = {name: values[order] for name, values in columns.items() if values is not None}
    fits = fit_batch(Ragged.of(designs, X.shape[1], **in_order), given.about, options)
    # Without a column that another group keeps, a group's coefficients would not be like the rest.
    kept = (~fits.estimates.aliased[fits.status != Status.INVALID]).any(0)
    fits.estimates.withhold(kept)
    warn_of_fits(fits, "groups")
    return Fits(fits.estimates, fits.about, keys)
