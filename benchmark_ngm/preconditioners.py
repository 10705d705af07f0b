"""Cheap stand-ins for (Xᵀ diag(w) X + μI)⁻¹, chosen from the shape and the spectrum."""

from collections.abc import Callable

import numpy as np

from benchmark_ngm.backends import Array
from benchmark_ngm.costs import Costs
from benchmark_ngm.problem import Batch

Preconditioner = Callable[[Array], Array]
_RANK = 256


def is_clustered(batch: Batch) -> bool:
    """Whether most eigenvalues sit at μ, as for text: long rows, and fewer of them than columns.

    CG removes such a cluster at once, unless scaling the columns has spread it.
    """
    backend = batch.problem.backend
    return batch.size <= backend.n_features and backend.nnz >= 32 * backend.n_samples


def preconditioner(
    batch: Batch, weights: Array, shift: float, heavy_from: float = 100
) -> Preconditioner:
    """A column counts as heavy if Fⱼⱼ exceeds `heavy_from`·μ."""
    backend = batch.problem.backend
    large_and_dense = not backend.is_sparse and min(batch.size, backend.n_features) >= 2 * _RANK
    if large_and_dense and (found := _low_rank(batch, weights, shift)):
        return found
    diagonal = batch.diagonal(weights)
    # A hundredth of the diagonal still evens out wild scales, and leaves the cluster whole.
    inverse = 1 / ((0.01 * diagonal if is_clustered(batch) else diagonal) + shift)
    costs = Costs.of(backend, batch.size)
    if is_clustered(batch) or batch.size * costs.gram_row > costs.affordable:
        return lambda r: inverse * r

    # Frequent columns are the ones that depend on each other (the values of two one-hot fields
    # have the same sum), and they are few. A diagonal alone leaves those eigenvalues near μ/Fⱼⱼ.
    most = min(1024, int((60 * costs.product) ** (1 / 3)))
    heights, bar = backend.to_numpy(diagonal), heavy_from * shift
    heavy = np.flatnonzero(heights > bar)
    while len(heavy) > most:  # A bar, not a sort: round-off must not break ties.
        bar *= 1.25
        heavy = heavy[heights[heavy] > bar]
    if len(heavy) < 2:
        return lambda r: inverse * r
    block, columns = backend.factor(batch.gram(weights, heavy), shift), backend.send(heavy)

    def precondition(r: Array) -> Array:
        z = inverse * r
        z[columns] = block(r[columns])
        return z

    return precondition


def _low_rank(batch: Batch, weights: Array, shift: float) -> Preconditioner | None:
    """F of a few rows, which finds the leading eigenvectors of correlated columns.

    None where the diagonal serves better: for columns of unequal scale, or a flat spectrum.
    """
    backend, positions = batch.problem.backend, np.arange(_RANK) * batch.size // _RANK
    rows, w = batch.subset(positions), weights[backend.send(positions)] * (batch.size / _RANK)
    heights = backend.to_numpy(rows.diagonal(w))
    if not 0 < heights.mean() <= 3 * np.median(heights):
        return None
    products = rows.row_gram()
    trace, squares = backend.fetch(products.trace(), (products * products).sum())
    if trace**2 > squares * _RANK / 3:
        return None
    # The rows left out act as a multiple of I, somewhat below this sample's mean eigenvalue.
    s, rest = w**0.5, shift + 0.3 * float(heights.sum()) / _RANK
    inverse = backend.factor(s[:, None] * products * s, rest)

    def woodbury(r: Array) -> Array:
        z = r / rest
        rows.add_rows(-s * inverse(s * rows.margins(z)), z)
        return z

    return woodbury
