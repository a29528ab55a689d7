"""`jaxlogreg check`."""

import importlib
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import jaxlogreg
from jaxlogreg.cli import outputs
from jaxlogreg.cli.faults import naming_the_line
from jaxlogreg.cli.flags import Roles
from jaxlogreg.cli.selection import Selection
from jaxlogreg.tables.options import FileOptions


def run(
    path: Path, how: FileOptions, roles: Roles, functions: dict[str, str | None], as_json: bool
) -> bool:
    """Whether the derivatives are right."""
    if not (functions["gradient"] or functions["hessian"]):
        raise ValueError("name a function to check, as in --gradient my.py:grad")
    selection = Selection(path, how, roles)

    import jax

    from jaxlogreg.inputs import convert

    with naming_the_line(selection, roles.event):
        given = convert.dataset(
            selection.model,
            selection.whole(),
            **selection.extras,
            event=roles.event,
            intercept=roles.intercept,
        )
        convert.refuse_faults(given)
    X, y, about = given.X, given.y, given.about
    extras = {role: getattr(given, role) for role in selection.extras}
    if about.intercept:
        X = jaxlogreg.add_intercept(X)
    search_path, namespaces = list(sys.path), dict[str, dict[str, Any]]()
    try:
        # What the user's code prints must not mix with the report.
        with redirect_stdout(sys.stderr), jax.enable_x64(True):
            loaded = {role: _load(role, at, namespaces) for role, at in functions.items() if at}
            report = jaxlogreg.check_derivatives(X, y, names=about.names, **loaded, **extras)
    finally:
        sys.path[:] = search_path
    if as_json:
        outputs.print_json(report.to_dict())
        return report.ok
    lines = [
        f"{path}: {len(X):,} rows used, {about.rows_dropped:,} dropped for missing values; "
        f"the event is {about.outcome.labels[1]!r}",
        *(f"Note: left out {name!r}: {why}" for name, why in selection.left_out.items()),
        *(f"Note: {note}" for note in selection.table.notes),
    ]
    outputs.say("\n".join([*lines, "", str(report)]))
    return report.ok


def _load(role: str, place: str, namespaces: dict[str, dict[str, Any]]) -> Any:
    """Loads FILE.py:NAME or MODULE:NAME. A file runs once, and can import its neighbours."""
    source, _, name = place.rpartition(":")
    if not source or not name:
        raise ValueError(f"--{role} takes a file and a function, such as my.py:grad, not {place!r}")
    if source not in namespaces:
        sys.path.insert(0, str(Path(source).parent.resolve()))
        try:
            is_file = source.endswith(".py")
            found = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
        except (Exception, SystemExit) as error:
            raise ValueError(f"cannot load {source}: {type(error).__name__}: {error}") from None
        namespaces[source] = found
    if not callable(function := namespaces[source].get(name)):
        raise ValueError(f"{source} has no function {name!r}")
    return function
