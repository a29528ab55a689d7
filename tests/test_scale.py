"""Several devices, and data that are read in pieces."""

import re
import tracemalloc

import hard_cases
import jax
import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_fit, quiet, simulate

import jaxlogreg as jlr
from jaxlogreg.core.sums import Method
from jaxlogreg.kernels.devices import sharded_sums
from jaxlogreg.sources import on_device
from jaxlogreg.sources.sharded import Sharded

several_devices = pytest.mark.skipif(jax.device_count() < 2, reason="needs several devices")


def chunks(size, *arrays):
    return [
        tuple(None if a is None else a[first : first + size] for a in arrays)
        for first in range(0, len(arrays[0]), size)
    ]


def split_over_devices(*arrays):
    with jax.enable_x64(True):
        return jax.device_put(
            arrays,
            jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("data",)), jax.P("data")),
        )


@pytest.mark.parametrize("name", hard_cases.NAMES)
def test_hard_cases_on_every_path(name):
    case = hard_cases.read(name).sorted_by_label().padded()
    with quiet():
        expected = jlr.fit(*case[:4])
        fits = [
            jlr.fit_chunks(chunks(17, *case[:4])),
            jlr.fit(*case[:4], device=jax.devices()),
            jlr.fit_many(np.stack([case.X] * 2), *case[1:4], device=jax.devices()[-1])[1],
        ]
    for fit in fits:
        case.check(fit)
        assert_same_fit(fit, expected, 1e-8 if name == "raw_year_cubic" else 1e-9)


@several_devices
@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.1, "cov": "robust"}, {"history": True, "derivatives": "analytic"}]
)
def test_sharded_arrays_are_used_where_they_lie(options):
    X, y = simulate(0, 8400, 2)
    sharded = split_over_devices(X, y)
    fit = jlr.fit(*sharded, **options)
    assert_same_fit(fit, jlr.fit(X, y, **options), 1e-9)
    assert fit.about.device.endswith(f"× {jax.device_count()}")


@several_devices
def test_a_sweep_exchanges_only_sums():
    X, y = split_over_devices(*simulate(0, 8400, 2))
    source = Sharded.of(X, y, None, None, jax.devices())
    assert (
        source.data.X.addressable_data(1).unsafe_buffer_pointer()
        == X.addressable_data(1).unsafe_buffer_pointer()
    )
    with jax.enable_x64(True):
        program = (
            sharded_sums.lower(
                source.data, np.zeros(3), np.zeros(2), source.mesh, 1024, Method(), True
            )
            .compile()
            .as_text()
        )
    assert not re.search("all-gather|all-to-all|collective-permute", program)
    shapes = re.findall(
        r"f64\[([\d,]+)\]", " ".join(re.findall(r"= (.*) all-reduce(?:-start)?\(", program))
    )
    assert (
        sum(np.prod([int(size) for size in shape.split(",")]) for shape in shapes) == (3 + 1) ** 2
    )


@several_devices
@pytest.mark.parametrize("form", ["uneven", "sharded", "shared", "ragged", "tiled"])
def test_batches_split_among_devices(form, monkeypatch):
    X, y = simulate(1, 24, 30, 2)
    X[3, 0, 0] = np.nan
    if form == "tiled":
        monkeypatch.setattr(on_device, "capacity", lambda device: 1100)
    data = {
        "uneven": (X[:23], y[:23]),
        "shared": (X[0], y),
        "ragged": ([X[0], X[1, :9]], [y[0], y[1, :9]]),
    }.get(form, (X, y))
    with quiet():
        expected = jlr.fit_many(*data, device="cpu")
        fits = (
            jlr.fit_many(*split_over_devices(*data))
            if form == "sharded"
            else jlr.fit_many(*data, device=jax.devices()[:2])
        )
    for fit, each in zip(fits, expected, strict=True):
        assert_same_fit(fit, each)


@several_devices
@pytest.mark.parametrize(
    "option", [{"firth": True}, {"solver": "gradient_descent"}, {"cluster": np.arange(50) % 5}]
)
def test_options_that_a_path_cannot_serve(option):
    X, y = simulate(2, 50, 2)
    with pytest.raises(ValueError, match="cannot run on"):
        jlr.fit(X, y, device=jax.devices(), **option)
    with pytest.raises(ValueError, match="fit_chunks cannot serve"):
        jlr.fit_chunks([(X, y)], **option)


def test_a_memmap_is_not_loaded_whole(tmp_path):
    X, y = simulate(3, 4_000_000, 3)
    X, y = X[y.argsort()], np.sort(y)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = jlr.fit(X, y)
    jlr.fit(mapped, y)
    tracemalloc.start()
    fit = jlr.fit(mapped, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**26 < X.nbytes
    assert_same_fit(fit, expected, 1e-9)


def test_chunks_are_read_few_times():
    X, y = simulate(4, 900_000, 3)
    passes = []

    def source():
        passes.append(1)
        yield from chunks(70_000 + len(passes), X, y)

    assert_same_fit(jlr.fit_chunks(source), jlr.fit(X, y), 1e-9)
    assert len(passes) <= 5


def test_chunks_of_frames_with_text_labels():
    X, y = simulate(5, 200, 1)
    frame = pd.DataFrame(
        {"x": X[:, 0], "g": pd.Categorical(["a", "b"] * 100), "y": np.where(y, "yes", "No")}
    ).sort_values(["y", "g"])
    fit = jlr.fit_chunks(chunks(30, frame[["x", "g"]], frame.y))
    assert (fit.names, fit.about.outcome.labels) == (["intercept", "x", "g[T.b]"], ("No", "yes"))
    assert_same_fit(fit, jlr.fit("y ~ x + g", frame), 1e-9)


def test_sources_that_cannot_be_read_again():
    X, y = simulate(6, 200, 2)
    once, random = iter(chunks(50, X, y)), np.random.default_rng(0)
    sources = {
        "one-shot iterator": iter(chunks(50, X, y)),
        "200 rows, then 0": lambda: once,
        "other values": lambda: [(X, random.permutation(y))],
        "chunk 1, which starts at row 200: X has 1 columns": [(X, y), (X[:, :1], y)],
        "X is NaN in row 200": [(X, y), (X * np.nan, y)],
        "event=": [(X, 1 + 0 * y), (X, 1 + y)],
        "no rows": [],
    }
    for message, source in sources.items():
        with pytest.raises(ValueError, match=message):
            jlr.fit_chunks(source)
