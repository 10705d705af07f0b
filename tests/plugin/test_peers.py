"""Each library solves exactly the problems that it accepts, and says why it skips the others."""

import runpy
from functools import cache
from itertools import product

import numpy as np
import pytest
from common import ROOT
from forms import FORMS, case_of, form_id
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmark_ngm import minimize
from benchmark_ngm.methods.conditions import Case, first_unmet
from benchmark_ngm.plugin.driving import run_quietly
from benchmark_ngm.problem import Form
from benchmark_ngm.problem.losses import LOSSES
from benchmark_ngm.problem.penalties import penalty_named

NEWTON_CD = ["newton-cd", "newton-cd-gram"]
HAS_NEWTON_CD = "alpha" in LogisticRegression().get_params()
PEERS = [
    *product(["scikit_learn"], ["lbfgs", "newton-cg", "newton-cholesky", *NEWTON_CD, "saga"]),
    *product(["liblinear"], ["primal", "dual"]),
    *product(
        ["cyanure"], ["miso", "qning-miso", "catalyst-miso", "qning-ista", "acc-svrg", "auto"]
    ),
]


@cache
def plugin(library):
    if library != "scikit_learn":
        pytest.importorskip(library)
    return runpy.run_path(str(ROOT / "solvers" / f"{library}.py"))["Solver"]


def accepts(library, solver, loss, classes, penalty, intercept, layout):
    """The table of docs/methods.md."""
    squared, sparse_intercept = loss == "squared", intercept and layout == "csr"
    if loss == "own" or penalty != "l2":
        return False
    if solver in NEWTON_CD:
        return HAS_NEWTON_CD and not squared
    if library == "scikit_learn":
        return not squared or solver == "newton-cg" or not (solver == "lbfgs" or sparse_intercept)
    if library == "liblinear":
        return classes == 2 and not (intercept and solver == "dual")
    if solver in ("miso", "acc-svrg"):
        return not intercept and (solver == "miso" or classes == 2)
    return solver == "qning-ista" or not (squared and classes > 2 and sparse_intercept)


@pytest.mark.parametrize(("library", "name"), PEERS)
def test_a_peer_reaches_the_optimum_of_each_form_or_skips_it(library, name):
    for form in FORMS:
        case, solver = case_of(*form, weighted=False), plugin(library).get_instance(solver=name)
        solver.form, train = case.form, case.data.train
        reason = first_unmet(solver.conditions(case.form), Case(case.form, X=train.X))
        assert (reason is None) == accepts(library, name, *form), form_id(form)
        if reason is None:
            solver.X, solver.y, solver.nu, solver.seed = train.X, train.y, case.nu, 0
            solver.prepare()
            # On sparse data, scikit-learn's saga moves an intercept a hundred times too slowly.
            iterations = 150 if library == "cyanure" else 5000
            budget = 1e-12 if solver.sampling_strategy == "tolerance" else iterations
            found = case.value(solver.fit(budget))
            assert found == pytest.approx(case.optimum, abs=1e-12), form_id(form)


@pytest.mark.parametrize(("library", "name"), PEERS)
def test_a_peer_skips_a_network_and_a_softmax_of_two_classes(library, name):
    solver = plugin(library).get_instance(solver=name)
    assert "linear" in solver.unsupported(Form(hidden=3))
    assert solver.unsupported(case_of("softmax", 2, "l2", False, "dense").form)


@pytest.mark.parametrize("name", NEWTON_CD)
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_newton_cd_takes_an_l1_term_or_names_the_release_that_it_needs(name, loss):
    X, y = load_wine(return_X_y=True)
    X = scale(X)
    y = np.where(y == 1, 1.0, -1.0) if loss == "logistic" else y.astype(float)
    solver = plugin("scikit_learn").get_instance(solver=name)
    solver.form = Form(LOSSES[loss](), penalty_named("elastic_net", 1.0, 0.5), True)
    if not HAS_NEWTON_CD:
        assert "came with scikit-learn 1.10" in solver.unsupported(solver.form)
        return
    assert solver.unsupported(solver.form) is None
    solver.X, solver.y, solver.nu, solver.seed = X, y, 0.03, 0
    solver.prepare()
    given = {"loss": loss, "penalty": "elastic_net", "l1_ratio": 0.5, "fit_intercept": True}
    np.testing.assert_allclose(solver.fit(1e-12), minimize(X, y, nu=0.03, **given).theta, atol=1e-5)


@pytest.mark.slow
def test_in_a_run_rivals_reach_the_certified_optimum_of_softmax_with_an_intercept():
    objective = "*[loss=softmax,fit_intercept=True,nu=0.1,max_epochs=3000]"
    solvers = ["sklearn[solver=newton-cholesky]", "LIBLINEAR[solver=primal]", "SAGA", "SVRG"]
    results = run_quietly(ROOT, "Bundled[dataset=iris]", objective, solvers)
    last = results.groupby("solver_name").tail(1)
    assert [name.partition("[")[0] for name in sorted(last.solver_name)] == [
        "SAGA",
        "SVRG",
        "sklearn",
    ]
    assert (abs(last.objective_value - last.optimum_low) < 1e-12).all()
    assert set(last.stop_reason) <= {"converged", "finished"}
