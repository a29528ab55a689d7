"""The Pallas sweep: run on a GPU that supports it, and otherwise lowered and interpreted."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_same_fit, simulate

import jaxlogreg as jlr
from jaxlogreg.core.records import Start
from jaxlogreg.core.sums import Block, Method
from jaxlogreg.designs.dense import Dense
from jaxlogreg.kernels import mosaic
from jaxlogreg.kernels.devices import fit_stack
from jaxlogreg.kernels.packing import pack_start
from jaxlogreg.sources.on_device import KERNEL_SWITCH

X, y = simulate(0, 130, 6, 3)
random = np.random.default_rng(0)
WEIGHTS, OFFSET, THETA = (
    random.random((130, 6)),
    random.normal(size=(130, 6)),
    random.normal(size=(130, 3)),
)
THETA[0] *= 30

needs_mosaic = pytest.mark.skipif(
    jax.__version_info__ < (0, 11), reason="the kernel needs JAX 0.11"
)


def expected():
    functions = [jlr.cost, jax.grad(jlr.cost), jax.hessian(jlr.cost)]
    each = (jax.jit(jax.vmap(f))(THETA, X, y, WEIGHTS, OFFSET) for f in functions)
    return [(np.asarray(a).T * WEIGHTS.sum(1)).T for a in each]


def test_the_kernels_arithmetic():
    @jax.jit
    def by_rows(data, theta):
        sums = [jnp.zeros(130)] * 13
        for row in data:
            sums = mosaic.add_row(jlr.logistic_loss, sums, list(row), list(theta))
        return jnp.stack(sums, axis=1)

    with jax.enable_x64(True):
        sums = np.asarray(by_rows(np.dstack([X, y, WEIGHTS, OFFSET]).transpose(1, 2, 0), THETA.T))
        value, gradient, hessian = expected()
    together = np.column_stack([gradient, hessian[:, *np.tril_indices(3)], value])
    np.testing.assert_allclose(sums[:, :10], together, rtol=1e-11)
    np.testing.assert_allclose(sums[1:, 10:], abs(X[1:]).max(1))


@needs_mosaic
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_whole_fit_with_the_kernel_lowers_for_cuda(dtype):
    start = pack_start(Start(1e-8, 12), 4)
    with jax.enable_x64(True):
        traced = fit_stack.trace(
            (X, y, None, None, None), start, 130, True, Method(), np.dtype(dtype), mosaic.sweeper
        )
        assert "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


@needs_mosaic
def test_the_kernel_gives_the_sums_of_j(request):
    # The interpreter calls back from XLA's threads, which do not inherit `jax.enable_x64`.
    jax.config.update("jax_enable_x64", True)
    request.addfinalizer(partial(jax.config.update, "jax_enable_x64", False))
    interpret = None
    if not mosaic.supports(jax.devices()[0], Method(), 3):
        module = pytest.importorskip("jax._src.pallas.mosaic_gpu.interpret.params")
        interpret = module.InterpretGPUParams()
    with jax.enable_x64(True):
        block = Block(Dense(jnp.asarray(X.mT)), *map(jnp.asarray, (y, WEIGHTS, OFFSET)))
        sweep = jax.jit(partial(mosaic.sweeper(Method(), block, interpret), exact=True))
        sums = jax.device_get(sweep(THETA.T))
        value, gradient, hessian = expected()
    np.testing.assert_allclose(sums.loss, value, rtol=1e-11)
    np.testing.assert_allclose(
        sums.derivatives, np.concatenate([hessian, gradient[:, None]], 1), rtol=1e-11
    )


@pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")
@pytest.mark.parametrize("switch", ["0", "1"], ids=["xla", "pallas"])
def test_batches_on_the_gpu_match_the_cpu(switch, monkeypatch):
    monkeypatch.setenv(KERNEL_SWITCH, switch)
    data = simulate(1, 1000, 80, 2)
    for on_gpu, on_cpu in zip(
        jlr.fit_many(*data, device="gpu"), jlr.fit_many(*data, device="cpu"), strict=True
    ):
        assert_same_fit(on_gpu, on_cpu)
