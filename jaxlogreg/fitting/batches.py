"""The input forms of `fit_many`, each cut into jobs of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlogreg.core.options import FitOptions
from jaxlogreg.fitting import placement
from jaxlogreg.inputs import convert
from jaxlogreg.runtime.scope import host, scope
from jaxlogreg.runtime.workers import CORES
from jaxlogreg.sources import on_device
from jaxlogreg.sources.on_device import OnDevice
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.shapes import BUFFER, shares_design, tiling
from jaxlogreg.sources.source import Source
from jaxlogreg.sources.stacked import Stacked

_NOT_WORTH_THREADS = 8192  # rows in a whole batch


class Job(NamedTuple):
    places: Any
    """Where its fits go among the results."""
    source: Callable[[], Source]
    large: bool = False
    """A large dataset keeps every core busy by itself."""


class Stack(NamedTuple):
    """Datasets of equal size. In `rows`, whatever they share has a leading axis of one."""

    rows: Rows
    size: int

    @property
    def work(self) -> int:
        return self.size * self.rows.y.shape[1] * (self.rows.width + 4) ** 2

    def jobs(self, options: FitOptions, devices: list[jax.Device]) -> Iterator[Job]:
        return self._host_jobs(options) if devices == [host()] else self._device_jobs(devices)

    def portions(self) -> Iterator[tuple[Any, Rows]]:
        """The datasets' places and rows, in host memory and in groups of bounded size."""
        rows, most = (
            self._broadcast(),
            max(4 * BUFFER // (self.rows.y.shape[1] * (self.rows.width + 1)), 1),
        )
        return (
            (part := slice(first, first + most), rows.take(part))
            for first in range(0, self.size, most)
        )

    def _broadcast(self) -> Rows:
        shape = self.size, self.rows.y.shape[1]
        each = (None if a is None else np.broadcast_to(np.asarray(a), shape) for a in self.rows[1:])
        return Rows(np.asarray(self.rows.X), *each)  # type: ignore[arg-type]

    def _host_jobs(self, options: FitOptions) -> Iterator[Job]:
        rows, size, (n, p) = self._broadcast(), self.size, (self.rows.y.shape[1], self.rows.width)
        shared = shares_design(rows, options.method) and options.iterate is None
        large = not shared and placement.is_large(n, p, options)
        tiles = tiling(
            size, n, p + options.intercept, shared, options.method.penalty.needs_all_rows
        )
        rounds = -(-size // (tiles.capacity(n) * CORES))
        most = 1 if large else tiles.fits * -(-size // (tiles.fits * rounds * CORES))
        if not large and size * n < _NOT_WORTH_THREADS:
            most = size
        if options.iterate is not None:
            most = max(BUFFER // (n * (p + 4)), 1)

        def source(part: slice) -> Source:
            taken = rows.take(part)
            if large and taken.last_column is not None:
                taken = taken._replace(X=taken.columns(False).mT, last_column=None)
            return (
                placement.host_source(taken, size, options)
                if large
                else Stacked(taken, size, shared)
            )

        for first in range(0, size, most):
            part = slice(first, min(first + most, size))
            yield Job(part, partial(source, part), large)

    def _device_jobs(self, devices: list[jax.Device]) -> Iterator[Job]:
        """Each device takes an equal share: the shard that it holds, if X is already split so."""
        rows, share = self.rows, -(-self.size // len(devices))
        n, p = rows.y.shape[1], rows.width
        per_fit = n * (p + 4 if len(rows.X) > 1 else 4) + 8 * (p + 1) ** 2
        most = min(max(on_device.capacity(devices[0]) // per_fit, 1), share)

        def source(part: slice, device: jax.Device) -> Source:
            with scope():
                return OnDevice(
                    jax.tree.map(lambda a: _cut(a, part), rows), device, part.stop - part.start
                )

        for step in range(0, share, most):
            for index, device in enumerate(devices):
                first = index * share + step
                part = slice(first, min(first + most, (index + 1) * share, self.size))
                if part.start < part.stop:
                    yield Job(part, partial(source, part, device))


def _cut(values: Any, part: slice) -> Any:
    """Some datasets of an array, taken from the shard that holds them if there is one."""
    if len(values) == 1 or part == slice(0, len(values)):
        return values
    for shard in getattr(values, "addressable_shards", ()):
        held = range(len(values))[shard.index[0]]
        if (
            shard.data.shape[1:] == values.shape[1:]
            and held.start <= part.start < part.stop <= held.stop
        ):
            return shard.data[part.start - held.start : part.stop - held.start]
    return values[part]


class Ragged(NamedTuple):
    """Datasets of unequal size. `rows` joins all but their designs, as a batch of one."""

    rows: Rows
    designs: Sequence[np.ndarray]
    lengths: np.ndarray

    @classmethod
    def of(cls, designs: Sequence[np.ndarray], width: int, **joined: Any) -> "Ragged":
        lengths = np.fromiter(map(len, designs), int, len(designs))
        arrays = {name: values[None] for name, values in joined.items() if values is not None}
        return cls(
            Rows(np.broadcast_to(0.0, (1, lengths.sum(), width)), **arrays), designs, lengths
        )

    @property
    def size(self) -> int:
        return len(self.lengths)

    @property
    def work(self) -> int:
        return 0

    def jobs(self, options: FitOptions, devices: list[jax.Device]) -> Iterator[Job]:
        def source(datasets: np.ndarray, starts: np.ndarray, device: jax.Device) -> Source:
            rows = self._padded(datasets, starts)
            return (
                placement.host_source(rows, 0, options)
                if device == host()
                else OnDevice(rows, device, len(datasets))
            )

        for (datasets, starts), device in zip(self._buckets(), cycle(devices)):
            large = len(datasets) == 1 and placement.is_large(
                self.lengths[datasets[0]], self.rows.width, options
            )
            yield Job(datasets, partial(source, datasets, starts, device), large)

    def portions(self) -> Iterator[tuple[Any, Rows]]:
        return ((datasets, self._padded(datasets, starts)) for datasets, starts in self._buckets())

    def _buckets(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Datasets of similar size, and their first rows. Those with no rows stay INVALID."""
        order = np.argsort(self.lengths, kind="stable")
        lengths, starts = self.lengths[order], (np.cumsum(self.lengths) - self.lengths)[order]
        first = int(np.searchsorted(lengths, 1))
        while first < self.size:
            longest = int(lengths[first]) * 3 // 2
            longest += -longest % 64
            most = max(BUFFER // (longest * (self.rows.width + 4)), 1)
            part = slice(first, min(first + most, int(np.searchsorted(lengths, longest, "right"))))
            yield order[part], starts[part]
            first = part.stop

    def _padded(self, datasets: np.ndarray, starts: np.ndarray) -> Rows:
        """The datasets as a stack, filled out with rows of no weight."""
        lengths = self.lengths[datasets]
        n = int(lengths.max())
        if len(datasets) == 1:
            return self.rows.part(slice(starts[0], starts[0] + n))._replace(
                X=self.designs[datasets[0]][None]
            )
        spans = list(zip(starts.tolist(), (starts + lengths).tolist(), strict=True))

        def stacked(parts: list[np.ndarray]) -> np.ndarray:
            stack = np.zeros((len(parts), n, *parts[0].shape[1:]))
            for place, part in zip(stack, parts, strict=True):
                place[: len(part)] = part
            return stack

        y, weights, offset, _, cluster = (
            None if a is None else stacked([a[0, begin:end] for begin, end in spans])
            for a in self.rows[1:]
        )
        assert y is not None
        weights = np.arange(n) < lengths[:, None] if weights is None else weights
        return Rows(
            stacked([self.designs[i] for i in datasets.tolist()]), y, weights, offset, None, cluster
        )


def is_ragged(X: Any) -> bool:
    """A list of datasets, rather than one design written as a list of rows."""
    return isinstance(X, list | tuple) and (
        not X
        or any(np.ndim(each) == 2 for each in X[:1])
        or isinstance(X[0], np.ndarray)
        and len({len(each) for each in X}) > 1
    )


def stack(X: Any, columns: dict[str, Any], l2: Any, init: Any) -> Stack:
    """`columns` holds y, weights, offset and cluster, each shared (n,) or per fit (B, n)."""
    X = convert.array("X", X)
    if X.ndim not in (1, 2, 3):
        raise ValueError(
            "X must be a stack (fits, rows, columns), one shared (rows, columns), or a list; it"
            f" has shape {X.shape}"
        )
    sizes = {"X": len(X)} if X.ndim == 3 else {}
    X = X if X.ndim == 3 else convert.indexed(convert.design(X), None)
    n, arrays = X.shape[1], {}
    for name, value in columns.items():
        if value is not None or name == "y":
            value = convert.array(name, value, numeric=name in ("weights", "offset"))
            if value.ndim not in (1, 2) or value.shape[-1] != n:
                raise ValueError(
                    f"{name} has shape {value.shape}, but X has {n} rows, so it must be ({n},) or"
                    f" (fits, {n})"
                )
            sizes |= {name: len(value)} if value.ndim == 2 else {}
            arrays[name] = value if value.ndim == 2 else convert.indexed(value, None)
    sizes |= {
        name: len(value)
        for name, value, ndim in (("l2", l2, 1), ("init", init, 2))
        if np.ndim(value) == ndim
    }
    if len(set(sizes.values())) > 1:
        raise ValueError(
            "the numbers of fits differ: "
            + ", ".join(f"{name} has {count}" for name, count in sizes.items())
        )
    if not sizes:
        raise ValueError(
            "nothing differs from fit to fit: give X, y, weights, offset or l2 a leading axis, or"
            " use fit"
        )
    return Stack(Rows(X, **arrays), next(iter(sizes.values())))


def ragged(designs: Sequence[Any], columns: dict[str, Any]) -> Ragged:
    """`columns` holds y, weights, offset and cluster, as lists of one array a dataset."""
    if not designs:
        raise ValueError("X is empty: there are no datasets")
    designs = [X if _is_plain(X, 2) else np.asarray(convert.design(X)) for X in designs]
    lengths = [len(X) for X in designs]
    p = next((X.shape[1] for X in designs if len(X)), 0)
    for index, X in enumerate(designs):
        if X.shape[1] != p and len(X):
            raise ValueError(
                f"X[{index}] has {X.shape[1]} columns, but the datasets before it have {p}"
            )
    arrays = {}
    for name, value in columns.items():
        if value is None and name != "y":
            continue
        if not hasattr(value, "__len__"):
            raise ValueError(f"{name} must be a list with one array for each dataset")
        if len(value) and np.ndim(next(iter(value))) == 0 and set(lengths) == {len(value)}:
            value = [value] * len(designs)
        if len(value) != len(designs):
            raise ValueError(f"{name} has {len(value)} entries, but X has {len(designs)} datasets")
        numeric = name in ("weights", "offset")
        parts = [
            (
                each
                if _is_plain(each, 1) and len(each) == n
                else convert.per_row(f"{name}[{i}]", each, n, numeric)
            )
            for i, (each, n) in enumerate(zip(value, lengths, strict=True))
        ]
        arrays[name] = np.concatenate([part for part in parts if len(part)] or [np.empty(0)])
    return Ragged.of(designs, p, **arrays)


def _is_plain(value: Any, ndim: int) -> bool:
    return type(value) is np.ndarray and value.ndim == ndim and value.dtype.kind in "fib"
