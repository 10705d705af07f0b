"""CG for a card. No branch depends on what the device finds, so the host never waits."""

from collections.abc import Callable

from benchmark_ngm.backends import Array, namespace
from benchmark_ngm.linalg.preconditioners import Preconditioner, is_clustered
from benchmark_ngm.problem.curvature import Columns, Curvature

_TINY = 1e-37  # Keeps 0/0 out, in float32 too.
_CLUSTER_SHARE = 0.01  # Of the diagonal: it still evens out wild scales, and keeps the cluster.
_BLOCK_ORDER = 256  # Columns. A larger block's two triangular solves would outlast a product.
_SHORT_ROW = 32  # Entries. The block costs their square, and the longest row holds up the rest.
_BLOCK_ROWS = 2**18  # Of the sample that gives the block: a thousand for each column.


def preconditioner(
    curvature: Curvature, shift: float | Array, draw: Callable[[int, int], Array]
) -> Preconditioner:
    """The diagonal, with the heaviest columns or the intercept solved for exactly.

    `draw(count, size)` gives a sample of the rows, or None for all of them.
    """
    problem = curvature.problem
    if not problem.model.is_linear:
        heights = curvature.diagonal()
        return (lambda r: r) if heights is None else _scaling(heights + shift)
    # One output's stand-in serves them all, as on the CPU.
    outputs, columns = problem.form.outputs, curvature.pooled()
    heights = columns.diagonal()
    shift = shift + 0 * heights if isinstance(shift, float) else shift.reshape(-1, outputs).mean(1)
    backend, clustered = problem.backend, is_clustered(columns.batch)
    each = _scaling(((_CLUSTER_SHARE if clustered else 1.0) * heights + shift)[:, None])
    if not clustered and (not backend.is_sparse or backend.nnz < _SHORT_ROW * backend.n_samples):
        rows = draw(columns.batch.size, _BLOCK_ROWS)
        each = _with_block(columns if rows is None else columns.subset(rows), heights, shift, each)
    elif problem.form.fit_intercept:
        each = _centred(columns, shift, each)
    return lambda r: each(r.reshape(-1, outputs)).reshape(-1)


def _scaling(heights: Array) -> Preconditioner:
    inverse = 1 / (heights + _TINY**0.5)
    return lambda r: inverse * r


def _with_block(
    sample: Columns, heights: Array, shift: Array, rest: Preconditioner
) -> Preconditioner:
    """Frequent columns are the ones that depend on each other, and they are few."""
    order = min(_BLOCK_ORDER, len(heights))
    places = (heights / (shift + _TINY**0.5)).topk(order).indices.sort().values
    gram = sample.block(places)
    # A column that the sample has all but missed keeps the height that it has on all rows.
    missed = namespace(gram).where(2 * gram.diagonal() < heights[places], heights[places], 0)
    block = sample.backend.factor(gram, shift[places] + missed)
    return lambda r: rest(r).index_copy_(0, places, block(r[places]))


def _centred(columns: Columns, shift: Array, rest: Preconditioner) -> Preconditioner:
    """Eliminate the intercept exactly, which centres the other columns."""
    unit = 0 * shift
    unit[-1:].fill_(1)
    cross = columns.times(unit)
    pivot = cross[-1] + shift[-1] + _TINY**0.5
    cross[-1:].fill_(0)

    def precondition(r: Array) -> Array:
        z = rest(r - cross[:, None] * (r[-1] / pivot))
        z[-1] = (r[-1] - cross @ z) / pivot
        return z

    return precondition
