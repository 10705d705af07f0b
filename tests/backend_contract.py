"""What every back end must compute, against plain NumPy."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from support import dense

from benchmark_ngm.backends.blocks import Blocks
from benchmark_ngm.problem.labels import Labels
from benchmark_ngm.problem.losses import LOSSES

# Rows, columns and density. The last two are wide enough to prefetch, and to split passes.
SHAPES = [(203, 13, None), (3001, 40, None), (203, 50, 0.05), (4001, 60, 0.2), (70, 120_000, 1e-4)]
SHAPES += [(12, 510_000, 1e-4)]


def check_passes(backend, data, subset, bias=False):
    rng = np.random.default_rng(1)
    rows = rng.permutation(backend.n_samples)[: backend.n_samples * 2 // 3] if subset else None
    kept = slice(None) if rows is None else rows
    X, y = dense(data.train.X[kept]), data.train.y[kept]
    X = np.column_stack((X, np.ones(len(y)))) if bias else X
    v, u, w = rng.normal(size=X.shape[1]), rng.normal(size=X.shape[1]), rng.random(len(y))
    batch, send = backend.take(rows, bias), backend.send

    def same(found, expected):
        assert_allclose(backend.to_numpy(found), expected, rtol=1e-11, atol=1e-11)

    definitions = {
        "logistic": (lambda z: np.logaddexp(0, -y * z), lambda z: -y * expit(-y * z)),
        "squared": (lambda z: (z - y) ** 2 / 2, lambda z: z - y),
    }
    for name, (value, slope) in definitions.items():
        weights = rng.random(backend.n_samples) if bias else None
        labels = Labels(backend, LOSSES[name](), backend.y, send(weights) if bias else None)
        if batch.fuses(labels):
            own = weights[kept] if bias else np.ones(len(y))
            losses = [own @ value(X @ theta) for theta in (v, u)]
            loss, grad, z = batch.gradient(labels, send(v), 0.5, 3.0)
            both, one = batch.losses(labels, send(v), send(u)), batch.losses(labels, send(u))
            found = backend.fetch(loss, *both, *one)
            assert_allclose(found, [losses[0], *losses, losses[1]], rtol=1e-13)
            same(grad, 0.5 * X.T @ (own * slope(X @ v)) + 3 * v)
            same(z, X @ v)
    same(batch.product(send(w), send(v), 2.0), X.T @ (w * (X @ v)) + 2 * v)
    for shape in [(), (3,), (12,)][: 1 if X.size > 10**6 else 3]:
        V, W = rng.normal(size=(X.shape[1], *shape)), rng.random((len(y), *shape))
        same(batch.margins(send(V)), X @ V)
        same(batch.transposed(send(W), 0.5, 3.0, send(V)), 0.5 * X.T @ W + 3 * V)
        same(batch.diagonal(send(W)), (X**2).T @ W)
        out = send(V.copy())
        batch.add_rows(send(W), out)
        same(out, V + X.T @ W)
    used = np.flatnonzero(X.any(axis=0))
    for columns in (used[1:20:2][:-1], used[-5:]):
        same(batch.gram(send(w), columns), (X[:, columns].T * w) @ X[:, columns])
    if X.shape[1] < 100:
        same(batch.gram(send(w), None), (X.T * w) @ X)
        blocks, Q = random_blocks(backend, rng, len(y))
        expected = np.einsum("ij,ikl,im->jkml", X, Q, X, optimize=True)
        same(batch.block_gram(blocks), expected.reshape(3 * X.shape[1], -1))
    if len(y) < 300:
        same(batch.row_gram(), X @ X.T)
        same(batch.row_gram(send(v**2)), (X * v**2) @ X.T)


def random_blocks(backend, rng, rows):
    d, u, c = rng.random((rows, 3)), rng.normal(size=(rows, 2, 3)), rng.random((rows, 2))
    Q = d[:, None] * np.eye(3) + np.einsum("ir,irk,irl->ikl", c, u, u)
    return Blocks(*map(backend.send, (d, u, c))), Q


def check_vectors(backend, y):
    rng, send = np.random.default_rng(2), backend.send
    basis, a = rng.normal(size=(9, 90_003)), rng.normal(size=9)
    w, v = rng.random((2, 90_003))
    mixed = [backend.to_numpy(part) for part in backend.mix(a, send(basis), send(v))]
    assert_allclose(mixed, [a @ basis, v + a @ basis], atol=1e-12)
    assert_allclose(backend.fetch(backend.dot(send(w), send(v))), w @ v)
    blocks, Q = random_blocks(backend, rng, 30_001)
    for size in (1, 2, 4, 9):
        B = basis[:size]
        expected = np.column_stack(((B * w) @ B.T, B @ v))
        assert_allclose(backend.project(send(B), Blocks(send(w)), send(v)), expected, atol=1e-8)
        bent = np.einsum("ikl,mil->mik", Q, B.reshape(size, -1, 3)).reshape(size, -1)
        found = backend.project(send(B), blocks, send(v))
        assert_allclose(found, np.column_stack((bent @ B.T, B @ v)), atol=1e-8)
        short = [*B[:, :-2] @ v[:-2], w[:-2] @ v[:-2]]
        assert_allclose(backend.inner(send(B), send(w), send(v[:-2])), short, atol=1e-9)

    z, w = rng.normal(size=len(y)), rng.random(len(y))
    fit = Labels(backend, LOSSES["logistic"](), send(y), send(w)).measure(send(z))
    assert_allclose(backend.fetch(fit.total), w @ np.logaddexp(0, -y * z))
    assert_allclose(backend.to_numpy(fit.residuals), -w * y * expit(-y * z))
    assert_allclose(backend.to_numpy(fit.blocks.diagonal), w * expit(z) * expit(-z) / len(y))
    Z, Y = 300 * rng.normal(size=(len(y), 5)) ** 9, np.eye(5)[rng.integers(5, size=len(y))]
    fit, P = Labels(backend, LOSSES["softmax"](), send(Y), send(w)).measure(send(Z)), softmax(Z, 1)
    assert_allclose(backend.fetch(fit.total), w @ (logsumexp(Z, 1) - (Y * Z).sum(1)))
    assert_allclose(backend.to_numpy(fit.residuals), w[:, None] * (P - Y), atol=1e-15)
    Q = w[:, None, None] * P[:, None] * (np.eye(5) - P[:, :, None]) / len(y)
    assert_allclose(backend.to_numpy(fit.blocks.matrices()), Q, atol=1e-18)
