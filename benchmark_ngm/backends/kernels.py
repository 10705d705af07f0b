"""The compiled passes over the data.

X is a C-ordered matrix or a CSR triple (indptr, indices, values) with unsigned indices, which
spare Numba its check for negative ones. A batch is (rows, count, block): `count` row indices, or
the first `count` rows if `rows` is empty. Each task walks its share of the batch in blocks that
stay in cache: margins, then exp and log across the block in SIMD, then the scatter into the
task's own row of `sums`. No two tasks write to one place, so a result is reproducible.

The kernels share one file with their helpers because Numba's disk cache notices a change only
in the file that defines the cached function.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import njit, prange, types, uint64
from numba.extending import intrinsic, overload
from numpy.typing import NDArray

Matrix: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
Ids: TypeAlias = NDArray[np.uint64]
Places: TypeAlias = NDArray[np.int16]  # Each column's place in a block, or −1. Empty: all columns.
Batch: TypeAlias = tuple[NDArray[np.int64], int, int]

# Sums may be reordered so that they vectorise, but NaN and infinity keep their meaning.
_REORDER: dict[str, Any] = {"fastmath": {"contract", "reassoc"}, "error_model": "numpy"}
_IN_ORDER: dict[str, Any] = {"fastmath": {"contract"}, "error_model": "numpy"}
# Only the explicit loop is spread over threads, which also keeps compilation short.
_PRANGE_ONLY = dict.fromkeys(("comprehension", "reduction", "setitem", "numpy", "fusion"), False)

serial_kernel = njit(cache=True, **_REORDER)
ONE, TWO, THREE = np.uint64(1), np.uint64(2), np.uint64(3)
CACHED_COLUMNS = 100_000  # A longer vector does not stay in a core's second-level cache.


def kernel(function: Any) -> Any:
    return njit(parallel=dict(_PRANGE_ONLY), cache=True, **_REORDER)(function)


# --- The logistic loss, without calls to libm, which LLVM cannot vectorise ---

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(14))
_ATANH_SERIES = tuple(1 / (2 * k + 1) for k in range(16))
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


@intrinsic
def _from_bits(context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), generate


@intrinsic
def _polynomial(context: Any, coefficients: Any, x: Any) -> Any:
    """Σ coefficients[k]·xᵏ by Estrin's scheme, unrolled so that the loop around it vectorises."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        terms = [builder.extract_value(args[0], k) for k in range(len(coefficients))]
        power, fused = args[1], ["contract"]
        while len(terms) > 1:
            pairs = [
                builder.fadd(low, builder.fmul(high, power, flags=fused), flags=fused)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms, power = pairs + terms[2 * len(pairs) :], builder.fmul(power, power)
        return terms[0]

    return types.float64(coefficients, x), generate


@njit(**_IN_ORDER)
def _logistic(z: Floats, y: Floats, count: int) -> None:
    """Overwrite margins z with residuals, and labels y with losses."""
    for i in range(count):
        m = y[i] * z[i]
        # e = exp(−|m|) = 2ᵏ·exp(t), with |t| <= ln(2)/2. Past the floor e is 0 to any sum,
        # and its square is still a normal number: subnormals are a hundred times slower.
        x = -300.0 if abs(m) > 300.0 else -abs(m)
        k = np.floor(x * 1.4426950408889634 + 0.5)
        t = (x - k * _LN2_HIGH) - k * _LN2_LOW
        e = _polynomial(_EXP_SERIES, t) * _from_bits((np.int64(np.int32(k)) + 1023) << 52)
        # log(1 + e) = 2·atanh(s), with s = e/(2 + e) <= 1/3. One division serves both outputs.
        inverse = 1.0 / ((1.0 + e) * (2.0 + e))
        s = e * (1.0 + e) * inverse
        square = 0.0 if s < 1e-9 else s * s  # Its powers would be subnormal.
        z[i] = -y[i] * (e if m > 0 else 1.0) * (2.0 + e) * inverse
        y[i] = 2.0 * s * _polynomial(_ATANH_SERIES, square) + (0.0 if m > 0 else -m)


# --- One block of rows, dense or CSR ---


@intrinsic
def _prefetch(context: Any, array: Any, offset: Any) -> Any:
    """Ask for array.flat[offset] ahead of its use. An address out of range is harmless."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), ir.IntType(8).as_pointer())
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(prefetch, [address, word(0), word(2), word(1)])

    return types.void(array, offset), generate


def _by_layout(dense: Any, csr: Any) -> Any:
    """One name for two compiled functions, chosen by the type of their first argument."""

    def either(X: Matrix, *args: Any) -> None:
        raise NotImplementedError("only compiled code can call this")

    @overload(either, strict=False)
    def _(X: Any, *args: Any) -> Any:
        chosen = dense if isinstance(X, types.Array) else csr
        return lambda X, *args: chosen(X, *args)

    return either


@njit(**_REORDER)
def _gather_dense(X: Matrix, ids: Ids, count: int, v: Floats, out: Floats) -> None:
    # Four rows at a time share the loads of v and the loop's overhead, which rules short rows.
    for i in range(0, count - 3, 4):
        a, b, c, d = ids[i], ids[i + 1], ids[i + 2], ids[i + 3]
        sa = sb = sc = sd = 0.0
        for j in range(X.shape[1]):
            sa += X[a, j] * v[j]
            sb += X[b, j] * v[j]
            sc += X[c, j] * v[j]
            sd += X[d, j] * v[j]
        out[i], out[i + 1], out[i + 2], out[i + 3] = sa, sb, sc, sd
    for i in range(count - count % 4, count):
        sa = 0.0
        for j in range(X.shape[1]):
            sa += X[ids[i], j] * v[j]
        out[i] = sa


@njit(**_REORDER)
def _scatter_dense(X: Matrix, ids: Ids, count: int, weights: Floats, out: Floats) -> None:
    n = X.shape[1]
    for i in range(0, count - 3, 4):
        a, b, c, d = ids[i], ids[i + 1], ids[i + 2], ids[i + 3]
        wa, wb, wc, wd = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        if d - a == THREE:
            # This block is in cache by now, so the memory bus is free to bring the next one.
            for j in range(0, 4 * n, 8):
                _prefetch(X, (np.int64(a) + count) * n + j)
        for j in range(n):
            out[j] += wa * X[a, j] + wb * X[b, j] + wc * X[c, j] + wd * X[d, j]
    for i in range(count - count % 4, count):
        for j in range(n):
            out[j] += weights[i] * X[ids[i], j]


@njit(inline="always")
def _lead(indptr: Any, ids: Ids, count: int, i: int) -> Any:
    """How far ahead in `indices` row i should look to prefetch a θ that outgrows the cache."""
    start, end = uint64(indptr[ids[i]]), uint64(indptr[ids[i] + ONE])
    if end - start < 16 and i + 10 < count:  # Short rows: follow the batch, not the matrix.
        return uint64(indptr[ids[i + 10]]) - start
    return uint64(96)


@njit(**_IN_ORDER)
def _gather_csr(X: Matrix, ids: Ids, count: int, v: Floats, out: Floats) -> None:
    indptr, indices, values = X
    last = uint64(len(indices) - 1)
    for i in range(count):
        k, end = uint64(indptr[ids[i]]), uint64(indptr[ids[i] + ONE])
        even = odd = 0.0  # Two sums halve the chain of dependent additions.
        if len(v) < CACHED_COLUMNS:
            while k + ONE < end:
                even += values[k] * v[indices[k]]
                odd += values[k + ONE] * v[indices[k + ONE]]
                k += TWO
            if k < end:
                even += values[k] * v[indices[k]]
        else:
            lead = _lead(indptr, ids, count, i)
            for m in range(k, end):
                _prefetch(v, np.int64(indices[min(m + lead, last)]))
                even += values[m] * v[indices[m]]
        out[i] = even + odd


@njit(**_IN_ORDER)
def _scatter_csr(X: Matrix, ids: Ids, count: int, weights: Floats, out: Floats) -> None:
    indptr, indices, values = X
    last = uint64(len(indices) - 1)
    for i in range(count):
        start, end, weight = uint64(indptr[ids[i]]), uint64(indptr[ids[i] + ONE]), weights[i]
        if len(out) < CACHED_COLUMNS:
            for k in range(start, end):
                out[indices[k]] += weight * values[k]
        else:
            lead = _lead(indptr, ids, count, i)
            for k in range(start, end):
                _prefetch(out, np.int64(indices[min(k + lead, last)]))
                out[indices[k]] += weight * values[k]


@njit(**_REORDER)
def _squares_dense(X: Matrix, ids: Ids, count: int, weights: Floats, out: Floats) -> None:
    for i in range(count):
        row, weight = ids[i], weights[i]
        for j in range(X.shape[1]):
            out[j] += weight * X[row, j] * X[row, j]


@njit(**_IN_ORDER)
def _squares_csr(X: Matrix, ids: Ids, count: int, weights: Floats, out: Floats) -> None:
    indptr, indices, values = X
    for i in range(count):
        weight = weights[i]
        for k in range(uint64(indptr[ids[i]]), uint64(indptr[ids[i] + ONE])):
            out[indices[k]] += weight * values[k] * values[k]


@njit(**_REORDER)
def _outer_dense(X: Matrix, ids: Ids, count: int, weights: Floats, at: Places, out: Floats) -> None:
    n = len(out)
    rows, weighted = np.empty((count, n)), np.empty((count, n))
    for i in range(count):
        row, weight = ids[i], weights[i]
        if len(at):
            for j in range(len(at)):
                if at[j] >= 0:
                    rows[i, at[j]] = X[row, j]
        else:
            for j in range(n):
                rows[i, j] = X[row, j]
        for j in range(n):
            weighted[i, j] = weight * rows[i, j]
    block = np.dot(rows.T, weighted)
    for j in range(n):
        for k in range(j + 1):
            out[j, k] += block[j, k]


@njit(inline="always")
def _add_outer(indices: Any, values: Floats, start: Any, end: Any, w: float, out: Floats) -> None:
    k = start
    if (end - start) & ONE:
        out[indices[k], indices[k]] += w * values[k] * values[k]
        k += ONE
    while k < end:  # Two rows of the triangle at a time share their loads.
        a, b = indices[k], indices[k + ONE]
        wa, wb = w * values[k], w * values[k + ONE]
        for m in range(start, k + ONE):
            column, value = indices[m], values[m]
            out[a, column] += wa * value
            out[b, column] += wb * value
        out[b, b] += wb * values[k + ONE]
        k += TWO


@njit(**_IN_ORDER)
def _outer_csr(X: Matrix, ids: Ids, count: int, weights: Floats, at: Places, out: Floats) -> None:
    indptr, indices, values = X
    kept_indices, kept_values = np.empty(len(out) + 1, np.uint16), np.empty(len(out) + 1)
    for i in range(count):
        start, end = uint64(indptr[ids[i]]), uint64(indptr[ids[i] + ONE])
        if len(at):
            kept = uint64(0)
            for k in range(start, end):  # Always write, and advance on a hit: no branch to miss.
                place = at[indices[k]]
                kept_indices[kept], kept_values[kept] = place, values[k]
                kept += uint64(place >= 0)
            _add_outer(kept_indices, kept_values, uint64(0), kept, weights[i], out)
        else:
            _add_outer(indices, values, start, end, weights[i], out)


_gather = _by_layout(_gather_dense, _gather_csr)  # out = X v
_scatter = _by_layout(_scatter_dense, _scatter_csr)  # out += Xᵀ weights
_squares = _by_layout(_squares_dense, _squares_csr)  # out += (X∘X)ᵀ weights
_outer = _by_layout(_outer_dense, _outer_csr)  # lower triangle of out += Xᵀ diag(weights) X


@njit
def share(count: int, task: int, tasks: int) -> tuple[Any, Any]:
    return count * np.int64(task) // tasks, count * (np.int64(task) + 1) // tasks


@njit
def _load_ids(rows: NDArray[np.int64], start: int, end: int, ids: Ids) -> int:
    count = min(len(ids), end - start)
    if len(rows):
        for i in range(count):
            ids[i] = rows[uint64(start + i)]
    else:
        for i in range(count):
            ids[i] = start + i
    return count


@njit(**_REORDER)
def _sum(terms: Floats, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += terms[i]
    return total


@njit(**_REORDER)
def _block_loss(X: Matrix, y: Floats, ids: Ids, m: int, v: Floats, r: Floats, s: Floats) -> float:
    """The summed loss of m rows at v. Leaves their residuals in r; s is scratch space."""
    _gather(X, ids, m, v, r)
    for i in range(m):
        s[i] = y[ids[i]]
    _logistic(r, s, m)
    return _sum(s, m)


@njit(**_IN_ORDER)
def _add_exactly(total: float, error: float, term: float) -> tuple[float, float]:
    """Kahan's summation: the ratio test takes the difference of two long sums."""
    term -= error
    new = total + term
    return new, (new - total) - term


# --- Whole passes ---


@kernel
def gradient(
    X: Matrix, y: Floats, batch: Batch, theta: Floats, r: Floats, sums: Floats, loss: Floats
) -> None:
    rows, count, block = batch
    for task in prange(len(sums)):
        ids, scratch, out = np.empty(block, np.uint64), np.empty(block), sums[task]
        out[:] = 0.0
        total = error = 0.0
        first, end = share(count, task, len(sums))
        for start in range(first, end, block):
            m = _load_ids(rows, start, end, ids)
            term = _block_loss(X, y, ids, m, theta, r[start:], scratch)
            total, error = _add_exactly(total, error, term)
            _scatter(X, ids, m, r[start:], out)
        loss[task] = total


@kernel
def losses(X: Matrix, y: Floats, batch: Batch, a: Floats, b: Floats, loss: Floats) -> None:
    """Column 0 of `loss` is for the point a, and column 1 for b unless b is empty."""
    rows, count, block = batch
    for task in prange(len(loss)):
        ids, r, s = np.empty(block, np.uint64), np.empty(block), np.empty(block)
        at_a = error_a = at_b = error_b = 0.0
        first, end = share(count, task, len(loss))
        for start in range(first, end, block):
            m = _load_ids(rows, start, end, ids)
            at_a, error_a = _add_exactly(at_a, error_a, _block_loss(X, y, ids, m, a, r, s))
            if len(b):
                at_b, error_b = _add_exactly(at_b, error_b, _block_loss(X, y, ids, m, b, r, s))
        loss[task, 0], loss[task, 1] = at_a, at_b


@kernel
def product(X: Matrix, batch: Batch, weights: Floats, v: Floats, sums: Floats) -> None:
    rows, count, block = batch
    for task in prange(len(sums)):
        ids, z, out = np.empty(block, np.uint64), np.empty(block), sums[task]
        out[:] = 0.0
        first, end = share(count, task, len(sums))
        for start in range(first, end, block):
            m = _load_ids(rows, start, end, ids)
            _gather(X, ids, m, v, z)
            for i in range(m):
                z[i] *= weights[uint64(start + i)]
            _scatter(X, ids, m, z, out)


@kernel
def margins(X: Matrix, batch: Batch, v: Floats, out: Floats, tasks: int) -> None:
    rows, count, block = batch
    for task in prange(tasks):
        ids = np.empty(block, np.uint64)
        first, end = share(count, task, tasks)
        for start in range(first, end, block):
            _gather(X, ids, _load_ids(rows, start, end, ids), v, out[start:])


@kernel
def column_sums(X: Matrix, batch: Batch, weights: Floats, squared: bool, sums: Floats) -> None:
    """Xᵀ weights, or (X∘X)ᵀ weights."""
    rows, count, block = batch
    for task in prange(len(sums)):
        ids, out = np.empty(block, np.uint64), sums[task]
        out[:] = 0.0
        first, end = share(count, task, len(sums))
        for start in range(first, end, block):
            m = _load_ids(rows, start, end, ids)
            if squared:
                _squares(X, ids, m, weights[start:], out)
            else:
                _scatter(X, ids, m, weights[start:], out)


@kernel
def loss_at_margins(y: Floats, z: Floats, r: Floats, loss: Floats) -> None:
    """The loss and the residuals at the margins z. Reads no data."""
    for task in prange(len(loss)):
        s = np.empty(256)
        total = error = 0.0
        first, end = share(len(y), task, len(loss))
        for start in range(first, end, len(s)):
            m = min(len(s), end - start)
            out, labels, given = r[start:], y[start:], z[start:]
            for i in range(m):
                out[i], s[i] = given[i], labels[i]
            _logistic(out, s, m)
            total, error = _add_exactly(total, error, _sum(s, m))
        loss[task] = total


@kernel
def gram(X: Matrix, batch: Batch, weights: Floats, at: Places, triangles: Floats) -> None:
    rows, count, block = batch
    for task in prange(len(triangles)):
        ids, out = np.empty(block, np.uint64), triangles[task]
        out[:] = 0.0
        first, end = share(count, task, len(triangles))
        for start in range(first, end, block):
            _outer(X, ids, _load_ids(rows, start, end, ids), weights[start:], at, out)


@serial_kernel
def symmetric_sum(triangles: Floats) -> Floats:
    out = triangles[0]
    for j in range(len(out)):
        for task in range(1, len(triangles)):
            for k in range(j + 1):
                out[j, k] += triangles[task, j, k]
        for k in range(j):
            out[k, j] = out[j, k]
    return out


# The rest serve batches too small to repay a thread's private copy of θ.


@serial_kernel
def add_rows(X: Matrix, ids: Ids, coefficients: Floats, out: Floats) -> None:
    _scatter(X, ids, len(ids), coefficients, out)


@serial_kernel
def residuals(X: Matrix, y: Floats, ids: Ids, theta: Floats, out: Floats) -> None:
    _block_loss(X, y, ids, len(ids), theta, out, np.empty(len(ids)))


@serial_kernel
def sparse_row_gram(X: Matrix, ids: Ids, head: NDArray[np.int32]) -> Floats:
    """The lower triangle of X Xᵀ. `head` has one −1 a column, and is left so.

    The entries of each column are chained as they are met, so only rows that share it meet.
    """
    indptr, indices, values = X
    out = np.zeros((1, len(ids), len(ids)))
    size = np.int64(0)
    for row in ids:
        size += np.int64(indptr[row + ONE]) - np.int64(indptr[row])
    owner, before, value = np.empty(size, np.uint32), np.empty(size, np.int32), np.empty(size)
    entry = 0
    for i, row in enumerate(ids):
        for k in range(indptr[row], indptr[row + ONE]):
            owner[entry], before[entry], value[entry] = i, head[indices[k]], values[k]
            head[indices[k]] = other = entry
            while other >= 0:
                out[0, i, owner[other]] += values[k] * value[other]
                other = before[other]
            entry += 1
    for row in ids:
        for k in range(indptr[row], indptr[row + ONE]):
            head[indices[k]] = -1
    return out


@serial_kernel
def sgd_steps(
    X: Matrix, y: Floats, ids: Ids, size: int, steps: Floats, shrinks: Floats, theta: Floats
) -> None:
    """θ ← shrink·θ − step·Xᵀr/b for each batch of `size` rows. θ is held as scale·theta."""
    r, s = np.empty(size), np.empty(size)
    scale = 1.0
    for t in range(len(steps)):
        batch = ids[t * size : (t + 1) * size]
        m = len(batch)
        _gather(X, batch, m, theta, r)
        for i in range(m):
            r[i] *= scale
            s[i] = y[batch[i]]
        _logistic(r, s, m)
        scale *= shrinks[t]
        for i in range(m):
            r[i] *= -steps[t] / (m * scale)
        _scatter(X, batch, m, r, theta)
    for j in range(len(theta)):
        theta[j] *= scale
