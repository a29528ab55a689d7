"""Results in words: summaries, and the warnings that name a cause and its remedy."""

import textwrap
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from jaxlogreg.objective import logistic_loss
from jaxlogreg.output.text import Report, counted, printable, table
from jaxlogreg.results.advice import trouble
from jaxlogreg.status import Status

if TYPE_CHECKING:
    import pandas as pd

    from jaxlogreg.results.fits import Fit, Fits


def normal_quantile(level: float) -> float:
    """The z for which ±z holds this share of a standard normal."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return -NormalDist().inv_cdf((1 - level) / 2)


def counts(status: np.ndarray) -> str:
    found = np.bincount(status, minlength=len(Status))
    return ", ".join(f"{found[kind]:,} {kind}" for kind in Status if found[kind])


def status_column(status: np.ndarray) -> "pd.Categorical":
    import pandas as pd

    return pd.Categorical.from_codes(status, [kind.name for kind in Status])


def of_fit(fit: "Fit", level: float) -> Report:
    about, l2, steps = fit.about, fit.estimates.l2[0], counted(fit.n_iter, "step")
    model = "Firth logistic regression" if about.firth else "Logistic regression"
    if about.loss is not logistic_loss:
        model = "Regression with a custom loss"
    dropped = (
        f", {counted(about.rows_dropped, 'row')} dropped for missing values"
        if about.rows_dropped
        else ""
    )
    sampled = fit.weight_kind == "sampling"
    size = fit.n_rows if sampled else fit.n_obs
    lines = [
        f"{model} of {printable(about.outcome.name)}, event = {fit.event!r}",
        f"{fit.status} after {steps} on {size:,.12g} observations{dropped}",
        "",
    ]
    columns = {"coef": (fit.coef, ".6g"), "stderr": (fit.stderr, ".4g")}
    if not l2:
        lower, upper = fit.conf_int(level).T
        columns |= {"t" if fit.n_clusters else "z": (fit.z, ".2f"), "p": (fit.p_values, ".3g")}
        columns |= {
            f"{50 * (1 - level):g}%": (lower, ".4g"),
            f"{50 * (1 + level):g}%": (upper, ".4g"),
        }
    if about.loss is logistic_loss:
        columns["odds ratio"] = (fit.odds_ratios, ".4g")
    cells = {name: [format(v, spec) for v in values] for name, (values, spec) in columns.items()}
    if not l2:
        cells["p"] = ["<1e-300" if float(p) < 1e-300 else p for p in cells["p"]]
    lines += [table(["", *columns], zip(fit.names, *cells.values(), strict=True)), ""]
    lines.append(
        f"log-likelihood {fit.loglik:.6g}, deviance {fit.deviance:.6g} (null"
        f" {fit.null_deviance:.6g})"
    )
    if l2:
        notes = [
            f"L2 penalty {l2:g}: estimates are shrunk, so classical tests and intervals do not hold"
            " and are left out."
        ]
    else:
        lines += [] if sampled else [f"AIC {fit.aic:.6g}, BIC {fit.bic:.6g}"]
        notes = []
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


def of_fits(fits: "Fits") -> Report:
    about = fits.about
    lines = [
        f"{len(fits):,} fits of {printable(about.outcome.name)}, event = {fits.event!r}:"
        f" {counts(fits.status)}"
    ]
    if about.rows_dropped:
        lines.append(f"{counted(about.rows_dropped, 'row')} dropped for missing values")
    if about.has_weights:
        sampled = int((fits.weight_kind == "sampling").sum())
        kinds = {0: "Weights are counts", len(fits): "Sampling weights"}
        lines.append(
            kinds.get(sampled, f"Sampling weights in {sampled:,} fits, counts in the rest")
        )
    if about.cov == "cluster" and len(counts_of_clusters := fits.n_clusters[fits.n_clusters > 0]):
        ends = dict.fromkeys(f"{end(counts_of_clusters):,}" for end in (min, max))
        lines.append(f"Cluster errors from {' to '.join(ends)} clusters")
    estimated = np.isfinite(fits.coef) & (fits.status != Status.NOT_CONVERGED)[:, None]
    rows = []
    for name, values, known in zip(fits.names, fits.coef.T, estimated.T, strict=True):
        quantiles = np.quantile(values[known], [0.025, 0.5, 0.975]) if known.any() else [np.nan] * 3
        rows.append([name, f"{known.sum():,}", *(f"{q:.4g}" for q in quantiles)])
    lines += ["", table(["", "finite", "2.5%", "median", "97.5%"], rows)]
    if not estimated.all():
        lines += [
            "",
            "The quantiles leave out fits with no finite estimate, so they understate the spread.",
        ]
    return Report("\n".join(lines))
