"""The options that several commands share, each declared once."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from jaxlogreg.tables.options import Reading

Command = Callable[..., None]


def option(help: str, panel: str | None = None, metavar: str | None = None) -> Any:
    return typer.Option(help=help, rich_help_panel=panel, metavar=metavar)


def switch(flag: str, help: str, panel: str | None = None) -> Any:
    """An option with no --no- form."""
    return typer.Option(flag, help=help, rich_help_panel=panel)


File = Annotated[Path, typer.Argument(help="CSV, TSV, aligned text, a workbook or Parquet.")]
Json = Annotated[bool, switch("--json", "Print one JSON object and nothing else.")]
Stream = Annotated[
    bool | None, option("Hold only a chunk of rows at a time. The default above 1 GiB.")
]

_MODEL, _FILE = "Columns", "If the file is ambiguous"
Names = list[str] | None


@dataclass
class Roles:
    """Which columns the model uses, and for what."""

    target: Annotated[str | None, option("The outcome's column.", _MODEL, "COL")] = None
    labels: Annotated[Path | None, option("Another file with the outcome.", _MODEL, "FILE")] = None
    event: Annotated[str | None, option("The outcome whose probability is modelled.", _MODEL)] = (
        None
    )
    features: Annotated[
        Names, option("By default, every other column but identifiers and dates.", _MODEL, "COL...")
    ] = None
    exclude: Annotated[Names, option("Leave these out of the default.", _MODEL, "COL,...")] = None
    formula: Annotated[str | None, option("Such as 'admit ~ gre + C(rank)'.", _MODEL)] = None
    weights: Annotated[str | None, option("How much each row counts.", _MODEL, "COL")] = None
    offset: Annotated[str | None, option("A known part of each logit.", _MODEL, "COL")] = None
    intercept: Annotated[bool, option("Fit an intercept.", _MODEL)] = True


def reading(
    separator: Annotated[str | None, option("One character, tab or space.", _FILE)] = None,
    decimal: Annotated[Literal[".", ","] | None, option("The decimal mark.", _FILE)] = None,
    encoding: Annotated[str | None, option("Such as cp1250.", _FILE)] = None,
    sheet: Annotated[str | None, option("A workbook's sheet.", _FILE)] = None,
    header: Annotated[bool | None, option("Whether a row names the columns.", _FILE)] = None,
    skip: Annotated[int, option("Ignore this many lines at the top.", _FILE)] = 0,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, option("How to read 01/02/2024.", _FILE)
    ] = None,
    missing: Annotated[Names, option("This marks a missing value.", _FILE, "TEXT")] = None,
    not_missing: Annotated[Names, option("This level, such as NA, is real.", _FILE, "TEXT")] = None,
    categorical: Annotated[Names, option("Read these as categories.", _FILE, "COL,...")] = None,
    keep_case: Annotated[
        bool, switch("--keep-case", "Keep a and A apart as levels.", _FILE)
    ] = False,
) -> Reading:
    lists = missing or (), not_missing or (), categorical or ()
    return Reading(
        separator, decimal, encoding, sheet, header, skip, dates, *lists, keep_case, from_shell=True
    )


def expand(name: str, build: Callable[..., Any]) -> Callable[[Command], Command]:
    """Gives a command the parameters of `build` as options, and what it builds as `name`."""
    added = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @wraps(command)
        def expanded(**given: Any) -> None:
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
