"""The seam between methods and hardware, and its three sides: `native`, `numpy` and `torch`."""

from benchmark_ngm.backends.arrays import Array, Floats, Indices, Matrix, Scalar, namespace
from benchmark_ngm.backends.blocks import Blocks
from benchmark_ngm.backends.seam import Backend, Card, Fit, Rows, Targets

__all__ = [
    "Array", "Backend", "Blocks", "Card", "Fit", "Floats", "Indices", "Matrix", "Rows", "Scalar",
    "Targets", "namespace",
]  # fmt: skip
