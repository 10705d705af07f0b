import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import __version__, config_context
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor, Ridge

from benchmark_ngm.methods.conditions import ONE_OUTPUT, SMOOTH_PENALTY, Case, Condition
from benchmark_ngm.plugin.peers import NARROW_INDICES, PeerSolver, is_sparse
from benchmark_ngm.problem import Form
from benchmark_ngm.problem.costs import MAX_ORDER
from benchmark_ngm.support.threads import blas_threads, thread_count

#: Ridge's own names. On a quadratic, Newton's method is one linear solve.
_FOR_RIDGE = {"newton-cg": "sparse_cg", "newton-cholesky": "cholesky", "saga": "saga"}
#: Proximal Newton methods, which minimise each step's model by coordinate descent.
_NEWTON_CD = ("newton-cd", "newton-cd-gram")
#: This release adds them, and gives the penalty's strength as alpha in the place of C = 1/alpha.
_HAS_1_10 = tuple(map(int, __version__.split(".")[:2])) >= (1, 10)
#: Where the budget is iterations, a solve must not end sooner.
_LEAST_TOLERANCE = 1e-14
#: Their line search takes even an uphill step if it leaves the gradient within the tolerance.
#: So a loose solve wanders for minutes, unless the digits that it asks for limit its steps.
_NEWTON_STEPS_A_DIGIT = 5


def _classifier(run: "Solver", **shared: Any) -> Any:
    alpha = run.nu * len(run.y)
    strength = {"alpha": alpha} if _HAS_1_10 else {"C": 1 / alpha}
    ratio = run.form.penalty.l1_ratio
    return LogisticRegression(
        solver=run.solver, l1_ratio=ratio, random_state=run.seed, **strength, **shared
    )


def _least_squares(run: "Solver", **shared: Any) -> Any:
    if not run.form.penalty.is_smooth:
        ratio = run.form.penalty.l1_ratio
        return ElasticNet(run.nu, l1_ratio=ratio, random_state=run.seed, **shared)
    # Ridge centres X in place for an intercept, and otherwise needs no copy.
    return Ridge(
        run.nu * len(run.y),
        solver=_FOR_RIDGE[run.solver],
        copy_X=run.form.fit_intercept,
        random_state=run.seed,
        **shared,
    )


def _counts(run: "Solver", **shared: Any) -> Any:
    if run.solver in _NEWTON_CD:
        shared["l1_ratio"] = run.form.penalty.l1_ratio
    return PoissonRegressor(alpha=run.nu, solver=run.solver, **shared)


class _Family(NamedTuple):
    """How scikit-learn fits one loss."""

    build: Callable[..., Any]
    solvers: tuple[str, ...]
    #: Why it has no other solver.
    reason: str = ""
    #: What it needs besides.
    conditions: tuple[Condition, ...] = ()


_ALL_SOLVERS = ("lbfgs", "newton-cg", "newton-cholesky", *_NEWTON_CD, "saga")


def _is_ridge(case: Case) -> bool:
    return case.form.loss_traits.is_quadratic and case.form.penalty.is_smooth


def _order(case: Case) -> int:
    """That of the matrix which newton-cholesky factors, and which newton-cd-gram holds."""
    if case.X is None:
        return 0
    return min(case.X.shape) if _is_ridge(case) else case.X.shape[1] * case.form.outputs


