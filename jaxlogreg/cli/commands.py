"""The commands and their options. Nothing heavy is imported here, so that --help is quick."""

from pathlib import Path
from typing import Annotated

import typer

import jaxlogreg
from jaxlogreg.cli import flags
from jaxlogreg.cli.flags import File, FitSettings, Json, Outputs, Roles, Stream, expand, flag
from jaxlogreg.tables.options import FileOptions

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MORE_FEATURES = {"allow_extra_args": True}


def _print_version(asked: bool) -> None:
    if asked:
        print(f"jaxlogreg {jaxlogreg.__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Logistic regression by automatic differentiation."""


def _take_extra_features(context: typer.Context, roles: Roles) -> None:
    """Lets --features be followed by several names."""
    if context.args and not roles.features:
        raise ValueError(f"unexpected argument {context.args[0]!r}: a command reads one file")
    if roles.features:
        roles.features += context.args


@app.command(context_settings=_MORE_FEATURES)
@expand("how", flags.file_options)
@expand("outputs", Outputs)
@expand("settings", FitSettings)
@expand("roles", Roles)
def fit(
    context: typer.Context,
    file: File,
    roles: Roles,
    settings: FitSettings,
    outputs: Outputs,
    how: FileOptions,
) -> None:
    """Fit a model to a file."""
    from jaxlogreg.cli import fitting

    _take_extra_features(context, roles)
    fitting.run(file, how, roles, settings, outputs)


@app.command()
@expand("how", flags.file_options)
def predict(
    model: Annotated[Path, typer.Argument(help="A model saved by fit --save.")],
    file: File,
    *,
    out: Annotated[Path | None, flag("Write here, not to standard output.", None, "FILE")] = None,
    threshold: Annotated[float, flag("Predict the event from this probability up.")] = 0.5,
    offset: Annotated[str | None, flag("By default, the one used to fit.", None, "COL")] = None,
    stream: Stream = None,
    how: FileOptions,
) -> None:
    """Write a file's rows as CSV, each with its probability and predicted outcome."""
    from jaxlogreg.cli import predicting

    predicting.run(model, file, how, out, threshold, offset, stream)


@app.command(context_settings=_MORE_FEATURES)
@expand("how", flags.file_options)
@expand("roles", Roles)
def check(
    context: typer.Context,
    file: File,
    roles: Roles,
    *,
    gradient: Annotated[str | None, flag("A function (theta, X, y).", None, "my.py:grad")] = None,
    hessian: Annotated[str | None, flag("Likewise.", None, "my.py:hess")] = None,
    cost: Annotated[str | None, flag("By default, the mean loss.", None, "my.py:cost")] = None,
    as_json: Json = False,
    how: FileOptions,
) -> None:
    """Compare hand-written derivatives with autodiff. Exits with 1 on a mismatch."""
    from jaxlogreg.cli import checking

    _take_extra_features(context, roles)
    functions = {"gradient": gradient, "hessian": hessian, "cost": cost}
    if not checking.run(file, how, roles, functions, as_json):
        raise typer.Exit(1)


@app.command()
def demo(
    out: Annotated[Path, flag("Where to save the plots.", None, "DIR")] = Path("jaxlogreg-demo"),
    course_data: Annotated[Path | None, flag("Holds ex4x.dat and ex4y.dat.", None, "DIR")] = None,
) -> None:
    """Run the admissions and iris exercises, and save their plots."""
    from jaxlogreg.cli.demo import run

    run(out, course_data)
