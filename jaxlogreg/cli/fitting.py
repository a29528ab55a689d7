"""`jaxlogreg fit`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

import jaxlogreg
from jaxlogreg.cli import cache, reports
from jaxlogreg.cli.faults import naming_the_line
from jaxlogreg.cli.flags import Roles
from jaxlogreg.cli.outputs import check_paths, write_csv
from jaxlogreg.cli.selection import Selection
from jaxlogreg.tables.options import Reading

if TYPE_CHECKING:
    from jaxlogreg.results.fits import Fit, Fits


class Outputs(NamedTuple):
    as_json: bool
    level: float
    save: Path | None
    out: Path | None
    plot: Path | None
    plot_kind: str | None


def run(
    path: Path,
    how: Reading,
    roles: Roles,
    by: list[str],
    cluster: str | None,
    options: dict[str, Any],
    stream: bool | None,
    outputs: Outputs,
) -> None:
    _check(outputs, [path, roles.labels], grouped=bool(by))
    needs_all_rows = {
        "--formula": roles.formula,
        "--by": by,
        "--cluster": cluster,
        "--firth": options["firth"],
        "--solver gradient_descent": options["solver"] != "newton",
        "--device gpu": options["device"] == "gpu",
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
        fit, used = _fit(selection, data, roles.event, options | {"intercept": roles.intercept})

    if outputs.plot:
        from jaxlogreg.cli.plotting import save_plot

        save_plot(fit, selection, data, outputs.plot_kind, outputs.level, outputs.plot)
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


def _fit(
    selection: Selection, data: Any, event: str | None, options: dict[str, Any]
) -> tuple["Fit | Fits", int]:
    """The result, and the number of rows that it used."""
    if data is None:
        from jaxlogreg.cli.streaming import fit_streamed

        return fit_streamed(selection, event, options)
    options = options | selection.extras | {"event": event}
    fit: Fit | Fits
    if selection.by:
        fit = jaxlogreg.fit_groups(selection.model, data, selection.by, **options)
    else:
        fit = jaxlogreg.fit(selection.model, data, **options)
    return fit, len(data) - fit.about.rows_dropped
