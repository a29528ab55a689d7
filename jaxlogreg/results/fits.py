"""`Fit` and `Fits`: the results of one fit and of many. Neither holds a training row."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from typing import overload

import numpy as np

from jaxlogreg.core.records import Estimates
from jaxlogreg.guards import alignment
from jaxlogreg.hints import PandasFrame
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.results import summary
from jaxlogreg.results.quantities import Results
from jaxlogreg.status import Status


def without_misnamed(estimates: Estimates, about: ModelInfo) -> Estimates:
    """A dropped number leaves a smaller model, but a dropped level changes what the others mean."""
    if estimates.null_space is not None:
        estimates.withhold(about.categorical)
    return estimates


class Fit(Results):
    """One fitted model."""

    is_batch = False

    @cached_property
    def status(self) -> Status:
        return Status(int(self.estimates.status[0]))

    def summary(self, level: float = 0.95) -> str:
        return summary.of_fit(self, level)

    def to_frame(self, level: float = 0.95) -> PandasFrame:
        """One row for each coefficient."""
        import pandas as pd

        return pd.DataFrame({"term": self.names, **self._columns(level)})

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, for `jaxlogreg.load`."""
        from jaxlogreg.results import storage  # it imports narwhals, which takes a while

        storage.write(self, path)

    def __repr__(self) -> str:
        coef = np.array2string(self.coef, precision=6, separator=", ")
        return f"Fit(status={self.status}, coef={coef})"


def load(path: str | PathLike[str]) -> Fit:
    """Read a model that `Fit.save` wrote. It predicts exactly as the original did."""
    from jaxlogreg.results import storage

    return Fit(*storage.read(path))


class Fits(Results):
    """A batch of fitted models. `fits[i]` is one `Fit`; a slice or mask gives a smaller batch."""

    def __init__(
        self, estimates: Estimates, about: ModelInfo, groups: "PandasFrame | None" = None
    ) -> None:
        super().__init__(estimates, about)
        self.groups = groups
        """From `fit_groups`: each fit's values of the grouping columns."""

    def __len__(self) -> int:
        return len(self.status)

    @overload
    def __getitem__(self, index: int) -> Fit: ...
    @overload
    def __getitem__(self, index: slice | np.ndarray) -> "Fits": ...
    def __getitem__(self, index: int | slice | np.ndarray) -> "Fit | Fits":
        if isinstance(index, int | np.integer):
            at = range(len(self))[index]
            return Fit(self.estimates.take(slice(at, at + 1)), self.about)
        if isinstance(index, str):
            raise TypeError("fits are indexed by position or mask; find a group's in fits.groups")
        chosen = np.arange(len(self))[alignment.mask_in_order(index, len(self), self.groups)]
        groups = None if self.groups is None else self.groups.iloc[chosen].reset_index(drop=True)
        return Fits(self.estimates.take(chosen), self.about, groups)

    def __iter__(self) -> Iterator[Fit]:
        return (self[index] for index in range(len(self)))

    def summary(self) -> str:
        return summary.of_fits(self)

    def to_frame(self, level: float = 0.95) -> PandasFrame:
        """One row for each coefficient of each fit, with the fit's status."""
        import pandas as pd

        fit = np.arange(len(self)).repeat(len(self.names))
        terms = np.tile(np.array(self.names, object), len(self))
        table = pd.DataFrame({"term": terms, **self._columns(level)})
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
