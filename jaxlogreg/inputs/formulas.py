"""A model's arrays, from a formula and its data or from a frame of features and an outcome."""

from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.guards import alignment
from jaxlogreg.guards.limits import check_coefficients
from jaxlogreg.hints import Column, Data, Formula
from jaxlogreg.inputs.encoding import Encoding, Factor, RowChoice
from jaxlogreg.inputs.frames import Frame, missing
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.inputs.outcomes import Outcome, declared_event

NO_COMPLETE_ROW = "every row has a missing value in a column that the model uses"


class Framed(NamedTuple):
    """The arrays that a model takes from a data frame."""

    X: np.ndarray
    y: Any
    extras: dict[str, Any]
    """The weights, offset and cluster."""
    about: ModelInfo
    kept: np.ndarray | None = None
    """Which of the frame's rows were used, if any were dropped."""
    event: Any = None
    """The one that the order of the outcome's categories names, if it does."""


def from_features(data: Data, y: Column, extras: dict[str, Any], intercept: bool) -> Framed:
    """Every column is a feature, except those that y or the extras name."""
    frame = Frame(data)
    given = {"y": y, **extras}
    alignment.check_rows({"the data frame": data} | given)
    named = [value for value in given.values() if isinstance(value, str)]
    encoding = Encoding.of_columns([name for name in frame.names if name not in named], intercept)
    X = features(encoding, frame)
    values = {name: per_row(frame, name, value) for name, value in given.items()}
    name = y if isinstance(y, str) else getattr(y, "name", None)
    event = declared_event(frame.series(y).to_native() if isinstance(y, str) else y)
    return Framed(X, values.pop("y"), values, _about(encoding, name, extras), None, event)


def from_frames(designs: list[Any], intercept: bool) -> tuple[list[np.ndarray], ModelInfo]:
    """Several frames of features, matched to the first by name and coded with its levels."""
    names = Frame(designs[0]).names
    encoding = Encoding.of_columns(names, intercept)
    frames = (Frame(alignment.same_columns(f"X[{i}]", X, names)) for i, X in enumerate(designs))
    matrices = [features(encoding, frame, len(designs) > 1) for frame in frames]
    return matrices, _about(encoding, None, {})


def features(encoding: Encoding, frame: Frame, keep_unused_levels: bool = False) -> np.ndarray:
    """The design of all rows. Missing numbers stay NaN, for the fit to report."""
    check_coefficients(len(encoding.terms))
    frame.side_by_side(encoding.columns)
    for name in encoding.columns:
        if not isinstance(frame[name], np.ndarray) and (absent := missing(frame[name])).any():
            raise ValueError(
                f"X is missing in row {absent.argmax()}, column {name!r}. Drop such rows, as a"
                " formula does."
            )
    return encoding.build(frame, slice(None), keep_unused_levels)


def from_formula(
    formula: Formula, data: Data, extras: dict[str, Any], intercept: bool, by: tuple[str, ...] = ()
) -> Framed:
    """`formula` is text, or a pair (outcome, features) of names. Incomplete rows are dropped.

    The columns to group `by` must be present in a row too, and a formula's "." leaves them out.
    """
    frame = Frame(data)
    if isinstance(formula, str):
        others = [*by, *(value for value in extras.values() if isinstance(value, str))]
        available = [name for name in frame.names if name not in others]
        outcome, encoding = parse_formula(formula, available, intercept)
    else:
        outcome = Factor(formula[0])
        encoding = Encoding.of_columns(list(dict.fromkeys(formula[1])), intercept)
    refuse_outcome_as_feature(outcome.text, [factor.text for factor in encoding.factors])
    alignment.check_rows({"the data frame": data} | extras)
    extras_given = {name: per_row(frame, name, value) for name, value in extras.items()}
    kept = encoding.complete_rows(frame)
    for name in outcome.columns:
        kept &= ~missing(frame[name])
    for values in [*extras_given.values(), *(frame.series(name).to_numpy() for name in by)]:
        if values is not None:
            kept &= ~_absent(values, len(frame))
    if not kept.any():
        raise ValueError(NO_COMPLETE_ROW if len(frame) else "the data frame has no rows")
    rows = slice(None) if kept.all() else kept
    X = encoding.build(frame, rows)
    if outcome.computed:
        y, event = np.asarray(outcome.evaluate(frame, rows, {})), None
    else:
        y = _outcome(frame, outcome.text, rows)
        event = declared_event(frame.series(outcome.text).to_native())
    about = _about(encoding, outcome.text, extras)._replace(rows_dropped=len(frame) - len(X))
    values = {name: a if a is None else np.asarray(a)[rows] for name, a in extras_given.items()}
    return Framed(X, y, values, about, None if kept.all() else kept, event)


