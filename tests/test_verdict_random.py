"""Verdicts on random designs (small, wide and categorical), held to a linear program."""

import numpy as np
import pandas as pd
import pytest
from oracles import (
    assert_same_fit,
    independent,
    limit,
    linear_program,
    quiet,
    small_dataset,
    with_ones,
)
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

import jaxlogreg as jlr
from jaxlogreg import Status

VERDICTS = {Status.CONVERGED, Status.RANK_DEFICIENT, Status.SEPARATED}


@pytest.fixture(autouse=True, scope="module")
def _one_blas_thread():
    """On busy cores, threads make these small factorisations many times slower."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.mark.parametrize(("p", "offsets"), [(1, 0), (2, 0), (3, 0), (2, 20)])
def test_verdicts_agree_with_a_linear_program(p, offsets):
    random = np.random.default_rng(p)
    datasets = [small_dataset(random, random.integers(2, 12 * p + 8), p) for _ in range(300)]
    units = 10.0 ** random.integers(-9, 10, (300, p))
    with quiet():
        fits = jlr.fit_many(
            [X * u for (X, _), u in zip(datasets, units, strict=True)],
            [y for _, y in datasets],
            offset=[offsets * random.normal(size=len(y)) for _, y in datasets] if offsets else None,
        )
    assert (fits.status == Status.NOT_CONVERGED).sum() <= (6 if offsets else 2)
    for fit, (X, y), unit in zip(fits, datasets, units, strict=True):
        if fit.status != Status.NOT_CONVERGED:
            status, separated, finite = linear_program(with_ones(X), y)
            assert fit.status == status
            np.testing.assert_array_equal(np.isfinite(fit.coef), finite)
            logits = fit.predict_logit(X * unit, 0)
            np.testing.assert_array_equal(np.isinf(logits), separated)
            np.testing.assert_array_equal(logits[separated] > 0, y[separated])
            check_signs(fit, with_ones(X), y, separated)


def check_signs(fit, A, y, separated):
    """No direction that separates may give an infinite coefficient the other sign."""
    kept = independent(A)
    A, coef = A[:, kept], fit.coef[kept]
    margins = ((2 * y - 1)[:, None] * A)[separated]
    for j in np.flatnonzero(np.isinf(coef)):
        bounds = [(None, None)] * len(coef)
        bounds[j] = (None, 0) if coef[j] > 0 else (0, None)
        other = linprog(
            0 * A[0], -margins, -np.ones(len(margins)), A[~separated], 0 * y[~separated], bounds
        )
        assert other.status == 2


def check(fit, expected, X, rows=None):
    """`X` is the design, and `rows` the same as the fit takes them, if that is a frame."""
    assert_same_fit(fit, expected, status=expected.status)
    assert fit.rank == len(independent(with_ones(X)))
    logits = fit.predict_logit(X if rows is None else rows)
    np.testing.assert_allclose(logits, expected.logits, rtol=1e-8, atol=1e-8)


def wide_dataset(random, n, p, kind):
    """Labels by coin: separated up to p + 1 rows, about half the time at 2p, and seldom beyond."""
    X, y = random.normal(size=(n, p)).round(2), 1.0 * (random.random(n) < 0.5)
    few = max(n // 8, 1)
    if kind == "sparse":
        X = 1.0 * (random.random((n, p)) < 0.1)
    elif kind == "tied rows":
        X[:few], y[:few] = X[-few:], 1 - y[-few:]
    elif kind == "proportions":
        y[:few] = 0.5
    elif kind == "redundant":
        X[:, p // 2] = X[:, 0] - X[:, 1]
    elif kind == "pure column":
        X[:, -1] = (np.arange(n) < 8) & (y == y[0])
    return X, y


KINDS = ["plain", "sparse", "tied rows", "proportions", "redundant", "pure column"]


# Past 128 columns, the Newton step is solved in another way.
@pytest.mark.parametrize(("p", "of_each_size"), [(20, 6), (140, 1), (156, 1)])
def test_wide_designs(p, of_each_size):
    random = np.random.default_rng(p)
    sizes = np.repeat([p // 2, p, p + 1, p + 2, 3 * p // 2, 2 * p], of_each_size)
    plan = [*zip(sizes, np.resize(random.permutation(KINDS), len(sizes)), strict=True)]
    plan += [(3 * p, kind) for kind in ("plain", "redundant", "pure column")]
    datasets = [wide_dataset(random, n, p, kind) for n, kind in plan]
    with quiet():
        fits = jlr.fit_many(*map(list, zip(*datasets, strict=True)))
        for among_many, (X, y) in zip(fits, datasets, strict=True):
            expected = limit(X, y)
            check(among_many, expected, X)
            check(jlr.fit(X, y), expected, X)
    assert set(fits.status) == VERDICTS


@pytest.mark.parametrize("p", [20, 140])
def test_outcomes_that_share_a_wide_design(p):
    """Up to 128 columns, a shared design has a sweep of its own."""
    random = np.random.default_rng(p)
    X = random.normal(size=(5 * p // 2, p)).round(2)
    X[:, -1] = np.arange(len(X)) < 3
    labels = 1.0 * (random.logistic(size=(6, len(X))) < np.c_[[0, 0, 0, 0, 1, 9]] * X[:, 0])
    labels[:2, :3] = [0, 1, 1], [1, 1, 1]
    with quiet():
        fits = jlr.fit_many(X, labels)
    for fit, y in zip(fits, labels, strict=True):
        check(fit, limit(X, y), X)
    assert set(fits.status) == {Status.CONVERGED, Status.SEPARATED}


def categorical_dataset(random, counts, kind):
    """A number x, and categories with these counts of levels. Some levels are rare."""
    cells = np.indices(counts).reshape(len(counts), -1).T
    n = len(cells) * (1 if kind == "few rows" else 2)
    shares = [random.permutation(1 / np.arange(1, count + 1)) for count in counts]
    drawn = np.column_stack([random.choice(len(s), n, p=s / s.sum()) for s in shares])
    if kind in ("empty cells", "empty and pure cells"):
        codes = np.r_[np.arange(max(counts))[:, None] % counts, drawn]  # each level still occurs
    elif kind == "no reference level":
        codes = cells[cells[:, 0] > 0].repeat(2, 0)
    else:
        codes = drawn if kind == "few rows" else np.r_[cells, drawn]
    frame = pd.DataFrame({"x": random.normal(size=len(codes)).round(2)})
    z = frame.x / 2
    for name, count, column in zip("gh", counts, codes.T, strict=False):
        frame[name] = [f"{name}{code:03}" for code in column]
        z = z + 1.5 * random.normal(size=count)[column]
    frame["y"] = 1.0 * (random.logistic(size=len(z)) < z)
    if kind in ("no pure cell", "pure reference", "empty cells", "no reference level"):
        twins = frame.groupby(list("gh"[: len(counts)])).head(1)
        frame = pd.concat([frame, twins.assign(y=1 - twins.y)], ignore_index=True)
    if kind == "pure reference":
        frame.loc[frame.g == "g000", "y"] = 1.0
    return frame


EVERY_LEVEL = [
    "no pure cell",
    "pure reference",
    "pure cells",
    "empty cells",
    "empty and pure cells",
]
LACKING_LEVELS = ["no reference level", "few rows"]


def design(frame, names):
    """The columns that names such as "x", "g[T.g001]" and "x:g[T.g001]" stand for."""

    def column(factor):
        name, _, level = factor.removesuffix("]").partition("[T.")
        return np.asarray(frame[name] == level if level else frame[name], float)

    return np.column_stack([np.prod([*map(column, name.split(":"))], 0) for name in names[1:]])


# Each model has 20 columns or 156, so that it shares its compilations with the wide designs.
@pytest.mark.parametrize(
    ("formula", "counts", "of_each_kind"),
    [
        ("y ~ x + g", (20,), 3),
        ("y ~ x + g + h", (17, 4), 3),
        ("y ~ x + g * h", (5, 4), 3),
        ("y ~ x * g + h", (9, 4), 3),
        ("y ~ x + g", (156,), 1),
        ("y ~ x + g * h", (13, 12), 1),
    ],
    ids=str,
)
def test_categorical_designs(formula, counts, of_each_kind):
    random = np.random.default_rng(counts)
    kinds = (EVERY_LEVEL + LACKING_LEVELS) * of_each_kind
    frames = [categorical_dataset(random, counts, kind) for kind in kinds]
    data = pd.concat([frame.assign(group=k) for k, frame in enumerate(frames)], ignore_index=True)
    with quiet():
        fits = jlr.fit_groups(formula, data, "group")
        assert len(fits.names) - 1 in (20, 156)
        for of_group, frame, kind in zip(fits, frames, kinds, strict=True):
            X = design(frame, fits.names)
            expected = limit(X, frame.y.to_numpy(), levels=True)
            check(of_group, expected, X, frame)
            if kind in EVERY_LEVEL:
                check(jlr.fit(formula, frame), expected, X, frame)
    assert set(fits.status) == VERDICTS
