"""Cross-validation of the L2 penalty: every fold and penalty is one fit of a single batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.fitting.many import SEE_STATUS, warn_of_trouble
from jaxlogreg.hints import Axes, Data, Formula, PandasFrame
from jaxlogreg.inference import refits
from jaxlogreg.inference.refits import penalised_loglik
from jaxlogreg.inference.units import Units, as_units, draw_without_replacement
from jaxlogreg.inputs.convert import Dataset
from jaxlogreg.model.families import row_derivatives
from jaxlogreg.output.text import cells, table
from jaxlogreg.results import prediction
from jaxlogreg.results.fits import Fits
from jaxlogreg.sources import Rows, Stacked
from jaxlogreg.sources.coordinates import design_and_weights
from jaxlogreg.status import Status

_MOST_PENALTIES = 60  # ends the path if the score never levels off
_CONSTANT = 1e-12  # a variance below this share of the mean square is only rounding error
_LEVEL = 1e-6  # a gain in log-loss that is not worth a longer path


@dataclass(frozen=True, repr=False)
class CrossValidation:
    l2: np.ndarray
    scores: np.ndarray
    """(penalties, folds): mean held-out log-loss. It is inf if a separated fit was wrong, and
    NaN if a fit did not converge or could not predict a held-out row."""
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
        scores = {"l2": self.l2, "log_loss": self.log_loss, "stderr": self.stderr}
        return scores | {"separated_folds": (self.status == Status.SEPARATED).sum(1)}

    def to_frame(self) -> PandasFrame:
        import pandas as pd

        chosen = {"best": self.l2 == self.best_l2, "one_se": self.l2 == self.one_se_l2}
        return pd.DataFrame(self._columns() | chosen)

    def plot(self, ax: "Axes | None" = None) -> Axes:
        from jaxlogreg.plots.resampling import penalty_path

        marks = {"best": self.best_l2, "one standard error": self.one_se_l2}
        return penalty_path(self.l2, self.log_loss, self.stderr, marks, ax)

    def __repr__(self) -> str:
        columns = self._columns()
        rows = zip(*(cells(values, ".5g") for values in columns.values()), strict=True)
        title = f"best l2 {self.best_l2:.4g}, one-standard-error l2 {self.one_se_l2:.4g}"
        return f"{title}\n{table(list(columns), rows)}"


def cross_validate(
    X: "Data | Formula",
    y: "Data | None" = None,
    l2: ArrayLike | None = None,
    *,
    folds: int = 5,
    seed: int = 0,
    **options: object,
) -> CrossValidation:
    """Score each penalty by held-out log-loss, over folds of the Σw units stratified by label.

    Takes (X, y) or (formula, data), and the options of `fit`. The default path goes in powers of
    ten from 1e-7 to 100 times the columns' typical variance, and further while its best value is
    at an end. Penalties act on the columns as given, so scale them alike.
    """
    refits.check_count("folds", folds, 2)
    given = refits.read(X, y, options, refused=("cluster", "firth"))
    path = _default_path(given) if l2 is None else np.atleast_1d(np.asarray(l2, float))
    if path.ndim != 1 or not len(path):
        raise ValueError("l2 must be a list of penalties")
    units = as_units(given, options)
    if units.counts.sum() < folds:
        raise ValueError(f"there are {units.counts.sum()} observations, too few for {folds} folds")
    held_out = _stratified(np.random.default_rng(seed), units.counts, units.data.y, folds)
    by_row = np.array([np.bincount(units.origin, fold, len(given.y)) for fold in held_out], int)
    result = CrossValidation(path, *_scores(units, held_out, path, options), by_row)
    while l2 is None and len(more := _beyond_the_best(result)):
        scores, status = _scores(units, held_out, more, options)
        order = np.argsort(path := np.append(result.l2, more))
        scores, status = np.vstack([result.scores, scores]), np.vstack([result.status, status])
        result = CrossValidation(path[order], scores[order], status[order], by_row)
    hint = SEE_STATUS
    if (np.isnan(result.scores) & (result.status < Status.NOT_CONVERGED)).any():
        hint += " A fold scores NaN if its fit says nothing about a held-out row."
    warn_of_trouble(result.status.ravel(), "folds' fits", hint)
    return result


def _default_path(data: Dataset) -> np.ndarray:
    """A penalty is felt once it nears a column's variance, so the path spans all of those."""
    rows, intercept = data.rows(), data.about.intercept
    origin = rows.middle_row()[0] * intercept

    def moments(part: Rows) -> np.ndarray:
        columns, weights = (a[0] for a in design_and_weights(part, False))
        columns -= origin[:, None]
        return np.stack([columns @ weights, columns**2 @ weights])

    total = len(data.y) if data.weights is None else data.weights.sum(dtype=float)
    mean, square = np.sum(list(map(moments, Stacked(rows, 1).chunks())), axis=0) / total
    variance = square - intercept * mean**2
    varying = variance > _CONSTANT * square
    decades = np.log10(variance[varying]) if varying.any() else np.zeros(1)
    typical = decades.mean()
    low = max(min(-7, round(decades.min() - typical) - 3), -_MOST_PENALTIES // 3)
    high = min(max(2, round(decades.max() - typical) + 1), _MOST_PENALTIES // 3)
    return 10.0 ** (typical + np.arange(low, high + 1))


def _beyond_the_best(result: CrossValidation) -> np.ndarray:
    """Two more penalties, if the best is at an end of the path and the score is not yet level."""
    loss = result.log_loss
    for end, inner, factors in ((0, 1, [0.01, 0.1]), (-1, -2, [10, 100])):
        improving = result.l2[end] == result.best_l2 and loss[inner] - loss[end] > _LEVEL
        if improving and len(result.l2) < _MOST_PENALTIES:
            return result.l2[end] * np.array(factors)
    return np.empty(0)


def _scores(
    units: Units, held_out: np.ndarray, path: np.ndarray, options: dict[str, Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The held-out log-loss and the status, for each penalty and fold."""
    shape = len(path), len(held_out)
    fold, penalty = np.divmod(np.arange(len(held_out) * len(path)), len(path))
    scores, status = np.empty(shape), np.empty(shape, np.int8)
    training = (units.counts - held_out) * units.weight
    for slab in refits.slabs(len(fold), units.data):
        folds, penalties = fold[slab], penalty[slab]
        penalised = options | {"l2": path[penalties]}
        fits = refits.refit(units.data, len(folds), penalised, weights=training[folds])
        status[penalties, folds] = fits.status
        for k in np.unique(folds):
            own = folds == k
            scores[penalties[own], k] = _log_loss(fits[own], units.data, held_out[k] * units.weight)
    return scores, status


def _stratified(
    random: np.random.Generator, units: np.ndarray, y: np.ndarray, folds: int
) -> np.ndarray:
    held_out, dealt = np.zeros((folds, len(units)), units.dtype), 0
    for rows in (y < 0.5, y >= 0.5):
        left = units[rows]
        whole, spare = divmod(int(left.sum()), folds)
        # The second class's spare units go to the folds that the first left short.
        for fold in range(folds):
            count = whole + ((fold - dealt) % folds < spare)
            drawn = draw_without_replacement(random, left, count)
            held_out[fold, rows], left = drawn, left - drawn
        dealt = spare
    return held_out


def _log_loss(fits: Fits, data: Dataset, weights: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(weights)
    y, offset = data.y[rows], None if data.offset is None else data.offset[rows]
    about = fits.about._replace(encoding=None)
    z = prediction.logits(fits.estimates, about, data.X[rows], offset).values
    certain = np.where((z > 0) == y, 0, np.inf)
    losses = np.where(np.isinf(z), certain, row_derivatives(about.family, z, y)[0])
    reached = ~np.isnan(penalised_loglik(fits))
    return np.where(reached, np.average(losses, 1, weights[rows]), np.nan)
