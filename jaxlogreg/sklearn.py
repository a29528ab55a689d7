"""A scikit-learn classifier. It needs the `sklearn` extra."""

from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxlogreg.fitting import placement, single
from jaxlogreg.fitting.defaults import Request
from jaxlogreg.fitting.options import describe, read_options
from jaxlogreg.guards import alignment
from jaxlogreg.inputs import convert
from jaxlogreg.results.fits import Fit
from jaxlogreg.sources.coordinates import design_and_weights, movement

_CERTAIN = 20.0  # the least logit that `coef_` gives a separated row: 2e-9 from its label


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Binary logistic regression with scikit-learn's defaults, solved to full precision.

    `C` means what it does there: l2 = 1 / (C Σw), and `C=inf` is no penalty. After `fit`,
    `result_` is the `jaxlogreg.Fit`, with the status and standard errors. Predictions come
    from `coef_` and `intercept_`, which are always finite: a dropped column counts as zero, and
    separated data get a point far along the separating direction.
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: Any = None,
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        if not self.C > 0:
            raise ValueError(f"C must be positive, not {self.C!r}")
        _refuse_reordered(X, y, sample_weight)
        X, y = validate_data(self, X, y, dtype=[np.float64, np.float32])
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise ValueError(
                f"Only binary classification is supported. The type of the target is {kind}."
            )
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"two classes are needed, but y has one class: {self.classes_[0]!r}")
        weights = np.full(len(y), sample_weight) if np.isscalar(sample_weight) else sample_weight
        weights = convert.per_row("sample_weight", weights, len(y))
        if self.class_weight is not None:
            each = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = each[labels] * (1 if weights is None else weights)
        total = len(y) if weights is None else float(weights.sum(dtype=float))
        l2 = 1 / (self.C * total) if total > 0 else 0.0
        data = convert.dataset(X, labels, weights, intercept=self.fit_intercept)
        asked = Request(l2=l2, tol=self.tol, max_iter=self.max_iter)
        options, penalty, _ = read_options(data.about, asked)
        source, device = placement.one_source(data, options, [], chosen=False)
        about = describe(data.about, options, device, weights is not None)
        features = getattr(self, "feature_names_in_", about.features)
        about = about._replace(
            names=(*about.names[: about.intercept], *features),
            outcome=about.outcome._replace(labels=tuple(self.classes_.tolist())),
            call=about.call._replace(allows_firth=False, estimator=True),
        )
        self.result_ = single.fit_source(source, options, penalty, None, about)
        coef = _finite_coefficients(self.result_, data)
        self.intercept_ = coef[:1] if self.fit_intercept else np.zeros(1)
        self.coef_ = coef[None, int(self.fit_intercept) :]
        self.n_iter_ = np.array([self.result_.n_iter])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        return X @ self.coef_[0] + self.intercept_[0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        _refuse_reordered(X, y, sample_weight)
        return super().score(X, y, sample_weight)

    def predict_proba(self, X: Any) -> np.ndarray:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> np.ndarray:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _refuse_reordered(X: Any, y: Any, sample_weight: Any) -> None:
    """scikit-learn matches rows by position, and its scripts often renumber X alone.

    So only the same labels in another order are refused: that alone can be read in two ways.
    """
    given = {"X": X, "y": y, "sample_weight": sample_weight}
    labels = {name: alignment.row_labels(value) for name, value in given.items()}
    labelled = [(name, index) for name, index in labels.items() if index is not None]
    for (first, a), (second, b) in combinations(labelled, 2):
        if not a.equals(b) and a.symmetric_difference(b, sort=False).empty:
            alignment.check_labels({first: a, second: b})


def _finite_coefficients(fit: Fit, data: convert.Dataset) -> np.ndarray:
    """The finite part, plus enough of any separating direction to make its rows certain."""
    out, distance = fit.estimates, 0.0
    for rows in data.rows().parts(2**14) if out.direction.any() else ():
        columns, weights = design_and_weights(rows, fit.about.intercept)
        moves = movement(out.direction[:, None], columns)[0, 0]
        moved = (moves != 0) & (weights[0] > 0)
        margins = np.sign(moves) * (out.finite_part[0] @ columns[0])
        distance = ((_CERTAIN - margins[moved]) / abs(moves[moved])).max(initial=distance)
    return out.finite_part[0] + distance * out.direction[0]
