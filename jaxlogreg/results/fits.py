"""The results of one fit and of many. Neither holds a training row."""

import math
from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np

from jaxlogreg.core.options import is_sampled
from jaxlogreg.core.records import Estimates
from jaxlogreg.guards import alignment
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.results import prediction, summary
from jaxlogreg.status import Status

if TYPE_CHECKING:
    import pandas as pd


class History(NamedTuple):
    """J and the coefficients at the start (entry 0) and after each step."""

    cost: np.ndarray
    coef: np.ndarray


def without_misnamed(estimates: Estimates, about: ModelInfo) -> Estimates:
    """A dropped number leaves a smaller model, but a dropped level changes what the others mean."""
    if estimates.null_space is not None:
        estimates.withhold(about.categorical)
    return estimates


class Results:
    """The fields that `Fit` and `Fits` share. On `Fits`, each has the batch as a leading axis."""

    def __init__(self, estimates: Estimates, about: ModelInfo) -> None:
        if about.dtype == "float32" and (estimates.promoted != 0).all():
            about = about._replace(dtype="float64")
        self.estimates, self.about = estimates, about

    def _shaped(self, values: np.ndarray) -> Any:
        return values.astype(self.about.result_dtype) if values.dtype.kind == "f" else values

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
        return self._shaped((self.estimates.aliased == 0).sum(1))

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

    def _criterion(self, price: Any) -> Any:
        value = price * (self.estimates.aliased == 0).sum(1) - 2 * self.estimates.loglik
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
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(
                self._shaped(self.estimates.l2[:, None]) > 0, np.nan, self.coef / self.stderr
            )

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
        half = summary.normal_quantile(level) * self.stderr
        if (freedom := self._degrees_of_freedom) is not None:
            from scipy.special import stdtrit

            half = -stdtrit(freedom, (1 - level) / 2) * self.stderr
        return np.stack([self.coef - half, self.coef + half], axis=-1)

    def predict_proba(self, X: Any, offset: Any = None) -> np.ndarray:
        """P(y = event) for each row. A data frame's columns are matched by name.

        A row gets NaN if it misses a value or, with a warning, if the data say nothing about it.
        """
        found = prediction.probabilities(self.estimates, self.about, X, offset)
        return self._shaped(found.announced())

    def predict_logit(self, X: Any, offset: Any = None) -> np.ndarray:
        """Xθ + offset for each row; ±inf along a separating direction."""
        return self._shaped(prediction.logits(self.estimates, self.about, X, offset).announced())

    def predict(self, X: Any, *, offset: Any = None, threshold: float = 0.5) -> np.ndarray:
        """The event's label where its probability reaches the threshold, else the other."""
        found = prediction.probabilities(self.estimates, self.about, X, offset)
        labels = prediction.labels(found, self.about, threshold).announced()
        return labels[0] if isinstance(self, Fit) else labels

    def _columns(self, level: float) -> dict[str, np.ndarray]:
        lower, upper = np.moveaxis(self.conf_int(level), -1, 0)
        columns = {"coef": self.coef, "stderr": self.stderr, "z": self.z, "p_value": self.p_values}
        return {name: a.ravel() for name, a in (columns | {"lower": lower, "upper": upper}).items()}


class Fit(Results):
    """One fitted model."""

    def _shaped(self, values: np.ndarray) -> Any:
        return values.item() if values.ndim == 1 else super()._shaped(values)[0]

    @property
    def status(self) -> Status:
        return Status(int(self.estimates.status[0]))

    @cached_property
    def history(self) -> History | None:
        """None unless the fit was made with history=True."""
        if self.estimates.history is None:
            return None
        path = np.array(self.estimates.history[0], self.about.result_dtype).reshape(
            -1, 1 + len(self.names)
        )
        return History(path[:, 0], path[:, 1:])

    def summary(self, level: float = 0.95) -> str:
        return summary.of_fit(self, level)

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """One row for each coefficient."""
        import pandas as pd

        return pd.DataFrame({"term": self.names, **self._columns(level)})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, for `jaxlogreg.load`."""
        from jaxlogreg.results.storage import save

        save(self, path)

    def __repr__(self) -> str:
        return (
            f"Fit(status={self.status},"
            f" coef={np.array2string(self.coef, precision=6, separator=', ')})"
        )


class Fits(Results):
    """A batch of fitted models. `fits[i]` is one `Fit`; a slice or mask gives a smaller batch."""

    def __init__(
        self, estimates: Estimates, about: ModelInfo, groups: "pd.DataFrame | None" = None
    ) -> None:
        super().__init__(estimates, about)
        self.groups = groups
        """From `fit_groups`: each fit's values of the grouping columns."""

    @cached_property
    def status(self) -> np.ndarray:
        return self.estimates.statuses().astype(np.int8)

    @cached_property
    def history(self) -> History | None:
        """None without history=True. Fits that took fewer steps are padded with NaN."""
        paths = self.estimates.history
        if paths is None:
            return None
        padded = np.full(
            (len(self), max(map(len, paths), default=0), 1 + len(self.names)),
            np.nan,
            self.about.result_dtype,
        )
        for row, path in zip(padded, paths, strict=True):
            row[: len(path)] = np.reshape(path, (-1, row.shape[1]))
        return History(padded[..., 0], padded[..., 1:])

    def __len__(self) -> int:
        return len(self.status)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "Fits": ...
    def __getitem__(self, index: Any) -> "Fit | Fits":
        if isinstance(index, int | np.integer):
            return Fit(self.estimates.take([range(len(self))[index]]), self.about)
        if isinstance(index, str):
            raise TypeError("fits are indexed by position or mask; find a group's in fits.groups")
        chosen = np.arange(len(self))[alignment.mask_in_order(index, len(self), self.groups)]
        groups = None if self.groups is None else self.groups.iloc[chosen].reset_index(drop=True)
        return Fits(self.estimates.take(chosen), self.about, groups)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def summary(self) -> str:
        return summary.of_fits(self)

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """One row for each coefficient of each fit, with the fit's status."""
        import pandas as pd

        d = len(self.names)
        fit = np.arange(len(self)).repeat(d)
        table = pd.DataFrame(
            {"term": np.tile(np.array(self.names, object), len(self)), **self._columns(level)}
        )
        table["status"] = summary.status_column(self.status[fit])
        table["n_obs"], table["loglik"] = self.n_obs[fit], self.loglik[fit]
        if self.groups is None:
            keys = pd.DataFrame({"fit": fit})
        else:
            keys = self.groups.iloc[fit].reset_index(drop=True)
            keys = keys.rename(columns={name: f"{name}_group" for name in table})
        return pd.concat([keys, table], axis=1)

    def __repr__(self) -> str:
        return f"Fits({len(self):,} fits: {summary.counts(self.status)})"
