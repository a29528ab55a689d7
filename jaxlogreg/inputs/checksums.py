"""A few numbers by which two fits can tell whether they saw the same outcome and columns."""

from functools import cache
from typing import NamedTuple

import numpy as np

# A weight for each of 257 sampled rows, none a simple multiple of another, so that the order of
# the rows matters. Model files hold the checksums, so these numbers cannot change.
_MIXER = np.sqrt(np.arange(2.0, 259)) % 1 + 0.5
_ROUNDING = 1e-9  # equal values in another memory layout are summed in another order
_BLOCK = 2**16  # rows that are copied at a time


class Checksums(NamedTuple):
    rows: int
    """Of a stream, only the first chunk is read, and of a batch the first dataset."""
    outcome: float
    """The same whichever label is the event."""
    columns: np.ndarray
    """One for each coefficient."""


def checksums(X: object, y: object, intercept: bool) -> Checksums | None:
    """None if the rows lie on a device, or there are none."""
    if not (isinstance(X, np.ndarray) and isinstance(y, np.ndarray) and len(X)):
        return None
    columns = np.empty(X.shape[1] + intercept)
    columns[:intercept], columns[intercept:] = 1, _means(X)
    return Checksums(len(X), abs(_means(y[:, None])[0] - 0.5), columns)


def same(first: np.ndarray | float, second: np.ndarray | float) -> np.ndarray:
    return np.isclose(first, second, rtol=_ROUNDING, atol=0, equal_nan=True)


@cache
def _shares(rows: int) -> np.ndarray:
    return _MIXER[:rows] / _MIXER[:rows].sum()


def _means(columns: np.ndarray) -> np.ndarray:
    """Weighted means over evenly spread rows, or over all rows for a column that seems constant.

    A memmap is spared that pass, which would read the whole file.
    """
    sample = columns[:: len(columns) // len(_MIXER) + 1]
    means = np.einsum("i,ij", _shares(len(sample)), sample)
    unsure = len(sample) < len(columns) and not isinstance(columns, np.memmap)
    if unsure and (rare := (sample == sample[0]).all(0)).any():
        mixer = np.resize(_MIXER, len(columns))
        blocks = (slice(first, first + _BLOCK) for first in range(0, len(columns), _BLOCK))
        sums = sum(np.einsum("i,ij", mixer[block], columns[block][:, rare]) for block in blocks)
        means[rare] = sums / mixer.sum()
    return means
