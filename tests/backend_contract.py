"""What every back end must compute, against plain NumPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit
from support import dense

# Rows, columns and density. The last two are wide enough to prefetch, and to split passes.
SHAPES = [(203, 13, None), (3001, 40, None), (203, 50, 0.05), (4001, 60, 0.2), (70, 120_000, 1e-4)]
SHAPES += [(12, 510_000, 1e-4)]


def check_passes(backend, data, subset):
    rng = np.random.default_rng(1)
    rows = rng.permutation(backend.n_samples)[: backend.n_samples * 2 // 3] if subset else None
    X, y = data.train.X, data.train.y
    X, y = (dense(X), y) if rows is None else (dense(X[rows]), y[rows])
    v, u, w = rng.normal(size=X.shape[1]), rng.normal(size=X.shape[1]), rng.random(len(y))
    batch, send = backend.take(rows), backend.send

    def same(found, expected):
        assert_allclose(backend.to_numpy(found), expected, rtol=1e-11, atol=1e-11)

    losses = [np.logaddexp(0, -y * (X @ theta)).sum() for theta in (v, u)]
    r = -y * expit(-y * (X @ v))
    loss, grad, residuals = batch.gradient(send(v), 0.5, 3.0)
    found = backend.fetch(loss, *batch.losses(send(v), send(u)), *batch.losses(send(u)))
    assert_allclose(found, [losses[0], *losses, losses[1]], rtol=1e-13)
    same(grad, 0.5 * X.T @ r + 3 * v)
    same(residuals, r)
    same(batch.residuals(send(v)), r)
    same(batch.margins(send(v)), X @ v)
    same(batch.transposed(send(w), 0.5, 3.0, send(v)), 0.5 * X.T @ w + 3 * v)
    same(batch.product(send(w), send(v), 2.0), X.T @ (w * (X @ v)) + 2 * v)
    same(batch.diagonal(send(w)), w @ X**2)
    out = send(v.copy())
    batch.add_rows(send(w), out)
    same(out, v + X.T @ w)
    columns = np.flatnonzero(X.any(axis=0))[1:20:2]
    same(batch.gram(send(w), columns), (X[:, columns].T * w) @ X[:, columns])
    if X.shape[1] < 100:
        same(batch.gram(send(w), None), (X.T * w) @ X)
    if len(y) < 300:
        same(batch.row_gram(), X @ X.T)


def check_vectors(backend, y):
    rng, send = np.random.default_rng(2), backend.send
    basis, a = rng.normal(size=(7, 30_011)), rng.normal(size=7)
    w, v = rng.random((2, 30_011))
    mixed = [backend.to_numpy(part) for part in backend.mix(a, send(basis), send(v))]
    assert_allclose(mixed, [a @ basis, v + a @ basis], atol=1e-12)
    assert_allclose(backend.fetch(backend.dot(send(w), send(v))), w @ v)
    for size in (1, 2, 4, 7):
        B = basis[:size]
        expected = np.column_stack(((B * w) @ B.T, B @ v))
        assert_allclose(backend.project(send(B), send(w), send(v)), expected, atol=1e-9)
        assert_allclose(backend.inner(send(B), send(w), send(v)), [*B @ v, w @ v], atol=1e-9)
    z = rng.normal(size=len(y))
    loss, r = backend.loss_at_margins(send(z))
    assert_allclose(backend.fetch(loss), np.logaddexp(0, -y * z).sum())
    assert_allclose(backend.to_numpy(r), -y * expit(-y * z))
    assert_allclose(backend.to_numpy(backend.curvatures(r, 3.0)), 3 * expit(z) * expit(-z))
