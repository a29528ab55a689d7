"""The input forms of `fit_many`: a stack, a shared design, or a list of datasets."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.guards import alignment
from jaxlogreg.hints import AnyArray
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, encode_outcome
from jaxlogreg.sources import Rows
from jaxlogreg.sources.shapes import BUFFER


class Stack(NamedTuple):
    """Datasets of equal size. In `rows`, whatever they share has a leading axis of one."""

    rows: Rows
    size: int

    @property
    def work(self) -> int:
        """Multiply-adds in one sweep, counting a row's loss as a few columns."""
        return self.size * self.rows.y.shape[1] * (self.rows.width + 4) ** 2

    def portions(self) -> Iterator[tuple[slice, Rows]]:
        """The datasets' places and rows, in host memory and in groups of bounded size."""
        rows = self.broadcast()
        most = max(4 * BUFFER // (rows.y.shape[1] * (rows.width + 1)), 1)
        for first in range(0, self.size, most):
            yield (part := slice(first, first + most)), rows.take(part)

    def broadcast(self) -> Rows:
        shape = self.size, self.rows.y.shape[1]
        each = (None if a is None else np.broadcast_to(np.asarray(a), shape) for a in self.rows[1:])
        return Rows(np.asarray(self.rows.X), *each)  # type: ignore[arg-type]


class Ragged(NamedTuple):
    """Datasets of unequal size. `rows` joins all but their designs, as a batch of one."""

    rows: Rows
    designs: Sequence[np.ndarray]
    lengths: np.ndarray

    @classmethod
    def of(cls, designs: Sequence[np.ndarray], width: int, **joined: np.ndarray | None) -> "Ragged":
        lengths = np.fromiter(map(len, designs), int, len(designs))
        arrays: Any = {name: values[None] for name, values in joined.items() if values is not None}
        stand_in = np.broadcast_to(0.0, (1, lengths.sum(), width))
        return cls(Rows(stand_in, **arrays), designs, lengths)

    @property
    def size(self) -> int:
        return len(self.lengths)

    @property
    def work(self) -> int:
        return 0  # padding them is the host's work, so a GPU is used only if it is asked for

    def portions(self) -> Iterator[tuple[np.ndarray, Rows]]:
        return ((datasets, self.padded(datasets, starts)) for datasets, starts in self.buckets())

    def buckets(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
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

    def padded(self, datasets: np.ndarray, starts: np.ndarray) -> Rows:
        """The datasets as a stack, filled out with rows of no weight."""
        lengths = self.lengths[datasets]
        n = int(lengths.max())
        if len(datasets) == 1:
            rows = self.rows.part(slice(starts[0], starts[0] + n))
            return rows._replace(X=self.designs[datasets[0]][None])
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
        X = stacked([self.designs[i] for i in datasets.tolist()])
        return Rows(X, y, weights, offset, None, cluster)


def read_batch(
    X: Any, columns: dict[str, Any], event: object, intercept: bool, **per_fit: ArrayLike | None
) -> tuple[Stack | Ragged, ModelInfo]:
    """`columns` holds y, the weights, the offset and the cluster; `per_fit`, any l2 and init."""
    if convert.is_formula(X):
        raise ValueError(
            "fit_many takes arrays or frames. For a formula on each group of a frame, use"
            " fit_groups."
        )
    y, l2, init = columns["y"], per_fit.get("l2", 0.0), per_fit.get("init")
    about, ragged = None, is_ragged(X)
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
    batch = _ragged(X, columns) if ragged else _stack(X, columns, l2, init)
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


def _labels(y: AnyArray, event: object) -> tuple[Any, Outcome]:
    """Numbers are recoded only if nearly all are two values, not both in [0, 1]."""
    if event is not None or y.dtype.kind not in "biuf":
        return encode_outcome(np.asarray(y), event, missing_allowed=True)
    if isinstance(y, np.ndarray) and (np.fmin.reduce(y, None) < 0 or np.fmax.reduce(y, None) > 1):
        with suppress(ValueError):  # the datasets at fault become INVALID
            coded, outcome = encode_outcome(y, None, missing_allowed=True)
            if not all(0 <= label <= 1 for label in outcome.labels):
                return coded, outcome
    return y, Outcome(labels=(False, True) if y.dtype == bool else (0, 1))


def is_ragged(X: object) -> bool:
    """A list of datasets, rather than one design written as a list of rows."""
    if not isinstance(X, list | tuple):
        return False
    return not X or np.ndim(X[0]) == 2 or isinstance(X[0], np.ndarray) and len(set(map(len, X))) > 1


def _stack(
    given: object, columns: dict[str, Any], l2: ArrayLike | None, init: ArrayLike | None
) -> Stack:
    """`columns` holds y, weights, offset and cluster, each shared (n,) or per fit (B, n)."""
    X = convert.array("X", given)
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
    for name, value, ndim in (("l2", l2, 1), ("init", init, 2)):
        if value is not None and np.ndim(value) == ndim:
            sizes[name] = np.shape(value)[0]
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


def _ragged(designs: Sequence[Any], columns: dict[str, Any]) -> Ragged:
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
        parts = list(value)
        for i, (each, n) in enumerate(zip(parts, lengths, strict=True)):
            if not _is_plain(each, 1) or len(each) != n:
                parts[i] = convert.per_row(f"{name}[{i}]", each, n, numeric)
        arrays[name] = np.concatenate([part for part in parts if len(part)] or [np.empty(0)])
    return Ragged.of(designs, p, **arrays)


def _is_plain(value: object, ndim: int) -> bool:
    return type(value) is np.ndarray and value.ndim == ndim and value.dtype.kind in "fib"
