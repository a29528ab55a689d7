"""`jaxlogreg predict`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import jaxlogreg
from jaxlogreg.cli.outputs import check_paths, say, write_csv
from jaxlogreg.cli.selection import for_model, open_table
from jaxlogreg.tables import cells
from jaxlogreg.tables.columns import ColumnType
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.table import TableFile

_ADDED = ("probability", "predicted")
_MOST_DOUBTS = 5  # each chunk of a streamed file may bring its own


def run(
    model: Path,
    path: Path,
    how: FileOptions,
    out: Path | None,
    threshold: float,
    offset: str | None,
    stream: bool | None,
) -> None:
    check_paths([model, path], {"--out": out})
    if not 0 <= threshold <= 1:
        raise ValueError(f"--threshold must lie in [0, 1], not {threshold:g}")
    fit = jaxlogreg.load(model)
    encoding = fit.about.encoding
    names = encoding.columns if encoding else list(fit.about.features)
    offset = offset or fit.about.offset_column
    table = open_table(path, how, names, stream, verbatim=True)
    sources = {name: table.find(name) for name in (*names, offset) if name is not None}
    _expect_types(fit, table, sources, offset)
    from jaxlogreg.results import prediction

    incomplete, doubts = 0, dict[str, None]()

    def predictions() -> Iterator[pa.Table]:
        nonlocal incomplete
        start, unreadable = 0, True
        for raw in table.raw_chunks():
            typed = table.typed(raw, list(dict.fromkeys(sources.values())), start)
            data = {name: for_model(typed[source]) for name, source in sources.items()}
            rows = _arguments(fit, data, names, offset, len(raw))
            found = prediction.probabilities(fit.estimates, fit.about, *rows)
            probability, unreadable = found.values[0], unreadable and found.unreadable
            doubts.update(dict.fromkeys(found.doubts))
            if unreadable and not table.streamed:
                break
            unknown = np.isnan(probability)
            start, incomplete = start + len(raw), incomplete + unknown.sum()
            labels = pa.array([None if x is None else str(x) for x in fit.about.outcome.labels])
            chosen = pa.array((probability >= threshold).astype(np.int8), mask=unknown)
            echoed = {_apart(n, table): raw[n] for n in table.names if n in table.columns}
            added = dict(zip(_ADDED, (probability, labels.take(chosen)), strict=True))
            yield pa.table(echoed | added)
        if unreadable:
            raise ValueError(next(iter(doubts)))

    write_csv(predictions(), out)
    notes = list(table.notes)
    if incomplete:
        cause = "" if doubts else "a missing or infinite value, so "
        notes.append(f"{incomplete:,} rows have {cause}no probability")
    notes += list(doubts)[:_MOST_DOUBTS]
    for note in notes:
        say(f"Note: {note}", aside=True)


def _expect_types(
    fit: "jaxlogreg.Fit", table: TableFile, sources: dict[str, str], offset: str | None
) -> None:
    """The model, not the look of a few new cells, says which columns are levels or numbers."""
    encoding = fit.about.encoding
    numeric = [offset, *(() if encoding else sources)]
    factors, known_levels = (encoding.factors, encoding.levels) if encoding else ([], {})
    for factor in factors:
        text, levels = factor.text, known_levels.get(factor.text, [])
        direct = not factor.computed or (text.startswith("C(") and "where(" not in text)
        if direct and levels and isinstance(levels[0], str):
            source = sources[factor.columns[0]]
            keep_case = table.how.keep_case or len(set(map(cells.cell_key, levels))) < len(levels)
            column = ColumnType(source, "text", sample=levels, keep_case=keep_case)
            column.not_missing = {*cells.MISSING, *cells.DASHES} & set(levels)
            table.columns[source] = column
        elif direct:
            numeric += factor.columns[:1]
    for name in filter(None, numeric):
        table.expect_numbers(sources[name])
        table.columns[sources[name]].skips_words = True


def _arguments(
    fit: "jaxlogreg.Fit", data: dict[str, Any], names: list[str], offset: str | None, rows: int
) -> tuple[Any, Any]:
    """X and the offset, as prediction takes them."""

    def numbers(name: str) -> np.ndarray:
        return data[name].cast(pa.float64(), safe=False).to_numpy()

    known = None if offset is None else numbers(offset)
    if fit.about.encoding is not None and names:
        return pa.table(data), known
    return np.reshape(list(map(numbers, names)), (len(names), rows)).T, known


def _apart(name: str, table: TableFile) -> str:
    """An input column's name, kept clear of the added ones."""
    own = name
    while own in _ADDED or (own != name and own in table.names):
        own += "_input"
    return own
