"""The CPU back end: NumPy arrays, and Numba kernels that read the rows where they lie."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import lapack

from benchmark_ngm.backends import Indices, cholesky_margin, kernels, vectors
from benchmark_ngm.backends.kernels import Floats
from benchmark_ngm.threads import thread_count

_NO_INDICES = np.empty(0, np.int64)
_ABSENT = np.empty(0)
_BLOCK_ENTRIES = 4096  # A block of rows is read twice, the second time from cache.
_TASK_ENTRIES = 10_000  # Less work than this does not repay waking a thread.
_LONG_VECTOR = 20_000
_HUGE_VECTOR = 500_000
_TRIANGLES_BYTES = 2**28  # For the tasks' private Gram matrices together.


def _frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, so that mapped and ordinary arrays share one compiled kernel."""
    view = np.asarray(array).view(f"u{array.itemsize}" if array.dtype.kind == "i" else array.dtype)
    view.flags.writeable = False
    return view


class CpuBackend:
    """Holds X (float64: C-ordered, or CSR with sorted indices) and y (±1) without copying."""

    eps = float(np.finfo(np.float64).eps)
    asynchronous = False

    def __init__(self, X: Any, y: Floats) -> None:
        self.n_samples, self.n_features = X.shape
        self.is_sparse = bool(sparse.issparse(X))
        self.nnz = int(X.size)
        self.X: Any = (
            tuple(map(_frozen, (X.indptr, X.indices, X.data))) if self.is_sparse else _frozen(X)
        )
        self.y = _frozen(y)
        self.threads = min(thread_count(), numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(self.threads)

    @cached_property
    def sums(self) -> Floats:
        """One accumulator a thread. The padding keeps them off each other's cache lines."""
        return np.empty((self.threads, self.n_features + 32))

    @cached_property
    def column_heads(self) -> NDArray[np.int32]:
        return np.full(self.n_features, -1, np.int32)

    def take(self, indices: Indices | None) -> "CpuRows":
        return CpuRows(self, indices)

    def zeros(self, *shape: int) -> Floats:
        return np.zeros(shape)

    def send(self, array: NDArray[Any]) -> NDArray[Any]:
        return array

    @staticmethod
    def to_numpy(array: Floats) -> Floats:
        return array

    def fetch(self, *scalars: float) -> list[float]:
        return [float(scalar) for scalar in scalars]

    def synchronize(self) -> None:
        """Kernels return when they are done."""

    def wake(self) -> None:
        vectors.dot(np.zeros(self.threads), np.zeros(self.threads))

    def dot(self, a: Floats, b: Floats) -> float:
        return float(a @ b if len(a) < _LONG_VECTOR else vectors.dot(a, b))

    def mix(self, a: Floats, basis: Floats, start: Floats) -> tuple[Floats, Floats]:
        step, end = np.empty(len(start)), np.empty(len(start))
        vectors.mix(a, basis, start, step, end)
        return step, end

    def inner(self, basis: Floats, last: Floats, v: Floats) -> Floats:
        sums = np.empty((self._tasks_for(len(v)), len(basis) + 1))
        vectors.inner(basis, last, v, sums)
        return sums.sum(axis=0)

    def project(self, basis: Floats, weights: Floats, v: Floats) -> Floats:
        sums = np.empty((self._tasks_for(len(v)), len(basis), len(basis) + 1))
        vectors.project(basis, weights, v, sums)
        return sums.sum(axis=0)

    def loss_at_margins(self, z: Floats, rows: Indices | None = None) -> tuple[float, Floats]:
        r, loss = np.empty(len(z)), np.empty(self._tasks_for(len(z)))
        kernels.loss_at_margins(self.y if rows is None else _frozen(self.y[rows]), z, r, loss)
        return sum(loss.tolist()), r

    def curvatures(self, residuals: Floats, scale: float) -> Floats:
        out = np.empty(len(residuals))
        vectors.curvatures(residuals, scale, out)
        return out

    def _tasks_for(self, length: int) -> int:
        return max(1, min(self.threads, length // 4096))

    cg_advance = staticmethod(vectors.cg_advance)
    cg_turn = staticmethod(vectors.cg_turn)

    def factor(self, matrix: Floats, shift: float) -> Callable[[Floats], Floats]:
        shifted = matrix.copy()
        diagonal = shifted.reshape(-1)[:: len(shifted) + 1]
        diagonal *= 1 + cholesky_margin(len(matrix), self.eps)
        diagonal += shift
        lower, failed = lapack.dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
        return lambda v: v * np.nan if failed else lapack.dpotrs(lower, v, lower=True)[0]

    def sgd_steps(
        self, order: Indices, size: int, steps: Floats, shrinks: Floats, theta: Floats
    ) -> None:
        kernels.sgd_steps(self.X, self.y, order.view(np.uint64), size, steps, shrinks, theta)

    def warm_up(self) -> None:
        """Compile every kernel for this layout, or load it from the disk cache."""
        rows, v, w = self.take(np.zeros(1, np.int64)), self.zeros(self.n_features), np.ones(1)
        rows.gradient(v, 1.0, 1.0)
        rows.residuals(v)
        rows.losses(v)
        rows.product(w, v, 1.0)
        rows.margins(v)
        rows.add_rows(w, v)
        rows.diagonal(w)
        rows.row_gram()
        self.factor(rows.gram(w, np.arange(1)), 1.0)(w)
        self.sgd_steps(np.zeros(1, np.int64), 1, w, w, v)
        vectors.dot(v, v)
        self.mix(self.curvatures(w, 1.0), v[None], v)
        self.inner(v[None], v, v)
        self.project(v[None], v, v)
        self.loss_at_margins(np.zeros(self.n_samples))
        self.cg_advance(0.0, v, v, v, v)
        self.cg_turn(0.0, v, v)


class CpuRows:
    """Rows of the data, by their indices. See `backends.Rows` for what each pass returns."""

    def __init__(self, backend: CpuBackend, indices: Indices | None) -> None:
        self._backend, self._indices = backend, indices
        self._X, self._y = backend.X, backend.y
        self._count = backend.n_samples if indices is None else len(indices)
        row_entries = max(1, backend.nnz // backend.n_samples)
        block = max(8, min(128, _BLOCK_ENTRIES // row_entries // 8 * 8))
        self._batch = (_NO_INDICES if indices is None else indices, self._count, block)
        # Each task also clears and sums a vector of length n.
        worth = self._count * row_entries // max(_TASK_ENTRIES, backend.n_features // 2)
        self._tasks = max(1, min(backend.threads, worth))
        # A fused pass keeps θ and the sums in cache at once. If they are huge, two passes win.
        self._split = backend.is_sparse and backend.n_features > _HUGE_VECTOR and row_entries > 32

    @property
    def _ids(self) -> NDArray[np.uint64]:
        return (np.arange(self._count) if self._indices is None else self._indices).view(np.uint64)

    @property
    def _sums(self) -> Floats:
        return self._backend.sums[: self._tasks]

    def _combined(self, scale: float, shift: float, v: Floats) -> Floats:
        out = np.empty(self._backend.n_features)
        vectors.combine(self._sums, scale, shift, v, out)
        return out

    def gradient(self, theta: Floats, scale: float, shift: float) -> tuple[float, Floats, Floats]:
        if self._split:
            total, r = self._backend.loss_at_margins(self.margins(theta), self._indices)
            return total, self.transposed(r, scale, shift, theta), r
        r, loss = np.empty(self._count), np.empty(self._tasks)
        kernels.gradient(self._X, self._y, self._batch, theta, r, self._sums, loss)
        return sum(loss.tolist()), self._combined(scale, shift, theta), r

    def residuals(self, theta: Floats) -> Floats:
        out = np.empty(self._count)
        kernels.residuals(self._X, self._y, self._ids, theta, out)
        return out

    def losses(self, *thetas: Floats) -> list[float]:
        loss = np.empty((self._tasks, 2))
        a, b = (*thetas, _ABSENT)[:2]
        kernels.losses(self._X, self._y, self._batch, a, b, loss)
        return loss.sum(axis=0).tolist()[: len(thetas)]

    def product(self, weights: Floats, v: Floats, shift: float) -> Floats:
        if self._split:
            return self.transposed(weights * self.margins(v), 1.0, shift, v)
        kernels.product(self._X, self._batch, weights, v, self._sums)
        return self._combined(1.0, shift, v)

    def margins(self, v: Floats) -> Floats:
        out = np.empty(self._count)
        kernels.margins(self._X, self._batch, v, out, self._tasks)
        return out

    def transposed(self, coefficients: Floats, scale: float, shift: float, v: Floats) -> Floats:
        kernels.column_sums(self._X, self._batch, coefficients, False, self._sums)
        return self._combined(scale, shift, v)

    def add_rows(self, coefficients: Floats, out: Floats) -> None:
        kernels.add_rows(self._X, self._ids, coefficients, out)

    def diagonal(self, weights: Floats) -> Floats:
        kernels.column_sums(self._X, self._batch, weights, True, self._sums)
        return self._combined(1.0, 0.0, self._sums[0])

    def gram(self, weights: Floats, columns: Indices | None) -> Floats:
        n, places = self._backend.n_features, np.empty(0, np.int16)
        if columns is not None:
            places, n = np.full(n, -1, np.int16), len(columns)
            places[columns] = np.arange(n)
        tasks = max(1, min(self._tasks, _TRIANGLES_BYTES // (8 * n * n)))
        triangles = np.empty((tasks, n, n))
        # BLAS needs blocks about as tall as they are wide.
        batch = (*self._batch[:2], max(128, min(n, 1024)))
        kernels.gram(self._X, batch, weights, places, triangles)
        return kernels.symmetric_sum(triangles)

    def row_gram(self) -> Floats:
        if self._backend.is_sparse:
            lower = kernels.sparse_row_gram(self._X, self._ids, self._backend.column_heads)
            return kernels.symmetric_sum(lower)
        rows = self._X if self._indices is None else self._X[self._indices]
        return rows @ rows.T
