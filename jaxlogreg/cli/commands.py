"""The commands and their options. Nothing heavy is imported here, so that --help is quick."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import jaxlogreg
from jaxlogreg.cli.flags import File, Json, Names, Roles, Stream, expand, option, reading, switch
from jaxlogreg.tables.options import Reading

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MORE_FEATURES = {"allow_extra_args": True}
_FIT, _OUT = "Fitting", "Output"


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
@expand("how", reading)
@expand("roles", Roles)
def fit(
    context: typer.Context,
    file: File,
    roles: Roles,
    *,
    by: Annotated[Names, option("Fit one model for each group.", _FIT, "COL,...")] = None,
    l2: Annotated[float, option("Add ½ l2 Σθ² to the mean loss.", _FIT)] = 0.0,
    firth: Annotated[bool, switch("--firth", "Finite estimates even if separated.", _FIT)] = False,
    cov: Annotated[Literal["classical", "robust"], option("Standard errors.", _FIT)] = "classical",
    weight_kind: Annotated[
        Literal["counts", "sampling"] | None, option("What --weights holds.", _FIT)
    ] = None,
    cluster: Annotated[str | None, option("Cluster the errors by this.", _FIT, "COL")] = None,
    solver: Annotated[Literal["newton", "gradient_descent"], option("", _FIT)] = "newton",
    learning_rate: Annotated[float | None, option("Descent's fixed step.", _FIT)] = None,
    derivatives: Annotated[Literal["rowwise", "full", "analytic"], option("", _FIT)] = "rowwise",
    max_iter: Annotated[int | None, option("The most steps to take.", _FIT)] = None,
    tol: Annotated[float | None, option("Stop once no logit moves by more.", _FIT)] = None,
    dtype: Annotated[Literal["float64", "float32"], option("", _FIT)] = "float64",
    device: Annotated[Literal["cpu", "gpu"] | None, option("", _FIT)] = None,
    stream: Stream = None,
    as_json: Json = False,
    level: Annotated[float, option("Of the confidence intervals.", _OUT)] = 0.95,
    save: Annotated[Path | None, option("Save the model, for predict.", _OUT, "MODEL.json")] = None,
    out: Annotated[Path | None, option("Write the coefficients as CSV.", _OUT, "FILE")] = None,
    plot: Annotated[Path | None, option("Draw the fit: .png, .svg or .pdf.", _OUT, "FILE")] = None,
    plot_kind: Annotated[
        Literal["boundary", "coefficients", "roc"] | None,
        option("By default the boundary, if there are two numeric features.", _OUT),
    ] = None,
    how: Reading,
) -> None:
    """Fit a model to a file."""
    from jaxlogreg.cli import fitting

    _take_extra_features(context, roles)
    options = {
        "l2": l2,
        "firth": firth,
        "cov": cov,
        "weight_kind": weight_kind,
        "solver": solver,
        "learning_rate": learning_rate,
        "derivatives": derivatives,
        "max_iter": max_iter,
        "tol": tol,
        "dtype": dtype,
        "device": device,
    }
    outputs = fitting.Outputs(as_json, level, save, out, plot, plot_kind)
    fitting.run(file, how, roles, by or [], cluster, options, stream, outputs)


@app.command()
@expand("how", reading)
def predict(
    model: Annotated[Path, typer.Argument(help="A model saved by fit --save.")],
    file: File,
    *,
    out: Annotated[Path | None, option("Write here, not to standard output.", None, "FILE")] = None,
    threshold: Annotated[float, option("Predict the event from this probability up.")] = 0.5,
    offset: Annotated[str | None, option("By default, the one used to fit.", None, "COL")] = None,
    stream: Stream = None,
    how: Reading,
) -> None:
    """Write a file's rows as CSV, each with its probability and predicted outcome."""
    from jaxlogreg.cli import predicting

    predicting.run(model, file, how, out, threshold, offset, stream)


@app.command(context_settings=_MORE_FEATURES)
@expand("how", reading)
@expand("roles", Roles)
def check(
    context: typer.Context,
    file: File,
    roles: Roles,
    *,
    gradient: Annotated[str | None, option("A function (theta, X, y).", None, "my.py:grad")] = None,
    hessian: Annotated[str | None, option("Likewise.", None, "my.py:hess")] = None,
    cost: Annotated[str | None, option("By default, the mean loss.", None, "my.py:cost")] = None,
    as_json: Json = False,
    how: Reading,
) -> None:
    """Compare hand-written derivatives with autodiff. Exits with 1 on a mismatch."""
    from jaxlogreg.cli import checking

    _take_extra_features(context, roles)
    functions = {"gradient": gradient, "hessian": hessian, "cost": cost}
    if not checking.run(file, how, roles, functions, as_json):
        raise typer.Exit(1)


@app.command()
def demo(
    out: Annotated[Path, option("Where to save the plots.", None, "DIR")] = Path("jaxlogreg-demo"),
    course_data: Annotated[Path | None, option("Holds ex4x.dat and ex4y.dat.", None, "DIR")] = None,
) -> None:
    """Run the admissions and iris exercises, and save their plots."""
    from jaxlogreg.cli.demo import run

    run(out, course_data)
