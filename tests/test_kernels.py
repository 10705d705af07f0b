import numpy as np
import pytest
from backend_contract import SHAPES, check_passes, check_vectors
from hard_data import correlated_data
from numpy.testing import assert_allclose
from scipy.special import expit
from support import dense, problem_of, random_data, value_of

from benchmark_ngm import linsolve
from benchmark_ngm.backends.cpu import CpuBackend
from benchmark_ngm.data.arrays import canonical
from benchmark_ngm.judge import judge
from benchmark_ngm.sampling import batch_size, draw, draw_stratified


@pytest.mark.parametrize("subset", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_passes_match_numpy(shape, subset):
    data = random_data(*shape)
    check_passes(CpuBackend(data.train.X, data.train.y), data, subset)


def test_vector_operations_match_numpy():
    data = random_data(9001, 2)
    check_vectors(CpuBackend(data.train.X, data.train.y), data.train.y)


def test_loss_is_accurate_at_every_margin():
    sizes = np.concatenate(([0, 1e-300], np.geomspace(1e-12, 290, 400), [1e3, 1e10, 1e300]))
    margins = np.concatenate((sizes, -sizes))
    backend, one = CpuBackend(margins[:, None], np.ones(len(margins))), np.ones(1)
    losses = [backend.take(np.array([i])).losses(one)[0] for i in range(len(margins))]
    assert_allclose(losses, np.logaddexp(0, -margins), rtol=2e-15, atol=1e-129)
    assert_allclose(backend.take(None).residuals(one), -expit(-margins), rtol=2e-15, atol=1e-129)


def test_nan_is_not_hidden():
    assert np.isnan(problem_of(random_data()).batch().evaluate(np.full(13, np.nan)).value)


@pytest.mark.parametrize("density", [None, 0.3])
def test_derivatives_match_finite_differences(density):
    data, nu, h = random_data(density=density), 0.1, 1e-6
    batch, theta = problem_of(data, nu).batch(), np.random.default_rng(0).normal(size=13)
    point, steps = batch.evaluate(theta), h * np.eye(13)
    slopes = [value_of(data, nu, theta + e) - value_of(data, nu, theta - e) for e in steps]
    assert_allclose(point.grad, np.array(slopes) / (2 * h), atol=1e-8)
    bends = [batch.evaluate(theta + e).grad - batch.evaluate(theta - e).grad for e in steps]
    weights = abs(point.residuals) * (1 - abs(point.residuals)) / batch.size
    assert_allclose(batch.gram(weights) + nu * np.eye(13), np.array(bends) / (2 * h), atol=1e-8)
    metrics = judge(data, nu, theta)
    assert_allclose([metrics["value"], metrics["grad_norm"]], [point.value, point.grad_norm])


def test_the_judge_scores_the_test_split():
    data = canonical([[1.0], [-1.0]], [1, 0], [[2.0], [1.0], [0.0], [-1.0]], [1, 0, 1, 0])
    metrics = judge(data, 0.5, [1.0])
    assert metrics["test_error"] == 1.5 / 4
    assert metrics["test_loss"] == pytest.approx(np.logaddexp(0, [-2, 1, 0, -1]).mean())
    assert metrics["gap"] == pytest.approx((0.5 - expit(-1)) ** 2)


def cg(batch, weights, shift, g):
    precondition = linsolve.preconditioner(batch, weights, shift)
    x, converged = linsolve.solve_cg(batch, weights, shift, g, precondition, 1e-10, 5000)
    assert converged
    return x


@pytest.mark.parametrize("solve", [linsolve.solve_primal, linsolve.solve_dual, cg, linsolve.solve])
@pytest.mark.parametrize("shape", [(90, 20, None), (30, 200, None), (900, 1100, 0.005)])
@pytest.mark.parametrize("shift", [0.1, 1e-6])
def test_linear_solvers_match_a_dense_solve(solve, shape, shift):
    data, rng = random_data(*shape), np.random.default_rng(0)
    X, weights, g = dense(data.train.X), rng.random(shape[0]) / shape[0], rng.normal(size=shape[1])
    weights[:3] = 0
    matrix = (X.T * weights) @ X + shift * np.eye(shape[1])
    x, expected = solve(problem_of(data).batch(), weights, shift, g), np.linalg.solve(matrix, g)
    # Factoring the n × n matrix of wide data, which `solve` avoids, loses ‖F‖/μ in round-off.
    forced = solve is linsolve.solve_primal and shape[1] > shape[0]
    assert np.linalg.norm(matrix @ x - g) <= (1e-7 if forced else 1e-8) * np.linalg.norm(g)
    assert np.linalg.norm(x - expected) <= 1e-6 * np.linalg.norm(expected)


def test_the_preconditioner_takes_the_leading_eigenvalues_out_of_correlated_data():
    data, weights = correlated_data(), np.full(1500, 0.25 / 1500)
    precondition = linsolve.preconditioner(problem_of(data).batch(), weights, 0.01)
    matrix = (data.train.X.T * weights) @ data.train.X + 0.01 * np.eye(800)
    spectrum = np.linalg.eigvals([precondition(column) for column in matrix]).real
    assert 0 < spectrum.max() / spectrum.min() < np.linalg.cond(matrix) / 30


def test_counters_charge_every_read():
    problem = problem_of(random_data(100))
    half, theta = problem.batch(np.arange(50)), problem.zeros()
    half.evaluate(theta)
    assert (problem.epochs, problem.passes) == (0.5, 0.5)
    half.values(theta, theta)
    half.gram(np.ones(50))
    problem.batch().product(np.ones(100), theta)
    assert (problem.epochs, problem.passes) == (0.5, 2.5)


def test_batch_sizes_are_those_of_section_v():
    assert [batch_size("linear", k, 1, 10**6) for k in (0, 3)] == [1000, 1300]
    assert [batch_size("exponential", k, 1, 10**6) for k in (0, 1, 5000)] == [500, 900, 10**6]
    assert [batch_size("local", 0, a, 10**6) for a in (0, 30.01, 1e200)] == [200, 901, 10**6]


@pytest.mark.parametrize("sample", [draw, draw_stratified])
@pytest.mark.parametrize(("rows", "size"), [(10, 5), (1001, 77), (100_003, 9000), (10**6, 200_000)])
def test_draws_are_distinct_and_even(sample, rows, size):
    drawn = sample(np.random.default_rng(0), rows, size)
    assert (np.diff(drawn) > 0).all()
    assert 0 <= drawn[0] <= drawn[-1] < rows
    assert 0.99 * size <= len(drawn) <= size
    for half in (drawn < rows / 2, drawn % 2 == 0):
        assert abs(half.mean() - 0.5) < 2 / size**0.5
