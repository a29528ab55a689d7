"""The recipe that turns a data frame into a design: terms, levels and what transforms learned."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.guards import limits
from jaxlogreg.inputs.expressions import Coded, Expression
from jaxlogreg.inputs.frames import Column, Frame, categories, missing
from jaxlogreg.output.text import listed

# Text with more levels than this is checked for being numbers or identifiers in disguise.
_FEW_LEVELS = 20


class Factor(NamedTuple):
    """A column's name, or an expression."""

    text: str
    computed: bool = False

    @property
    def columns(self) -> list[str]:
        return Expression(self.text).columns if self.computed else [self.text]

    def evaluate(
        self, frame: Frame, rows: Any, state: dict[str, Any], as_levels: bool = False
    ) -> Any:
        def read(name: str, as_levels: bool) -> Column:
            return (frame.exactly(name) if as_levels else frame[name])[rows]

        return (
            Expression(self.text).evaluate(read, state)
            if self.computed
            else read(self.text, as_levels)
        )


@dataclass
class Encoding:
    terms: list[list[Factor]]
    """The products of factors that make up the design, without the intercept."""
    intercept: bool
    levels: dict[str, list[Any]] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)
    names: list[str] | None = None
    """Of the design's columns. None until the first data have been seen."""
    term_of_column: list[int] | None = None
    """Each column's place in `terms`. A model from a version 1 file lacks it."""

    @classmethod
    def of_columns(cls, names: list[str], intercept: bool) -> "Encoding":
        return cls([[Factor(name)] for name in names], intercept)

    @property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def columns(self) -> list[str]:
        """The data's columns that the design reads."""
        return list(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def plain(self) -> bool:
        """Whether the design is just numeric columns, side by side."""
        return not self.levels and all(
            len(term) == 1 and not term[0].computed for term in self.terms
        )

    def complete_rows(self, frame: Frame) -> np.ndarray:
        if self.plain:
            limits.check_coefficients(len(self.terms))
            frame.side_by_side(self.columns)
        complete = np.ones(len(frame), bool)
        for name in self.columns:
            complete &= ~missing(frame[name])
        return complete

    def matrix(self, data: Any) -> tuple[np.ndarray, list[str]]:
        """The design of new rows, and why some are NaN. So is a row that misses a value."""
        frame, doubts = Frame(data), []
        for name in self._numeric_columns():
            if words := frame.parse_numbers(name):
                doubts.append(
                    f"the model has {name!r} as numbers, but here it holds text, such as"
                    f" {words[0]!r}"
                )
        complete = self.complete_rows(frame)
        if complete.all() and len(frame):
            X = self.build(frame, slice(None), doubts=doubts)
        else:
            X = np.full((len(frame), len(self.names or ())), np.nan)
            if complete.any():
                X[complete] = self.build(frame, complete, doubts=doubts)
        return X, [f"Rows have no prediction where {doubt}." for doubt in doubts]

    def _numeric_columns(self) -> list[str]:
        """Those that no factor takes as levels or compares, as it might text."""
        textual = {
            name
            for factor in self.factors
            if factor.text in self.levels or (factor.computed and re.search("[=!]=", factor.text))
            for name in factor.columns
        }
        return [name for name in self.columns if name not in textual]

    def build(
        self,
        frame: Frame,
        rows: Any,
        keep_unused_levels: bool = False,
        doubts: list[str] | None = None,
    ) -> np.ndarray:
        """The design of these rows. The first call learns the levels and the transforms' state.

        An unseen level is an error, unless there are `doubts` to note it in. Its row is then NaN.
        """
        n = len(frame) if isinstance(rows, slice) else int(rows.sum())
        values = {}
        for factor in self.factors:
            value = factor.evaluate(frame, rows, self.state, factor.text in self.levels)
            values[factor.text] = self._checked(factor, frame, value, n, keep_unused_levels, doubts)
        widths = {text: _width(value) for text, value in values.items()}
        limits.check_design(
            n,
            sum(prod(widths[factor.text] for factor in term) for term in self.terms),
            expanded=not self.plain,
        )
        if self.plain:
            names, joined = list(values), frame.side_by_side(list(values))
            self.term_of_column = list(range(len(names)))
            X = np.array(list(values.values())).T if joined is None else joined[rows]
        else:
            names, X = self._materialise(values, n)
            for value in values.values():
                if isinstance(value, Coded) and (unknown := missing(value.values)).any():
                    X = np.where(unknown[:, None], np.nan, X)  # not the reference level's zeros
        if self.names not in (None, names):
            raise ValueError(
                f"the data give the columns {listed(names)}, but the model has"
                f" {listed(self.names or ())}"
            )
        self.names = names
        return X

    def _checked(
        self,
        factor: Factor,
        frame: Frame,
        value: Any,
        n: int,
        keep_unused_levels: bool,
        doubts: list[str] | None,
    ) -> Any:
        """Numbers as they are, and categories as a `Coded` that has the model's levels."""
        text, learning = factor.text, self.names is None
        explicit = isinstance(value, Coded)
        if not explicit and not isinstance(value, dict) and np.shape(value)[:1] != (n,):
            raise ValueError(f"{text!r} does not give one value for each row")
        textual = hasattr(value, "categories") or (
            type(value) is np.ndarray and value.dtype.kind in "OU"
        )
        if not explicit and (textual or text in self.levels):
            value = Coded(categories(value))
        if not isinstance(value, Coded):
            return value.astype(float, copy=False) if type(value) is np.ndarray else value
        present = value.values.remove_unused_categories().categories.tolist()
        if learning:
            self.levels[text] = value.levels or (
                value.values.categories.tolist() if keep_unused_levels else present
            )
            limits.check_levels(text, len(self.levels[text]))
            if not (explicit or factor.computed or frame.declares_levels(text)):
                _refuse_disguised(text, present, n)
        if text not in self.levels:
            raise ValueError(
                f"the model has {text!r} as numbers, but here it holds text, such as {present[0]!r}"
            )
        if not set(present) <= set(self.levels[text]):
            value = value._replace(values=_respelled(value.values, self.levels[text]))
            present = value.values.remove_unused_categories().categories.tolist()
        if unseen := set(present) - set(self.levels[text]):
            doubt = (
                f"{text!r} has the level {listed(map(repr, sorted(unseen)))}, which the model has"
                f" not seen; its levels are {listed(map(repr, self.levels[text]))}"
            )
            if doubts is None:
                raise ValueError(doubt)
            doubts.append(doubt)
        return Coded(
            value.values.set_categories(self.levels[text]), value.contrasts, self.levels[text]
        )

    def _materialise(self, values: dict[str, Any], n: int) -> tuple[list[str], np.ndarray]:
        """formulaic codes the categories and their interactions. It only looks values up."""
        import formulaic
        import pandas as pd
        from formulaic.parser import types
        from formulaic.transforms import C

        # Its own names for the factors cannot clash with its syntax; they are swapped back below.
        aliases = {text: f"\0{index}\0" for index, text in enumerate(values)}
        context = {
            aliases[text]: (
                C(
                    pd.Series(value.values).fillna(value.values.categories[0]),
                    value.contrasts,
                    levels=value.levels,
                )
                if isinstance(value, Coded)
                else value
            )
            for text, value in values.items()
        }
        terms = [types.Term([types.Factor("1", eval_method="literal")])] * self.intercept
        terms += [
            types.Term(types.Factor(aliases[factor.text], eval_method="lookup") for factor in term)
            for term in self.terms
        ]
        spec = formulaic.ModelSpec(
            formulaic.SimpleFormula(terms, _ordering="none"), output="numpy", na_action="ignore"
        )
        matrix = spec.get_model_matrix(pd.DataFrame(index=range(n)), context=context)
        texts = list(values)
        if self.names is None:
            widths = [len(term.columns) for term in matrix.model_spec.structure or ()]
            self.term_of_column = (
                np.arange(len(self.terms)).repeat(widths[self.intercept :]).tolist()
            )
        names = [
            re.sub("\0([0-9]+)\0", lambda match: texts[int(match[1])], name)
            for name in matrix.model_spec.column_names
        ]
        return names[self.intercept :], np.asarray(matrix, float)[:, self.intercept :]


def _width(value: Column) -> int:
    if isinstance(value, Coded):
        return max(len(value.levels or ()) - 1, 1)
    return len(value) if isinstance(value, dict) else prod(value.shape[1:])


def _respelled(values: Column, levels: list[Any]) -> Column:
    """With the model's spelling of any level that differs from just one in case or spaces."""

    def folded(level: Any) -> str:
        return " ".join(str(level).casefold().split())

    known = Counter(map(folded, levels))
    spelling = {folded(level): level for level in levels if known[folded(level)] == 1}
    return categories(
        values.map(lambda level: spelling.get(folded(level), level), na_action="ignore")
    )


def _refuse_disguised(text: str, levels: list[Any], n: int) -> None:
    if len(levels) <= _FEW_LEVELS or not isinstance(levels[0], str):
        return
    words = [
        each
        for each in levels
        if not re.fullmatch(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", each, re.IGNORECASE)
    ]
    if len(words) < len(levels) / 10:
        stray = f", but for {listed(map(repr, words), 3)}" if words else ""
        cause = f"numbers stored as text{stray}. Convert it"
    elif len(levels) > 0.9 * n:
        cause = "a different text in nearly every row, like an identifier. Leave it out"
    else:
        return
    raise ValueError(
        f"{text!r} holds {cause}, or write C({text}) in a formula to get {len(levels):,}"
        " categories."
    )
