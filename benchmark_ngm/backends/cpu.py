"""The choice between the two back ends of the CPU."""

from benchmark_ngm import core
from benchmark_ngm.backends.arrays import Floats, Matrix
from benchmark_ngm.backends.native import NativeBackend
from benchmark_ngm.backends.numpy import NumpyBackend


def cpu_backend(X: Matrix, y: Floats) -> NumpyBackend:
    return NativeBackend(module, X, y) if (module := core.load()) else NumpyBackend(X, y)
