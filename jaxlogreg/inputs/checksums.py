"""A few numbers by which two fits can tell whether they saw the same outcome and columns."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

# A factor for each sampled row, none a simple multiple of another.
_MIXER = np.sqrt(np.arange(2.0, 259)) % 1 + 0.5


class Checksums(NamedTuple):
    rows: int
    """Of a stream, only the first chunk is read, and of a batch the first dataset."""
    outcome: float
    """The same whichever label is the event."""
    columns: np.ndarray
    """One for each coefficient."""


def checksums(X: Any, y: Any, intercept: bool) -> Checksums | None:
    """None if the rows lie on a device, or there are none."""
    if not (isinstance(X, np.ndarray) and isinstance(y, np.ndarray) and len(X)):
        return None
    columns = np.empty(X.shape[1] + intercept)
    columns[:intercept], columns[intercept:] = 1, _means(X)
    return Checksums(len(X), abs(_means(y[:, None])[0] - 0.5), columns)


def same(first: Any, second: Any) -> np.ndarray:
    return np.isclose(first, second, rtol=1e-9, atol=0, equal_nan=True)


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
        blocks = (slice(first, first + 2**16) for first in range(0, len(columns), 2**16))
        sums = sum(np.einsum("i,ij", mixer[block], columns[block][:, rare]) for block in blocks)
        means[rare] = sums / mixer.sum()
    return means
