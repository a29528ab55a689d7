"""Results in words: summaries, and the warnings that name a cause and its remedy."""

import textwrap
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from jaxlogreg.objective import logistic_loss
from jaxlogreg.status import Status
from jaxlogreg.text import Report, counted, listed, printable, table

if TYPE_CHECKING:
    import pandas as pd

    from jaxlogreg.results import Fit, Fits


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


def trouble(fit: "Fit") -> str:
    """Why the fit did not simply converge, and what to try. Empty if it did."""
    names, aliased = np.array(fit.names, object), fit.estimates.aliased[0] > 0
    sentences = []
    if fit.status == Status.SEPARATED:
        lost = names[~np.isfinite(fit.coef) & ~aliased]
        remedy = "Both outcomes must occur for a finite fit, or use firth=True."
        if fit.null_loglik < 0 and not fit.estimates.l2[0]:
            remedy = "Use firth=True or l2 for finite estimates."
        sentences.append(
            f"The data are separated, so there is no finite estimate for {listed(lost)}. {remedy}"
        )
    if aliased.any():
        sentences.append(
            f"Dropped {listed(names[aliased])}, which earlier columns determine. Remove the"
            " redundant columns, or use l2."
        )
    if fit.status == Status.NOT_CONVERGED:
        sentences.append(
            f"Not converged after {counted(fit.n_iter, 'step')}: the coefficients are the last"
            " iterate, not an optimum."
        )
        if fit.about.loss is logistic_loss:
            sentences.append("Raise max_iter, or use the default solver and line search.")
        else:
            sentences.append(
                "This loss may have no minimum here, as when the data are separated. Try l2."
            )
    return " ".join(sentences)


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
    lines = [
        f"{model} of {printable(about.outcome.name)}, event = {fit.event!r}",
        f"{fit.status} after {steps} on {fit.n_obs:,.12g} observations{dropped}",
        "",
    ]
    columns = {"coef": (fit.coef, ".6g"), "stderr": (fit.stderr, ".4g")}
    if not l2:
        lower, upper = fit.conf_int(level).T
        columns |= {"z": (fit.z, ".2f"), "p": (fit.p_values, ".3g")}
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
        lines.append(f"AIC {fit.aic:.6g}, BIC {fit.bic:.6g}")
        notes = []
    if about.cov != "classical":
        notes.append("Robust (HC0) errors." if about.cov == "robust" else "Cluster errors.")
    lines += [textwrap.fill(note, 90) for note in (*notes, trouble(fit)) if note]
    return Report("\n".join(lines))


def of_fits(fits: "Fits") -> Report:
    about = fits.about
    lines = [
        f"{len(fits):,} fits of {printable(about.outcome.name)}, event = {fits.event!r}:"
        f" {counts(fits.status)}"
    ]
    if about.rows_dropped:
        lines.append(f"{counted(about.rows_dropped, 'row')} dropped for missing values")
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
