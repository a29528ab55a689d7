"""The two classic exercises, a faulty Hessian, and a large batch."""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

import jaxlogreg as jlr
from jaxlogreg import datasets, plots
from jaxlogreg.cli.outputs import picture
from jaxlogreg.output.text import printable
from jaxlogreg.results import summary

IRIS_DESCENT: dict[str, Any] = {
    "solver": "gradient_descent",
    "learning_rate": 0.01,
    "max_iter": 600,
    "init": [0, 0.5, 0.5],
}

_SPLITS, _BATCH = 200, 10_000


def run(out: Path, course_data: Path | None = None) -> None:
    """Print the results, and save the plots in `out`."""
    X, y = datasets.admissions(course_data)
    origin = "80 simulated students" if course_data is None else "the course's students"
    out.mkdir(parents=True, exist_ok=True)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jlr.FitWarning)  # the statuses are printed instead
        newton = _admissions(X, y, origin, out)
        _faulty_hessian(X, y, newton, origin, out)
        _iris(out)
        _batch()
    print(f"\nThe plots are in {printable(out)}")


def refused(fit: jlr.Fit) -> float:
    """The percentage chance of refusal for scores of 20 and 80."""
    return 100 * (1 - fit.predict_proba([[20, 80]])[0])


def _admissions(X: np.ndarray, y: np.ndarray, origin: str, out: Path) -> jlr.Fit:
    print(f"Admissions by Newton's method ({origin})")
    fit = jlr.fit(X, y, history=True)
    assert fit.history is not None
    flat = np.argmax(fit.history.cost - fit.cost < 1e-12)
    steps = f"{fit.status} after {fit.n_iter} steps"
    print(f"  {steps}; J is within 1e-12 of {fit.cost:.12f} after {flat}")
    print(f"  theta = {np.array2string(fit.coef, precision=6)}")
    print(f"  P(refused | scores 20, 80) = {refused(fit):.2f} %")
    print("  largest relative difference from the autodiff coefficients:")
    others: dict[str, dict[str, Any]] = {
        "jax.hessian of all of J": {"derivatives": "full"},
        "hand-derived formulas": {"derivatives": "analytic"},
        "gradient descent": {"solver": "gradient_descent"},
    }
    for name, options in others.items():
        other = jlr.fit(X, y, **options)
        difference = abs(other.coef / fit.coef - 1).max()
        print(f"    {name:24} {difference:.0e} after {other.n_iter} steps")
    with picture(out / "admissions_boundary.png", title=f"Admissions ({origin})") as ax:
        plots.decision_boundary(fit, X, y, ax, labels=["exam 1", "exam 2"])
    with picture(out / "admissions_cost.png", title=f"Newton's method ({origin})") as ax:
        plots.cost_history(fit, ax)
    return fit


def gradient(theta: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return X.T @ (expit(X @ theta) - y) / len(y)


def faulty_hessian(theta: np.ndarray, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A published mistake: the first row's weight stands in for every row's."""
    h = expit(X[0] @ theta)
    return X.T @ X * h * (1 - h) / len(y)


def _faulty_hessian(X: np.ndarray, y: np.ndarray, newton: jlr.Fit, origin: str, out: Path) -> None:
    print(f"\nA faulty hand-written Hessian ({origin})")
    report = jlr.check_derivatives(
        jlr.add_intercept(X), y, gradient=gradient, hessian=faulty_hessian
    )
    print("\n".join(f"  {line}".rstrip() for line in str(report).splitlines()))
    faulty = jlr.fit(
        X, y, derivatives=(gradient, faulty_hessian), line_search=False, max_iter=10, history=True
    )
    print(
        f"  Ten full steps with it give P(refused) = {refused(faulty):.5f} %, and the status"
        f" {faulty.status}"
    )
    with picture(out / "faulty_hessian.png", title=f"Newton's path ({origin})") as ax:
        plots.cost_history({"autodiff": newton, "faulty Hessian": faulty}, ax)


def training_masks(y: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """Stratified 70:30 splits, one a row."""
    masks = np.zeros((count, len(y)), bool)
    random = np.random.default_rng(seed)
    for rows in (y == 0, y == 1):
        training = np.arange(rows.sum()) < round(0.7 * rows.sum())
        masks[:, rows] = random.permuted(np.tile(training, (count, 1)), axis=1)
    return masks


def split_accuracies(X: np.ndarray, y: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Each split's test accuracy, from one batched call with the masks as weights."""
    right = jlr.fit_many(X, y, masks, **IRIS_DESCENT).predict(X) == y
    return right.mean(1, where=~masks)


def _iris(out: Path) -> None:
    print("\nIris by gradient descent (setosa = 1, versicolor = 0; 600 steps of 0.01)")
    X, y = datasets.iris()
    masks = training_masks(y, _SPLITS)
    train, test = masks[0], ~masks[0]
    fit = jlr.fit(X[train], y[train], history=True, **IRIS_DESCENT)
    counts = np.bincount(2 * y[test].astype(int) + fit.predict(X[test]), minlength=4).reshape(2, 2)
    print(f"  theta = {np.array2string(fit.coef, precision=6)}, J = {fit.cost:.6f}")
    print("  confusion matrix    predicted 0  predicted 1")
    for label, (zeros, ones) in enumerate(counts):
        print(f"            true {label}    {zeros:11}  {ones:11}")
    print(f"  test accuracy on this 70:30 split: {counts.trace() / counts.sum():.1%}")
    accuracy = split_accuracies(X, y, masks)
    extremes = f"{accuracy.min():.1%} to {accuracy.max():.1%}"
    print(f"  over {_SPLITS} splits: mean {accuracy.mean():.1%}, range {extremes}")
    status = jlr.fit(X, y).status
    firth = np.array2string(jlr.fit(X, y, firth=True).coef, precision=3)
    print(f"  J has no minimum here: Newton says {status}, and Firth's fit is {firth}")
    labels = ["petal length (cm)", "petal width (cm)"]
    with picture(out / "iris_descent.png", title="The boundary during descent") as ax:
        plots.boundary_path(fit, X[train], y[train], ax, labels=labels)
    with picture(out / "iris_cost.png", title="Gradient descent on iris") as ax:
        plots.cost_history(fit, ax)
    with picture(out / "iris_confusion.png", title="Iris test rows") as ax:
        plots.confusion_matrix(fit, X[test], y[test], ax)


def _batch() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(_BATCH, 80, 2))
    y = random.logistic(size=(_BATCH, 80)) < X @ [1, -0.5]
    seconds = []
    for _ in range(2):
        began = time.perf_counter()
        fits = jlr.fit_many(X, y)
        seconds.append(time.perf_counter() - began)
    statuses, (first, second) = summary.counts(fits.status), seconds
    print(f"\n{_BATCH:,} fits of 80 simulated rows on {fits.about.device}: {statuses}")
    print(f"  {second * 1e3:.0f} ms, after a first call of {first:.2f} s that includes compilation")
