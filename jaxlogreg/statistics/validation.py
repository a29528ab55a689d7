"""Cross-validation of the L2 penalty: every fold and penalty is one fit of a single batch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.engine.rowwise import row_derivatives
from jaxlogreg.inputs import Dataset
from jaxlogreg.many import warn_of_trouble
from jaxlogreg.results import Fits
from jaxlogreg.statistics import common
from jaxlogreg.status import Status
from jaxlogreg.text import table

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class CrossValidation:
    l2: np.ndarray
    scores: np.ndarray
    """(penalties, folds): mean held-out log-loss. It is inf if a separated fit was wrong."""
    status: np.ndarray
    held_out: np.ndarray
    """(folds, rows): how many of each used row's units each fold holds."""

    @property
    def log_loss(self) -> np.ndarray:
        return self.scores.mean(1)

    @property
    def stderr(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return self.scores.std(1, ddof=1) / self.scores.shape[1] ** 0.5

    @property
    def best_l2(self) -> float:
        """NaN if no penalty has a finite score."""
        finite = np.isfinite(self.log_loss)
        return float(self.l2[self._best]) if finite.any() else np.nan

    @property
    def one_se_l2(self) -> float:
        """The strongest penalty that scores within one standard error of the best."""
        close = self.log_loss <= self.log_loss[self._best] + self.stderr[self._best]
        return float(self.l2[close].max()) if close.any() else np.nan

    @property
    def _best(self) -> int:
        return int(np.where(np.isnan(self.log_loss), np.inf, self.log_loss).argmin())

    def _columns(self) -> dict[str, np.ndarray]:
        separated = (self.status == Status.SEPARATED).sum(1)
        return {
            "l2": self.l2,
            "log_loss": self.log_loss,
            "stderr": self.stderr,
            "separated_folds": separated,
        }

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            self._columns() | {"best": self.l2 == self.best_l2, "one_se": self.l2 == self.one_se_l2}
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from jaxlogreg.plots.resampling import penalty_path

        marks = {"best": self.best_l2, "one standard error": self.one_se_l2}
        return penalty_path(self.l2, self.log_loss, self.stderr, marks, ax)

    def __repr__(self) -> str:
        columns = self._columns()
        rows = ([f"{value:.5g}" for value in row] for row in zip(*columns.values(), strict=True))
        return (
            f"best l2 {self.best_l2:.4g}, one-standard-error l2"
            f" {self.one_se_l2:.4g}\n{table(list(columns), rows)}"
        )


def cross_validate(
    X: Any, y: Any = None, l2: Any = None, *, folds: int = 5, seed: int = 0, **options: Any
) -> CrossValidation:
    """Score each penalty by held-out log-loss, over folds of the Σw units stratified by label.

    Takes (X, y) or (formula, data), and the options of `fit`. The default path is the ten powers
    of ten from 1e-7 to 100. Penalties act on the columns as given, so scale them alike.
    """
    common.check_count("folds", folds, 2)
    path = np.atleast_1d(np.asarray(10.0 ** np.arange(-7, 3) if l2 is None else l2, float))
    if path.ndim != 1 or not len(path):
        raise ValueError("l2 must be a list of penalties")
    given = common.read(X, y, options, refused=("cluster", "firth"))
    data, units, origin = common.as_units(given)
    if units.sum() < folds:
        raise ValueError(f"there are {units.sum()} observations, too few for {folds} folds")
    held_out = _stratified(np.random.default_rng(seed), units, data.y, folds)
    fold, penalty = np.divmod(np.arange(folds * len(path)), len(path))
    scores, status = np.empty((len(path), folds)), np.empty((len(path), folds), np.int8)
    for slab in common.slabs(len(fold), len(units)):
        chosen = fold[slab]
        fits = common.refit(
            data,
            len(chosen),
            options | {"l2": path[penalty[slab]]},
            weights=(units - held_out)[chosen],
        )
        status[penalty[slab], chosen] = fits.status
        for k in np.unique(chosen):
            scores[penalty[slab][chosen == k], k] = _log_loss(fits[chosen == k], data, held_out[k])
    warn_of_trouble(status.ravel(), "folds' fits")
    by_row = np.array([np.bincount(origin, fold, len(given.y)) for fold in held_out], int)
    return CrossValidation(path, scores, status, by_row)


def _stratified(
    random: np.random.Generator, units: np.ndarray, y: np.ndarray, folds: int
) -> np.ndarray:
    held_out, dealt = np.zeros((folds, len(units)), units.dtype), 0
    for rows in (y == 0, y == 1):
        left = units[rows]
        whole, spare = divmod(int(left.sum()), folds)
        # The second class's spare units go to the folds that the first left short.
        for fold in range(folds):
            drawn = common.draw_without_replacement(
                random, left, whole + ((fold - dealt) % folds < spare)
            )
            held_out[fold, rows], left = drawn, left - drawn
        dealt = spare
    return held_out


def _log_loss(fits: Fits, data: Dataset, units: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(units)
    y, offset = data.y[rows], None if data.offset is None else data.offset[rows]
    z = Fits(fits.estimates, fits.about._replace(encoding=None)).predict_logit(data.X[rows], offset)
    certain = np.where((z > 0) == (y == 1), 0, np.inf)
    losses = np.where(np.isinf(z), certain, row_derivatives(fits.about.loss, z, y)[0])
    return np.where(fits.status == Status.NOT_CONVERGED, np.nan, np.average(losses, 1, units[rows]))
