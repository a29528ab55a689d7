"""`fit_chunks`: one model from data that are read in pieces, again for each step."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxlogreg.fitting import placement
from jaxlogreg.fitting.options import describe, read_options
from jaxlogreg.fitting.single import fit_source
from jaxlogreg.guards import alignment
from jaxlogreg.hints import Data
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, merge_outcomes
from jaxlogreg.results.fits import Fit
from jaxlogreg.runtime.scope import host
from jaxlogreg.sources.chunked import Chunked
from jaxlogreg.sources.processes import Joined
from jaxlogreg.sources.rows import Rows

_REREAD = "Pass a function that starts a new pass on each call, or a list of chunks."
_NEEDS_ALL_ROWS = "fit_chunks cannot serve {}: it needs all rows in memory, so use fit"
_ROWS_IN_CACHE = 2**13  # a fingerprint copies this many rows at a time

Chunks = Callable[[], Iterable[Sequence[object]]] | Iterable[Sequence[object]]


def fit_chunks(
    source: Chunks,
    *,
    intercept: bool = True,
    l2: float = 0.0,
    init: ArrayLike | None = None,
    event: object = None,
    device: object = None,
    **options: object,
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
        plan, penalty, init = read_options(
            reader.about, None, l2, init, has_offset=reader.has_offset, **options
        )
        if option := placement.host_only(plan):
            raise ValueError(_NEEDS_ALL_ROWS.format(option))
        chunked = Chunked(reader.read, len(reader.about.features))
        chunked.totals()  # the first pass, which also checks every chunk
        agree(reader.about, plan, penalty, init)
    about = describe(reader.about, plan, "cpu", reader.has_weights, in_memory=False)
    rows = Joined(chunked, False) if placement.spans_processes(devices) else chunked
    return fit_source(rows, plan, penalty, init, about)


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
        self.first_pass: tuple[int, list[int]] | None = None
        """Its number of rows and its fingerprint."""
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
        # Odd, so that no product with a value that is not zero is zero modulo 2⁶⁴.
        self.factors = np.random.PCG64(0).random_raw(3 + len(about.features)) | 1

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
        count, fingerprint = 0, np.zeros(2, np.uint64)
        for index, *chunk in chunks:
            try:
                rows = self._rows(*chunk)
            except ValueError as error:
                where = f"in chunk {index}, which starts at row {count}"
                raise ValueError(f"{where}: {error}") from None
            count += rows.y.shape[1]
            fingerprint += sum(map(self._fingerprint, rows.parts(_ROWS_IN_CACHE)))
            yield rows
        this_pass = count, fingerprint.tolist()
        self.first_pass = self.first_pass or this_pass
        if this_pass != self.first_pass:
            change = "other values in the same number of rows"
            if count != self.first_pass[0]:
                change = f"{self.first_pass[0]:,} rows, then {count:,}"
            remedy = "Each pass must give the same rows." if count else _REREAD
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

    def _fingerprint(self, rows: Rows) -> np.ndarray:
        """Σs and Σs², where s is one random linear combination of each row's values.

        Σs changes with any one value, and Σs² also if values move from row to row. The floats'
        bytes are read as integers, whose sums are exact (modulo 2⁶⁴) in any order or chunk size.
        """
        s = np.einsum("ij,j", _as_integers(rows.X[0]), self.factors[3:])
        for values, factor in zip((rows.y, rows.weights, rows.offset), self.factors, strict=False):
            if values is not None:
                s += _as_integers(values[0]) * factor
        return np.array([s.sum(), s @ s])


def _as_integers(values: np.ndarray) -> np.ndarray:
    """With the bytes reversed. A float such as 1.0 ends in zeros, which would wipe out s²."""
    return values.astype(">f8").view("<u8")
