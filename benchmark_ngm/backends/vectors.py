"""Compiled operations on vectors of length n, which rival a pass in cost when data is wide."""

import numpy as np
from numba import prange

from benchmark_ngm.backends.kernels import Floats, kernel, serial_kernel, share

_TILE = 1024


@kernel
def combine(sums: Floats, scale: float, shift: float, v: Floats, out: Floats) -> None:
    """out = scale·Σ sums + shift·v."""
    n, tile = len(out), _TILE
    for t in prange((n + tile - 1) // tile):
        part = slice(t * tile, min(n, (t + 1) * tile))
        target, source, first = out[part], v[part], sums[0, part]
        for j in range(len(target)):
            target[j] = shift * source[j] + scale * first[j]
        for task in range(1, len(sums)):
            source = sums[task, part]
            for j in range(len(target)):
                target[j] += scale * source[j]


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in prange(len(a)):
        total += a[j] * b[j]
    return total


@kernel
def curvatures(r: Floats, scale: float, out: Floats) -> None:
    for i in prange(len(r)):
        out[i] = scale * abs(r[i]) * (1.0 - abs(r[i]))


@kernel
def cg_advance(alpha: float, p: Floats, ap: Floats, x: Floats, r: Floats) -> float:
    squared_norm = 0.0
    for j in prange(len(x)):
        x[j] += alpha * p[j]
        new = r[j] - alpha * ap[j]
        r[j] = new
        squared_norm += new * new
    return squared_norm


@kernel
def cg_turn(beta: float, z: Floats, p: Floats) -> None:
    for j in prange(len(p)):
        p[j] = z[j] + beta * p[j]


@kernel
def mix(a: Floats, basis: Floats, start: Floats, step: Floats, end: Floats) -> None:
    """step = a @ basis, and end = start + step."""
    n = len(step)
    for t in prange((n + _TILE - 1) // _TILE):
        part = slice(t * _TILE, min(n, (t + 1) * _TILE))
        target = step[part]
        target[:] = 0.0
        for k in range(len(a)):
            source, c = basis[k, part], a[k]
            for j in range(len(target)):
                target[j] += c * source[j]
        source, total = start[part], end[part]
        for j in range(len(target)):
            total[j] = source[j] + target[j]


@kernel
def inner(basis: Floats, last: Floats, v: Floats, sums: Floats) -> None:
    """Each task's share of B v, followed by last·v."""
    m, n = basis.shape
    for task in prange(len(sums)):
        out = np.zeros(m + 1)
        first, end = share(n, task, len(sums))
        for start in range(first, end, 8 * _TILE):
            part = slice(start, min(end, start + 8 * _TILE))
            for k in range(m):
                out[k] += _dot(basis[k, part], v[part])
            out[m] += _dot(last[part], v[part])
        for k in range(m + 1):
            sums[task, k] = out[k]


@kernel
def project(basis: Floats, weights: Floats, v: Floats, sums: Floats) -> None:
    """Each task's share of [B diag(weights) Bᵀ | B v]."""
    m, n = basis.shape
    for task in prange(len(sums)):
        out, weighted = np.zeros((m, m + 1)), np.empty(_TILE)
        first, end = share(n, task, len(sums))
        for start in range(first, end, _TILE):
            part = slice(start, min(end, start + _TILE))
            for k in range(m):
                row, w = basis[k, part], weights[part]
                out[k, m] += _dot(row, v[part])
                for j in range(len(row)):
                    weighted[j] = row[j] * w[j]
                for other in range(k + 1):
                    out[k, other] += _dot(basis[other, part], weighted)
        for k in range(m):
            sums[task, k, m] = out[k, m]
            for other in range(k + 1):
                sums[task, k, other] = sums[task, other, k] = out[k, other]


@serial_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total
