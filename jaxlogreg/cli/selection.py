"""Chooses a model's columns from a file, and hands over their values."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from jaxlogreg.cli.flags import Roles
from jaxlogreg.guards import limits
from jaxlogreg.hints import DataFrame
from jaxlogreg.output.text import counted, listed
from jaxlogreg.tables import conversion
from jaxlogreg.tables.columns import ColumnType
from jaxlogreg.tables.identifiers import RUNNING_NUMBER
from jaxlogreg.tables.options import FileOptions
from jaxlogreg.tables.table import TableFile

STREAM_ABOVE_BYTES = 2**30  # a fit in memory takes a few times the file's size
_MICROSECONDS_A_DAY = 86_400e6
_MOST_COLUMNS_BLAMED = 5
_NOT_FEATURES = {"empty": "no values", "date": "dates", "unusable": "not numbers or text"}


def open_table(
    path: Path, how: FileOptions, wanted: Sequence[str], stream: bool | None, verbatim: bool = False
) -> TableFile:
    """The file, read or surveyed. Arrow reads without the GIL, so JAX is imported meanwhile."""
    for shared in ("numpy.ma", "numpy.random"):  # pandas needs them too, and two threads would race
        import_module(shared)
    with ThreadPoolExecutor(1) as pool:
        imported = pool.submit(import_module, "jaxlogreg.fitting.single")
        table = TableFile(path, how, wanted, verbatim)
        table.streamed = table.raw.size > STREAM_ABOVE_BYTES if stream is None else stream
        table.how = replace(how, categorical=find_all(table, how.categorical))
        table.columns  # noqa: B018
    imported.result()
    return table


def find_all(table: TableFile, given: Sequence[str] | None) -> list[str]:
    """Commas separate names, unless a column's name has them."""
    names = []
    for text in given or ():
        try:
            names.append(table.find(text))
        except ValueError:
            names += [table.find(part) for part in text.strip(",").split(",")]
    return list(dict.fromkeys(names))


