"""`jax.jit` with XLA options that make the CPU faster, as far as this XLA knows them."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import jax

CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    # Host threads share out the work. Splitting a cache-sized operation again only adds waiting.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_copy_insertion_use_region_analysis": True,
}
if jax.__version_info__ < (0, 11):
    CPU_OPTIONS["xla_cpu_use_fusion_emitters"] = False  # the older emitters compile twice as fast


def jit_for_cpu(
    function: Callable[..., Any], static: tuple[str, ...] = (), **more_options: object
) -> Callable[..., Any]:
    """An option that XLA has dropped is an error there. Here it is left out."""
    jit = partial(jax.jit, function, static_argnames=static)
    options = CPU_OPTIONS | more_options
    compiled = jit(compiler_options=options)

    @wraps(function)
    def call(*args: object) -> Any:
        nonlocal compiled
        try:
            return compiled(*args)
        except jax.errors.JaxRuntimeError:
            known = {name: value for name, value in options.items() if _is_known(name, value)}
            if known == options:
                raise
        compiled = jit(compiler_options=known)
        return compiled(*args)

    return call


def _is_known(name: str, value: object) -> bool:
    try:
        jax.jit(lambda x: x + 1, compiler_options={name: value})(0)
    except jax.errors.JaxRuntimeError:
        return False
    return True
