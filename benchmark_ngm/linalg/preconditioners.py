"""Cheap stand-ins for (F + diag(shift))⁻¹, chosen from the shape and the spectrum.

For a linear model with several outputs, one output's stand-in serves them all. One for each
would push softmax's iterates along the directions that only the penalty resists.
"""

from collections.abc import Callable

import numpy as np

from benchmark_ngm.backends import Array, Indices
from benchmark_ngm.costs import Shape
from benchmark_ngm.problem.batch import Batch
from benchmark_ngm.problem.curvature import Columns, Curvature

Preconditioner = Callable[[Array], Array]

_LONG_ROW = 32  # Entries. Text has more, and one-hot fields have fewer.
_CLUSTER_SHARE = 0.01  # Of the diagonal: it still evens out wild scales, and keeps the cluster.
_HEAVY = 100.0  # A column is heavy if Fⱼⱼ exceeds this multiple of its shift.
_BLOCK_ORDER, _BLOCK_PRODUCTS = 1024, 60  # At most, and the cube of its order in product costs.
_OUTLIERS = 32  # Each keeps a vector of length n.
_RANK = 256  # Rows of the sample that stands for correlated columns.
_EVEN = 3  # A mean within this multiple of the median, or of the largest, counts as even.
_UNSAMPLED = 0.3  # The rows left out act as this share of the sample's mean eigenvalue.
FLOOR = 1e-30  # Under a diagonal: an empty column or a dead unit may have no penalty either.


def is_clustered(batch: Batch) -> bool:
    """Whether most eigenvalues sit at the shift, as for text: long rows, fewer than the columns.

    CG removes such a cluster at once, unless scaling the columns has spread it.
    """
    backend = batch.problem.backend
    return batch.size <= backend.n_features and backend.nnz >= _LONG_ROW * backend.n_samples


def preconditioner(
    curvature: Curvature, shift: float | Array, heavy_from: float = _HEAVY
) -> Preconditioner:
    problem, outputs = curvature.problem, curvature.problem.form.outputs
    if not problem.model.is_linear:
        heights = curvature.diagonal()
        return (lambda r: r) if heights is None else _jacobi(heights + shift, False)
    if outputs == 1:
        return _for_columns(curvature.pooled(), shift, heavy_from, False)
    shift = shift if isinstance(shift, float) else shift.reshape(-1, outputs).mean(1)
    each = _for_columns(curvature.pooled(), shift, heavy_from, True)
    return lambda r: each(r.reshape(-1, outputs)).reshape(-1)


def _for_columns(
    columns: Columns, shift: float | Array, heavy_from: float, many: bool
) -> Preconditioner:
    """It takes a vector, or with `many` a matrix with one column an output."""
    batch, backend = columns.batch, columns.backend
    large_and_dense = not backend.is_sparse and min(batch.size, backend.n_features) >= 2 * _RANK
    if large_and_dense and (found := _low_rank(columns, shift, many)):
        return found
    diagonal, clustered = columns.diagonal(), is_clustered(batch)
    jacobi = _jacobi((_CLUSTER_SHARE * diagonal if clustered else diagonal) + shift, many)
    ratios = backend.to_numpy(diagonal / (shift + FLOOR))
    costs = Shape.of(backend).costs(batch.size)
    if clustered or batch.size * costs.gram_row > costs.affordable:
        outliers = _outliers(ratios, batch.problem.form.fit_intercept)
        return _deflated(columns, shift, outliers, jacobi) if len(outliers) else jacobi

    # Frequent columns are the ones that depend on each other (the values of two one-hot fields
    # have the same sum), and they are few. A diagonal alone leaves those eigenvalues near 0.
    most = min(_BLOCK_ORDER, int((_BLOCK_PRODUCTS * costs.product) ** (1 / 3)))
    heavy, bar = np.flatnonzero(ratios > heavy_from), heavy_from
    while len(heavy) > most:  # A bar, not a sort: round-off must not break ties.
        bar *= 1.25
        heavy = heavy[ratios[heavy] > bar]
    if len(heavy) < 2:
        return jacobi
    places = backend.send(heavy)
    block = backend.factor(columns.block(heavy), _at(shift, places))

    def precondition(r: Array) -> Array:
        z = jacobi(r)
        z[places] = block(r[places])
        return z

    return precondition


def _at(shift: float | Array, places: Array) -> float | Array:
    return shift if isinstance(shift, float) else shift[places]


def _jacobi(heights: Array, many: bool) -> Preconditioner:
    inverse = 1 / (heights + FLOOR)
    inverse = inverse[:, None] if many else inverse
    return lambda r: inverse * r


def _outliers(ratios: Array, intercept: bool) -> Indices:
    """The few columns that dwarf all others, such as dates, ids and sizes, and the intercept."""
    heavy = ratios[ratios > 1]
    rest = np.partition(heavy, -_OUTLIERS)[-_OUTLIERS] if len(heavy) >= _OUTLIERS else 1.0
    chosen = ratios > _HEAVY * rest
    chosen[-1] |= intercept
    return np.flatnonzero(chosen)


def _deflated(
    columns: Columns, shift: float | Array, outliers: Indices, rest: Preconditioner
) -> Preconditioner:
    """Eliminate these columns exactly. For an intercept alone, that centres the others."""
    backend, count = columns.backend, len(outliers)
    places = backend.send(outliers)
    units = backend.zeros(backend.n_features + columns.batch.problem.form.fit_intercept, count)
    units[places, backend.send(np.arange(count))] = 1
    cross = columns.times(units) if count > 1 else columns.times(units[:, 0])[:, None]
    block = backend.factor(cross[places], _at(shift, places))
    cross[places] = 0

    def precondition(r: Array) -> Array:
        z = rest(r - cross @ block(r[places]))
        z[places] = block(r[places] - cross.T @ z)
        return z

    return precondition


def _low_rank(columns: Columns, shift: float | Array, many: bool) -> Preconditioner | None:
    """F of a few rows, which finds the leading eigenvectors of correlated columns.

    None where the diagonal serves better: for columns of unequal scale, or a flat spectrum.
    """
    backend = columns.backend
    sample = columns.subset(np.arange(_RANK) * columns.batch.size // _RANK)
    heights, read = backend.to_numpy(sample.diagonal()), sample.batch.read_rows
    if not 0 < heights.mean() <= _EVEN * np.median(heights):
        return None
    products = read().row_gram()
    trace, squares = backend.fetch(products.trace(), (products * products).sum())
    if trace**2 > squares * _RANK / _EVEN:
        return None
    typical = shift if isinstance(shift, float) else backend.fetch(shift.mean())[0]
    s, rest = sample.weights**0.5, typical + _UNSAMPLED * float(heights.sum()) / _RANK
    inverse = backend.factor(s[:, None] * products * s, rest)
    s = s[:, None] if many else s

    def woodbury(r: Array) -> Array:
        z = r / rest
        read().add_rows(-s * inverse(s * read().margins(z)), z)
        return z

    return woodbury
