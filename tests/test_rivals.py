from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import dense, gradient_of, problem_of, random_data, sklearn_optimum, until, value_of

from benchmark_ngm.methods import ggn_score, lbfgs, sgd, storm

SHAPES = [(800, 10, None), (400, 900, 0.02)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("method", "options", "within"),
    [
        (lbfgs.lbfgs, lbfgs.Options(), 1e-14),
        (sgd.sgd, sgd.Options(), 1e-4),
        (storm.storm, storm.Options("linear"), 1e-7),
        (storm.storm, storm.Options("exponential"), 1e-7),
        (ggn_score.ggn_score, ggn_score.Options(), 1e-3),
    ],
)
def test_rivals_approach_scikit_learns_optimum(method, options, within, shape):
    data = random_data(*shape)
    *_, last = until(method, problem_of(data, 0.02), options, 100)
    assert abs(value_of(data, 0.02, last.theta) - sklearn_optimum(data, 0.02)) < within


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("step", [ggn_score.step_in_row_space, ggn_score.step_in_column_space])
def test_both_forms_of_ggn_score_are_the_posters_step(step, shape):
    data, rows, nu = random_data(*shape), np.arange(0, 120, 3), 0.01
    theta = np.random.default_rng(0).normal(size=shape[1])
    X, y = dense(data.train.X)[rows], data.train.y[rows]
    p = expit(-y * (X @ theta))
    J, e = np.vstack((X, nu * theta)), np.append(-y * p / 40, 1)
    Q = np.diag(np.append(p * (1 - p) / 40, 0))
    expected = theta - 0.3 * J.T @ np.linalg.solve(nu * np.eye(41) + Q @ J @ J.T, e)
    step(problem_of(data, nu).batch(rows), theta, 0.3)
    assert_allclose(theta, expected, atol=1e-10)


def test_full_batch_ggn_score_is_newtons_method():
    data = random_data()
    *_, last = until(ggn_score.ggn_score, problem_of(data), ggn_score.Options(200, 1, 0), 8)
    assert np.linalg.norm(gradient_of(data, 0.01, last.theta)) < 1e-14


@pytest.mark.parametrize("shape", SHAPES)
def test_compiled_sgd_steps_match_a_plain_loop(shape):
    data, rng = random_data(*shape), np.random.default_rng(0)
    order, steps, theta = rng.permutation(shape[0])[:50], rng.random(7), rng.normal(size=shape[1])
    expected = theta.copy()
    for t, step in enumerate(steps):
        X, y = data.train.X[order[8 * t : 8 * t + 8]], data.train.y[order[8 * t : 8 * t + 8]]
        expected -= step * (X.T @ (-y * expit(-y * (X @ expected))) / len(y) + 0.1 * expected)
    problem_of(data).backend.sgd_steps(order, 8, steps, 1 - 0.1 * steps, theta)
    assert_allclose(theta, expected, atol=1e-13)


def test_storm_matches_a_plain_transcription():
    data, theta, radius, outcomes = random_data(), np.zeros(13), 0.8, set()
    for iterate in islice(until(storm.storm, problem_of(data), storm.Options(), 99), 12):
        g = gradient_of(data, 0.01, theta)
        trial = theta - radius * g / np.linalg.norm(g)
        decrease = value_of(data, 0.01, theta) - value_of(data, 0.01, trial)
        success = decrease >= 0.1 * radius * np.linalg.norm(g)
        theta, radius = (trial, min(2 * radius, 10)) if success else (theta, radius / 2)
        outcomes.add(success)
        assert_allclose(iterate.theta, theta, atol=1e-12)
    assert outcomes == {True, False}
