"""What a check found: as fields, as text and as a dict."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.checks.differences import Taylor
from jaxlogreg.checks.mistakes import Finding
from jaxlogreg.hints import Axes
from jaxlogreg.output.text import json_ready, table

_WIDTH = 96


class PointResult(NamedTuple):
    name: str
    theta: np.ndarray
    largest_logit: float
    outcome: str
    error: float


class Entry(NamedTuple):
    names: tuple[str, ...]
    got: float
    expected: float
    error: float


class ThirdOpinion(NamedTuple):
    """A derivative along one seeded direction, against values of the cost."""

    claimed: float
    finite_difference: float
    taylor: Taylor


@dataclass(frozen=True, eq=False)
class Check:
    findings: tuple[Finding, ...]
    """What is wrong. Each has a `kind` and a `text`."""
    notes: tuple[str, ...]
    """What is worth knowing, but does not affect `ok`."""
    third_opinion: ThirdOpinion | None

    @property
    def ok(self) -> bool:
        return not self.findings

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(finding.kind for finding in self.findings)

    def __bool__(self) -> bool:
        return self.ok

    def lines(self) -> Iterator[str]:
        for finding in self.findings:
            yield textwrap.fill(finding.text, _WIDTH)
        yield from self._details()
        if self.third_opinion:
            claimed, measured, taylor = self.third_opinion
            slope = "lost in rounding" if taylor.slope is None else f"{taylor.slope:.1f}"
            yield (
                f'Along one direction at "{taylor.point}": {claimed:.8g}, and {measured:.8g} by '
                "finite differences."
            )
            yield f"Taylor slope {slope}; about {taylor.expected} or more is right."
        for note in self.notes:
            yield textwrap.fill(f"Note: {note}", _WIDTH)

    def _details(self) -> Iterator[str]:
        yield from ()


@dataclass(frozen=True, eq=False)
class DerivativeCheck(Check):
    points: tuple[PointResult, ...]
    shown_at: str | None
    """The point that `errors` and `worst` describe."""
    errors: np.ndarray | None
    """Each entry's error, as a share of the summed sizes of its terms."""
    worst: tuple[Entry, ...]

    def _details(self) -> Iterator[str]:
        if self.worst:
            rows = [
                [", ".join(names), f"{got:.9g}", f"{expected:.9g}", f"{error:.1e}"]
                for names, got, expected, error in self.worst
            ]
            yield f'Worst entries at "{self.shown_at}":'
            yield textwrap.indent(table(["entry", "yours", "expected", "error"], rows), "  ")


@dataclass(frozen=True, eq=False, repr=False)
class DerivativeReport:
    """`gradient` or `hessian` is None if it was not checked. `cost` judges the cost's autodiff."""

    names: tuple[str, ...]
    rows: int
    gradient: DerivativeCheck | None
    hessian: DerivativeCheck | None
    cost: Check

    @property
    def ok(self) -> bool:
        return self.cost.ok and all(check.ok for check in self.derivatives.values())

    @property
    def derivatives(self) -> dict[str, DerivativeCheck]:
        """Those that were checked, by title."""
        both = {"Gradient": self.gradient, "Hessian": self.hessian}
        return {title: check for title, check in both.items() if check is not None}

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "passed" if self.ok else "FAILED"
        blocks = [f"Derivative check on X of shape ({self.rows}, {len(self.names)}): {verdict}"]
        for title, check in {**self.derivatives, "Cost": self.cost}.items():
            body = textwrap.indent("\n".join(check.lines()), "  ")
            blocks.append(f"{title}: {'ok' if check.ok else 'WRONG'}\n{body}".rstrip())
        return "\n\n".join([*blocks, self._table_of_points()])

    def to_dict(self) -> dict[str, Any]:
        """Plain data for strict JSON: numbers that are not finite become None."""
        return json_ready(self)

    def plot_errors(self, ax: "Axes | None" = None) -> Axes:
        """A heat map of each entry's error: the gradient in the first row, then the Hessian."""
        from jaxlogreg.checks.plots import error_map

        errors = {f'{title} at "{c.shown_at}"': c.errors for title, c in self.derivatives.items()}
        return error_map(errors, self.names, ax)

    def plot_taylor(self, ax: "Axes | None" = None) -> Axes:
        """Taylor remainders against the step, beside the slopes of right derivatives."""
        from jaxlogreg.checks.plots import taylor_slopes

        checks = self.derivatives | ({} if self.cost.ok else {"Autodiff": self.cost})
        taylors = {title: c.third_opinion.taylor for title, c in checks.items() if c.third_opinion}
        return taylor_slopes(taylors, ax)

    def _table_of_points(self) -> str:
        header = ["point", "max |z|"]
        for title in self.derivatives:
            header += [title, "error"]
        rows = []
        for results in zip(*(check.points for check in self.derivatives.values()), strict=True):
            rows.append([results[0].name, f"{results[0].largest_logit:.3g}"])
            for result in results:
                error = "" if math.isnan(result.error) else f"{result.error:.0e}"
                rows[-1] += [result.outcome, error]
        return table(header, rows)
