import numpy as np
import pytest
from forms import FORMS, case_of, form_id
from hard_data import correlated_data
from numpy.testing import assert_allclose
from support import dense, problem_of, random_data

from benchmark_ngm import linalg
from benchmark_ngm.backends.blocks import Blocks
from benchmark_ngm.backends.cpu import cpu_backend
from benchmark_ngm.linalg.cg import solve_cg
from benchmark_ngm.linalg.preconditioners import preconditioner
from benchmark_ngm.linalg.secants import Secants
from benchmark_ngm.problem.curvature import Curvature


def cg(curvature, shift, g):
    x, converged = solve_cg(curvature, shift, g, preconditioner(curvature, shift), 1e-10, 5000)
    assert converged
    return x


def curvature_of(data, weights):
    batch = problem_of(data).batch()
    return Curvature(batch, batch.jacobian(None), Blocks(weights))


SOLVERS = [linalg.solve_primal, linalg.solve_dual, cg, linalg.solve]


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("shape", [(90, 20, None), (30, 200, None), (900, 1100, 0.005)])
@pytest.mark.parametrize("shift", [0.1, 1e-6])
def test_linear_solvers_match_a_dense_solve(solve, shape, shift):
    data, rng = random_data(*shape), np.random.default_rng(0)
    X, weights, g = dense(data.train.X), rng.random(shape[0]) / shape[0], rng.normal(size=shape[1])
    weights[:3] = 0
    matrix = (X.T * weights) @ X + shift * np.eye(shape[1])
    x, expected = solve(curvature_of(data, weights), shift, g), np.linalg.solve(matrix, g)
    # Factoring the n × n matrix of wide data, which `solve` avoids, loses ‖F‖/μ in round-off.
    forced = solve is linalg.solve_primal and shape[1] > shape[0]
    assert np.linalg.norm(matrix @ x - g) <= (1e-6 if forced else 1e-8) * np.linalg.norm(g)
    assert np.linalg.norm(x - expected) <= 1e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("form", FORMS, ids=form_id)
def test_every_form_has_the_dense_newton_step(form):
    case = case_of(*form)
    problem, theta = case.problem(), np.random.default_rng(1).normal(size=case.size) / 3
    fisher = np.einsum("ij,ikl,im->jkml", case.X, case.losses(theta)[2], case.X) / case.rows
    shift = case.nu * case.penalty(theta)[2] + 1e-3
    matrix, point = fisher.reshape(case.size, -1) + np.diag(shift), problem.batch().evaluate(theta)
    expected = np.linalg.solve(matrix, case.gradient(theta))
    for solve in SOLVERS:
        found = solve(point.curvature(), problem.regulariser.hessian(theta) + 1e-3, point.grad)
        assert_allclose(found, expected, atol=1e-7)


def test_the_preconditioner_takes_the_leading_eigenvalues_out_of_correlated_data():
    data, weights = correlated_data(), np.full(1500, 0.25 / 1500)
    precondition = preconditioner(curvature_of(data, weights), 0.01)
    matrix = (data.train.X.T * weights) @ data.train.X + 0.01 * np.eye(800)
    spectrum = np.linalg.eigvals([precondition(column) for column in matrix]).real
    assert 0 < spectrum.max() / spectrum.min() < np.linalg.cond(matrix) / 30


@pytest.mark.parametrize("order", [1, 2, 7, 95, 96, 130])
def test_a_factor_solves_for_vectors_and_matrices(order):
    rng = np.random.default_rng(order)
    root, shifts, v = rng.normal(size=(order, order)), rng.random(order), rng.random((order, 3))
    for shift in (0.5, shifts):
        inverse, matrix = cpu_backend.factor(root @ root.T, shift), root @ root.T
        expected = np.linalg.solve(matrix + np.diag(shift * np.ones(order)), v)
        assert_allclose(inverse(v), expected, atol=1e-9)
        assert_allclose(inverse(v[:, 0]), expected[:, 0], atol=1e-9)


@pytest.mark.parametrize("order", [5, 120])
def test_a_failed_factorisation_falls_back_or_says_so(order):
    ones = np.ones(order)
    slightly_indefinite = np.outer(ones, ones) - 1e-9 * np.eye(order)
    assert_allclose(cpu_backend.factor(slightly_indefinite, 0.0)(ones), 1 / order, rtol=1e-3)
    with pytest.raises(FloatingPointError, match="not finite"):
        cpu_backend.factor(np.diag(np.append(np.nan, ones[1:])), 1.0)


def test_secants_give_the_bfgs_inverse_of_the_last_six_pairs():
    rng, secants = np.random.default_rng(0), Secants(cpu_backend(np.eye(2), None), 9)
    heights = np.arange(1.0, 10)
    secants.factor(np.ones((9, 9)), heights)
    inverse = np.linalg.inv(1 + np.diag(heights))
    for k, step in enumerate(rng.normal(size=(8, 9))):
        # Pair 4 is left out, since it would make the inverse indefinite.
        change = heights * step * (-1 if k == 4 else 1)
        secants.add(step, change)
        if k >= 2 and k != 4:
            left = np.eye(9) - np.outer(step, change) / (step @ change)
            inverse = left @ inverse @ left.T + np.outer(step, step) / (step @ change)
    x, slope, squared_length = secants.apply(g := rng.normal(size=9), 0.5)
    assert_allclose(x, inverse @ g / 2)
    assert_allclose((slope, squared_length), (g @ x, x @ x))
