import warnings
from typing import Any

from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LogisticRegression

from benchmark_ngm.costs import MAX_ORDER
from benchmark_ngm.plugin import LibrarySolver
from benchmark_ngm.threads import blas_threads, thread_count


class Solver(LibrarySolver):
    """scikit-learn's LogisticRegression (Pedregosa et al., 2011), without its checks of input."""

    name = "sklearn"
    parameters = {"solver": ["lbfgs", "newton-cg", "newton-cholesky", "saga"]}
    choices = {**parameters}

    def unsuited(self, X: Any) -> str | None:
        if self.solver == "newton-cholesky" and X.shape[1] > MAX_ORDER:
            return f"it factors an n × n matrix, and n = {X.shape[1]:,} is past {MAX_ORDER:,}."
        if self.solver == "saga" and sparse.issparse(X) and X.indices.itemsize > 4:
            return "saga needs 32-bit indices, which cannot address this many entries."
        return None

    def fit(self, budget: int) -> Any:
        model = LogisticRegression(
            C=1 / (self.nu * len(self.y)),
            fit_intercept=False,
            solver=self.solver,
            max_iter=budget,
            tol=1e-14,
            random_state=self.seed,
        )
        # On sparse data BLAS has only vectors to work on, and its idle threads slow the products.
        threads = 1 if sparse.issparse(self.X) else thread_count()
        unchecked = config_context(assume_finite=True, skip_parameter_validation=True)
        with blas_threads(threads), unchecked, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Every point but the last is cut short on purpose.
            model.fit(self.X, self.y)
        if model.n_iter_[0] < budget:
            self.stop_reason = "finished"
        return model.coef_[0]
