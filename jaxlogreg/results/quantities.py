"""What every result offers: estimates, errors, Wald tests, goodness of fit and predictions."""

import math
from functools import cached_property
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.core.options import is_sampled
from jaxlogreg.core.records import Estimates
from jaxlogreg.hints import Column, Data
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.results import prediction
from jaxlogreg.status import Status


class History(NamedTuple):
    """J and the coefficients at the start (entry 0) and after each step."""

    cost: np.ndarray
    coef: np.ndarray


def normal_quantile(level: float) -> float:
    """The z for which ±z holds this share of a standard normal."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return -NormalDist().inv_cdf((1 - level) / 2)


class Results:
    """The fields that `Fit` and `Fits` share. On `Fits`, each has the batch as a leading axis."""

    is_batch = True

    def __init__(self, estimates: Estimates, about: ModelInfo) -> None:
        if about.dtype == "float32" and estimates.promoted.all():
            about = about._replace(dtype="float64")
        self.estimates, self.about = estimates, about

    def _shaped(self, values: np.ndarray) -> Any:
        """Values with a leading axis of fits, in the shape and precision that the user gets."""
        if not self.is_batch and values.ndim == 1:
            return values.item()
        values = values.astype(self.about.result_dtype) if values.dtype.kind == "f" else values
        return values if self.is_batch else values[0]

    @cached_property
    def status(self) -> Any:
        return self.estimates.status.copy()

    @cached_property
    def history(self) -> History | None:
        """None without history=True. In a batch, fits that took fewer steps are padded with NaN."""
        if (paths := self.estimates.history) is None:
            return None
        width = 1 + len(self.names)
        padded = np.full((len(paths), max(map(len, paths), default=0), width), np.nan)
        for row, path in zip(padded, paths, strict=True):
            row[: len(path)] = np.reshape(path, (-1, width))
        return History(self._shaped(padded[..., 0]), self._shaped(padded[..., 1:]))

    @property
    def names(self) -> list[str]:
        return list(self.about.names)

    @property
    def event(self) -> Any:
        """The value of the outcome whose probability is modelled."""
        return self.about.outcome.labels[1]

    @property
    def coef(self) -> np.ndarray:
        """The coefficients, intercept first. NaN or ±inf where there is no finite estimate."""
        return self._shaped(self.estimates.coef)

    @cached_property
    def cov(self) -> np.ndarray:
        known, cov = np.isfinite(self.estimates.coef), self.estimates.finite_cov
        return self._shaped(np.where(known[:, None] & known[..., None], (cov + cov.mT) / 2, np.nan))

    @cached_property
    def stderr(self) -> np.ndarray:
        variance = self.estimates.finite_cov.diagonal(0, 1, 2)
        return self._shaped(np.sqrt(np.where(np.isfinite(self.estimates.coef), variance, np.nan)))

    @property
    def lacks_errors(self) -> np.ndarray:
        """Where there is an estimate, but the clusters or sampled rows cannot give its error."""
        reached = self._shaped(self.estimates.status[:, None] < Status.NOT_CONVERGED)
        return reached & np.isfinite(self.coef) & np.isnan(self.stderr)

    @property
    def _sampled(self) -> np.ndarray:
        return is_sampled(self.about.weight_kind, self.about.cov, self.estimates.uneven_weights)

    @property
    def weight_kind(self) -> Any:
        """What the weights were taken for: "counts" or "sampling"."""
        return self._shaped(np.where(self._sampled, "sampling", "counts"))

    def _likelihood(self, values: np.ndarray) -> Any:
        """Sampling weights have no scale, so they count as if they averaged one."""
        out = self.estimates
        return self._shaped(np.where(self._sampled, values * (out.n_rows / out.n_obs), values))

    @property
    def cost(self) -> Any:
        """J at the coefficients, penalty included; its infimum if the data are separated."""
        return self._shaped(self.estimates.cost)

    @property
    def loglik(self) -> Any:
        """Σ w [y log h + (1 − y) log(1 − h)], without any penalty."""
        return self._likelihood(self.estimates.loglik)

    @property
    def null_loglik(self) -> Any:
        """The log-likelihood with only the intercept and the offset."""
        return self._likelihood(self.estimates.null_loglik)

    @property
    def n_iter(self) -> Any:
        return self._shaped(self.estimates.n_iter.astype(int))

    @property
    def n_obs(self) -> Any:
        """Σw: the number of 0/1 rows that the data stand for."""
        return self._shaped(self.estimates.n_obs)

    @property
    def n_rows(self) -> Any:
        """The number of rows that have weight. Zero if it is not known."""
        return self._shaped(np.nan_to_num(self.estimates.n_rows).astype(int))

    @property
    def n_clusters(self) -> Any:
        """G, the number of clusters that have weight. Zero without clusters."""
        return self._shaped(np.nan_to_num(self.estimates.n_clusters).astype(int))

    @property
    def rank(self) -> Any:
        """The number of coefficients, less those dropped as redundant."""
        return self._shaped((~self.estimates.aliased).sum(1))

    @property
    def deviance(self) -> Any:
        return self._likelihood(2 * (self.estimates.saturated_loglik - self.estimates.loglik))

    @property
    def null_deviance(self) -> Any:
        return self._likelihood(2 * (self.estimates.saturated_loglik - self.estimates.null_loglik))

    @property
    def aic(self) -> Any:
        """NaN with sampling weights, like `bic`."""
        return self._criterion(2)

    @property
    def bic(self) -> Any:
        return self._criterion(np.log(self.estimates.n_obs))

    def _criterion(self, price: float | np.ndarray) -> Any:
        value = price * (~self.estimates.aliased).sum(1) - 2 * self.estimates.loglik
        return self._shaped(np.where(self._sampled, np.nan, value))

    @property
    def _degrees_of_freedom(self) -> np.ndarray | None:
        """G − 1 for t, or None for the normal, as with a version 1 file, which lacks G."""
        if self.about.cov != "cluster" or np.isnan(self.estimates.n_clusters).all():
            return None
        return self._shaped(self.estimates.n_clusters[:, None] - 1)

    @property
    def z(self) -> np.ndarray:
        """coef / stderr. NaN for an L2 fit, whose shrinkage voids the test."""
        penalised = self._shaped(self.estimates.l2[:, None]) > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(penalised, np.nan, self.coef / self.stderr)

    @property
    def p_values(self) -> np.ndarray:
        """Two-sided Wald p-values, accurate down to 1e-300: by t with clusters, NaN with L2."""
        if (freedom := self._degrees_of_freedom) is not None:
            from scipy.special import stdtr

            return 2 * stdtr(freedom, -abs(self.z).astype(float))
        # SciPy takes longer to import than math.erfc takes over a million values.
        z = abs(self.z).astype(float) / 2**0.5
        return np.reshape(list(map(math.erfc, z.ravel().tolist())), z.shape)

    @property
    def odds_ratios(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Wald intervals, shaped (..., coefficients, 2)."""
        half = normal_quantile(level) * self.stderr
        if (freedom := self._degrees_of_freedom) is not None:
            from scipy.special import stdtrit

            half = -stdtrit(freedom, (1 - level) / 2) * self.stderr
        return np.stack([self.coef - half, self.coef + half], axis=-1)

    def predict_proba(self, X: Data, offset: Column = None) -> np.ndarray:
        """P(y = event) for each row. A data frame's columns are matched by name.

        A row gets NaN if it misses a value or, with a warning, if the data say nothing about it.
        """
        found = prediction.probabilities(self.estimates, self.about, X, offset)
        return self._shaped(found.announced())

    def predict_logit(self, X: Data, offset: Column = None) -> np.ndarray:
        """Xθ + offset for each row; ±inf along a separating direction."""
        return self._shaped(prediction.logits(self.estimates, self.about, X, offset).announced())

    def predict(self, X: Data, *, offset: Column = None, threshold: float = 0.5) -> np.ndarray:
        """The event's label where its probability reaches the threshold, else the other."""
        found = prediction.probabilities(self.estimates, self.about, X, offset)
        labels = prediction.classify(found, self.about, threshold).announced()
        return labels if self.is_batch else labels[0]

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        lower, upper = np.moveaxis(self.conf_int(level), -1, 0)
        columns = {"coef": self.coef, "stderr": self.stderr, "z": self.z, "p_value": self.p_values}
        return {name: a.ravel() for name, a in (columns | {"lower": lower, "upper": upper}).items()}
