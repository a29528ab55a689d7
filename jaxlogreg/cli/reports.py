"""A fit and the decisions behind it, as text, as JSON or as a plot."""

from typing import Any, TypeAlias

import numpy as np

import jaxlogreg
from jaxlogreg.cli import outputs
from jaxlogreg.cli.flags import Outputs
from jaxlogreg.cli.selection import Selection
from jaxlogreg.hints import Axes
from jaxlogreg.output.text import printable, table
from jaxlogreg.tables.columns import describe

AnyFit: TypeAlias = "jaxlogreg.Fit | jaxlogreg.Fits"

_MOST_GROUPS = 50  # about a screenful
_FIELDS = ["coef", "stderr", "z", "p_values", "n_iter", "n_obs", "n_clusters", "weight_kind"]
_FIELDS += ["loglik", "deviance", "null_deviance", "aic", "bic"]


def print_text(
    fit: AnyFit, selection: Selection, used: int, level: float, warnings: list[str]
) -> None:
    lines = [
        f"{selection.table.path}: {used:,} rows used, "
        f"{fit.about.rows_dropped:,} dropped for missing values"
    ]
    described = _column_types(fit, selection)
    described |= {name: f"left out: {why}" for name, why in selection.left_out.items()}
    width = max(map(len, described))
    lines += [f"  {name.ljust(width)}  {text}" for name, text in described.items()]
    lines += [f"Note: {note}" for note in selection.table.notes]
    if isinstance(fit, jaxlogreg.Fit):
        body = str(fit.summary(level))
    else:
        body = f"{fit.summary()}\n\n{_by_group(fit)}"
    outputs.say("\n".join([*map(printable, lines), "", body]))
    for warning in warnings:
        if "".join(warning.split()) not in "".join(body.split()):  # the summary has it, wrapped
            outputs.say(f"Warning: {warning}", aside=True)


def print_json(
    fit: AnyFit, selection: Selection, used: int, level: float, warnings: list[str]
) -> None:
    """With groups, each field of a fit gains a leading axis, as in `Fits`."""
    if isinstance(fit, jaxlogreg.Fit):
        head: dict[str, Any] = {"status": fit.status.name}
    else:
        head = {"status": _statuses(fit), "groups": _groups(fit)}
    estimates = {field: getattr(fit, field) for field in ("names", *_FIELDS)}
    decisions = {
        "target": fit.about.outcome.name,
        "event": fit.event,
        "rows_used": used,
        "rows_dropped": fit.about.rows_dropped,
        "columns": _column_types(fit, selection),
        "left_out": selection.left_out,
        "notes": list(selection.table.notes),
        "warnings": warnings,
    }
    outputs.print_json(head | estimates | {"conf_int": fit.conf_int(level)} | decisions)


def draw(fit: AnyFit, selection: Selection, data: Any, asked: Outputs, ax: Axes) -> None:
    """`data` is None if the file was streamed."""
    from jaxlogreg import plots
    from jaxlogreg.inputs.formulas import from_formula

    about, kind = fit.about, asked.plot_kind
    flat = about.encoding and about.encoding.plain and len(about.features) == 2
    flat = flat and not about.has_offset
    if kind == "boundary" and not flat:
        raise ValueError("the boundary can be drawn only for two numeric features and no offset")
    kind = kind or ("boundary" if flat else "coefficients")
    if data is None or kind == "coefficients" or not isinstance(fit, jaxlogreg.Fit):
        plots.coefficients(fit, ax, level=asked.level)
        return
    # The formula computes the outcome, and drops rows that the plots cannot know to be incomplete.
    used = from_formula(selection.model, data, selection.extras, about.intercept)
    rows = data if used.kept is None else data.take(np.flatnonzero(used.kept))
    (plots.roc if kind == "roc" else plots.decision_boundary)(fit, rows, used.y, ax)


def _column_types(fit: AnyFit, selection: Selection) -> dict[str, str]:
    outcome, encoding = fit.about.outcome, fit.about.encoding
    assert encoding is not None
    levels = {
        factor.columns[0]: encoding.levels[factor.text]
        for factor in encoding.factors
        if factor.text in encoding.levels
        and factor.text in (factor.columns[0], f"C({factor.columns[0]})")
    }
    types = {outcome.name: f"outcome: the event is {fit.event!r}, against {outcome.labels[0]!r}"}
    roles = {name: role for role, name in selection.extras.items()}
    roles |= dict.fromkeys(selection.by, "groups")
    for name, source in selection.sources.items():
        column = selection.table.columns[source]
        text = describe(column, levels.get(name))
        if column.kind == "date" and name not in selection.by:
            text += ", as days since 1970"
        types.setdefault(name, f"{roles[name]}: {text}" if name in roles else text)
    return types


def _statuses(fits: "jaxlogreg.Fits") -> list[str]:
    return [jaxlogreg.Status(code).name for code in fits.status.tolist()]


def _groups(fits: "jaxlogreg.Fits") -> list[dict[str, Any]]:
    assert fits.groups is not None
    return fits.groups.to_dict("records")


def _by_group(fits: "jaxlogreg.Fits") -> str:
    shown = fits[:_MOST_GROUPS]
    keys = [", ".join(map(str, group.values())) for group in _groups(shown)]
    rows = []
    for at, (key, status) in enumerate(zip(keys, _statuses(shown), strict=True)):
        pairs = zip(shown.coef[at], shown.stderr[at], strict=True)
        estimates = (f"{coef:.6g} ± {stderr:.3g}" for coef, stderr in pairs)
        rows.append([key, status, f"{shown.n_obs[at]:,.12g}", *estimates])
    text = table([", ".join(_groups(shown)[0]), "status", "n", *fits.names], rows)
    more = len(fits) - len(shown)
    return text + (f"\n… and {more:,} more groups: use --out or --json for all." if more else "")
