"""Refuses work in a forked child whose parent had started JAX, where it would wait for ever.

A fork copies JAX's runtime but none of its threads. This module imports nothing heavy, so that the
package can watch for forks from the moment that it is imported.
"""

import os
import sys

_state = {"started": False, "orphaned": False}


def refuse_if_forked() -> None:
    if _state["orphaned"]:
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


def watch() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=lambda: _state.update(started=_jax_has_started()),
            after_in_child=lambda: _state.update(orphaned=_state["started"]),
        )
