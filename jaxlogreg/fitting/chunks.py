"""`fit_chunks`: one model from data that are read in pieces, again for each step."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from jaxlogreg.fitting import placement
from jaxlogreg.fitting.options import describe, read_options
from jaxlogreg.fitting.single import fit_source
from jaxlogreg.guards import alignment
from jaxlogreg.inputs import convert
from jaxlogreg.inputs.checksums import checksums
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event, merge_outcomes
from jaxlogreg.results.fits import Fit
from jaxlogreg.runtime.scope import host
from jaxlogreg.sources.chunked import Chunked
from jaxlogreg.sources.processes import Joined
from jaxlogreg.sources.rows import Rows

_REREAD = "Pass a function that starts a new pass on each call, or a list of chunks."


def fit_chunks(
    source: Callable[[], Iterable[Any]] | Iterable[Any],
    *,
    intercept: bool = True,
    l2: float = 0.0,
    init: Any = None,
    event: Any = None,
    device: Any = None,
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
            raise ValueError(
                "fit_chunks cannot serve cluster: it needs all rows in memory, so use fit"
            )
        reader = _Reader(source, intercept, event)
        plan, penalty, init = read_options(
            reader.about, None, l2, init, has_offset=reader.has_offset, **options
        )
        if option := placement.host_only(plan):
            raise ValueError(
                f"fit_chunks cannot serve {option}: it needs all rows in memory, so use fit"
            )
        chunked = Chunked(reader.read, len(reader.about.features))
        chunked.totals()  # the first pass, which also checks every chunk
        agree(reader.about, plan, penalty, init)
    about = describe(reader.about, plan, "cpu", reader.has_weights, in_memory=False)
    return fit_source(
        Joined(chunked, False) if placement.spans_processes(devices) else chunked,
        plan,
        penalty,
        init,
        about,
    )


class _Reader:
    """Checks each chunk against the first, and each pass against the first."""

    def __init__(self, source: Any, intercept: bool, event: Any) -> None:
        if isinstance(source, Iterator):
            raise ValueError(
                f"source is a one-shot iterator, but a fit reads the data several times. {_REREAD}"
            )
        self.open = source if callable(source) else lambda: source
        self.event, self.fingerprint = event, None
        begun = iter(self.open())
        first = next((chunk for chunk in begun if len(self._parts(chunk)[0])), None)
        if first is None:
            raise ValueError("source is empty: it has no rows")
        self.begun: Iterator[Any] | None = chain([first], begun)
        X, y, _, offset = self._parts(first)
        self.has_offset, self.has_weights = offset is not None, False
        self.columns = alignment.column_labels(X)
        if event is None:
            self.event = declared_event(y)
        if convert.is_frame(X):
            from jaxlogreg.inputs.encoding import Encoding
            from jaxlogreg.inputs.formulas import features
            from jaxlogreg.inputs.frames import Frame

            encoding = Encoding.of_columns(Frame(X).names, intercept)
            self.design = lambda X: features(encoding, Frame(X), keep_unused_levels=True)
            self.design(X)
            about = ModelInfo.of_columns(encoding.names or [], intercept)._replace(
                encoding=encoding
            )
        else:
            self.design = lambda X: np.asarray(convert.design(X))
            about = ModelInfo.of_arrays(self.design(X).shape[1], intercept)
        name = getattr(y, "name", None)
        self.about = about._replace(
            outcome=Outcome(name if isinstance(name, str) else "y", (None, None)),
        )
        convert.check_size(1, len(about.names))

    @staticmethod
    def _parts(chunk: Any) -> tuple[Any, ...]:
        if not isinstance(chunk, tuple | list) or not 2 <= len(chunk) <= 4:
            raise ValueError(
                "each chunk must be a tuple (X, y), (X, y, weights) or (X, y, weights, offset)"
            )
        return (*chunk, None, None)[:4]

    def read(self) -> Iterator[Rows]:
        chunks, self.begun = self.begun or self.open(), None
        count = digest = 0
        for index, chunk in enumerate(chunks):
            if len(self._parts(chunk)[0]):
                try:
                    rows = self._rows(*self._parts(chunk))
                except ValueError as error:
                    raise ValueError(
                        f"in chunk {index}, which starts at row {count}: {error}"
                    ) from None
                count, digest = count + rows.y.shape[1], (digest + _digest(rows)) % 2**64
                yield rows
        if self.fingerprint not in (None, (count, digest)):
            first = self.fingerprint[0]
            change = (
                f"{first:,} rows, then {count:,}"
                if count != first
                else "other values in the same number of rows"
            )
            raise ValueError(
                f"source changed between passes: it gave {change}."
                f" {_REREAD if not count else 'Each pass must give the same rows.'}"
            )
        self.fingerprint = count, digest  # type: ignore[assignment]

    def _rows(self, X: Any, y: Any, weights: Any, offset: Any) -> Rows:
        alignment.check_rows({"X": X, "y": y, "weights": weights, "offset": offset})
        self.columns = self.columns or alignment.column_labels(X)
        self.has_weights |= weights is not None
        X, known = self.design(alignment.same_columns("X", X, self.columns)), self.about.outcome
        n, p = X.shape
        if p != len(self.about.features):
            raise ValueError(
                f"X has {p} columns, but the first chunk has {len(self.about.features)}"
            )
        if (offset is not None) != self.has_offset:
            raise ValueError("either every chunk has an offset or none does")
        y, outcome = convert.labels(
            convert.per_row("y", y, n, numeric=False), self.event, known.name
        )
        sums = self.about.checksums or checksums(X, y, self.about.intercept)
        self.about = self.about._replace(outcome=merge_outcomes(known, outcome), checksums=sums)
        weights, offset = (
            convert.per_row("weights", weights, n),
            convert.per_row("offset", offset, n),
        )
        return convert.Dataset(X, y, weights, offset, None, self.about).rows()


def _digest(rows: Rows) -> int:
    """A checksum of the rows that does not depend on their order, or on where chunks end."""
    total = 0
    for part in rows.parts(2**13):
        hashed = np.zeros(part.y.shape[1], np.uint64)
        for place, values in enumerate(part[:4]):
            if values is not None:
                bits = np.asarray(values[0], float).reshape(len(hashed), -1).view(np.uint64)
                odd = (np.arange(bits.shape[1], dtype=np.uint64) * 8 + 2 * place + 1) * np.uint64(
                    0x9E3779B97F4A7C15
                )
                hashed += (bits ^ (bits >> 32)) @ odd
        total += int(((hashed ^ (hashed >> 29)) * np.uint64(0xBF58476D1CE4E5B9)).sum())
    return total
