"""The synthetic fits in `cases/`. Their answers come from 50-digit Newton and a linear program."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import jaxlogreg as jlr

FOLDER = Path(__file__).parent / "cases"
NAMES = sorted(path.stem for path in FOLDER.glob("*.csv"))
assert NAMES, f"no cases in {FOLDER}"


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    names: list
    answer: dict

    @property
    def status(self):
        return jlr.Status[self.answer["status"].upper()]

    def sorted_by_label(self):
        order = np.argsort(self.y, kind="stable")
        return Case(*(None if a is None else a[order] for a in self[:4]), *self[4:])

    def padded(self):
        """To one size, with rows of no weight, so that the cases share their compilations."""
        n = len(self.y)
        weights = np.ones(n) if self.weights is None else self.weights
        arrays = self.X, self.y, weights, self.offset
        return Case(
            *(
                None
                if a is None
                else np.concatenate([a, 0 * np.resize(a, (302 - n, *a.shape[1:]))])
                for a in arrays
            ),
            *self[4:],
        )

    def check(self, fit):
        answer = self.answer
        assert fit.status == self.status
        absent = {
            name for name, value in zip(self.names, fit.coef, strict=True) if not np.isfinite(value)
        }
        assert absent == {*answer.get("infinite", []), *answer.get("aliased", [])}
        for name, limit in answer.get("limits", {}).items():
            np.testing.assert_allclose(fit.coef[self.names.index(name)], float(limit), rtol=1e-8)
        if "coef" in answer:
            coef, stderr = np.array(answer["coef"], float), np.array(answer["stderr"], float)
            assert np.nanmax(abs(fit.coef - coef) / np.maximum(abs(coef), stderr)) < 1e-8
            np.testing.assert_allclose(fit.stderr, stderr, rtol=1e-7)
            np.testing.assert_allclose(fit.loglik, answer["loglik"], rtol=1e-9)


def read(name):
    table = np.genfromtxt(FOLDER / f"{name}.csv", delimiter=",", names=True)
    columns = {column: table[column] for column in table.dtype.names}
    y, weights, offset = (columns.pop(column, None) for column in ("y", "weight", "offset"))
    answer = json.loads((FOLDER / f"{name}.json").read_text())
    return Case(
        np.column_stack(list(columns.values())), y, weights, offset, ["intercept", *columns], answer
    )
