"""One dataset whose rows are spread over the processes of `jax.distributed`."""

import hashlib
from collections.abc import Iterator
from functools import partial, reduce
from typing import Any

import jax
import numpy as np

from jaxlogreg.core.sums import Method
from jaxlogreg.model.totals import Totals
from jaxlogreg.runtime.scope import scope
from jaxlogreg.sources.coordinates import Coordinates
from jaxlogreg.sources.rows import Rows
from jaxlogreg.sources.source import Result
from jaxlogreg.sources.streamed import Streamed

_LONGEST_MESSAGE = 1024


def gather(value: Result) -> list[Result]:
    """Each process's copy of a tree of arrays. All merge the same numbers in the same order."""
    from jax.experimental.multihost_utils import process_allgather

    with scope():
        stacked, count = process_allgather(value), jax.process_count()
    return [jax.tree.map(partial(np.take, indices=k, axis=0), stacked) for k in range(count)]


def first_message(message: str | None) -> str | None:
    """The message of the first process that has one, naming that process."""
    padded = (message or "").encode()[:_LONGEST_MESSAGE].ljust(_LONGEST_MESSAGE)
    messages = gather(np.frombuffer(padded, np.uint8))
    texts = (a.tobytes().decode(errors="ignore").strip() for a in messages)
    return next((f"in process {rank}: {text}" for rank, text in enumerate(texts) if text), None)


def all_equal(text: str) -> bool:
    digests = gather(np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint8))
    return bool((digests[0] == digests).all())


class Joined(Streamed):
    """This process's rows, as part of the whole. Only sums are exchanged."""

    cheap_passes = any_thread = False

    def __init__(self, local: Streamed, summed_already: bool) -> None:
        self.local, self.width, self.summed_already = local, local.width, summed_already

    def pieces(self) -> Iterator[Rows]:
        return self.local.pieces()

    def gather(self, value: Result) -> list[Result]:
        return gather(value)

    def centre(self) -> np.ndarray:
        return np.median(gather(self.local.centre()), axis=0)

    def totals(self) -> Totals:
        return reduce(Totals.merge, gather(self.local.totals()))

    def without_features(self) -> "Joined":
        return Joined(self.local.without_features(), self.summed_already)

    def sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> Any:
        if self.summed_already and coordinates.basis is None:
            return self.local.sums(coordinates, theta, method, hessian)
        return super().sums(coordinates, theta, method, hessian)

    def local_sums(
        self, coordinates: Coordinates, theta: np.ndarray, method: Method, hessian: bool
    ) -> Any:
        return self.local.local_sums(coordinates, theta, method, hessian)
