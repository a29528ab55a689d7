"""Why a fit is not simply converged, and the remedies that are open to the call that made it."""

import numpy as np

from jaxlogreg.core.options import Algorithm
from jaxlogreg.output.spelling import either, option
from jaxlogreg.output.text import counted, listed
from jaxlogreg.results.quantities import Results
from jaxlogreg.status import Status


def trouble(fit: Results, by_newton: Results | None = None) -> str:
    """Empty if there is none. `by_newton` is our own solver's fit, to explain another's failure."""
    if by_newton is not None and by_newton.status in (Status.SEPARATED, Status.RANK_DEFICIENT):
        return f"{_stopped(fit)} Newton's method finds why: {trouble(by_newton)}"
    sentences = [
        _separated(fit) if fit.status == Status.SEPARATED else "",
        _dropped(fit) if fit.estimates.aliased.any() else "",
        f"{_stopped(fit)} {_to_converge(fit)}" if fit.status == Status.NOT_CONVERGED else "",
        _without_errors(fit) if fit.lacks_errors.any() else "",
    ]
    return " ".join(filter(None, sentences))


def _penalty(fit: Results) -> str:
    """The way to shrink the coefficients, or shrink them more."""
    if fit.estimates.l2[0]:
        return "a smaller C" if fit.about.call.estimator else f"a larger {either('l2', '--l2')}"
    return "a finite C" if fit.about.call.estimator else either("l2", "--l2")


def _firth_would_do(fit: Results) -> bool:
    return fit.about.call.allows_firth and not fit.about.firth and not fit.estimates.l2[0]


def _shrinkage(fit: Results) -> str:
    return f"{option('firth', True)} or " * _firth_would_do(fit) + _penalty(fit)


def _separated(fit: Results) -> str:
    out, names = fit.estimates, np.array(fit.names, object)
    firth = _firth_would_do(fit)
    if fit.null_loglik < 0 and not out.l2[0]:
        remedy = f"Use {_shrinkage(fit)} for finite estimates."
    else:
        other = f", or use {option('firth', True)}" * firth
        remedy = f"Both outcomes must occur for a finite fit{other}."
    if np.isnan(out.finite_cov).all() and not np.isfinite(fit.coef).any() and out.cost[0] != 0:
        max_iter = either("max_iter", "--max-iter")
        more = "" if np.isfinite(out.cost[0]) else f" Or raise {max_iter}, to finish that fit."
        return (
            "The data are separated, and the fit of the other rows did not converge, so there is no"
            f" estimate for any coefficient. {remedy}{more}"
        )
    lost = ~np.isfinite(fit.coef) & ~out.aliased[0]
    lost &= ~_entangled(fit) | (out.direction[0] != 0)
    cause = f"The data are separated, so there is no finite estimate for {listed(names[lost])}."
    return f"{cause} {remedy}"


def _entangled(fit: Results) -> np.ndarray:
    """The coefficients that are withheld because a dropped column would change their meaning."""
    out = fit.estimates
    # Separation makes NaNs of its own, so there only a dropped level is blamed.
    dropped = fit.about.categorical if fit.status == Status.SEPARATED else out.aliased
    return out.entangled(dropped)[0] & np.isnan(fit.coef) & ~out.aliased[0]


def _dropped(fit: Results) -> str:
    names, aliased = np.array(fit.names, object), fit.estimates.aliased[0]
    text = f"Dropped {listed(names[aliased])}, which earlier columns determine."
    if (entangled := _entangled(fit)).any():
        text += f" That would change the meaning of {listed(names[entangled])}, which get NaN too."
    remedy = "Remove the redundant columns"
    if (aliased & fit.about.categorical).any():
        remedy = "Merge levels that lack rows, drop a term"
    elif fit.about.encoding and any(name.endswith("]") for name in names[aliased]):
        remedy = "Drop a term or the intercept"  # one column of a spline cannot be removed
    return f"{text} {remedy}" + ("." if fit.about.firth else f", or use {_penalty(fit)}.")


def _stopped(fit: Results) -> str:
    return (
        f"Not converged after {counted(fit.n_iter, 'step')}: the coefficients are the last iterate,"
        " not an optimum."
    )


def _to_converge(fit: Results) -> str:
    call, custom = fit.about.call, not fit.about.family.separable
    if not np.isfinite(fit.cost) and (custom or call.solver == Algorithm.DESCENT):
        if fit.n_iter:
            return "J is no longer finite. Take smaller steps, or use the default solver."
        return "The loss is not finite at the start. Pass an init at which it is."
    remedies = {
        f"raise {either('max_iter', '--max-iter')}": fit.n_iter >= call.max_iter,
        "use the default solver": call.solver == Algorithm.DESCENT,
        "test your derivatives with check_derivatives": call.solver == Algorithm.OWN_DERIVATIVES,
        "leave line_search on": not call.line_search,
    }
    offered = ", or ".join(remedy for remedy, applies in remedies.items() if applies)
    text = offered and f"{offered.capitalize()}."
    if custom:
        cause = "This loss may have no minimum here, as when the data are separated."
        return f"{text} {cause} Try {_penalty(fit)}.".strip()
    if fit.about.firth:
        return text or "Rescale the columns, or start from another init."
    return text or (
        "Some rows are predicted too nearly perfectly for floating point to find the optimum. Use"
        f" {_shrinkage(fit)}."
    )


def _without_errors(fit: Results) -> str:
    names = listed(np.array(fit.names, object)[fit.lacks_errors])
    if fit.about.cov != "cluster":
        counts = either('weight_kind="counts"', "--weight-kind counts")
        return (
            f"Robust errors cannot be given for {names}, since the rows that determine them are"
            f" fitted exactly. If the weights are counts, pass {counts}."
        )
    return (
        f"The {counted(fit.n_clusters, 'cluster')} cannot give an error for {names}: that takes"
        " more than one cluster's evidence, which a column that marks one cluster does not have."
    )
