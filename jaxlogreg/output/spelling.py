"""Messages name an option as its user types it: `firth=True` in Python, `--firth` in a shell."""

import shlex
from contextvars import ContextVar

in_shell = ContextVar("in_shell", default=False)
"""True while the `jaxlogreg` command runs."""


def either(python: str, shell: str) -> str:
    return shell if in_shell.get() else python


def option(name: str, value: object = None) -> str:
    """With no value, it is `name=` or `--name`."""
    flag = ("--no-" if value is False else "--") + name.replace("_", "-")
    if value is None:
        return either(f"{name}=", flag)
    argument = "" if isinstance(value, bool) else f" {shlex.quote(str(value))}"
    return either(f"{name}={value!r}", flag + argument)
