"""`fit_many`: a batch of models, each with its own verdict."""

import warnings
from contextlib import suppress
from itertools import chain
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.options import Algorithm, FitOptions
from jaxlogreg.core.records import Estimates
from jaxlogreg.fitting import batches, placement
from jaxlogreg.fitting.batches import Job, Ragged, Stack
from jaxlogreg.fitting.options import DEFAULT, describe, read_options
from jaxlogreg.guards import alignment
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, encode_outcome
from jaxlogreg.output.progress import progress
from jaxlogreg.results import summary
from jaxlogreg.results.fits import Fits, without_misnamed
from jaxlogreg.runtime.workers import parallel
from jaxlogreg.solver.solve import solve
from jaxlogreg.status import FitWarning

SEE_STATUS = "See their status."


def fit_many(
    X: Any,
    y: Any,
    weights: Any = None,
    offset: Any = None,
    *,
    intercept: bool = DEFAULT.intercept,
    l2: Any = DEFAULT.l2,
    init: Any = None,
    cluster: Any = None,
    event: Any = None,
    device: Any = None,
    **options: Any,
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
    batch, about = read_batch(X, y, weights, offset, cluster, event, intercept, l2, init)
    fits = fit_batch(batch, about, options | {"l2": l2, "init": init, "device": device})
    warn_of_fits(fits, "fits")
    return fits


def read_batch(
    X: Any,
    y: Any,
    weights: Any,
    offset: Any,
    cluster: Any,
    event: Any,
    intercept: bool,
    l2: Any = 0.0,
    init: Any = None,
) -> tuple[Stack | Ragged, ModelInfo]:
    if convert.is_formula(X):
        raise ValueError(
            "fit_many takes arrays or frames. For a formula on each group of a frame, use"
            " fit_groups."
        )
    columns = {"y": y, "weights": weights, "offset": offset, "cluster": cluster}
    about, ragged = None, batches.is_ragged(X)
    designs = X if ragged else [X]
    by_fit = {"l2": l2, "init": init if convert.is_frame(init) else None}
    alignment.check_batch(designs, columns, by_fit)
    if event is None:
        event = declared_event(y[0] if isinstance(y, list | tuple) and y else y)
    if designs and convert.is_frame(designs[0]):
        from jaxlogreg.inputs.formulas import from_frames

        designs, about = from_frames(designs, intercept)
        X = designs if ragged else designs[0]
    elif ragged and (names := next(filter(None, map(alignment.column_labels, designs)), None)):
        X = [alignment.same_columns(f"X[{i}]", each, names) for i, each in enumerate(X)]
    batch = batches.ragged(X, columns) if ragged else batches.stack(X, columns, l2, init)
    about = about or ModelInfo.of_arrays(batch.rows.width, intercept)
    if not batch.size:
        raise ValueError("X is empty: there are no datasets")
    convert.check_size(batch.rows.y.shape[1], len(about.names))
    y, outcome = _labels(batch.rows.y, event)
    rows = batch.rows._replace(y=y, cluster=convert.cluster_codes(batch.rows.cluster))
    sums = None
    if isinstance(rows.X, np.ndarray) and isinstance(y, np.ndarray):
        first = batch.designs[0] if isinstance(batch, Ragged) else rows.X[0]
        sums = checksums(first, y[0, : len(first)], about.intercept)
    return batch._replace(rows=rows), about._replace(outcome=outcome, checksums=sums)


def fit_batch(
    batch: Stack | Ragged,
    about: ModelInfo,
    options: dict[str, Any],
    held: int = 0,
    null_fit: bool = True,
) -> Fits:
    """Check the options and fit, without warning. The last `held` coefficients stay at `init`."""
    options = dict(options)
    l2, init = options.pop("l2", DEFAULT.l2), options.pop("init", None)
    device = options.pop("device", None)
    devices = placement.resolve(device, batch.rows.X)
    if placement.spans_processes(devices):
        raise ValueError(
            "a batch runs within one process: give each its own datasets, and"
            " device=jax.local_devices()"
        )
    checked, l2, init = read_options(
        about,
        batch.size,
        l2,
        init,
        clustered=batch.rows.cluster is not None,
        has_offset=batch.rows.offset is not None,
        device=devices[0] if devices else None,
        **options,
    )
    checked = checked._replace(
        method=checked.method._replace(held=held), null_fit=checked.null_fit and null_fit
    )
    devices = placement.for_options(
        checked, devices or placement.by_work(batch.work, 0), device is not None
    )
    estimates = run_jobs(batch, checked, l2, init, devices)
    about = describe(about, checked, placement.name(devices), batch.rows.weights is not None)
    return Fits(without_misnamed(estimates, about), about)


def run_jobs(
    batch: Stack | Ragged,
    checked: FitOptions,
    l2: np.ndarray,
    init: np.ndarray | None,
    devices: list[jax.Device],
) -> Estimates:
    def solved(job: Job) -> Estimates:
        own = (a if a is None or len(a) == 1 else a[job.places] for a in (l2, init))
        return solve(job.source(), checked, *own)  # type: ignore[arg-type]

    jobs = list(batch.jobs(checked, devices))
    if len(jobs) == 1 and isinstance(batch, Stack):
        return solved(jobs[0])
    out = Estimates.blank(batch.size, batch.rows.width + checked.intercept, checked.history)

    # Users' own functions need not be thread-safe.
    threaded = checked.algorithm != Algorithm.OWN_DERIVATIVES
    together = [job for job in jobs if threaded and not job.large]
    alone = [job for job in jobs if job.large or not threaded]
    with progress(batch.size) as advance:
        results = chain(parallel(solved, together), map(solved, alone))
        for job, part in zip(together + alone, results, strict=True):
            out.put(job.places, part)
            advance(part.size)
    return out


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
    return (
        f"{troubled:,} of {status.size:,} {what} did not simply converge: "
        f"{summary.counts(status[status != 0])}. {hint}"
    )


def _labels(y: Any, event: Any) -> tuple[Any, Outcome]:
    """Numbers are recoded only if nearly all are two values, not both in [0, 1]."""
    if event is not None or y.dtype.kind not in "biuf":
        return encode_outcome(np.asarray(y), event, missing_allowed=True)
    if isinstance(y, np.ndarray) and (np.fmin.reduce(y, None) < 0 or np.fmax.reduce(y, None) > 1):
        with suppress(ValueError):  # the datasets at fault become INVALID
            coded, outcome = encode_outcome(y, None, missing_allowed=True)
            if not all(0 <= label <= 1 for label in outcome.labels):
                return coded, outcome
    return y, Outcome(labels=(False, True) if y.dtype == bool else (0, 1))
