"""The known ways to get the rows of a derivative wrong, each as the terms that it would sum."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from jaxlogreg.checks.data import Data, curvature, row_terms

Formula = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(z, y) -> a term for each row, or one for all."""


class Finding(NamedTuple):
    kind: str
    text: str


class Mistake(NamedTuple):
    finding: Finding
    terms: Callable[[np.ndarray], np.ndarray]
    """Logits -> each row's term, with its share of the mean."""


RESIDUALS: dict[str, Formula] = {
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
CURVATURES: dict[str, Formula] = {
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
SHARED_CURVATURES: dict[str, Formula] = {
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


def row_mistakes(data: Data, order: int, suspect: int) -> Iterator[Mistake]:
    """`suspect` is the row whose weight is most likely to stand in for all."""

    def right(z: np.ndarray, y: np.ndarray) -> np.ndarray:
        return row_terms(z, y, order)

    def mistake(
        kind: str, text: str, formula: Formula = right, shares: np.ndarray = data.shares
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
        yield mistake(
            "offset",
            "The offset is subtracted from the logits instead of added.",
            lambda z, y: right(z - 2 * data.offset, y),
        )
