"""A fit and the decisions behind it, as text or as JSON."""

from typing import TYPE_CHECKING, Any

import numpy as np

import jaxlogreg
from jaxlogreg.cli import terminal
from jaxlogreg.cli.selection import Selection
from jaxlogreg.output.text import printable, table
from jaxlogreg.tables.columns import describe

if TYPE_CHECKING:
    from jaxlogreg.results.fits import Fit, Fits

_MOST_GROUPS = 50
_FIELDS = ["coef", "stderr", "z", "p_values", "n_iter", "n_obs", "n_clusters", "weight_kind"]
_FIELDS += ["loglik", "deviance", "null_deviance", "aic", "bic"]


def print_text(
    fit: "Fit | Fits", selection: Selection, used: int, level: float, warnings: list[str]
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
    terminal.say("\n".join([*map(printable, lines), "", terminal.with_flags(body)]))
    for warning in warnings:
        if " ".join(warning.split()) not in " ".join(body.split()):
            terminal.say(f"Warning: {terminal.with_flags(warning)}", aside=True)


def print_json(
    fit: "Fit | Fits", selection: Selection, used: int, level: float, warnings: list[str]
) -> None:
    """With groups, each field of a fit gains a leading axis, as in `Fits`."""
    if isinstance(fit, jaxlogreg.Fit):
        head: dict[str, Any] = {"status": fit.status.name}
    else:
        head = {"status": _statuses(fit), "groups": _groups(fit)}
    terminal.print_json(
        head
        | {"names": fit.names}
        | {field: getattr(fit, field) for field in _FIELDS}
        | {
            "conf_int": fit.conf_int(level),
            "target": fit.about.outcome.name,
            "event": fit.event,
            "rows_used": used,
            "rows_dropped": fit.about.rows_dropped,
            "columns": _column_types(fit, selection),
            "left_out": selection.left_out,
            "notes": list(selection.table.notes),
            "warnings": list(map(terminal.with_flags, warnings)),
        }
    )


def _column_types(fit: "Fit | Fits", selection: Selection) -> dict[str, str]:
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


def _statuses(fits: "Fits") -> list[str]:
    return [jaxlogreg.Status(code).name for code in fits.status.tolist()]


def _groups(fits: "Fits") -> list[dict[str, Any]]:
    assert fits.groups is not None
    return fits.groups.to_dict("records")


def _by_group(fits: "Fits") -> str:
    shown = fits[:_MOST_GROUPS]
    keys = [", ".join(map(str, group.values())) for group in _groups(shown)]
    rows = [
        [
            key,
            status,
            f"{n:,.12g}",
            *(f"{c:.6g} ± {s:.3g}" for c, s in np.transpose([coef, stderr])),
        ]
        for key, status, n, coef, stderr in zip(
            keys, _statuses(shown), shown.n_obs, shown.coef, shown.stderr, strict=True
        )
    ]
    text = table([", ".join(_groups(shown)[0]), "status", "n", *fits.names], rows)
    more = len(fits) - len(shown)
    return text + (f"\n… and {more:,} more groups: use --out or --json for all." if more else "")
