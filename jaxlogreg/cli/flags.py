"""The options of the commands, in groups that are each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.tables.options import FileOptions

Command = Callable[..., None]


def flag(help: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar)


def switch(name: str, help: str, panel: str | None = None) -> Any:
    """An option with no --no- form."""
    return typer.Option(name, help=help, rich_help_panel=panel)


File = Annotated[Path, typer.Argument(help="CSV, TSV, aligned text, a workbook or Parquet.")]
Json = Annotated[bool, switch("--json", "Print one JSON object and nothing else.")]
Stream = Annotated[
    bool | None, flag("Hold only a chunk of rows at a time. The default above 1 GiB.")
]

_MODEL, _FIT, _OUT, _FILE = "Columns", "Fitting", "Output", "If the file is ambiguous"
Names = list[str] | None
Route = Literal["rowwise", "full", "analytic"]


@dataclass
class Roles:
    """Which columns the model uses, and for what."""

    target: Annotated[str | None, flag("The outcome's column.", _MODEL, "COL")] = None
    labels: Annotated[Path | None, flag("Another file with the outcome.", _MODEL, "FILE")] = None
    event: Annotated[str | None, flag("The outcome whose probability is modelled.", _MODEL)] = None
    features: Annotated[
        Names, flag("By default, every other column but identifiers and dates.", _MODEL, "COL...")
    ] = None
    exclude: Annotated[Names, flag("Leave these out of the default.", _MODEL, "COL,...")] = None
    formula: Annotated[str | None, flag("Such as 'admit ~ gre + C(rank)'.", _MODEL)] = None
    weights: Annotated[str | None, flag("How much each row counts.", _MODEL, "COL")] = None
    offset: Annotated[str | None, flag("A known part of each logit.", _MODEL, "COL")] = None
    intercept: Annotated[bool, flag("Fit an intercept.", _MODEL)] = DEFAULT.intercept


@dataclass
class FitSettings:
    """All but `by` and `stream` are options of `fit`."""

    by: Annotated[Names, flag("Fit one model for each group.", _FIT, "COL,...")] = None
    l2: Annotated[float, flag("Add ½ l2 Σθ² to the mean loss.", _FIT)] = DEFAULT.l2
    firth: Annotated[bool, switch("--firth", "Finite estimates even if separated.", _FIT)] = False
    cov: Annotated[Literal["classical", "robust"], flag("Standard errors.", _FIT)] = DEFAULT.cov
    weight_kind: Annotated[
        Literal["counts", "sampling"] | None, flag("What --weights holds.", _FIT)
    ] = None
    cluster: Annotated[str | None, flag("Cluster the errors by this.", _FIT, "COL")] = None
    solver: Annotated[Literal["newton", "gradient_descent"], flag("", _FIT)] = DEFAULT.solver
    learning_rate: Annotated[float | None, flag("Descent's fixed step.", _FIT)] = None
    derivatives: Annotated[Route, flag("", _FIT)] = DEFAULT.derivatives
    max_iter: Annotated[int | None, flag("The most steps to take.", _FIT)] = None
    tol: Annotated[float | None, flag("Stop once no logit moves by more.", _FIT)] = None
    dtype: Annotated[Literal["float64", "float32"], flag("", _FIT)] = DEFAULT.dtype
    device: Annotated[Literal["cpu", "gpu"] | None, flag("", _FIT)] = None
    stream: Stream = None


@dataclass
class Outputs:
    as_json: Json = False
    level: Annotated[float, flag("Of the confidence intervals.", _OUT)] = 0.95
    save: Annotated[Path | None, flag("Save the model, for predict.", _OUT, "MODEL.json")] = None
    out: Annotated[Path | None, flag("Write the coefficients as CSV.", _OUT, "FILE")] = None
    plot: Annotated[Path | None, flag("Draw the fit: .png, .svg or .pdf.", _OUT, "FILE")] = None
    plot_kind: Annotated[
        Literal["boundary", "coefficients", "roc"] | None,
        flag("By default the boundary, if there are two numeric features.", _OUT),
    ] = None


def file_options(
    separator: Annotated[str | None, flag("One character, tab or space.", _FILE)] = None,
    decimal: Annotated[Literal[".", ","] | None, flag("The decimal mark.", _FILE)] = None,
    encoding: Annotated[str | None, flag("Such as cp1250.", _FILE)] = None,
    sheet: Annotated[str | None, flag("A workbook's sheet.", _FILE)] = None,
    header: Annotated[bool | None, flag("Whether a row names the columns.", _FILE)] = None,
    skip: Annotated[int, flag("Ignore this many lines at the top.", _FILE)] = 0,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, flag("How to read 01/02/2024.", _FILE)
    ] = None,
    missing: Annotated[Names, flag("This marks a missing value.", _FILE, "TEXT")] = None,
    not_missing: Annotated[Names, flag("This level, such as NA, is real.", _FILE, "TEXT")] = None,
    categorical: Annotated[Names, flag("Read these as categories.", _FILE, "COL,...")] = None,
    keep_case: Annotated[
        bool, switch("--keep-case", "Keep a and A apart as levels.", _FILE)
    ] = False,
) -> FileOptions:
    lists = missing or (), not_missing or (), categorical or ()
    return FileOptions(separator, decimal, encoding, sheet, header, skip, dates, *lists, keep_case)


def expand(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command the parameters of `build` as options, and what it builds as `name`."""
    added = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def expanded(**given: object) -> None:
            built = build(**{key: given.pop(key) for key in added})
            command(**given, **{name: built})

        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for each in (added.values() if own.name == name else [own])
        ]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {each.name: each.annotation for each in parameters}
        return expanded

    return decorate
