"""`fit_chunks`: one model from data that are read in pieces, again for each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.fitting import placement
from jaxlogreg.fitting.defaults import DEFAULT
from jaxlogreg.fitting.options import Given, describe, read_options, request
from jaxlogreg.fitting.single import fit_source
from jaxlogreg.guards import alignment
from jaxlogreg.hints import Data
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, merge_outcomes
from jaxlogreg.results.fits import Fit
from jaxlogreg.runtime.scope import host
from jaxlogreg.sources import Chunked, Joined, Rows

_REREAD = "Pass a function that starts a new pass on each call, or a list of chunks."
_NEEDS_ALL_ROWS = "fit_chunks cannot serve {}: it needs all rows in memory, so use fit"
_VALUES_IN_CACHE = 2**16  # are summed at a time

Chunks = Callable[[], Iterable[Sequence[object]]] | Iterable[Sequence[object]]


def fit_chunks(
    source: Chunks,
    *,
    intercept: bool = DEFAULT.intercept,
    l2: float = DEFAULT.l2,
    init: ArrayLike | None = None,
    event: object = None,
    device: placement.Choice = None,
    **options: Any,
) -> Fit:
    """Fit one model without holding its rows. The result is that of `fit` on all of them.

    Args:
        source: a function that returns the chunks afresh on each call, or a collection of them.
            A chunk is (X, y), (X, y, weights) or (X, y, weights, offset). X may be a data frame;
            its categories need a categorical dtype that lists every level from the first chunk on.
        device: `jax.devices()` under `jax.distributed`, where each process passes its own chunks.
        **options: those of `fit`, except firth, cluster, descent and your own derivatives.
    """
    devices = placement.resolve(device, None)
    with placement.together(devices) as agree:
        if devices not in ([], [host()]) and not placement.spans_processes(devices):
            raise ValueError(
                "fit_chunks works on the CPU, since reading limits its speed: leave device out"
            )
        if options.pop("cluster", None) is not None:
            raise ValueError(_NEEDS_ALL_ROWS.format("cluster"))
        reader = _Reader(source, intercept, event)
        asked, given = request(options | {"l2": l2}), Given(reader.has_offset)
        checked, penalty, init = read_options(reader.about, *asked, init, given)
        if option := placement.host_only(checked):
            raise ValueError(_NEEDS_ALL_ROWS.format(option))
        chunked = Chunked(reader.read, len(reader.about.features))
        chunked.totals()  # the first pass, which also checks every chunk
        agree(reader.about, checked, penalty, init)
    about = describe(reader.about, checked, "cpu", reader.has_weights, in_memory=False)
    rows = Joined(chunked, False) if placement.spans_processes(devices) else chunked
    return fit_source(rows, checked, penalty, init, about)


class _Reader:
    """Checks each chunk against the first, and each pass against the first."""

    def __init__(self, source: Chunks, intercept: bool, event: object) -> None:
        if isinstance(source, Iterator):
            raise ValueError(
                f"source is a one-shot iterator, but a fit reads the data several times. {_REREAD}"
            )
        self.open = source if callable(source) else lambda: source
        begun = self._chunks()
        if (first := next(begun, None)) is None:
            raise ValueError("source is empty: it has no rows")
        self.begun: Iterator[tuple[Any, ...]] | None = chain([first], begun)
        """The pass that was started to see the first chunk, which `read` then finishes."""
        self.first_pass: _Moments | None = None
        _, X, y, _, offset = first
        self.has_offset, self.has_weights = offset is not None, False
        self.columns = alignment.column_labels(X)
        self.event = declared_event(y) if event is None else event
        if convert.is_frame(X):
            from jaxlogreg.inputs.encoding import Encoding
            from jaxlogreg.inputs.formulas import features
            from jaxlogreg.inputs.frames import Frame

            encoding = Encoding.of_columns(Frame(X).names, intercept)
            self.design = lambda X: features(encoding, Frame(X), keep_unused_levels=True)
            self.design(X)  # from which the encoding learns its levels and names
            about = ModelInfo.of_columns(encoding.names or [], intercept)
            about = about._replace(encoding=encoding)
        else:
            self.design = lambda X: np.asarray(convert.design(X))
            about = ModelInfo.of_arrays(self.design(X).shape[1], intercept)
        name = getattr(y, "name", None)
        unseen = Outcome(name if isinstance(name, str) else "y", (None, None))
        self.about = about._replace(outcome=unseen)
        convert.check_size(1, len(about.names))

    def _chunks(self) -> Iterator[tuple[Any, ...]]:
        """One pass: (index, X, y, weights, offset) for each chunk that has rows."""
        for index, chunk in enumerate(self.open()):
            if not isinstance(chunk, tuple | list) or not 2 <= len(chunk) <= 4:
                raise ValueError(
                    "each chunk must be a tuple (X, y), (X, y, weights) or (X, y, weights, offset)"
                )
            if len(chunk[0]):
                yield (index, *chunk, None, None)[:5]

    def read(self) -> Iterator[Rows]:
        chunks, self.begun = self.begun or self._chunks(), None
        seen = _Moments(len(self.about.features), self.first_pass)
        for index, *chunk in chunks:
            try:
                rows = self._rows(*chunk)
            except ValueError as error:
                where = f"in chunk {index}, which starts at row {seen.rows}"
                raise ValueError(f"{where}: {error}") from None
            for part in rows.parts(seen.block):
                seen.add(part)
            yield rows
        first = self.first_pass = seen.first
        if seen.rows != first.rows or seen.changed():
            change = "other values in the same number of rows"
            if seen.rows != first.rows:
                change = f"{first.rows:,} rows, then {seen.rows:,}"
            remedy = "Each pass must give the same rows." if seen.rows else _REREAD
            raise ValueError(f"source changed between passes: it gave {change}. {remedy}")

    def _rows(self, X: Data, y: Data, weights: object, offset: object) -> Rows:
        alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
        self.columns = self.columns or alignment.column_labels(X)
        self.has_weights |= weights is not None
        design, about = self.design(alignment.same_columns("X", X, self.columns)), self.about
        if (p := design.shape[1]) != len(about.features):
            raise ValueError(f"X has {p} columns, but the first chunk has {len(about.features)}")
        if (offset is not None) != self.has_offset:
            raise ValueError("either every chunk has an offset or none does")
        given = convert.Dataset(design, y, weights, offset, None, about)
        data = convert.validated(given, self.event)
        self.about = data.about._replace(outcome=merge_outcomes(about.outcome, data.about.outcome))
        return data.rows()


class _Moments:
    """Sums of products of the columns [1, y, weights, offset, X], alike in any order of rows."""

    def __init__(self, p: int, first: "_Moments | None") -> None:
        self.first: _Moments = first or self
        self.rows, self.parts, self.block = 0, 0, _VALUES_IN_CACHE // (4 + p)
        self.sums, self.squares = np.zeros((5, 4 + p)), np.zeros(4 + p)

    @np.errstate(all="ignore")  # a value that is not finite gets its own error
    def add(self, rows: Rows) -> None:
        """Each column times each of the first four, and times the row's sum of X."""
        if not self.first.rows:  # an origin, without which a timestamp's size would hide a change
            self.origin = np.tile(np.median(rows.X[0].astype(float), axis=0), (self.block, 1))
        X = rows.X[0] - self.first.origin[: rows.y.shape[1]]
        factors = np.zeros((5, len(X)))
        factors[0], factors[4] = 1, X @ np.ones(X.shape[1])
        for factor, values in zip(factors[1:], rows[1:4], strict=False):
            factor[:] = 0 if values is None else values[0]
        self.sums += np.hstack([factors @ factors[:4].T, factors @ X])
        if self.first is self:
            self.squares += np.hstack([np.einsum("ij,ij->j", a, a) for a in (factors[:4].T, X)])
        self.rows, self.parts = self.rows + len(X), self.parts + 1

    @np.errstate(all="ignore")
    def changed(self) -> np.bool:
        """By more than rounding. No sum of products exceeds the root of its factors' squares."""
        sizes = np.sqrt(self.first.squares)
        additions = self.block + len(sizes) + self.parts + self.first.parts
        allowed = additions * np.finfo(float).eps * np.outer([*sizes[:4], sizes[4:].sum()], sizes)
        return (~(abs(self.sums - self.first.sums) <= allowed) & np.isfinite(allowed)).any()
