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
_ROWS_IN_CACHE = 2**12  # are summed at a time
_SAME_SUMS = 1e-9  # above a sum's rounding error in any order, and below what a fit can show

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
        self.first_pass: np.ndarray | None = None
        """Its `_moments`."""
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
        count, moments = 0, np.zeros((6, 4 + len(self.about.features)))
        for index, *chunk in chunks:
            try:
                rows = self._rows(*chunk)
            except ValueError as error:
                where = f"in chunk {index}, which starts at row {count}"
                raise ValueError(f"{where}: {error}") from None
            count += rows.y.shape[1]
            moments += sum(map(_moments, rows.parts(_ROWS_IN_CACHE)))
            yield rows
        first = self.first_pass = moments if self.first_pass is None else self.first_pass
        with np.errstate(all="ignore"):  # a value that is not finite gets its own error
            # By Cauchy–Schwarz, no sum of products exceeds the root of its factors' squares.
            sizes = np.sqrt(first[-1])
            largest = np.outer([*sizes[:4], sizes[4:].sum()], sizes)
            allowed = _SAME_SUMS * np.vstack([largest, first[-1]])
            changed = (~(abs(moments - first) <= allowed) & np.isfinite(first + allowed)).any()
        if changed or count != first[0, 0]:
            change = "other values in the same number of rows"
            if count != first[0, 0]:
                change = f"{first[0, 0]:,.0f} rows, then {count:,}"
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


@np.errstate(all="ignore")
def _moments(rows: Rows) -> np.ndarray:
    """Sums by which two passes are compared, whatever the order of their rows.

    Each of the columns [1, y, weights, offset, X] is multiplied by each of the first four, by the
    row's sum of X, and by itself.
    """
    X = np.asarray(rows.X[0], float)
    factors = np.zeros((5, len(X)))
    factors[0], factors[4] = 1, X @ np.ones(X.shape[1])
    for factor, values in zip(factors[1:], rows[1:4], strict=False):
        factor[:] = 0 if values is None else values[0]
    sums = [np.vstack([factors @ a, np.einsum("ij,ij->j", a, a)]) for a in (factors[:4].T, X)]
    return np.hstack(sums)
