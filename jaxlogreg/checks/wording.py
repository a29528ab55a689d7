"""Puts a fitted factor or penalty into words."""

import math
from collections.abc import Iterator

import numpy as np

from jaxlogreg.checks.data import Data
from jaxlogreg.checks.mistakes import Finding
from jaxlogreg.output.text import listed


def factor_findings(factor: float, data: Data, subject: str) -> Iterator[Finding]:
    """`subject` is `factor` times what it should be."""
    if factor < 0:
        yield Finding("sign", f"The sign is flipped: {subject} is negated.")
    if factor > 0 or not _same(factor, -1):
        shown = f"{abs(factor):.6g}" if abs(abs(factor) - 1) > 1e-3 else f"{abs(factor):.12g}"
        cause = _cause(abs(factor), data)
        text = f"A constant factor: {subject} is {shown} times what it should be{cause}."
        yield Finding("factor", text)


def penalty_findings(found: np.ndarray, wanted: np.ndarray, data: Data) -> Iterator[Finding]:
    """`found` holds the l2 that each coefficient is given, and `wanted` the cost's."""
    names = np.array(data.names, object)
    if (found == wanted).all():
        return
    if not found.any():
        yield Finding("penalty", "The penalty is missing.")
        return
    if not wanted.any():
        text = (
            f"There is a penalty that the cost does not have: l2 = {found[found != 0][0]:.6g} "
            f"on {listed(names[found != 0])}."
        )
        yield Finding("penalty", text)
        return
    if (extra := (found != 0) & (wanted == 0)).any():
        text = f"The penalty is misplaced: the cost does not penalise {listed(names[extra])}."
        yield Finding("penalty", text)
    if (spared := (found == 0) & (wanted != 0)).any():
        text = f"The penalty is misplaced: it is missing on {listed(names[spared])}."
        yield Finding("penalty", text)
    ratios = (found / wanted)[(found != 0) & (wanted != 0)]
    if len(ratios) and not np.allclose(ratios, ratios[0], rtol=0.05, atol=0):
        text = f"The penalty is misplaced: one l2, {found[found != 0][0]:.6g}, stands for several."
        yield Finding("penalty", text)
    elif len(ratios) and (ratio := float(np.median(ratios))) != 1:
        for finding in factor_findings(ratio, data, "the penalty's term"):
            yield finding._replace(kind="penalty")


def _same(value: float, other: float) -> bool:
    return math.isclose(value, other, rel_tol=1e-8)


def _cause(factor: float, data: Data) -> str:
    m, total = data.n, data.weights.sum()
    causes = [
        (m, f"1/m is missing (m = {m:,} rows)"),
        (1 / m, f"it is divided by m once too often (m = {m:,} rows)"),
        (m / max(m - 1, 1), "it is divided by m − 1 instead of m"),
        (total, "1/Σw is missing"),
        (1 / total, "it is divided by Σw once too often"),
        (total / m, "it is divided by m instead of Σw"),
    ]
    return next(
        (f", as if {text}" for value, text in causes if value != 1 and _same(factor, value)), ""
    )
