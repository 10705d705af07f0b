"""Synthetic data like a model's embeddings: dense, correlated, and of many classes."""

import numpy as np
from numpy.typing import NDArray


def embeddings(
    rows: int, columns: int, classes: int
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Overlapping classes, in rotated columns whose variances fall like 1/j."""
    rng = np.random.default_rng(0)
    labels, scales = rng.integers(classes, size=rows), np.arange(1, columns + 1) ** -0.5
    points = 0.3 * rng.normal(size=(classes, columns))[labels] + rng.normal(size=(rows, columns))
    rotation = np.linalg.qr(rng.normal(size=(columns, columns)))[0]
    return ((points + 0.5) * scales @ rotation).astype(np.float32), labels