def refuse_outcome_as_feature(outcome: str, features: list[str]) -> None:
    if outcome in features:
        raise ValueError(f"{outcome!r} is the outcome, so it cannot be a feature too")


def parse_formula(formula: str, available: list[str], intercept: bool) -> tuple[Factor, Encoding]:
    import formulaic

    context = {"__formulaic_variables_available__": available}
    try:
        parsed: Any = formulaic.Formula(formula, _context=context)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"cannot read the formula {formula!r}: {str(error).splitlines()[0]}"
            " Put a name with spaces or symbols in `backticks`."
        ) from None
    sides = getattr(parsed, "lhs", None), getattr(parsed, "rhs", None)
    two_sided = all(isinstance(side, formulaic.SimpleFormula) for side in sides)
    if not two_sided or [len(term.factors) for term in parsed.lhs] != [1]:
        raise ValueError(
            'a formula needs one outcome, a tilde and the features, like "y ~ a + b"; got'
            f" {formula!r}"
        )
    terms = [term.factors for term in parsed.rhs if term != "1"]
    if any(factor.eval_method.value == "literal" for term in terms for factor in term):
        raise ValueError(
            f"the formula {formula!r} scales a term by a number: write I(2 * x) for that"
        )
    left, *right = (
        [Factor(f.expr, f.eval_method.value == "python") for f in term]
        for term in (parsed.lhs[0].factors, *terms)
    )
    return left[0], Encoding(right, intercept if len(terms) < len(parsed.rhs) else False)


def _outcome(frame: Frame, name: str, rows: RowChoice) -> np.ndarray:
    """The values as they were, so that predicted labels have the same type."""
    series = frame.series(name)
    values = np.asarray(frame.exactly(name)[rows])
    if values.dtype.kind == "f" and not series.dtype.is_float():
        kind = bool if series.dtype.is_boolean() else int if series.dtype.is_integer() else float
        return values.astype(kind)
    return values


def per_row(frame: Frame, name: str, value: Column) -> Any:
    """y, the weights, the offset or the cluster: the column that it names, or else itself."""
    if not isinstance(value, str):
        return value
    if name == "cluster" and frame.series(value).null_count():
        import pandas as pd

        codes = pd.factorize(frame.keys(value))[0]
        return np.where(codes < 0, np.nan, codes)
    return frame[value] if name in ("weights", "offset") else frame.series(value).to_numpy()


def _absent(values: np.ndarray, n: int) -> np.ndarray:
    import pandas as pd

    if np.shape(values) != (n,):
        raise ValueError(
            f"weights, offset and cluster need one value for each of the {n} rows, not shape"
            f" {np.shape(values)}"
        )
    return pd.isna(np.asarray(values))


def _about(encoding: Encoding, outcome: object, extras: dict[str, Any]) -> ModelInfo:
    offset, weights = extras.get("offset"), extras.get("weights")
    return ModelInfo.of_columns(encoding.names or [], encoding.intercept)._replace(
        outcome=Outcome(outcome if isinstance(outcome, str) and outcome else "y"),
        encoding=encoding,
        offset_column=offset if isinstance(offset, str) else None,
        weights_column=weights if isinstance(weights, str) else None,
    )
