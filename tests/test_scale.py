"""Several devices, and data that are read in pieces."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import hard_cases
import jax
import numpy as np
import pandas as pd
import pytest
from oracles import assert_same_fit, limit, newton, quiet, simulate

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
        assert_same_fit(fit, expected, 1e-8 if name == "raw_year_cubic" else 1e-9, case.status)


@several_devices
@pytest.mark.parametrize(
    "options", [{}, {"l2": 0.1, "cov": "robust"}, {"history": True, "derivatives": "analytic"}]
)
def test_sharded_arrays_are_used_where_they_lie(options):
    X, y = simulate(0, 8400, 2)
    sharded = split_over_devices(X, y)
    fit = jlr.fit(*sharded, **options)
    expected = newton(X, y, l2=options.get("l2", 0), cov=options.get("cov"))
    assert_same_fit(fit, expected, 1e-9)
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
        fits = (
            jlr.fit_many(*split_over_devices(*data))
            if form == "sharded"
            else jlr.fit_many(*data, device=jax.devices()[:2])
        )
    designs = [data[0]] * len(y) if form == "shared" else data[0]
    for fit, design, labels in zip(fits, designs, data[1], strict=True):
        if np.isnan(design).any():
            assert fit.status == jlr.Status.INVALID
            assert np.isnan([*fit.coef, *fit.stderr, fit.loglik]).all()
        else:
            expected = limit(design, labels)
            assert_same_fit(fit, expected, status=expected.status)
    assert fits.about.device.endswith(f"× {jax.device_count() if form == 'sharded' else 2}")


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


def reports_peak_memory():
    status = Path("/proc/self/status")
    return status.exists() and "VmHWM" in status.read_text()


@pytest.mark.skipif(not reports_peak_memory(), reason="needs Linux's count of resident memory")
def test_a_memmap_is_not_loaded_whole(tmp_path):
    (X, y), repeats = simulate(3, 2500, 20), 1600
    np.save(tmp_path / "y.npy", np.tile(y, repeats))
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", float, (repeats * 2500, 20))
    mapped.reshape(repeats, *X.shape)[:] = X
    del mapped
    command = [sys.executable, Path(__file__).with_name("memmap_worker.py"), tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    for name in ("X.npy", "y.npy"):
        (tmp_path / name).unlink()
    assert done.returncode == 0, done.stderr
    fit, to_fit, to_read = pickle.loads((tmp_path / "results").read_bytes())
    size = repeats * X.nbytes
    assert to_read > 0.8 * size, "the measure does not see mapped pages"
    assert to_fit < 0.6 * size  # the buffers and the sample take about a third
    assert_same_fit(fit, newton(X, y, np.full(2500, repeats)), 1e-9)


def test_chunks_are_read_few_times():
    X, y = simulate(4, 900_000, 3)
    passes = []

    def source():
        passes.append(1)
        yield from chunks(70_000 + len(passes), X, y)

    assert_same_fit(jlr.fit_chunks(source), newton(X, y), 1e-9)
    assert len(passes) <= 5


def test_chunks_of_frames_with_text_labels():
    X, y = simulate(5, 200, 1)
    frame = pd.DataFrame(
        {"x": X[:, 0], "g": pd.Categorical(["a", "b"] * 100), "y": np.where(y, "yes", "No")}
    ).sort_values(["y", "g"])
    fit = jlr.fit_chunks(chunks(30, frame[["x", "g"]], frame.y))
    assert (fit.names, fit.about.outcome.labels) == (["intercept", "x", "g[T.b]"], ("No", "yes"))
    assert_same_fit(fit, newton(np.c_[X, np.arange(200) % 2], y), 1e-9)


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


@pytest.mark.parametrize(("origin", "spread"), [(0, 1), (2020, 3), (1.7e12, 6e4)])
def test_a_small_change_between_passes_is_seen_in_any_units(origin, spread):
    X, y = simulate(7, 50_000, 2)
    X = origin + spread * X
    changed = X.copy()
    changed[30_000, 1] += 1e-5 * spread
    passes = iter([X])
    with pytest.raises(ValueError, match="other values"):
        jlr.fit_chunks(lambda: chunks(7000, next(passes, changed), y))

    random = np.random.default_rng(0)

    def shuffled():
        order = random.permutation(len(y))
        return chunks(random.integers(300, 30_000), X[order], y[order])

    assert_same_fit(jlr.fit_chunks(shuffled), jlr.fit(X, y), 1e-7)
