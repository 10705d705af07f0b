"""What each way to solve the damped system would cost."""

import math
from dataclasses import dataclass

from benchmark_ngm.backends import Backend

MAX_ORDER = 4096  # No larger matrix is ever built: this one takes 128 MB.


@dataclass(frozen=True)
class Costs:
    """Rough nanoseconds on one core, from the shape alone, so that all back ends choose alike."""

    product: float
    gram_row: float
    primal: float
    dual: float

    @classmethod
    def of(cls, backend: Backend, rows: int) -> "Costs":
        n, entries = backend.n_features, backend.nnz / backend.n_samples
        if backend.is_sparse:
            row, gram_row, pair = 3 * entries, 0.7 * entries**2, entries / 8
        else:
            row, gram_row, pair = 1.2 * entries, entries + entries**2 / 16, entries / 32

        def direct(order: int, building: float) -> float:
            return building + 4 * order**2 + order**3 / 60 if order <= MAX_ORDER else math.inf

        return cls(
            product=rows * (row + 5) + 8 * n + 20_000,
            gram_row=gram_row + 5,
            primal=direct(n, rows * gram_row),
            dual=direct(rows, rows**2 * pair + 4 * rows * row + 4 * n),
        )

    @property
    def affordable(self) -> float:
        """What a direct solve may cost at every iteration: a few products, or a millisecond."""
        return 4 * self.product + 1e6

    @property
    def direct_in_products(self) -> float:
        return min(self.primal, self.dual) / self.product
