"""scikit-learn's LogisticRegression, solved by ARNGM tuned."""

import inspect
import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression as _Base
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from benchmark_ngm.api import inputs, parameters
from benchmark_ngm.api.functional import check_l1
from benchmark_ngm.api.no_optimum import Separation, separable
from benchmark_ngm.api.running import Run, Watcher
from benchmark_ngm.api.sklearn_callbacks import fit_tasks
from benchmark_ngm.api.watching import progress_bar
from benchmark_ngm.errors import InputError
from benchmark_ngm.judge.products import times
from benchmark_ngm.methods.arngm import Options, arngm
from benchmark_ngm.problem import Form, Problem
from benchmark_ngm.problem.linear import Linear
from benchmark_ngm.problem.losses import Logistic, Softmax
from benchmark_ngm.problem.penalties import elastic_net
from benchmark_ngm.threads import blas_threads

Floats = NDArray[np.floating]
_PLAIN = (np.ndarray, sparse.csr_matrix, sparse.csr_array)
_FEW_ROWS = 8  # For more, converting coef_ costs less than converting each entry as it is read.


class LogisticRegression(_Base):
    """Logistic regression under ℓ2, ℓ1 or the elastic net, multinomial past two classes.

    The parameters, attributes and solution are scikit-learn's. `tol` bounds the norm of the mean
    objective's gradient, and `device` is "cpu" or "cuda". docs/api.md lists what else differs.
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
        *,
        penalty: str | None = "deprecated",
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        intercept_scaling: float = 1,
        random_state: int | np.random.RandomState | None = None,
        solver: str = "lbfgs",
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.device = device
        self.penalty = penalty
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.solver = solver
        self.verbose = verbose
        self.n_jobs = n_jobs

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from an earlier release lacks the newer parameters."""
        known = inspect.signature(LogisticRegression).parameters
        super().__setstate__({name: each.default for name, each in known.items()} | state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_class = True
        tags.array_api_support = False
        return tags

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Set scikit-learn's callbacks, which are called whatever `solver` is."""
        return super(_Base, self).set_callbacks(*callbacks)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        parameters.check(self)
        (C, ratio), budget = parameters.regularisation(self), parameters.budget(self)
        rng = np.random.default_rng(parameters.seed(self))
        X, labels = self._validated(X, y)
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        X = inputs.as_matrix(X)
        classes, y = inputs.as_classes(labels)
        weights = self._weights(sample_weight, labels, classes, y)

        outputs = 1 if len(classes) == 2 else len(classes)
        loss, intercept = Logistic() if outputs == 1 else Softmax(), bool(self.fit_intercept)
        form = Form(loss, elastic_net(ratio), intercept, outputs=outputs)
        check_l1(form, "arngm", options := Options(), True, self.device)
        nu = 1 / (C * (len(y) if weights is None else weights.sum()))
        backend, start = inputs.backend_on(self.device, X, y), self._start(outputs, X.shape[1])
        model = Linear(backend, outputs, intercept, None if start is None else backend.send(start))
        problem = Problem(backend, nu, form, weights, model)
        attributes = partial(_attributes, form, classes, dtype)

        separation = Separation.of(problem)
        watchers: list[Watcher] = [separation] if separation else []
        with ExitStack() as stack, blas_threads():
            if self.verbose:
                watchers.append(stack.enter_context(progress_bar(budget)))
            if hasattr(self, "_skl_callbacks"):
                metadata = None if sample_weight is None else {"sample_weight": sample_weight}
                data = {"X": X, "y": labels, "metadata": metadata}
                tasks = fit_tasks(self, int(budget.max_iter), attributes, **data)
                watchers.append(stack.enter_context(tasks))
            run = Run(problem, budget, X, y, weights)
            reason = run.follow(arngm(problem, options, rng), watchers)
            self.__dict__.update(
                attributes(run.theta()), n_iter_=np.array([run.iteration], np.int32)
            )
            is_separable = separation and separation.is_found(reason)

        if is_separable:
            warnings.warn(separable("Give a finite C."), ConvergenceWarning, stacklevel=2)
        elif reason not in ("converged", "callback"):
            advice = "Raise max_iter or tol." if reason == "max_iter" else "Lower C, or raise tol."
            warnings.warn(
                f"ARNGM did not converge ({reason}): after {run.iteration} iterations the "
                f"gradient's norm is {run.history[-1].grad_norm:.1e}, above tol={self.tol}. "
                + advice,
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _validated(self, X: Any, y: Any) -> tuple[Any, NDArray[Any]]:
        # scikit-learn's checks outlast a small fit, and plain arrays need only our own.
        plain = type(X) in _PLAIN and X.dtype.char in "df" and len(X.shape) == 2 and all(X.shape)
        plain = plain and type(y) is np.ndarray and y.shape == X.shape[:1] and y.dtype.kind != "c"
        if plain:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        else:
            X, y = validate_data(self, X, y, accept_sparse=True, ensure_all_finite=False)
        if y.dtype.kind == "O" or (y.dtype.kind == "f" and (np.rint(y) != y).any()):
            check_classification_targets(y)
        return X, y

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
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        parts = (coef.T, self.intercept_)[: 1 + self.fit_intercept]
        return np.vstack(parts, dtype=np.float64).ravel()

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        if sparse.issparse(self.coef_):
            return super().decision_function(X)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        scores = _scores(X, self.coef_) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        return expit(np.column_stack((-z, z))) if z.ndim == 1 else softmax(z, axis=1)

    def predict_log_proba(self, X: Any) -> Floats:
        z = self.decision_function(X)
        return log_expit(np.column_stack((-z, z))) if z.ndim == 1 else log_softmax(z, axis=1)


def _attributes(form: Form, classes: NDArray[Any], dtype: Any, theta: Any) -> dict[str, Any]:
    theta = theta.reshape(-1, form.outputs)
    coef, intercept = (
        (theta[:-1], theta[-1]) if form.fit_intercept else (theta, np.zeros(form.outputs))
    )
    if form.outputs > 1:  # Softmax ignores their mean.
        intercept = intercept - intercept.mean()
    coef, intercept = np.array(coef.T, dtype, order="C"), intercept.astype(dtype)
    return {"classes_": classes, "coef_": coef, "intercept_": intercept}


def _scores(X: Any, coef: Floats) -> Floats:
    """X·coefᵀ. For a few rows, `@` would mostly be reordering or converting coef."""
    if sparse.issparse(X) and X.nnz < X.shape[1]:
        parts = X.data[: X.nnz], np.arange(X.nnz), X.indptr
        return sparse.csr_array(parts, (X.shape[0], X.nnz)) @ coef.T[X.indices[: X.nnz]]
    if X.shape[0] <= _FEW_ROWS and np.result_type(X.dtype, coef.dtype) != coef.dtype:
        return np.einsum("ij,kj->ik", X.toarray() if sparse.issparse(X) else X, coef)
    return times(X, coef.T)
