"""Times the entrants of a contest in one run, alternating."""

import time
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from benchmarks.data import relative_error

OURS = "jaxlogreg"

_STATUS, _RESET = Path("/proc/self/status"), Path("/proc/self/clear_refs")
_MOST_ROUNDS = 200


class Contest(NamedTuple):
    """Each entrant returns coefficients. Those whose names start with OURS are not baselines."""

    name: str
    entrants: dict[str, Callable[[], Any]]
    expected: np.ndarray | None = None
    target: float | None = None
    x: float | None = None
    """Its place along a suite's axis, if the suite is a curve."""


def run(contest: Contest, seconds: float) -> dict[str, Any]:
    """The first call apart, then medians of three rounds, or as many as `seconds` allow."""
    results: dict[str, dict[str, Any]] = {}
    for name, call in contest.entrants.items():
        try:
            first, coef = timed(call)
        except ModuleNotFoundError as error:
            results[name] = {"missing": error.name}
            continue
        miss = (
            None if contest.expected is None else relative_error(np.asarray(coef), contest.expected)
        )
        results[name] = {"first_s": first, "error": miss}
    times: dict[str, list[float]] = {name: [] for name in results if "first_s" in results[name]}
    began = time.perf_counter()
    for count in range(_MOST_ROUNDS):
        if count >= 3 and time.perf_counter() - began > seconds:
            break
        for name in times:
            times[name].append(timed(contest.entrants[name])[0])
    for name, each in times.items():
        results[name] |= {"warm_s": median(each), "peak_bytes": _peak_bytes(contest.entrants[name])}
    record = {"name": contest.name, "target": contest.target, "x": contest.x, "entrants": results}
    rivals = [name for name in times if not name.startswith(OURS)]
    if rivals and OURS in times:
        best = min(rivals, key=lambda name: results[name]["warm_s"])
        record |= {"baseline": best, "ratio": results[best]["warm_s"] / results[OURS]["warm_s"]}
    return record


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    with warnings.catch_warnings(record=True):
        began = time.perf_counter()
        result = call()
        return time.perf_counter() - began, result


def _peak_bytes(call: Callable[[], Any]) -> int | None:
    """How far a warm call raises the process's resident memory. Only Linux can say."""
    if not _RESET.exists():
        return None

    def peak() -> int:
        return 1024 * int(_STATUS.read_text().partition("VmHWM:")[2].split()[0])

    _RESET.write_text("5")
    before = peak()
    timed(call)
    return peak() - before
