"""The text of `summary()`, and statuses in words."""

import textwrap

import numpy as np

from jaxlogreg.output.text import Report, cells, counted, printable, table
from jaxlogreg.results.advice import trouble
from jaxlogreg.results.quantities import Results
from jaxlogreg.status import Status

_SMALLEST_P = 1e-300  # float64 begins to lose digits a little below this


def counts(status: np.ndarray) -> str:
    found = np.bincount(status, minlength=len(Status))
    return ", ".join(f"{found[kind]:,} {kind}" for kind in Status if found[kind])


def status_column(status: np.ndarray) -> object:
    import pandas as pd

    return pd.Categorical.from_codes(status, [kind.name for kind in Status])


def of_fit(fit: Results, level: float) -> Report:
    about, l2 = fit.about, fit.estimates.l2[0]
    model = "Firth logistic regression" if about.firth else about.family.title
    sampled = fit.weight_kind == "sampling"
    size = f"{fit.n_rows if sampled else fit.n_obs:,.12g} observations"
    lines = [
        f"{model} of {printable(about.outcome.name)}, event = {fit.event!r}",
        ", ".join([f"{fit.status} after {counted(fit.n_iter, 'step')} on {size}", *_dropped(fit)]),
        f"\n{_coefficients(fit, level)}\n",
        f"log-likelihood {fit.loglik:.6g}, deviance {fit.deviance:.6g} (null"
        f" {fit.null_deviance:.6g})",
    ]
    notes = []
    if l2:
        notes.append(
            f"L2 penalty {l2:g}: estimates are shrunk, so classical tests and intervals do not hold"
            " and are left out."
        )
    elif not sampled:
        lines.append(f"AIC {fit.aic:.6g}, BIC {fit.bic:.6g}")
    if about.has_weights or sampled:
        rows = f"{counted(fit.n_rows, 'row')}, Σw = {fit.n_obs:,.12g}"
        notes.append(f"Sampling weights: {rows}." if sampled else f"Weights are counts: {rows}.")
    if fit.n_clusters:
        notes.append(
            f"Cluster errors from {counted(fit.n_clusters, 'cluster')}, so t has"
            f" {counted(fit.n_clusters - 1, 'degree')} of freedom."
        )
    elif about.cov != "classical":
        notes.append("Robust (HC0) errors." if about.cov == "robust" else "Cluster errors.")
    lines += [textwrap.fill(n, 90, break_on_hyphens=False) for n in (*notes, trouble(fit)) if n]
    return Report("\n".join(lines))


def _coefficients(fit: Results, level: float) -> str:
    columns = {"coef": cells(fit.coef, ".6g"), "stderr": cells(fit.stderr)}
    if not fit.estimates.l2[0]:
        columns["t" if fit.n_clusters else "z"] = cells(fit.z, ".2f")
        columns["p"] = [f"<{_SMALLEST_P}" if p < _SMALLEST_P else f"{p:.3g}" for p in fit.p_values]
        for side, ends in zip((-1, 1), fit.conf_int(level).T, strict=True):
            columns[f"{50 * (1 + side * level):g}%"] = cells(ends)
    if fit.about.family.log_odds:
        columns["odds ratio"] = cells(fit.odds_ratios)
    return table(["", *columns], zip(fit.names, *columns.values(), strict=True))


def _dropped(fit: Results) -> list[str]:
    count = fit.about.rows_dropped
    return [f"{counted(count, 'row')} dropped for missing values"] if count else []


def of_fits(fits: Results) -> Report:
    about, size = fits.about, len(fits.status)
    title = f"{size:,} fits of {printable(about.outcome.name)}, event = {fits.event!r}"
    lines = [f"{title}: {counts(fits.status)}", *_dropped(fits)]
    if about.has_weights:
        sampled = int((fits.weight_kind == "sampling").sum())
        mixed = f"Sampling weights in {sampled:,} fits, counts in the rest"
        lines.append({0: "Weights are counts", size: "Sampling weights"}.get(sampled, mixed))
    if about.cov == "cluster" and len(counts_of_clusters := fits.n_clusters[fits.n_clusters > 0]):
        ends = dict.fromkeys(f"{end(counts_of_clusters):,}" for end in (min, max))
        lines.append(f"Cluster errors from {' to '.join(ends)} clusters")
    estimated = np.isfinite(fits.coef) & (fits.status != Status.NOT_CONVERGED)[:, None]
    rows = []
    for name, values, known in zip(fits.names, fits.coef.T, estimated.T, strict=True):
        quantiles = np.quantile(values[known], [0.025, 0.5, 0.975]) if known.any() else [np.nan] * 3
        rows.append([name, f"{known.sum():,}", *cells(quantiles)])
    lines += ["", table(["", "finite", "2.5%", "median", "97.5%"], rows)]
    if not estimated.all():
        lines.append(
            "\nThe quantiles leave out fits with no finite estimate, so they understate the spread."
        )
    return Report("\n".join(lines))
