"""Calls that must return. Each runs in a process of its own, under a watchdog."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from oracles import glm, simulate

import jaxlogreg as jlr
from jaxlogreg.core import directions
from jaxlogreg.core.sums import Block, Method, block_sums
from jaxlogreg.designs.dense import Dense
from jaxlogreg.model.penalties import FIRTH
from jaxlogreg.runtime import compiling

WATCHDOG_SECONDS = 600
HEAD = """
import warnings, numpy as np, jaxlogreg as jlr
from scipy.special import expit
warnings.simplefilter("ignore")
random = np.random.default_rng(0)

def data(*shape):
    X = random.normal(size=shape)
    return X, 1.0 * (random.logistic(size=shape[:-1]) < X[..., 0] / 2)

def check(fit, X, y, firth=False):
    "The score equations, by hand."
    A = np.c_[np.ones(len(y)), X]
    h = expit(A @ fit.coef)
    leverage = (np.linalg.qr(A * np.sqrt(h * (1 - h))[:, None])[0] ** 2).sum(1) if firth else 0
    assert fit.status == 0 and abs((y - h + leverage * (0.5 - h)) @ A).max() < 1e-7, X.shape
"""


def start(source, **options):
    """With XLA's thread pool as small as users have it: one device, not the tests' four."""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1"}
    words = [sys.executable, "-c", HEAD + source]
    return subprocess.Popen(words, env=environment, cwd=Path(__file__).parent.parent, **options)


def run(source):
    with start(source) as child:
        try:
            assert child.wait(WATCHDOG_SECONDS) == 0
        finally:
            child.kill()


@pytest.mark.parametrize(
    "widths",
    [
        # Unrolled logits, float32 steering, halved products, LAPACK, shared designs, tiles of one.
        (8, 9, 16, 17, 95, 96),
        (128, 129, 130, 253, 254),
    ],
    ids=str,
)
def test_batches_on_each_side_of_every_width(widths):
    run(f"""
for d in {widths}:
    X, y = data(6, 4 * d + 100, d - 1)
    check(jlr.fit_many(X, y)[5], X[5], y[5])
    outcomes = random.permuted(np.tile(y[0], (20, 1)), axis=1)
    check(jlr.fit_many(X[0], outcomes)[19], X[0], outcomes[19])
""")


def test_each_side_of_every_length():
    run("""
# Threads, narrow tiles, tight padding and block lengths, for batches; then windows and samples.
for size, n in (2, 4095), (2, 4097), (128, 64), (129, 64), (195, 1024), (196, 1024), (196, 1025):
    X, y = data(size, n, 2)
    check(jlr.fit_many(X, y)[-1], X[-1], y[-1])
narrow = [(n, 2) for n in (4096, 4097, 173_738, 173_739)]
for n, p in *narrow, (2**18 + 1, 16), (15_000, 62), (15_000, 63):
    X, y = data(n, p)
    check(jlr.fit(X, y), X, y)
for p in 999, 1000:
    assert jlr.fit(*data(60, p), l2=1.0).status == 0
""")


def test_firth_batches_and_each_side_of_one_call_a_step():
    run("""
for size, n, p in (24, 200, 59), (2, 1600, 59), (2, 1700, 59):
    X, y = data(size, n, p)
    check(jlr.fit_many(X, y, firth=True)[-1], X[-1], y[-1], firth=True)
""")


def test_thousands_of_small_separated_fits():
    run("""
