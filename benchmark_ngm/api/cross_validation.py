"""scikit-learn's LogisticRegressionCV, with one path for each fold."""

import math
import warnings
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegressionCV as _Base
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import process_routing

from benchmark_ngm.api import inputs, parameters
from benchmark_ngm.api.continuation import Continuation
from benchmark_ngm.api.estimator import LogisticRegression, _attributes
from benchmark_ngm.api.functional import check_l1
from benchmark_ngm.backends import Floats, Indices
from benchmark_ngm.errors import InputError, as_count, as_number, check_choice
from benchmark_ngm.judge.products import times
from benchmark_ngm.methods.arngm import Options
from benchmark_ngm.problem import Form
from benchmark_ngm.problem.losses import Logistic, Softmax
from benchmark_ngm.problem.penalties import as_ratio, elastic_net
from benchmark_ngm.threads import blas_threads


class _Data(NamedTuple):
    X: Any
    labels: NDArray[Any]
    y: Floats
    weights: Any

    def rows(self, rows: Indices) -> "_Data":
        weights = None if self.weights is None else self.weights[rows]
        return _Data(self.X[rows], self.labels[rows], self.y[rows], weights)


class LogisticRegressionCV(_Base):
    """Logistic regression whose C and `l1_ratio` are chosen by cross-validation.

    The parameters and attributes are scikit-learn's. `tol`, `max_iter` and `device` are as in our
    LogisticRegression. docs/sparsity.md lists what else differs.
    """

    # Their types depend on `use_legacy_attributes`.
    C_: Any
    l1_ratio_: Any
    coefs_paths_: Any
    scores_: Any

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float = 1e-6,
        max_iter: int = 1000,
        class_weight: dict[Any, float] | str | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: int | np.random.RandomState | None = None,
        use_legacy_attributes: bool = True,
        device: str = "cpu",
    ) -> None:
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.device = device

    _validated, _weights = LogisticRegression._validated, LogisticRegression._weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.classifier_tags.multi_class = True
        tags.array_api_support = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        parameters.check(self, ("fit_intercept", "dual", "refit", "use_legacy_attributes"))
        Cs, ratios = self._grid(), self._ratios()
        X, labels = self._validated(X, y)
        X = inputs.as_matrix(X)
        self.classes_, y = inputs.as_classes(labels)
        data = _Data(X, labels, y, self._weights(sample_weight, labels, self.classes_, y))
        for_splitter, for_scorer = self._routed(inputs.as_weights(sample_weight, len(y)), params)
        folds = list(check_cv(self.cv, labels, classifier=True).split(X, labels, **for_splitter))
        if not folds:
            raise InputError(f"cv={self.cv!r} gives no folds.")

        shape, outputs = (len(folds), len(ratios), len(Cs)), self._form(0.0).outputs
        thetas = np.empty((*shape, X.shape[1] + self.fit_intercept, outputs))
        scores, iterations = np.empty(shape), np.empty(shape, np.int32)
        rng, failures = np.random.default_rng(parameters.seed(self)), list[float]()
        with blas_threads():
            for fold, (train, test) in enumerate(folds):
                own, held_out = data.rows(train), data.rows(test)
                given = {key: _of_rows(value, test, len(y)) for key, value in for_scorer.items()}
                for k, ratio in enumerate(ratios):
                    found = thetas[fold, k]
                    iterations[fold, k] = self._solve(own, ratio, Cs, found, rng, failures)
                    scores[fold, k] = self._scores(found, held_out, given)
            # A tie goes to the first C, as in scikit-learn.
            by_C = np.nan_to_num(scores, nan=-math.inf).transpose(0, 2, 1).reshape(len(folds), -1)
            best = [by_C.sum(axis=0).argmax()] * len(folds) if self.refit else by_C.argmax(axis=1)
            c, r = np.divmod(best, len(ratios))
            theta = thetas[np.arange(len(folds)), r, c].mean(axis=0)
            C, ratio = (Cs[c[0]], ratios[r[0]]) if self.refit else (Cs[c].mean(), ratios[r].mean())
            if self.refit:
                self._solve(data, ratio, Cs[c[:1]], theta[None], rng, failures, theta.ravel())

        self.__dict__.update(_attributes(self._form(0.0), self.classes_, np.float64, theta))
        self._describe(Cs, ratios, C, ratio, thetas, scores, iterations)
        if failures:
            warnings.warn(
                f"ARNGM did not converge in {len(failures)} fits, from C={min(failures):g} up. "
                "Raise max_iter or tol, or leave out the largest of Cs.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _grid(self) -> Floats:
        if isinstance(self.Cs, Integral):
            return np.logspace(-4, 4, as_count("Cs", self.Cs))
        if np.ndim(self.Cs) != 1 or not len(self.Cs):
            raise InputError(f"Cs={self.Cs!r} is not valid. Give numbers > 0, or how many.")
        return np.array([C if math.inf == C else as_number("each of Cs", C) for C in self.Cs])

    def _ratios(self) -> Floats:
        """Where `penalty` is given, it decides."""
        check_choice("penalty", self.penalty, ("deprecated", "l2", "l1", "elasticnet"))
        given, fixed = self.l1_ratios, {"l2": 0.0, "l1": 1.0}.get(self.penalty)
        if given is None and self.penalty != "elasticnet":
            return np.array([fixed or 0.0])
        if np.ndim(given) != 1 or not len(given):
            raise InputError(f"l1_ratios={given!r} is not valid. Give a list of numbers in [0, 1].")
        ratios = np.array([as_ratio("each of l1_ratios", ratio) for ratio in given])
        if fixed is not None and (ratios != fixed).any():
            warnings.warn(f"penalty={self.penalty!r} overrides l1_ratios.", stacklevel=3)
        return ratios if fixed is None else np.array([fixed])

    def _routed(self, weights: Floats | None, params: dict[str, Any]) -> tuple[Any, Any]:
        """The arguments of the splitter, and those of the scorer."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=weights, **params)
            return routed.splitter.split, routed.scorer.score
        if params:
            raise InputError(f"fit takes {', '.join(params)} only with metadata routing enabled.")
        return {}, {} if weights is None else {"sample_weight": weights}

    def _form(self, ratio: float) -> Form:
        outputs = 1 if len(self.classes_) == 2 else len(self.classes_)
        loss = Logistic() if outputs == 1 else Softmax()
        return Form(loss, elastic_net(float(ratio)), bool(self.fit_intercept), outputs=outputs)

    def _solve(
        self,
        data: _Data,
        ratio: float,
        Cs: Floats,
        out: Floats,
        rng: np.random.Generator,
        failures: list[float],
        start: Floats | None = None,
    ) -> list[int]:
        """Writes θ for each C to `out`, and returns the iterations that each took."""
        form, weights = self._form(ratio), inputs.as_weights(data.weights, len(data.y))
        check_l1(form, "arngm", options := Options(), True, self.device)
        backend = inputs.backend_on(self.device, data.X, data.y)
        nus = (1 / (Cs * (len(data.y) if weights is None else weights.sum()))).tolist()
        continuation, iterations = (
            Continuation(backend, data.y, weights, form, start),
            [0] * len(Cs),
        )
        for place, fit in continuation.fits(nus, parameters.budget(self), options, rng):
            out[place], iterations[place] = fit.theta.reshape(out.shape[1:]), fit.run.iteration
            if fit.reason != "converged":
                failures.append(Cs[place])
        if form.fit_intercept and form.outputs > 1:  # Softmax ignores their mean.
            out[:, -1] -= out[:, -1].mean(axis=1, keepdims=True)
        return iterations

    def _scores(self, thetas: Floats, data: _Data, given: dict[str, Any]) -> list[float]:
        if self.scoring in (None, "accuracy") and set(given) <= {"sample_weight"}:
            return [_accuracy(theta, data, given.get("sample_weight")) for theta in thetas]
        scorer, model, scores = get_scorer(self.scoring or "accuracy"), LogisticRegression(), []
        for theta in thetas:
            model.__dict__.update(_attributes(self._form(0.0), self.classes_, np.float64, theta))
            scores.append(scorer(model, data.X, data.labels, **given))
        return scores

    def _describe(
        self, Cs: Floats, ratios: Floats, C: float, ratio: float, *by_fold: NDArray[Any]
    ) -> None:
        """The attributes, in either of scikit-learn's two layouts."""
        thetas, scores, iterations = by_fold
        self.Cs_, paths, is_unset = Cs, thetas.swapaxes(3, 4), self.l1_ratios is None
        self.l1_ratios_ = np.array([None]) if is_unset else ratios
        if not self.use_legacy_attributes:
            self.C_, self.l1_ratio_ = float(C), float(ratio)
            self.coefs_paths_, self.scores_, self.n_iter_ = paths, scores, iterations
            return

        def legacy(array: NDArray[Any]) -> NDArray[Any]:
            return array[:, 0] if is_unset else array.swapaxes(1, 2)

        classes = self.classes_[-paths.shape[3] :]
        self.C_ = np.full(len(classes), C)
        self.l1_ratio_ = np.full(len(classes), None if is_unset and self.refit else ratio)
        self.coefs_paths_ = {label: legacy(paths[:, :, :, k]) for k, label in enumerate(classes)}
        self.scores_ = {label: legacy(scores).copy() for label in classes}
        self.n_iter_ = legacy(iterations)[None]


def _of_rows(value: Any, rows: Indices, count: int) -> Any:
    return np.asarray(value)[rows] if np.shape(value)[:1] == (count,) else value


def _accuracy(theta: Floats, data: _Data, weights: Floats | None) -> float:
    """scikit-learn's scorer checks its input for longer than a small fit takes."""
    columns = data.X.shape[1]
    z = times(data.X, theta[:columns]) + theta[columns:].sum(axis=0)
    is_right = (z[:, 0] > 0) == (data.y > 0) if z.shape[1] == 1 else z.argmax(axis=1) == data.y
    return float(np.average(is_right, weights=weights))
