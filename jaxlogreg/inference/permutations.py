"""A permutation test of all slopes, by likelihood ratio."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxlogreg.fitting.many import warn_of_trouble
from jaxlogreg.inference import common
from jaxlogreg.inference.likelihood import height, restricted
from jaxlogreg.results import advice, summary
from jaxlogreg.status import Status

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class PermutationTest:
    statistic: float
    replicates: np.ndarray
    """The statistic under each permutation. A separated fit gives its supremum."""
    status: np.ndarray

    @property
    def p_value(self) -> float:
        """(1 + k)/(1 + B). Ties, and fits that did not converge, count among the k."""
        smaller = self.replicates < self.statistic - 1e-7 * (1 + abs(self.statistic))
        return (1 + int((~smaller).sum())) / (1 + len(self.replicates))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        counts = {
            "n_permutations": len(self.status),
            "n_separated": (self.status == Status.SEPARATED).sum(),
        }
        return pd.DataFrame([{"statistic": self.statistic, "p_value": self.p_value} | counts])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        from jaxlogreg.plots.resampling import histogram

        marks = {f"observed, p = {self.p_value:.3g}": [self.statistic]}
        return histogram(self.replicates, marks, "likelihood-ratio statistic", ax)

    def __repr__(self) -> str:
        return (
            f"likelihood ratio {self.statistic:.6g}, p = {self.p_value:.4g} from "
            f"{len(self.status):,} permutations: {summary.counts(self.status)}"
        )


def permutation_test(
    X: Any, y: Any = None, n_permutations: int = 999, *, seed: int = 0, **options: Any
) -> PermutationTest:
    """Test that no column matters, by shuffling the outcomes among the Σw units.

    Takes (X, y) or (formula, data), and the options of `fit`. An offset or clusters would make the
    units unequal under the null hypothesis, so they are refused.
    """
    common.check_count("n_permutations", n_permutations, 1)
    data = common.read(X, y, options, refused=("offset", "cluster", "dtype", "weight_kind"))
    data, units, *_ = common.as_units(data, options)
    fit = common.fit_once(data, options)
    if np.isnan(height(fit)):
        raise ValueError(f"there is no statistic to test. {advice.trouble(fit)}")
    # With no slopes, only the number of events matters, and no permutation changes that.
    null = fit.null_loglik
    if fit.about.firth:
        slopes = list(range(data.about.intercept, len(fit.names)))
        null = height(
            restricted(data.rows(), fit.about, fit.estimates.aliased, slopes, 0.0, options)
        )[0]
    random, events = np.random.default_rng(seed), int(units @ data.y)
    replicates, status = np.empty(n_permutations), np.empty(n_permutations, np.int8)
    for slab in common.slabs(n_permutations, data):
        size = slab.stop - slab.start
        labels = (
            np.array([common.draw_without_replacement(random, units, events) for _ in range(size)])
            / units
        )
        fits = common.refit(data, size, options, y=labels)
        replicates[slab], status[slab] = 2 * (height(fits) - null), fits.status
    # A separated permutation has an exact statistic, so only a failed one is trouble.
    warn_of_trouble(status * (status >= Status.NOT_CONVERGED), "permutations' fits")
    return PermutationTest(2 * (height(fit)[0] - null), replicates, status)