x = random.normal(size=(4000, 24, 1))
pair = np.broadcast_to(np.arange(24)[:, None] // 2 == np.arange(1, 12), (4000, 24, 11))
y = random.logistic(size=(4000, 24)) < 2 * x[..., 0]
alike = (y[:, ::2] == y[:, 1::2]).any(1)  # such a pair has one outcome, so it is separated
assert (jlr.fit_many(np.concatenate([x, pair], 2), y).status[alike] == jlr.Status.SEPARATED).all()
""")


def test_verbs_and_core_from_many_threads_at_150_columns():
    run("""
import jax
from concurrent.futures import ThreadPoolExecutor
X, y = data(1000, 150)
stack = data(16, 400, 60)
calls = [
    lambda: jlr.cross_validate(X, y, [0.1, 1.0]).status,
    lambda: jlr.bootstrap(X, y, 12).status,
    lambda: jlr.permutation_test(X, y, 12).status,
    lambda: jlr.scan(X, y, random.normal(size=(1000, 12))).status,
    lambda: jax.vmap(jlr.core.fit)(*stack).status,
]
with ThreadPoolExecutor(10) as pool:
    assert not any(np.any(status) for status in pool.map(lambda call: call(), 2 * calls))
""")


def firth_sums(X):
    ones = np.ones(X[:, 0].shape)
    block = Block(Dense(X), ones, ones, 0 * ones)
    return block_sums(Method(penalty=FIRTH), block, 0 * X[..., 0].T)


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda H: directions.Cholesky().direction(H, H[0]), (130, 130, 4)),
        (lambda H: directions.AbsoluteEigenvalues().direction(H, H[0]), (5, 5, 4)),
        (lambda H: directions.LU().direction(H, H[0]), (5, 5, 4)),
        (firth_sums, (4, 130, 200)),
        (jax.vmap(jax.grad(lambda X: jlr.core.fit(X, X[:, 0] > 0).coef[0])), (4, 20, 3)),
        (jax.vmap(jax.jacfwd(lambda a: jlr.core.newton(lambda x: a @ x**2, a).coef)), (4, 3)),
    ],
)
def test_no_lapack_call_is_batched(function, shape):
    """This holds on any number of cores, where a deadlock would show only on a few."""
    text = jax.jit(function).lower(np.ones(shape, np.float32)).as_text()
    operands = re.findall(r"custom_call @lapack_.*: \(tensor<([\dx]*)xf32>", text)
    assert operands
    assert {each.count("x") for each in operands} == {1}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    ("before", "fits"),
    [
        ("import jax; jlr.fit", True),
        ("jlr.fit(X, y)", False),
        ("import jax; jax.numpy.ones(2)", False),
    ],
)
def test_a_forked_child_fits_or_says_to_use_spawn(before, fits):
    run(f"""
import multiprocessing
X, y = data(80, 2)
{before}
with multiprocessing.get_context("fork").Pool(1) as pool:
    try:
        check(pool.apply(jlr.fit, (X, y)), X, y)
    except RuntimeError as error:
        assert "spawn" in str(error) and not {fits}
    else:
        assert {fits}
""")


DESCENT = 'solver="gradient_descent", learning_rate=1e-4, max_iter=2 * 10**9'


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(
    "call",
    [
        f"jlr.fit(*data(20_000, 20), {DESCENT})",
        f"jlr.fit_many(*data(200, 1000, 20), {DESCENT})",
    ],
    ids=["one fit", "worker threads"],
)
def test_a_call_that_would_take_days_stops_on_ctrl_c(call):
    source = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
jlr.fit
print(flush=True)
{call}
"""
    with start(source, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(5)
            child.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in child.communicate(timeout=60)[1]
        finally:
            child.kill()


def test_an_option_that_xla_has_dropped_is_left_out():
    doubled = compiling.jit_for_cpu(lambda x: 2 * x, xla_cpu_an_option_long_gone=True)
    assert doubled(np.int32(4)) == 8


def test_fits_under_a_mesh_and_on_its_arrays():
    X, y = simulate(0, 8, 48, 2)
    X, mesh = X.astype(np.float32), jax.make_mesh((4,), ("x",))
    expected = glm(X[0].astype(float), y[0]).params

    def split(values):
        return jax.device_put(values, jax.NamedSharding(mesh, jax.P("x")))

    with jax.set_mesh(mesh):
        fits = [
            jlr.fit(X[0], y[0]),
            jlr.fit(split(X[0]), split(y[0][:, None])),
            jlr.fit_many(X, y)[0],
            jlr.fit_many(split(X), split(y))[0],
            jlr.fit_many(split(X[0]), split(y))[0],
        ]
    np.testing.assert_allclose([fit.coef for fit in fits], [expected] * 5, rtol=1e-9)
