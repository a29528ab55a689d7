"""Chooses the shapes of a compiled call: few of them, and each fit for the cache."""

from functools import lru_cache
from typing import NamedTuple

from jaxlogreg.core.sums import Method
from jaxlogreg.runtime.workers import CORES
from jaxlogreg.sources.rows import Rows

BUFFER = 2**20
"""The numbers that one call works on. A larger dataset is streamed."""
FEWEST_THINNED, MOST_THINNED = 6, 24  # rows of the whole for each one of a sample

_BLOCK = 2**15  # numbers in a block, so that it and its intermediates stay in the L2 cache
_WORTH_ITS_OWN_SHAPE = 200_000  # rows in a batch, from which tight padding repays a compilation
_MOST_SHARED_COLUMNS = 128
_FIRTH_WORK = 2**29  # multiply-adds in each sweep of one call, which Ctrl-C cannot cut short
_FEW = 128  # fits in a batch that gets narrow tiles, since idle lanes would be most of its time


class Tiling(NamedTuple):
    """The shapes of a compiled call. Each distinct tiling costs a compilation."""

    fits: int
    rows: int
    slots: int
    tiles: int
    shared: bool

    def capacity(self, n: int) -> int:
        """How many datasets of n rows one call takes."""
        return self.fits * min(self.tiles, self.slots // -(-n // self.rows))


def shares_design(rows: Rows, method: Method) -> bool:
    """Whether the sweep for a shared design serves these rows."""
    few = rows.width <= _MOST_SHARED_COLUMNS and rows.X.size <= 4 * BUFFER
    return rows.shared and few and method.route == "rowwise" and not method.penalty.needs_all_rows


@lru_cache(1024)
def tiling(batch: int, n: int, d: int, shared: bool, whole: bool) -> Tiling:
    """Tiles for a batch of n × d datasets. `batch` is zero if their row counts differ.

    A `whole` dataset is never split into blocks.
    """
    per_row, few = 4 if shared else d + 3, 0 < batch <= _FEW
    if whole:
        rows = n + -n % max(32, _power_of_two(n) // (4 if n > 4096 else 1))
    elif shared:
        rows = min(n + -n % 64, 256 if d <= 32 else 128)
    elif n <= 1024 and batch * n >= _WORTH_ITS_OWN_SHAPE:
        rows = n + -n % max(8, _power_of_two(n) // 8)
    else:
        rows = 64
    if shared:
        fits = _power_of_two(max(8, min(64, BUFFER // n, 2 * batch // CORES)))
    else:
        fits = _power_of_two(min(_BLOCK // (rows * per_row), 8 if few else 64 if batch else 32))
        if batch == 1 or fits * (n + -n % rows) * per_row > BUFFER:
            fits, rows = 1, rows if whole else 256 if n <= 4096 else 1024
    blocks, slots = -(-n // rows), BUFFER // (fits * rows * per_row)
    if blocks > slots:
        slots = _power_of_two(2 * blocks - 1)
    tiles = min(slots, 16 if few else 64, max(1, BUFFER // (fits * d * d * 4)))
    if whole:
        tiles = min(tiles, max(_FIRTH_WORK // (fits * _firth_sweep(rows, d)), 1))
    return Tiling(fits, rows, slots, 1 if batch == 1 else tiles, shared)


def too_slow_for_a_tile(n: int, d: int, method: Method) -> bool:
    """Whether all the steps of this one fit would make too long a call."""
    return method.penalty.needs_all_rows and _firth_sweep(n, d) > _FIRTH_WORK


def _firth_sweep(n: int, d: int) -> int:
    """A Hessian for each coefficient. Narrow ones cost more than their arithmetic."""
    return (n + d) * (d + 8) ** 3


def _power_of_two(value: int) -> int:
    """The largest power of two not above the value, and at least one."""
    return 1 << max(value, 1).bit_length() - 1
