"""`jaxlogreg fit`."""

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import jaxlogreg
from jaxlogreg.cli import cache, reports
from jaxlogreg.cli.faults import naming_the_line
from jaxlogreg.cli.flags import FitSettings, Outputs, Roles
from jaxlogreg.cli.outputs import check_paths, picture, write_csv
from jaxlogreg.cli.selection import Selection, as_frame, is_categorical
from jaxlogreg.guards import limits
from jaxlogreg.inputs.outcomes import encode_outcome, last_level
from jaxlogreg.tables.options import FileOptions


def run(
    path: Path, how: FileOptions, roles: Roles, settings: FitSettings, outputs: Outputs
) -> None:
    options: dict[str, Any] = asdict(settings)
    options |= {"intercept": roles.intercept, "event": roles.event}
    by, cluster, stream = options.pop("by") or [], options.pop("cluster"), options.pop("stream")
    _check(outputs, [path, roles.labels], grouped=bool(by))
    needs_all_rows = {
        "--formula": roles.formula,
        "--by": by,
        "--cluster": cluster,
        "--firth": settings.firth,
        "--solver gradient_descent": settings.solver != "newton",
        "--device gpu": settings.device == "gpu",
        f"--plot-kind {outputs.plot_kind}": outputs.plot_kind in ("boundary", "roc"),
    }
    for flag in filter(needs_all_rows.get, needs_all_rows):
        if stream:
            raise ValueError(f"{flag} needs all rows in memory, so it cannot be used with --stream")
        stream = False

    selection = Selection(path, how, roles, by, cluster, stream)
    data = None if selection.table.streamed else selection.whole()
    selection.table.release()
    with warnings.catch_warnings(record=True) as caught, naming_the_line(selection, roles.event):
        warnings.simplefilter("always", jaxlogreg.FitWarning)
        cache.replace_damaged_entries()
        fit: jaxlogreg.Fit | jaxlogreg.Fits
        if data is None:
            fit, used = _fit_streamed(selection, options)
        else:
            options |= selection.extras
            call = partial(jaxlogreg.fit_groups, by=selection.by) if by else jaxlogreg.fit
            fit = call(selection.model, data, **options)
            used = len(data) - fit.about.rows_dropped

    if outputs.plot:
        with picture(outputs.plot, dpi=150) as ax:
            reports.draw(fit, selection, data, outputs, ax)
    if outputs.save and isinstance(fit, jaxlogreg.Fit):
        fit.save(outputs.save)
    if outputs.out:
        write_csv([pa.Table.from_pandas(fit.to_frame(outputs.level))], outputs.out)
    report = reports.print_json if outputs.as_json else reports.print_text
    report(fit, selection, used, outputs.level, [str(each.message) for each in caught])


def _check(outputs: Outputs, inputs: list[Path | None], grouped: bool) -> None:
    check_paths(inputs, {"--save": outputs.save, "--out": outputs.out, "--plot": outputs.plot})
    if not 0 < outputs.level < 1:
        raise ValueError(f"--level must lie between 0 and 1, such as 0.95, not {outputs.level:g}")
    if grouped and outputs.save:
        raise ValueError("--save holds one model, and --by fits several. Use --out or --json.")
    if grouped and outputs.plot_kind in ("boundary", "roc"):
        raise ValueError("with --by, only the coefficients can be plotted")
    if outputs.plot_kind and not outputs.plot:
        raise ValueError("--plot-kind needs --plot FILE")
    if outputs.plot and outputs.plot.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise ValueError(f"--plot {outputs.plot}: the name must end in .png, .svg, .pdf or .jpg")


def _fit_streamed(selection: Selection, options: dict[str, Any]) -> tuple["jaxlogreg.Fit", int]:
    """The same fit as of the whole file, and the number of rows that it used."""
    from jaxlogreg.inputs import formulas

    (target, features), event = selection.model, options["event"]
    formulas.refuse_outcome_as_feature(target, features)
    counts = {"used": 0, "dropped": 0}

    def complete() -> Iterator[pa.Table]:
        used = dropped = 0
        for chunk in selection.chunks():
            kept = chunk.drop_null()
            used, dropped = used + len(kept), dropped + len(chunk) - len(kept)
            if len(kept):
                yield kept
        if not used:
            raise ValueError(formulas.NO_COMPLETE_ROW)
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

    weights, offset = selection.extras.get("weights"), selection.extras.get("offset")

    def source() -> Iterator[tuple[Any, ...]]:
        for chunk in complete():
            columns = (name and chunk[name].to_numpy() for name in (target, weights, offset))
            yield as_frame(chunk.select(features), levels), *columns

    fit = jaxlogreg.fit_chunks(source, **options | {"event": event})
    about = fit.about._replace(
        outcome=fit.about.outcome._replace(name=target),
        rows_dropped=counts["dropped"],
        offset_column=offset,
        weights_column=weights,
    )
    return jaxlogreg.Fit(fit.estimates, about), counts["used"]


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
