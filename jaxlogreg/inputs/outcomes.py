"""Turns a two-valued outcome of any type into zeros and ones, and remembers which was the event."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from jaxlogreg.inputs.levels import Level, label_key
from jaxlogreg.output.spelling import either, option

LABEL_RULE = "must have two values or be proportions in [0, 1]"
_LEAST_AGREEMENT = 0.9
"""If a batch's two commonest labels fill this share of it, any others are taken for slips."""
_MOST_LISTED = 10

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
    y: np.ndarray, event: object = None, name: str = "y", missing_allowed: bool = False
) -> tuple[np.ndarray, Outcome]:
    """Numbers in [0, 1] pass untouched. Other labels are compared by their `label_key`."""
    chosen = 1 if event is None else label_key(event)
    # With an event named, all ones say nothing of the other label.
    shares = y.dtype.kind in "biuf" and y.max() <= 1 and 0 <= y.min() < (2 if event is None else 1)
    if shares and chosen in (0, 1):
        labels: Any = (False, True) if y.dtype.kind == "b" else (0, 1)
        return (y, Outcome(name, labels)) if chosen else (1.0 - y, Outcome(name, labels[::-1]))
    values, codes = _distinct(y)
    keys = list(map(label_key, values))
    if None in keys and not missing_allowed:
        at = keys.index(None)
        raise ValueError(
            f"{name} is {values[at]} in {_first_row(codes == at)}: every label must be present"
            " and finite"
        )
    spellings: dict[Level | None, object] = {}
    for key, value in zip(keys, values, strict=True):
        if key is not None:
            spellings.setdefault(key, value)
    if event is None and all(map(_is_share, spellings)) and not set(spellings) <= {0, 1}:
        return np.array(keys, float)[codes], Outcome(name)
    if len(spellings) > 2:
        counts = count_labels(y)
        common = dict(counts.most_common(2))
        # In a batch, a stray label spoils only its own dataset.
        if not missing_allowed or sum(common.values()) < _LEAST_AGREEMENT * counts.total():
            present = np.array([key is not None for key in keys])[codes]
            raise ValueError(
                f"{name} {LABEL_RULE}, but it has {len(spellings):,}: "
                f"{_listed(list(spellings.values()))}. The first that does not fit is in "
                f"{_first_row(stray_labels(y, counts, event) & present)}."
            )
        spellings = {key: spellings[key] for key in common}
    if event is None:
        chosen = _natural_event(list(spellings), name)
    elif chosen not in spellings and len(spellings) == 2:
        given = either(f"event={event!r}", f"--event {event!r}")
        raise ValueError(f"{given} is not a value of {name}, which has {_listed(values)}")
    other = next((value for key, value in spellings.items() if key != chosen), None)
    coded = np.array([key == chosen if key in spellings else np.nan for key in keys], float)
    return coded[codes], Outcome(name, (other, spellings.get(chosen, event)))


def count_labels(y: np.ndarray) -> Counter[Level]:
    """How many rows have each `label_key`, without those that are missing."""
    values, codes = _distinct(y)
    counts: Counter[Level] = Counter()
    for key, count in zip(map(label_key, values), np.bincount(codes.ravel()).tolist(), strict=True):
        if key is not None:
            counts[key] += count
    return counts


def stray_labels(y: np.ndarray, counts: Counter[Level], event: object) -> np.ndarray:
    """Which rows break `LABEL_RULE`. y may be a part of the outcome that `counts` describes."""
    values, codes = _distinct(y)
    shares = sum(count for key, count in counts.items() if _is_share(key))
    if event is None and len(counts) > 2 and shares > counts.total() / 2:
        return np.array([not _is_share(label_key(value)) for value in values], bool)[codes]
    common = dict(counts.most_common(2))
    return np.array([label_key(value) not in common for value in values], bool)[codes]


def _is_share(key: Level | None) -> bool:
    return isinstance(key, float) and 0 <= key <= 1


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
    keys = list(dict.fromkeys(map(label_key, levels)))
    if len(keys) != 2:
        return None
    if not ordered:
        words = all(isinstance(key, str) for key in keys)
        natural = _event_score(keys[0], keys) != _event_score(keys[1], keys)
        if not words or natural or levels == sorted(levels):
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


def _natural_event(keys: list[Any], name: str) -> Any:
    """Yes over no, x over not x, the larger number, or else the later in the alphabet."""
    if len(keys) == 1 and keys[0] not in _EVENTS | _NON_EVENTS | {0, 1}:
        raise ValueError(
            f"{name} is {keys[0]!r} in {either('row 0 and every other', 'every row')}: a label must"
            f" lie in [0, 1], or be named with {option('event')}"
        )
    if len(keys) == 1 and keys[0] in _NON_EVENTS | {0}:
        return None
    if all(isinstance(key, int | float) for key in keys):
        return max(keys)
    return max(keys, key=lambda key: (_event_score(key, keys), str(key)))


def _event_score(key: Level | None, keys: list[Any]) -> int:
    """1 for a word that names an event, −1 for one that denies it, and otherwise 0."""
    opposites = {_NEGATION.sub("", str(key)), str(key).translate(_MINUS_TO_PLUS)}
    negated = bool(opposites & (set(keys) - {key}))
    return (key in _EVENTS) - (key in _NON_EVENTS or negated)


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values[:_MOST_LISTED])) + ", …" * (len(values) > _MOST_LISTED)


def _first_row(flags: np.ndarray) -> str:
    return f"row {np.argwhere(flags)[0][-1]}"


def merge_outcomes(known: Outcome, new: Outcome) -> Outcome:
    """The labels of two chunks together. None stands for a label that has not been seen."""
    pairs = list(zip(known.labels, new.labels, strict=True))
    if any(a is not None and b is not None and label_key(a) != label_key(b) for a, b in pairs):
        raise ValueError(
            f"{known.name} has the labels {new.labels} here, but {known.labels} before. "
            f"It must have two values; if it does, name one with {option('event')}."
        )
    other, event = (b if a is None else a for a, b in pairs)
    return Outcome(known.name, (other, event))
