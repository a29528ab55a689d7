"""The bootstrap, by rows or by clusters, as weights on one shared design."""

from dataclasses import dataclass

import numpy as np

from jaxlogreg.fitting.many import warn_of_trouble
from jaxlogreg.hints import Axes, Data, Formula, PandasFrame
from jaxlogreg.inference import refits
from jaxlogreg.inference.units import as_units
from jaxlogreg.output.text import cells, table
from jaxlogreg.results import summary
from jaxlogreg.results.fits import Fit
from jaxlogreg.results.quantities import normal_quantile
from jaxlogreg.runtime.workers import parallel
from jaxlogreg.status import Status

_ROUNDING = 1e-9  # keeps a rank that should be whole from being rounded down
_DRAWS_FOR_A_THREAD = 2**16  # fewer are not worth one


@dataclass(frozen=True, repr=False)
class Bootstrap:
    fit: Fit
    """Of the data themselves."""
    replicates: np.ndarray
    """(B, d). ±inf where a replicate is separated, and NaN where not even a sign is known."""
    status: np.ndarray

    @property
    def n_separated(self) -> int:
        return int((self.status == Status.SEPARATED).sum())

    def conf_int(self, level: float = 0.95) -> np.ndarray:
        """Percentile intervals, (d, 2), as order statistics. Unknowns count against both tails."""
        normal_quantile(level)  # refuses a bad level
        rank = max(int((len(self.replicates) + 1) * (1 - level) / 2 + _ROUNDING), 1)
        unknown = np.isnan(self.replicates)
        lower = np.sort(np.where(unknown, -np.inf, self.replicates), axis=0)[rank - 1]
        upper = np.sort(np.where(unknown, np.inf, self.replicates), axis=0)[-rank]
        return np.stack([lower, upper], axis=1)

    def to_frame(self, level: float = 0.95) -> PandasFrame:
        import pandas as pd

        lower, upper = self.conf_int(level).T
        columns = {"term": self.fit.names, "coef": self.fit.coef, "lower": lower, "upper": upper}
        infinite, unknown = np.isinf(self.replicates).sum(0), np.isnan(self.replicates).sum(0)
        return pd.DataFrame(columns | {"infinite": infinite, "unknown": unknown})

    def plot(self, term: str | int = -1, level: float = 0.95, ax: "Axes | None" = None) -> Axes:
        """A histogram of one coefficient's replicates, with its interval."""
        from jaxlogreg.plots.resampling import histogram

        j = self.fit.names.index(term) if isinstance(term, str) else term
        marks = {"estimate": [self.fit.coef[j]], f"{level:.0%} interval": self.conf_int(level)[j]}
        return histogram(self.replicates[:, j], marks, self.fit.names[j], ax)

    def __repr__(self) -> str:
        columns = map(cells, (self.fit.coef, *self.conf_int().T))
        rows = zip(self.fit.names, *columns, strict=True)
        title = f"{len(self.status):,} bootstrap replicates: {summary.counts(self.status)}"
        return f"{title}\n{table(['', 'coef', '2.5%', '97.5%'], rows)}"


def bootstrap(
    X: "Data | Formula",
    y: "Data | None" = None,
    n_resamples: int = 2000,
    *,
    seed: int = 0,
    **options: object,
) -> Bootstrap:
    """Refit to resamples of the Σw units or, with `cluster=`, of whole clusters.

    Takes (X, y) or (formula, data), and the options of `fit`. With weight_kind="sampling", the
    units are rows, which keep their weights.
    """
    refits.check_count("n_resamples", n_resamples, 1)
    data = refits.read(X, y, options)
    # Firth has no cluster errors, but the replicates do not need them.
    fit = refits.fit_once(data._replace(cluster=None) if options.get("firth") else data, options)
    random = np.random.default_rng(seed)
    if data.cluster is None:
        data, units, _, weight = as_units(data, options)
    else:
        weight = 1 if data.weights is None else data.weights
        present = None if data.weights is None else data.weights > 0
        units = 1 * (np.bincount(data.cluster, present) > 0)
    replicates, status = np.empty((n_resamples, len(fit.names))), np.empty(n_resamples, np.int8)
    for slab in refits.slabs(n_resamples, data):
        size = slab.stop - slab.start
        weights = _resample(random, units, size)
        if data.cluster is not None:
            weights = weights[:, data.cluster]
        if np.ndim(weight):
            weights *= weight
        fits = refits.refit(data, size, options, weights=weights)
        # Without a column that the data's own fit keeps, others may mean something else.
        fits.estimates.withhold(~fit.estimates.aliased[0])
        unfinished = fits.status == Status.NOT_CONVERGED
        replicates[slab] = np.where(unfinished[:, None], np.nan, fits.coef)
        status[slab] = fits.status
    warn_of_trouble(status, "bootstrap replicates")
    return Bootstrap(fit, replicates, status)


def _resample(random: np.random.Generator, units: np.ndarray, size: int) -> np.ndarray:
    """How often each row's units are drawn, in `size` resamples with replacement."""
    n, counts = len(units), np.empty((size, len(units)))

    def draw(job: tuple[np.ndarray, np.random.Generator]) -> None:
        out, stream = job
        if (units != 1).any():
            out[:] = stream.multinomial(units.sum(), units / units.sum(), len(out))
        else:
            draws = stream.integers(n, size=out.shape) + n * np.arange(len(out))[:, None]
            out[:] = np.bincount(draws.ravel(), minlength=out.size).reshape(out.shape)

    # The parts depend only on the sizes, so the draws do not depend on the number of cores.
    parts = np.array_split(counts, min(1 + counts.size // _DRAWS_FOR_A_THREAD, size))
    list(parallel(draw, zip(parts, random.spawn(len(parts)), strict=True)))
    return counts
