"""A scikit-learn classifier. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, log_expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxlogreg import inputs, single


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Binary logistic regression with scikit-learn's defaults, solved to full precision.

    `C` means what it does there: l2 = 1 / (C Σw), and `C=inf` is no penalty. After `fit`,
    `result_` is the `jaxlogreg.Fit`, with the status and standard errors. In `coef_`, a dropped
    column counts as zero, and a separated one is ±inf or NaN.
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
        weights = inputs.per_row("sample_weight", weights, len(y))
        if self.class_weight is not None:
            each = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y, sample_weight=weights
            )
            weights = each[labels] * (1 if weights is None else weights)
        total = len(y) if weights is None else float(weights.sum(dtype=float))
        l2 = 1 / (self.C * total) if total > 0 else 0.0
        self.result_ = single.fit(
            X,
            labels,
            weights,
            intercept=self.fit_intercept,
            l2=l2,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        about = self.result_.about
        if hasattr(self, "feature_names_in_"):
            about = about._replace(
                names=about.names[: about.intercept] + tuple(self.feature_names_in_)
            )
        self.result_.about = about._replace(
            outcome=about.outcome._replace(labels=tuple(self.classes_.tolist()))
        )
        coef = np.where(self.result_.estimates.aliased[0] > 0, 0, self.result_.coef)
        self.intercept_ = coef[:1] if self.fit_intercept else np.zeros(1)
        self.coef_ = coef[None, int(self.fit_intercept) :]
        self.n_iter_ = np.array([self.result_.n_iter])
        return self

    def decision_function(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.result_.predict_logit(
            validate_data(self, X, reset=False, dtype=[np.float64, np.float32])
        )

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
