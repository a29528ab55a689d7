"""Fits a file that is read in chunks, to the same result as one that is held whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg import limits
from jaxlogreg.cli.selection import Selection, as_frame
from jaxlogreg.outcome import encode_outcome
from jaxlogreg.results import Fit
from jaxlogreg.streams import fit_chunks


def fit_streamed(selection: Selection, event: Any, options: dict[str, Any]) -> tuple[Fit, int]:
    """The fit, and the number of rows that it used."""
    target, features = selection.model
    if target in features:
        raise ValueError(f"{target!r} is the outcome, so it cannot be a feature too")
    counts = {"used": 0, "dropped": 0}

    def complete() -> Iterator[pa.Table]:
        used = dropped = 0
        for chunk in selection.chunks():
            kept = chunk.drop_null()
            used, dropped = used + len(kept), dropped + len(chunk) - len(kept)
            if len(kept):
                yield kept
        if not used:
            raise ValueError("every row has a missing value in a column that the model uses")
        counts.update(used=used, dropped=dropped)

    first = next(complete())
    unknown = [name for name in features if pa.types.is_string(first[name].type)]
    y = first[target].to_numpy()
    if y.dtype.kind not in "biuf" or not 0 < y.mean() < 1 or y.min() < 0 or y.max() > 1:
        unknown.append(target)
    levels = _distinct(complete(), unknown, target) if unknown else {}
    if target in levels:
        # A chunk may hold one class only, and cannot tell by itself which is the event.
        labels = encode_outcome(np.array(levels.pop(target)), event, target)[1].labels
        event = event if labels in ((0, 1), (False, True)) else labels[1]

    def source() -> Iterator[tuple[Any, ...]]:
        for chunk in complete():
            names = target, selection.extras.get("weights"), selection.extras.get("offset")
            yield (
                as_frame(chunk.select(features), levels),
                *(name and chunk[name].to_numpy() for name in names),
            )

    fit = fit_chunks(source, event=event, **options)
    about = fit.about._replace(
        outcome=fit.about.outcome._replace(name=target),
        rows_dropped=counts["dropped"],
        offset_column=selection.extras.get("offset"),
    )
    return Fit(fit.estimates, about), counts["used"]


def _distinct(chunks: Iterator[pa.Table], names: list[str], target: str) -> dict[str, list[Any]]:
    found: dict[str, set[Any]] = {name: set() for name in names}
    for chunk in chunks:
        for name, values in found.items():
            if len(values) <= limits.MOST_LEVELS:
                values.update(pc.unique(chunk[name]).to_pylist())
            if name != target:
                limits.check_levels(name, len(values))
    return {name: sorted(values) for name, values in found.items()}
