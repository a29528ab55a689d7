"""The known ways to get a derivative wrong, and the words for each: rows, factor and penalty."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxlogreg.checks.data import CheckData, curvature, row_terms
from jaxlogreg.output.text import listed

_SAME = 1e-8  # a fitted factor is this close to the number that caused it
_NEAR_ONE = 1e-3  # six digits would show too little of such a factor's difference from one
_ONE_RATIO = 0.05  # penalties that are wrong by ratios this close are wrong by one factor

RowTerm = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(z, y) -> a term for each row, or one for all."""


class Finding(NamedTuple):
    kind: str
    text: str


class Mistake(NamedTuple):
    finding: Finding
    terms: Callable[[np.ndarray], np.ndarray]
    """Logits -> each row's term, with its share of the mean."""


RESIDUALS: dict[str, RowTerm] = {
    "h": lambda z, y: expit(z),
    "h + y": lambda z, y: expit(z) + y,
    "z − y": lambda z, y: z - y,
    "(1 − h) − y": lambda z, y: expit(-z) - y,
    "h − (1 − y)": lambda z, y: y - expit(-z),
    "(h − y) h (1 − h)": lambda z, y: row_terms(z, y, 1) * curvature(z),
    "y (h − 1)": lambda z, y: -y * expit(-z),
    "(1 − y) h": lambda z, y: (1 - y) * expit(z),
    "−y / (1 + exp(yz)), which is for labels of ±1,": lambda z, y: -y * expit(-y * z),
}
CURVATURES: dict[str, RowTerm] = {
    "h": lambda z, y: expit(z),
    "1 − h": lambda z, y: expit(-z),
    "h²": lambda z, y: expit(z) ** 2,
    "(1 − h)²": lambda z, y: expit(-z) ** 2,
    "1 − h²": lambda z, y: 1 - expit(z) ** 2,
    "h (1 + h)": lambda z, y: expit(z) * (1 + expit(z)),
    "(h (1 − h))²": lambda z, y: curvature(z) ** 2,
    "√(h (1 − h))": lambda z, y: np.sqrt(curvature(z)),
    "z (1 − z)": lambda z, y: z * (1 - z),
    "σ(h) (1 − σ(h))": lambda z, y: curvature(expit(z)),
    "h − y": lambda z, y: row_terms(z, y, 1),
    "(h − y)²": lambda z, y: row_terms(z, y, 1) ** 2,
    "|h − y|": lambda z, y: abs(row_terms(z, y, 1)),
    "h (1 − y)": lambda z, y: expit(z) * (1 - y),
    "y (1 − h)": lambda z, y: y * expit(-z),
    "y h (1 − h)": lambda z, y: y * curvature(z),
}
SHARED_CURVATURES: dict[str, RowTerm] = {
    "the constant 1": lambda z, y: np.ones(1),
    "the constant 1/4": lambda z, y: np.full(1, 0.25),
    "the first row's h(1 − h)": lambda z, y: curvature(z[0]),
    "the last row's h(1 − h)": lambda z, y: curvature(z[-1]),
    "the mean of h(1 − h)": lambda z, y: curvature(z).mean(),
    "the median of h(1 − h)": lambda z, y: np.median(curvature(z)),
    "the largest h(1 − h)": lambda z, y: curvature(z).max(),
    "the smallest h(1 − h)": lambda z, y: curvature(z).min(),
    "h(1 − h) at the mean h": lambda z, y: expit(z).mean() * expit(-z).mean(),
}


def row_mistakes(data: CheckData, order: int, suspect: int) -> Iterator[Mistake]:
    """`suspect` is the row whose weight is most likely to stand in for all."""

    def right(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return row_terms(z, y, order)

    def mistake(
        kind: str, text: str, formula: RowTerm = right, shares: np.ndarray = data.shares
    ) -> Mistake:
        return Mistake(Finding(kind, text), lambda z: shares * formula(z, data.y))

    if order == 2:
        one_row = {f"the h(1 − h) of row {suspect}": lambda z, y: curvature(z[suspect])}
        for name, formula in (SHARED_CURVATURES | one_row).items():
            text = f"One weight is used for all rows: {name} stands in for each row's own."
            yield mistake("one_weight", text, formula)
    wanted, formulas = ("h − y", RESIDUALS) if order == 1 else ("h(1 − h)", CURVATURES)
    for name, formula in formulas.items():
        text = f"The row weights are wrong: {name} stands where {wanted} belongs."
        yield mistake("row_weights", text, formula)

    if np.ptp(w := data.weights):
        for name, wrong in (("ignored", w**0), ("squared", w**2), ("under a square root", w**0.5)):
            text = f"The row weights are wrong: `weights` is {name}."
            for total in (wrong.sum(), w.sum()):
                yield mistake("row_weights", text, shares=wrong / total)
    if data.offset.any():
        yield mistake("offset", "The offset is ignored.", lambda z, y: right(z - data.offset, y))
        text = "The offset is subtracted from the logits instead of added."
        yield mistake("offset", text, lambda z, y: right(z - 2 * data.offset, y))


def factor_findings(factor: float, data: CheckData, subject: str) -> Iterator[Finding]:
    """`subject` is `factor` times what it should be."""
    if factor < 0:
        yield Finding("sign", f"The sign is flipped: {subject} is negated.")
    if factor > 0 or not math.isclose(factor, -1, rel_tol=_SAME):
        shown = f"{abs(factor):.6g}" if abs(abs(factor) - 1) > _NEAR_ONE else f"{abs(factor):.12g}"
        cause = _cause(abs(factor), data)
        text = f"A constant factor: {subject} is {shown} times what it should be{cause}."
        yield Finding("factor", text)


def penalty_faults(found: np.ndarray, wanted: np.ndarray, data: CheckData) -> Iterator[str]:
    """`found` holds the l2 that each coefficient is given, and `wanted` the cost's."""
    names, has, should = np.array(data.names, object), found != 0, wanted != 0
    if (found == wanted).all():
        return
    if not has.any():
        yield "The penalty is missing."
        return
    first = f"{found[has][0]:.6g}"
    if not should.any():
        where = listed(names[has])
        yield f"There is a penalty that the cost does not have: l2 = {first} on {where}."
        return
    if (extra := has & ~should).any():
        yield f"The penalty is misplaced: the cost does not penalise {listed(names[extra])}."
    if (spared := should & ~has).any():
        yield f"The penalty is misplaced: it is missing on {listed(names[spared])}."
    ratios = (found / wanted)[has & should]
    if len(ratios) and not np.allclose(ratios, ratios[0], rtol=_ONE_RATIO, atol=0):
        yield f"The penalty is misplaced: one l2, {first}, stands for several."
    elif len(ratios) and (ratio := float(np.median(ratios))) != 1:
        yield from (finding.text for finding in factor_findings(ratio, data, "the penalty's term"))


def _cause(factor: float, data: CheckData) -> str:
    m, total = data.n, data.weights.sum()
    causes = [
        (m, f"1/m is missing (m = {m:,} rows)"),
        (1 / m, f"it is divided by m once too often (m = {m:,} rows)"),
        (m / max(m - 1, 1), "it is divided by m − 1 instead of m"),
        (total, "1/Σw is missing"),
        (1 / total, "it is divided by Σw once too often"),
        (total / m, "it is divided by m instead of Σw"),
    ]
    for value, text in causes:
        if value != 1 and math.isclose(factor, value, rel_tol=_SAME):
            return f", as if {text}"
    return ""
