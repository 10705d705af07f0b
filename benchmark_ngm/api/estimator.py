"""scikit-learn's LogisticRegression, solved by ARNGM tuned."""

import math
import warnings
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from benchmark_ngm.api import inputs
from benchmark_ngm.api.running import Budget, Run
from benchmark_ngm.backends import Floats
from benchmark_ngm.errors import InputError, as_count, as_number
from benchmark_ngm.methods.arngm import Options, arngm
from benchmark_ngm.problem import Form, Problem
from benchmark_ngm.problem.linear import Linear
from benchmark_ngm.problem.losses import Logistic, Softmax
from benchmark_ngm.threads import blas_threads

_PLAIN = (np.ndarray, sparse.csr_matrix, sparse.csr_array)


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """ℓ2-regularized logistic regression, multinomial for more than two classes.

    The parameters, attributes and solution are scikit-learn's. `tol` bounds the norm of the mean
    objective's gradient, and `device` is "cpu" or "cuda".
    """

    def __init__(
        self,
        C: float = 1.0,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        warm_start: bool = False,
        device: str = "cpu",
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        C = math.inf if math.inf == self.C else as_number("C", self.C)
        max_iter = as_count("max_iter", self.max_iter)
        budget = Budget(as_number("tol", self.tol, zero=True), max_iter=max_iter)
        for name in ("fit_intercept", "warm_start"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise InputError(
                    f"{name}={getattr(self, name)!r} is not valid. Give True or False."
                )
        # scikit-learn's checks outlast a small fit, and plain arrays need only our own.
        plain = type(X) in _PLAIN and X.dtype == np.float64 and len(X.shape) == 2 and all(X.shape)
        plain = plain and type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind != "c"
        if plain:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_, labels = X.shape[1], y
        else:
            X, labels = validate_data(self, X, y, accept_sparse=True, ensure_all_finite=False)
        X = inputs.as_matrix(X)
        if labels.dtype.kind == "O" or (
            labels.dtype.kind == "f" and (np.rint(labels) != labels).any()
        ):
            check_classification_targets(labels)
        classes, y = inputs.as_classes(labels)
        weights = self._weights(sample_weight, labels, classes, y)

        outputs = 1 if len(classes) == 2 else len(classes)
        loss, intercept = Logistic() if outputs == 1 else Softmax(), bool(self.fit_intercept)
        form = Form(loss, fit_intercept=intercept, outputs=outputs)
        nu = 1 / (C * (len(y) if weights is None else weights.sum()))
        backend, start = inputs.backend_on(self.device, X, y), self._start(outputs, X.shape[1])
        model = Linear(backend, outputs, intercept, None if start is None else backend.send(start))
        problem = Problem(backend, nu, form, weights, model)
        with blas_threads():
            run = Run(problem, budget, X, y, weights)
            reason = run.follow(arngm(problem, Options(), np.random.default_rng(0)))
            theta = backend.to_numpy(run.last.theta).reshape(-1, outputs)

        self.classes_, self.coef_ = classes, np.ascontiguousarray(theta[: X.shape[1]].T)
        self.intercept_ = theta[-1].copy() if intercept else np.zeros(outputs)
        if outputs > 1:  # Softmax ignores their mean.
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_ = np.array([run.history[-1].iteration], np.int32)
        if reason != "converged":
            advice = "Raise max_iter or tol." if reason == "max_iter" else "Lower C, or raise tol."
            warnings.warn(
                f"ARNGM did not converge ({reason}): after {self.n_iter_[0]} iterations the "
                f"gradient's norm is {run.history[-1].grad_norm:.1e}, above tol={self.tol}. "
                + advice,
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _weights(self, given: Any, labels: Any, classes: Any, y: Floats) -> Floats | None:
        weights = inputs.as_weights(given, len(y))
        if self.class_weight is None:
            return weights
        places = np.maximum(y, 0).astype(np.intp)
        if self.class_weight == "balanced":
            totals = np.bincount(places, weights)
            each = totals.sum() / len(classes) / np.where(totals > 0, totals, np.inf)
        else:
            each = compute_class_weight(self.class_weight, classes=classes, y=labels)
        return inputs.as_weights(each[places] * (1.0 if weights is None else weights), len(y))

    def _start(self, outputs: int, columns: int) -> Floats | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        if self.coef_.shape != (outputs, columns):
            raise InputError(
                f"warm_start needs coef_ of shape {outputs, columns}, not {self.coef_.shape}."
            )
        parts = (self.coef_.T, self.intercept_)[: 1 + self.fit_intercept]
        return np.vstack(parts, dtype=np.float64).ravel()

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse=("csr", "csc", "coo"), reset=False)
        scores = X @ self.coef_.T + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Any:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)]

    def predict_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        return expit(np.column_stack((-z, z))) if z.ndim == 1 else softmax(z, axis=1)

    def predict_log_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        return log_expit(np.column_stack((-z, z))) if z.ndim == 1 else log_softmax(z, axis=1)