def for_model(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates become days since 1970."""
    if not pa.types.is_temporal(values.type):
        return values
    micros = values.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
    return pc.divide(micros.cast(pa.float64(), safe=False), _MICROSECONDS_A_DAY)


def is_categorical(type: pa.DataType) -> bool:
    """Text, or the categories that a file declares."""
    return pa.types.is_string(type) or pa.types.is_dictionary(type)


def as_frame(data: pa.Table, levels: dict[str, list[Any]] | None = None) -> DataFrame:
    """Text becomes pandas' categories, which keep their order. Numbers alone need no pandas.

    `levels` are those of the whole file, if these rows are only a chunk of it.
    """
    levels = levels or {}
    names = [field.name for field in data.schema if is_categorical(field.type)]
    for name in names:
        values = data[name]
        if pa.types.is_string(values.type):
            values = conversion.categories(values, levels.get(name))
        elif name in levels:
            values = conversion.coded(values, levels[name], values.type.ordered)
        data = data.set_column(data.column_names.index(name), name, values)
    return conversion.to_pandas(data, split_blocks=True) if names else data


class Selection:
    """`model` and `extras` are arguments for `fit`, and `chunks` gives the data that they name."""

    def __init__(
        self,
        path: Path,
        how: FileOptions,
        roles: Roles,
        by: Sequence[str] = (),
        cluster: str | None = None,
        stream: bool | None = False,
    ) -> None:
        _check(roles)
        wanted = roles.target or (roles.formula or "").partition("~")[0].strip(" `")
        self.table = table = open_table(path, how, [wanted], stream)
        self.left_out: dict[str, str] = {}
        given = {"weights": roles.weights, "offset": roles.offset, "cluster": cluster}
        self.extras = {role: table.find(name) for role, name in given.items() if name is not None}
        self.by = find_all(table, by)
        reserved = [*self.extras.values(), *self.by]
        self._labels_table = table
        self.labels = self._read_labels(roles.labels, roles.target) if roles.labels else None

        others = [*reserved, *find_all(table, roles.exclude)]
        self.model: Any = roles.formula
        if roles.formula:
            named = self._of_formula(roles.formula, others)
        else:
            target = self.labels.column_names[0] if self.labels else table.find(wanted)
            features = find_all(table, roles.features) or self._defaults([target, *others])
            if not features:
                why = listed(f"{name} ({reason})" for name, reason in self.left_out.items())
                raise ValueError(
                    f"{path} has no column to use as a feature."
                    + (f" Left out: {why}. To use one, name it with --features." if why else "")
                )
            limits.check_coefficients(len(features))
            self.model, named = (target, features), [target, *features]
        labelled = self.labels.column_names if self.labels else []
        self.sources = {name: table.find(name) for name in named + reserved if name not in labelled}
        """Each name that the model uses, and the file's spelling of it."""
        self._type_for_roles(named)

    def chunks(self) -> Iterator[pa.Table]:
        """Text as strings, declared categories as dictionaries, dates as days unless they group."""
        start = 0
        missing: Counter[str] = Counter()
        for typed in self.table.chunks(list(dict.fromkeys(self.sources.values()))):
            chunk = {name: for_model(typed[source]) for name, source in self.sources.items()}
            for name in self.by:
                if pa.types.is_temporal(typed[name].type):
                    text = typed[name].cast(pa.string())
                    chunk[name] = pc.replace_substring_regex(text, r"( 00:00:00)?\.0+Z?$", "")
            if self.labels:
                chunk[self.labels.column_names[0]] = self.labels[0][start : start + len(typed)]
            start += len(typed)
            if not self.labels or start <= len(self.labels):
                missing.update({name: values.null_count for name, values in chunk.items()})
                yield pa.table(chunk)
        if self.labels and start != len(self.labels):
            raise ValueError(
                f"{self.table.path} has {start:,} rows, but there are {len(self.labels):,} labels"
            )
        if missing.total():
            self.table.notes[_blame(missing)] = None

    def whole(self) -> Any:
        (data,) = self.chunks()
        return as_frame(data)

    def table_of(self, name: str) -> TableFile:
        """The file that a column of the model comes from."""
        labelled = self.labels and name in self.labels.column_names
        return self._labels_table if labelled else self.table

    def _read_labels(self, path: Path, target: str | None) -> pa.Table:
        how = replace(self.table.how, categorical=(), sheet=None, separator=None, skip=0)
        self._labels_table = table = TableFile(path, how, [target] if target else [])
        names = [table.find(target)] if target else list(table.columns)
        if len(names) > 1:
            names = [name for name in names if not table.identifier(name)]
        if len(names) != 1:
            raise ValueError(
                f"{path} has the columns {listed(table.columns)}. Name the outcome with --target."
            )
        (labels,) = table.chunks(names)
        self.table.notes.update({f"in {path}, {note}": None for note in table.notes if table.named})
        name = names[0] if table.named else "y"
        if name in self.table.names and table.named:
            self.left_out[name] = "named like the labels"
        while name in self.table.names and not table.named:
            name += "_"
        return labels.rename_columns([name])

    def _defaults(self, taken: list[str]) -> list[str]:
        candidates = [name for name in self.table.columns if name not in taken]
        for name in candidates:
            if name not in self.table.how.categorical:
                kind = self.table.columns[name].kind
                if why := _NOT_FEATURES.get(kind) or self.table.identifier(name):
                    self.left_out[name] = why
        if len(candidates) == 1 and self.left_out.get(candidates[0]) == RUNNING_NUMBER:
            del self.left_out[candidates[0]]
        return [name for name in candidates if name not in self.left_out]

    def _of_formula(self, formula: str, others: list[str]) -> list[str]:
        """The columns that it reads, the outcome's first. Its "." is the default features."""
        from jaxlogreg.inputs.formulas import parse_formula

        outcome, named = parse_formula(formula, [], True)
        taken = [*others, *(self.table.find(n) for n in outcome.columns if not self.labels)]
        _, encoding = parse_formula(formula, self._defaults(taken), True)
        if encoding.terms == named.terms:
            self.left_out.clear()
        if self.labels and outcome.columns:
            self.labels = self.labels.rename_columns(outcome.columns[:1])
        self.left_out = {n: why for n, why in self.left_out.items() if n not in encoding.columns}
        return [*outcome.columns, *encoding.columns]

    def _type_for_roles(self, named: list[str]) -> None:
        table = self.table
        for name in self.sources.values():
            if name not in table.columns or table.columns[name].kind == "empty":
                raise ValueError(f"{table.path}: column {name!r} has no values")
        for role, name in self.extras.items():
            if role != "cluster":
                table.expect_numbers(name)
            elif name not in named:
                table.columns[name] = ColumnType(name, "text", keep_case=True)


def _blame(missing: Counter[str]) -> str:
    worst = [f"{name!r} in {counted(rows, 'row')}" for name, rows in (+missing).most_common()]
    return f"rows were dropped for missing values: {listed(worst, _MOST_COLUMNS_BLAMED)}"


def _check(roles: Roles) -> None:
    if roles.formula and (roles.target or roles.features):
        raise ValueError("--formula names the outcome and the features, so give it alone")
    if not (roles.target or roles.formula or roles.labels):
        raise ValueError("name the outcome with --target COL, --formula or --labels FILE")
    if roles.features and roles.exclude:
        raise ValueError("give --features or --exclude, not both")
