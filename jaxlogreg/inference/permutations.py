"""A permutation test of all slopes, by likelihood ratio."""

from dataclasses import dataclass

import numpy as np

from jaxlogreg.fitting.many import warn_of_trouble
from jaxlogreg.hints import Axes, Data, Formula, PandasFrame
from jaxlogreg.inference import refits
from jaxlogreg.inference.refits import penalised_loglik, restricted
from jaxlogreg.inference.units import as_units, draw_without_replacement
from jaxlogreg.results import advice, summary
from jaxlogreg.status import Status

_TIE = 1e-7  # statistics within this share of each other differ only by the fits' tolerance


@dataclass(frozen=True, repr=False)
class PermutationTest:
    statistic: float
    replicates: np.ndarray
    """The statistic under each permutation. A separated fit gives its supremum."""
    status: np.ndarray

    @property
    def p_value(self) -> float:
        """(1 + k)/(1 + B). Ties, and fits that did not converge, count among the k."""
        smaller = self.replicates < self.statistic - _TIE * (1 + abs(self.statistic))
        return (1 + int((~smaller).sum())) / (1 + len(self.replicates))

    def to_frame(self) -> PandasFrame:
        import pandas as pd

        separated = (self.status == Status.SEPARATED).sum()
        counts = {"n_permutations": len(self.status), "n_separated": separated}
        return pd.DataFrame([{"statistic": self.statistic, "p_value": self.p_value} | counts])

    def plot(self, ax: "Axes | None" = None) -> Axes:
        from jaxlogreg.plots.resampling import histogram

        marks = {f"observed, p = {self.p_value:.3g}": [self.statistic]}
        return histogram(self.replicates, marks, "likelihood-ratio statistic", ax)

    def __repr__(self) -> str:
        return (
            f"likelihood ratio {self.statistic:.6g}, p = {self.p_value:.4g} from "
            f"{len(self.status):,} permutations: {summary.counts(self.status)}"
        )


def permutation_test(
    X: "Data | Formula",
    y: "Data | None" = None,
    n_permutations: int = 999,
    *,
    seed: int = 0,
    **options: object,
) -> PermutationTest:
    """Test that no column matters, by shuffling the outcomes among the Σw units.

    Takes (X, y) or (formula, data), and the options of `fit`. An offset or clusters would make the
    units unequal under the null hypothesis, so they are refused.
    """
    refits.check_count("n_permutations", n_permutations, 1)
    data = refits.read(X, y, options, refused=("offset", "cluster", "dtype", "weight_kind"))
    data, units, *_ = as_units(data, options)
    fit = refits.fit_once(data, options)
    if np.isnan(penalised_loglik(fit)):
        raise ValueError(f"there is no statistic to test. {advice.trouble(fit)}")
    # With no slopes, only the number of events matters, and no permutation changes that.
    null = fit.null_loglik
    if fit.about.firth:
        slopes = list(range(data.about.intercept, len(fit.names)))
        no_slopes = restricted(data.rows(), fit.about, fit.estimates.aliased, slopes, 0.0, options)
        null = penalised_loglik(no_slopes)[0]
    random, events = np.random.default_rng(seed), int(units @ data.y)
    replicates, status = np.empty(n_permutations), np.empty(n_permutations, np.int8)
    for slab in refits.slabs(n_permutations, data):
        size = slab.stop - slab.start
        drawn = [draw_without_replacement(random, units, events) for _ in range(size)]
        fits = refits.refit(data, size, options, y=np.array(drawn) / units)
        replicates[slab], status[slab] = 2 * (penalised_loglik(fits) - null), fits.status
    # A separated permutation has an exact statistic, so only a failed one is trouble.
    warn_of_trouble(status * (status >= Status.NOT_CONVERGED), "permutations' fits")
    return PermutationTest(2 * (penalised_loglik(fit)[0] - null), replicates, status)
