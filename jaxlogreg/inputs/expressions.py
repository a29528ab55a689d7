"""Evaluates a formula's terms from a fixed list of transforms.

formulaic would run a term as Python. Here its syntax tree is interpreted instead, so no formula,
saved model or column name can run code.
"""

import ast
import re
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxlogreg.guards import limits
from jaxlogreg.inputs.frames import Values, categories
from jaxlogreg.inputs.levels import level
from jaxlogreg.output.spelling import option

if TYPE_CHECKING:
    import pandas as pd

_ELEMENTWISE = (
    *("abs", "ceil", "clip", "floor", "maximum", "minimum", "round", "sign", "where"),
    *("exp", "exp2", "expm1", "log", "log10", "log1p", "log2", "power", "sqrt", "square"),
    *("cos", "sin", "tan", "tanh"),
)
_STATEFUL = ("bs", "cc", "center", "cr", "poly", "scale", "standardize")
_CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_CONTRAST_NAMES = (*_CONTRASTS, *(f"contr.{name.lower()}" for name in _CONTRASTS))
_OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "float_power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Invert: "logical_not",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
"""Each operator's name in NumPy."""
_TAKE_TEXT = ("equal", "not_equal", "where")
_QUOTED = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")


class Coded(NamedTuple):
    """What C(...) gives: categories, and how to turn them into columns."""

    values: "pd.Categorical"
    contrasts: Any = None
    levels: list[Any] | None = None

    @property
    def present(self) -> list[Any]:
        """The levels that occur in these rows."""
        return self.values.remove_unused_categories().categories.tolist()


Read = Callable[[str, bool], Values]
"""A column by its name, and whether it is wanted as levels, which must stay exact."""
Step = Callable[[Read, dict[str, Any]], Any]


class Expression:
    """A checked term. `columns` lists what it reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns: list[str] = []
        source = _QUOTED.sub(lambda match: match[1] or f"Q({match[2]!r})", text)
        try:
            self._run = self._compile(ast.parse(source.strip(), mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError):
            raise ValueError(f"cannot read the formula's term {text!r}") from None

    def evaluate(self, read: Read, state: dict[str, Any]) -> Any:
        """`state` keeps what transforms learn from the first data, such as a mean or knots."""
        try:
            with np.errstate(all="ignore"):
                return self._run(read, state)
        except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
            raise ValueError(f"cannot compute {self.text!r}: {error}") from None

    def _compile(self, node: ast.expr, as_levels: bool = False) -> Step:
        match node:
            case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))], []):
                self.columns.append(name)
                return lambda read, _: read(name, as_levels)
            case ast.Constant(value):
                return lambda *_: value
            case ast.List(items) | ast.Tuple(items):
                return self._apply(lambda *values: list(values), items)
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if (
                type(operator) in _OPERATORS
            ):
                return self._apply(_elementwise(_OPERATORS[type(operator)]), [left, right])
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return self._apply(_elementwise(_OPERATORS[type(sign)]), [operand])
            case ast.Call(function, arguments, keywords) if (
                name := ast.unparse(function)
            ) in _functions():
                if all(k.arg and not k.arg.startswith("_") and k.arg != "out" for k in keywords):
                    return self._call(name, ast.unparse(node), arguments, keywords)
        text = ast.unparse(node)
        hints = {"^": "Write ** for a power.", "offset(": f"Pass {option('offset')} instead."}
        allowed = (
            "Terms may use columns, arithmetic, comparisons, C, I, Q, "
            f"{', '.join([*_STATEFUL, *_ELEMENTWISE])}. Add anything else as a column."
        )
        hint = next((hint for sign, hint in hints.items() if sign in text), allowed)
        raise ValueError(f"{text!r} is not allowed in a formula. {hint}")

    def _apply(self, function: Callable[..., Any], nodes: list[ast.expr]) -> Step:
        steps = [self._compile(node) for node in nodes]
        return lambda read, state: function(*(step(read, state) for step in steps))

    def _call(
        self, name: str, key: str, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> Step:
        def compiled(node: ast.expr) -> Step:
            coded = name == "C" and node in arguments[:1]
            if name == "C" and not coded and (text := ast.unparse(node)) in _CONTRAST_NAMES:
                return lambda *_: _functions()[text]()  # Sum stands for Sum()
            return self._compile(node, as_levels=coded)

        positional = list(map(compiled, arguments))
        named = {str(keyword.arg): compiled(keyword.value) for keyword in keywords}

        def call(read: Read, state: dict[str, Any]) -> Any:
            values = [step(read, state) for step in positional]
            options = {keyword: step(read, state) for keyword, step in named.items()}
            if name in _STATEFUL:
                sizes = [*values[1:2], options.get("df"), options.get("degree"), *values[3:4]]
                given = [size for size in sizes if isinstance(size, int | float | np.number)]
                limits.check_design(len(values[0]), int(max(given, default=1)))
                return _stateful(name, values, options, state.setdefault(key, {}))
            return _functions()[name](*values, **options)

        return call


def _stateful(name: str, values: list[Any], options: dict[str, Any], state: dict[str, Any]) -> Any:
    """A transform that learns from the first data. Later, no one row may make it fail."""
    x = np.asarray(values[0], float)
    if not state:
        return _functions()[name](x, *values[1:], **options, _state=state)
    if name == "bs" and len(values) < 8:  # the eighth argument is the user's own choice
        options = {"extrapolation": "extend"} | options  # as R does
    bad = ~np.isfinite(x)
    x = np.where(bad, state.get("lower_bound", 0.0), x)
    result = _functions()[name](x, *values[1:], **options, _state=state)
    for column in result.values() if isinstance(result, dict) else [result]:
        column[bad] = np.nan
    return result


def _elementwise(name: str) -> Callable[..., Any]:
    """NumPy's function of this name, kept from changing its input and from hiding a NaN."""
    function = getattr(np, name)

    def call(*values: object, **options: object) -> np.ndarray:
        if len(values) > getattr(function, "nin", 3):  # clip, round and where have no `nin`
            raise TypeError("too many arguments")  # NumPy would write its result into the next one
        plain = [np.asarray(value) for value in values]
        inputs = (v if name in _TAKE_TEXT or not v.ndim else v.astype(float) for v in plain)
        result = function(*inputs, **options)
        # A test of something that could not be computed, such as log(-1) > 0, is not false.
        tested = plain[:1] if name == "where" else plain if result.dtype == bool else []
        unknown = sum(np.isnan(v) for v in tested if v.dtype.kind == "f")
        if not np.any(unknown):
            return result
        holds_nan = float if result.dtype.kind in "biuf" else object
        return np.where(unknown, np.nan, result.astype(holds_nan))

    return call


def _coded(values: Values, contrasts: object = None, *, levels: list[Any] | None = None) -> Coded:
    levels = levels and [level(np.asarray(each).item()) for each in levels]
    return Coded(categories(values), contrasts, levels)


@cache
def _functions() -> dict[str, Callable[..., Any]]:
    from formulaic.transforms import TRANSFORMS

    library: dict[str, Any] = TRANSFORMS
    functions = {p + name: _elementwise(name) for name in _ELEMENTWISE for p in ("", "np.")}
    functions |= {name: library[name] for name in (*_STATEFUL, *_CONTRASTS)}
    for name in map(str.lower, _CONTRASTS):
        functions[f"contr.{name}"] = getattr(library["contr"], name)
    return functions | {"C": _coded, "I": lambda value: value}
