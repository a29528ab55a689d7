"""`fit_many`: a batch of models, each with its own verdict."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.fitting import placement
from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.fitting.jobs import run_jobs
from jaxlogreg.fitting.options import Given, describe, read_options, request
from jaxlogreg.hints import Data
from jaxlogreg.inputs.batches import Ragged, Stack, read_batch
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.results import summary
from jaxlogreg.results.fits import Fits, without_misnamed
from jaxlogreg.status import FitWarning

SEE_STATUS = "See their status."


def fit_many(
    X: "Data | Sequence[Data]",
    y: Data,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    *,
    intercept: bool = DEFAULT.intercept,
    l2: ArrayLike = DEFAULT.l2,
    init: ArrayLike | None = None,
    cluster: ArrayLike | None = None,
    event: object = None,
    device: placement.Choice = None,
    **options: object,
) -> Fits:
    """Fit a batch of models. Each equals `fit` on its dataset; one warning counts the troubled.

    Args:
        X: a stack (B, n, p), one shared design (n, p), or a list of (nᵢ, p) arrays.
        y, weights, offset, cluster: shared (n,), per fit (B, n), or lists to match X's.
        l2: one number, or (B,).
        init: (d,) or (B, d).
        device: "cpu", "gpu", a JAX device, or several to split the datasets among.
        **options: the other options of `fit`.
    """
    columns = {"y": y, "weights": weights, "offset": offset, "cluster": cluster}
    batch, about = read_batch(X, columns, event, intercept, l2=l2, init=init)
    fits = fit_batch(batch, about, options | {"l2": l2, "init": init, "device": device})
    warn_of_fits(fits, "fits")
    return fits


def fit_batch(
    batch: Stack | Ragged,
    about: ModelInfo,
    options: dict[str, Any],
    held: int = 0,
    null_fit: bool = True,
) -> Fits:
    """Check the options and fit, without warning. The last `held` coefficients stay at `init`."""
    options = dict(options)
    init, device = options.pop("init", None), options.pop("device", None)
    devices = placement.resolve(device, batch.rows.X)
    if placement.spans_processes(devices):
        raise ValueError(
            "a batch runs within one process: give each its own datasets, and"
            " device=jax.local_devices()"
        )
    given = Given(batch.rows.offset is not None, batch.rows.cluster is not None, *devices[:1])
    checked, l2, init = read_options(about, *request(options), init, given, batch.size)
    method = checked.method._replace(held=held)
    checked = checked._replace(method=method, null_fit=checked.null_fit and null_fit)
    devices = devices or placement.by_work(batch.work, 0)
    devices = placement.for_options(checked, devices, chosen=device is not None)
    estimates = run_jobs(batch, checked, l2, init, devices)
    about = describe(about, checked, placement.name(devices), batch.rows.weights is not None)
    return Fits(without_misnamed(estimates, about), about)


def warn_of_trouble(status: np.ndarray, what: str, hint: str = SEE_STATUS) -> None:
    """One warning with the counts, on behalf of the caller's caller."""
    if message := _counted_trouble(status, what, hint):
        warnings.warn(message, FitWarning, stacklevel=3)


def warn_of_fits(fits: Fits, what: str) -> None:
    """The same, for fits whose errors will be read."""
    message = _counted_trouble(fits.status, what, SEE_STATUS)
    if fits.about.cov != "classical" and (count := fits.lacks_errors.any(1).sum()):
        units = "clusters" if fits.about.cov == "cluster" else "rows"
        message += f" In {count:,} {what} the {units} cannot give some errors, which are NaN."
    if message:
        warnings.warn(message.strip(), FitWarning, stacklevel=3)


def _counted_trouble(status: np.ndarray, what: str, hint: str) -> str:
    if not (troubled := np.count_nonzero(status)):
        return ""
    counts = summary.counts(status[status != 0])
    return f"{troubled:,} of {status.size:,} {what} did not simply converge: {counts}. {hint}"
