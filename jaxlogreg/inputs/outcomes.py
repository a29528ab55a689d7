"""Turns a two-valued outcome of any type into zeros and ones, and remembers which was the event."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

_EVENTS = {"yes", "y", "true", "t", "positive", "success", "case", "present", "high", "ja", "+"}
_NON_EVENTS = {"no", "n", "false", "f", "negative", "failure", "control", "absent", "low", "nein"}
_NON_EVENTS |= {"-", "−", "–"}
_NEGATION = re.compile(r"^((not|non|no)[ _-]?|un|in|dis)")
_MINUS_TO_PLUS = str.maketrans("-−–", "+++")


class Outcome(NamedTuple):
    name: str = "y"
    labels: tuple[Any, Any] = (0, 1)
    """The other value, then the event."""


def encode_outcome(
    y: np.ndarray, event: Any = None, name: str = "y", missing_allowed: bool = False
) -> tuple[np.ndarray, Outcome]:
    """Numbers in [0, 1] pass untouched. Text is compared without regard to case or outer spaces."""
    side = 1 if event is None else _key(event)
    # With an event named, all ones say nothing of the other label.
    shares = y.dtype.kind in "biuf" and y.max() <= 1 and 0 <= y.min() < (2 if event is None else 1)
    if shares and side in (0, 1):
        labels: Any = (False, True) if y.dtype.kind == "b" else (0, 1)
        return (y, Outcome(name, labels)) if side else (1.0 - y, Outcome(name, labels[::-1]))
    values, codes = _distinct(y)
    spellings: dict[Any, Any] = {}
    for index, value in enumerate(values):
        if _key(value) is not None:
            spellings.setdefault(_key(value), value)
        elif not missing_allowed:
            raise ValueError(
                f"{name} is {value} in {_first_row(codes == index)}: every label must be present"
                " and finite"
            )
    keys = [_key(value) for value in values]
    proportions = all(isinstance(key, float) and 0 <= key <= 1 for key in spellings)
    if proportions and event is None and not set(spellings) <= {0, 1}:
        return np.array(keys, float)[codes], Outcome(name)
    if len(spellings) > 2 and missing_allowed:
        # In a batch, a stray label spoils only its own dataset.
        tally: Counter[Any] = Counter()
        for key, count in zip(keys, np.bincount(codes.ravel()), strict=True):
            tally[key] += count * (key is not None)
        common = dict(tally.most_common(2))
        if sum(common.values()) >= 0.9 * tally.total():
            spellings = {key: spellings[key] for key in common}
    if len(spellings) > 2:
        raise ValueError(_too_many(name, list(spellings.values()), keys, codes))
    chosen = _natural_event(list(spellings), name) if event is None else _key(event)
    if chosen not in spellings and event is not None and len(spellings) == 2:
        raise ValueError(f"event={event!r} is not a value of {name}, which has {_listed(values)}")
    other = next((value for key, value in spellings.items() if key != chosen), None)
    labels = (other, spellings.get(chosen, event))
    return np.array([key == chosen if key in spellings else np.nan for key in keys], float)[
        codes
    ], Outcome(name, labels)


def declared_event(y: Any) -> Any:
    """The event that the order of y's categories names, or None if it leaves that open.

    Ordered categories always do. Unordered ones do only where the alphabet would otherwise decide.
    """
    if type(y) is np.ndarray:
        return None
    if getattr(y, "shape", ())[1:] == (1,) and hasattr(y, "iloc"):
        y = y.iloc[:, 0]
    dtype = getattr(y, "dtype", getattr(y, "type", None))
    ordered = getattr(dtype, "ordered", type(dtype).__name__ == "Enum")
    if not ordered and type(dtype).__name__ != "CategoricalDtype":
        return None
    import pandas as pd

    values = pd.Categorical(y.to_pandas() if hasattr(y, "to_pandas") else y)
    levels = values.remove_unused_categories().categories.tolist()
    return last_level(values.categories.tolist() if len(levels) < 2 else levels, bool(ordered))


def last_level(levels: list[Any], ordered: bool) -> Any:
    """`declared_event`, from the levels in their declared order."""
    keys = list(dict.fromkeys(map(_key, levels)))
    if len(keys) != 2:
        return None
    if not ordered:
        words = all(isinstance(key, str) for key in keys)
        if not words or levels == sorted(levels) or len({_merit(key, keys) for key in keys}) > 1:
            return None
    return levels[-1]


def _distinct(y: np.ndarray) -> tuple[list[Any], np.ndarray]:
    if y.dtype != object:
        values, codes = np.unique(y, return_inverse=True)
        return values.tolist(), codes
    import pandas as pd  # hashes mixed objects, which NumPy cannot sort

    codes, values = pd.factorize(y.ravel(), use_na_sentinel=False)
    items = [None if pd.isna(v) else v.item() if isinstance(v, np.generic) else v for v in values]
    return items, codes.reshape(y.shape)


def _key(value: Any) -> float | int | str | None:
    """What two spellings of one value have in common. None marks a missing value."""
    text = value.decode() if isinstance(value, bytes) else str(value)
    text = text.strip().casefold()
    try:
        number = float({"true": "1", "false": "0"}.get(text, text))
    except ValueError:
        return None if value is None or not text else text
    if abs(number) >= 2**53 and text.lstrip("+-").isdecimal():
        return int(text)  # as floats, neighbours would be one value
    return number if np.isfinite(number) else None


def _natural_event(keys: list[Any], name: str) -> Any:
    """Yes over no, x over not x, the larger number, or else the later in the alphabet."""
    if len(keys) == 1 and keys[0] not in _EVENTS | _NON_EVENTS | {0, 1}:
        raise ValueError(
            f"{name} is {keys[0]!r} in row 0 and every other: a label must lie in [0, 1], or be"
            " named with event="
        )
    if len(keys) == 1 and keys[0] in _NON_EVENTS | {0}:
        return None
    if all(isinstance(key, int | float) for key in keys):
        return max(keys)
    return max(keys, key=lambda key: (_merit(key, keys), str(key)))


def _merit(key: Any, keys: list[Any]) -> int:
    """1 for a word that names an event, −1 for one that denies it, and otherwise 0."""
    opposites = {_NEGATION.sub("", str(key)), str(key).translate(_MINUS_TO_PLUS)}
    negated = bool(opposites & (set(keys) - {key}))
    return (key in _EVENTS) - (key in _NON_EVENTS or negated)


def _too_many(name: str, values: list[Any], keys: list[Any], codes: np.ndarray) -> str:
    odd = np.array([isinstance(key, float) and not 0 <= key <= 1 for key in keys])
    if not odd.any():
        odd[np.argsort(-np.bincount(codes.ravel()), kind="stable")[2:]] = True
    return (
        f"{name} must have two values or be proportions in [0, 1], but it has {len(values):,}: "
        f"{_listed(values)}. The first that does not fit is in {_first_row(odd[codes])}."
    )


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values[:10])) + (", …" if len(values) > 10 else "")


def _first_row(flags: np.ndarray) -> str:
    return f"row {np.argwhere(flags)[0][-1]}"


def merge_outcomes(known: Outcome, new: Outcome) -> Outcome:
    """The labels of two chunks together. None stands for a label that has not been seen."""
    pairs = list(zip(known.labels, new.labels, strict=True))
    if any(a is not None and b is not None and _key(a) != _key(b) for a, b in pairs):
        raise ValueError(
            f"{known.name} has the labels {new.labels} here, but {known.labels} before. "
            "It must have two values; if it does, name one with event=."
        )
    other, event = (b if a is None else a for a, b in pairs)
    return Outcome(known.name, (other, event))
