"""Refuses work in a forked child whose parent had started JAX, where it would wait for ever.

A fork copies JAX's runtime but none of its threads. This module imports nothing heavy, so that the
package can watch for forks from the moment that it is imported.
"""

import os
import sys

_started_before_fork = _orphaned = False


def refuse_if_forked() -> None:
    if _orphaned:
        raise RuntimeError(
            "this process was forked after JAX had started, so JAX cannot run in it. Start workers"
            ' with spawn, as in multiprocessing.get_context("spawn"), or use fit_many, which'
            " already works on every core."
        )


def _jax_has_started() -> bool:
    """JAX tells only by refusing, from then on, to change its number of CPU devices."""
    config = getattr(sys.modules.get("jax"), "config", None)
    if config is None:
        return False
    devices = config.jax_num_cpu_devices
    try:
        config.update("jax_num_cpu_devices", abs(devices) + 1)
    except RuntimeError:
        return True
    config.update("jax_num_cpu_devices", devices)
    return False


def _before_fork() -> None:
    global _started_before_fork
    _started_before_fork = _jax_has_started()


def _in_child() -> None:
    global _orphaned
    _orphaned = _started_before_fork


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_before_fork, after_in_child=_in_child)
