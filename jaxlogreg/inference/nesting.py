"""Whether one model lies within another, in a way that a likelihood ratio can test."""

import re
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxlogreg.inputs.checksums import same
from jaxlogreg.inputs.model_info import ModelInfo
from jaxlogreg.output.text import listed, printable

_SAY_SO = "If the smaller model is nested in the larger all the same, pass nested=True."


class _Term(NamedTuple):
    name: str
    factors: frozenset[str]
    """In no order, and a category is the same factor however it is coded."""


def _terms(about: ModelInfo) -> list[_Term]:
    if (encoding := about.encoding) is None:
        return [_Term(name, frozenset([name])) for name in about.features]
    keys = {}
    for factor in encoding.factors:
        column = factor.columns[0] if factor.columns else ""
        coded = re.fullmatch(rf"C\(`?{re.escape(column)}`?(,.*)?\)", factor.text)
        bare = factor.text in encoding.levels and (coded or not factor.computed)
        keys[factor] = f"C({column})" if bare else factor.text
    return [
        _Term(":".join(factor.text for factor in term), frozenset(keys[f] for f in term))
        for term in encoding.terms
    ]


def _contained(term: _Term, interaction: _Term, remedy: str) -> ValueError:
    inner, outer = printable(term.name), printable(interaction.name)
    return ValueError(
        f"{inner} cannot be tested while {outer} stays in the model: the result would depend on the"
        f" reference level or the origin of the other column. {remedy}"
    )


def dropped_coefficients(about: ModelInfo, drop: Sequence[str]) -> list[int]:
    """A term's name, such as g, stands for all of its columns, such as g[T.b] and g[T.c]."""
    terms = _terms(about)
    places = about.encoding.term_of_column if about.encoding else None
    owner = np.array([-1] * about.intercept + list(places or range(len(terms))))
    owner_names = [terms[at].name if at >= 0 else "intercept" for at in owner]
    if not len(drop) or not set(drop) <= {*about.names, *owner_names}:
        raise ValueError(f"drop must name some of the coefficients {list(about.names)}")
    gone = np.isin(about.names, drop) | np.isin(owner_names, drop)
    for at in set(owner[gone].tolist()) - {-1}:
        for other, interaction in enumerate(terms):
            # Some of a category's levels may go, together with their parts of the interaction.
            enough = np.all if gone[owner == at].all() else np.any
            if terms[at].factors < interaction.factors and not enough(gone[owner == other]):
                raise _contained(terms[at], interaction, "Drop both, or the interaction alone.")
    return np.flatnonzero(gone).tolist()


def check_nested(small: ModelInfo, large: ModelInfo) -> None:
    """By the terms if both models have names, and by checksums as far as they can be compared."""
    ours, theirs, named = small.checksums, large.checksums, small.named and large.named
    extra = []
    if ours and theirs and ours.rows == theirs.rows:
        if not same(ours.outcome + 1, theirs.outcome + 1):
            raise ValueError(
                "the two models were not fitted to the same outcomes in the same order. If only the"
                " order differs, and they are nested, pass nested=True."
            )
        # A term may be coded anew in the larger model, but a column of one name must not differ.
        checked = np.isin(small.names, large.names) if named else True
        found = same(ours.columns[:, None], theirs.columns).any(1)
        extra = [f"values of {name}" for name in np.array(small.names)[checked & ~found]]
    elif not named:
        raise ValueError(f"these fits' columns have no names, and cannot be compared. {_SAY_SO}")
    inner, outer = (_terms(small), _terms(large)) if named else ([], [])
    known = {term.factors for term in outer}
    extra += ["an intercept"] * (named and small.intercept > large.intercept)
    extra += [term.name for term in inner if term.factors not in known]
    if extra:
        raise ValueError(
            f"the smaller model has {listed(extra)}, which the larger lacks, so they do not seem to"
            f" be nested. {_SAY_SO}"
        )
    kept = {term.factors for term in inner}
    for term, interaction in product(outer, inner):
        if term.factors not in kept and term.factors < interaction.factors:
            raise _contained(term, interaction, "To test it all the same, pass nested=True.")
