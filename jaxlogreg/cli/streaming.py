"""Fits a file that is read in chunks, to the same result as one that is held whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.cli.selection import Selection, as_frame, is_categorical
from jaxlogreg.fitting.chunks import fit_chunks
from jaxlogreg.guards import limits
from jaxlogreg.inputs.outcomes import encode_outcome, last_level
from jaxlogreg.results.fits import Fit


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
    unknown = [name for name in features if is_categorical(first[name].type)]
    y = first[target].to_numpy()
    declared = pa.types.is_dictionary(first[target].type)
    shares = y.dtype.kind in "biuf" and 0 < y.mean() < 1 and y.min() >= 0 and y.max() <= 1
    if declared or not shares:
        unknown.append(target)
    levels = _distinct(complete(), unknown, target) if unknown else {}
    if declared and event is None:
        event = last_level(levels[target], first[target].type.ordered)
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
        weights_column=selection.extras.get("weights"),
    )
    return Fit(fit.estimates, about), counts["used"]


def _distinct(chunks: Iterator[pa.Table], names: list[str], target: str) -> dict[str, list[Any]]:
    """The values that occur: in the order that the file declares, or else sorted."""
    found: dict[str, set[Any]] = {name: set() for name in names}
    for chunk in chunks:
        for name, values in found.items():
            if len(values) <= limits.MOST_LEVELS:
                values.update(pc.unique(chunk[name]).to_pylist())
            if name != target:
                limits.check_levels(name, len(values))
    return {name: _in_order(values, chunk[name]) for name, values in found.items()}


def _in_order(values: set[Any], column: pa.ChunkedArray) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        return [level for level in column.chunk(0).dictionary.to_pylist() if level in values]
    return sorted(values)
