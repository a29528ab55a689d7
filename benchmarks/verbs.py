"""The statistical verbs, each against the loop that a user would otherwise write."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import jaxlogreg as jlr
from benchmarks import peers
from benchmarks.data import groups, reference, simulate, with_ones
from benchmarks.fits import Settings
from benchmarks.measure import OURS, Contest


def firth() -> Contest:
    X, y = simulate((2000, 60, 4))

    def loop() -> None:
        from firthmodels import FirthLogisticRegression

        for data in zip(X, y, strict=True):
            FirthLogisticRegression().fit(*data)

    entrants = {OURS: lambda: jlr.fit_many(X, y, firth=True).coef, "firthmodels loop": loop}
    return Contest("Firth, 2,000 fits of 60 × 4", entrants, None, 10)


def bootstrap() -> Contest:
    X, y = simulate((1000, 10))
    A = with_ones(X)

    def loop() -> list[np.ndarray]:
        resamples = np.random.default_rng(0).integers(1000, size=(2000, 1000))
        return [peers.statsmodels(A[rows], y[rows]) for rows in resamples]

    entrants = {OURS: lambda: jlr.bootstrap(X, y, 2000).conf_int(), "statsmodels loop": loop}
    return Contest("2,000 bootstraps of 1,000 × 10", entrants, None, 20)


def scan() -> Contest:
    X, y = simulate((2000, 8))
    A, candidates = (
        with_ones(X),
        np.random.default_rng(1).binomial(2, 0.3, (2000, 5000)).astype(float),
    )
    entrants = {
        OURS: lambda: jlr.scan(X, y, candidates, method="full").coef[None, :50],
        "statsmodels loop": lambda: np.array(
            [[peers.statsmodels(np.column_stack([A, g]), y)[-1] for g in candidates.T]]
        )[:, :50],
    }
    expected = np.array([reference(np.column_stack([X, g]), y)[-1] for g in candidates.T[:50]])
    return Contest(
        "full-fit scan of 5,000 candidates, 2,000 rows, 8 covariates", entrants, expected, 15
    )


def grouped() -> Contest:
    datasets = groups(2000, 30, 300, 3)
    X, y = map(np.concatenate, zip(*datasets, strict=True))
    site = np.arange(2000).repeat([len(labels) for _, labels in datasets])
    frame = (
        pd.DataFrame(X, columns=["a", "b", "c"])
        .assign(y=y, site=site)
        .sample(frac=1, random_state=0)
    )

    def loop() -> np.ndarray:
        arrays = (
            (part[["a", "b", "c"]].to_numpy(), part["y"].to_numpy())
            for _, part in frame.groupby("site")
        )
        return np.array([peers.statsmodels(with_ones(X), y) for X, y in arrays])

    entrants = {
        OURS: lambda: jlr.fit_groups("y ~ a + b + c", frame, by="site").coef,
        "groupby loop": loop,
    }
    return Contest(
        "fit_groups, 2,000 groups of 30–300 rows",
        entrants,
        np.array([reference(*data) for data in datasets[:50]]),
        30,
    )


def validation() -> Contest:
    X, y = simulate((20_000, 30))
    X = (X - X.mean(0)) / X.std(0)  # as a penalty needs, and as suits L-BFGS best
    strengths = np.logspace(-4, 4, 10)

    def theirs() -> None:
        from sklearn.linear_model import LogisticRegressionCV

        LogisticRegressionCV(Cs=strengths, cv=5, scoring="neg_log_loss").fit(X, y)

    def ours() -> None:
        jlr.fit(X, y, l2=jlr.cross_validate(X, y, 1 / (strengths * 16_000)).best_l2)

    return Contest(
        "cross_validate and refit, 20,000 × 30",
        {OURS: ours, "LogisticRegressionCV": theirs},
        None,
        3,
    )


def verbs(_: Settings) -> Iterator[Contest]:
    return (make() for make in (firth, bootstrap, scan, grouped, validation))
