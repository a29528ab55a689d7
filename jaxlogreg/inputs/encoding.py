"""The recipe that turns a data frame into a design: terms, levels and what transforms learned."""

import re
from collections import Counter
from dataclasses import dataclass, field
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxlogreg.guards import limits
from jaxlogreg.inputs.expressions import Coded, Expression
from jaxlogreg.inputs.frames import Frame, Values, categories, missing
from jaxlogreg.inputs.levels import level_key
from jaxlogreg.output.text import listed

RowChoice: TypeAlias = slice | np.ndarray
"""All of a frame's rows, or a mask."""

_FEW_LEVELS = 20
"""Text with more levels than this is checked for being numbers or identifiers in disguise."""
_NEARLY_ALL = 0.9
"""The share of levels that are numbers, or of rows that differ, which gives the disguise away."""
_NUMBER = re.compile(r"\s*[-+]?[\d.,]+(e[-+]?\d+)?\s*", re.IGNORECASE)


class Factor(NamedTuple):
    """A column's name, or an expression."""

    text: str
    computed: bool = False

    @property
    def columns(self) -> list[str]:
        return Expression(self.text).columns if self.computed else [self.text]

    def evaluate(
        self, frame: Frame, rows: RowChoice, state: dict[str, Any], as_levels: bool = False
    ) -> Any:
        def read(name: str, as_levels: bool) -> Values:
            return (frame.exactly(name) if as_levels else frame[name])[rows]

        if self.computed:
            return Expression(self.text).evaluate(read, state)
        return read(self.text, as_levels)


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
        columns_only = all(len(term) == 1 and not term[0].computed for term in self.terms)
        return columns_only and not self.levels

    def complete_rows(self, frame: Frame) -> np.ndarray:
        if self.plain:
            limits.check_coefficients(len(self.terms))
            frame.side_by_side(self.columns)
        complete = np.ones(len(frame), bool)
        for name in self.columns:
            complete &= ~missing(frame[name])
        return complete

    def matrix(self, data: object) -> tuple[np.ndarray, list[str]]:
        """The design of new rows, and why some are NaN. So is a row that misses a value."""
        frame, doubts = Frame(data), []
        for name in self._numeric_columns():
            if words := frame.parse_numbers(name):
                doubts.append(_holds_text(name, words[0]))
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
        rows: RowChoice,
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
            if not isinstance(value, Coded | dict) and np.shape(value)[:1] != (n,):
                raise ValueError(f"{factor.text!r} does not give one value for each row")
            inferred = not isinstance(value, Coded)
            if inferred and (_is_text(value) or factor.text in self.levels):
                value = Coded(categories(value))
            if isinstance(value, Coded):
                if self.names is None:
                    self._learn_levels(factor.text, value, keep_unused_levels)
                    if inferred and not (factor.computed or frame.declares_levels(factor.text)):
                        _refuse_disguised(factor.text, value.present, n)
                value = self._with_known_levels(factor.text, value, doubts)
            elif type(value) is np.ndarray:
                value = value.astype(float, copy=False)
            values[factor.text] = value
        width = sum(prod(_width(values[factor.text]) for factor in term) for term in self.terms)
        limits.check_design(n, width, expanded=not self.plain)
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

    def _learn_levels(self, text: str, value: Coded, keep_unused: bool) -> None:
        found = value.values.categories.tolist() if keep_unused else value.present
        self.levels[text] = value.levels or found
        limits.check_levels(text, len(self.levels[text]))

    def _with_known_levels(self, text: str, value: Coded, doubts: list[str] | None) -> Coded:
        """The categories with the model's levels, in the model's spelling and order."""
        if text not in self.levels:
            raise ValueError(_holds_text(text, value.present[0]))
        levels = self.levels[text]
        if unseen := set(value.present) - set(levels):
            value = _respelled(value, levels)
            unseen = set(value.present) - set(levels)
        if unseen:
            doubt = (
                f"{text!r} has the level {listed(map(repr, sorted(unseen)))}, which the model has"
                f" not seen; its levels are {listed(map(repr, levels))}"
            )
            if doubts is None:
                raise ValueError(doubt)
            doubts.append(doubt)
        return Coded(value.values.set_categories(levels), value.contrasts, levels)

    def _materialise(self, values: dict[str, Any], n: int) -> tuple[list[str], np.ndarray]:
        """formulaic codes the categories and their interactions. It only looks values up."""
        import formulaic
        import pandas as pd
        from formulaic.parser import types
        from formulaic.transforms import C

        # Its own names for the factors cannot clash with its syntax; they are swapped back below.
        aliases = {text: f"\0{index}\0" for index, text in enumerate(values)}
        context = {}
        for text, value in values.items():
            if isinstance(value, Coded):
                filled = pd.Series(value.values).fillna(value.values.categories[0])
                value = C(filled, value.contrasts, levels=value.levels)
            context[aliases[text]] = value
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
            places = np.arange(len(self.terms))
            self.term_of_column = places.repeat(widths[self.intercept :]).tolist()
        names = [
            re.sub("\0([0-9]+)\0", lambda match: texts[int(match[1])], name)
            for name in matrix.model_spec.column_names
        ]
        return names[self.intercept :], np.asarray(matrix, float)[:, self.intercept :]


def _is_text(value: object) -> bool:
    return hasattr(value, "categories") or (type(value) is np.ndarray and value.dtype.kind in "OU")


def _holds_text(name: str, word: object) -> str:
    return f"the model has {name!r} as numbers, but here it holds text, such as {word!r}"


def _width(value: Coded | np.ndarray | dict[Any, np.ndarray]) -> int:
    if isinstance(value, Coded):
        return max(len(value.levels or ()) - 1, 1)
    return len(value) if isinstance(value, dict) else prod(value.shape[1:])


def _respelled(value: Coded, levels: list[Any]) -> Coded:
    """With the model's spelling of any level that has the `level_key` of just one of its own."""
    known = Counter(map(level_key, levels))
    spelling = {level_key(level): level for level in levels if known[level_key(level)] == 1}
    mapped = value.values.map(lambda each: spelling.get(level_key(each), each), na_action="ignore")
    return value._replace(values=categories(mapped))


def _refuse_disguised(text: str, levels: list[Any], n: int) -> None:
    if len(levels) <= _FEW_LEVELS or not isinstance(levels[0], str):
        return
    words = [each for each in levels if not _NUMBER.fullmatch(each)]
    if len(levels) - len(words) > _NEARLY_ALL * len(levels):
        stray = f", but for {listed(map(repr, words), 3)}" if words else ""
        cause = f"numbers stored as text{stray}. Convert it"
    elif len(levels) > _NEARLY_ALL * n:
        cause = "a different text in nearly every row, like an identifier. Leave it out"
    else:
        return
    raise ValueError(
        f"{text!r} holds {cause}, or write C({text}) in a formula to get {len(levels):,}"
        " categories."
    )
