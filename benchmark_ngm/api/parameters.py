"""The estimator's parameters, checked and read. scikit-learn's own checks outlast a small fit."""

import math
import warnings
from numbers import Integral
from typing import Any

import numpy as np

from benchmark_ngm.api.running import Budget
from benchmark_ngm.errors import InputError, as_count, as_number, check_choice

_SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")


def _invalid(name: str, value: object, valid: str) -> InputError:
    return InputError(f"{name}={value!r} is not valid. Give {valid}.")


def check(model: Any, switches: tuple[str, ...] = ("fit_intercept", "warm_start", "dual")) -> None:
    """The switches, and the parameters that only choose a route among scikit-learn's solvers."""
    for name in switches:
        if not isinstance(getattr(model, name), bool | np.bool_):
            raise _invalid(name, getattr(model, name), "True or False")
    check_choice("solver", model.solver, _SOLVERS)
    as_number("intercept_scaling", model.intercept_scaling)
    if not (model.n_jobs is None or isinstance(model.n_jobs, Integral)):
        raise _invalid("n_jobs", model.n_jobs, "a whole number or None")
    if not (isinstance(model.verbose, int | np.integer | np.bool_) and model.verbose >= 0):
        raise _invalid("verbose", model.verbose, "a whole number >= 0")


def budget(model: Any) -> Budget:
    max_iter = 0 if model.max_iter == 0 else as_count("max_iter", model.max_iter)
    return Budget(as_number("tol", model.tol, zero=True), max_iter=max_iter)


def regularisation(model: Any) -> tuple[float, float]:
    """C and the ℓ1 term's share. Where `penalty` is given, it decides."""
    C = math.inf if math.inf == model.C else as_number("C", model.C)
    ratio = 0.0 if model.l1_ratio is None else as_number("l1_ratio", model.l1_ratio, zero=True)
    if ratio > 1:
        raise _invalid("l1_ratio", model.l1_ratio, "a number from 0 to 1")
    penalty = model.penalty
    if penalty not in ("deprecated", None, "l2", "l1", "elasticnet"):
        raise _invalid("penalty", penalty, "'l2', 'l1', 'elasticnet' or None")
    if penalty == "elasticnet" and model.l1_ratio is None:
        raise _invalid("l1_ratio", None, "a number with penalty='elasticnet'")
    if penalty in (None, "l2") and ratio:
        warnings.warn(f"penalty={penalty!r} overrides l1_ratio={ratio}.", stacklevel=3)
    if penalty is None and C not in (1, math.inf):
        warnings.warn(f"penalty=None overrides C={C}.", stacklevel=3)
    if penalty is None or math.inf == C:
        return math.inf, 0.0
    if penalty == "l1" and 0 < ratio < 1:
        warnings.warn(f"penalty='l1' overrides l1_ratio={ratio}.", stacklevel=3)
    return C, {"l2": 0.0, "l1": 1.0}.get(penalty, ratio)


def seed(model: Any) -> int:
    """None stands for 0, so that a fit repeats and leaves NumPy's global generator alone."""
    if (given := model.random_state) is None:
        return 0
    if isinstance(given, np.random.RandomState):
        return int(given.randint(2**31 - 1))
    if not (isinstance(given, Integral) and int(given) >= 0):
        raise _invalid("random_state", given, "a whole number >= 0, a RandomState or None")
    return int(given)