_SMALL_MATRIX = Condition(
    lambda case: _order(case) <= MAX_ORDER,
    f"it factors a matrix whose order would be past {MAX_ORDER:,} on {{X.shape[1]:,}} columns.",
)
_NO_SPARSE_RIDGE_INTERCEPT = Condition(
    lambda case: not (_is_ridge(case) and is_sparse(case) and case.form.fit_intercept),
    "its Ridge fits an intercept on sparse data only by CG: use solver=newton-cg.",
)
_SMOOTH = SMOOTH_PENALTY.because(
    "an ℓ1 term needs solver=newton-cd, newton-cd-gram or saga. For the squared loss, saga stands "
    "for ElasticNet."
)
_RECENT = Condition(
    lambda case: _HAS_1_10,
    f"it came with scikit-learn 1.10, which needs Python 3.12, and this is {__version__}.",
)
_SMALL_GRAM = _SMALL_MATRIX.because(
    f"it holds a matrix whose order would be past {MAX_ORDER:,} on {{X.shape[1]:,}} columns."
)
_BY_SOLVER = {
    "lbfgs": (_SMOOTH,),
    "newton-cg": (_SMOOTH,),
    "newton-cholesky": (_SMOOTH, _SMALL_MATRIX, _NO_SPARSE_RIDGE_INTERCEPT),
    "newton-cd": (_RECENT, NARROW_INDICES),
    "newton-cd-gram": (_RECENT, _SMALL_GRAM),
    "saga": (NARROW_INDICES, _NO_SPARSE_RIDGE_INTERCEPT),
}


class Solver(PeerSolver):
    """scikit-learn's linear models (Pedregosa et al., 2011), with their input unchecked."""

    name = "sklearn"
    parameters = {
        "solver": ["lbfgs", "newton-cg", "newton-cholesky", "newton-cd", "newton-cd-gram", "saga"]
    }
    choices = {**parameters}
    losses = {
        "logistic": _Family(_classifier, _ALL_SOLVERS),
        "softmax": _Family(_classifier, _ALL_SOLVERS),
        "squared": _Family(
            _least_squares,
            tuple(_FOR_RIDGE),
            "its Ridge has no newton-cd, and has lbfgs only for weights that must be positive.",
        ),
        "poisson": _Family(
            _counts,
            ("lbfgs", "newton-cholesky", *_NEWTON_CD),
            "its PoissonRegressor runs here by lbfgs, newton-cholesky and the newton-cd solvers.",
            (ONE_OUTPUT.because("its PoissonRegressor fits one output at a time."),),
        ),
    }

    def check_parameters(self) -> None:
        # Their inner solves start at the outer tolerance, so the least one would slow every step.
        if self.solver in _NEWTON_CD:
            self.sampling_strategy = "tolerance"

    def own_conditions(self, form: Form) -> Sequence[Condition]:
        family = self.losses[form.loss_name]
        has_solver = Condition(lambda case: self.solver in family.solvers, family.reason)
        return *family.conditions, *_BY_SOLVER[self.solver], has_solver

    def prepare(self) -> None:
        self.targets = self.library_targets()
        self.matrix = self.X
        if self.solver == "newton-cd":  # It reads X by columns.
            self.matrix = self.X.tocsc() if sparse.issparse(self.X) else np.asfortranarray(self.X)

    def fit(self, budget: float) -> Any:
        limits = {"max_iter": budget, "tol": _LEAST_TOLERANCE}
        if self.sampling_strategy == "tolerance":
            digits = 1 + max(0.0, -math.log10(budget))
            limits = {"max_iter": math.ceil(_NEWTON_STEPS_A_DIGIT * digits), "tol": budget}
        model = self.loss.build(self, fit_intercept=self.form.fit_intercept, **limits)
        # On sparse data BLAS has only vectors to work on, and its idle threads slow the products.
        threads = 1 if sparse.issparse(self.X) else thread_count()
        unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
        # Every point but the last is cut short on purpose.
        with blas_threads(threads), unchecked, warnings.catch_warnings(action="ignore"):
            model.fit(self.matrix, self.targets)
        is_direct = isinstance(model, Ridge) and self.solver == "newton-cholesky"
        has_ended_early = model.n_iter_ is not None and np.max(model.n_iter_) < limits["max_iter"]
        if is_direct or (has_ended_early and self.sampling_strategy == "iteration"):
            self.stop_reason = "stalled"
        return self.theta_of(model.coef_.T, model.intercept_)
