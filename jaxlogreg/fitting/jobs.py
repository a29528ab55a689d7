"""Cuts a batch into jobs of bounded size, and runs them on every core or device."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, cycle
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.options import Algorithm, FitOptions
from jaxlogreg.core.records import Estimates, Index
from jaxlogreg.fitting import placement
from jaxlogreg.fitting.placement import Devices
from jaxlogreg.hints import AnyArray
from jaxlogreg.inputs.batches import Ragged, Stack
from jaxlogreg.output.progress import progress
from jaxlogreg.runtime.scope import host, scope
from jaxlogreg.runtime.workers import CORES, parallel
from jaxlogreg.solver.solve import solve
from jaxlogreg.sources import InMemory, OnDevice, Source, Stacked, on_device
from jaxlogreg.sources.shapes import BUFFER, shares_design, tiling

_NOT_WORTH_THREADS = 8192  # rows in a whole batch


class _Job(NamedTuple):
    places: Index
    """Where its fits go among the results."""
    source: Callable[[], Source]
    large: bool = False
    """A large dataset keeps every core busy by itself."""


def run_jobs(
    batch: Stack | Ragged,
    options: FitOptions,
    l2: np.ndarray,
    init: np.ndarray | None,
    devices: Devices,
) -> Estimates:
    def solved(job: _Job) -> Estimates:
        own: Any = (a if a is None or len(a) == 1 else a[job.places] for a in (l2, init))
        return solve(job.source(), options, *own)

    if isinstance(batch, Ragged):
        jobs = list(_ragged_jobs(batch, options, devices))
    else:
        on_host = devices == [host()]
        jobs = list(_host_jobs(batch, options) if on_host else _device_jobs(batch, devices))
        if len(jobs) == 1:
            return solved(jobs[0])
    out = Estimates.blank(batch.size, batch.rows.width + options.intercept, options.history)

    # Users' own functions need not be thread-safe.
    threaded = options.algorithm != Algorithm.OWN_DERIVATIVES
    together = [job for job in jobs if threaded and not job.large]
    alone = [job for job in jobs if job.large or not threaded]
    with progress(batch.size) as advance:
        results = chain(parallel(solved, together), map(solved, alone))
        for job, part in zip(together + alone, results, strict=True):
            out.put(job.places, part)
            advance(part.size)
    return out


def _host_jobs(batch: Stack, options: FitOptions) -> Iterator[_Job]:
    rows, size = batch.broadcast(), batch.size
    n, p = rows.y.shape[1], rows.width
    shared = shares_design(rows, options.method) and options.iterate is None
    large = not shared and placement.is_large(n, p, options)
    tiles = tiling(size, n, p + options.intercept, shared, options.method.penalty.needs_all_rows)
    if options.iterate is not None:
        most = max(BUFFER // (n * (p + 4)), 1)
    elif large:
        most = 1
    elif size * n < _NOT_WORTH_THREADS:
        most = size
    else:  # whole tiles, and as many jobs for each core
        rounds = -(-size // (tiles.capacity(n) * CORES))
        most = tiles.fits * -(-size // (tiles.fits * rounds * CORES))

    def source(part: slice) -> Source:
        taken = rows.take(part)
        if large and taken.last_column is not None:
            taken = taken._replace(X=taken.columns(False).mT, last_column=None)
        return InMemory(taken) if large else Stacked(taken, size, shared)

    for first in range(0, size, most):
        part = slice(first, min(first + most, size))
        yield _Job(part, partial(source, part), large)


def _device_jobs(batch: Stack, devices: Devices) -> Iterator[_Job]:
    """Each device takes an equal share: the shard that it holds, if X is already split so."""
    rows, share = batch.rows, -(-batch.size // len(devices))
    n, p = rows.y.shape[1], rows.width
    per_fit = n * (p + 4 if len(rows.X) > 1 else 4) + 8 * (p + 1) ** 2
    most = min(max(on_device.capacity(devices[0]) // per_fit, 1), share)

    def source(part: slice, device: jax.Device) -> Source:
        with scope():
            taken = jax.tree.map(lambda a: _cut(a, part), rows)
        return OnDevice(taken, device, part.stop - part.start)

    for step in range(0, share, most):
        for index, device in enumerate(devices):
            first = index * share + step
            part = slice(first, min(first + most, (index + 1) * share, batch.size))
            if part.start < part.stop:
                yield _Job(part, partial(source, part, device))


def _cut(values: AnyArray, part: slice) -> AnyArray:
    """Some datasets of an array, taken from the shard that holds them if there is one."""
    if len(values) == 1 or part == slice(0, len(values)):
        return values
    for shard in getattr(values, "addressable_shards", ()):
        held = range(len(values))[shard.index[0]]
        whole_datasets = shard.data.shape[1:] == values.shape[1:]
        if whole_datasets and held.start <= part.start < part.stop <= held.stop:
            return shard.data[part.start - held.start : part.stop - held.start]
    return values[part]


def _ragged_jobs(batch: Ragged, options: FitOptions, devices: Devices) -> Iterator[_Job]:
    def source(datasets: np.ndarray, starts: np.ndarray, device: jax.Device, large: bool) -> Source:
        rows = batch.padded(datasets, starts)
        if device != host():
            return OnDevice(rows, device, len(datasets))
        return InMemory(rows) if large else Stacked(rows, 0)

    for (datasets, starts), device in zip(batch.buckets(), cycle(devices)):
        n = batch.lengths[datasets[0]]
        large = len(datasets) == 1 and placement.is_large(n, batch.rows.width, options)
        yield _Job(datasets, partial(source, datasets, starts, device, large), large)
